"""Secret tensors, ONNX models and Paillier's numbers."""

import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import hushsum
import numpy as np
import pytest
import torch
from hushsum import paillier

MODELS = Path(__file__).parents[3] / "tests/files/models"
FORMULAS = [
    lambda a, b, c: a @ b + c,
    lambda a, b, c: (2.5 * a.T - b.sum(-1).reshape(-1, 1)) * a.T / 4,
    lambda a, b, c: (np.arange(2) @ a) @ -b - c.mean(),
    lambda a, b, c: 1 - (c * c).sum() + np.float32(0.5) * c,
]


@pytest.mark.parametrize("seed", range(8))
def test_secrets_compute_what_numpy_does(seed):
    rng, formula = np.random.default_rng(seed), FORMULAS[seed % len(FORMULAS)]
    plain = [
        rng.normal(size=shape) * 10.0 ** rng.integers(-1, 2) for shape in [(2, 3), (3, 4), (4,)]
    ]
    result = formula(*(hushsum.secret(it, owner) for owner, it in enumerate(plain)))
    assert result.shape == formula(*plain).shape
    assert result.reveal() == pytest.approx(formula(*plain), abs=1e-6)


def test_integers_are_exact_and_a_secret_is_what_it_was_when_it_was_made():
    values = torch.tensor([-3, 1001])
    a = hushsum.secret(values)
    values += 1
    product = (a * hushsum.secret([7, 999], owner=1) + torch.tensor(1)).relu().reveal()
    assert product.dtype == np.int64 and product.tolist() == [0, 1_000_000]


def test_a_long_chain_needs_no_recursion():
    total = sum((hushsum.secret(1.0) for _ in range(1500)), 0)
    assert total.reveal() == 1500


def test_a_result_is_right_or_refused():
    large = hushsum.secret([3e5]) * hushsum.secret([4e5], owner=1)
    with pytest.raises(hushsum.InputError, match="overflows"):
        large.reveal()
    assert large.reveal(bound=1e12) == pytest.approx([1.2e11])
    for wrong, cause in [
        (lambda: (hushsum.secret(np.ones(2)) @ np.ones(3)).reveal(), "3 rows"),
        (lambda: hushsum.secret(np.nan).reveal(), "NaN"),
        (lambda: hushsum.secret("1"), "real numbers"),
        (lambda: large / large, "public"),
    ]:
        with pytest.raises(hushsum.InputError, match=cause):
            wrong()


def test_numpy_s_functions_and_comparisons_are_refused():
    a = hushsum.secret(np.eye(2))
    for wrong in [np.dot, np.inner, np.multiply, lambda a, b: a == b]:
        with pytest.raises(TypeError):
            wrong(a, a)


def test_each_party_of_a_session_gives_only_its_own(tmp_path):
    config, keys, dealer = hushsum.write_session(tmp_path, parties=3)

    def party(key):
        with hushsum.Session(config, key) as session:
            own = np.full(session.party + 1, session.party + 2)
            a, b, c = (session.secret(own, owner) for owner in range(3))
            with pytest.raises(hushsum.InputError, match="different sessions"):
                a + hushsum.secret(1)
            return (a * b).reveal().tolist(), (c.sum() * 0.5).reveal(to=1)

    with ThreadPoolExecutor(4) as pool:
        dealing = pool.submit(hushsum.deal, config, dealer)
        assert list(pool.map(party, keys)) == [([6, 6], None), ([6, 6], 6), ([6, 6], None)]
        dealing.result()


def test_a_party_that_fails_ends_the_session_for_all(tmp_path):
    config, keys, dealer = hushsum.write_session(tmp_path)
    # A party that is still dialling when the dealer leaves is warned of that too.
    linked = threading.Barrier(2, timeout=60)

    def party(key):
        with hushsum.Session(config, key) as session:
            linked.wait()
            session.secret(1 / session.party, owner=0)

    with ThreadPoolExecutor(3) as pool:
        hosts = [
            *(pool.submit(party, key) for key in keys),
            pool.submit(hushsum.deal, config, dealer),
        ]
    assert [type(it.exception()) for it in hosts] == [
        ZeroDivisionError,
        *[hushsum.RefusedError] * 2,
    ]


@pytest.mark.parametrize("options", [{}, {"parties": 3, "private_weights": True}])
def test_a_model_runs_on_shares(options):
    inputs, expected = (
        hushsum.load(MODELS / f"decoder-{it}.safetensors") for it in ["inputs", "expected"]
    )
    [found], [wanted] = (
        hushsum.infer(MODELS / "decoder.onnx", inputs, **options).values(),
        expected.values(),
    )
    assert found == pytest.approx(wanted, abs=1e-4)
    with pytest.raises(hushsum.InputError):
        hushsum.infer(MODELS / "decoder.onnx", [np.ones(1)], **options)


def test_a_model_runs_on_the_command_s_parties(tmp_path):
    config, keys, dealer = hushsum.write_session(tmp_path)
    command, model = [sys.executable, "-m", "hushsum"], MODELS / "decoder.onnx"
    client = subprocess.check_output(
        [*command, "keygen", "-o", tmp_path / "me.pem"], text=True
    ).split()[-1]
    config.write_text(config.read_text().replace('"program"', f'"infer"\nclients = ["{client}"]'))
    hosts = [
        ["dealer", config, "--identity", dealer],
        ["party", config, "--identity", keys[1], model],
    ]
    hosts.append(["party", config, "--identity", keys[0], model, "--max-requests=1"])
    running = [subprocess.Popen([*command, *host]) for host in hosts]
    inputs = MODELS / "decoder-inputs.safetensors"
    [found] = hushsum.infer(model, inputs, config=config, identity=tmp_path / "me.pem").values()
    assert found == pytest.approx(
        *hushsum.load(MODELS / "decoder-expected.safetensors").values(), abs=1e-4
    )
    assert [host.wait(60) for host in running] == [0] * 3


def test_paillier_s_numbers_add_exactly_and_travel_as_text():
    key, other = paillier.PrivateKey(2048), paillier.PrivateKey(2048)
    public = paillier.PublicKey.from_json(key.public.to_json())
    total = paillier.EncryptedNumber.from_json(
        public, (public.encrypt(10**30) + public.encrypt(np.int8(1))).to_json()
    )
    assert paillier.PrivateKey.from_json(key.to_json()).decrypt(total) == 10**30 + 1
    assert key.decrypt(public.encrypt(0.1) + public.encrypt(np.float32(-4))) == -3.9
    with pytest.raises(hushsum.InputError):
        total + other.public.encrypt(1)
