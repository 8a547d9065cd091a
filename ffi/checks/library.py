#!/usr/bin/env python3
"""Checks the archive of each board, runs the C tests on it, and builds with it from outside."""

import re
import shutil
import tempfile
from pathlib import Path

from boards import HEADER, HERE, OTHER_CORES, TARGET, Board, declared_calls, output

STRICT = ["-Wall", "-Wextra", "-Wpedantic", "-Wconversion", "-Werror", "-fsyntax-only"]
FLOAT_HELPER = re.compile(r"__aeabi_(c?[fdh]\w+|u?[il]2[fd])$|__\w+[sd]f[0-9a-z]*$")
FLOAT_INSTRUCTION = re.compile(r"\tv(add|sub|n?mul|div|cvt|cmp|fn?m|n?ml|sqrt|abs|neg)")


PANIC = re.compile(r"panic|begin_unwind")
X25519_BITS = re.compile(r"x25519_dalek.*diffie_hellman|rev\.\.Rev.*3nth")


def require(condition: object, problem: str) -> None:
    if not condition:
        raise SystemExit(problem)


def symbols(archive: Path, *options: str) -> set[str]:
    lines = output("nm", "--portability", *options, archive).splitlines()
    return {line.split()[0] for line in lines if line and not line.endswith(":")}


def check_archive(board: Board) -> None:
    archive = board.build("libhushsum.a")
    declared = declared_calls()
    exported = symbols(archive, "--extern-only", "--defined-only")
    require(exported == declared, f"{board.name}: unlike the header: {exported ^ declared}")

    # A hosted system has a C library, whose copying is better than any that could be brought along.
    allowed = {"bcmp", "memcpy", "memmove", "memset"} if board.name == "host" else set()
    needed = symbols(archive, "--undefined-only") - allowed - {"_GLOBAL_OFFSET_TABLE_"}
    require(not needed, f"{board.name}: the archive needs {needed}")

    sections = [line.split() for line in output("size", "-A", archive).splitlines()]
    writable = re.compile(r"\.[st]?(data|bss)(?!\.rel\.ro)")
    variables = [row for row in sections if row and writable.match(row[0]) and row[1] != "0"]
    require(not variables, f"{board.name}: the archive has globals: {variables}")

    helpers = [symbol for symbol in symbols(archive) if FLOAT_HELPER.match(symbol)]
    require(not helpers, f"{board.name}: the archive has {helpers}")
    if board.name == "m4f":
        code = output("arm-none-eabi-objdump", "-d", archive)
        require(not FLOAT_INSTRUCTION.search(code), "m4f: the archive uses the floating-point unit")


def check_that_nothing_panics() -> None:
    """Whatever the optimiser proves at one level holds for the source, and so at every level.

    It cannot prove the bounds checks in the X25519 crate's walk over a key's 255 bits, which no
    input affects. That they are found shows that this check can fail.
    """
    for name in ("m0", "host"):
        archive = Board(name, "3", features="panic-symbol").build("libhushsum.a")
        sections = output("readelf", "--wide", "--relocs", archive).split("Relocation section")
        callers = [section.split()[0] for section in sections[1:] if PANIC.search(section)]
        callers = [caller for caller in callers if ".text" in caller and not PANIC.search(caller)]
        others = [caller for caller in callers if not X25519_BITS.search(caller)]
        require(callers and not others, f"{name}: these may panic: {others}")


def check_targets() -> None:
    for board, target in [
        ("m0", "thumbv7em-none-eabi"),
        ("m4f", "thumbv7em-none-eabi"),
        ("m0", "host"),
        ("host", "thumbv6m-none-eabi"),
    ]:
        try:
            Board(board).build("libhushsum.a", f"HUSHSUM_TARGET={target}")
        except SystemExit as failure:
            require("hushsum: the " in str(failure), str(failure))
        else:
            raise SystemExit(f"{board}: it builds for {target}")
    arm, riscv = "arm-none-eabi-gcc -mthumb", "riscv64-unknown-elf-gcc"
    m0, m4 = "thumbv6m-none-eabi", "thumbv7em-none-eabi"
    for compiler, target, outcome in [
        (f"{arm} -mcpu=cortex-m0plus", "auto", m0),
        (f"{arm} -mcpu=cortex-m3", "auto", m0),
        (f"{arm} -mcpu=cortex-m33+nodsp", "auto", m0),
        (f"{arm} -mcpu=cortex-m33 -mfloat-abi=softfp", "auto", m4),
        (f"{arm} -mcpu=cortex-m7 -mfloat-abi=hard", "auto", f"{m4}hf"),
        (f"{riscv} -march=rv32imac -mabi=ilp32", "auto", "riscv32imc-unknown-none-elf"),
        (f"{arm} -mcpu=cortex-m4", m0, m0),
        ("arm-none-eabi-gcc", m4, m4),
        ("arm-none-eabi-gcc", "auto", "name no CPU"),
        (f"{arm} -mcpu=cortex-m3", m4, f"need HUSHSUM_TARGET={m0},"),
        (f"{arm} -mcpu=cortex-m23", m4, f"need HUSHSUM_TARGET={m0},"),
        (f"{arm} -mcpu=cortex-m55 -mfloat-abi=hard", m4, f"need HUSHSUM_TARGET={m4}hf,"),
        (f"{arm} -mcpu=cortex-m33+nodsp -mfloat-abi=hard", "auto", "needs the DSP"),
        (f"{arm} -mcpu=cortex-m4 -mbig-endian", "auto", "needs a little-endian"),
        (f"{riscv} -march=rv32imafc -mabi=ilp32f", "auto", "needs -mabi=ilp32"),
        (f"{riscv} -march=rv32i -mabi=ilp32", "auto", "needs RISC-V's M and C"),
    ]:
        command = [str(HERE.parent / "archive.sh"), "-", target, "-", "-", *compiler.split()]
        try:
            fits = output(*command, environment={"HUSHSUM_PRINT_TARGET": "1"}).strip() == outcome
        except SystemExit as failure:
            fits = " " in outcome and outcome in str(failure)
        require(fits, f"{compiler} for {target}: not {outcome}")


