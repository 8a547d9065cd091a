"""Five clients train one PyTorch model through real servers, which never see one's update."""

import copy

import hushsum
import torch
from torch import nn

torch.manual_seed(0)
start = nn.Sequential(nn.Linear(2, 16), nn.BatchNorm1d(16), nn.ReLU(), nn.Linear(16, 2))
points = [torch.randn(100 * (index + 1), 2) for index in range(5)]


def take_part(client: hushsum.Client, index: int) -> None:
    model, x = copy.deepcopy(start), points[index]
    y = (x[:, 0] * x[:, 1] > 0).long()
    for round in client.rounds():
        round.load_into(model).train(round.kind == "train")
        if round.kind == "evaluate":
            round.report({"accuracy": (model(x).argmax(1) == y).float().mean()}, weight=len(x))
            continue
        optimizer = torch.optim.SGD(model.parameters(), lr=round.config["lr"])
        for _ in range(10):
            optimizer.zero_grad()
            loss = nn.functional.cross_entropy(model(x), y)
            loss.backward()
            optimizer.step()
        round.submit(model, weight=len(x), metrics={"loss": loss})


with hushsum.local(start, clients=5, metrics=["loss"]) as fleet:
    fleet.launch(take_part)
    run = fleet.train(start)
    for number in range(8):
        print(f"round {number + 1}:", run.round({"lr": 0.5 * 0.9**number}).metrics)
    accuracy = run.evaluate(["accuracy"]).metrics["accuracy"]

print(f"accuracy {accuracy:.3f} of", run.model)
assert accuracy > 0.9
