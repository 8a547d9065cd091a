"""Writes optimizers.json: where PyTorch's optimizers take a tensor, in float64."""

import json
from pathlib import Path

import torch

torch.manual_seed(0)
start = torch.randn(4, dtype=torch.float64)
gradients = torch.randn(12, 4, dtype=torch.float64) * torch.tensor([1, 1e-9, 30, 0])
ends = {}
for name, optimizer, settings in [
    ("fedavg", torch.optim.SGD, {"lr": 1}),
    ("sgd", torch.optim.SGD, {"lr": 0.3, "momentum": 0.9}),
    ("adam", torch.optim.Adam, {"lr": 0.01}),
]:
    tensor = start.clone()
    stepper = optimizer([tensor], **settings)
    for tensor.grad in gradients:
        stepper.step()
    ends[name] = tensor.tolist()
facts = {"torch": torch.__version__, "start": start.tolist(), "gradients": gradients.tolist()}
Path(__file__).with_suffix(".json").write_text(json.dumps(facts | ends) + "\n")
