#!/usr/bin/env python3
"""Packs the header and the library of each microcontroller, for projects that have no Rust."""

import argparse
import io
import json
import subprocess
import tarfile
import tempfile
from pathlib import Path

FFI = Path(__file__).resolve().parent
BOARDS = ["m0", "m4", "m4f", "rv32"]


def output(*command: str | Path) -> str:
    return subprocess.run(command, cwd=FFI, stdout=subprocess.PIPE, text=True, check=True).stdout


def notices(target: str) -> tuple[str, str]:
    """The library's version, and the licences of the other crates in it."""
    tree = "cargo", "tree", "--locked", "-p", "hushsum-ffi", "-e", "normal,no-proc-macro"
    lines = output(*tree, "--target", target, "--prefix", "none").splitlines()
    linked = {tuple(line.split()[:2]) for line in lines}
    texts = []
    for crate in json.loads(output("cargo", "metadata", "--locked", "--format-version=1"))[
        "packages"
    ]:
        if crate["source"] and (crate["name"], f"v{crate['version']}") in linked:
            texts.append(f"== {crate['name']} {crate['version']}: {crate['license']}\n")
            files = Path(crate["manifest_path"]).parent.glob("LICEN[CS]E*")
            texts += [file.read_text() for file in sorted(files)]
    return lines[0].split()[1].removeprefix("v"), "\n".join(texts)


def package(board: str, out: Path) -> Path:
    with tempfile.TemporaryDirectory() as build:
        make = "make", "-s", "-C", "checks", f"BOARD={board}", f"BUILD={build}"
        library, target = Path(build, "libhushsum.a"), output(*make, "print-rust_target").strip()
        output(*make, library)
        files = {"lib/libhushsum.a": library.read_bytes()}
    version, others = notices(target)
    files["include/hushsum.h"] = (FFI / "include/hushsum.h").read_bytes()
    files |= {path.name: path.read_bytes() for path in sorted(FFI.parent.glob("LICENSE-*"))}
    files["LICENSE-OTHERS"] = others.encode()

    name = f"hushsum-{version}-{target}"
    with tarfile.open(out / f"{name}.tar.gz", "w:gz") as archive:
        for path, contents in files.items():
            entry = tarfile.TarInfo(f"{name}/{path}")
            entry.size = len(contents)
            archive.addfile(entry, io.BytesIO(contents))
    return out / f"{name}.tar.gz"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path, help="the folder of the archives")
    parser.add_argument("--board", action="append", choices=BOARDS, help="only this one")
    args = parser.parse_args()
    args.out.mkdir(parents=True, exist_ok=True)
    for board in args.board or BOARDS:
        print(package(board, args.out))


if __name__ == "__main__":
    main()
