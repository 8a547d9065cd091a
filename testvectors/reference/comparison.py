"""The sign and the ReLU of shares ("Comparison"). Lists of shares are in the parties' order."""

from typing import NamedTuple

from .planes import GROUP, Plane, Planes, combine, plane_of
from .ring import Vector, add
from .shares import Dealer, Exchange


class Span(NamedTuple):
    """A party's shares of `c < r` and of `c = r`, over some neighbouring digits."""

    less: Plane
    equal: Plane


def public(party: int, term: int) -> int:
    """The specification's `[t]`."""
    return term if party == 0 else 0


def digit_planes(r: Vector, digits: int) -> list[Plane]:
    pairs = [(plane_of(r, 2 * digit), plane_of(r, 2 * digit + 1)) for digit in range(digits)]
    return [*(each for r0, r1 in pairs for each in (r0, r1, r0 & r1)), plane_of(r, 2 * digits)]


def digit_span(party: int, dealt: list[Plane], c: Vector, digit: int) -> Span:
    r0, r1, r2 = dealt[3 * digit : 3 * digit + 3]
    # `~` also sets the bits of the values that do not exist, as their `c` of 0 asks.
    n0, n1 = ~plane_of(c, 2 * digit), ~plane_of(c, 2 * digit + 1)
    tied = r2 ^ (n1 & r0)
    return Span((n1 & r1) ^ (n0 & tied), tied ^ (n0 & (r1 ^ public(party, n1))))


def merge(planes: Planes, level: int, spans: list[list[Span]]) -> tuple[Exchange, list[list[Span]]]:
    pairs = range(len(spans[0]) // 2)
    masks = planes.random(4 + 2 * level, 3 * len(pairs))
    plain = combine(masks)
    products = planes.worked_out(
        5 + 2 * level, [plain[3 * pair] & plain[3 * pair + i] for pair in pairs for i in (1, 2)]
    )

    def opening(party: int) -> list[Plane]:
        own = spans[party]
        bits = [each for pair in pairs for each in (own[2 * pair + 1].equal, *own[2 * pair])]
        return combine([bits, masks[party]])

    openings = [opening(party) for party in range(len(spans))]
    opened = combine(openings)

    def merged(party: int, pair: int) -> Span:
        a, e = masks[party][3 * pair : 3 * pair + 3], opened[3 * pair : 3 * pair + 3]
        p = products[party][2 * pair : 2 * pair + 2]
        g1, g2 = (p[i - 1] ^ (e[0] & (a[i] ^ public(party, e[i]))) ^ (a[0] & e[i]) for i in (1, 2))
        return Span(spans[party][2 * pair + 1].less ^ g1, g2)

    exchange = Exchange(list(map(planes.words, openings)), planes.words(products[-1]))
    return exchange, [
        [merged(party, pair) for pair in pairs] + own[2 * len(pairs) :]
        for party, own in enumerate(spans)
    ]


def compare(
    dealer: Dealer, x: list[Vector], digits: int, relu: bool
) -> tuple[list[Exchange], list[Vector]]:
    """The rounds, and the shares of the result."""
    count, parties = len(x[0]), range(len(dealer.seeds))
    planes = Planes(dealer, groups=(count + GROUP - 1) // GROUP)

    r = dealer.random(0, count)
    dealt = planes.worked_out(1, digit_planes(add(*r), digits))
    rounds = [Exchange([add(x[p], r[p]) for p in parties], planes.words(dealt[-1]))]
    c = add(*rounds[0].openings)
    spans = [[digit_span(p, dealt[p], c, digit) for digit in range(digits)] for p in parties]

    while len(spans[0]) > 1:
        exchange, spans = merge(planes, len(rounds) - 1, spans)
        rounds.append(exchange)

    flips, top = planes.random(2, 1), plane_of(c, 2 * digits)
    openings = [[spans[p][0].less ^ dealt[p][-1] ^ public(p, top) ^ flips[p][0]] for p in parties]
    (flip,), (t,) = combine(flips), combine(openings)
    factors = [(1, mask) if relu else (1,) for mask in add(*r)]
    words = dealer.worked_out(
        3, [(flip >> at & 1) * factor for at in range(count) for factor in factors[at]]
    )
    rounds.append(Exchange(list(map(planes.words, openings)), words[-1]))

    def result(party: int, at: int) -> int:
        if not relu:
            return public(party, 1) - words[party][at] if t >> at & 1 else words[party][at]
        u = c[at] * words[party][2 * at] - words[party][2 * at + 1]
        return u if t >> at & 1 else public(party, c[at]) - r[party][at] - u

    return rounds, [[result(p, at) for at in range(count)] for p in parties]
