"""`joint`, for widening, narrowing and wide products."""

from dataclasses import dataclass
from math import prod

from reference.operations import Json
from reference.orders import Narrowing, Order, Owner, Widening, WideProduct
from reference.products import Product
from reference.ring import RING_64, RING_128, Ring, Vector, add, subtract
from reference.shares import Dealer

from .draws import draw_integers, draw_seeds
from .nested import plain_product
from .orders import alone, convolution, elementwise, matrix
from .shares import reconstruct
from .suite import Suite
from .wide_orders import SCALARS, X, Y

LARGEST = 2**62 - 1
# The opened words of a widening on each side of a wrap, of the top bit, and of a negative `c - Q`.
OPENED_EDGES = [2**64 - 1, 0, 2**63 - 1, 2**63, 2**62 - 1, 2**62]
FACTORS = [LARGEST, -LARGEST, -1, 2**64 - 1, 2**64, -(2**127), 2**127 - 1]

STRETCHED = elementwise((2, 1), (3,))
# With square matrices, operands that have changed places still fit.
SQUARES = matrix((2, 2), (2, 2))
BATCH = matrix((2, 1, 3), (3, 2))
GROUPED = convolution((1, 2, 2, 3), (2, 1, 2, 2), (2, 1), (1, 0, 0, 1), (1, 2), 2)

# A comment, the flags, a product, its owner, and the number of parties.
PRODUCTS: list[tuple[str, str, Product, Owner | None, int]] = [
    ("elementwise", "BlockEdge", elementwise((7,), (7,)), None, 2),
    ("elementwise, with both stretched", "Broadcast", STRETCHED, None, 4),
    ("a batch of matrices", "Broadcast", BATCH, None, 3),
    ("square matrices", "Shape", SQUARES, None, 4),
    ("a convolution", "Convolution", GROUPED, None, 2),
    ("matrices with no rows", "Empty", matrix((0, 2), (2, 1)), None, 3),
    ("elementwise", "BlockEdge", elementwise((7,), (7,)), Owner(X, 0), 2),
    ("elementwise, with both stretched", "Broadcast", STRETCHED, Owner(Y, 0), 2),
    ("elementwise, with both stretched", "Broadcast", STRETCHED, Owner(X, 1), 3),
    ("elementwise, of rank 0", "Shape", SCALARS, Owner(Y, 2), 4),
    ("square matrices", "Shape", SQUARES, Owner(X, 1), 2),
    ("square matrices", "Shape", SQUARES, Owner(Y, 1), 3),
    ("square matrices", "Shape", SQUARES, Owner(X, 3), 4),
    ("a batch of matrices", "Broadcast", BATCH, Owner(Y, 1), 2),
    ("a batch of matrices", "Broadcast", BATCH, Owner(X, 0), 3),
    ("a batch of matrices", "Broadcast", BATCH, Owner(Y, 3), 4),
    ("a convolution", "Convolution", GROUPED, Owner(X, 2), 3),
    ("a convolution", "Convolution", GROUPED, Owner(Y, 0), 4),
    ("matrices with an inner size of 0", "Empty", matrix((2, 0), (0, 1)), Owner(Y, 2), 3),
    ("matrices with no rows", "Empty", matrix((0, 2), (2, 1)), Owner(X, 0), 2),
]


@dataclass(frozen=True)
class Case:
    """A case's seeds come before its values, so that the values can be aimed at the masks."""

    title: str
    parties: int
    operation: int

    @property
    def comment(self) -> str:
        return f"{self.title}, among {self.parties} parties"

    @property
    def seeds(self) -> list[bytes]:
        return draw_seeds(self.comment, self.parties)

    def masks(self, count: int) -> list[Vector]:
        """Each party's stream 0."""
        return Dealer(RING_64, self.seeds, self.operation).random(0, count)

    def split(self, ring: Ring, secret: Vector, name: str) -> list[Vector]:
        others = [
            draw_integers(f"{self.comment} {name} {party}", len(secret), 0, ring.modulus - 1)
            for party in range(1, self.parties)
        ]
        return [subtract(secret, add(*others)), *others]

    def fields(
        self, order: Order, ring: Ring, x: list[Vector], y: list[Vector] | None = None
    ) -> Json:
        return {
            "orders": alone(order),
            "seeds": self.seeds,
            "operation": self.operation,
            "x": list(map(ring.pack, x)),
            "y": None if y is None else list(map(ring.pack, y)),
        }


def add_cases(suite: Suite) -> None:
    add_widenings(suite)
    add_narrowings(suite)
    add_products(suite)
    add_absent_owners(suite)


