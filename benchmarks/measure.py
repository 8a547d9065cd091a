"""What the comparisons have in common."""

import os
import statistics
import subprocess
import sys
from collections.abc import Sequence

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
