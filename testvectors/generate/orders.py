"""`orders`."""

from collections.abc import Sequence

from reference.orders import (
    Comparison,
    Division,
    DoubledProduct,
    Narrowing,
    Order,
    Series,
    Square,
    Term,
    Widening,
    WideProduct,
)
from reference.products import Convolution, Elementwise, Matrix, Product, Shape
from reference.wire import list_of, message, u8, varint

from .faults import framing_faults, padded, with_byte
from .suite import Suite

LARGEST = 2**32 - 1
STEP = 2**30  # the first stride, padding, dilation or number of groups that is too large
ONE = (1, 1, 1, 1)
IMAGE = (1, 1, 3, 3)


def shape_bytes(shape: Sequence[int]) -> bytes:
    return list_of([varint(size) for size in shape])


def factor_bytes(factor: int) -> bytes:
    return varint(2 * factor if factor >= 0 else -2 * factor - 1)


def order_bytes(order: Order) -> bytes:
    if isinstance(order, Square):
        return u8(1) + varint(order.values)
    if isinstance(order, Division):
        return u8(2) + varint(order.values) + varint(order.divisor)
    if isinstance(order, Comparison):
        return u8(3) + varint(order.values) + varint(order.digits) + u8(order.relu)
    if isinstance(order, Widening):
        return u8(4) + varint(order.values)
    if isinstance(order, Narrowing):
        return u8(5) + varint(order.values) + varint(order.shift)
    if isinstance(order, WideProduct):
        owner = order.owner
        option = u8(1) + u8(owner.operand) + varint(owner.party) if owner else u8(0)
        return u8(6) + product_bytes(order.product) + option
    if isinstance(order, Series):
        terms = [factor_bytes(a) + factor_bytes(b) for a, b in order.terms]
        return u8(7) + varint(order.values) + list_of(terms)
    if isinstance(order, DoubledProduct):
        return u8(8) + product_bytes(order.product)
    return u8(0) + product_bytes(order)


def product_bytes(order: Product) -> bytes:
    kind = order.kind
    if isinstance(kind, Convolution):
        numbers = (*kind.strides, *kind.paddings, *kind.dilations, kind.groups)
        fields = u8(2) + b"".join(map(varint, numbers))
    else:
        fields = u8(isinstance(kind, Matrix))
    return fields + shape_bytes(order.x) + shape_bytes(order.y)


def orders_bytes(*orders: tuple[int, Order]) -> bytes:
    return message(list_of([varint(start) + order_bytes(order) for start, order in orders]))


def alone(order: Order) -> bytes:
    return orders_bytes((0, order))


def elementwise(x: Shape, y: Shape) -> Product:
    return Product(Elementwise(), x, y)


def matrix(x: Shape, y: Shape) -> Product:
    return Product(Matrix(), x, y)


def convolution(
    x: Shape,
    y: Shape,
    strides: Shape = (1, 1),
    paddings: Shape = (0, 0, 0, 0),
    dilations: Shape = (1, 1),
    groups: int = 1,
) -> Product:
    return Product(Convolution(strides, paddings, dilations, groups), x, y)


def only(at: int, number: int, others: int, count: int) -> Shape:
    return tuple(number if index == at else others for index in range(count))


AXES = list(enumerate(("height", "width")))
SIDES = list(enumerate(("top", "left", "bottom", "right")))

