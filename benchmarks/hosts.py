"""Two parties and their dealer, as processes of their own."""

import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import hushsum


@contextmanager
def running(binary: str, files: Any, options: tuple[str, ...], *model: Path) -> Iterator[list[int]]:
    """Their process ids."""
    commands = [["party", files.config, *model, "--identity", key] for key in files.parties]
    commands.append(["dealer", files.config, "--identity", files.dealer])
    processes = [
        subprocess.Popen(
            [binary, *map(str, command), *options],
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
        )
        for command in commands
    ]
    try:
        yield [process.pid for process in processes]
    finally:
        for process in processes:
            process.kill()
            process.wait()


@contextmanager
def training(binary: str, *options: str) -> Iterator[tuple[hushsum.Session, list[int]]]:
    """A client's session with them, and their process ids."""
    with tempfile.TemporaryDirectory() as folder:
        files = hushsum.write_session(folder, train=True)
        with (
            running(binary, files, options) as pids,
            hushsum.Session(files.config, files.client) as session,
        ):
            yield session, pids


@contextmanager
def serving(
    binary: str, model: Path, are_private: bool, *options: str
) -> Iterator[tuple[list[object], list[int]]]:
    """The flags with which `infer` calls them, and their process ids."""
    with tempfile.TemporaryDirectory() as folder:
        files = hushsum.write_session(folder, train=True)
        _, clients, _, hosts = files.config.read_text().split("\n", 3)
        weights = "weights = 0" if are_private else ""
        files.config.write_text("\n".join(['operation = "infer"', weights, clients, hosts]))
        with running(binary, files, options, model) as pids:
            yield ["--config", files.config, "--identity", files.client], pids
