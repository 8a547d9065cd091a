"""Flower's own apps, strategies and messages, on a grid that calls each node in turn."""

import copy
import logging
import struct
import zlib

import hushsum
import numpy as np
import pytest
from flwr.app import (
    Array,
    ArrayRecord,
    ConfigRecord,
    Context,
    Error,
    Message,
    MetricRecord,
    RecordDict,
)
from flwr.clientapp import ClientApp
from flwr.common.serde import message_to_proto, metric_record_to_proto
from flwr.serverapp import strategy as strategies
from flwr.serverapp.strategy import FedAvg
from flwr.supercore.task_identity import TaskIdentity
from hushsum.flower import SecureStrategy, hushsum_mod
from trial import client
from trial.server import NODES, Tapped, distance_with_loss, run


class Direct:
    def __init__(self, app, nodes=NODES, **config):
        TaskIdentity.run_id = TaskIdentity.node_id = TaskIdentity.task_id = 1
        self.app = app
        self.contexts = {
            10 + index: Context(1, 10 + index, {"partition-id": index, **config}, RecordDict(), {})
            for index in range(nodes)
        }

    def get_node_ids(self):
        return list(self.contexts)

    def send_and_receive(self, messages, timeout=None):
        return [self.reply(copy.deepcopy(message)) for message in messages]

    def reply(self, message):
        try:
            return self.app(message, self.contexts[message.metadata.dst_node_id])
        except Exception as failure:
            return Message(Error(2, repr(failure)), reply_to=message)


@pytest.fixture(autouse=True)
def quiet(caplog):
    caplog.set_level(logging.WARNING, "flwr")


def answering(answer, *mods):
    """A grid of nodes whose arrays and metrics are `answer(index, round)`."""
    app = ClientApp(mods=list(mods))

    @app.train()
    def train(message, context):
        arrays, metrics = answer(
            context.node_config["partition-id"], message.content["config"]["server-round"]
        )
        arrays = ArrayRecord({name: Array(np.asarray(it)) for name, it in arrays.items()})
        content = {"arrays": arrays, "metrics": MetricRecord({"num-examples": 1, **metrics})}
        return Message(RecordDict(content), reply_to=message)

    return Direct(app)


def trained(answer, start=None, rounds=1, **options):
    start = ArrayRecord({name: Array(it) for name, it in (start or {"w": np.zeros(2)}).items()})
    strategy = SecureStrategy(FedAvg(fraction_evaluate=0), **options)
    result = strategy.start(answering(answer, hushsum_mod), start, rounds)
    return {name: it.numpy() for name, it in result.arrays.items()}, result.train_metrics_clientapp


@pytest.mark.parametrize("victim", range(NODES))
def test_any_node_can_vanish_at_any_step(victim):
    grid, step, steps = Direct(client.either), 0, 1
    while step < steps:
        distance, steps = distance_with_loss(grid, victim, step)
        assert distance < 1e-5, step
        step += 1
    assert steps >= 18


def tapped_run(*mods):
    """The replies that the server has got, and the names of the numbers that show in them."""
    truths = []

    def spy(message, context, call_next):
        truths.append(copy.deepcopy((reply := call_next(message, context)).content))
        return reply

    tapped = Tapped(Direct(client.app(*mods, spy)))
    run(tapped, "FedAvg", 2, bool(mods))
    wire = b"".join(message_to_proto(it).content.SerializeToString() for it in tapped.replies)
    forms = []
    for truth in truths:
        for record in truth.array_records.values():
            forms += [
                (name, record[name].numpy().tobytes()[:8]) for name in ["z.weight", "a.weight"]
            ]
        for name, value in truth["metrics"].items():
            as_flower_has_it = metric_record_to_proto(
                MetricRecord({name: value})
            ).SerializeToString()
            doubles = [struct.pack("<d", it) for it in np.ravel(value).tolist() if name != "index"]
            forms += [(name, form) for form in [as_flower_has_it, *doubles]]
            forms += [(name, struct.pack("<q", value))] if name == "num-examples" else []
    return tapped.replies, {name for name, form in forms if form in wire}


