"""Print what two SPU parties spend on one operation, as one JSON object.

Usage: with_spu.py matmul|relu FILE.npy...

The protocol is semi2k in the 64-bit ring, between threads. Party 0 makes the triples too.
Compiling, sharing the inputs and revealing the result are not counted.
"""

import os

os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1", JAX_PLATFORMS="cpu")

import json
import re
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from importlib import import_module
from pathlib import Path

import numpy as np

jax, api, libspu, frontend = map(
    import_module, ["jax", "spu.api", "spu.libspu", "spu.utils.frontend"]
)


def measure(operation: str, files: list[str], log: Path) -> dict[str, float]:
    # Only its profile, in the log, says how much each party sent.
    options = libspu.logging.LogOptions()
    options.system_log_path, options.enable_console_logger = str(log), False
    libspu.logging.setup_logging(options)
    settings = libspu.RuntimeConfig(libspu.ProtocolKind.SEMI2K, libspu.FieldType.FM64)
    settings.enable_pphlo_profile, settings.max_concurrency = True, 1

    inputs, secret = [np.load(file) for file in files], libspu.Visibility.VIS_SECRET
    function = jax.numpy.matmul if operation == "matmul" else jax.nn.relu
    program = frontend.compile(
        frontend.Kind.JAX, function, inputs, {}, files, [secret] * len(files), lambda _: ["result"]
    )[0]
    shares = [api.Io(2, settings).make_shares(values, secret) for values in inputs]
    mesh = libspu.link.Desc()
    for name in ("first", "second"):
        mesh.add_party(name, name)

    def party(rank: int) -> object:
        runtime = api.Runtime(libspu.link.create_mem(mesh, rank), settings)
        for name, pair in zip(files, shares, strict=True):
            runtime.set_var(name, pair[rank])
        return runtime

    with ThreadPoolExecutor(2) as threads:
        parties = list(threads.map(party, range(2)))
        # The first run pays for start-up.
        for _ in range(2):
            started = time.process_time()
            list(threads.map(api.Runtime.run, parties, [program] * 2))
            seconds = time.process_time() - started
    sent = [int(count) for count in re.findall(r"total send bytes (\d+)", log.read_text())]
    return {"cpu_seconds": seconds, "bytes_sent": sent[-1] + sent[-2]}


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        print(json.dumps(measure(sys.argv[1], sys.argv[2:], Path(folder, "log"))))
