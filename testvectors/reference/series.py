"""Sums of cosines and sines of a shared angle ("Series").

Python rounds each operation on floats by itself and never fuses two, so these are the exact bits.
"""

from itertools import accumulate, repeat
from math import tau

from .orders import Term
from .ring import RING_64, Vector, add
from .shares import Dealer, Transcript

SCALE = 2**30
# A sixteenth of the angle of 2^11, which the four squarings make up for.
UNIT = tau / 2**57

# A cosine and a sine.
Wave = tuple[float, float]


def taylor(q: float, divisors: tuple[int, ...]) -> float:
    total = 1.0
    for d in divisors:
        total = 1 - total * q * (1 / d)
    return total


def times(left: Wave, right: Wave) -> Wave:
    return left[0] * right[0] - left[1] * right[1], left[0] * right[1] + left[1] * right[0]


def waves(word: int, count: int) -> list[Wave]:
    t = (RING_64.signed(word) >> 11) * UNIT
    q = t * t
    first = taylor(q, (56, 30, 12, 2)), taylor(q, (72, 42, 20, 6)) * t
    for _ in range(4):
        first = times(first, first)
    return list(accumulate(repeat(first, count), times))


def weights(word: int, terms: tuple[Term, ...]) -> list[float]:
    """What multiplies each `u` and `v` of a value that opens `word`, before it is rounded."""
    return [
        each
        for (a, b), (cosine, sine) in zip(terms, waves(word, len(terms)), strict=True)
        for each in (a * cosine + b * sine, a * sine - b * cosine)
    ]


def series(dealer: Dealer, x: list[Vector], terms: tuple[Term, ...]) -> Transcript:
    parties, width = range(len(dealer.seeds)), 2 * len(terms)
    r = dealer.random(0, len(x[0]))
    exact = [each for word in add(*r) for wave in waves(word, len(terms)) for each in wave]
    dealt = dealer.worked_out(1, [round(SCALE * each) for each in exact])

    openings = [add(x[p], r[p]) for p in parties]
    rounded = [list(map(round, weights(word, terms))) for word in add(*openings)]

    def result(party: int, at: int) -> int:
        own = dealt[party][at * width : (at + 1) * width]
        return sum(share * weight for share, weight in zip(own, rounded[at], strict=True))

    results = [[result(p, at) for at in range(len(rounded))] for p in parties]
    return Transcript(dealt[-1], openings, results)