def test_the_server_gets_nothing_in_the_clear():
    assert tapped_run()[1] == {"z.weight", "a.weight", "loss", "quartiles", "index", "num-examples"}
    (replies, found), (more, _) = tapped_run(hushsum_mod), tapped_run(hushsum_mod)
    assert found == set()

    letters = []
    for reply in replies + more:
        assert list(reply.content) == list(reply.content["hushsum"]) == ["hushsum"]
        letters.append(reply.content["hushsum"]["hushsum"].data)
    # An outline has only names, and is the same from every node. Whatever else is sent is noise.
    outlines = {letter for letter in letters if b"num-examples" in letter}
    assert len(outlines) == 2 and all(letters.count(it) == 2 * NODES for it in outlines)
    noise = [letter for letter in letters if letter not in outlines and len(letter) > 500]
    assert len(noise) >= 4 * NODES and len(zlib.compress(b"".join(noise))) > 0.95 * len(
        b"".join(noise)
    )


@pytest.mark.parametrize("kind", ["train", "evaluate", "query"])
def test_a_node_with_the_mod_never_answers_in_the_clear(kind):
    app, calls = ClientApp(mods=[hushsum_mod]), []
    getattr(app, kind)()(lambda *arguments: calls.append(arguments))
    forged = {"hushsum": ConfigRecord({"request": b"\x01\x09", "weighted-by-key": "n"})}
    grid = Direct(app)
    plain, damaged = grid.send_and_receive(Message(RecordDict(it), 10, kind) for it in [{}, forged])
    assert "SecureStrategy" in plain.error.reason and damaged.has_error() and not calls


def test_a_node_s_error_stays_on_the_node(caplog):
    def answer(index, _):
        if index == 3:
            raise ValueError("the patient in row 7")
        return {"w": [1.0, index]}, {}

    tapped = Tapped(answering(answer, hushsum_mod))
    result = SecureStrategy(FedAvg(fraction_evaluate=0)).start(
        tapped, ArrayRecord([np.zeros(2)]), 1
    )
    [reason] = [reply.error.reason for reply in tapped.replies if reply.has_error()]
    assert "patient" not in reason and "patient" in caplog.text
    assert result.arrays["w"].numpy().tolist() == [1, 1]


def test_nodes_without_the_mod_are_found_out_before_they_train():
    tapped = Tapped(Direct(client.app()))
    with pytest.raises(hushsum.UnavailableError, match="hushsum_mod"):
        run(tapped, "FedAvg", 1, True)
    assert all(reply.has_error() for reply in tapped.replies)


def test_no_sum_is_over_fewer_than_the_server_s_or_a_node_s_own_minimum(caplog):
    def answer(index, _):
        return {"w": [1.0, index]}, {"num-examples": int(index < 2)}

    assert trained(answer) == ({}, {}) and "minimum is 3" in caplog.text
    with pytest.raises(hushsum.UnavailableError):
        trained(answer, min_clients=2)
    assert "insists on 3" in caplog.text
    with pytest.raises(hushsum.UnavailableError):
        run(Direct(client.either, **{"hushsum-min-clients": 4}), "FedAvg", 1, True)
    assert "insists on 4" in caplog.text


def test_a_second_mean_on_one_model_cannot_give_a_node_away(caplog):
    tapped = Tapped(Direct(client.either), victim=3, gone_at=7)
    result = SecureStrategy(FedAvg(fraction_train=0)).start(tapped, client.start(), 2)
    assert list(result.evaluate_metrics_clientapp) == [1] and "difference" in caplog.text


def test_scales_follow_any_values_and_weights():
    sizes = [1e-9, 1e6, 1e6, 1e-20]

    def answer(index, round):
        value = sizes[round - 1] * (index + 1)
        return {f"w{round > 3}": np.float32([value, -value])}, {
            "m": value,
            "num-examples": 1e9 * (index + 1),
        }

    arrays, metrics = trained(answer, rounds=4)
    assert arrays["wTrue"] == pytest.approx([3e-20, -3e-20], rel=1e-3, abs=0)
    assert [it["m"] for it in metrics.values()] == pytest.approx(
        [3 * it for it in sizes], rel=1e-3, abs=0
    )


