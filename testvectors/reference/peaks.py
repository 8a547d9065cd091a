"""A following section's words, and the tallies of its peak ("Sections" and "Held rounds")."""

from collections.abc import Sequence
from typing import NamedTuple

from .dtypes import floor_log2, power_of_two
from .encoding import Reading, to_word
from .ring import Ring, Vector

# No honest peak is further than this from the limit, in bits.
FURTHEST = 8192


def window(ring: Ring) -> int:
    """H."""
    return ring.bits // 2 - 1


class Tallies(NamedTuple):
    """One device's, or the sums `a` to `e`."""

    over: int = 0
    excess: int = 0
    within: int = 0
    faint: int = 0
    shortfall: int = 0

    @staticmethod
    def of_peak(ring: Ring, v: int) -> "Tallies":
        if v > 0:
            return Tallies(over=1, excess=v)
        if v >= -window(ring):
            return Tallies(within=2 ** (v + window(ring)))
        return Tallies(faint=1, shortfall=-v)

    def reach(self, ring: Ring) -> int:
        return (2 * self.within + self.faint) << (ring.bits - 3 - window(ring))

    def misfit(self, ring: Ring, count: int, room: int = 0) -> str | None:
        """Never `too small`, which each collector finds in its own way.

        `room` is kept free for the error of compact words.
        """
        a, b, c, d, e = self
        h = window(ring)
        if a + d > count or c > (count - a - d) << h:
            return "false"
        if not (a <= b <= FURTHEST * a and (h + 1) * d <= e <= FURTHEST * d):
            return "false"
        if a > 0:
            return "clipped"
        return "too-large" if self.reach(ring) > max(1, ring.largest - room) else None


def size(reading: Reading) -> int:
    return floor_log2(max(abs(reading.x), reading.least_normal)) + 1


def encode_following(
    readings: Sequence[Reading],
    dither: Sequence[int | None],
    ring: Ring,
    exponent: int,
    weight: int,
) -> Vector:
    """The section's words and then its tallies. `exponent` is the prescale plus `f`."""
    offset = (weight - 1).bit_length() + exponent - (ring.bits - 2)
    gain = weight * power_of_two(exponent)
    words = [
        0 if each.x == 0 or size(each) + offset > 0 else to_word(each.x * gain, d)
        for each, d in zip(readings, dither, strict=True)
    ]
    sizes = [size(each) for each in readings if each.x != 0]
    return [*words, *(Tallies.of_peak(ring, max(sizes) + offset) if sizes else Tallies())]
