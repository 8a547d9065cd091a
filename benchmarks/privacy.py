"""Accuracy under noise: a linear model on Fashion-MNIST, with 6,000 devices of 10 images.

Each setting is tuned in a simulation, by its accuracy on the training images. It then runs through
the real protocol, and is tested on the test images. It fails if epsilon 8 loses over 3.5 points, or
epsilon 2 over 9.
"""

import argparse
import gzip
import itertools
import json
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np
import numpy.typing as npt
from measure import output

Floats = npt.NDArray[np.float32]
Devices = npt.NDArray[np.uint32]
# Picks a round's devices, and makes the mean of their gradients.
Protocol = tuple[Callable[[], Devices], Callable[[Floats], Floats]]

FASHION = Path("/usr/share/datasets/fashion-mnist")
PER_ROUND, VALUES = 100, 7850
MOST_LOST = {8.0: 3.5, 2.0: 9.0}


@dataclass(frozen=True)
class Setting:
    epsilon: float | None
    has_turns: bool
    devices: int
    rounds: int


@cache
def images(part: str) -> tuple[Floats, npt.NDArray[np.uint8]]:
    """Each is standardised by itself, which costs no privacy, and ends in a 1."""

    def read(kind: str, header: int) -> npt.NDArray[np.uint8]:
        raw = gzip.decompress((FASHION / f"{part}-{kind}-ubyte.gz").read_bytes())
        return np.frombuffer(raw[header:], np.uint8)

    pixels = read("images-idx3", 16).reshape(-1, 784).astype(np.float32)
    pixels = (pixels - pixels.mean(1, keepdims=True)) / pixels.std(1, keepdims=True)
    return np.pad(pixels, [(0, 0), (0, 1)], constant_values=1), read("labels-idx1", 8)


def train(protocol: Protocol, rounds: int, rate: float, tested_on: str) -> float:
    """Gradient descent with momentum, whose rate falls to 0 over the last third."""
    (pick, average), (pixels, labels) = protocol, images("train")
    weights, velocity = np.zeros((2, 785, 10), np.float32)
    for done in range(rounds):
        devices = pick()
        x, y = pixels.reshape(-1, 10, 785)[devices], labels.reshape(-1, 10)[devices]
        scores = x @ weights
        chances = np.exp(scores - scores.max(2, keepdims=True))
        errors = chances / chances.sum(2, keepdims=True) - np.eye(10, dtype=np.float32)[y]
        gradients = x.transpose(0, 2, 1) @ (errors / 10)
        velocity = 0.9 * velocity + average(gradients.reshape(-1, VALUES)).reshape(785, 10)
        weights -= rate * min(1, 3 * (1 - done / rounds)) * velocity
    pixels, labels = images(tested_on)
    return 100 * float(((pixels @ weights).argmax(1) == labels).mean())


def simulated(hushsum: Path, setting: Setting, bound: float) -> Protocol:
    """In floats, with the noise of the task's statement."""
    rng, sigma, buffers = np.random.default_rng(99), 0.0, np.zeros((0, 2), np.float32)
    if setting.epsilon:
        with tempfile.NamedTemporaryFile(suffix=".npz") as model:
            np.savez(model.name, w=np.zeros(VALUES, np.float32))
            options = f"--norm-bound 1 --epsilon {setting.epsilon} --max-rounds {setting.rounds}"
            options += f" --fleet {setting.devices} --per-round {PER_ROUND}" * setting.has_turns
            command = [hushsum, "task", "new", "--json", "--delta=1e-5", "--model", model.name]
            own = json.loads(output([*command, *options.split()]))["safeguards"]["statement"]
        sigma = 2**0.5 * bound * own["sigma"] / own["bound"]
        buffers = np.array(own["buffers"], np.float32).reshape(-1, 2)
    sums = np.zeros((len(buffers), VALUES), np.float32)
    order = itertools.cycle(rng.permutation(setting.devices).reshape(-1, PER_ROUND))

    def average(gradients: Floats) -> Floats:
        noise = sigma * rng.standard_normal(VALUES, np.float32) - buffers[:, 1] @ sums
        sums[:] = buffers[:, :1] * sums + noise
        factors = bound / np.maximum(bound, np.sqrt(np.einsum("ij,ij->i", gradients, gradients)))
        return np.asarray((factors @ gradients + noise) / PER_ROUND, np.float32)

    return lambda: next(order).astype(np.uint32), average


@contextmanager
def real(program: Path, setting: Setting, bound: float, seed: int) -> Iterator[Protocol]:
    numbers = [VALUES, setting.devices, PER_ROUND, setting.rounds, bound, seed]
    flags = [f"--epsilon={setting.epsilon}"] * bool(setting.epsilon) + [
        "--turns"
    ] * setting.has_turns
    command = [str(program), *map(str, numbers), *flags]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        sent, received = process.stdin, process.stdout
        assert sent
        assert received

        def average(gradients: Floats) -> Floats:
            sent.write(gradients.tobytes())
            sent.flush()
            return np.frombuffer(received.read(4 * VALUES), np.float32)

        yield lambda: np.frombuffer(received.read(4 * PER_ROUND), np.uint32), average


def tune(hushsum: Path, setting: Setting) -> tuple[float, float]:
    """The bound and the rate, as powers of two: all rates, and then a climb in both."""

    @cache
    def accuracy(point: tuple[int, int]) -> float:
        bound, step = 2.0 ** point[0], 2.0 ** point[1]
        return train(simulated(hushsum, setting, bound), setting.rounds, step / bound, "train")

    point, last = max(((2, step) for step in range(-14, 2)), key=accuracy), None
    while point != last:
        last, (bound, step) = point, point
        near = [(bound - 1, step), (bound + 1, step), (bound, step - 1), (bound, step + 1)]
        point = max([point, *near], key=accuracy)
    return 2.0 ** point[0], 2.0 ** (point[1] - point[0])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("hushsum", type=Path, help="with the example `private` built beside it")
    parser.add_argument("--quick", action="store_true", help="a few rounds, without tuning")
    arguments = parser.parse_args()
    hushsum, is_quick = arguments.hushsum, arguments.quick
    cases = [(None, False), (8.0, True), (2.0, True), (8.0, False), (2.0, False)]
    print("| epsilon | turns | bound | rate | accuracy | points lost |\n|---|---|---|---|---|---|")
    plain, misses = 0.0, []
    for epsilon, has_turns in cases[:2] if is_quick else cases:
        setting = Setting(epsilon, has_turns, *((1000, 10) if is_quick else (6000, 300)))
        bound, rate = (4.0, 1 / 64) if is_quick else tune(hushsum, setting)
        found = []
        for seed in range(1 if is_quick else 3):
            with real(hushsum.parent / "examples/private", setting, bound, seed) as protocol:
                found.append(train(protocol, setting.rounds, rate, "t10k"))
        mean = statistics.mean(found)
        plain = plain or mean
        accuracy = f"{mean:.1f} ({min(found):.1f} to {max(found):.1f})"
        row = [epsilon, has_turns, f"{bound:g}", f"{rate:.3g}", accuracy, f"{plain - mean:.1f}"]
        print(f"| {' | '.join(map(str, row))} |", flush=True)
        most_lost = 15 if is_quick else MOST_LOST.get(epsilon or 0, 0)
        misses += [epsilon] * (has_turns and plain - mean > most_lost)
    if misses:
        sys.exit(f"too much is lost at epsilon {misses}")


if __name__ == "__main__":
    main()
