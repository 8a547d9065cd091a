"""A second way to the products of tensors, on nested lists, to check the reference."""

from collections.abc import Callable
from math import prod
from operator import mul
from typing import Any

from reference.products import Convolution, Matrix, Product, Shape
from reference.ring import Vector

# A number, or a list of tensors of one shape.
Tensor = Any


def nest(values: Vector, shape: Shape) -> Tensor:
    if not shape:
        return values[0]
    size = prod(shape[1:])
    return [nest(values[at * size : (at + 1) * size], shape[1:]) for at in range(shape[0])]


def flatten(tensor: Tensor) -> Vector:
    return [v for part in tensor for v in flatten(part)] if isinstance(tensor, list) else [tensor]


def dot(x: Tensor, y: Tensor) -> int:
    return sum(a * b for a, b in zip(flatten(x), flatten(y), strict=True))


def stretched(times: Callable[[Tensor, Tensor], Tensor], x: Tensor, y: Tensor, axes: int) -> Tensor:
    """Broadcasts the first `axes`."""
    if axes == 0:
        return times(x, y)
    pairs = zip(x * len(y) if len(x) == 1 else x, y * len(x) if len(y) == 1 else y, strict=True)
    return [stretched(times, a, b, axes - 1) for a, b in pairs]


def correlate(kind: Convolution, image: Tensor, taps: Tensor) -> Tensor:
    """One filter over the channels of its group."""
    top, left, bottom, right = kind.paddings
    width = left + len(image[0][0]) + right
    padded = [
        [[0] * width] * top
        + [[0] * left + row + [0] * right for row in rows]
        + [[0] * width] * bottom
        for rows in image
    ]

    def windows(axis: int, size: int, count: int) -> list[slice]:
        step = kind.dilations[axis]
        spans = [slice(at, at + count * step, step) for at in range(0, size, kind.strides[axis])]
        return [span for span in spans if len(range(size)[span]) == count]

    return [
        dot([[row[across] for row in rows[down]] for rows in padded], taps)
        for down in windows(0, len(padded[0]), len(taps[0]))
        for across in windows(1, width, len(taps[0][0]))
    ]


def plain_product(order: Product, x: Vector, y: Vector) -> Vector:
    kind, rank = order.kind, max(len(order.x), len(order.y))
    a = nest(x, (1,) * (rank - len(order.x)) + order.x)
    b = nest(y, (1,) * (rank - len(order.y)) + order.y)

    def matmul(left: Tensor, right: Tensor) -> Tensor:
        return [dot(row, [each[at] for each in right]) for row in left for at in range(order.y[-1])]

    if isinstance(kind, Convolution):
        groups = [output * kind.groups // len(b) for output in range(len(b))]
        return flatten(
            [
                correlate(kind, image[group * len(taps) : (group + 1) * len(taps)], taps)
                for image in a
                for group, taps in zip(groups, b, strict=True)
            ]
        )
    if isinstance(kind, Matrix):
        return flatten(stretched(matmul, a, b, rank - 2))
    return flatten(stretched(mul, a, b, rank))
