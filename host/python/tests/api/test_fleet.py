"""Trainings, evaluations and sums through real servers."""

import copy
import json
import subprocess
import sys
import threading
import warnings

import hushsum
import numpy as np
import pytest
import torch
from torch import nn


def shift(client, index):
    """Adds its index times the round's step to each value, with a weight of one more."""
    for round in client.rounds():
        if round.kind == "sum":
            round.submit(np.arange(6) * round.config.get("factor", 1) * index)
        elif round.kind == "evaluate":
            round.report({"mean": round.model["w"].mean() + index, "more": 0}, weight=index + 1)
        else:
            round.submit({"w": round.model["w"] + index * round.config["step"]}, index + 1)


def test_it_trains_evaluates_and_sums_with_a_config_for_each_round():
    start = {"w": np.full(3, 10, np.float32), "name": "kept"}
    with hushsum.local(start) as fleet:
        fleet.launch(shift)
        run = fleet.train(start)
        first = run.round({"step": np.float32(0.75), "long": "x" * 60_000})
        assert (first.clients, first.weight) == (3, 6)
        run.round({"step": 3e-3})
        assert run.evaluate("mean").metrics == {"mean": pytest.approx(11.004 + 4 / 3)}
        assert fleet.evaluate({"w": np.zeros(3, np.float32)}, ["mean"]).metrics[
            "mean"
        ] == pytest.approx(4 / 3)
        counts = fleet.sum("counts", (2, 3))
        assert counts.dtype == np.int64 and counts.tolist() == [[0, 3, 6], [9, 12, 15]]
        assert fleet.sum("many", 6, "int8", {"factor": 100})[-1] == 1500
        assert fleet.sum("small", 6, "float32", {"factor": 1e-9})[1] == pytest.approx(3e-9)
        with pytest.raises(hushsum.OptionsError, match="65,536"):
            run.round({"long": "x" * 70_000})
    assert run.model["w"] == pytest.approx([11.004] * 3) and run.model["name"] == "kept"
    assert len(run.history) == 2 and start["w"][0] == 10
    with pytest.raises(hushsum.RefusedError, match="closed"):
        run.round()


class Lora(nn.Module):
    def __init__(self):
        super().__init__()
        self.base, self.norm = nn.Linear(64, 64).requires_grad_(False), nn.BatchNorm1d(64)
        self.down, self.up = nn.Linear(64, 2, bias=False), nn.Linear(2, 64, bias=False)
        self.again = self.down
        self.register_buffer("seen", torch.zeros(()))

    def step(self, seed):
        x = torch.randn(8, 64, generator=torch.Generator().manual_seed(seed))
        self.zero_grad()
        (self.norm(self.base(x) + self.up(self.again(x))) - x).square().mean().backward()
        torch.optim.SGD(self.parameters(), 0.1).step()
        self.seen += seed
        return self


def test_lora_sends_only_what_trains_and_an_optimizer_leaves_buffers_alone(tmp_path):
    start, final = Lora(), {}

    def work(client, index):
        model = copy.deepcopy(start)
        for round in client.rounds():
            assert not {"base.weight", "again.weight"} & set(round.model)
            round.submit(round.load_into(model).step(index))
        final[index] = client.load_into(model)

    with hushsum.local(start, folder=tmp_path / "site") as fleet:
        fleet.launch(work)
        run = fleet.train(start, hushsum.FedAvg(lr=0.5))
        run.round()
    mean = hushsum.average([copy.deepcopy(start).step(index) for index in range(3)])
    torch.testing.assert_close(run.model.up.weight, (start.up.weight + mean.up.weight) / 2)
    torch.testing.assert_close(dict(run.model.named_buffers()), dict(mean.named_buffers()))
    torch.testing.assert_close(final[2].state_dict(), run.model.state_dict())
    assert run.model.again.weight is run.model.down.weight and run.model.base.weight.equal(
        start.base.weight
    )


def test_a_list_of_arrays_trains_as_keras_has_it():
    start = [np.full(2, index, np.float32) for index in range(12)]

    def work(client, index):
        for round in client.rounds():
            weights = round.load_into([np.zeros(2, np.float32) for _ in start])
            round.submit([it + index for it in weights])

    with hushsum.local(start) as fleet:
        fleet.launch(work)
        run = fleet.train(start)
        run.round()
    assert [it[0] for it in run.model] == list(range(1, 13))


