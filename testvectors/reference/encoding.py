"""From values to words ("Encoding")."""

from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction
from math import floor
from typing import NamedTuple

from .dtypes import DTYPES, F32, FLOATS, exact_values, floor_log2, power_of_two
from .refusal import require
from .ring import RING_32, Vector
from .wire import pieces


def dithers(rounding_seed: bytes | None, count: int) -> Sequence[int | None]:
    """Each value's `d`, or None for nearest rounding."""
    return [None] * count if rounding_seed is None else RING_32.mask(rounding_seed, count)


def to_word(exact: Fraction, dither: int | None) -> int:
    y = abs(exact)
    # A Fraction's ties go to the even integer.
    magnitude = round(y) if dither is None else floor(y + Fraction(dither, 2**32))
    return -magnitude if exact < 0 else magnitude


@dataclass(frozen=True)
class Encoder:
    clip: Fraction
    frac_bits: int
    weight: int = 1

    def encode(self, prescaled: list[Fraction], dither: Sequence[int | None] = ()) -> Vector:
        """The signed words of values that have been multiplied by 2^prescale."""
        scale = self.weight * power_of_two(self.frac_bits)
        exact = [max(-self.clip, min(x, self.clip)) * scale for x in prescaled]
        pairs = zip(exact, dither or dithers(None, len(exact)), strict=True)
        return [to_word(y, d) for y, d in pairs]

    def count_clipped(self, prescaled: list[Fraction]) -> int:
        return sum(abs(x) > self.clip for x in prescaled)


def encode_metric(value: bytes, bound: Fraction) -> int:
    (word,) = Encoder(bound, frac_bits=30 - floor_log2(bound)).encode(exact_values("f32", value))
    return word


class Reading(NamedTuple):
    x: Fraction
    # Of the type that `x` is held in. No integer but 0 is under 1.
    least_normal: Fraction


@dataclass(frozen=True)
class Given:
    """One value as the application holds it. Its `x` depends on the tensor that it falls in."""

    dtype: str
    value: bytes
    base: bytes | None = None
    scale: bytes | None = None
    zero_point: int | None = None

    def read(self, role: str, passes_through: bool) -> Reading:
        """With `passes_through`, what is not finite in the model may stay as it is."""
        kind = FLOATS.get(self.dtype if self.scale is None else "f32")
        least_normal = kind.value(kind.smallest_normal) if kind else Fraction(1)
        if passes_through and self.dtype in FLOATS and self.base is not None:
            # A finite value minus itself is finite, so one rule serves both roles.
            finite_base = FLOATS[self.dtype].is_finite(int.from_bytes(self.base, "little"))
            require(finite_base or self.value == self.base, "not-finite")
            if not finite_base:
                return Reading(Fraction(0), least_normal)
        return Reading(self.x(role), least_normal)

    def x(self, role: str) -> Fraction:
        (value,) = exact_values(self.dtype, self.value)
        if self.scale is not None:
            (scale,) = exact_values("f32", self.scale)
            return F32.rounded(scale * (value - self.quantized_origin(role)))
        require(self.dtype in FLOATS or role == "buffer", "trained-integer")
        if self.base is None or role == "buffer":
            return value
        (base,) = exact_values(self.dtype, self.base)
        return FLOATS[self.dtype].rounded(value - base)

    def quantized_origin(self, role: str) -> Fraction:
        if self.base is None:
            return Fraction(self.zero_point or 0)
        require(role == "trained", "buffer-difference")
        (base,) = exact_values(self.dtype, self.base)
        return base


def split_push(
    dtype: str, values: bytes, base: bytes | None, scale: bytes | None, zero_point: int | None
) -> list[Given]:
    size = DTYPES[dtype].width // 8
    require(base is None or len(base) == len(values), "length")
    bases = pieces(base or b"", size)
    return [
        Given(dtype, value, bases[index] if bases else None, scale, zero_point)
        for index, value in enumerate(pieces(values, size))
    ]