def add_widenings(suite: Suite) -> None:
    def widen(case: Case, flags: str, x: Vector) -> None:
        assert all(abs(value) <= LARGEST for value in x)
        fields = case.fields(Widening(len(x)), RING_64, case.split(RING_64, x, "x"))
        output = suite.valid("joint", case.comment, f"Wide {flags}", fields)
        assert reconstruct(RING_128, output["results"]) == x, case.comment

    for parties, operation in ((2, 0), (3, 7), (4, 99)):
        case = Case("a widening of the largest and smallest values", parties, operation)
        widen(case, "Limit Parties", [*[LARGEST, -LARGEST] * 3, 0, 1, -1])

        case = Case("a widening that opens words at each edge", parties, operation + 1)
        widen(case, "Wraparound Parties", aimed_at(OPENED_EDGES, add(*case.masks(64))))
    widen(Case("a widening of no values", 3, 2), "Empty", [])


def aimed_at(targets: Vector, masks: Vector) -> Vector:
    """Values whose widening opens each target. A mask that can reach none of those left gets 0."""
    left, x = list(targets), list[int]()
    while left:
        needed = {target: RING_64.signed(target - 2**62 - masks[len(x)]) for target in left}
        reached = [target for target in left if abs(needed[target]) <= LARGEST]
        x.append(needed[reached[0]] if reached else 0)
        if reached:
            left.remove(reached[0])
    return x


def add_narrowings(suite: Suite) -> None:
    def narrow(case: Case, flags: str, shift: int, shares: list[Vector]) -> None:
        z = list(map(RING_128.signed, add(*shares)))
        fields = case.fields(Narrowing(len(z), shift), RING_128, shares)
        output = suite.valid("joint", case.comment, f"Wide {flags}", fields)
        assert output["rounds"][0]["openings"][0] == "", case.comment
        # A uniform dither below 2^s is what makes the rounding unbiased.
        dithers = [total % 2**shift for total in add(*case.masks(len(z)))]
        expected = [RING_64.signed(value >> shift) for value in add(z, dithers)]
        assert reconstruct(RING_64, output["results"]) == expected, case.comment

    for at, (shift, parties) in enumerate(
        ((1, 2), (1, 3), (1, 4), (62, 2), (62, 3), (62, 4), (16, 3), (33, 4))
    ):
        case, unit = Case(f"a narrowing by {shift} bits", parties, 14 * at), 2**shift
        z = [0, 1, -1, unit, -unit, unit // 2, -unit - 1, (2**63 - 1) * unit, -(2**63) * unit]
        z += draw_integers(case.comment, 2, -(2**62) * unit, 2**62 * unit)
        narrow(case, "Limit Parties", shift, case.split(RING_128, z, "z"))

    for shift, parties in ((1, 3), (40, 2), (62, 4)):
        case = Case(f"the carries of a narrowing by {shift} bits", parties, shift)
        # Each party's `v`: the largest and the least `t`, and a carry out of each word.
        v = [2**shift - 1, 2**128 - 1, 2**shift, 2**64, 2**64, 2**128, 2**128]
        r = [[word % 2**shift for word in own] for own in case.masks(len(v))]
        narrow(case, "Wraparound Parties", shift, [subtract(v, own) for own in r])
    narrow(Case("a narrowing of no values", 3, 2), "Empty", 20, [[], [], []])


def factors(label: str, count: int, first: int) -> Vector:
    """Edges from the `first` on, and then values that a widening could give."""
    edges = FACTORS[first:] + FACTORS[:first]
    return [*edges, *draw_integers(label, count, -LARGEST, LARGEST)][:count]


def add_products(suite: Suite) -> None:
    for at, (title, flags, product, owner, parties) in enumerate(PRODUCTS):
        owns = f", and party {owner.party} owns {'xy'[owner.operand]}" if owner else ""
        case = Case(f"a wide product: {title}{owns}", parties, 5 * at)
        x, y = factors("x", prod(product.x), 0), factors("y", prod(product.y), at % 4)
        shares = [case.split(RING_128, x, "x"), case.split(RING_128, y, "y")]
        if owner:
            owned = (x, y)[owner.operand]
            shares[owner.operand] = [
                owned if party == owner.party else [0] * len(owned) for party in range(parties)
            ]
        fields = case.fields(WideProduct(product, owner), RING_128, *shares)
        output = suite.valid("joint", case.comment, f"Wide {flags}{' Owner' * bool(owner)}", fields)
        expected = list(map(RING_128.signed, plain_product(product, x, y)))
        assert reconstruct(RING_128, output["results"]) == expected, case.comment


def add_absent_owners(suite: Suite) -> None:
    for owner in (Owner(X, 2), Owner(Y, 3)):
        case = Case(f"a wide product whose owner is party {owner.party}", owner.party, 0)
        zeros = [[0]] * case.parties
        fields = case.fields(WideProduct(SCALARS, owner), RING_128, zeros, zeros)
        suite.invalid("joint", case.comment, "Wide Owner Parties", fields, "garbled")
