"""What the comparisons have in common."""

import os
import statistics
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

HEADING = "| work; peer | hushsum | peer | ratio |\n|---|---|---|---|"


def output(command: Sequence[object], **environment: str) -> str:
    arguments = [str(argument) for argument in command]
    finished = subprocess.run(
        arguments, env=os.environ | environment, capture_output=True, text=True, check=False
    )
    if finished.returncode != 0:
        sys.exit(f"{' '.join(arguments)} failed:\n{finished.stderr}")
    return finished.stdout


def row(label: str, unit: str, pairs: Sequence[tuple[float, float]], digits: int = 3) -> None:
    """Print the medians, and the median and range of the ratio within each turn."""
    ours, peer = (statistics.median(side) for side in zip(*pairs, strict=True))
    ratios = [ours / peer for ours, peer in pairs]
    usual, least, most = (f"{pick(ratios):.{digits}g}" for pick in (statistics.median, min, max))
    ratio = f"{usual} ({least} to {most})"
    print(f"| {label} | {ours:.4g} {unit} | {peer:.4g} {unit} | {ratio} |", flush=True)


def cpu_seconds(pids: list[int]) -> float:
    """Of those processes together, so far."""
    fields = (Path(f"/proc/{pid}/stat").read_text().split(") ")[1].split() for pid in pids)
    return sum(int(it[11]) + int(it[12]) for it in fields) / os.sysconf("SC_CLK_TCK")


def peak_mib(pids: list[int]) -> float:
    """Of the largest of those processes, so far."""
    texts = (Path(f"/proc/{pid}/status").read_text() for pid in pids)
    return max(int(text.partition("VmHWM:")[2].split()[0]) for text in texts) / 1024


def loopback_bytes() -> int:
    """With all headers. Only in a network namespace of its own are they all the caller's."""
    return int(Path("/proc/self/net/dev").read_text().partition("lo:")[2].split()[0])