# A comment, the flags, an order of one round, and the values of its result.
VALID: list[tuple[str, str, Order, int]] = [
    ("two tensors of rank 0", "Shape", elementwise((), ()), 1),
    ("each operand is stretched", "Broadcast", elementwise((5, 1, 3), (2, 1)), 30),
    ("a size of 1 is stretched to 0", "Broadcast Empty", elementwise((3, 1), (0,)), 0),
    ("shapes of 64 sizes", "Shape Limit", elementwise((1,) * 63 + (2,), (3,) + (1,) * 63), 6),
    ("operands of 2^32 - 1 values", "Shape Limit", elementwise((LARGEST,), (LARGEST,)), LARGEST),
    ("a result of 2^32 - 1 values", "Shape Limit", elementwise((65_535, 1), (65_537,)), LARGEST),
    ("a 0 beside 2^32 - 1", "Shape Empty Limit", elementwise((0, LARGEST), ()), 0),
    ("two matrices", "Shape", matrix((2, 3), (3, 5)), 10),
    ("batches of matrices", "Broadcast", matrix((7, 1, 2, 3), (4, 3, 5)), 280),
    ("matrices with an inner size of 0", "Empty", matrix((2, 0), (0, 3)), 6),
    (
        "a convolution whose numbers all differ",
        "Convolution",
        convolution((2, 6, 20, 31), (9, 2, 3, 4), (2, 5), (1, 7, 8, 11), (4, 6), 3),
        2 * 9 * 11 * 7,
    ),
    (
        "a filter that just fits with its dilation and the padding",
        "Convolution Limit",
        convolution((1, 1, 2, 4), IMAGE, paddings=(1, 3, 2, 0), dilations=(2, 3)),
        1,
    ),
    (
        "the largest strides, paddings and dilations",
        "Convolution Limit",
        convolution(ONE, (1, 1, 2, 2), (STEP - 1,) * 2, (STEP - 1,) * 4, (STEP - 1,) * 2),
        4,
    ),
    (
        "the most groups",
        "Convolution Limit",
        convolution((1, STEP - 1, 1, 1), (STEP - 1, 1, 1, 1), groups=STEP - 1),
        STEP - 1,
    ),
    ("a batch of no images", "Convolution Empty", convolution((0, 1, 3, 3), ONE), 0),
    ("no channels", "Convolution Empty", convolution((1, 0, 3, 3), (2, 0, 1, 1)), 18),
    ("no outputs", "Convolution Empty", convolution(IMAGE, (0, 1, 1, 1)), 0),
    (
        "an image that is only padding",
        "Convolution Empty",
        convolution((1, 1, 0, 0), ONE, paddings=ONE),
        4,
    ),
    ("a square of no values", "Empty", Square(0), 0),
    ("a square of 2^32 - 1 values", "Limit", Square(LARGEST), LARGEST),
    ("a division by 1", "Limit", Division(128, 1), 128),
    ("the largest division", "Limit Varint", Division(LARGEST, 2**64 - 1), LARGEST),
]

