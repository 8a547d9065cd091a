"""The branch-free encoder equals IEEE 754 arithmetic, step by step.

A float is taken apart exactly; and the limbs of its mantissa times the weight are rounded as
IEEE 754 rounds the number that they stand for. What joins those steps is compared with the vectors.
"""

import struct
from collections.abc import Iterator
from fractions import Fraction
from typing import Any

import z3
from cryptography.hazmat.primitives.ciphers import Cipher, algorithms

from . import machine
from .machine import FORMATS, Format
from .theorem import Term, Theorem, cases, expect, numbers

# The reach of a prescale, a shift and the fractional bits together, with any float's exponent.
MAX_EXPONENT = 2**14

# The fractional bits of the exact fixed-point numbers that limbs stand for, modulo 2^64.
POINT = 128


def exactly(integer: Term, exponent: Term, precision: int) -> Term:
    """`integer * 2^exponent` as a float with room for it: IEEE 754's scaleB."""
    sort = z3.FPSort(17, precision)
    unscaled = z3.fpUnsignedToFP(z3.RNE(), integer, sort)
    step = z3.Concat(z3.Extract(17, 0, exponent), z3.BitVecVal(0, precision - 1))
    return z3.If(integer == 0, unscaled, z3.fpBVToFP(z3.fpToIEEEBV(unscaled) + step, sort))


def is_mask_of(mask: Term, condition: Term) -> Term:
    return mask == z3.If(condition, z3.BitVecVal(-1, 32), z3.BitVecVal(0, 32))


def taking_apart(name: str, form: Format) -> Theorem:
    bits, limit = z3.BitVecs("bits limit", form.bits)
    x, largest = (
        z3.fpBVToFP(b, z3.FPSort(form.exponent_bits, form.fraction_bits + 1)) for b in (bits, limit)
    )
    parts = machine.parts(form, machine.wide(bits), machine.wide(limit))
    value = exactly(parts.mantissa, parts.field - form.bias - form.fraction_bits, 64)
    infinite = z3.Or(z3.fpIsNaN(x), z3.fpIsInf(x))
    if_finite = z3.And(
        value == z3.fpToFP(z3.RNE(), z3.fpAbs(x), value.sort()),
        is_mask_of(parts.negative, z3.fpIsNegative(x)),
        is_mask_of(parts.clipped, z3.fpAbs(x) > largest),
    )
    return Theorem(
        f"every {name} is taken apart, and compared with the clip bound, exactly",
        [z3.ULE(limit, form.max_finite)],
        z3.And(is_mask_of(parts.infinite, infinite), z3.Or(infinite, if_finite)),
    )


def to_nearest(fixed: Term) -> Term:
    """The plain rule: up above a half, and at a half if the integer is odd."""
    whole, fraction = z3.Extract(POINT + 63, POINT, fixed), z3.Extract(POINT - 1, 0, fixed)
    half = 1 << POINT - 1
    return z3.If(
        z3.Or(z3.UGT(fraction, half), z3.And(fraction == half, whole & 1 == 1)), whole + 1, whole
    )


def rounding(count: int, stochastic: bool) -> Theorem:
    integer, (exponent, dither) = z3.BitVec("limbs", 32 * count), z3.BitVecs("exponent dither", 32)
    limbs = [z3.Extract(32 * i + 31, 32 * i, integer) for i in range(count)]
    # Further down they are under 2^-32, and round to 0 either way; further up, 0 modulo 2^64.
    place = z3.If(exponent < -POINT, 0, z3.If(exponent > 64, 64 + POINT, exponent + POINT))
    fixed = z3.ZeroExt(POINT + 64 - integer.size(), integer) << z3.ZeroExt(POINT + 32, place)
    nudged = fixed + (z3.ZeroExt(POINT + 32, dither) << POINT - 32)
    how = "stochastically" if stochastic else "to the nearest"
    expected = z3.Extract(POINT + 63, POINT, nudged) if stochastic else to_nearest(fixed)
    return Theorem(
        f"{32 * count} bits at any exponent are rounded {how}",
        [exponent >= -MAX_EXPONENT, exponent <= MAX_EXPONENT],
        machine.round_limbs(limbs, exponent, dither if stochastic else None) == expected,
    )


def nearest_is_ieee() -> Theorem:
    """One case for each place of the leading one, which z3 is slow to find by itself."""
    claims = []
    for place in range(1, POINT + 63):
        lower = z3.BitVec(f"lower{place}", place)
        fixed = z3.Concat(z3.BitVecVal(1, POINT + 64 - place), lower)
        field = z3.BitVecVal(place - POINT + 2**16 - 1, 17)
        value = z3.fpFP(z3.BitVecVal(0, 1), field, z3.Concat(lower, z3.BitVecVal(0, 2)))
        claims.append(to_nearest(fixed) == z3.fpToUBV(z3.RNE(), value, z3.BitVecSort(64)))
    return Theorem(
        "to the nearest is as IEEE 754 converts to an integer, below 2^63", [], z3.And(claims)
    )


