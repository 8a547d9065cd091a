"""Train on shares between three processes, beside the same training in the clear.

It fails if gradients or results differ by more than docs/training.md says.
"""

import argparse
import copy
import sys
import time
from collections.abc import Iterator
from importlib import import_module
from typing import Any

import hosts
import torch
from fashion import fashion
from measure import cpu_seconds, peak_mib
from networks import SmallUnet, cnn
from torch import Tensor, nn
from torch.nn import functional


def cluttered(part: str, count: int) -> tuple[Tensor, Tensor]:
    """Garments with another one lying across each, and the masks of the upright ones."""
    pictures = functional.pad(fashion(part)[0][: 2 * count] / 255, (2, 2, 2, 2))
    upright, across = pictures[:count], pictures[count:].mT
    return torch.maximum(upright, across), (upright > 0.1).float()


def mask_loss(logits: Tensor, masks: Tensor) -> Tensor:
    overlap = 2 * (logits.sigmoid() * masks).sum() / (logits.sigmoid().sum() + masks.sum())
    return functional.binary_cross_entropy_with_logits(logits, masks) + 1 - overlap


def judge(line: str, holds: bool) -> None:
    print(line, flush=True)
    if not holds:
        sys.exit("that misses its target")


def xception(binary: str, is_quick: bool) -> None:
    """One backward pass of segmentation_models_pytorch's U-Net."""
    narrow = {"decoder_channels": (16, 16, 8, 8, 4)} if is_quick else {}
    library = import_module("segmentation_models_pytorch")
    model = library.Unet("xception", encoder_weights=None, in_channels=1, **narrow)
    model.decoder = nn.Sequential(model.decoder, model.segmentation_head)
    side = 64 if is_quick else 128
    images, masks = (functional.interpolate(x, side) for x in cluttered("train", 2))
    features = [x.detach() for x in model.encoder(images)]
    plain = copy.deepcopy(model.decoder).double()
    ours, theirs = (
        [x.to(dtype, copy=True).requires_grad_() for x in features]
        for dtype in (torch.float32, torch.float64)
    )
    mask_loss(plain(theirs), masks.double()).backward()
    with hosts.training(binary) as (session, pids):
        shared, start = session.module(model.decoder, ours), cpu_seconds(pids)
        mask_loss(shared(ours), masks).backward()
        cost = f"{cpu_seconds(pids) - start:.0f} s of CPU time and {peak_mib(pids):.0f} MiB"
        found = shared.gradients()
    pairs = [(found[name], weight.grad) for name, weight in plain.named_parameters()]
    pairs += [(x.grad, y.grad) for x, y in zip(ours, theirs, strict=True) if y.grad is not None]
    worst = max(float((x - y).norm() / y.norm()) for x, y in pairs)
    line = f"U-Net on Xception: {len(pairs)} gradients are within {worst:.1e} by norm; {cost}"
    judge(line, worst <= 0.01)


def train(model: Any, optimizer: Any, loss: Any, data: Any, steps: int, size: int) -> Iterator[int]:
    """With a rate that falls to 0. It yields after each step."""
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, steps)
    order = torch.randperm(len(data[0]), generator=torch.Generator().manual_seed(0))
    for step, rows in enumerate(order.split(size)[:steps]):
        optimizer.zero_grad()
        loss(model(data[0][rows]), data[1][rows]).backward()
        optimizer.step()
        schedule.step()
        yield step


def timed(steps: Iterator[int], pids: list[int]) -> str:
    start, peaks = time.monotonic(), [peak_mib(pids) for _ in steps]
    memory = f"{peaks[len(peaks) // 10]:.0f} MiB after a tenth, {peaks[-1]:.0f} at the end"
    return f"{len(peaks)} steps of {(time.monotonic() - start) / len(peaks):.2f} s; {memory}"


def unet(binary: str, is_quick: bool) -> None:
    """The encoder stays at home."""
    (steps, size), model = (12, 3) if is_quick else (300, 8), SmallUnet()
    data, (images, masks) = cluttered("train", size * steps), cluttered("t10k", 1000)

    def learn(network: Any) -> Iterator[int]:
        return train(
            network, torch.optim.Adam(network.parameters(), 0.01), mask_loss, data, steps, size
        )

    def dice(network: Any) -> float:
        with torch.no_grad():
            found = network.eval()(images) > 0
        return float(2 * (found * masks).sum() / (found.sum() + masks.sum()))

    plain, decoder, before = copy.deepcopy(model), model.decoder, dice(copy.deepcopy(model))
    list(learn(plain))
    with hosts.training(binary) as (session, pids):
        model.decoder = session.module(decoder, copy.deepcopy(plain).encode(data[0][:size]))
        cost = timed(learn(model), pids)
    model.decoder = decoder
    ours, theirs = dice(model), dice(plain)
    line = f"small U-Net: Dice {ours:.4f}, in the clear {theirs:.4f}, at first {before:.2f}; {cost}"
    judge(line, abs(ours - theirs) <= 0.01 and ours > before + 0.1)


def classifier(binary: str, is_quick: bool) -> None:
    """Every layer is on shares."""
    (steps, size), model = (12, 16) if is_quick else (468, 128), cnn()
    data, (images, labels) = (
        ((x / 255 - 0.29) / 0.35, y) for x, y in map(fashion, ["train", "t10k"])
    )

    def learn(network: Any) -> Iterator[int]:
        optimizer = torch.optim.SGD(network.parameters(), 0.05, 0.9)
        return train(network, optimizer, functional.cross_entropy, data, steps, size)

    plain = copy.deepcopy(model)
    list(learn(plain))
    with hosts.training(binary) as (session, pids):
        cost = timed(learn(session.module(model, data[0][:size])), pids)
    with torch.no_grad():
        ours, theirs = (
            100 * (it(images).argmax(1) == labels).double().mean() for it in (model, plain)
        )
    line = f"CNN on Fashion-MNIST: {ours:.2f}%, in the clear {theirs:.2f}%; {cost}"
    judge(line, abs(ours - theirs) <= 0.5 and ours > 15)


def main() -> None:
    parts = {part.__name__: part for part in (xception, unet, classifier)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binary")
    parser.add_argument("--quick", action="store_true", help="a narrow decoder, and few steps")
    parser.add_argument("--only", choices=parts)
    arguments = parser.parse_args()
    torch.set_num_threads(1)
    for name in [arguments.only] if arguments.only else parts:
        torch.manual_seed(0)
        parts[name](arguments.binary, arguments.quick)


if __name__ == "__main__":
    main()
