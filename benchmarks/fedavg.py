"""Trains real PyTorch models through real servers, and with plain FedAvg on the same seeds.

hushsum gets only `--model` and the name of a metric. It fails if a round is off the plain weighted
mean of its own updates, if too many rounds are repeated, or if the two trainings end apart.
"""

import argparse
import json
import math
import subprocess
import tempfile
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from fashion import fashion
from safetensors.torch import load_file, save_file
from transformers import AutoModelForCausalLM, AutoTokenizer

State = dict[str, torch.Tensor]
# Debian's copies of these licences are the devices' texts. The last one is held out.
TEXTS = [Path("/usr/share/common-licenses", name) for name in ("GPL-3", "Apache-2.0", "MPL-2.0")]
HELD_OUT = Path("/usr/share/common-licenses/LGPL-2.1")


@dataclass
class Training:
    name: str
    start: State
    weights: list[int]
    rounds: int
    # From a model, a round's index and a device to that device's model and its loss.
    train: Callable[[State, int, int], tuple[State, float]]
    # The loss on held-out data, and any accuracy in percent.
    score: Callable[[State], tuple[float, float | None]]


def copy(state: State) -> State:
    return {name: value.detach().contiguous().clone() for name, value in state.items()}


def rate(index: int, rounds: int) -> float:
    """A warm-up from a hundredth over the first fifth of the rounds, and a decay to zero."""
    warm = rounds / 5
    if index < warm:
        return math.pow(0.01, 1 - index / warm)
    return (1 + math.cos(math.pi * (index - warm) / (rounds - warm))) / 2


def cnn(dtype: torch.dtype, rounds: int, seed: int) -> Training:
    """With batch norm, on pixels from 0 to 255."""
    torch.manual_seed(seed)
    nn, weights = torch.nn, [256, 512, 768, 1024]
    blocks = [
        (nn.Conv2d(inputs, outputs, 3, 2), nn.BatchNorm2d(outputs), nn.ReLU())
        for inputs, outputs in [(1, 16), (16, 32)]
    ]
    model = nn.Sequential(*blocks[0], *blocks[1], nn.Flatten(), nn.Linear(1152, 10)).to(dtype)
    (images, labels), (test_images, test_labels) = fashion("train"), fashion("t10k")

    def train(state: State, index: int, device: int) -> tuple[State, float]:
        model.load_state_dict(state)
        model.train()
        optimizer = torch.optim.SGD(model.parameters(), lr=0.05 * rate(index, rounds))
        draws = torch.Generator().manual_seed(10_000 * seed + 10 * index + device)
        own = 15_000 * device + torch.randperm(15_000, generator=draws)[: weights[device]]
        for rows in own.split(64):
            optimizer.zero_grad()
            loss = nn.functional.cross_entropy(model(images[rows].to(dtype)).float(), labels[rows])
            loss.backward()
            optimizer.step()
        return copy(model.state_dict()), loss.item()

    def score(state: State) -> tuple[float, float]:
        model.load_state_dict(state)
        with torch.no_grad():
            logits = torch.cat([model.eval()(x.to(dtype)).float() for x in test_images.split(500)])
        right = (logits.argmax(1) == test_labels).float().mean().item()
        return nn.functional.cross_entropy(logits, test_labels).item(), 100 * right

    name = f"a CNN in {str(dtype).removeprefix('torch.')}"
    return Training(name, copy(model.state_dict()), weights, rounds, train, score)


