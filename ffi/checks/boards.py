"""Builds and runs the programs of this folder on an emulated board."""

import os
import re
import subprocess
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

HERE = Path(__file__).resolve().parent
TARGET = Path(os.environ.get("CARGO_TARGET_DIR", HERE.parents[1] / "target")).resolve()
HEADER = HERE.parent / "include" / "hushsum.h"
CPUS = {"m0": "Cortex-M0", "m4f": "Cortex-M4F", "rv32": "RV32IMC"}
# These run the same code as the M0, the M4 and the M4F.
OTHER_CORES = ["m3", "m23", "m33", "m55"]


def output(
    *command: str | Path, environment: dict[str, str] | None = None, stdin: BinaryIO | None = None
) -> str:
    """What the command prints, on either stream. If it fails, so does this script."""
    done = subprocess.run(
        command,
        env=os.environ | (environment or {}),
        stdin=stdin or subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        timeout=900,
    )
    if done.returncode != 0:
        raise SystemExit(f"{done.stdout[-4000:]}\nfailed: {' '.join(map(str, command))}")
    return done.stdout


def declared_calls(source: Path = HEADER) -> set[str]:
    return set(re.findall(r"\b(hushsum_\w+)\(", source.read_text()))


@dataclass(frozen=True)
class Board:
    name: str
    # Of all the Rust code; the default is what the library ships with.
    opt_level: str = ""
    features: str = ""
    fixed_scales: bool = False

    @property
    def folder(self) -> Path:
        level, scales = self.opt_level and f"O{self.opt_level}", "fixed" * self.fixed_scales
        return TARGET / "checks" / "-".join(filter(None, (self.name, level, self.features, scales)))

    def make(self, *arguments: str | Path) -> str:
        environment = {"CARGO_TARGET_DIR": str(TARGET / "checks" / "cargo")}
        if self.opt_level:
            environment["HUSHSUM_RUSTFLAGS"] = f"-Copt-level={self.opt_level}"
        if self.features:
            flags = os.environ.get("HUSHSUM_CARGO_FLAGS", "")
            environment["HUSHSUM_CARGO_FLAGS"] = f"{flags} --features={self.features}"
        variables = [f"BOARD={self.name}", f"BUILD={self.folder}"]
        variables += ["HUSHSUM_FIXED_SCALES=1"] * self.fixed_scales
        return output("make", "-s", "-C", HERE, *variables, *arguments, environment=environment)

    def build(self, file: str, *variables: str) -> Path:
        self.folder.mkdir(parents=True, exist_ok=True)
        self.make(self.folder / file, *variables)
        return self.folder / file

    def variable(self, name: str) -> list[str]:
        return self.make(f"print-{name}").split()

    def cpu_flags(self) -> list[str]:
        return [flag for flag in self.variable("CFLAGS") if flag.startswith("-m")]

    def link(self, calls: set[str]) -> Path:
        """Keeps of the archive only what these calls need."""
        roots = [f"-Wl,--require-defined={call}" for call in calls]
        flags = *self.cpu_flags(), "-nostdlib", f"-Wl,--gc-sections,--entry={min(calls)}"
        archive, linked = self.build("libhushsum.a"), self.folder / "calls.elf"
        output(*self.variable("CC"), *flags, *roots, archive, "-o", linked)
        return linked

    def run(self, program: Path) -> str:
        return output(*self.variable("QEMU"), program)

    def trace(self, program: Path) -> str:
        """Runs the program with the plugin of trace.c."""
        symbols = [line.split() for line in output("nm", program).splitlines()]
        # The lowest bit only marks Thumb code.
        at = {symbol[-1]: int(symbol[0], 16) & ~1 for symbol in symbols if len(symbol) == 3}
        plugin = f"{self.build('trace.so')},begin={at['trace_begin']:x},end={at['trace_end']:x}"
        return output(*self.variable("QEMU"), program, "-plugin", plugin)
