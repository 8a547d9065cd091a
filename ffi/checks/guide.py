#!/usr/bin/env python3
"""Runs the program of docs/firmware.md against real servers, and that of the first release's guide.

Usage: guide.py HUSHSUM
"""

import json
import os
import re
import socket
import struct
import subprocess
import sys
import tempfile
from contextlib import ExitStack
from pathlib import Path

from boards import HEADER, HERE, Board, output

ROOT = HERE.parents[1]
HUSHSUM = Path(sys.argv[1]).resolve()
RELEASE = "65047bab6805b7e8fd8ee541027953febb32351e"
VALUES, ROUNDS = 50, 2
STEP = [i / 64 for i in range(VALUES)]


def released(path: str) -> str:
    return output("git", "-C", ROOT, "show", f"{RELEASE}:{path}")


def program_of(guide: str) -> str:
    return guide.split("```c\n")[1].split("```")[0]


def write_tensor(path: str, values: list[float]) -> None:
    tensor = {"dtype": "F32", "shape": [VALUES], "data_offsets": [0, 4 * VALUES]}
    header = json.dumps({"w": tensor}).encode()
    Path(path).write_bytes(struct.pack(f"<Q{len(header)}s{VALUES}f", len(header), header, *values))


def train(files: dict[str, str], options: str) -> None:
    """Three devices with these `files` must move the model by their step in each round."""
    write_tensor("model.safetensors", [1.0] * VALUES)
    write_tensor("update.safetensors", STEP)
    init = f"init trial --model model.safetensors {options} --c --port 0 --json"
    port = int(re.findall(r'"port":(\d+)', output(HUSHSUM, *init.split()))[0])
    os.chdir("trial")
    output(HUSHSUM, "layout", "--c", "task.bin", "-o", "layout.h")
    example, library = ROOT / "ffi/example", Board("host").build("libhushsum.a")
    port_files = HERE / "guide.c", example / "slip.c", example / "boards/host.c"
    with ExitStack() as stack:

        def start(*command: str | Path, **how: int) -> subprocess.Popen[bytes]:
            process = subprocess.Popen(
                command, stdin=how.get("link"), stdout=how.get("link"), stderr=how.get("stderr")
            )
            stack.enter_context(process)
            stack.callback(process.kill)
            return process

        for host in ("leader", "helper"):
            start(HUSHSUM, "serve", f"{host}.toml", stderr=subprocess.DEVNULL)
        leader = f"127.0.0.1:{port + 2}"
        log = start(
            HUSHSUM, "relay", "--listen=0", "--leader", leader, stderr=subprocess.PIPE
        ).stderr
        assert log
        relay = int(re.findall(rb"127\.0\.0\.1:(\d+)", log.readline())[0])
        Path("flash.bin").write_bytes(bytes(4))
        for device in "123":
            for name, text in files.items():
                Path(name).write_text(text.replace("device-0001", f"device-000{device}"))
            flags = "-Wall", "-Werror", "-I.", f"-I{HEADER.parent}", f"-I{example}/boards"
            output("cc", *flags, *Path().glob("*.c"), *port_files, library, "-o", device)
            link = stack.enter_context(socket.create_connection(("127.0.0.1", relay)))
            start(f"./{device}", link=link.fileno())
        output(
            HUSHSUM, "train", "collector.toml", "--model=model.safetensors", f"--rounds={ROUNDS}"
        )
    model = struct.unpack(f"<{VALUES}f", Path("run/model.safetensors").read_bytes()[-4 * VALUES :])
    if any(abs(found - 1 - ROUNDS * step) > 1e-4 for found, step in zip(model, STEP, strict=True)):
        raise SystemExit(f"the model is {model}")


def main() -> None:
    today = program_of((ROOT / "docs/firmware.md").read_text())
    lines, calls = today.count("\n"), set(re.findall(r"\b(hushsum_\w+)\(", today))
    if lines > 40 or len(calls) > 7:
        raise SystemExit(f"the guide's program has {lines} lines and calls {calls}")
    copied = "uplink.c", "uplink.h", "nonce.c", "nonce.h"
    first = {name: released(f"ffi/example/{name}") for name in copied}
    first |= {"main.c": program_of(released("docs/firmware.md"))}
    first |= {"port.h": released("ffi/example/port.h")}
    for name, files, options in [
        ("the guide's program", {"main.c": today}, "--metric loss"),
        ("that of the first release", first, "--sample update.safetensors --metric loss=10"),
    ]:
        with tempfile.TemporaryDirectory() as folder:
            os.chdir(folder)
            train(files, options)
        print(f"{name} trains with real servers", flush=True)


if __name__ == "__main__":
    main()