def short_encoder() -> Theorem:
    bits, half_shift, limit, clip_word = z3.BitVecs("bits half_shift limit clip_word", 32)

    def scaled(float_bits: Term) -> Term:
        parts = machine.parts(FORMATS["f32"], machine.wide(float_bits), machine.wide(limit))
        return exactly(machine.low(parts.mantissa), parts.field + 7 - half_shift, 32)

    x, largest = (z3.fpBVToFP(b, z3.Float32()) for b in (bits, limit))
    units = z3.If(
        z3.fpAbs(x) > largest, clip_word, z3.fpToUBV(z3.RNE(), scaled(bits), z3.BitVecSort(32))
    )
    return Theorem(
        "the short encoder for f32 rounds and clips in the same way",
        [
            half_shift > 32,
            half_shift <= MAX_EXPONENT,
            z3.ULE(limit, FORMATS["f32"].max_finite),
            scaled(limit) < 2**31,
            z3.Not(z3.fpIsNaN(x)),
        ],
        machine.narrow(bits, half_shift, limit, clip_word)
        == z3.If(z3.fpIsNegative(x), -units, units),
    )


def short_rounding() -> Theorem:
    product, by = z3.BitVec("product", 64), z3.BitVec("by", 32)
    fixed = z3.LShR(z3.ZeroExt(POINT, product) << POINT - 33, z3.ZeroExt(POINT + 32, by))
    return Theorem(
        "the short encoder rounds a weighted value to the nearest, up to 2^30",
        [by >= 0, by <= MAX_EXPONENT, z3.ULE(to_nearest(fixed), 2**30)],
        z3.ZeroExt(32, machine.narrow_units(product, by)) == to_nearest(fixed),
    )


def theorems() -> Iterator[Theorem]:
    yield from (taking_apart(name, form) for name, form in FORMATS.items())
    yield from (rounding(count, stochastic) for count in (1, 2, 3) for stochastic in (False, True))
    yield nearest_is_ieee()
    yield short_encoder()
    yield short_rounding()


def largest_within(form: Format, bound: Fraction) -> int:
    """The bits of the largest finite magnitude that is at most `bound`."""
    found = 0
    for bit in reversed(range(form.bits - 1)):
        field, fraction = divmod(found | 1 << bit, 1 << form.fraction_bits)
        mantissa = fraction + (field != 0) * (1 << form.fraction_bits)
        value = mantissa * Fraction(2) ** (max(field, 1) - form.bias - form.fraction_bits)
        if value <= bound and found | 1 << bit <= form.max_finite:
            found |= 1 << bit
    return found


def whole_encoder(case: dict[str, Any], bits: Term, dither: Term) -> list[Term]:
    """The word from the general encoder, and from the short one if that applies."""
    form, weight = FORMATS[case["dtype"]], case["weight"]
    (clip_bits,), (clip,) = (
        numbers(case["clip"], 32),
        struct.unpack("<f", bytes.fromhex(case["clip"])),
    )
    limit = z3.BitVecVal(largest_within(form, Fraction(clip) / Fraction(2) ** case["prescale"]), 64)
    offset = case["prescale"] + case["frac_bits"] - form.bias - form.fraction_bits

    parts = machine.parts(form, bits, limit)
    clip_exponent = z3.BitVecVal((clip_bits >> 23) - 150 + case["frac_bits"], 32)
    exponent = machine.select(parts.clipped, clip_exponent, parts.field + offset)
    low = machine.select(
        parts.clipped, clip_bits & 0x7F_FFFF | 0x80_0000, machine.low(parts.mantissa)
    )
    mantissa = z3.Concat(z3.BitVecVal(0, 32), machine.high(parts.mantissa) & ~parts.clipped, low)
    product, count = (
        mantissa * (1 if weight is None else weight),
        1 + (form.bits == 64) + (weight is not None),
    )
    limbs = [z3.Extract(32 * i + 31, 32 * i, product) for i in range(count)]
    units = machine.round_limbs(limbs, exponent, dither if case["rounding_seed"] else None)
    words = [machine.negate_if(parts.negative, units)]

    if (case["dtype"], case["ring"], weight, case["rounding_seed"]) == (
        "f32",
        32,
        None,
        None,
    ) and 7 - offset > 32:
        clip_word = machine.low(z3.substitute(words[0], (bits, z3.BitVecVal(0x7F80_0000, 64))))
        words.append(
            machine.narrow(
                machine.low(bits), z3.BitVecVal(7 - offset, 32), machine.low(limit), clip_word
            )
        )
    return words


def compare_with_vectors() -> int:
    compared, bits, dither = 0, z3.BitVec("bits", 64), z3.BitVec("dither", 32)
    for case in cases("encode"):
        given = case["input"]
        if "output" not in case or given["dtype"] not in FORMATS:
            continue
        values, models = (
            numbers(given["values"], FORMATS[given["dtype"]].bits),
            whole_encoder(given, bits, dither),
        )
        cipher = Cipher(
            algorithms.ChaCha20(bytes.fromhex(given["rounding_seed"] or "00" * 32), bytes(16)), None
        )
        dithers = numbers(cipher.encryptor().update(bytes(4 * len(values))).hex(), 32)
        for value, nudge, word in zip(
            values, dithers, numbers(case["output"]["words"], given["ring"]), strict=True
        ):
            inputs = (bits, z3.BitVecVal(value, 64)), (dither, z3.BitVecVal(nudge, 32))
            for model in models:
                expect(
                    z3.simplify(z3.substitute(model, *inputs)).as_long() % 2 ** given["ring"]
                    == word,
                    case,
                )
                compared += 1
    return compared
