"""Which patch a device fetches, and the model that it makes ("Patches")."""

from dataclasses import dataclass
from fractions import Fraction
from math import trunc

from .dtypes import FLOATS, Float, join_bits, power_of_two, split_bits
from .refusal import RefusalError, require
from .round import Round
from .wire import Reader

EXTENSION_ID = 8
GROUP_SIZE = 64
LARGEST = 127

# For each kind of run but the first, the type that it writes and the bits of a number.
NUMBERED_RUNS = [(dtype, bits) for bits in (8, 4) for dtype in FLOATS.values()]


@dataclass(frozen=True)
class Download:
    digest: bytes
    length: int

    @staticmethod
    def read(reader: Reader) -> "Download":
        return Download(reader.digest(), reader.unsigned(64))


def choose(round_: Round, held: bytes) -> Download | None:
    """The patch for a device whose model has the digest `held`."""
    found = [data for identifier, data in round_.optional if identifier == EXTENSION_ID]
    if not found:
        return None
    reader = Reader(found[0])
    try:
        whole = Download.read(reader)
        difference = reader.option(lambda item: (item.take(8), Download.read(item)))
        require(not reader.unread, "malformed")
    except RefusalError:
        return None
    return difference[1] if difference and difference[0] == held[:8] else whole


def clamp(number: int) -> int:
    return min(max(number, -LARGEST), LARGEST)


def read_numbers(reader: Reader, count: int, bits: int) -> list[int]:
    joined = int.from_bytes(reader.take(-(-count * bits // 8)), "little")
    unsigned = [(joined >> (place * bits)) % 2**bits for place in range(count)]
    return [number - 2**bits * (number >> (bits - 1)) for number in unsigned]


def start_from(dtype: Float, old: int, unit: Fraction) -> int:
    """`from`, for the bits of the value that was there."""
    if not dtype.is_finite(old):
        return -LARGEST if old & dtype.sign_bit else LARGEST
    return clamp(trunc(dtype.value(old) / unit))


def apply_group(patch: Reader, held: Reader, dtype: Float, bits: int, count: int) -> bytes:
    exponent, shift = divmod(patch.signed(16), 8)
    require(1 - dtype.bias <= exponent <= dtype.bias - 7, "malformed")
    unit = power_of_two(exponent)
    olds = split_bits(held.take(count * dtype.width // 8), dtype.width)
    starts = [start_from(dtype, old, unit) if bits == 4 else 0 for old in olds]
    pairs = zip(starts, read_numbers(patch, count, bits), strict=True)
    values = [clamp(start + number * 2**shift) * unit for start, number in pairs]
    return join_bits([dtype.nearest(value) for value in values], dtype.width)


def apply(model: bytes, data: bytes) -> bytes:
    # Reading the old model in step refuses a patch that writes past its end.
    patch, held, written = Reader(data), Reader(model), b""
    while patch.unread:
        form, count = patch.choice([None, *NUMBERED_RUNS]), patch.unsigned(32)
        if form is None:
            held.take(count)
            written += patch.take(count)
            continue
        for done in range(0, count, GROUP_SIZE):
            written += apply_group(patch, held, *form, min(GROUP_SIZE, count - done))
    require(not held.unread, "malformed")
    return written
