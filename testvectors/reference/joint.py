"""One order, as all the parties and the dealer carry it out ("A run")."""

from math import prod

from .comparison import compare
from .orders import (
    Comparison,
    DoubledProduct,
    Narrowing,
    Order,
    Series,
    Square,
    Widening,
    WideProduct,
)
from .products import Product
from .ring import Vector
from .series import series
from .shares import Dealer, Exchange, beaver, division, square
from .wide import doubled_product, narrow, wide_product, widen


def count_x_words(order: Order) -> int:
    if isinstance(order, WideProduct | DoubledProduct):
        return 2 * prod(order.product.x)
    if isinstance(order, Narrowing):
        return 2 * order.values
    return prod(order.x) if isinstance(order, Product) else order.values


def carry_out(
    dealer: Dealer, order: Order, x: list[Vector], y: list[Vector]
) -> tuple[list[Exchange], list[Vector]]:
    """The rounds, and the shares of the result, all as words. Only a product reads `y`."""
    dealer.check_shares(x, count_x_words(order))
    if isinstance(order, Comparison):
        return compare(dealer, x, order.digits, order.relu)
    if isinstance(order, Product):
        dealer.check_shares(y, prod(order.y))
        transcript = beaver(dealer, x, y, order.times)
    elif isinstance(order, WideProduct):
        dealer.check_shares(y, 2 * prod(order.product.y))
        transcript = wide_product(dealer, order, x, y)
    elif isinstance(order, DoubledProduct):
        dealer.check_shares(y, 2 * prod(order.product.y))
        transcript = doubled_product(dealer, order.product, x, y)
    elif isinstance(order, Series):
        transcript = series(dealer, x, order.terms)
    elif isinstance(order, Widening):
        transcript = widen(dealer, x)
    elif isinstance(order, Narrowing):
        transcript = narrow(dealer, x, order.shift)
    elif isinstance(order, Square):
        transcript = square(dealer, x)
    else:
        transcript = division(dealer, x, order.divisor)
    return [Exchange(transcript.openings, transcript.correction)], transcript.results
