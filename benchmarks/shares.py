"""Run `hushsum compute` in turn with CrypTen and SPU, for docs/performance.md."""

import argparse
import json
import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
from measure import HEADING, output, row

# The widest bound that 16 fractional bits allow, which makes a comparison use the whole word.
WHOLE_WORD = 7e13

HERE = Path(__file__).parent


def ours(binary: Path, operation: str, files: list[Path], bound: float | None) -> Any:
    """Compute on one thread for each host, and check the result against NumPy's."""
    out = files[0].with_name("result.npy")
    options = ["--bound", bound] if bound else []
    command = [binary, "compute", operation, *files, "-o", out, "--json", *options]
    report = json.loads(output([*command, "--backend", "cpu", "--threads", 1]))
    inputs = [np.load(file) for file in files]
    expected = inputs[0] @ inputs[1] if operation == "matmul" else inputs[0].clip(min=0)
    if np.abs(np.load(out) - expected).max() > 0.01:
        sys.exit(f"{operation} gave a wrong result")
    return report


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binary", type=Path, help="a release build of hushsum")
    parser.add_argument("--crypten", type=Path, help="a Python that has CrypTen")
    parser.add_argument("--spu", type=Path, help="a Python that has SPU")
    parser.add_argument("--quick", action="store_true", help="only check that all of it runs")
    arguments = parser.parse_args()
    turns, side, values = (1, 64, 10_000) if arguments.quick else (5, 1024, 1_000_000)
    peers = [
        (name, [python, HERE / script])
        for name, python, script in [
            ("CrypTen", arguments.crypten, "with_crypten.py"),
            ("SPU", arguments.spu, "with_spu.py"),
        ]
        if python
    ]

    print(HEADING)
    with tempfile.TemporaryDirectory() as folder:
        a, b, x = (Path(folder, f"{name}.npy") for name in "abx")
        for seed, (file, shape) in enumerate(
            [(a, (side, side)), (b, (side, side)), (x, (values,))]
        ):
            np.save(file, np.random.default_rng(seed).standard_normal(shape).astype(np.float32))
        work: list[tuple[str, list[Path], list[float | None]]] = [
            ("matmul", [a, b], [8.0, None]),
            ("relu", [x], [8.0, WHOLE_WORD, None]),
        ]
        for operation, files, bounds in work:
            runs = [
                (
                    [ours(arguments.binary, operation, files, bound) for bound in bounds],
                    [json.loads(output([*peer, operation, *files])) for _, peer in peers],
                )
                for _ in range(turns)
            ]
            for i, bound in enumerate(bounds):
                within = f"within {bound:g}" if bound else "with no bound"
                label = f"{operation} {within}, {runs[0][0][i]['round_trips']} round trips"
                if not peers:
                    print(f"| {label} | {1e3 * runs[0][0][i]['cpu_seconds']:.4g} ms | | |")
                for j, (name, _) in enumerate(peers):
                    for key, unit, scale in [
                        ("cpu_seconds", "ms", 1e3),
                        ("bytes_sent", "MB", 1e-6),
                    ]:
                        pairs = [(scale * us[i][key], scale * them[j][key]) for us, them in runs]
                        row(f"{label}; {name}", unit, pairs)


if __name__ == "__main__":
    main()
