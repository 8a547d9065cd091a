"""Print what two CrypTen parties spend on one operation, as one JSON object.

Usage: with_crypten.py matmul|relu FILE.npy...

Party 0 makes the triples too. Sharing the inputs and revealing the result are not counted.
"""

import os

os.environ.update(OMP_NUM_THREADS="1", MKL_NUM_THREADS="1", GLOO_SOCKET_IFNAME="lo")

import json
import sys
import time
from importlib import import_module

import numpy as np

# CrypTen imports this by the name that it had in an older torch.
MOVED = "torch.onnx._internal.torchscript_exporter.registration"
sys.modules["torch.onnx._internal.registration"] = import_module(MOVED)
crypten, torch = import_module("crypten"), import_module("torch")


def party() -> tuple[float, int]:
    operation, *files = sys.argv[1:]
    crypten.config.cfg.communicator.verbose = True
    link = crypten.communicator.get()
    first, *rest = (crypten.cryptensor(torch.from_numpy(np.load(file))) for file in files)
    # A small run first, so that start-up is not counted.
    getattr(first[:8], operation)(*rest)
    link.reset_communication_stats()
    started = time.process_time()
    getattr(first, operation)(*rest)
    return time.process_time() - started, link.get_communication_stats()["bytes"]


if __name__ == "__main__":
    (seconds, both_ways), (other_seconds, _) = crypten.mpc.run_multiprocess(2)(party)()
    print(json.dumps({"cpu_seconds": seconds + other_seconds, "bytes_sent": both_ways}))
