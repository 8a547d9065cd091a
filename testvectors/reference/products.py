"""Shapes, and the three products of tensors ("Orders")."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product, zip_longest
from math import prod

from .refusal import require
from .ring import Vector

Shape = tuple[int, ...]
Index = tuple[int, ...]
# The places in `x` and in `y` whose products add up to one value of the result.
Terms = Iterator[tuple[Index, Index]]


def is_shape(sizes: Shape) -> bool:
    return len(sizes) <= 64 and prod(size or 1 for size in sizes) < 2**32


def broadcast(x: Shape, y: Shape) -> Shape:
    pairs = list(zip_longest(x[::-1], y[::-1], fillvalue=1))[::-1]
    require(all(a == b or 1 in (a, b) for a, b in pairs), "garbled")
    return tuple(b if a == 1 else a for a, b in pairs)


def offset(shape: Shape, index: Index) -> int:
    """The row-major place of `index`, which may be one into a shape that this is broadcast to."""
    place = 0
    for size, at in zip(shape, index[len(index) - len(shape) :], strict=True):
        place = place * size + (0 if size == 1 else at)
    return place


class Elementwise:
    def result(self, x: Shape, y: Shape) -> Shape:
        return broadcast(x, y)

    def terms(self, x: Shape, y: Shape, index: Index) -> Terms:
        yield index, index


class Matrix:
    def result(self, x: Shape, y: Shape) -> Shape:
        require(len(x) >= 2 and len(y) >= 2 and x[-1] == y[-2], "garbled")
        return (*broadcast(x[:-2], y[:-2]), x[-2], y[-1])

    def terms(self, x: Shape, y: Shape, index: Index) -> Terms:
        *batch, row, column = index
        for inner in range(x[-1]):
            yield (*batch, row, inner), (*batch, inner, column)


@dataclass(frozen=True)
class Convolution:
    strides: tuple[int, ...]
    paddings: tuple[int, ...]  # top, left, bottom, right
    dilations: tuple[int, ...]
    groups: int

    def result(self, x: Shape, y: Shape) -> Shape:
        steps = (*self.strides, *self.dilations, self.groups)
        require(min(steps) >= 1 and max(*steps, *self.paddings) < 2**30, "garbled")
        require(len(x) == len(y) == 4, "garbled")
        require(self.groups * y[1] == x[1] and y[0] % self.groups == 0, "garbled")
        return x[0], y[0], self.positions(0, x[2], y[2]), self.positions(1, x[3], y[3])

    def positions(self, axis: int, image: int, taps: int) -> int:
        padded = self.paddings[axis] + image + self.paddings[axis + 2]
        reach = (taps - 1) * self.dilations[axis] + 1
        require(taps >= 1 and reach <= padded, "garbled")
        return (padded - reach) // self.strides[axis] + 1

    def terms(self, x: Shape, y: Shape, index: Index) -> Terms:
        batch, output, row, column = index
        first_channel = output // (y[0] // self.groups) * y[1]
        for channel, down, across in product(*map(range, y[1:])):
            top = row * self.strides[0] + down * self.dilations[0] - self.paddings[0]
            left = column * self.strides[1] + across * self.dilations[1] - self.paddings[1]
            if 0 <= top < x[2] and 0 <= left < x[3]:
                yield (batch, first_channel + channel, top, left), (output, channel, down, across)


Kind = Elementwise | Matrix | Convolution


@dataclass(frozen=True)
class Product:
    kind: Kind
    x: Shape
    y: Shape

    @property
    def result(self) -> Shape:
        return self.kind.result(self.x, self.y)

    @property
    def values(self) -> int:
        return prod(self.result)

    def times(self, x: Vector, y: Vector) -> Vector:
        return [
            sum(
                x[offset(self.x, in_x)] * y[offset(self.y, in_y)]
                for in_x, in_y in self.kind.terms(self.x, self.y, index)
            )
            for index in product(*map(range, self.result))
        ]
