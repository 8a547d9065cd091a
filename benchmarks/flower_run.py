"""hushsum beside SecAgg+ and plain FedAvg, in turns within one run of Flower's simulation.

The CPU time is that of all of the run's processes. Usage: flower_run.py [--quick]
"""

import os

os.environ.update(
    FLWR_TELEMETRY_ENABLED="0",
    FLWR_DISABLE_UPDATE_CHECK="1",
    FLWR_LOG_LEVEL="ERROR",
    OMP_NUM_THREADS="1",
    RAY_USAGE_STATS_ENABLED="0",
    # This keeps Ray on loopback.
    RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER="0",
)

import sys
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any, cast

import numpy as np
from flwr.app import ArrayRecord, Context, Message, MetricRecord, RecordDict
from flwr.client import Client, NumPyClient
from flwr.client.mod import secaggplus_mod
from flwr.clientapp import ClientApp
from flwr.clientapp.typing import ClientAppCallable
from flwr.common import NDArrays, ndarrays_to_parameters
from flwr.server import LegacyContext, ServerConfig
from flwr.server import strategy as legacy
from flwr.server.workflow import DefaultWorkflow, SecAggPlusWorkflow
from flwr.serverapp import Grid, ServerApp
from flwr.serverapp.strategy import FedAvg
from flwr.simulation import run_simulation
from hushsum.flower import SecureStrategy, hushsum_mod
from measure import HEADING, row

CLIENTS, VALUES, ROUNDS, TURNS = (4, 1000, 1, 1) if "--quick" in sys.argv else (20, 10**6, 10, 3)
EXAMPLES = 1000
SHARES = [3] if "--quick" in sys.argv else [3, CLIENTS]


def trained(model: NDArrays, context: Context) -> NDArrays:
    """It costs next to nothing, so that only the aggregation shows."""
    return [model[0] * np.float32(1 - (1 + int(context.node_config["partition-id"])) / 1000)]


def train(message: Message, context: Context) -> Message:
    arrays = ArrayRecord(
        trained(message.content.array_records["arrays"].to_numpy_ndarrays(), context)
    )
    metrics = MetricRecord({"num-examples": EXAMPLES})
    return Message(RecordDict({"arrays": arrays, "metrics": metrics}), reply_to=message)


class LegacyClient(NumPyClient):
    def __init__(self, context: Context) -> None:
        self.node = context

    def fit(self, parameters: NDArrays, config: Any) -> tuple[NDArrays, int, dict[str, Any]]:
        return trained(parameters, self.node), EXAMPLES, {}


def legacy_client(context: Context) -> Client:
    return LegacyClient(context).to_client()


def as_asked(message: Message, context: Context, call_next: ClientAppCallable) -> Message:
    """Neither side carries the other's state about."""
    is_ours = "hushsum" in message.content
    for name in [name for name in context.state if (name == "hushsum") != is_ours]:
        del context.state[name]
    if is_ours:
        return hushsum_mod(message, context, train)
    return (
        train(message, context)
        if "arrays" in message.content
        else secaggplus_mod(message, context, call_next)
    )


class Counting:
    """A grid that adds up the bytes of the replies."""

    def __init__(self, grid: Grid) -> None:
        self.grid, self.uploaded = grid, 0

    def __getattr__(self, name: str) -> Any:
        return getattr(self.grid, name)

    def send_and_receive(
        self, messages: Iterable[Message], timeout: float | None = None
    ) -> list[Message]:
        replies = list(self.grid.send_and_receive(messages, timeout=timeout))
        self.uploaded += sum(it.count_bytes() for reply in replies for it in reply.content.values())
        return replies


def cpu_seconds() -> float:
    """Of this process, and of all that it has started."""
    stats = {}
    for path in Path("/proc").glob("[0-9]*/stat"):
        with suppress(OSError):
            stats[path.parent.name] = path.read_text().rpartition(")")[2].split()
    family = [str(os.getpid())]
    for process in family:
        family += [child for child, stat in stats.items() if stat[1] == process]
    return sum(int(it) for process in family for it in stats[process][11:15]) / os.sysconf(
        "SC_CLK_TCK"
    )


def ours(grid: Grid, _: Context, start: NDArrays) -> NDArrays:
    strategy = SecureStrategy(FedAvg(fraction_evaluate=0))
    return strategy.start(grid, ArrayRecord(start), ROUNDS).arrays.to_numpy_ndarrays()


def plain(grid: Grid, _: Context, start: NDArrays) -> NDArrays:
    return (
        FedAvg(fraction_evaluate=0)
        .start(grid, ArrayRecord(start), ROUNDS)
        .arrays.to_numpy_ndarrays()
    )


def secagg(shares: int, grid: Grid, context: Context, start: NDArrays) -> NDArrays:
    """With 3 shares it is at its cheapest, and two clients and the server can unmask another."""
    strategy = legacy.FedAvg(fraction_evaluate=0, initial_parameters=ndarrays_to_parameters(start))
    own = LegacyContext(context, ServerConfig(ROUNDS), strategy)
    workflow = SecAggPlusWorkflow(shares, shares // 2 + 1, max_weight=EXAMPLES)
    DefaultWorkflow(fit_workflow=workflow)(grid, own)
    return own.state.array_records["parameters"].to_numpy_ndarrays()


def compare(grid: Grid, context: Context) -> None:
    start = [np.random.default_rng(0).standard_normal(VALUES, np.float32)]
    exact = start[0].astype(np.float64) * (1 - (CLIENTS + 1) / 2000) ** ROUNDS
    while len(list(grid.get_node_ids())) < CLIENTS:
        time.sleep(0.1)

    def measure(
        training: Callable[[Grid, Context, NDArrays], NDArrays],
    ) -> tuple[float, float, float]:
        counting, before = Counting(grid), cpu_seconds()
        [model] = training(cast(Grid, counting), context, start)
        return (
            (cpu_seconds() - before) / ROUNDS,
            counting.uploaded / ROUNDS / 1e6,
            abs(model - exact).max(),
        )

    # The workers start with the first messages.
    measure(plain)
    peers = {f"SecAgg+ with {it} shares": partial(secagg, it) for it in SHARES}
    peers["plain FedAvg"] = partial(plain)
    turns = [
        [measure(training) for training in [partial(ours), *peers.values()]] for _ in range(TURNS)
    ]
    assert all(error < 1e-3 for turn in turns for *_, error in turn), turns
    print(HEADING)
    for index, (label, unit) in enumerate(
        [("CPU time a round", "s"), ("upload a round", "MB"), ("error", "")]
    ):
        for peer, name in enumerate(peers, 1):
            row(
                f"{label}; {name}",
                unit,
                [(turn[0][index], turn[peer][index]) for turn in turns],
                digits=4,
            )


if __name__ == "__main__":
    server = ServerApp()
    server.main()(compare)
    backend: Any = {"client_resources": {"num_cpus": 1}, "init_args": {"include_dashboard": False}}
    run_simulation(server, ClientApp(legacy_client, [as_asked]), CLIENTS, backend_config=backend)
