"""Trainings in secret beside the same in the clear, over any grid."""

import copy
import time

import numpy as np
from flwr.serverapp import strategy as strategies
from hushsum.flower import SecureStrategy

from trial.client import start

NODES = 4
STRATEGIES = {
    "FedAvg": {},
    "FedAvgM": {"server_momentum": 0.7, "server_learning_rate": 0.8},
    "FedAdam": {"eta": 0.01},
    "FedYogi": {},
    "FedProx": {"proximal_mu": 0.3},
}


class Tapped:
    """A grid that keeps every reply. From exchange number `gone_at` on, it has lost the `victim`.

    That is the node's place among those that were ever asked, so the first three are the helpers.
    """

    def __init__(self, grid, victim=None, gone_at=0):
        self.grid, self.victim, self.gone_at = grid, victim, gone_at
        self.exchanges, self.asked, self.replies = 0, [], []

    def lost(self):
        is_gone = self.victim is not None and self.exchanges > self.gone_at
        return self.asked[self.victim : self.victim + 1] if is_gone else []

    def get_node_ids(self):
        return [node for node in self.grid.get_node_ids() if node not in self.lost()]

    def send_and_receive(self, messages, timeout):
        messages, self.exchanges = list(messages), self.exchanges + 1
        self.asked += [
            node for it in messages if (node := it.metadata.dst_node_id) not in self.asked
        ]
        messages = [it for it in messages if it.metadata.dst_node_id not in self.lost()]
        replies = list(self.grid.send_and_receive(messages, timeout=timeout)) if messages else []
        self.replies += copy.deepcopy(replies)
        return replies


def wait_for_nodes(grid):
    while len(list(grid.get_node_ids())) < NODES:
        time.sleep(0.1)


def run(grid, name, rounds, is_secure, evaluates=True, timeout=600):
    """Every number of a training's result."""
    strategy = getattr(strategies, name)(fraction_evaluate=float(evaluates), **STRATEGIES[name])
    strategy = SecureStrategy(strategy) if is_secure else strategy
    result = strategy.start(grid, start(), rounds, timeout)
    metrics = [
        *result.train_metrics_clientapp.values(),
        *result.evaluate_metrics_clientapp.values(),
    ]
    assert len(metrics) == rounds * (1 + evaluates), "a round has had no result"
    assert list(result.arrays) == list(start())
    parts = [
        *result.arrays.to_numpy_ndarrays(),
        *(value for it in metrics for value in it.values()),
    ]
    return np.concatenate([np.ravel(part) for part in parts])


def distance(grid, name, rounds, evaluates=True):
    secure, plain = (run(grid, name, rounds, is_secure, evaluates) for is_secure in [True, False])
    return float(abs(secure - plain).max())


def distance_with_loss(grid, victim, gone_at, rounds=2):
    """From the nearest plain training that loses the same node, at any of its steps or never."""
    tapped = Tapped(grid, victim, gone_at)
    secure, distances = run(tapped, "FedAvg", rounds, True), []
    for step in range(2 * rounds + 1):
        plain = Tapped(grid, victim, step)
        plain.asked = tapped.asked
        distances.append(float(abs(run(plain, "FedAvg", rounds, False) - secure).max()))
        if distances[-1] < 1e-5:
            break
    return min(distances), tapped.exchanges
