"""A second way to the encoded words, on the machine's own floats, to check the reference."""

import struct
from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction

from reference.ring import RING_32
from reference.wire import pieces

FORMATS = {
    "f16": "e",
    "f32": "f",
    "f64": "d",
    "i8": "b",
    "i16": "h",
    "i32": "i",
    "i64": "q",
    "u8": "B",
    "u16": "H",
    "u32": "I",
    "u64": "Q",
    "bool": "B",
}


def pack(dtype: str, values: Sequence[float]) -> bytes:
    return struct.pack(f"<{len(values)}{FORMATS[dtype]}", *values)


def unpack(dtype: str, data: bytes) -> list[float]:
    if dtype == "bf16":
        return unpack("f32", b"".join(bytes(2) + half for half in pieces(data, 2)))
    return [value for (value,) in struct.iter_unpack(f"<{FORMATS[dtype]}", data)]


def f32(value: float) -> bytes:
    return pack("f32", [value])


def in_type(dtype: str, value: float) -> float:
    """A double has enough bits that an f32 sum or product is not harmed by rounding twice."""
    return unpack(dtype, pack(dtype, [value]))[0]


@dataclass(frozen=True)
class Scale:
    """All that decides a value's word, but the rounding."""

    ring: int
    clip: float
    frac_bits: int
    prescale: int = 0
    weight: int | None = None

    @property
    def limit(self) -> Fraction:
        """The largest `x` that is not clipped."""
        return Fraction(in_type("f32", self.clip)) / Fraction(2) ** self.prescale

    @property
    def gain(self) -> Fraction:
        """The ring units in an `x` of 1."""
        weight = 1 if self.weight is None else self.weight
        return weight * Fraction(2) ** (self.prescale + self.frac_bits)

    def word(self, x: float | Fraction, dither: int | None = None) -> int:
        whole, rest = divmod(min(abs(Fraction(x)), self.limit) * self.gain, 1)
        if dither is None:
            whole += 2 * rest > 1 or (2 * rest == 1 and whole % 2 == 1)
        else:
            whole += rest * 2**32 >= 2**32 - dither
        assert whole < 2 ** (self.ring - 1)
        return -whole if x < 0 else whole


def dithers(seed: bytes | None, count: int) -> Sequence[int | None]:
    return [None] * count if seed is None else RING_32.mask(seed, count)
