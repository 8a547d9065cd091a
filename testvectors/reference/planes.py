"""Bits that are shared under exclusive or ("Comparison")."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import reduce
from operator import xor

from .ring import Vector
from .shares import Dealer

GROUP = 512
# A plane of every group, as one number in which bit `v` is that of value `v`.
Plane = int


def plane_of(words: Vector, bit: int) -> Plane:
    return sum((word >> bit & 1) << value for value, word in enumerate(words))


def combine(shares: Iterable[Sequence[Plane]]) -> list[Plane]:
    """The planes of which each party has a share."""
    return [reduce(xor, column) for column in zip(*shares, strict=True)]


@dataclass(frozen=True)
class Planes:
    """How planes lie in words, and the dealer's streams of them."""

    dealer: Dealer
    groups: int

    def places(self, count: int) -> list[tuple[int, int]]:
        """For each word of `count` planes, its plane and the value of its lowest bit."""
        return [
            (plane, GROUP * group + word)
            for group in range(self.groups)
            for plane in range(count)
            for word in range(8)
        ]

    def words(self, planes: Sequence[Plane]) -> Vector:
        return [
            sum((planes[plane] >> (lowest + 8 * bit) & 1) << bit for bit in range(64))
            for plane, lowest in self.places(len(planes))
        ]

    def read(self, words: Vector, count: int) -> list[Plane]:
        planes = [0] * count
        for word, (plane, lowest) in zip(words, self.places(count), strict=True):
            planes[plane] |= sum((word >> bit & 1) << (lowest + 8 * bit) for bit in range(64))
        return planes

    def random(self, stream: int, count: int) -> list[list[Plane]]:
        shares = self.dealer.random(stream, 8 * count * self.groups)
        return [self.read(words, count) for words in shares]

    def worked_out(self, stream: int, planes: list[Plane]) -> list[list[Plane]]:
        others = self.random(stream, len(planes))[:-1]
        return [*others, combine([planes, *others])]
