"""Print what two CrypTen parties and their dealer spend on a CNN's step or a BERT layer, as JSON.

Usage: with_crypten_ttp.py step|public|private INPUTS.npz

Sharing the weights is not counted, and the loss is worked out in the clear, as for hushsum.
"""

import os

os.environ.update(OMP_NUM_THREADS="1", MKL_NUM_THREADS="1", GLOO_SOCKET_IFNAME="lo")

import json
import math
import sys
import time
from collections.abc import Callable
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np
from measure import cpu_seconds, loopback_bytes
from with_crypten import crypten, torch

HEADS = 12


def shown(secret: Any) -> Any:
    return secret.reveal() / secret.encoder.scale


def step(given: dict[str, Any]) -> Callable[[], Any]:
    images, labels = given.pop("images"), given.pop("labels")
    weights = [crypten.cryptensor(x, requires_grad=True) for x in given.values()]
    optimizer = import_module("crypten.optim").SGD(weights, 0.05, 0.9)

    def run() -> Any:
        x = crypten.cryptensor(images)
        for filters, bias in (weights[0:2], weights[2:4]):
            x = (x.conv2d(filters) + bias.view(1, -1, 1, 1)).relu().max_pool2d(2)
        x = (x.flatten(1).matmul(weights[4].t()) + weights[5]).relu()
        x = x.matmul(weights[6].t()) + weights[7]
        logits = shown(x).requires_grad_()
        torch.nn.functional.cross_entropy(logits, labels).backward()
        x.backward(crypten.cryptensor(logits.grad))
        optimizer.step()
        return logits.detach()

    return run


def layer(given: dict[str, Any], are_private: bool) -> Callable[[], Any]:
    tokens = given.pop("tokens")
    weights = {name: crypten.cryptensor(x) if are_private else x for name, x in given.items()}

    def linear(x: Any, name: str) -> Any:
        return x.matmul(weights[f"{name}.weight"].t()) + weights[f"{name}.bias"]

    def norm(x: Any, name: str) -> Any:
        x = x - x.mean(-1, keepdim=True)
        x = x * x.square().mean(-1, keepdim=True).inv_sqrt()
        return x * weights[f"{name}.LayerNorm.weight"] + weights[f"{name}.LayerNorm.bias"]

    def run() -> Any:
        with crypten.no_grad():
            x = crypten.cryptensor(tokens[0])
            query, key, value = (
                linear(x, f"attention.self.{part}").view(len(x), HEADS, -1).transpose(0, 1)
                for part in ("query", "key", "value")
            )
            shares = (query.matmul(key.transpose(1, 2)) / math.isqrt(key.size(2))).softmax(-1)
            mixed = shares.matmul(value).transpose(0, 1).reshape(x.size())
            x = norm(x + linear(mixed, "attention.output.dense"), "attention.output")
            # CrypTen has no GELU, and its erf diverges. This is the cheapest stand-in.
            hidden = linear(x, "intermediate.dense")
            hidden = hidden * (hidden * 1.702).sigmoid()
            return shown(norm(x + linear(hidden, "output.dense"), "output"))[None]

    return run


def party() -> None:
    given = {name: torch.from_numpy(x) for name, x in np.load(sys.argv[2]).items()}
    work = step(given) if sys.argv[1] == "step" else layer(given, sys.argv[1] == "private")
    link, parent = crypten.communicator.get(), os.getppid()
    hosts = [int(pid) for pid in Path(f"/proc/{parent}/task/{parent}/children").read_text().split()]
    crypten.cryptensor(torch.ones(8)).relu()
    link.barrier()
    crypten.config.cfg.communicator.verbose = True
    link.reset_communication_stats()
    before = time.monotonic(), cpu_seconds(hosts), loopback_bytes()
    result = work()
    link.barrier()
    after = time.monotonic(), cpu_seconds(hosts), loopback_bytes()
    if link.get_rank() == 0:
        names = "seconds", "cpu_seconds", "bytes"
        report = {name: end - start for name, start, end in zip(names, before, after, strict=True)}
        rounds = link.get_communication_stats()["rounds"]
        print(json.dumps(report | {"round_trips": rounds, "result": result.tolist()}), flush=True)
    link.barrier()


if __name__ == "__main__":
    crypten.config.cfg.mpc.provider = "TTP"
    crypten.mpc.run_multiprocess(2)(party)()
