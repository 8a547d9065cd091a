"""No sum in a task that is accepted can wrap. On integers and reals, so for every size of round."""

import math
import struct
from collections.abc import Iterator
from fractions import Fraction

import z3

from .theorem import Term, Theorem, cases, expect


def has_room_for(units: Term, devices: Term, bits: int) -> Term:
    """`TaskFields::has_room_for`, from the two halves of `units`."""
    low = units % 2**32 * devices
    high = units / 2**32 * devices + low / 2**32
    if bits == 64:
        return high < 2**31
    return z3.And(high == 0, low % 2**32 < 2 ** (bits - 1))


def theorems() -> Iterator[Theorem]:
    scaled, dither = z3.Reals("scaled dither")
    limit, word, total, count, devices = z3.Ints("L word total count devices")
    yield Theorem(
        "either rounding keeps a word within L",
        [
            scaled >= 0,
            scaled <= limit,
            dither >= 0,
            dither < 1,
            z3.Or(z3.Abs(word - scaled) <= 0.5, word == z3.ToInt(scaled + dither)),
        ],
        z3.And(word >= 0, word <= limit),
    )
    yield Theorem(
        "one more word takes a sum from within count * L to within (count + 1) * L",
        [z3.Abs(total) <= count * limit, z3.Abs(word) <= limit],
        z3.Abs(total + word) <= (count + 1) * limit,
    )
    for bits in (16, 32, 64):
        half = 2 ** (bits - 1)
        yield Theorem(
            f"in {bits} bits, the device's check is exactly max_devices * L <= M",
            [limit >= 0, limit < 2**64, devices >= 1, devices < 2**32],
            has_room_for(limit, devices, bits) == (devices * limit < half),
        )
        wrapped = total % (2 * half)
        yield Theorem(
            f"in {bits} bits, the collector then reads the true sum",
            [
                count >= 0,
                count <= devices,
                limit >= 0,
                devices * limit < half,
                z3.Abs(total) <= count * limit,
            ],
            z3.If(wrapped < half, wrapped, wrapped - 2 * half) == total,
        )


def compare_with_vectors() -> int:
    compared = 0
    for case in (case for case in cases("task") if case.get("error") in (None, "overflow")):
        task = bytes.fromhex(case["input"]["task"])
        fields = struct.unpack_from("<BhfB4I", task, 19 + 32 * task[18] + 65)
        ring, frac_bits, clip, _, _, devices, weight, norm_bound = fields
        units = math.ceil(max(weight, 1) * Fraction(clip) * Fraction(2) ** frac_bits)
        fits = (
            has_room_for(z3.IntVal(min(needed, 2**64 - 1)), z3.IntVal(devices), 16 << ring)
            for needed in (units, 2 * norm_bound)
        )
        accepted = z3.is_true(z3.simplify(z3.And(*fits))) and norm_bound <= 2**32 // 250
        expect(accepted == ("output" in case), case)
        compared += 1
    return compared