def check_cmake(board: Board) -> None:
    """Builds a project outside the checkout, as docs/firmware.md describes it."""
    options = []
    if board.name != "host":
        options = [
            "-DCMAKE_SYSTEM_NAME=Generic",
            "-DCMAKE_EXE_LINKER_FLAGS=--specs=nosys.specs",
            f"-DCMAKE_C_COMPILER={board.variable('CC')[0]}",
            f"-DCMAKE_C_FLAGS={' '.join(board.cpu_flags())}",
        ]
    with tempfile.TemporaryDirectory(suffix=" with a space") as name:
        folder = Path(name)
        (folder / "CMakeLists.txt").write_text(
            "cmake_minimum_required(VERSION 3.16)\nproject(app C)\nadd_executable(app main.c)\n"
            f'add_subdirectory("{HERE.parent}" hushsum)\n'
            "target_link_libraries(app PRIVATE hushsum::hushsum)\n"
        )
        (folder / "main.c").write_text(
            "#include <hushsum.h>\n"
            "int main(void) { return hushsum_hash_begin(0) != HUSHSUM_ERROR_POINTER; }\n"
        )
        environment = {"CARGO_TARGET_DIR": str(TARGET / "checks" / "cargo")}
        output("cmake", "-S", folder, "-B", folder / "build", *options)
        output("cmake", "--build", folder / "build", environment=environment)
        if board.name == "host":
            output(folder / "build" / "app")


def check_package(board: Board) -> None:
    """Links and runs the C tests outside the checkout, with the package as their only library."""
    with tempfile.TemporaryDirectory() as name:
        folder, cargo = Path(name), {"CARGO_TARGET_DIR": str(TARGET / "checks" / "cargo")}
        output(HERE.parent / "package.py", folder, "--board", board.name, environment=cargo)
        output("tar", "-C", folder, "--strip-components=1", "-xf", *folder.glob("*.tar.gz"))
        require("== subtle" in (folder / "LICENSE-OTHERS").read_text(), "a licence is missing")
        for test in ("api.c", "fixture.c", "fixture.h"):
            shutil.copy(HERE / test, folder)
        # The board's own flags name paths from this folder.
        flags = [
            flag.replace("../example", str(HERE.parent / "example"))
            for flag in board.variable("CFLAGS")
            + board.variable("LDFLAGS")
            + board.variable("BOARD_SOURCES")
            if not flag.endswith("include")
        ]
        sources = *folder.glob("*.c"), folder / "lib/libhushsum.a"
        program = folder / "api.elf"
        output(*board.variable("CC"), *flags, f"-I{folder}/include", *sources, "-o", program)
        board.run(program)


def main() -> None:
    output("cc", "-x", "c", "-std=c99", *STRICT, HEADER)
    output("c++", "-x", "c++", "-std=c++11", *STRICT, HEADER)
    for board in map(Board, ("host", "m0", "m4", "m4f", "rv32", *OTHER_CORES)):
        check_archive(board)
        results = [
            board.run(board.build(f"{tests}.elf")).strip() for tests in ("api", "client", "shares")
        ]
        print(f"{board.name:5} the archive stands alone; {'; '.join(results)}", flush=True)
        board.run(board.build("frozen-v1.elf"))
    print("the first release's program passes on each")
    small = Board("m0", fixed_scales=True)
    check_archive(small)
    print(f"with fixed scales only, {small.run(small.build('api.elf')).strip()}")
    small.run(small.build("frozen-v1.elf"))
    check_that_nothing_panics()
    print("nothing can panic, X25519's fixed loop aside")
    check_targets()
    for board in map(Board, ("host", "m4", "m4f")):
        check_cmake(board)
    print("it builds with CMake, and not for the wrong CPU")
    for board in map(Board, ("m0", "m4", "m4f", "rv32")):
        check_package(board)
    print("each package links without Rust")


if __name__ == "__main__":
    main()
