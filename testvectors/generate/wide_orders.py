"""`orders`, for widening, narrowing and wide products."""

from reference.orders import Narrowing, Order, Owner, Widening, WideProduct

from .faults import padded, with_byte
from .orders import IMAGE, LARGEST, ONE, alone, convolution, elementwise, matrix, orders_bytes
from .suite import Suite

X, Y = 0, 1
SCALARS = elementwise((), ())

# A comment, the flags, an order, and the values of its result.
VALID: list[tuple[str, str, Order, int]] = [
    ("a widening of no values", "Empty", Widening(0), 0),
    ("a widening of 2^32 - 1 values", "Limit", Widening(LARGEST), LARGEST),
    ("a narrowing of no values by 1 bit", "Empty Limit", Narrowing(0, 1), 0),
    ("the largest narrowing", "Limit", Narrowing(LARGEST, 62), LARGEST),
    (
        "a wide product of 2^32 - 1 values",
        "Shape Limit",
        WideProduct(elementwise((LARGEST,), (LARGEST,))),
        LARGEST,
    ),
    (
        "wide matrices, and party 0 owns x",
        "Owner Broadcast",
        WideProduct(matrix((7, 2, 3), (3, 5)), Owner(X, 0)),
        70,
    ),
    (
        "a wide convolution, and party 3 owns y",
        "Owner Convolution Limit",
        WideProduct(convolution((2, 4, 5, 5), (6, 2, 3, 3), (2, 1), ONE, groups=2), Owner(Y, 3)),
        2 * 6 * 3 * 5,
    ),
]

GARBLED: list[tuple[str, str, Order]] = [
    ("a widening of 2^32 values", "Limit", Widening(2**32)),
    ("a narrowing of 2^32 values", "Limit", Narrowing(2**32, 1)),
    *[
        (f"a narrowing with s = {shift}", flags, Narrowing(1, shift))
        for shift, flags in ((0, "Limit"), (63, "Limit"), (257, "Wraparound"))
    ],
    ("party 4 as the owner", "Owner Limit", WideProduct(SCALARS, Owner(X, 4))),
    ("party 256 as the owner", "Owner Wraparound", WideProduct(SCALARS, Owner(Y, 256))),
    ("an owner of neither x nor y", "Owner Choice", WideProduct(SCALARS, Owner(2, 0))),
    ("wide sizes of 2 and 4", "Broadcast", WideProduct(elementwise((2,), (4,)))),
    ("a wide result of 2^32 values", "Shape Limit", WideProduct(matrix((2**16, 1), (1, 2**16)))),
    (
        "a wide convolution with a stride of 0",
        "Convolution Limit",
        WideProduct(convolution(IMAGE, ONE, strides=(1, 0)), Owner(Y, 1)),
    ),
]


def add_cases(suite: Suite) -> None:
    for comment, flags, order, values in VALID:
        output = suite.valid("orders", comment, f"Wide {flags}", {"message": alone(order)})
        assert output["orders"] == [{"start": 0, "rounds": 1, "values": values}], comment
    owners = [None, *(Owner(operand, party) for operand in (X, Y) for party in range(4))]
    every = orders_bytes(*enumerate(WideProduct(SCALARS, owner) for owner in owners))
    output = suite.valid("orders", "every owner, and none", "Wide Owner", {"message": every})
    assert output["orders"] == [{"start": at, "rounds": 1, "values": 1} for at in range(9)]

    owned = alone(WideProduct(SCALARS, Owner(Y, 1)))
    for comment, flags, data in (
        ("a narrowing without s", "Truncated", alone(Narrowing(5, 3))[:-1]),
        ("a padded s", "Varint", padded(alone(Narrowing(5, 3)), 5)),
        ("a wide product without its option", "Truncated", alone(WideProduct(SCALARS))[:-1]),
        ("an owner without a party", "Owner Truncated", owned[:-1]),
        ("an option of 2 for the owner", "Owner Choice", with_byte(owned, -3, 2)),
        ("a padded party", "Owner Varint", padded(owned, len(owned) - 1)),
        *((comment, flags, alone(order)) for comment, flags, order in GARBLED),
    ):
        suite.invalid("orders", comment, f"Wide {flags}", {"message": data}, "garbled")
