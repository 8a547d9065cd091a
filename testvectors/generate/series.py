"""`orders` and `joint`, for series."""

from itertools import count
from math import cos, fsum, hypot, sin, tau

from reference.orders import Series, Term
from reference.ring import RING_64, Vector, add, subtract
from reference.series import weights

from .draws import draw_integers
from .faults import padded, with_byte
from .orders import LARGEST, alone
from .shares import reconstruct
from .suite import Suite
from .wide_joint import Case

FACTOR = 2**40 - 1
TERM = Term(3, -5)
EXTREMES = tuple(Term(a, b) for a in (FACTOR, -FACTOR) for b in (FACTOR, -FACTOR))
# Each quarter turn, both sides of the half turn, and both sides of the bits that a wave drops.
ANGLES = [0, 1, -1, 2**62, -(2**62), 2**63 - 1, -(2**63), 2**11 - 1, 2**11, -(2**11), -(2**11) - 1]

# A comment, the flags, and an order.
VALID: list[tuple[str, str, Series]] = [
    ("no values", "Empty", Series(0, (TERM,))),
    ("one term and 2^32 - 1 values", "Limit", Series(LARGEST, (TERM,))),
    ("3 terms and a third of 2^32 - 1 values", "Limit", Series(LARGEST // 3, (TERM,) * 3)),
    ("32 terms and 2^27 - 1 values", "Limit", Series(2**27 - 1, (TERM,) * 32)),
    ("the largest and smallest factors", "Limit", Series(5, EXTREMES)),
    ("factors of 0", "Empty", Series(5, (Term(0, 0),))),
    ("factors of one byte and of two", "Varint", Series(5, (Term(63, -64), Term(64, -65)))),
]

GARBLED: list[tuple[str, str, Series]] = [
    ("no terms", "Empty Limit", Series(5, ())),
    ("no terms and no values", "Empty Limit", Series(0, ())),
    ("33 terms", "Limit", Series(5, (TERM,) * 33)),
    ("33 terms and no values", "Empty Limit", Series(0, (TERM,) * 33)),
    ("257 terms", "Wraparound", Series(5, (TERM,) * 257)),
    ("one term and 2^32 values", "Limit", Series(2**32, (TERM,))),
    ("2 terms and 2^31 values", "Limit", Series(2**31, (TERM,) * 2)),
    ("3 terms and a third of 2^32 + 2 values", "Limit", Series(LARGEST // 3 + 1, (TERM,) * 3)),
    ("32 terms and 2^27 values", "Limit", Series(2**27, (TERM,) * 32)),
    ("32 terms and 2^59 values", "Wraparound", Series(2**59, (TERM,) * 32)),
    *[
        (f"{name} = {text}", flags, Series(5, (term,)))
        for text, flags, factor in (
            ("2^40", "Limit", 2**40),
            ("-2^40", "Limit", -(2**40)),
            # Its magnitude does not fit an i64.
            ("-2^63", "Wraparound", -(2**63)),
            ("2^63", "Varint Wraparound", 2**63),
        )
        for name, term in (("a", Term(factor, 1)), ("b", Term(1, factor)))
    ],
    ("a factor of 2^40 in its last term", "Limit", Series(5, (*(TERM,) * 31, Term(0, 2**40)))),
]


def add_cases(suite: Suite) -> None:
    add_orders(suite)
    add_lengths(suite)
    add_extremes(suite)
    add_roundings(suite)


def add_orders(suite: Suite) -> None:
    for title, flags, order in VALID:
        comment = f"a series with {title}"
        output = suite.valid("orders", comment, f"Series {flags}", {"message": alone(order)})
        assert output["orders"] == [{"start": 0, "rounds": 1, "values": order.values}], comment

    sound = alone(Series(5, (TERM,)))
    for title, flags, data in (
        ("no list of terms", "Truncated", sound[:-3]),
        ("a term that has no b", "Truncated", sound[:-1]),
        ("a term fewer than announced", "Truncated", with_byte(sound, 5, 2)),
        ("a padded number of terms", "Varint", padded(sound, 5)),
        ("a padded factor", "Varint", padded(sound, 6)),
        *((title, flags, alone(order)) for title, flags, order in GARBLED),
    ):
        comment = f"a series with {title}"
        suite.invalid("orders", comment, f"Series {flags}", {"message": data}, "garbled")


def draw_terms(label: str, length: int, largest: int) -> tuple[Term, ...]:
    factors = draw_integers(f"{label} factors", 2 * length, -largest, largest)
    return tuple(map(Term, factors[::2], factors[1::2]))


def draw_angles(label: str, length: int) -> Vector:
    return draw_integers(f"{label} angles", length, -(2**63), 2**63 - 1)


def true_sum(word: int, terms: tuple[Term, ...]) -> float:
    angles = [tau * (k * word % 2**64 / 2**64) for k in range(1, len(terms) + 1)]
    return fsum(a * cos(at) + b * sin(at) for (a, b), at in zip(terms, angles, strict=True))


def add_joint(suite: Suite, case: Case, flags: str, terms: tuple[Term, ...], x: Vector) -> None:
    fields = case.fields(Series(len(x), terms), RING_64, case.split(RING_64, x, "x"))
    output = suite.valid("joint", case.comment, f"Series {flags}", fields)
    # Rounding a pair moves it by at most 0.71, and the other pair's length multiplies that. The
    # rest of the quarter covers the error of the waves.
    tolerance = 0.75 * sum(hypot(a, b) + 2**30 for a, b in terms)
    for word, result in zip(x, reconstruct(RING_64, output["results"]), strict=True):
        # The largest factors make the sum wrap.
        error = RING_64.signed(result - round(2**30 * true_sum(word, terms)))
        assert abs(error) <= tolerance, case.comment


def add_opening(suite: Suite, case: Case, flags: str, terms: tuple[Term, ...], c: Vector) -> None:
    """The parties take the waves of the opened words `c`, and never those of the values."""
    add_joint(suite, case, flags, terms, subtract(c, add(*case.masks(len(c)))))


def add_lengths(suite: Suite) -> None:
    for values, length, flags, parties, operation in (
        (0, 3, "Empty", 3, 2),
        (1, 1, "Parties", 2, 0),
        (7, 5, "BlockEdge Parties", 4, 100),
        (8, 4, "BlockEdge Parties", 2, 1),
        (9, 3, "BlockEdge Parties", 3, 17),
        (17, 12, "BlockEdge", 2, 40),
        # With one term, the order of the terms and the values in a stream would not show.
        (515, 2, "BlockEdge", 2, 3),
    ):
        case = Case(f"a series of {values} values and {length} terms", parties, operation)
        terms = draw_terms(case.comment, length, 2**28)
        add_joint(suite, case, flags, terms, draw_angles(case.comment, values))


def add_extremes(suite: Suite) -> None:
    for parties in (2, 3, 4):
        case = Case("a series of the angles at each edge", parties, 10 + parties)
        add_joint(suite, case, "Limit Parties", draw_terms(case.comment, 3, 2**30), ANGLES)

    # Only large factors and late terms bring the last bits of a wave into a result.
    case = Case("a series of 32 terms that opens words at each edge", 2, 20)
    add_opening(suite, case, "Limit Wraparound", draw_terms(case.comment, 32, FACTOR), ANGLES)
    case = Case("a series of 32 terms with the largest and smallest factors", 3, 21)
    add_joint(suite, case, "Limit Wraparound", EXTREMES * 8, draw_angles(case.comment, 9))

    case = Case("a series with factors of 0, 1 and -1", 4, 22)
    terms = Term(0, 0), Term(1, 0), Term(0, -1), Term(-1, 1), Term(0, 0)
    add_joint(suite, case, "Empty", terms, draw_angles(case.comment, 5))
    case = Case("a series of a lone cosine and a lone sine", 2, 23)
    lone = Term(2**32, 0), Term(0, 0), Term(0, -(2**32))
    add_joint(suite, case, "Empty", lone, draw_angles(case.comment, 5))


def tied_words(terms: tuple[Term, ...]) -> Vector:
    """Words with a weight at a tie: of each sign, above an even and an odd number, for u and v."""
    found: dict[tuple[bool, float, int], int] = {}
    attempts = count()
    while len(found) < 8:
        (word,) = draw_angles(f"tie {next(attempts)}", 1)
        for at, weight in enumerate(weights(word, terms)):
            if weight % 1 == 0.5:
                found.setdefault((weight < 0, weight % 2, at % 2), word)
    return list(found.values())


def add_roundings(suite: Suite) -> None:
    terms = draw_terms("roundings", 32, FACTOR)
    case = Case("a series whose weights are at ties", 2, 30)
    add_opening(suite, case, "Tie", terms, tied_words(terms))