def test_a_refused_answer_can_be_given_again_and_an_unanswered_round_is_not_offered_twice():
    start, seen = np.full(4, 8.0), []

    def work(client, index):
        for round in client.rounds():
            seen.append((index, round.number))
            if index == 3:
                continue
            for model, metrics, cause in [
                (start / 100, {"loss": 1}, "looks like a change"),
                (start * np.nan, {"loss": 1}, "NaN"),
                (start, {"loss": np.inf}, "loss"),
                (start, {}, "needs the metric"),
                (start, {"loss": 1, "los": 1}, "no metric"),
            ]:
                with pytest.raises(hushsum.InputError, match=cause):
                    round.submit(model, metrics=metrics)
            round.submit(start / 100, metrics={"loss": index}, is_delta=True)
            with pytest.raises(hushsum.RefusedError, match="answered"):
                round.submit(start, metrics={"loss": 1})

    with hushsum.local(start, clients=4, metrics="loss") as fleet:
        fleet.launch(work)
        run = fleet.train(start, deadline=1)
        with pytest.warns(hushsum.HushsumWarning, match="abstained"):
            assert run.round().metrics == {"loss": 1}
    assert run.model == pytest.approx([8.08] * 4) and len(seen) == len(set(seen)) == 4


def test_a_late_client_is_warned_and_goes_on():
    start, closed = np.ones(2), threading.Event()

    def work(client, index):
        for round in client.rounds():
            if index == 3:
                fetched.set()
                closed.wait()
            fetched.wait()
            round.submit(start + 0.05)

    fetched = threading.Event()
    with pytest.warns(hushsum.HushsumWarning, match="not used"), hushsum.local(start, 4) as fleet:
        fleet.launch(work)
        assert fleet.train(start, close_at=3).round().clients == 3
        closed.set()


def test_a_client_s_exception_ends_the_round_that_waits_for_it():
    with pytest.raises(ZeroDivisionError), hushsum.local() as fleet:
        fleet.launch(lambda client, index: 1 / index)
        fleet.sum("never")


def test_a_round_that_can_never_close_is_refused_and_a_counted_loop_still_answers_repeats():
    start = np.zeros((2, 2))

    def work(client, _):
        for size, round in zip([1, 1e-9], client.rounds(), strict=False):
            round.model["arr_0"] += size
            round.submit(round.model)

    with hushsum.local(start) as fleet, warnings.catch_warnings(action="ignore"):
        run = fleet.train(start)
        with pytest.raises(hushsum.OptionsError, match="launch"):
            run.round()
        fleet.launch(work)
        assert [run.round().clients, run.round().repeats] == [3, 1]
        with pytest.raises(hushsum.RefusedError, match="abstained or left"):
            run.round()
    assert run.model - 1 == pytest.approx(np.full((2, 2), 1e-9), rel=1e-3, abs=0)


def test_a_delta_covers_buffers_and_a_tensor_outside_the_task_is_named():
    start = nn.Sequential(nn.Linear(2, 2).requires_grad_(False), nn.BatchNorm1d(2))

    def work(client, _):
        for round in client.rounds():
            round.submit(
                {name: np.ones_like(it) for name, it in round.model.items()}, is_delta=True
            )

    with hushsum.local(nn.DataParallel(start)) as fleet:
        fleet.launch(work)
        with pytest.warns(hushsum.HushsumWarning, match=r"0.weight' is not in the task"):
            run = fleet.train(start.requires_grad_())
        run.round()
    assert [it.flatten()[0] for it in run.model[1].state_dict().values()] == [2, 1, 1, 2, 1]


def test_parameters_give_their_gradients_wherever_they_are_held():
    start = {"w": nn.Parameter(torch.ones(2))}
    start["w"].grad = torch.tensor([1.0, -2.0])
    with hushsum.local(start, update="gradient") as fleet:
        fleet.launch(lambda client, _: [round.submit(start) for round in client.rounds()])
        run = fleet.train(start, hushsum.FedAvg(0.25))
        run.round()
    assert run.model["w"].tolist() == [0.75, 1.5]


def test_clients_in_other_processes_get_the_trained_model():
    program = """if True:
        import hushsum, sys
        client = hushsum.Client(sys.argv[1], patience=0)
        for round in client.rounds():
            round.submit(round.model["arr_0"] + 0.5)
        sys.exit(client.load_into(0.0) != 1.5)
    """
    with hushsum.local(1.0) as fleet:
        clients = [subprocess.Popen([sys.executable, "-c", program, it]) for it in fleet.invites]
        fleet.train(1.0).round()
    assert [client.wait(60) for client in clients] == [0] * 3


