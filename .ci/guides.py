"""Run the shell blocks of the README and the guides as they are written, each page in a new folder.

Only names that stand for the reader's own are replaced. Usage: guides.py HUSHSUM PYTHON_WITH_TORCH
"""

import json
import os
import re
import shutil
import signal
import subprocess
import sys
import tempfile
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path

import numpy as np
from safetensors.numpy import load_file, save_file

ROOT = Path(__file__).resolve().parent.parent
MODELS = ROOT / "host/tests/files/models"
HUSHSUM, TORCH = (Path(argument).absolute() for argument in sys.argv[1:])
A = np.arange(9, dtype=np.float32).reshape(3, 3) / 4 - 1
B = A.T / 2


def shell(script: str, folder: Path | str = ".") -> str:
    """What it prints. Whatever it leaves running is ended."""
    with tempfile.TemporaryFile("w+") as output:
        command = ["bash", "-euo", "pipefail", "-c", script]
        with subprocess.Popen(command, cwd=folder, stdout=output, process_group=0) as process:
            try:
                process.wait(1200)
            finally:
                with suppress(ProcessLookupError):
                    os.killpg(process.pid, signal.SIGKILL)
        output.seek(0)
        assert process.returncode == 0, f"{script}\n{output.read()}"
        return output.read()


class Page:
    """Each of its shell blocks must be taken, in order."""

    def __init__(self, path: Path) -> None:
        self.text = path.read_text()
        self.left = self.blocks("sh")

    def blocks(self, language: str) -> list[str]:
        return re.findall(rf"^```{language}\n(.*?)^```", self.text, re.DOTALL | re.MULTILINE)

    def take(self, **names: str) -> str:
        block = self.left.pop(0)
        for name, own in names.items():
            assert name in block, (name, block)
            block = block.replace(name, own)
        return block

    def run(self, **names: str) -> str:
        return shell(self.take(**names))

    def leave_to(self, stage: str, *commands: str) -> None:
        """For a block whose commands another stage runs."""
        script = (ROOT / ".ci/run").read_text().split(f"stage_{stage}() {{")[1].split("\n}")[0]
        block = self.take()
        assert all(command in block and command in script for command in commands), block


def write_inputs() -> None:
    for name, value in {"a": A, "b": B}.items():
        np.save(f"{name}.npy", value)
        save_file({"w": np.ascontiguousarray(value)}, f"{name}.safetensors")
    shutil.copy("a.safetensors", "model.safetensors")
    shutil.copy("b.safetensors", "update.safetensors")
    for name in ["decoder.onnx", "decoder.onnx.data"]:
        shutil.copy(MODELS / name, name)
    np.savez("features.npz", allow_pickle=False, **load_file(MODELS / "decoder-inputs.safetensors"))


def expect(file: str, value: object) -> None:
    found = load_file(file)["w"] if file.endswith(".safetensors") else np.load(file)
    assert np.allclose(found, np.asarray(value), atol=2e-3), file


def expect_mask() -> None:
    expect("mask.npy", *load_file(MODELS / "decoder-expected.safetensors").values())


def new_key(file: str, kind: str = "") -> str:
    return str(json.loads(shell(f"hushsum keygen {kind} -o {file} --json"))["public_key"])


def write_session(page: Page, keys: list[str]) -> None:
    """The page's config on loopback, with new identities in the order in which it names them."""
    files, ports = iter(keys), iter(range(7410, 7420))
    own = cache(lambda _: new_key(next(files)))
    config = re.sub("[0-9a-f]{64}", lambda key: own(key[0]), page.blocks("toml")[0])
    config = re.sub(r"\w+\.example\.org:7400", lambda _: f"127.0.0.1:{next(ports)}", config)
    Path("session.toml").write_text(config)


def readme(page: Page) -> None:
    assert page.take().startswith("pip install ./host/python"), "the stage python builds that"
    page.leave_to("test", "cargo run --release -p hushsum-demo", "cargo test --workspace")
    page.leave_to("install", "cargo install --locked --path host")
    page.run()
    expect("mean.safetensors", (A + 3 * B) / 4)
    expect("product.npy", A @ B)
    expect_mask()


def operating(page: Page) -> None:
    python = f"python() {{ '{TORCH}' \"$@\"; }}\n"
    shell(python + page.take(**{"PATH/TO": f"'{ROOT}'"}) + "wait %3")
    line = load_file("local/run/model.safetensors")
    assert np.allclose([*line["weight"][0], *line["bias"]], [2, -1, 0.5], atol=0.02), line

    Path("save.py").write_text(
        "import torch\n"
        "conv = torch.nn.Conv2d(2, 2, 3)\n"
        "model = torch.nn.Sequential(conv, torch.nn.BatchNorm2d(2), conv)\n"
        + page.blocks("python")[0]
    )
    shell(python + "python save.py")
    saved = load_file("model.safetensors")
    assert "0.weight" in saved and "2.weight" not in saved, "tied weights"
    page.run()

    page.run()
    roles = ["LEADER", "HELPER", "COLLECTOR"]
    page.run(**{f"{role}_KEY": new_key(f"{role}.pem", "--x25519") for role in roles})
    assert "systemctl" in page.take(), "only the block for systemd is left out"


def python(page: Page) -> None:
    """Its blocks are one program, but for the reader's own model and functions."""
    start = """
import copy, hushsum, torch
model, other = torch.nn.Linear(2, 1), torch.nn.Linear(2, 1)
count_labels, evaluate = lambda index: torch.arange(10), lambda model: 0.5
def train(model, lr):
    return model.bias.data.add_(lr).item()
"""
    end = "assert counts[9] == 54 and abs(trained.bias - model.bias - 0.03) < 0.002"
    Path("guide.py").write_text("\n".join([start, *page.blocks("python"), end]))
    assert "[[-9.]]" in shell(f"'{TORCH}' guide.py")


