"""Print Flower's CPU time for the work of `hushsum bench round`, as one JSON object.

Usage: flower.py DEVICES VALUES
"""

import os

os.environ.update(FLWR_TELEMETRY_ENABLED="0", FLWR_DISABLE_UPDATE_CHECK="1", OMP_NUM_THREADS="1")

import json
import statistics
import sys
import time
from collections.abc import Callable
from functools import partial
from importlib import import_module

import numpy as np
from flwr.common import ConfigRecord, NDArrays, ndarrays_to_parameters
from flwr.common.secure_aggregation.secaggplus_constants import Key
from flwr.server.strategy.aggregate import aggregate

# The package exports a function of the same name, which hides the module from `import`.
secaggplus = import_module("flwr.client.mod.secure_aggregation.secaggplus_mod")

EXAMPLES = 1000
RUNS = 5


def cpu_ms(work: Callable[[], object]) -> float:
    start = time.process_time()
    work()
    return 1e3 * (time.process_time() - start)


def client_ms(update: NDArrays) -> float:
    """Time the masking stage of SecAgg+ at its cheapest: three shares, so two neighbours."""
    config = ConfigRecord(
        {
            Key.SAMPLE_NUMBER: 3,
            Key.SHARE_NUMBER: 3,
            Key.THRESHOLD: 2,
            Key.CLIPPING_RANGE: 8.0,
            Key.TARGET_RANGE: 1 << 22,
            Key.MOD_RANGE: 1 << 32,
            Key.MAX_WEIGHT: float(EXAMPLES),
        }
    )
    clients = [secaggplus.SecAggPlusState(nid=node) for node in range(3)]
    for client in clients:
        secaggplus._setup(client, config)
    keys = {str(client.nid): (client.pk1, client.pk2) for client in clients}
    sent = [secaggplus._share_keys(client, keys) for client in clients]
    inbox = {
        Key.SOURCE_LIST: [1, 2],
        Key.CIPHERTEXT_LIST: [
            shares[Key.CIPHERTEXT_LIST][shares[Key.DESTINATION_LIST].index(0)]
            for shares in sent[1:]
        ],
    }
    parameters = ndarrays_to_parameters(update)
    return cpu_ms(
        partial(secaggplus._collect_masked_vectors, clients[0], inbox, EXAMPLES, parameters)
    )


def main() -> None:
    devices, values = map(int, sys.argv[1:])
    rng = np.random.default_rng(0)
    updates = [([rng.standard_normal(values, np.float32)], EXAMPLES) for _ in range(devices)]
    fedavg = [cpu_ms(partial(aggregate, updates)) for _ in range(RUNS)]
    client = [client_ms(updates[0][0]) for _ in range(RUNS)]
    medians = {"fedavg_ms": statistics.median(fedavg), "client_ms": statistics.median(client)}
    print(json.dumps(medians))


if __name__ == "__main__":
    main()
