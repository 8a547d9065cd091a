"""Tensors and parameters go to a file and come back whole, with gradients and labels."""

import tempfile
from pathlib import Path

import hushsum
import torch

layer = torch.nn.Linear(3, 2, dtype=torch.bfloat16)
layer(torch.ones(3, dtype=torch.bfloat16)).sum().backward()
labels = hushsum.Record(torch.tensor([3, 1]), id="7", tags={"mnist"}, description="two digits")

with tempfile.TemporaryDirectory() as folder:
    path = Path(folder, "layer.safetensors")
    hushsum.save({**dict(layer.named_parameters()), "labels": labels}, path)
    loaded = hushsum.load(path, framework="torch")

print(loaded)
weight = loaded["weight"]
assert isinstance(weight, torch.nn.Parameter) and weight.dtype == torch.bfloat16
assert weight.equal(layer.weight) and weight.grad.equal(layer.weight.grad)
assert loaded["labels"].tags == {"mnist"} and loaded["labels"].value.equal(labels.value)
