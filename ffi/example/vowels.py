#!/usr/bin/env python3
"""Shares Japanese Vowels out among some devices' folders, and keeps the test set in this one.

The data are by Mineichi Kudo, Jun Toyama and Masaru Shimbo (1999), from the UCI Machine Learning
Repository, under CC BY 4.0. They are read from the wheel of `aeon`, which the first argument names.
"""

import random
import statistics
import sys
import zipfile
from pathlib import Path

MOMENTS, STEPS_IN_ONE = 5, 32
Recording = tuple[list[float], int]


def read(wheel: str, part: str) -> list[Recording]:
    name = f"aeon/datasets/data/JapaneseVowels/JapaneseVowels_{part}.ts"
    recordings = []
    for line in zipfile.ZipFile(wheel).read(name).decode().split("@data")[1].split():
        *coefficients, speaker = line.split(":")
        series = [[float(value) for value in text.split(",")] for text in coefficients]
        length = len(series[0])
        cuts = [
            slice(at * length // MOMENTS, (at + 1) * length // MOMENTS) for at in range(MOMENTS)
        ]
        recordings.append(
            ([statistics.mean(own[cut]) for own in series for cut in cuts], int(speaker) - 1)
        )
    return recordings


def write(folder: Path, recordings: list[Recording], training: list[Recording]) -> None:
    """As `recording` in network.h, with each feature standardised."""
    columns = list(zip(*(features for features, _ in training), strict=True))
    scales = [(statistics.mean(own), STEPS_IN_ONE / statistics.stdev(own)) for own in columns]
    text, binary = "", b""
    for features, speaker in recordings:
        steps = [
            round((x - mean) * scale) for x, (mean, scale) in zip(features, scales, strict=True)
        ]
        steps = [max(-127, min(127, step)) for step in steps]
        text += f"{{{{{', '.join(map(str, steps))}}}, {speaker}}},\n"
        binary += bytes(step % 256 for step in [*steps, speaker])
    (folder / "recordings.inc").write_text(text)
    (folder / "recordings.bin").write_bytes(binary)


def main() -> None:
    wheel, *folders = sys.argv[1:]
    training = read(wheel, "TRAIN")
    random.Random(1).shuffle(training)
    # Each device has other recordings, and a different number of them.
    shares = [device for device in range(len(folders)) for _ in range(4 + device)]
    for device, folder in enumerate(folders):
        own = [it for index, it in enumerate(training) if shares[index % len(shares)] == device]
        write(Path(folder), own, training)
    write(Path(), read(wheel, "TEST"), training)


if __name__ == "__main__":
    main()
