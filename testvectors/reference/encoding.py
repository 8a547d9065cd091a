"""From values to words ("Encoding")."""

from dataclasses import dataclass
from fractions import Fraction
from math import floor

from .dtypes import DTYPES, F32, FLOATS, exact_values, floor_log2, power_of_two
from .refusal import require
from .ring import RING_32, Vector
from .wire import pieces


@dataclass(frozen=True)
class Encoder:
    clip: Fraction
    frac_bits: int
    weight: int = 1
    rounding_seed: bytes | None = None

    def encode(self, prescaled: list[Fraction]) -> Vector:
        """The signed words of values that have been multiplied by 2^prescale."""
        scale = self.weight * power_of_two(self.frac_bits)
        exact = [min(abs(x), self.clip) * scale for x in prescaled]
        if self.rounding_seed is None:
            rounded = [round(y) for y in exact]  # A Fraction's ties go to the even integer.
        else:
            dither = RING_32.mask(self.rounding_seed, len(exact))
            rounded = [floor(y + Fraction(d, 2**32)) for y, d in zip(exact, dither, strict=True)]
        return [-word if x < 0 else word for x, word in zip(prescaled, rounded, strict=True)]

    def count_clipped(self, prescaled: list[Fraction]) -> int:
        return sum(abs(x) > self.clip for x in prescaled)


def encode_metric(value: bytes, bound: Fraction) -> int:
    (word,) = Encoder(bound, frac_bits=30 - floor_log2(bound)).encode(exact_values("f32", value))
    return word


@dataclass(frozen=True)
class Given:
    """One value as the application holds it. Its `x` depends on the tensor that it falls in."""

    dtype: str
    value: bytes
    base: bytes | None
    scale: bytes | None
    zero_point: int | None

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
