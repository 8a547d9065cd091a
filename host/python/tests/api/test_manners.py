"""How the package behaves in a program: signals, threads, forks, progress and imports."""

import io
import os
import signal
import subprocess
import sys
import threading
from contextlib import contextmanager
from pathlib import Path

import hushsum
import numpy as np
import pytest
from hushsum import _watching, paillier

ROOT = Path(__file__).parents[4]


@contextmanager
def ctrl_c():
    """The timer is Python code, so it runs only if the work leaves the GIL free."""
    threading.Timer(0.3, os.kill, [os.getpid(), signal.SIGINT]).start()
    with pytest.raises(KeyboardInterrupt):
        yield


def test_after_ctrl_c_a_training_goes_on_with_the_new_config(monkeypatch):
    monkeypatch.setattr(hushsum._local, "FAREWELL_SECONDS", 0)
    start = np.ones(2)

    def work(client, _):
        for round in client.rounds():
            round.submit(round.model["arr_0"] + round.config["step"])

    with hushsum.local(start) as fleet:
        run, _ = fleet.train(start), fleet.invites
        with ctrl_c():
            run.round({"step": 100})
        with ctrl_c():
            fleet.sum("never", deadline=0)
        with ctrl_c():
            run.round({"step": 100})
        stepped = threading.Timer(1, fleet.launch, [work])
        stepped.start()
        run.round({"step": 0.5})
        stepped.join()
    assert run.model.tolist() == [1.5, 1.5]


def test_ctrl_c_ends_a_client_s_wait_and_frees_it():
    with hushsum.local() as fleet:
        client = hushsum.Client(fleet.invites[0])
        with ctrl_c():
            next(client.rounds())
        with pytest.raises(hushsum.RefusedError, match="no training"):
            client.load_into(np.ones(1))


def test_ctrl_c_frees_the_port_of_a_session_that_waits(tmp_path):
    config, keys, _ = hushsum.write_session(tmp_path)
    for _ in range(2):
        with ctrl_c():
            hushsum.Session(config, keys[0])
        threading.Event().wait(0.5)


def test_a_long_wait_shows_its_progress_only_at_a_terminal(monkeypatch):
    monkeypatch.setattr(_watching, "QUIET_SECONDS", 0)
    for is_terminal in [True, False]:
        with hushsum.local() as fleet:
            monkeypatch.setattr(sys, "stderr", shown := io.StringIO())
            shown.isatty = lambda is_terminal=is_terminal: is_terminal
            fleet.launch(lambda client, _: [round.submit(1) for round in client.rounds()])
            assert fleet.sum("ones") == 3
        assert (" of 3 clients" in shown.getvalue()) == is_terminal


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_forked_processes_share_no_randomness_and_no_connection():
    public, (reading, writing) = paillier.PrivateKey(2048).public, os.pipe()
    with hushsum.local() as fleet:
        client = hushsum.Client(fleet.invites[0])
        for _ in range(2):
            if not (child := os.fork()):
                try:
                    with pytest.raises(hushsum.OptionsError, match="fork"):
                        next(client.rounds())
                    os.write(writing, public.encrypt(1).to_json().encode() + b"\n")
                finally:
                    os._exit(0)
            os.waitpid(child, 0)
    os.close(writing)
    with open(reading) as lines:
        assert len(set(lines)) == 2


def test_a_program_can_end_while_its_clients_wait():
    program = (
        "import hushsum, time; hushsum.local(clients=20).launch(lambda *_: 0); time.sleep(0.2)"
    )
    assert [subprocess.run([sys.executable, "-c", program]).returncode for _ in range(5)] == [0] * 5


def test_it_imports_no_framework():
    check = "import hushsum, sys; assert not {'torch', 'flwr'} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", check], check=True)


def test_the_command_starts_more_of_itself_whatever_lies_in_the_folder(tmp_path):
    np.save(tmp_path / "a.npy", np.eye(2) * 3)
    (tmp_path / "hushsum.py").write_text("raise SystemExit(9)")
    command = [
        Path(sys.executable).with_name("hushsum"),
        "compute",
        "matmul",
        "a.npy",
        "a.npy",
        "-o",
    ]
    subprocess.run([*command, "b.npy"], cwd=tmp_path, check=True)
    assert np.load(tmp_path / "b.npy").tolist() == [[9, 0], [0, 9]]
    assert subprocess.run([*command, "a.npy"], cwd=tmp_path).returncode == 1


def test_every_public_name_has_a_docstring():
    for module in [hushsum, paillier]:
        for name in module.__all__:
            thing = getattr(module, name)
            members = [it for key, it in vars(thing).items() if not key.startswith("_")]
            callables = [it for it in members if callable(it) or isinstance(it, property)]
            assert thing.__doc__ and all(it.__doc__ for it in callables), name


@pytest.mark.parametrize(
    "name",
    [
        "federated_averaging",
        "split_unet",
        "beaver_product",
        "encrypted_gradients",
        "saved_parameters",
    ],
)
def test_an_example_runs(name, tmp_path):
    subprocess.run(
        [sys.executable, ROOT / f"examples/{name}.py"], cwd=tmp_path, check=True, timeout=600
    )
