"""Run a CNN's training step and a BERT layer in turn with CrypTen, for docs/performance.md.

Start it in a network namespace of its own, since it counts the bytes on loopback.
"""

import argparse
import json
import os
import resource
import sys
import tempfile
import time
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import hosts
import numpy as np
import torch
import transformers
from fashion import fashion
from measure import HEADING, cpu_seconds, loopback_bytes, output, row
from networks import cnn

ONE_THREAD = "--backend", "cpu", "--threads", "1"
PEER = Path(__file__).with_name("with_crypten_ttp.py")
BATCH, TOKENS = 128, 128
# The round trips of a request beside its openings: two links, their turns, the start and the end.
REQUEST = 12

Report = dict[str, Any]


def measured(work: Callable[[], Report], cpu: Callable[[], float]) -> Report:
    before = time.monotonic(), cpu(), loopback_bytes()
    report = work()
    after, names = (time.monotonic(), cpu(), loopback_bytes()), ["seconds", "cpu_seconds", "bytes"]
    return {
        name: end - start for name, start, end in zip(names, before, after, strict=True)
    } | report


def our_step(binary: str, images: Any, labels: Any) -> Report:
    torch.manual_seed(0)
    with hosts.training(binary, *ONE_THREAD) as (session, pids):
        shared = session.module(cnn(), images)
        optimizer = torch.optim.SGD(shared.parameters(), 0.05, 0.9)

        def step() -> Report:
            logits = shared(images)
            torch.nn.functional.cross_entropy(logits, labels).backward()
            optimizer.step()
            return {"result": logits.detach(), "round_trips": shared.round_trips + 4 * REQUEST}

        return measured(step, partial(cpu_seconds, [*pids, os.getpid()]))


def our_layer(binary: str, folder: Path, weights: str) -> Report:
    model, out, are_private = folder / "layer.onnx", folder / "out.npy", weights == "private"

    def infer(graph: Path, *flags: object) -> Any:
        files = graph, folder / "tokens.npy", "-o", out
        return json.loads(output([binary, "infer", *files, "--json", *flags, *ONE_THREAD]))

    # Only parties that the command starts itself tell their round trips.
    trips = infer(model, *["--private-weights"] * are_private)["round_trips"] + REQUEST
    output([binary, "strip", model, "-o", folder / "stripped.onnx"])
    with hosts.serving(binary, model, are_private, *ONE_THREAD) as (flags, pids):

        def ask() -> Report:
            infer(folder / "stripped.onnx" if are_private else model, *flags)
            return {"result": np.load(out), "round_trips": trips}

        def cpu() -> float:
            return cpu_seconds(pids) + sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])

        # The parties encode the weights at their first request, which is not counted for the peer.
        ask()
        return measured(ask, cpu)


def prepare_step(folder: Path) -> tuple[Any, Any, Any]:
    pixels, labels = (part[:BATCH] for part in fashion("train"))
    torch.manual_seed(0)
    images, model = (pixels / 255 - 0.29) / 0.35, cnn()
    np.savez(folder / "step.npz", images=images, labels=labels, **model.state_dict())
    return images, labels, model(images).detach()


def prepare_layer(folder: Path) -> Any:
    """The first layer of the pretrained BERT-base, on its embeddings of random tokens."""
    bert = transformers.AutoModel.from_pretrained("google-bert/bert-base-uncased").eval()
    with torch.no_grad(), warnings.catch_warnings(action="ignore"):
        layer, tokens = bert.encoder.layer[0], bert.embeddings(torch.randint(30_000, (1, TOKENS)))
        torch.onnx.export(layer, (tokens,), folder / "layer.onnx", verbose=False)
        np.save(folder / "tokens.npy", tokens)
        np.savez(folder / "layer.npz", tokens=tokens, **layer.state_dict())
        return layer(tokens)


def on_a_slow_link(report: Report) -> float:
    """Worked out for 20 ms a round trip and 1 Gbit/s for all links together, with no overlap."""
    return float(report["seconds"] + 0.02 * report["round_trips"] + 8e-9 * report["bytes"])


def compare(
    label: str, ours: Callable[[], Report], peer: list[Any], expected: Any, turns: int
) -> None:
    runs = [(ours(), json.loads(output(peer))) for _ in range(turns)]
    for key, unit, scale in [
        ("cpu_seconds", "s", 1.0),
        ("bytes", "MB", 1e-6),
        ("round_trips", "trips", 1),
    ]:
        row(f"{label}, {key}", unit, [(scale * us[key], scale * them[key]) for us, them in runs])
    slow = [(on_a_slow_link(us), on_a_slow_link(them)) for us, them in runs]
    row(f"{label}, at 20 ms and 1 Gbit/s", "s", slow)
    errors = [np.abs(np.asarray(it["result"]) - expected.numpy()).max() for it in runs[0]]
    print(f"| {label}, largest error | {errors[0]:.1e} | {errors[1]:.1e} | |", flush=True)
    if errors[0] > 1e-3:
        sys.exit("hushsum's result is wrong")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binary", help="a release build of hushsum")
    parser.add_argument("crypten", help="a Python that has CrypTen")
    parser.add_argument("--turns", type=int, default=3)
    parser.add_argument("--only", choices=["step", "public", "private"])
    arguments = parser.parse_args()
    binary, peer = arguments.binary, [arguments.crypten, PEER]
    torch.set_num_threads(1)
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()

    print(HEADING)
    with tempfile.TemporaryDirectory() as name:
        folder, works = (
            Path(name),
            [arguments.only] if arguments.only else ["step", "public", "private"],
        )
        for work in works:
            if work == "step":
                *data, expected = prepare_step(folder)
                label, ours, inputs = (
                    "a step of the CNN",
                    partial(our_step, binary, *data),
                    "step.npz",
                )
            else:
                expected, inputs = prepare_layer(folder), "layer.npz"
                label, ours = (
                    f"a BERT layer, {work} weights",
                    partial(our_layer, binary, folder, work),
                )
            compare(label, ours, [*peer, work, folder / inputs], expected, arguments.turns)


if __name__ == "__main__":
    main()
