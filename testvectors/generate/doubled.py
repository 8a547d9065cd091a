"""`orders` and `joint`, for doubled products."""

from math import prod

from reference.orders import DoubledProduct
from reference.products import Product
from reference.ring import RING_128

from .faults import with_byte
from .nested import plain_product
from .orders import IMAGE, LARGEST, ONE, alone, convolution, elementwise, matrix
from .shares import reconstruct
from .suite import Suite
from .wide_joint import BATCH, GROUPED, SQUARES, STRETCHED, Case, factors
from .wide_orders import SCALARS

# A comment, the flags, a product, and the values of its result.
VALID: list[tuple[str, str, Product, int]] = [
    ("rank 0", "Shape", SCALARS, 1),
    ("2^32 - 1 values", "Shape Limit", elementwise((LARGEST,), (LARGEST,)), LARGEST),
    ("a batch of matrices", "Broadcast", matrix((7, 2, 3), (3, 5)), 70),
    (
        "a convolution",
        "Convolution",
        convolution((2, 4, 5, 5), (6, 2, 3, 3), (2, 1), ONE, groups=2),
        2 * 6 * 3 * 5,
    ),
]

GARBLED: list[tuple[str, str, Product]] = [
    ("sizes of 2 and 4", "Broadcast", elementwise((2,), (4,))),
    ("65 sizes in y", "Shape Limit", elementwise((), (1,) * 65)),
    ("inner sizes that differ", "Shape", matrix((2, 3), (2, 3))),
    ("2^32 values in x", "Shape Limit", matrix((2**16, 2**16), (2**16, 1))),
    ("a result of 2^32 values", "Shape Limit", matrix((2**16, 1), (1, 2**16))),
    ("a stride of 0", "Convolution Limit", convolution(IMAGE, ONE, strides=(1, 0))),
]

PRODUCTS: list[tuple[str, str, Product]] = [
    ("elementwise, of rank 0", "Shape", SCALARS),
    *[(f"{size} values", "BlockEdge", elementwise((size,), (size,))) for size in (7, 8, 9)],
    ("elementwise, with both stretched", "Broadcast", STRETCHED),
    ("square matrices", "Shape", SQUARES),
    ("a batch of matrices", "Broadcast", BATCH),
    ("matrices with a result of 513 values", "BlockEdge", matrix((19, 2), (2, 27))),
    ("matrices with an inner size of 0", "Empty", matrix((2, 0), (0, 1))),
    ("matrices with no rows", "Empty", matrix((0, 2), (2, 1))),
    ("a convolution of two images", "Convolution", convolution((2, 2, 2, 3), (3, 2, 2, 2))),
    ("a convolution with padding and groups", "Convolution", GROUPED),
]


def add_cases(suite: Suite) -> None:
    add_orders(suite)
    add_products(suite)
    add_other_parties(suite)


def add_orders(suite: Suite) -> None:
    for title, flags, product, values in VALID:
        comment, fields = f"a doubled product: {title}", {"message": alone(DoubledProduct(product))}
        output = suite.valid("orders", comment, f"Doubled {flags}", fields)
        assert output["orders"] == [{"start": 0, "rounds": 1, "values": values}], comment

    sound = alone(DoubledProduct(SCALARS))
    for title, flags, data in (
        ("no shape of y", "Truncated", sound[:-1]),
        ("the option of a wide product's owner", "Extended", sound + b"\0"),
        ("product 3", "Choice Limit", with_byte(sound, 4, 3)),
        *((title, flags, alone(DoubledProduct(product))) for title, flags, product in GARBLED),
    ):
        comment = f"a doubled product: {title}"
        suite.invalid("orders", comment, f"Doubled {flags}", {"message": data}, "garbled")


def add_products(suite: Suite) -> None:
    for at, (title, flags, product) in enumerate(PRODUCTS):
        case = Case(f"a doubled product: {title}", 2, 9 * at)
        x, y = factors("x", prod(product.x), 0), factors("y", prod(product.y), at % 4)
        shares = case.split(RING_128, x, "x"), case.split(RING_128, y, "y")
        fields = case.fields(DoubledProduct(product), RING_128, *shares)
        output = suite.valid("joint", case.comment, f"Doubled {flags}", fields)
        expected = [RING_128.signed(2 * value) for value in plain_product(product, x, y)]
        assert reconstruct(RING_128, output["results"]) == expected, case.comment


def add_other_parties(suite: Suite) -> None:
    for parties in (3, 4):
        case = Case("a doubled product", parties, 0)
        zeros = [[0]] * parties
        fields = case.fields(DoubledProduct(SCALARS), RING_128, zeros, zeros)
        suite.invalid("joint", case.comment, "Doubled Parties", fields, "garbled")