def lora(rounds: int, seed: int) -> Training:
    """Of rank 4, on the attention of DistilGPT2. Each B starts at zero."""
    torch.manual_seed(seed)
    hub_name, weights = "distilbert/distilgpt2", [1, 1, 2]
    model = AutoModelForCausalLM.from_pretrained(hub_name).eval().requires_grad_(False)
    tokenizer, own = AutoTokenizer.from_pretrained(hub_name), State()
    for index, block in enumerate(model.transformer.h):
        a, b = torch.randn(768, 4) / 768**0.5, torch.zeros(4, 2304)
        own |= {f"{index}.lora_A": a.requires_grad_(), f"{index}.lora_B": b.requires_grad_()}
        block.attn.c_attn.register_forward_hook(lambda _, x, y, a=a, b=b: y + x[0] @ a @ b)

    def pieces(file: Path) -> torch.Tensor:
        tokens = tokenizer(" ".join(file.read_text().split()), verbose=False).input_ids
        return torch.tensor(tokens).unfold(0, 32, 32)

    def load(state: State) -> None:
        for name, value in own.items():
            value.data.copy_(state[name])

    texts, held_out = [pieces(file) for file in TEXTS], pieces(HELD_OUT)[:16]

    def train(state: State, index: int, device: int) -> tuple[State, float]:
        load(state)
        optimizer = torch.optim.AdamW(own.values(), lr=0.003 * rate(index, rounds))
        for step in range(weights[device]):
            optimizer.zero_grad()
            tokens = texts[device][(seed + 2 * index + step) % len(texts[device])][None]
            loss = model(tokens, labels=tokens).loss
            loss.backward()
            optimizer.step()
        return copy(own), loss.item()

    def score(state: State) -> tuple[float, None]:
        load(state)
        with torch.no_grad():
            return model(held_out, labels=held_out).loss.item(), None

    return Training("LoRA on DistilGPT2", copy(own), weights, rounds, train, score)


class FedAvg:
    """The plain server. Like any that trains 16-bit weights, it keeps them in full."""

    def __init__(self, start: State) -> None:
        self.model, self.full = start, {name: value.double() for name, value in start.items()}

    def step(self, models: list[State], weights: list[int]) -> State:
        """Returns how far each tensor has moved."""
        moves = {}
        for name, sent in self.model.items():
            shares = (w * model[name].double() for model, w in zip(models, weights, strict=True))
            moves[name] = sum(shares) / sum(weights) - sent.double()
            is_buffer = "running" in name or not sent.is_floating_point()
            full = (sent.double() if is_buffer else self.full[name]) + moves[name]
            self.full[name] = full.float().double() if sent.is_floating_point() else full.round()
        self.model = {name: self.full[name].to(sent.dtype) for name, sent in self.model.items()}
        return moves


def in_the_clear(training: Training) -> State:
    server = FedAvg(training.start)
    for index in range(training.rounds):
        models = [training.train(server.model, index, it)[0] for it in range(len(training.weights))]
        server.step(models, training.weights)
    return server.model


class Deployment:
    def __init__(self, hushsum: Path, folder: Path, devices: int) -> None:
        self.hushsum, self.folder, self.devices = hushsum, folder, devices
        init = f"init site --model start.safetensors --devices {devices} --port 0 --metric loss"
        self.leader = self.run(init)["leader"]
        config = folder / "site/leader.toml"
        config.write_text(config.read_text().replace('poll = "1s"', "poll = 0"))

    def run(self, line: str) -> Any:
        command = [str(self.hushsum), *line.split(), "--json"]
        return json.loads(subprocess.check_output(command, cwd=self.folder, timeout=300))

    def start(self, line: str, stack: ExitStack) -> subprocess.Popen[bytes]:
        command, log = [str(self.hushsum), *line.split()], subprocess.DEVNULL
        process = subprocess.Popen(command, cwd=self.folder, stdout=subprocess.PIPE, stderr=log)
        stack.callback(stack.enter_context(process).kill)
        return process

    def as_device(self, device: int, line: str) -> Any:
        keys = f"site/devices/device-{device + 1:04}.keys"
        return self.run(f"{line} --leader {self.leader} --task site/task.bin --keys {keys}")

    def models(self) -> Iterator[State]:
        """Each round's, and then the last. Devices wait together, as a repeat needs them all."""

        def fetch(device: int) -> str:
            return str(self.as_device(device, f"fetch --wait -o {device}.safetensors")["kind"])

        kinds = {"train"}
        while kinds == {"train"}:
            with ThreadPoolExecutor(self.devices) as pool:
                kinds = set(pool.map(fetch, range(self.devices)))
            yield copy(load_file(self.folder / "0.safetensors"))


