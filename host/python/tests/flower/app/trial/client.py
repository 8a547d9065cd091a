"""Each node fits a small network to data of its own."""

import os
from pathlib import Path

import numpy as np
from flwr.app import Array, ArrayRecord, Message, MetricRecord, RecordDict
from flwr.clientapp import ClientApp
from hushsum.flower import hushsum_mod


def start():
    rng = np.random.default_rng(0)
    floats = {"z.weight": rng.normal(size=(8, 16)) / 3, "a.weight": rng.normal(size=16) / 4}
    arrays = {name: it.astype(np.float32) for name, it in floats.items()} | {"steps": np.array(0)}
    return ArrayRecord({name: Array(it) for name, it in arrays.items()})


def data(context):
    index = context.node_config["partition-id"]
    x = np.random.default_rng(index).normal(index / 4, size=(1009 + 613 * index, 8))
    return index, x, np.sin(x[:, 0]) + x[:, 1] / 2


def train(message, context):
    (index, x, y), config = data(context), message.content["config"]
    first = {name: it.numpy() for name, it in message.content["arrays"].items()}
    z, a, pull = first["z.weight"], first["a.weight"], config.get("proximal-mu", 0.0)
    for _ in range(2 + index):
        hidden = np.tanh(x @ z)
        error = (hidden @ a - y) / len(x)
        z = z - 0.1 * (
            x.T @ (np.outer(error, a) * (1 - hidden**2)) + pull * (z - first["z.weight"])
        )
        a = a - 0.1 * (hidden.T @ error + pull * (a - first["a.weight"]))
    steps = np.array(int(first["steps"] + 0.01) + 2 + index)
    arrays = {"z.weight": z.astype(np.float32), "a.weight": a.astype(np.float32), "steps": steps}
    metrics = MetricRecord({"loss": float(len(x) * error @ error), "num-examples": len(x)})
    content = {
        "trained": ArrayRecord({name: Array(it) for name, it in arrays.items()}),
        "metrics": metrics,
    }
    return Message(RecordDict(content), reply_to=message)


def evaluate(message, context):
    (index, x, y), arrays = data(context), message.content["arrays"]
    error = np.tanh(x @ arrays["z.weight"].numpy()) @ arrays["a.weight"].numpy() - y
    metrics = {
        "num-examples": len(x) // 2,
        "quartiles": np.quantile(error, [0.25, 0.75]).tolist(),
        "index": index,
    }
    return Message(RecordDict({"metrics": MetricRecord(metrics)}), reply_to=message)


def app(*mods):
    made = ClientApp(mods=list(mods))
    made.train()(train)
    made.evaluate()(evaluate)
    return made


def as_asked(message, context, call_next):
    """Lets one run have secure trainings and plain ones, and says whose processes these are."""
    if out := context.run_config.get("out"):
        Path(out).with_name(f"{context.node_id}.group").write_text(str(os.getpgid(0)))
    is_secure = "hushsum" in message.content
    return hushsum_mod(message, context, call_next) if is_secure else call_next(message, context)


either = app(as_asked)