def test_masks_counters_and_statistics_come_out_as_they_do_in_the_clear():
    mask, variances = np.float32([0, -np.inf]), np.float32([1.6e4, 1e-6, 1e-2])
    start = {
        "mask": mask,
        "square": np.stack([mask] * 2),
        "least": np.float32([np.inf]),
        "7": np.ones(3, np.float32),
    }

    def answer(index, _):
        arrays = {"ids": np.arange(3) * 511, "count": index, "half": np.float16([index])}
        mixed = {"least": np.array([index], ["f4", "f8"][index % 2])}
        return start | arrays | mixed | {"7": variances}, {"num-examples": 5000}

    arrays, _ = trained(answer, start, rounds=2)
    assert (
        arrays.pop("7") == pytest.approx(variances, rel=1e-3) and arrays["half"].dtype == np.float16
    )
    wanted = [mask.tolist(), [mask.tolist()] * 2, [1.5], [0, 511, 1022], 1.5, [1.5]]
    assert [it.tolist() for it in arrays.values()] == wanted


def test_a_model_and_a_gradient_both_keep_their_precision():
    start = {name: np.ones((2, 2)) for name in ["model", "gradient"]}

    def answer(index, _):
        small = np.full((2, 2), 1e-7 * index)
        return {"model": 1 + small, "gradient": small}, {}

    arrays, _ = trained(answer, start)
    assert [arrays["model"][0, 0] - 1, arrays["gradient"][0, 0]] == pytest.approx(
        [1.5e-7] * 2, rel=1e-4, abs=0
    )


@pytest.mark.parametrize("fault", [({"w": [np.nan]}, {"m": 0.0}), ({"w": [0.0]}, {"m": np.inf})])
def test_a_reply_that_is_not_finite_fails_on_its_node(fault, caplog):
    arrays, _ = trained(
        lambda index, _: fault if index == 3 else ({"w": [index * 1.0]}, {"m": 0.0})
    )
    assert arrays["w"] == [1] and "NaN or an infinity" in caplog.text


def test_a_small_sample_has_a_node_to_spare():
    tapped = Tapped(Direct(client.either, nodes=10))
    SecureStrategy(FedAvg(fraction_train=0.1, fraction_evaluate=0)).start(tapped, client.start(), 1)
    assert (
        sum(b"num-examples" in it.content["hushsum"]["hushsum"].data for it in tapped.replies) == 4
    )


def test_a_node_whose_answer_is_unlike_the_others_is_left_out(caplog):
    arrays, _ = trained(
        lambda index, round: ({"w": np.full(2 + (index == round), index * 1.0)}, {}), rounds=3
    )
    assert arrays["w"].tolist() == [1, 1] and caplog.text.count("unlike") == 3


class Saving(FedAvg):
    def aggregate_train(self, server_round, replies):
        self.replies = replies
        return super().aggregate_train(server_round, replies)


def test_a_strategy_that_needs_single_updates_is_refused():
    private = strategies.DifferentialPrivacyServerSideFixedClipping(FedAvg(), 1, 1, 3)
    single = [
        strategies.Krum(),
        strategies.FedMedian(),
        strategies.FedTrimmedAvg(),
        strategies.QFedAvg(0.1),
        private,
    ]
    for strategy in [
        *single,
        strategies.Bulyan(),
        strategies.FedXgbBagging(),
        type("Own", (strategies.Krum,), {})(),
    ]:
        with pytest.raises(hushsum.OptionsError, match="each client's reply"):
            SecureStrategy(strategy, needs_only_mean=True)
    for strategy in [Saving(), FedAvg(evaluate_metrics_aggr_fn=max)]:
        with pytest.raises(hushsum.OptionsError, match="needs_only_mean"):
            SecureStrategy(strategy)
    strategy = SecureStrategy(Saving(fraction_train=0.1), needs_only_mean=True)
    strategy.start(Direct(client.either), client.start(), 1)
    [reply] = strategy.strategy.replies
    assert (
        set(reply.content) == {"trained", "metrics"}
        and reply.content["metrics"]["num-examples"] > 3 * 1009
    )
