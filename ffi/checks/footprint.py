#!/usr/bin/env python3
"""Measures the C library's instructions, flash and RAM under QEMU, and fails above a limit."""

import math
from dataclasses import dataclass

from boards import CPUS, Board, output

REPORT = (
    "hash_begin hash_push hash_finish task_check round_check "
    "report_begin report_push_f32 report_finish"
)
LINK = (
    "link_poll link_news link_fetch link_upload link_write link_end "
    "link_transmit link_receive link_timeout link_status"
)
RADIO = (
    f"{LINK.replace('link_poll', 'link_poll_radio')} timer_start timer_answered timer_expired "
    "patch_find patch_begin patch_push patch_finish"
)
CLIENT = "client_start client_next client_receive client_store client_answer client_give_f32"
# The bytes of a report's header, of what a frame puts before its segment, and of a tag.
HEADER, FRAME, TAG = 81, 13, 16

INSTRUCTIONS = "instructions a value, 4 KiB segments"
FLASH = "bytes of flash for the report path"
RAM = "bytes of contexts and peak stack"
UPLOAD = "bytes a value as frames, 192-byte segments"
DIFFERENCE = "the same for the difference of two arrays"
CLIENT_FLASH = "bytes of flash for the whole client"
CLIENT_RAM = "bytes of its context, its least arena and its peak stack"
Limits = dict[str, list[float]]
FIXED_LIMITS: Limits = {
    INSTRUCTIONS: [700, 240, 360],
    FLASH: [12 << 10, 12 << 10, 14 << 10],
    RAM: [2 << 10] * 3,
    UPLOAD: [4.8] * 3,
}
# Following costs at most 5% more instructions than the first release's 635, 233 and 347.
FOLLOWING_LIMITS: Limits = {
    INSTRUCTIONS: [666, 244, 364],
    DIFFERENCE: [1000, 400, 550],
    CLIENT_FLASH: [42 << 10, 39 << 10, 49 << 10],
    CLIENT_RAM: [5376] * 3,
    FLASH: [16 << 10, 15 << 10, 18 << 10],
    RAM: [2 << 10] * 3,
    UPLOAD: [4.8] * 3,
}


@dataclass
class Case:
    instructions: int
    values: int
    written: int
    contexts: int
    stack: int


def flash(board: Board, calls: str) -> int:
    """Links these calls and nothing else, so the library's own memcpy and arithmetic count too."""
    linked = board.link({f"hushsum_{call}" for call in calls.split()})
    return int(output("size", linked).splitlines()[1].split()[3])


def run_cases(board: Board, program: str) -> list[tuple[str, Case]]:
    """A case has the instructions of all traces since the one before."""
    cases, count = [], 0
    for kind, first, *sizes in map(str.split, board.trace(board.build(program)).splitlines()):
        if kind == "trace":
            count += int(first)
        elif kind == "case":
            cases.append((first, Case(count, *map(int, sizes))))
            count = 0
    return cases


def measure(board: Board) -> dict[str, float]:
    cases = dict(run_cases(board, "footprint.elf"))
    (_, few), (_, many) = run_cases(board, "client_footprint.elf")
    small, large, framed = cases["small"], cases["large"], cases["framed"]
    slope = (large.instructions - small.instructions) / (large.values - small.values)
    once = small.instructions - slope * small.values

    def per_value(name: str) -> int:
        return round((cases[name].instructions - once) / cases[name].values)

    def ram(*names: str) -> int:
        return max(cases[name].contexts + cases[name].stack for name in names if name in cases)

    frames = math.ceil((framed.written - HEADER) / (192 + TAG))
    compact = {"the same at 8 bits a value": per_value("compact")} if "compact" in cases else {}
    return {
        INSTRUCTIONS: per_value("large"),
        **compact,
        "the same with 192-byte segments": per_value("framed"),
        "the same with a weight": per_value("weighted"),
        DIFFERENCE: per_value("difference"),
        "the same in a task with fixed scales": per_value("fixed"),
        "the same, measured and scaled to a norm bound": per_value("scaled"),
        "instructions once a report: task, round and keys": round(once, -3),
        FLASH: flash(board, REPORT),
        "the same with scaling to a norm bound": flash(board, f"{REPORT} report_measure_f32"),
        "the same with polls, fetches and frames": flash(board, f"{REPORT} {LINK}"),
        "the same with those and X25519": flash(board, f"{REPORT} {LINK} keys_derive"),
        "the report path with radio packets, the timer and patches": flash(
            board, f"{REPORT} {RADIO}"
        ),
        RAM: ram("hash", "small", "large", "framed", "weighted", "scaled", "compact"),
        "the same with a difference": ram("difference"),
        "X25519 for two aggregators: instructions": round(cases["x25519"].instructions, -5),
        "X25519: bytes of stack": ram("x25519"),
        CLIENT_FLASH: flash(board, CLIENT),
        CLIENT_RAM: many.contexts + many.stack,
        "the client's stack alone": many.stack,
        "the client's instructions a value, model and link included": round(
            (many.instructions - few.instructions) / (many.values - few.values), -1
        ),
        UPLOAD: round((framed.written + frames * FRAME) / framed.values, 2),
    }


def check(fixed_scales: bool, all_limits: Limits) -> list[str]:
    """Prints one build's table, and returns what is above its limit."""
    columns = [measure(Board(name, fixed_scales=fixed_scales)) for name in CPUS]
    title = "with HUSHSUM_FIXED_SCALES=1" if fixed_scales else "by default"
    print(f"| {title} | {' | '.join(CPUS.values())} |\n|---|---|---|---|")
    for row in columns[0]:
        print(f"| {row} | {' | '.join(f'{column[row]:,.10g}' for column in columns)} |")
    return [
        f"{cpu}, {title}: {row}: {column[row]:g} is above {limit}"
        for row, limits in all_limits.items()
        for cpu, column, limit in zip(CPUS.values(), columns, limits, strict=True)
        if column[row] > limit
    ]


def main() -> None:
    if over := check(False, FOLLOWING_LIMITS) + check(True, FIXED_LIMITS):
        raise SystemExit("\n".join(over))


if __name__ == "__main__":
    main()
