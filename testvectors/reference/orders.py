"""What party 0 tells the dealer of a program ("Orders")."""

from dataclasses import dataclass
from typing import NamedTuple

from .products import Convolution, Elementwise, Kind, Matrix, Product, is_shape
from .refusal import RefusalError, require
from .wire import Reader, message_reader

MOST_BYTES = 256 * 2**20


@dataclass(frozen=True)
class Square:
    values: int


@dataclass(frozen=True)
class Division:
    values: int
    divisor: int


@dataclass(frozen=True)
class Comparison:
    values: int
    digits: int
    relu: bool


@dataclass(frozen=True)
class Widening:
    values: int


@dataclass(frozen=True)
class Narrowing:
    values: int
    shift: int


@dataclass(frozen=True)
class Owner:
    """The party that holds one operand in the clear."""

    operand: int  # 0 for `x` and 1 for `y`, which is also the operand's stream
    party: int


@dataclass(frozen=True)
class WideProduct:
    product: Product
    owner: Owner | None = None

    @property
    def values(self) -> int:
        return self.product.values


class Term(NamedTuple):
    a: int  # the factor of the cosine
    b: int  # the factor of the sine


@dataclass(frozen=True)
class Series:
    values: int
    terms: tuple[Term, ...]


@dataclass(frozen=True)
class DoubledProduct:
    product: Product

    @property
    def values(self) -> int:
        return self.product.values


Order = (
    Product
    | Square
    | Division
    | Comparison
    | Widening
    | Narrowing
    | WideProduct
    | Series
    | DoubledProduct
)


def count_rounds(order: Order) -> int:
    return 2 + (order.digits - 1).bit_length() if isinstance(order, Comparison) else 1


def read_count(reader: Reader) -> int:
    count = reader.varint()
    require(count < 2**32, "garbled")
    return count


def read_kind(reader: Reader) -> Kind:
    name = reader.choice(("elementwise", "matrix", "convolution"))
    if name == "convolution":
        numbers = tuple(reader.varint() for _ in range(9))
        return Convolution(numbers[:2], numbers[2:6], numbers[6:8], numbers[8])
    return Matrix() if name == "matrix" else Elementwise()


def read_product(reader: Reader) -> Product:
    kind = read_kind(reader)
    x, y = tuple(reader.list_of(Reader.varint)), tuple(reader.list_of(Reader.varint))
    require(is_shape(x) and is_shape(y) and is_shape(kind.result(x, y)), "garbled")
    return Product(kind, x, y)


def read_square(reader: Reader) -> Order:
    return Square(read_count(reader))


def read_division(reader: Reader) -> Order:
    return Division(read_count(reader), reader.varint())


def read_comparison(reader: Reader) -> Order:
    order = Comparison(read_count(reader), reader.varint(), reader.flag())
    require(1 <= order.digits <= 31, "garbled")
    return order


def read_widening(reader: Reader) -> Order:
    return Widening(read_count(reader))


def read_narrowing(reader: Reader) -> Order:
    order = Narrowing(read_count(reader), reader.varint())
    require(1 <= order.shift <= 62, "garbled")
    return order


def read_owner(reader: Reader) -> Owner:
    owner = Owner(reader.choice((0, 1)), reader.varint())
    require(owner.party <= 3, "garbled")
    return owner


def read_wide_product(reader: Reader) -> Order:
    return WideProduct(read_product(reader), reader.option(read_owner))


def read_factor(reader: Reader) -> int:
    half, negative = divmod(reader.varint(), 2)
    factor = -half - 1 if negative else half
    require(abs(factor) < 2**40, "garbled")
    return factor


def read_series(reader: Reader) -> Order:
    values = read_count(reader)
    terms = reader.list_of(lambda item: Term(read_factor(item), read_factor(item)))
    require(1 <= len(terms) <= 32 and values * len(terms) < 2**32, "garbled")
    return Series(values, tuple(terms))


def read_doubled_product(reader: Reader) -> Order:
    return DoubledProduct(read_product(reader))


def read_order(reader: Reader) -> Order:
    readers = (
        read_product,
        read_square,
        read_division,
        read_comparison,
        read_widening,
        read_narrowing,
        read_wide_product,
        read_series,
        read_doubled_product,
    )
    return reader.choice(readers)(reader)


def read_orders(data: bytes) -> list[tuple[int, Order]]:
    """Each order, after the round in which it starts."""
    require(len(data) <= MOST_BYTES, "garbled")
    try:
        with message_reader(data) as reader:
            orders = reader.list_of(lambda item: (read_count(item), read_order(item)))
    except RefusalError:
        raise RefusalError("garbled") from None
    require(all(order.divisor for _, order in orders if isinstance(order, Division)), "garbled")
    return orders
