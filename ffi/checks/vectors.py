#!/usr/bin/env python3
"""Runs a device's share of the test vectors through the C API: on each board, and under ASan."""

import json
import sys
from collections.abc import Iterator
from dataclasses import dataclass

from boards import HERE, OTHER_CORES, Board, output
from fields import CODES, OPERATIONS, Fields, Inexpressible

VECTORS = HERE.parents[1] / "testvectors" / "vectors"

# The refusals that share a result code.
SHARED = {
    "trailing-bytes": "malformed",
    "critical-extension": "version",
    "layout-size": "layout",
    "metric-count": "metric",
    "norm-exceeded": "norm",
    "tag": "stray",
    "wrong-round": "bad-round",
} | dict.fromkeys(
    ("repeated-key", "device-limits", "metrics", "norm-bound-task", "norm-bound-size"), "bad-task"
)


@dataclass
class Case:
    id: str
    sent: bytes
    # The end of the line that must come back. Before an error, anything may have been written.
    expected: str
    is_error: bool


def as_bytes(field: str | int) -> bytes:
    return bytes.fromhex(field) if isinstance(field, str) else (field % 2**64).to_bytes(8, "little")


def pack(fields: Fields) -> bytes:
    packed = b"".join(
        as_bytes(len(field)) + field + bytes(-len(field) % 8) for field in map(as_bytes, fields)
    )
    return len(packed).to_bytes(2, "little") + packed


def load() -> Iterator[Case | None]:
    """Gives `None` for a case that the C API cannot be given."""
    for number, (name, (inputs, outputs)) in enumerate(OPERATIONS.items()):
        for case in json.loads((VECTORS / f"{name}.json").read_text())["cases"]:
            try:
                sent = pack([number, *inputs(case["input"])])
            except Inexpressible:
                yield None
                continue
            if error := case.get("error"):
                yield Case(case["id"], sent, f"={CODES[SHARED.get(error, error)]}", True)
            else:
                fields = outputs(case["input"], case["output"])
                line = "".join(f"{as_bytes(field).hex()}," for field in fields)
                yield Case(case["id"], sent, f"{line}=0", False)


def failures(board: Board, cases: list[Case]) -> list[str]:
    program, sent = board.build("vectors.elf"), board.folder / "vectors.bin"
    sent.write_bytes(b"".join(case.sent for case in cases) + bytes(2))
    with sent.open("rb") as serial:
        lines = output(*board.variable("QEMU"), program, stdin=serial).splitlines()
    return [
        f"{board.name}: {case.id}: {line[-200:]}, and not {case.expected[-200:]}"
        for case, line in zip(cases, lines, strict=True)
        if not (line.endswith(case.expected) if case.is_error else line == case.expected)
    ]


def main() -> None:
    loaded = list(load())
    cases = [case for case in loaded if case]
    print(
        f"{len(loaded)} cases are a device's. The C API cannot be given {len(loaded) - len(cases)} "
        "of them: it has shares of 64 bits only, and takes no length that it can work out."
    )
    ran = {case.id.rsplit("-", 1)[0] for case in cases if not case.is_error}
    failed = [f"no valid case of {name} can be run" for name in OPERATIONS if name not in ran]
    for board in map(Board, sys.argv[1:] or ("host", "m0", "m4f", "rv32", *OTHER_CORES)):
        wrong = failures(board, cases)
        print(f"{board.name:5} {len(cases) - len(wrong)} passed, {len(wrong)} failed", flush=True)
        failed += wrong
    if failed or len(cases) < len(loaded) * 3 / 4:
        raise SystemExit("\n".join(failed) or "too few cases were run")


if __name__ == "__main__":
    main()