GARBLED: list[tuple[str, str, Order]] = [
    ("a square of 2^32 values", "Limit", Square(2**32)),
    ("a division of 2^32 values", "Limit", Division(2**32, 2)),
    ("a comparison of 2^32 values", "Limit", Comparison(2**32, 1, relu=False)),
    ("a square of 2^64 values", "Varint Wraparound", Square(2**64)),
    ("a division by 2^64 + 1", "Varint Wraparound", Division(1, 2**64 + 1)),
    *[
        (f"a comparison with m = {digits}", flags, Comparison(1, digits, relu=True))
        for digits, flags in ((0, "Limit"), (32, "Limit"), (257, "Wraparound"))
    ],
    ("65 sizes in x", "Shape Limit", elementwise((1,) * 65, ())),
    ("65 sizes in y", "Shape Limit", elementwise((), (1,) * 65)),
    ("2^32 values in x", "Shape Limit", matrix((2**16, 2**16), (2**16, 1))),
    ("2^32 values in y", "Shape Limit", matrix((1, 2**16), (2**16, 2**16))),
    ("2^64 values in x", "Shape Wraparound", convolution((1, 1, 2**32, 2**32), ONE, (2**29,) * 2)),
    ("2^32 values in x but for a 0", "Shape Empty", matrix((0, 2**16, 2**16), (2**16, 1))),
    ("an elementwise result of 2^32 values", "Shape Limit", elementwise((2**16, 1), (2**16,))),
    ("a result of 2^32 values but for a 0", "Shape Empty", elementwise((0, 2**16, 1), (2**16,))),
    ("a matrix result of 2^32 values", "Shape Limit", matrix((2**16, 1), (1, 2**16))),
    (
        "a convolution's result of 2^32 values",
        "Shape Limit",
        convolution((2**16, 1, 1, 1), (2**16, 1, 1, 1)),
    ),
    (
        "a convolution's result of 2^64 values",
        "Shape Wraparound",
        convolution(ONE, (16, 1, 1, 1), paddings=(STEP - 1, STEP - 1, 0, 0)),
    ),
    ("sizes of 2 and 4", "Broadcast", elementwise((2,), (4,))),
    ("sizes of 0 and 2", "Broadcast Empty", elementwise((0,), (2,))),
    ("shapes that agree only from the left", "Broadcast", elementwise((2, 3), (2,))),
    ("as many values in another shape", "Broadcast", elementwise((2, 3), (3, 2))),
    ("a vector times a matrix", "Shape", matrix((3,), (3, 2))),
    ("a matrix times a vector", "Shape", matrix((2, 3), (3,))),
    ("a matrix product of rank 0", "Shape", matrix((), (1, 1))),
    ("inner sizes that differ", "Shape", matrix((2, 3), (2, 3))),
    ("an inner size of 1 is not stretched", "Broadcast", matrix((2, 1), (3, 2))),
    ("batches of 2 and 3 matrices", "Broadcast", matrix((2, 1, 1), (3, 1, 1))),
    *[
        (f"{name} of rank {len(shape)}", "Convolution Shape", convolution(*operands))
        for shape in (ONE[1:], (1, *ONE))
        for name, operands in (("an image", (shape, ONE)), ("a filter", (ONE, shape)))
    ],
    *[
        (f"a {what} of {number} in {name}", "Convolution Limit", order)
        for number in (0, STEP)
        for axis, name in AXES
        for what, order in (
            ("stride", convolution(IMAGE, ONE, strides=only(axis, number, 1, 2))),
            ("dilation", convolution(IMAGE, ONE, dilations=only(axis, number, 1, 2))),
        )
    ],
    *[
        (
            f"a padding of 2^30 at the {name}",
            "Convolution Limit",
            convolution(ONE, ONE, paddings=only(side, STEP, 0, 4)),
        )
        for side, name in SIDES
    ],
    # With any channels or outputs, the rules about those would be broken too.
    ("no groups", "Convolution Limit", convolution((1, 0, 1, 1), (0, 1, 1, 1), groups=0)),
    (
        "2^30 groups",
        "Convolution Limit",
        convolution((1, STEP, 1, 1), (STEP, 1, 1, 1), groups=STEP),
    ),
    ("a channel too many", "Convolution", convolution((1, 5, 1, 1), (2, 2, 1, 1), groups=2)),
    (
        "a filter over the channels of all groups",
        "Convolution",
        convolution((1, 2, 1, 1), (2, 2, 1, 1), groups=2),
    ),
    ("3 outputs in 2 groups", "Convolution", convolution((1, 2, 1, 1), (3, 1, 1, 1), groups=2)),
    *[
        (f"a filter {what} in {name}", f"Convolution {flags}", order)
        for axis, name in AXES
        for what, flags, order in (
            ("of size 0", "Empty", convolution(IMAGE, only(2 + axis, 0, 1, 4))),
            (
                "that is 1 over the padded image",
                "Limit",
                convolution(IMAGE, only(2 + axis, 6, 1, 4), (2, 2), paddings=ONE),
            ),
            (
                "that its dilation makes 1 too large",
                "Limit",
                convolution(IMAGE, (1, 1, 2, 2), dilations=only(axis, 3, 1, 2)),
            ),
            (
                "that reaches 2^32 + 1",
                "Wraparound",
                convolution(IMAGE, only(2 + axis, 9, 1, 4), dilations=(2**29, 2**29)),
            ),
        )
    ],
]


