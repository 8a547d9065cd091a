"""Widening, narrowing and products modulo 2^128 ("Wide products").

`widen`, `narrow`, `wide_product` and `doubled_product` take and give words, two for each wide
value.
"""

from dataclasses import replace

from .comparison import public
from .orders import Owner, WideProduct
from .products import Product
from .refusal import require
from .ring import RING_64, RING_128, Vector, add, subtract
from .shares import Dealer, Transcript, beaver

QUARTER = 2**62


def from_words(words: Vector) -> Vector:
    """Unsigned wide values."""
    return RING_128.unpack(RING_64.pack(words))


def to_words(values: Vector) -> Vector:
    return RING_64.unpack(RING_128.pack(values))


def in_words(wide: Transcript) -> Transcript:
    return Transcript(
        to_words(wide.correction),
        list(map(to_words, wide.openings)),
        list(map(to_words, wide.results)),
    )


def widen(dealer: Dealer, x: list[Vector]) -> Transcript:
    count, parties = len(x[0]), range(len(dealer.seeds))
    r = dealer.random(0, count)
    # These are two words that each add up by themselves, and not one wide value.
    carries = dealer.worked_out(
        1, [each >> 64 for total in add(*r) for each in (total, total + 2**63)]
    )

    openings = [add(x[p], r[p], [public(p, QUARTER)] * count) for p in parties]
    c = [word % 2**64 for word in add(*openings)]

    def result(party: int, at: int) -> int:
        k = carries[party][2 * at if c[at] >> 63 else 2 * at + 1]
        return public(party, c[at] - QUARTER) - r[party][at] + k * 2**64

    results = [to_words([result(p, at) for at in range(count)]) for p in parties]
    return Transcript(carries[-1], openings, results)


def narrow(dealer: Dealer, words: list[Vector], shift: int) -> Transcript:
    z, unit = list(map(from_words, words)), 1 << shift
    count, parties = len(z[0]), range(len(dealer.seeds))
    r = [[word % unit for word in own] for own in dealer.random(0, count)]
    k = dealer.worked_out(1, [total // unit for total in add(*r)])

    v = [[value % 2**128 for value in add(z[p], r[p])] for p in parties]
    rests = [[value % unit for value in own] for own in v]
    t = add(*rests)

    results = [
        [v[p][at] // unit - k[p][at] + public(p, t[at] // unit) for at in range(count)]
        for p in parties
    ]
    # The first party sends nothing, since only it gets the sum.
    return Transcript(k[-1], [[], *rests[1:]], results)


def wide_product(
    dealer: Dealer, order: WideProduct, x: list[Vector], y: list[Vector]
) -> Transcript:
    dealer = replace(dealer, ring=RING_128)
    x, y = list(map(from_words, x)), list(map(from_words, y))
    if order.owner:
        wide = owned_product(dealer, order.product, order.owner, x, y)
    else:
        wide = beaver(dealer, x, y, order.product.times)
    return in_words(wide)


def owned_product(
    dealer: Dealer, product: Product, owner: Owner, x: list[Vector], y: list[Vector]
) -> Transcript:
    """The letters are those of the specification, where `y` is the owner's."""
    parties = range(len(dealer.seeds))
    require(owner.party in parties, "garbled")
    shared, owned = (x, y[owner.party]) if owner.operand else (y, x[owner.party])

    def times(of_shared: Vector, of_owned: Vector) -> Vector:
        if owner.operand:
            return product.times(of_shared, of_owned)
        return product.times(of_owned, of_shared)

    b = dealer.random(owner.operand, len(owned))[owner.party]
    a = dealer.random(1 - owner.operand, len(shared[0]))
    a[owner.party] = [0] * len(shared[0])
    c = dealer.worked_out(2, times(add(*a), b))

    masked = [subtract(shared[p], a[p]) for p in parties]
    e, f = add(*masked), subtract(owned, b)

    openings = [f if p == owner.party else masked[p] for p in parties]
    results = [add(c[p], times(e, owned) if p == owner.party else times(a[p], f)) for p in parties]
    return Transcript(c[-1], openings, results)


def doubled_product(
    dealer: Dealer, product: Product, x: list[Vector], y: list[Vector]
) -> Transcript:
    require(len(dealer.seeds) == 2, "garbled")
    dealer, parties = replace(dealer, ring=RING_128), range(2)
    x, y = list(map(from_words, x)), list(map(from_words, y))

    a, b = dealer.random(0, len(x[0])), dealer.random(1, len(y[0]))
    half = product.times(subtract(a[0], a[1]), subtract(b[1], b[0]))
    c = dealer.worked_out(2, add(half, half))

    openings = [subtract(x[p], a[p]) + subtract(y[p], b[p]) for p in parties]
    opened = add(*openings)
    e, f = opened[: len(x[0])], opened[len(x[0]) :]

    results = [add(c[p], product.times(add(e, a[p], a[p]), add(f, b[p], b[p]))) for p in parties]
    return in_words(Transcript(c[-1], openings, results))
