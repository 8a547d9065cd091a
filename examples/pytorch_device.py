"""A device that trains an ordinary PyTorch model through `hushsum fetch` and `hushsum submit`.

Those find the leader, the task and this device's keys in HUSHSUM_LEADER, HUSHSUM_TASK and
HUSHSUM_KEYS. The model is the one that `hushsum init` makes by default.
"""

import argparse
import itertools
import json
import subprocess
import tempfile
from pathlib import Path

import torch
from safetensors.torch import load_file, save_file


def train(model: torch.nn.Module, x: torch.Tensor, y: torch.Tensor) -> float:
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    for _ in range(5):
        optimizer.zero_grad()
        loss = torch.nn.functional.mse_loss(model(x), y)
        torch.autograd.backward(loss)
        optimizer.step()
    return float(loss.item())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=0, help="picks this device's data")
    parser.add_argument("--rounds", type=int, help="leaves after so many, and not at the end")
    args = parser.parse_args()

    # This device's private data lie near the line y = 2a - b + 0.5.
    torch.manual_seed(args.seed)
    x = torch.randn(100, 2)
    y = x @ torch.tensor([[2.0], [-1.0]]) + 0.5 + 0.01 * torch.randn(100, 1)
    model = torch.nn.Linear(2, 1)

    with tempfile.TemporaryDirectory() as folder:
        base, trained = Path(folder, "base.safetensors"), Path(folder, "trained.safetensors")
        last_round = None
        for _ in itertools.islice(itertools.count(), args.rounds):
            fetch = ["hushsum", "fetch", "--wait", "--json", "-o", str(base)]
            work = json.loads(subprocess.check_output(fetch))
            if work["round"] == last_round and work["kind"] not in ("done", "spent"):
                raise SystemExit("the last report was not taken")
            last_round = work["round"]
            if work["kind"] in ("sum", "noisy-sum"):
                raise SystemExit("this device answers no sums")

            # A task's frozen tensors do not travel; with any, this needs strict=False.
            model.load_state_dict(load_file(base))
            if work["kind"] in ("done", "spent"):
                break
            submit: list[str | Path] = ["hushsum", "submit", "--base", base]
            if work["kind"] == "evaluate":
                loss = torch.nn.functional.mse_loss(model(x), y).item()
            else:
                loss = train(model, x, y)
                state = model.state_dict()
                save_file({name: it.contiguous().clone() for name, it in state.items()}, trained)
                submit.append(trained)

            metrics = [f"--metric=loss={loss}"] if "loss" in work["metric_names"] else []
            # It fails if the round has closed meanwhile; the device then joins the next.
            subprocess.run([*submit, *metrics])
    print(f"y = {model.weight.tolist()[0]} @ x + {model.bias.item()}")


if __name__ == "__main__":
    main()