def rounds(page: Page) -> None:
    """Its commands are the collector's, and then one device's, which all three run here."""
    shell("hushsum init local --port 0 --json > init.json")
    leader = json.loads(Path("init.json").read_text())["leader"]
    os.chdir("local")
    os.mkdir("run")
    shutil.copy("model.safetensors", "run")
    np.save("counts.npy", np.arange(10))
    start = f"export HUSHSUM_LEADER={leader} HUSHSUM_TASK=task.bin\n"
    start += "hushsum serve leader.toml >&2 & hushsum serve helper.toml >&2 &\n"
    for _ in range(2):
        collector, device = page.take().split("\n", 1)
        start += f"{collector} & asking=$!\nfor n in 1 2 3; do\n"
        start += f"export HUSHSUM_KEYS=devices/device-000$n.keys\n{device}done\nwait $asking\n"
    assert "accuracy 0.9" in shell(start)
    expect("labels.npy", 3 * np.arange(10))


def compact(page: Page) -> None:
    assert "times its norm" in page.run()


def replicas(page: Page) -> None:
    page.leave_to("cluster", "AWS_ACCESS_KEY_ID=", "AWS_SECRET_ACCESS_KEY=")


def firmware(page: Page) -> None:
    page.run()
    page.run()
    for guide in [page, Page(ROOT / "docs/reports.md")]:
        Path("main.c").write_text(guide.blocks("c")[0])
        for language in ["c -std=c99 -Wpedantic", "c++ -std=c++20"]:
            shell(f"cc -x {language} -Wall -Werror -fsyntax-only -I'{ROOT}'/ffi/include main.c")
    page.leave_to("firmware", "ffi/example/run")


def safeguards(page: Page) -> None:
    page.run()


def privacy(page: Page) -> None:
    assert "up to 5 rounds, at least 60 apart" in page.run()


def paillier(page: Page) -> None:
    page.run()
    expect("mean.npy", (A + B) / 2)
    shell("hushsum keygen --x25519 -o collector.pem > collector.pub")
    page.run()
    assert float(page.run().split()[-1]) == 3.5


def computing(page: Page) -> None:
    page.run()
    expect("product.npy", A @ B)
    os.remove("product.npy")

    keys = [f"host-{host}.pem" for host in range(4)]
    write_session(page, keys)
    lines = [line.split("#")[0] for line in page.take().splitlines()]
    hosts = [line.replace("me.pem", key) for line, key in zip(lines, keys, strict=True)]
    shell("&\n".join(hosts))
    expect("product.npy", A @ B)


def inference(page: Page) -> None:
    page.run()
    expect_mask()
    os.remove("mask.npy")

    write_session(page, ["me.pem", "dealer.pem", "alice.pem", "bob.pem"])
    first, *others = page.take().splitlines()
    shell(first + "\n" + " &\n".join(others))
    expect_mask()


def training(page: Page) -> None:
    """Its loop runs as it is, and then with the parties of its config."""
    start = """
import hushsum, torch
encoder, decoder = torch.nn.Linear(3, 4), torch.nn.Linear(4, 2)
images, masks, before = torch.randn(8, 3), torch.ones(8, 2), decoder.bias.detach().clone()
"""
    [loop], remote = page.blocks("python"), 'Session("session.toml", "me.pem")'
    assert remote in page.text
    end = "assert (decoder.bias - before).abs().max() > 0.04"
    Path("guide.py").write_text("\n".join([start, loop, loop.replace("Session()", remote), end]))
    write_session(page, ["me.pem", "dealer.pem", "alice.pem", "bob.pem"])
    shell(page.take().replace("\n", " &\n") + f"'{TORCH}' guide.py")
    assert len(list(Path("session.checkpoints").glob("party?-step3-*"))) == 2


def conformance(page: Page) -> None:
    shell(page.take(CMD="'python -m reference' --only round"), ROOT / "testvectors")
    page.leave_to("conformance", "-m reference", "-m generate", "-m proofs")


def commands(page: Page) -> None:
    """Its blocks are synopses, so this only checks that their flags exist."""
    synopses = re.split(r"^hushsum ", "".join(page.blocks("text")), flags=re.MULTILINE)[1:]
    assert len(synopses) > 30
    for synopsis in synopses:
        command = re.split(r" (?:[-A-Z\[]|\w+\|)", synopsis)[0].removesuffix(" relu")
        known = set(re.findall(r"--[\w-]+", shell(f"hushsum {command} --help")))
        assert set(re.findall(r"--[\w-]+", synopsis)) <= known, synopsis


WALKS: list[Callable[[Page], None]] = [
    *[readme, python, operating, rounds, compact, replicas, firmware, safeguards],
    *[privacy, paillier, computing, inference, training, conformance, commands],
]


def main() -> None:
    paths = [ROOT / "README.md", *ROOT.glob("docs/*.md")]
    pages = {path.stem.lower(): Page(path) for path in paths}
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["PATH"] = f"{HUSHSUM.parent}:{Path(sys.executable).parent}:{os.environ['PATH']}"
        for walk in WALKS:
            os.chdir(tempfile.mkdtemp(dir=scratch))
            write_inputs()
            walk(pages[walk.__name__])
            print(f"{walk.__name__}: its commands work", flush=True)
    for name, page in pages.items():
        assert not page.left, f"{name}: nothing runs this block:\n{page.left[0]}"


if __name__ == "__main__":
    main()
