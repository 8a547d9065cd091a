"""Three workers encrypt their gradients under Paillier, and the owner steps Adam with the mean."""

import copy

import hushsum
import torch

torch.manual_seed(0)
start, x, y = torch.nn.Linear(4, 1), torch.randn(3, 20, 4), torch.randn(3, 20, 1)


def work(client: hushsum.Client, index: int) -> None:
    model = copy.deepcopy(start)
    for round in client.rounds():
        round.load_into(model).zero_grad()
        torch.nn.functional.mse_loss(model(x[index]), y[index]).backward()
        round.submit(model)


with hushsum.local(start, clients=3, scheme="paillier", update="gradient") as fleet:
    fleet.launch(work)
    run = fleet.train(start, hushsum.FedAdam(lr=0.1))
    for _ in range(3):
        run.round()

plain = copy.deepcopy(start)
adam = torch.optim.Adam(plain.parameters(), lr=0.1)
for _ in range(3):
    adam.zero_grad()
    torch.nn.functional.mse_loss(plain(x), y).backward()
    adam.step()

print(f"encrypted: {run.model.weight.data}\nplain:     {plain.weight.data}")
assert torch.allclose(run.model.weight, plain.weight, atol=1e-4)
