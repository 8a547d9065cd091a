"""A division on shares is wrong by under one unit. On integers, so for every ring and divisor."""

from collections.abc import Iterator

import z3

from .theorem import Term, Theorem, cases, expect, numbers


def opened(x: Term, r: Term, quarter: Term) -> Term:
    """`x + Q + r` modulo 4Q. The sum is under 8Q."""
    total = x + quarter + r
    return z3.If(total >= 4 * quarter, total - 4 * quarter, total)


def chosen_mask(c: Term, r: Term, quarter: Term) -> Term:
    """`r` as unsigned if the top bit of `c` is set, and else as signed."""
    return z3.If(z3.Or(c >= 2 * quarter, r < 2 * quarter), r, r - 4 * quarter)


def result(c: Term, r: Term, quarter: Term, divisor: Term) -> Term:
    """The sum of all parties' results. For a positive divisor, z3's division rounds down."""
    return (c - quarter) / divisor - chosen_mask(c, r, quarter) / divisor


def theorems() -> Iterator[Theorem]:
    x, r, quarter, divisor = z3.Ints("x r Q D")
    c = opened(x, r, quarter)
    yield Theorem(
        "c - Q is x plus the chosen reading of r, with no wrap",
        [-quarter < x, x < quarter, r >= 0, r < 4 * quarter],
        c - quarter == x + chosen_mask(c, r, quarter),
    )
    # Each floor is given by its quotient and remainder.
    high, low, high_rest, low_rest = z3.Ints("high low high_rest low_rest")
    yield Theorem(
        "floor((x + r) / D) - floor(r / D) is within under 1 of x / D",
        [
            *(z3.And(rest >= 0, rest < divisor) for rest in (high_rest, low_rest)),
            x + r == high * divisor + high_rest,
            r == low * divisor + low_rest,
        ],
        z3.Abs((high - low) * divisor - x) < divisor,
    )


def compare_with_vectors() -> int:
    compared = 0
    for case in (case for case in cases("division") if "output" in case):
        bits, output = case["input"]["ring"], case["output"]
        modulus, (divisor,) = 1 << bits, numbers(case["input"]["divisor"], 64)
        columns = (
            zip(*(numbers(share, bits) for share in shares), strict=True)
            for shares in (case["input"]["x"], output["openings"], output["results"])
        )
        for shares in zip(*columns, strict=True):
            x, c, found = (sum(words) % modulus for words in shares)
            r = (c - x - modulus // 4) % modulus
            model = result(*map(z3.IntVal, (c, r, modulus // 4, divisor)))
            expect(z3.simplify(model).as_long() % modulus == found, case)
            compared += 1
    return compared
