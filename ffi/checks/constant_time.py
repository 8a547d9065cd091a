#!/usr/bin/env python3
"""Checks on the machine code that no branch and no address depends on a secret.

Under QEMU, each case of constant_time.c must leave one trace for all its secrets. On this machine,
Valgrind must find no use of them. The planted leaks must fail in both.
"""

import os
import sys
from collections import defaultdict

from boards import CPUS, HERE, OTHER_CORES, Board, declared_calls, output

BOARDS = ["m0", "m4", "m4f", "rv32", "host", *OTHER_CORES]
PLANTED = 2
# These see no secret.
PUBLIC_CALLS = {
    f"hushsum_{call}"
    for call in [
        "result_text",
        "task_check_floor",
        "task_check_frozen",
        "link_lacking",
        "timer_start",
        "timer_answered",
        "timer_expired",
        "patch_find",
        "patch_begin",
        "patch_push",
        "patch_finish",
    ]
}


def leaks_under_qemu(board: Board) -> dict[str, bool]:
    lines = board.trace(board.build("constant_time.elf")).splitlines()
    traces = [line for line in lines if line.startswith("trace ")]
    names = [line.split(" ", 2)[2] for line in lines if line.startswith("case ")]
    distinct = defaultdict(set)
    for name, trace in zip(names, traces, strict=True):
        distinct[name].add(trace)
    return {name: len(found) > 1 for name, found in distinct.items()}


def leaks_under_valgrind(board: Board) -> dict[str, bool]:
    program = board.build("constant_time.elf", "SANITIZE=")
    log = board.folder / "valgrind.log"
    options = f"--suppressions={HERE / 'declassify.supp'}", f"--log-file={log}", "--error-limit=no"
    leaks: dict[str, bool] = defaultdict(bool)
    for line in output("valgrind", *options, program).splitlines():
        _, errors, name = line.split(" ", 2)
        leaks[name] |= errors != "0"
    return leaks


def check(board: Board) -> list[str]:
    """Returns what is wrong."""
    leaks = leaks_under_valgrind(board) if board.name == "host" else leaks_under_qemu(board)
    planted = {name for name in leaks if name.startswith("planted")}
    caught = [name for name in planted if leaks[name]]
    leaking = [name for name in leaks if leaks[name] and name not in planted]
    cases = len(leaks) - len(planted)
    print(
        f"{board.folder.name:9} {cases - len(leaking)} of {cases} cases are constant-time; "
        f"{len(caught)} of {PLANTED} planted leaks were caught",
        flush=True,
    )
    missed = ["a planted leak was missed"] if len(caught) != PLANTED else []
    return [f"{board.folder.name}: {problem}" for problem in leaking + missed]


def main() -> None:
    called = declared_calls(HERE / "constant_time.c") | declared_calls(HERE / "turn.c")
    unchecked = declared_calls() - called - PUBLIC_CALLS
    problems = [f"no case calls {call}" for call in unchecked]
    for name in sys.argv[1:] or BOARDS:
        # As the library ships, and in the long form also with all of it at each level.
        for opt_level in ("", "s", "3") if os.environ.get("LONG") else ("",):
            problems += check(Board(name, opt_level))
            if name in CPUS:
                problems += check(Board(name, opt_level, fixed_scales=True))
    if problems:
        raise SystemExit("\n".join(problems))


if __name__ == "__main__":
    main()
