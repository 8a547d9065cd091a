"""One order, as all the parties and the dealer carry it out ("A run")."""

from math import prod

from .comparison import compare
from .orders import Comparison, Order, Square
from .products import Product
from .ring import Vector
from .shares import Dealer, Exchange, beaver, division, square


def carry_out(
    dealer: Dealer, order: Order, x: list[Vector], y: list[Vector]
) -> tuple[list[Exchange], list[Vector]]:
    """The rounds, and the shares of the result. Only a product reads `y`."""
    dealer.check_shares(x, prod(order.x) if isinstance(order, Product) else order.values)
    if isinstance(order, Comparison):
        return compare(dealer, x, order.digits, order.relu)
    if isinstance(order, Product):
        dealer.check_shares(y, prod(order.y))
        transcript = beaver(dealer, x, y, order.times)
    elif isinstance(order, Square):
        transcript = square(dealer, x)
    else:
        transcript = division(dealer, x, order.divisor)
    return [Exchange(transcript.openings, transcript.correction)], transcript.results
