"""A client that trains a PyTorch model in each round. Usage: pytorch_device.py INVITE [SEED]"""

import sys

import hushsum
import torch

invite, seed = sys.argv[1], int(sys.argv[2]) if len(sys.argv) > 2 else 0
torch.manual_seed(seed)
x = torch.randn(100, 2)
y = x @ torch.tensor([[2.0], [-1.0]]) + 0.5
model = torch.nn.Linear(2, 1)

for round in hushsum.Client(invite).rounds():
    round.load_into(model)
    optimizer = torch.optim.SGD(model.parameters(), lr=round.config.get("lr", 0.1))
    for _ in range(5 if round.kind == "train" else 0):
        optimizer.zero_grad()
        torch.nn.functional.mse_loss(model(x), y).backward()
        optimizer.step()
    metrics = {"loss": torch.nn.functional.mse_loss(model(x), y)}
    if round.kind == "train":
        round.submit(model, weight=len(x), metrics=metrics)
    elif round.kind == "evaluate":
        round.report(metrics, weight=len(x))
