"""Fixed-point numbers, shares, products, squares and divisions ("Computing on shares")."""

from collections.abc import Callable
from dataclasses import dataclass
from fractions import Fraction
from math import ceil

from .dtypes import Float
from .primitives import chacha20
from .refusal import require
from .ring import RING_64, Ring, Vector, add, matmul, multiply, negate, subtract


def to_fixed(values: list[Fraction], frac_bits: int, bound: Fraction) -> Vector:
    scale = 1 << frac_bits
    require(frac_bits <= 62 and ceil(bound * scale) < 2**62, "overflow")
    require(all(abs(x) <= bound for x in values), "beyond-bound")
    return [round(x * scale) for x in values]


def from_fixed(words: Vector, frac_bits: int, dtype: Float) -> list[int]:
    """The bits of the nearest floats."""
    require(frac_bits <= 62, "overflow")
    return [dtype.nearest(Fraction(RING_64.signed(word), 1 << frac_bits)) for word in words]


def check_parties(count: int) -> None:
    require(2 <= count <= 4, "parties")


def share(ring: Ring, secret: Vector, seeds: list[bytes]) -> list[Vector]:
    check_parties(1 + len(seeds))
    masks = [ring.mask(seed, len(secret)) for seed in seeds]
    return [add(secret, *masks), *map(negate, masks)]


def derive(seed: bytes, block: int) -> bytes:
    return chacha20(seed, 32, counter=block)


@dataclass(frozen=True)
class Dealer:
    """The randomness of one operation. Each method gives a share for every party."""

    ring: Ring
    seeds: list[bytes]
    operation: int

    def __post_init__(self) -> None:
        check_parties(len(self.seeds))

    def random(self, stream: int, count: int) -> list[Vector]:
        seeds = [derive(derive(seed, self.operation), stream) for seed in self.seeds]
        return [self.ring.mask(seed, count) for seed in seeds]

    def worked_out(self, stream: int, vector: Vector) -> list[Vector]:
        others = self.random(stream, len(vector))[:-1]
        return [*others, subtract(vector, add(*others))]

    def check_shares(self, shares: list[Vector], count: int) -> None:
        require([len(each) for each in shares] == [count] * len(self.seeds), "length")


@dataclass(frozen=True)
class Exchange:
    """What is sent in one round."""

    openings: list[Vector]
    correction: Vector


@dataclass(frozen=True)
class Transcript:
    correction: Vector
    openings: list[Vector]
    results: list[Vector]


def product(
    dealer: Dealer, x: list[Vector], y: list[Vector], rows: int, inner: int, columns: int
) -> Transcript:
    """The product of matrices, or elementwise if `inner` is 0."""

    def times(left: Vector, right: Vector) -> Vector:
        return matmul(left, right, rows, inner, columns) if inner else multiply(left, right)

    dealer.check_shares(x, rows * (inner or columns))
    dealer.check_shares(y, (inner or rows) * columns)
    return beaver(dealer, x, y, times)


def beaver(
    dealer: Dealer, x: list[Vector], y: list[Vector], times: Callable[[Vector, Vector], Vector]
) -> Transcript:
    """Beaver's product, for any bilinear `times`."""
    x_count, y_count = len(x[0]), len(y[0])
    parties = range(len(dealer.seeds))

    a, b = dealer.random(0, x_count), dealer.random(1, y_count)
    c = dealer.worked_out(2, times(add(*a), add(*b)))

    openings = [subtract(x[p], a[p]) + subtract(y[p], b[p]) for p in parties]
    opened = add(*openings)
    e, f = opened[:x_count], opened[x_count:]

    results = [
        add(c[p], times(e, add(b[p], f) if p == 0 else b[p]), times(a[p], f)) for p in parties
    ]
    return Transcript(c[-1], openings, results)


def square(dealer: Dealer, x: list[Vector]) -> Transcript:
    parties = range(len(dealer.seeds))
    a = dealer.random(0, len(x[0]))
    c = dealer.worked_out(2, [word**2 for word in add(*a)])

    openings = [subtract(x[p], a[p]) for p in parties]
    e = add(*openings)

    results = [add(c[p], multiply(e, add(a[p], a[p]))) for p in parties]
    results[0] = add(results[0], multiply(e, e))
    return Transcript(c[-1], openings, results)


def division(dealer: Dealer, x: list[Vector], divisor: int) -> Transcript:
    ring, count = dealer.ring, len(x[0])
    require(divisor != 0, "divisor")
    dealer.check_shares(x, count)
    parties = range(len(dealer.seeds))
    quarter = ring.modulus // 4

    r = dealer.random(0, count)
    readings = [each for word in add(*r) for each in (word % ring.modulus, ring.signed(word))]
    quotients = dealer.worked_out(1, [reading // divisor for reading in readings])

    openings = [add(x[p], r[p], [quarter if p == 0 else 0] * count) for p in parties]
    c = [word % ring.modulus for word in add(*openings)]

    # x + Q is under half the modulus, so c's top bit tells for which reading of r nothing wrapped.
    chosen = [2 * i if word > ring.largest else 2 * i + 1 for i, word in enumerate(c)]
    results = [[-quotients[p][at] for at in chosen] for p in parties]
    results[0] = add(results[0], [(word - quarter) // divisor for word in c])
    return Transcript(quotients[-1], openings, results)
