"""A report from Python beside one from the command, each in a process of its own, in turns.

Usage: report.py HUSHSUM [--quick]
"""

import json
import multiprocessing
import re
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import hushsum
import numpy as np
from measure import HEADING, output, row

VALUES, TURNS = (10**6, 1) if "--quick" in sys.argv else (10**8, 5)
TENSORS = 100


def new_model() -> dict[str, np.typing.NDArray[np.float32]]:
    return {f"w{it}": np.full(VALUES // TENSORS, 1, np.float32) for it in range(TENSORS)}


def resident(field: str) -> int:
    return 1024 * int(re.findall(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[0])


def from_python(invite: Path) -> tuple[float, float, float]:
    """The seconds of `submit`, the memory that it adds, and all that a client adds to the model."""
    model = new_model()
    with_model = resident("VmRSS")
    round = next(hushsum.Client(invite).rounds())
    for array in round.load_into(model).values():
        array *= 1.01
    while_fetching = resident("VmHWM")
    # This resets the peak.
    Path("/proc/self/clear_refs").write_text("5")
    before, started = resident("VmRSS"), time.perf_counter()
    round.submit(model)
    seconds, peak = time.perf_counter() - started, resident("VmHWM")
    return seconds, peak - before, max(peak, while_fetching) - with_model


def from_command(folder: Path, leader: str) -> float:
    """The seconds of `submit`."""
    base, trained = folder / "base.safetensors", folder / "trained.safetensors"
    device = {
        "HUSHSUM_LEADER": leader,
        "HUSHSUM_TASK": f"{folder}/task.bin",
        "HUSHSUM_KEYS": f"{folder}/devices/device-0002.keys",
    }
    output([sys.argv[1], "fetch", "--wait", "-o", base], **device)
    hushsum.save({name: it * np.float32(1.01) for name, it in hushsum.load(base).items()}, trained)
    started = time.perf_counter()
    output([sys.argv[1], "submit", trained, "--base", base], **device)
    return time.perf_counter() - started


def lead(folder: Path) -> subprocess.Popen[bytes]:
    """Opens a round, whose third client never reports."""
    model = ["--model", "model.safetensors", "--rounds", "1"]
    return subprocess.Popen(
        [Path(sys.argv[1]).absolute(), "train", "collector.toml", *model],
        cwd=folder,
        stdout=subprocess.DEVNULL,
    )


def turn(folder: Path) -> tuple[float, ...]:
    spawning = multiprocessing.get_context("spawn")
    with (
        hushsum.local(new_model(), folder=folder) as fleet,
        ProcessPoolExecutor(1, spawning) as pool,
    ):
        collector, leader = lead(folder), json.loads(fleet.invites[0].read_text())["leader"]
        try:
            return (
                *pool.submit(from_python, fleet.invites[0]).result(),
                from_command(folder, leader),
            )
        finally:
            collector.kill()
            collector.wait()


def main() -> None:
    turns = []
    for _ in range(TURNS):
        with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
            turns.append(turn(Path(folder)))
    print(HEADING)
    row("the time of a report; the command", "s", [(turn[0], turn[3]) for turn in turns])
    for index, label in [
        (1, "the memory that a report adds"),
        (2, "all of a client's memory beside the model"),
    ]:
        row(f"{label}; the model", "MB", [(turn[index] / 1e6, 4 * VALUES / 1e6) for turn in turns])


if __name__ == "__main__":
    main()
