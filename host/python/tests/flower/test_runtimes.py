"""In Flower's simulation, and on a SuperLink with SuperNodes. LONG=1 takes half an hour."""

import json
import os
import signal
import socket
import subprocess
import sys
import time
from contextlib import ExitStack, suppress
from pathlib import Path

from flwr.serverapp import ServerApp
from flwr.simulation import run_simulation
from trial.client import either
from trial.server import NODES, STRATEGIES, distance, distance_with_loss, wait_for_nodes

LONG = bool(os.environ.get("LONG"))
PROGRAMS = Path(sys.executable).parent


def test_in_simulation_each_strategy_matches_its_plain_run_and_any_node_can_vanish():
    server, found = ServerApp(), {}
    losses = [(victim, step) for victim in range(NODES) for step in range(18)] if LONG else [(0, 7)]

    @server.main()
    def main(grid, _):
        grid.pull_interval = 0.01
        wait_for_nodes(grid)
        found.update(
            {name: distance(grid, name, 10, LONG or name == "FedAvg") for name in STRATEGIES}
        )
        found.update({loss: distance_with_loss(grid, *loss)[0] for loss in losses})

    backend = {"client_resources": {"num_cpus": 1}, "init_args": {"include_dashboard": False}}
    run_simulation(server, either, NODES, backend_config=backend)
    print(found)
    assert len(found) == len(STRATEGIES) + len(losses) and max(found.values()) < 1e-5


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def is_listening(port):
    with socket.socket() as caller:
        return caller.connect_ex(("127.0.0.1", port)) == 0


def test_on_a_superlink_each_strategy_matches_its_plain_run_and_a_helper_can_be_killed(tmp_path):
    port, out = free_port(), tmp_path / "found.json"
    environment = os.environ | {
        "FLWR_HOME": str(tmp_path),
        "PATH": f"{PROGRAMS}:{os.environ['PATH']}",
    }
    (tmp_path / "config.toml").write_text(
        f'[superlink]\ndefault = "own"\n'
        f'[superlink.own]\naddress = "127.0.0.1:{port}"\ninsecure = true\n'
    )

    def end(process):
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()

    with ExitStack() as running:

        def start(*command):
            process = subprocess.Popen(command, env=environment, cwd=tmp_path, process_group=0)
            running.callback(end, process)
            return process

        link = start(
            "flower-superlink",
            "--insecure",
            f"--port={port}",
            "--disable-runtime-dependency-installation",
        )
        while not is_listening(port):
            assert link.poll() is None
            time.sleep(0.1)
        for index in range(NODES):
            node = [f"--port={free_port()}", f"--node-config=partition-id={index}"]
            start("flower-supernode", "--insecure", f"--superlink=127.0.0.1:{port}", *node)
        names, rounds = (list(STRATEGIES), 10) if LONG else (["FedAdam"], 1)
        config = f"strategies='{','.join(names)}' rounds={rounds} evaluates=false "
        config += f"victim={str(LONG).lower()} out='{out}'"
        app = Path(__file__).with_name("app")
        assert (
            start("flwr", "run", app, "--run-config", config, "--stream").wait(
                3600 if LONG else 600
            )
            == 0
        )
    found = json.loads(out.read_text())
    print(found)
    assert len(found) == len(names) + LONG and max(found.values()) < 1e-5