def error_of(found: State, twin: FedAvg, moves: State) -> float:
    """The worst, as a share of a tensor's largest move, beyond what the model's type rounds off."""
    worst = 0.0
    for name, value in found.items():
        step = torch.finfo(value.dtype).eps if value.is_floating_point() else 0
        beyond = (value.double() - twin.full[name]).abs() - step * twin.full[name].abs()
        if beyond.max() > 0:
            worst = max(worst, (beyond.max() / moves[name].abs().max()).item())
    return worst


def in_secret(training: Training, hushsum: Path) -> tuple[State, list[int], float]:
    """The model, each round's repeats, and the worst error of any round."""
    with tempfile.TemporaryDirectory() as scratch, ExitStack() as stack:
        folder = Path(scratch)
        save_file(training.start, folder / "start.safetensors")
        site = Deployment(hushsum, folder, len(training.weights))
        site.start("serve site/leader.toml", stack)
        site.start("serve site/helper.toml", stack)
        train = f"train site/collector.toml --model start.safetensors --rounds {training.rounds}"
        collector = site.start(f"{train} --json", stack)

        twin, moves, worst = FedAvg(training.start), State(), 0.0
        for index, model in enumerate(site.models()):
            if moves:
                # The checkpoint has 16-bit weights in full.
                saved = load_file(folder / "run/checkpoint.safetensors")
                full = {it: saved.get(f"master.{it}", value) for it, value in model.items()}
                worst = max(worst, error_of(full, twin, moves))
                twin.model, twin.full = model, {it: value.double() for it, value in full.items()}
            if index == training.rounds:
                break
            trained = [training.train(model, index, it) for it in range(site.devices)]
            for device, (own, loss) in enumerate(trained):
                save_file(own, folder / "own.safetensors")
                options = f"--weight {training.weights[device]} --metric loss={loss}"
                submit = f"submit own.safetensors --base {device}.safetensors {options}"
                site.as_device(device, submit)
            moves = twin.step([own for own, _ in trained], training.weights)
        history = json.loads(collector.communicate()[0])["history"]
    return model, [outcome["repeats"] for outcome in history], worst


def compare(training: Training, hushsum: Path, is_short: bool) -> list[str]:
    """Prints a row, and returns what is wrong."""
    model, repeats, error = in_secret(training, hushsum)
    scores = [training.score(it) for it in (training.start, in_the_clear(training), model)]
    shown = [f"{loss:.4f}" + (f", {right:.2f}%" if right else "") for loss, right in scores]
    later = sum(map(bool, repeats[1:]))
    row = [training.name, *shown, f"{error:.1e}", repeats[0], f"{later} of {len(repeats) - 1}"]
    print(f"| {' | '.join(map(str, row))} |", flush=True)

    (first, _), (plain_loss, plain_right), (loss, right) = scores
    is_near = abs(loss / plain_loss - 1) <= 0.01
    is_near |= bool(right and plain_right and abs(right - plain_right) <= 0.2)
    checks = {
        "it has not learnt": loss < first,
        "a round is off by over 0.1%": error <= 1e-3,
        "it ends apart from plain FedAvg": is_near,
        # The short form crowds its whole warm-up into two rounds.
        "too many rounds were repeated": later <= (2 if is_short else 0.05 * (len(repeats) - 1)),
    }
    return [f"{training.name}: {fault}" for fault, holds in checks.items() if not holds]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("hushsum", type=Path, help="the command")
    parser.add_argument("--quick", action="store_true", help="only a few rounds")
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    torch.set_num_threads(1)
    print("| model | at the start | plain FedAvg | hushsum | worst round | first | later repeats |")
    print("|---|---|---|---|---|---|---|")
    rounds, lora_rounds = (8, 3) if args.quick else (60, 30)
    trainings = [cnn(dtype, rounds, args.seed) for dtype in (torch.float32, torch.bfloat16)]
    trainings.append(lora(lora_rounds, args.seed))
    faults = [it for one in trainings for it in compare(one, args.hushsum.resolve(), args.quick)]
    if faults:
        raise SystemExit("\n".join(faults))


if __name__ == "__main__":
    main()
