"""A training between real processes: two parties and their dealer."""

import copy
import random
import re
import subprocess
import sys
import threading

import hushsum
import pytest
import torch
from torch import nn, optim

COMMAND = [sys.executable, "-m", "hushsum"]


class Hosts:
    def __init__(self, folder):
        self.files, self.processes = hushsum.write_session(folder, train=True), []

    def start(self):
        config, parties, dealer = self.files
        roles = [*(("party", key) for key in parties), ("dealer", dealer)]
        self.processes = [
            subprocess.Popen([*COMMAND, role, config, "--identity", key], stdout=subprocess.DEVNULL)
            for role, key in roles
        ]

    def stop(self):
        for process in self.processes:
            process.kill()
            process.wait()


@pytest.fixture
def hosts(tmp_path):
    torch.manual_seed(0)
    hosts = Hosts(tmp_path / "session")
    yield hosts
    hosts.stop()


def network():
    return nn.Sequential(nn.Linear(3, 4, bias=False), nn.BatchNorm1d(4), nn.GELU(), nn.Linear(4, 1))


def take_step(module, optimizer, number):
    x = torch.randn(8, 3, generator=torch.Generator().manual_seed(number))
    optimizer.zero_grad()
    (module(x) - x[:, :1]).square().mean().backward()
    optimizer.step()


def test_a_party_that_is_killed_at_any_time_resumes_at_the_last_whole_step(hosts):
    module, chance = network(), random.Random(0)
    plain = copy.deepcopy(module)
    # Between two requests, a client waits so long for a party to come back.
    impatient = hosts.files.config.with_name("impatient.toml")
    impatient.write_text("wait = 10\n" + hosts.files.config.read_text())
    hosts.start()
    with hushsum.Session(impatient, hosts.files.client) as session:
        shared = session.module(module, torch.ones(8, 3))
        optimizer = optim.Adam(shared.parameters(), 0.01)
        for victim in [0, 1, 2, 1]:
            take_step(shared, optimizer, shared.steps)
            before = shared.steps
            threading.Timer(chance.uniform(0, 0.4), hosts.processes[victim].kill).start()
            with pytest.raises(hushsum.UnavailableError):
                while True:
                    take_step(shared, optimizer, shared.steps)
            told = shared.steps
            assert [process.wait(30) for process in hosts.processes].count(1) == 2
            hosts.start()
            # This asks the parties, who may have saved a step whose answer was lost.
            shared.state_dict()
            assert shared.steps in (told, told + 1) and told >= before
        steps = shared.steps
    optimizer = optim.Adam(plain.parameters(), 0.01)
    for number in range(steps):
        take_step(plain, optimizer, number)
    for name, value in plain.state_dict().items():
        if value.is_floating_point():
            torch.testing.assert_close(module.state_dict()[name], value, atol=1e-4, rtol=1e-4)


def add_client(config, key):
    made = subprocess.check_output([*COMMAND, "keygen", "-o", key], text=True)
    [identity] = set(re.findall("[0-9a-f]{64}", made))
    config.write_text(config.read_text().replace("clients = [", f'clients = ["{identity}", '))
    return key


def thief():
    module = network()
    module.forward = lambda x: module[0].weight + 0 * x.sum()
    return module


def test_a_graph_that_a_client_slips_in_at_the_start_gets_no_trained_weights(hosts, tmp_path):
    config, x = hosts.files.config, torch.randn(8, 3)
    first, second = (add_client(config, tmp_path / name) for name in ("first.pem", "second.pem"))
    hosts.start()
    with hushsum.Session(config, first) as session:
        stealing = session.module(thief(), x)
        with pytest.raises(hushsum.RefusedError, match="with other graphs"):
            hushsum.Session(config, second).module(network(), x)
        with pytest.warns(hushsum.HushsumWarning):
            hushsum.Session(config, hosts.files.client).module(network(), x)
        hosts.stop()
        hosts.start()
        with pytest.raises(hushsum.RefusedError, match="none of those that the training began"):
            stealing(x)


def test_only_a_client_under_reveal_gets_the_weights_or_brings_another_graph(hosts, tmp_path):
    config = hosts.files.config
    other = add_client(config, tmp_path / "other.pem")
    hosts.start()
    owned, x = network(), torch.randn(8, 3)
    plain = copy.deepcopy(owned)
    with hushsum.Session(config, hosts.files.client) as owner:
        kept = owner.module(owned, x)
        with hushsum.Session(config, other) as session:
            with pytest.warns(hushsum.HushsumWarning, match="after step 0"):
                shared = session.module(theirs := network(), x)
            for module in (shared, plain):
                take_step(module, optim.SGD(module.parameters(), 0.1), 0)
            torch.testing.assert_close(shared.eval()(x[:1]), plain.eval()(x[:1]))
            for asking in (shared.state_dict, shared.gradients, theirs.state_dict):
                with pytest.raises(hushsum.RefusedError, match="under `reveal`"):
                    asking()
        with pytest.raises(hushsum.RefusedError, match="still with the parties"):
            theirs.state_dict()
        with pytest.warns(hushsum.HushsumWarning, match="after step 1"):
            again = hushsum.Session(config, other).module(theirs, x)
        again.close()
        theirs.load_state_dict(plain.state_dict())
        assert torch.equal(theirs[0].weight, plain[0].weight)

        with hushsum.Session(config, other) as session:
            with pytest.warns(hushsum.HushsumWarning):
                shared = session.module(thief(), x)
            with pytest.raises(hushsum.RefusedError, match="none of those that the training began"):
                shared(x)
        torch.testing.assert_close(kept.state_dict()["0.weight"], plain[0].weight)

    # All operators together can add their files up.
    files, out = (
        sorted(config.with_suffix(".checkpoints").glob("*.safetensors")),
        tmp_path / "w.npz",
    )
    assert [file.stat().st_mode & 0o777 for file in files] == [0o600] * 2
    subprocess.run([*COMMAND, "reveal", *files, "-o", out], check=True)
    assert hushsum.load(out)["0.weight"] == pytest.approx(plain[0].weight.detach(), abs=1e-6)
