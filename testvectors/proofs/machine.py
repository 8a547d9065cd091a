"""The branch-free encoder on bit vectors, line for line as in `core/src`."""

from dataclasses import dataclass

import z3

from .theorem import Term


@dataclass(frozen=True)
class Format:
    exponent_bits: int
    fraction_bits: int

    @property
    def bits(self) -> int:
        return 1 + self.exponent_bits + self.fraction_bits

    @property
    def bias(self) -> int:
        return (1 << self.exponent_bits - 1) - 1

    @property
    def max_finite(self) -> int:
        return (1 << self.bits - 1) - (1 << self.fraction_bits) - 1


FORMATS = {"f16": Format(5, 10), "bf16": Format(8, 7), "f32": Format(8, 23), "f64": Format(11, 52)}


def low(x: Term) -> Term:
    return z3.Extract(31, 0, x)


def high(x: Term) -> Term:
    return z3.Extract(63, 32, x)


def wide(x: Term) -> Term:
    return z3.ZeroExt(64 - x.size(), x)


def top_bit(x: Term) -> Term:
    return x >> 31


def nonzero(x: Term) -> Term:
    return top_bit(x | -x)


def less(a: Term, b: Term) -> Term:
    return top_bit(high(~a & b | ~(a ^ b) & a - b))


def select(mask: Term, a: Term, b: Term) -> Term:
    return b ^ mask & (a ^ b)


def negate_if(mask: Term, x: Term) -> Term:
    return (x ^ z3.Concat(mask, mask)) - z3.Concat(mask, mask)


def shift(x: Term, by: Term) -> Term:
    left, right = x << (by & 31), z3.LShR(x, -by & 31)
    return left & ~nonzero(z3.LShR(by, 5)) | right & ~nonzero(z3.LShR(-by, 5))


def round_limbs(limbs: list[Term], exponent: Term, dither: Term | None) -> Term:
    def window(words: int) -> Term:
        found = z3.BitVecVal(0, 32)
        for place, limb in enumerate(limbs):
            found |= shift(limb, exponent + 32 * (words + place))
        return found

    whole, lower = z3.Concat(window(-1), window(0)), z3.BitVecVal(0, 32)
    for words in range(2, len(limbs) + 1):
        lower |= window(words)
    nudge = 0x7FFF_FFFF + ((low(whole) | nonzero(lower)) & 1) if dither is None else dither
    carry = less(z3.BitVecVal(0xFFFF_FFFF, 64), wide(window(1)) + wide(nudge))
    return whole + wide(carry & 1)


@dataclass
class Parts:
    """A float, taken apart. `negative`, `clipped` and `infinite` are masks."""

    negative: Term
    mantissa: Term
    field: Term
    clipped: Term
    infinite: Term


def parts(form: Format, bits: Term, max_unclipped: Term) -> Parts:
    sign = bits & 1 << form.bits - 1
    magnitude = bits ^ sign
    stored = low(z3.LShR(magnitude, form.fraction_bits))
    field = stored | ~nonzero(stored) & 1

    def is_below(limit: Term) -> Term:
        return top_bit(low(limit) - low(magnitude)) if form.bits < 64 else less(limit, magnitude)

    return Parts(
        negative=top_bit(high(sign << 64 - form.bits)),
        mantissa=magnitude - (wide(field - 1) << form.fraction_bits),
        field=field,
        clipped=is_below(max_unclipped),
        infinite=is_below(z3.BitVecVal(form.max_finite, 64)),
    )


def narrow(bits: Term, half_shift: Term, max_unclipped: Term, clip_word: Term) -> Term:
    """The short encoder of `report/narrow.rs`, without a weight."""
    negative, magnitude = top_bit(bits), bits & 0x7FFF_FFFF
    significand, by = bits << 8 | 1 << 31, half_shift - z3.LShR(magnitude, 23)
    halves = z3.LShR(significand, by & 31) & top_bit(by - 32)
    inexact = z3.LShR((halves << (by & 31)) - significand, 31)
    units = z3.LShR(halves + ((z3.LShR(halves, 1) | inexact) & 1), 1)
    return (select(top_bit(max_unclipped - magnitude), clip_word, units) ^ negative) - negative


def narrow_units(product: Term, by: Term) -> Term:
    """How that encoder rounds the product of a significand and a weight."""
    halves = z3.LShR(high(product), by & 31) & top_bit(by - 32)
    kept = z3.Concat(halves << (by & 31), z3.BitVecVal(0, 32))
    inexact = low(z3.LShR(kept - product, 63))
    return z3.LShR(halves + ((z3.LShR(halves, 1) | inexact) & 1), 1)