def add_cases(suite: Suite) -> None:
    add_valid(suite)
    add_invalid(suite)


def add_valid(suite: Suite) -> None:
    def valid(comment: str, flags: str, *rows: tuple[int, Order, int, int]) -> None:
        """A row is a start and an order, and the rounds and values that are expected."""
        data = orders_bytes(*((start, order) for start, order, _, _ in rows))
        expected = [
            {"start": start, "rounds": rounds, "values": values}
            for start, _, rounds, values in rows
        ]
        assert suite.valid("orders", comment, flags, {"message": data})["orders"] == expected, (
            comment
        )

    valid("no orders", "Empty")
    valid(
        "a program with each kind of order",
        "Choice",
        (0, matrix((1, 4), (4, 3)), 1, 3),
        (0, Square(4), 1, 4),
        (1, Division(3, 2**16), 1, 3),
        (2, Comparison(3, 12, relu=True), 6, 3),
        (8, Widening(3), 1, 3),
        (9, WideProduct(matrix((1, 3), (3, 2))), 1, 2),
        (10, Narrowing(2, 40), 1, 2),
        (11, DoubledProduct(matrix((1, 2), (2, 4))), 1, 4),
        (12, Series(4, (Term(300, -1), Term(0, 7))), 1, 4),
    )
    valid("orders that are not sorted", "Order", (300, Square(1), 1, 1), (2, Square(2), 1, 2))
    valid("the last round", "Limit", (LARGEST, Square(1), 1, 1))
    valid("the largest comparison", "Limit", (0, Comparison(LARGEST, 31, relu=True), 7, LARGEST))
    levels = {1: 2, 2: 3, 3: 4, 4: 4, 5: 5, 8: 5, 9: 6, 16: 6, 17: 7, 31: 7}
    rows = [(0, Comparison(5, digits, relu=False), rounds, 5) for digits, rounds in levels.items()]
    valid("comparisons beside each change of their rounds", "Limit", *rows)
    for comment, flags, order, values in VALID:
        valid(comment, flags, (0, order, 1, values))


def add_invalid(suite: Suite) -> None:
    sign, square = alone(Comparison(5, 3, relu=False)), alone(Square(5))
    scalars = alone(elementwise((), ()))
    for comment, flags, data in (
        ("no bytes", "Empty", b""),
        *(fault[:3] for fault in framing_faults("orders", sign)),
        ("an order fewer than announced", "Truncated", with_byte(sign, 1, 2)),
        ("2^32 - 1 orders are announced", "Varint", message(varint(LARGEST))),
        ("a padded number of orders", "Varint", padded(sign, 1)),
        ("a padded round", "Varint", padded(sign, 2)),
        ("a padded number of values", "Varint", padded(sign, 4)),
        ("a padded m", "Varint", padded(sign, 5)),
        ("a padded divisor", "Varint", padded(alone(Division(5, 3)), 5)),
        ("a padded size", "Varint", padded(alone(elementwise((2,), ())), 6)),
        ("a padded stride", "Varint", padded(alone(convolution(IMAGE, ONE)), 5)),
        ("order 9", "Choice Limit", with_byte(square, 3, 9)),
        ("product 3", "Choice Limit", with_byte(scalars, 4, 3)),
        ("a comparison that is neither sign nor ReLU", "Choice Limit", with_byte(sign, -1, 2)),
        ("round 2^32", "Limit", orders_bytes((2**32, Square(5)))),
        (
            "a bad order after a sound one",
            "Limit",
            orders_bytes((0, Square(5)), (1, Square(2**32))),
        ),
        *((comment, flags, alone(order)) for comment, flags, order in GARBLED),
    ):
        suite.invalid("orders", comment, flags, {"message": data}, "garbled")
    fields = {"message": alone(Division(5, 0))}
    suite.invalid("orders", "a division by 0", "Limit", fields, "garbled")
