"""`joint`."""

from fractions import Fraction
from math import prod

from reference.orders import Comparison, Division, Order, Square, count_rounds
from reference.products import Product
from reference.ring import RING_64, Vector

from .draws import draw_integers, draw_seeds
from .nested import plain_product
from .orders import ONE, alone, convolution, elementwise, matrix
from .shares import edge_words, reconstruct, split
from .suite import Suite

PRODUCTS: list[tuple[str, str, Product]] = [
    ("elementwise, of one shape", "BlockEdge", elementwise((3, 3), (3, 3))),
    ("elementwise, of rank 0", "Shape", elementwise((), ())),
    ("elementwise, with y of rank 0", "Broadcast", elementwise((2, 3), ())),
    ("elementwise, with x of a lower rank", "Broadcast", elementwise((3,), (2, 3))),
    ("elementwise, with both stretched", "Broadcast", elementwise((2, 1, 3), (4, 1))),
    ("elementwise, with no result", "Broadcast Empty", elementwise((2, 1), (0,))),
    ("two matrices", "Shape", matrix((2, 3), (3, 4))),
    ("a batch of matrices times one", "Broadcast", matrix((2, 2, 3), (3, 2))),
    ("one matrix times a batch", "Broadcast", matrix((2, 3), (2, 3, 2))),
    ("batches that are both stretched", "Broadcast", matrix((2, 1, 2, 3), (3, 3, 2))),
    ("matrices with an inner size of 0", "Empty", matrix((2, 0), (0, 3))),
    ("matrices with no rows", "Empty", matrix((0, 2), (2, 3))),
    ("a convolution of two images", "Convolution", convolution((2, 2, 3, 4), (3, 2, 2, 3))),
    (
        "strides that leave a rest",
        "Convolution",
        convolution((1, 1, 5, 7), (1, 1, 2, 2), strides=(2, 3)),
    ),
    (
        "four different paddings",
        "Convolution",
        convolution((1, 1, 2, 3), (1, 1, 2, 2), paddings=(1, 0, 2, 3)),
    ),
    ("dilations", "Convolution", convolution((1, 1, 6, 5), (1, 1, 2, 2), dilations=(3, 2))),
    ("two groups", "Convolution", convolution((2, 4, 2, 2), (6, 2, 1, 2), groups=2)),
    (
        "a group for each channel",
        "Convolution",
        convolution((1, 3, 2, 2), (3, 1, 3, 3), paddings=ONE, groups=3),
    ),
    (
        "strides, paddings, dilations and groups",
        "Convolution",
        convolution((1, 4, 4, 5), (4, 2, 3, 2), (2, 1), (2, 1, 1, 0), (2, 3), 2),
    ),
    ("a batch of no images", "Convolution Empty", convolution((0, 1, 2, 2), (1, 1, 2, 2))),
]


def add_cases(suite: Suite) -> None:
    add_products(suite)
    add_squares(suite)
    add_divisions(suite)
    add_comparisons(suite)


def results(
    suite: Suite,
    comment: str,
    flags: str,
    order: Order,
    parties: int,
    operation: int,
    x: Vector,
    y: Vector | None = None,
) -> Vector:
    """Adds a case, and returns the sum of its results."""
    comment = f"{comment}, among {parties} parties"
    fields = {
        "orders": alone(order),
        "seeds": draw_seeds(comment, parties),
        "operation": operation,
        "x": split(RING_64, x, parties, "x"),
        "y": None if y is None else split(RING_64, y, parties, "y"),
    }
    output = suite.valid("joint", comment, flags, fields)
    assert len(output["rounds"]) == count_rounds(order), comment
    return reconstruct(RING_64, output["results"])


def add_products(suite: Suite) -> None:
    for index, (comment, flags, order) in enumerate(PRODUCTS):
        x = edge_words(RING_64, prod(order.x), "x")[::-1]
        y = draw_integers("y", prod(order.y), -(2**63), 2**63 - 1)
        found = results(suite, comment, flags, order, 2 + index % 3, 5 * index, x, y)
        assert found == list(map(RING_64.signed, plain_product(order, x, y))), comment


def add_squares(suite: Suite) -> None:
    for count, flags, parties, operation in (
        (9, "BlockEdge Wraparound", 2, 0),
        (5, "Parties Wraparound", 3, 1),
        (6, "Parties Wraparound", 4, 100),
        (0, "Empty", 2, 2),
    ):
        x, comment = edge_words(RING_64, count, "x"), f"{count} squares"
        found = results(suite, comment, flags, Square(count), parties, operation, x)
        assert found == [RING_64.signed(value**2) for value in x], comment


def add_divisions(suite: Suite) -> None:
    largest = 2**62 - 1
    edges = [0, 1, -1, largest, -largest, *draw_integers("dividends", 7, -largest, largest)]
    for divisor, x, parties, operation in (
        (2**16, edges, 2, 0),
        (3, edges, 3, 1),
        (1, edges, 4, 100),
        (2**64 - 1, edges, 2, 2),
        (2, [], 2, 3),
    ):
        comment, flags = f"{len(x)} values by {divisor}", "Limit Parties" if x else "Empty"
        found = results(suite, comment, flags, Division(len(x), divisor), parties, operation, x)
        for value, result in zip(x, found, strict=True):
            assert abs(result - Fraction(value, divisor)) < 1, comment


def comparison_edges(digits: int) -> Vector:
    """With each power of 4, `c` and `r` begin to differ at another digit."""
    magnitudes = [4**digits - 1, *(4**digit for digit in range(digits))]
    drawn = draw_integers(f"compared {digits}", 6, 1 - 4**digits, 4**digits - 1)
    return [0, *(sign * each for each in magnitudes for sign in (1, -1)), *drawn]


def add_comparisons(suite: Suite) -> None:
    def compare(flags: str, digits: int, relu: bool, parties: int, at: int, x: Vector) -> None:
        assert all(abs(value) < 4**digits for value in x)
        comment = f"the {'ReLU' if relu else 'sign'} of {len(x)} values with m = {digits}"
        found = results(suite, comment, flags, Comparison(len(x), digits, relu), parties, at, x)
        assert found == [max(value, 0) if relu else int(value < 0) for value in x], comment

    for digits, sign_parties, relu_parties in (
        (1, 2, 4),
        (2, 3, 2),
        (3, 4, 3),
        (5, 2, 4),
        (9, 3, 2),
    ):
        x = list(range(1 - 4**digits, 4**digits)) if digits < 3 else comparison_edges(digits)
        compare("Plane Limit Parties", digits, False, sign_parties, digits - 1, x)
        compare("Plane Limit Parties", digits, True, relu_parties, 101 - digits, x)
    compare("Plane Limit Extreme", 31, True, 2, 7, comparison_edges(31))
    compare("Plane Empty", 1, False, 2, 0, [])
    compare("Plane Empty", 5, True, 3, 1, [])
    # Only with several pairs and groups does their order in a stream show.
    x = [*(comparison_edges(5) + draw_integers("two groups", 512, -1023, 1023))[:512], -1]
    compare("Plane", 5, True, 2, 3, x)