def test_noise_and_a_cap_are_a_few_options():
    start = np.zeros(2)
    with pytest.warns(hushsum.HushsumWarning, match="noise"):
        fleet = hushsum.local(start, norm_bound=1, epsilon=1, max_rounds=1)
    with fleet:
        fleet.launch(lambda client, _: [round.submit(start) for round in client.rounds()])
        run = fleet.train(start)
        run.round()
        assert run.model.all()
        with pytest.raises(hushsum.RefusedError, match="cap"):
            run.round()


def test_clients_take_turns_under_noise_and_are_evaluated():
    start, turns = np.zeros(2), [[] for _ in range(6)]

    def take_part(client, index):
        for round in client.rounds():
            if round.kind == "evaluate":
                round.report({"accuracy": 0.75})
            else:
                assert round.metrics == ["loss"]
                turns[index].append(round.number)
                round.submit(round.model["arr_0"] + 0.25, metrics={"loss": 1.5})

    options = {"epsilon": 1e6, "max_rounds": 2, "per_round": 3, "metrics": "loss=2"}
    with hushsum.local(start, clients=6, **options) as fleet:
        fleet.launch(take_part)
        run = fleet.train(start)
        outcomes = [run.round(), run.round()]
        assert abs(run.evaluate("accuracy=1").metrics["accuracy"] - 0.75) < 0.1
    assert all(it.clients == 3 and abs(it.metrics["loss"] - 1.5) < 0.1 for it in outcomes)
    assert sum(2 in own for own in turns) == 3 and outcomes[1].norm_bound == 0.5
    assert np.allclose(run.model, 0.5, atol=0.05)


def command(*arguments, **options):
    return subprocess.Popen([sys.executable, "-m", "hushsum", *map(str, arguments)], **options)


def test_a_deployment_of_the_command_s_needs_one_file_for_each_and_resumes(tmp_path, monkeypatch):
    start = {"w": np.ones(3, np.float32)}
    monkeypatch.chdir(tmp_path)
    hushsum.save(start, "start.safetensors")
    init = command(
        "init", "site", "--port=0", "--model=start.safetensors", "--json", stdout=subprocess.PIPE
    )
    leader, keys = (
        json.loads(init.communicate()[0])["leader"],
        sorted(tmp_path.glob("site/devices/*.keys")),
    )
    assert command("invite", *keys, "--task=site/task.bin", "--leader", leader).wait() == 0
    invites = [path.with_suffix(".invite").rename(f"{path.stem}.invite") for path in keys]
    with pytest.raises(hushsum.UnavailableError):
        next(hushsum.Client(invites[0], patience=0).rounds())
    with pytest.raises(hushsum.InputError, match="hushsum invite"):
        hushsum.Client(keys[0])

    servers = [command("serve", f"site/{name}.toml") for name in ["leader", "helper"]]
    try:
        clients = [
            threading.Thread(target=shift, args=(hushsum.Client(it), n), daemon=True)
            for n, it in enumerate(invites)
        ]
        for client in clients:
            client.start()
        with pytest.raises(KeyError), hushsum.connect("site/collector.toml") as fleet:
            fleet.train(start, hushsum.FedAvgM(momentum=0.5)).round({"step": 0.75})
            raise KeyError
        with hushsum.connect("site/collector.toml") as fleet:
            run = fleet.train()
            run.round({"step": 0.75})
        for client in clients:
            client.join(60)
        assert run.model["w"] == pytest.approx([3.5] * 3) and not any(
            it.is_alive() for it in clients
        )
    finally:
        for server in servers:
            server.terminate()
    assert [server.wait() for server in servers] == [0, 0]


def test_compact_reports_and_models_train_and_state_their_error():
    goal = np.sin(np.arange(4096, dtype=np.float32)).reshape(64, 64)

    def approach(client, _):
        for round in client.rounds():
            round.submit({"w": (round.model["w"] + goal) / 2})

    start = {"w": np.ones_like(goal)}
    with hushsum.local(start, bits=8) as fleet:
        fleet.launch(approach)
        run = fleet.train(start, model_bits=4)
        errors = [run.round().compact_error for _ in range(10)]
    assert all(0 < error < 0.3 for error in errors)
    assert np.abs(run.model["w"] - goal).max() < 0.03
    with pytest.raises(hushsum.OptionsError, match="bits"):
        hushsum.local(start, clients=100, bits=4)
    assert 0 < np.abs(hushsum.average([{"w": goal}] * 3, bits=8)["w"] - goal).max() < 0.05
