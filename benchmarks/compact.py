"""Accuracy against bytes: the demo, and a CNN on Fashion-MNIST through real servers.

It fails if 8 bits up and 4 down lose over half a point against whole words.
"""

import argparse
import json
import os
import statistics
import sys
import tempfile
import warnings
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from dataclasses import dataclass
from functools import cache
from multiprocessing import get_context
from pathlib import Path

import hushsum
import numpy as np
import torch
from fashion import fashion
from measure import output
from torch import nn

FLEET = 200
# The devices in a round, and the widths that so many can bear.
WIDTHS = {3: [32, 12, 8, 6, 4], 20: [32, 12, 8, 6], 100: [32, 8]}
MOST_LOST = 0.5


@dataclass(frozen=True)
class Run:
    devices: int
    bits: int
    rounds: int
    seed: int


@dataclass(frozen=True)
class Result:
    accuracy: float
    # A device's reports in a round, as a multiple of one.
    uploads: float


def network() -> nn.Module:
    """It has 9,842 values."""
    convolutions = nn.Conv2d(1, 8, 5, 2), nn.ReLU(), nn.Conv2d(8, 16, 5, 2), nn.ReLU()
    head = nn.Flatten(), nn.Linear(256, 24), nn.ReLU(), nn.Linear(24, 10)
    return nn.Sequential(*convolutions, *head)


@cache
def images(part: str) -> tuple[torch.Tensor, torch.Tensor]:
    pixels, labels = fashion(part)
    return (pixels / 255 - 0.29) / 0.35, labels


def deal(seed: int) -> list[list[int]]:
    """Each class is spread over the fleet by a Dirichlet distribution, so devices differ."""
    rng, labels = np.random.default_rng(seed), images("train")[1].numpy()
    hands: list[list[int]] = [[] for _ in range(FLEET)]
    for label in range(10):
        rows = rng.permutation(np.flatnonzero(labels == label))
        cuts = (np.cumsum(rng.dirichlet([0.5] * FLEET)) * len(rows)).astype(int)[:-1]
        for hand, own in zip(hands, np.split(rows, cuts), strict=True):
            hand.extend(own)
    return hands


def train(run: Run) -> Result:
    torch.set_num_threads(1)
    warnings.simplefilter("ignore", hushsum.HushsumWarning)
    torch.manual_seed(run.seed)
    start, hands, (pixels, labels) = network(), deal(run.seed), images("train")
    model = network()

    def learn(round: hushsum.Round, rows: np.ndarray) -> dict[str, torch.Tensor]:
        rate = min(0.1, 0.2 * (1 - round.config["index"] / run.rounds))
        optimizer = torch.optim.SGD(round.load_into(model).parameters(), rate)
        for first in range(0, len(rows) - 16, 32):
            batch = rows[first : first + 32]
            optimizer.zero_grad()
            nn.functional.cross_entropy(model(pixels[batch]), labels[batch]).backward()
            optimizer.step()
        return {name: value.clone() for name, value in model.state_dict().items()}

    def work(client: hushsum.Client, place: int) -> None:
        for round in client.rounds():
            index = round.config["index"]
            device = np.random.default_rng([run.seed, index]).permutation(FLEET)[place]
            rows = np.random.default_rng([run.seed, index, device]).permutation(hands[device])
            round.submit(trainer.submit(learn, round, rows).result(), len(rows))

    # PyTorch prepares its kernels anew for each thread.
    trainer = ThreadPoolExecutor(1, initializer=torch.set_num_threads, initargs=(1,))
    with trainer, hushsum.local(start, clients=run.devices, bits=run.bits) as fleet:
        fleet.launch(work)
        training = fleet.train(start, model_bits=32 if run.bits == 32 else 4)
        repeats = sum(training.round({"index": index}).repeats for index in range(run.rounds))
    tests, answers = images("t10k")
    accuracy = (training.model(tests).argmax(1) == answers).float().mean().item()
    result = Result(100 * accuracy, 1 + repeats / run.rounds)
    errors = [outcome.compact_error or 0 for outcome in training.history]
    print(f"{run}: {result}, median error {statistics.median(errors):.2f}", file=sys.stderr)
    return result


def demo(binary: Path, bits: int, seed: int) -> Result:
    compact = ["--bits", bits, "--model-bits", 32 if bits == 32 else 4]
    with tempfile.TemporaryDirectory() as folder:
        said = json.loads(
            output([binary, "demo", *compact, "--seed", seed, "-o", folder, "--json"])
        )
    return Result(100 * said["accuracy"], said["bytes_sent"] / said["server_view"]["report_bytes"])


def plot(table: dict[str, dict[int, list[Result]]], file: Path) -> None:
    import matplotlib.pyplot as plt

    plt.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "hushsum"})
    figure, axes = plt.subplots(figsize=(8, 4.5), layout="constrained")
    for name, widths in table.items():
        sent = [
            bits / 8 * statistics.mean(it.uploads for it in own) for bits, own in widths.items()
        ]
        accuracies = [statistics.mean(it.accuracy for it in own) for own in widths.values()]
        axes.plot(sent, accuracies, "o-", label=name)
        for bits, place in zip(widths, zip(sent, accuracies, strict=True), strict=True):
            axes.annotate(str(bits), place, (0, 6), textcoords="offset points", ha="center")
    axes.set(
        xlabel="bytes sent a value, with repeats; labels are bits", ylabel="accuracy, %", xlim=0
    )
    axes.margins(y=0.1)
    axes.legend(loc="center right")
    figure.savefig(file, metadata={"Date": None, "Creator": None})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binary", type=Path, help="a build of hushsum")
    parser.add_argument("plot", type=Path, help="the SVG file to write")
    parser.add_argument("--quick", action="store_true", help="only check that all of it runs")
    arguments = parser.parse_args()
    widths, rounds, seeds = ({3: [32, 8]}, 3, 1) if arguments.quick else (WIDTHS, 60, 3)
    table = {
        "the demo, 20 devices": {
            bits: [
                demo(arguments.binary, bits, seed) for seed in range(1 if arguments.quick else 20)
            ]
            for bits in widths.get(20, [32, 8])
        }
    }
    # A training often waits for its clients to poll.
    with ProcessPoolExecutor(2 * (os.cpu_count() or 1), mp_context=get_context("spawn")) as pool:
        runs = {
            devices: {
                bits: pool.map(train, [Run(devices, bits, rounds, seed) for seed in range(seeds)])
                for bits in own
            }
            for devices, own in widths.items()
        }
        for devices, own in runs.items():
            table[f"the CNN, {devices} devices"] = {bits: list(it) for bits, it in own.items()}

    missed = []
    print("| training | bits | accuracy | points lost (range) | uploads a round |")
    print("|---|---|---|---|---|")
    for name, results in table.items():
        for bits, found in results.items():
            lost = [a.accuracy - b.accuracy for a, b in zip(results[32], found, strict=True)]
            print(
                f"| {name} | {bits} | {statistics.mean(it.accuracy for it in found):.2f} "
                f"| {statistics.mean(lost):.2f} ({min(lost):.2f} to {max(lost):.2f}) "
                f"| {statistics.mean(it.uploads for it in found):.2f} |"
            )
            if bits == 8 and "3 devices" not in name and statistics.mean(lost) > MOST_LOST:
                missed.append(name)
    plot(table, arguments.plot)
    if missed and not arguments.quick:
        raise SystemExit(f"8 bits lose too much in {' and '.join(missed)}")


if __name__ == "__main__":
    main()
