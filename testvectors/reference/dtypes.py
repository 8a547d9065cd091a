"""The 13 types, and IEEE 754 on exact fractions."""

from dataclasses import dataclass
from fractions import Fraction

from .refusal import require


def power_of_two(exponent: int) -> Fraction:
    return Fraction(2) ** exponent


def floor_log2(positive: Fraction) -> int:
    estimate = positive.numerator.bit_length() - positive.denominator.bit_length()
    return estimate if power_of_two(estimate) <= positive else estimate - 1


def split_bits(data: bytes, width: int) -> list[int]:
    """The little-endian numbers of `width` bits in `data`."""
    size = width // 8
    require(len(data) % size == 0, "length")
    return [int.from_bytes(data[at : at + size], "little") for at in range(0, len(data), size)]


def join_bits(numbers: list[int], width: int) -> bytes:
    return b"".join((number % (1 << width)).to_bytes(width // 8, "little") for number in numbers)


@dataclass(frozen=True)
class Integer:
    width: int
    signed: bool

    def value(self, bits: int) -> Fraction:
        negative = self.signed and bits >> (self.width - 1)
        return Fraction(bits - (1 << self.width) if negative else bits)


@dataclass(frozen=True)
class Float:
    width: int
    fraction_bits: int

    @property
    def sign_bit(self) -> int:
        return 1 << (self.width - 1)

    @property
    def smallest_normal(self) -> int:
        return 1 << self.fraction_bits

    @property
    def infinity(self) -> int:
        return self.sign_bit - self.smallest_normal

    @property
    def bias(self) -> int:
        return (1 << (self.width - self.fraction_bits - 2)) - 1

    @property
    def lowest_exponent(self) -> int:
        """The smallest subnormal is 2 to this power."""
        return 1 - self.bias - self.fraction_bits

    def is_finite(self, bits: int) -> bool:
        return bits % self.sign_bit < self.infinity

    def value(self, bits: int) -> Fraction:
        negative, magnitude = divmod(bits, self.sign_bit)
        require(self.is_finite(bits), "not-finite")
        # Subnormals are spaced like the lowest normal binade; each later one doubles the step.
        doublings = max((magnitude >> self.fraction_bits) - 1, 0)
        steps = magnitude - (doublings << self.fraction_bits)
        return (-steps if negative else steps) * power_of_two(self.lowest_exponent + doublings)

    def nearest(self, exact: Fraction) -> int:
        """The bits of the nearest float, with ties to even. An overflow gives an infinity."""
        if exact == 0:
            return 0
        doublings = max(floor_log2(abs(exact)) - self.fraction_bits - self.lowest_exponent, 0)
        steps = round(abs(exact) / power_of_two(self.lowest_exponent + doublings))
        magnitude = min((doublings << self.fraction_bits) + steps, self.infinity)
        return magnitude + (self.sign_bit if exact < 0 else 0)

    def rounded(self, exact: Fraction) -> Fraction:
        return self.value(self.nearest(exact))


F32 = Float(32, 23)
FLOATS = {"f16": Float(16, 10), "bf16": Float(16, 7), "f32": F32, "f64": Float(64, 52)}

# In the order of their choice.
DTYPES: dict[str, Float | Integer] = {
    **FLOATS,
    **{f"i{width}": Integer(width, signed=True) for width in (8, 16, 32, 64)},
    **{f"u{width}": Integer(width, signed=False) for width in (8, 16, 32, 64)},
    "bool": Integer(8, signed=False),
}


def exact_values(dtype: str, data: bytes) -> list[Fraction]:
    return [DTYPES[dtype].value(bits) for bits in split_bits(data, DTYPES[dtype].width)]


def read_bound(data: bytes, refusal: str) -> Fraction:
    bits = int.from_bytes(data, "little")
    require(F32.smallest_normal <= bits < F32.infinity, refusal)
    return F32.value(bits)
