"""`fixed`, `unfixed`, `share`, `product` and `division`."""

from fractions import Fraction
from math import ldexp, nextafter

from reference.dtypes import FLOATS, join_bits
from reference.operations import Json
from reference.ring import RING_32, RING_64, Ring, Vector, add, matmul, multiply
from reference.shares import Dealer
from reference.wire import u32, u64

from .draws import draw, draw_integers, draw_seeds
from .edges import RINGS, edge_values, not_finite_values
from .faults import BAD_BOUNDS
from .oracle import Scale, f32, in_type, pack, unpack
from .suite import Suite

BELOW_ONE = 1 - 2.0**-24


def add_cases(suite: Suite) -> None:
    add_fixed(suite)
    add_unfixed(suite)
    add_sharings(suite)
    add_products(suite)
    add_divisions(suite)


def fixed_input(dtype: str, values: bytes, frac_bits: int, bound: float) -> Json:
    return {"dtype": dtype, "values": values, "frac_bits": frac_bits, "bound": f32(bound)}


def add_fixed(suite: Suite) -> None:
    for dtype in ("f32", "f64"):
        for frac_bits, bound in (
            (0, BELOW_ONE * 2**62),
            (16, in_type("f32", 100.1)),
            (62, BELOW_ONE),
        ):
            scale = Scale(64, bound, frac_bits)
            values = [x for x in unpack(dtype, edge_values(dtype, scale)) if abs(x) <= bound]
            fields = fixed_input(dtype, pack(dtype, values), frac_bits, bound)
            output = suite.valid("fixed", f"{dtype} edges at f = {frac_bits}", "Tie Limit", fields)
            assert (
                output["words"] == RING_64.pack([round(ldexp(x, frac_bits)) for x in values]).hex()
            )
    fields = fixed_input("f32", pack("f32", [2.0**-126, -(2.0**-149)]), 62, 2.0**-126)
    suite.valid("fixed", "the smallest bound", "Bound Limit", fields)

    for comment, dtype, value, frac_bits in (
        ("the next f32 after the bound", "f32", 1 + 2.0**-23, 30),
        ("the next f64 after the bound", "f64", nextafter(1, 2), 60),
        ("the next f32 below minus the bound", "f32", -1 - 2.0**-23, 30),
        ("a value past the bound that would round to it", "f64", nextafter(1, 2), 16),
        ("a value whose word is 0 modulo 2^64", "f32", 2.0**48, 16),
        ("a value far past the ring", "f64", -1e308, 16),
    ):
        fields = fixed_input(dtype, pack(dtype, [0.5, value]), frac_bits, 1.0)
        suite.invalid("fixed", comment, "Limit", fields, "beyond-bound")
    for dtype in ("f32", "f64"):
        fields = fixed_input(dtype, not_finite_values(dtype)["a quiet NaN"], 16, 1.0)
        suite.invalid("fixed", f"{dtype}: a NaN", "NotFinite", fields, "not-finite")
    for name, bits in BAD_BOUNDS.items():
        fields = fixed_input("f32", f32(0), 16, 1.0) | {"bound": u32(bits)}
        suite.invalid("fixed", f"the bound is {name}", "Bound", fields, "bound")
    for frac_bits, exponent in ((63, -10), (255, -126), (62, 0), (0, 62), (1, 127)):
        comment = f"a bound of 2^{exponent} at f = {frac_bits}"
        fields = fixed_input("f32", f32(0), frac_bits, 2.0**exponent)
        suite.invalid("fixed", comment, "Limit", fields, "overflow")


def add_unfixed(suite: Suite) -> None:
    for dtype in ("f32", "f64"):
        kind = FLOATS[dtype]
        # Beside a tie near 2^62, going through a double would round an f32 twice.
        ties = [
            2**top + odd * 2 ** (top - kind.fraction_bits - 1) + step
            for top in (kind.fraction_bits + 1, 62)
            for odd in (1, 3)
            for step in (-1, 0, 1)
        ]
        words = [0, -(2**63), *(sign * word for word in (1, 2**63 - 1, *ties) for sign in (1, -1))]
        for frac_bits in (0, 16, 62):
            fields = {"dtype": dtype, "words": RING_64.pack(words), "frac_bits": frac_bits}
            output = suite.valid(
                "unfixed", f"{dtype} edges at f = {frac_bits}", "Tie Limit", fields
            )
            decoded = bytes.fromhex(output["values"])
            assert_nearest(dtype, decoded, [Fraction(word, 2**frac_bits) for word in words])
        for frac_bits in (63, 64, 255):
            fields = {"dtype": dtype, "words": u64(1), "frac_bits": frac_bits}
            suite.invalid("unfixed", f"{dtype} at f = {frac_bits}", "Limit", fields, "overflow")


def assert_nearest(dtype: str, decoded: bytes, exact: list[Fraction]) -> None:
    """No neighbour of any float is nearer, and of two that are as near, it is the even one."""
    width = FLOATS[dtype].width
    for bits, target in zip(Ring(width).unpack(decoded), exact, strict=True):
        floats = unpack(dtype, join_bits([bits, max(bits - 1, 0), bits + 1], width))
        own, *neighbours = (abs(Fraction(each) - target) for each in floats)
        assert own < min(neighbours) or (own == min(neighbours) and bits % 2 == 0)


def reconstruct(ring: Ring, shares: list[str]) -> Vector:
    return list(map(ring.signed, add(*(ring.unpack(bytes.fromhex(each)) for each in shares))))


def split(ring: Ring, secret: Vector, parties: int, label: str) -> list[bytes]:
    others = [ring.mask(seed, len(secret)) for seed in draw_seeds(label, parties - 1)]
    first = [word - sum(other[at] for other in others) for at, word in enumerate(secret)]
    return [ring.pack(share) for share in (first, *others)][:parties]


def edge_words(ring: Ring, count: int, label: str) -> Vector:
    edges = [-ring.largest - 1, ring.largest, -1, 0]
    return (edges + draw_integers(label, count, -ring.largest, ring.largest))[:count]


def add_sharings(suite: Suite) -> None:
    for ring, parties in zip(map(Ring, RINGS), (2, 3, 4), strict=True):
        for count in (1, 512 // ring.bits + 1):
            secret, seeds = edge_words(ring, count, "secret"), draw_seeds("share", parties - 1)
            fields = {"ring": ring.bits, "secret": ring.pack(secret), "seeds": seeds}
            comment = f"{count} words of {ring.bits} bits among {parties} parties"
            output = suite.valid("share", comment, "Parties BlockEdge", fields)
            assert reconstruct(ring, output["shares"]) == secret
        for refused in (1, 5):
            fields = {
                "ring": ring.bits,
                "secret": ring.pack([1]),
                "seeds": draw_seeds("share", refused - 1),
            }
            suite.invalid(
                "share", f"{refused} for the number of parties", "Parties Limit", fields, "parties"
            )


def dealt(ring: Ring, parties: int, operation: int) -> Json:
    return {"ring": ring.bits, "seeds": draw_seeds("dealer", parties), "operation": operation}


def product_input(
    ring: Ring, parties: int, operation: int, shape: tuple[int, int, int], x: Vector, y: Vector
) -> Json:
    sizes = dict(zip(("rows", "inner", "columns"), shape, strict=True))
    shares = {"x": split(ring, x, parties, "x"), "y": split(ring, y, parties, "y")}
    return dealt(ring, parties, operation) | sizes | shares


def add_products(suite: Suite) -> None:
    for ring in map(Ring, RINGS):
        for parties, operation, shape in (
            (2, 0, (1, 0, 512 // ring.bits + 1)),
            (3, 1, (2, 3, 2)),
            (4, 100, (2, 0, 2)),
            (2, 7, (3, 1, 2)),
        ):
            rows, inner, columns = shape
            x = edge_words(ring, rows * (inner or columns), "x")
            y = edge_words(ring, (inner or rows) * columns, "y")[::-1]
            kind = f"{rows} x {inner} x {columns}" if inner else f"{rows * columns} pairs"
            comment = f"{kind} in {ring.bits} bits among {parties} parties"
            fields = product_input(ring, parties, operation, shape, x, y)
            output = suite.valid("product", comment, "Parties Wraparound", fields)
            expected = matmul(x, y, *shape) if inner else multiply(x, y)
            assert reconstruct(ring, output["results"]) == list(map(ring.signed, expected))

    for parties in (1, 5):
        fields = product_input(RING_32, parties, 0, (1, 0, 1), [2], [3])
        suite.invalid(
            "product", f"{parties} for the number of parties", "Parties Limit", fields, "parties"
        )
    for shape, x_count, y_count in (
        ((2, 0, 2), 3, 4),
        ((2, 0, 2), 4, 5),
        ((1, 2, 3), 3, 6),
        ((1, 2, 3), 2, 5),
    ):
        fields = product_input(RING_32, 2, 0, shape, [2] * x_count, [3] * y_count)
        comment = f"{x_count} and {y_count} words for the shape {shape}"
        suite.invalid("product", comment, "Length", fields, "length")
    fields = product_input(RING_32, 3, 0, (1, 0, 2), [2, 2], [3, 3])
    fields["y"][-1] = fields["y"][-1][:4]
    suite.invalid("product", "only the last party's share is short", "Length", fields, "length")


def division_input(ring: Ring, parties: int, operation: int, divisor: int, x: Vector) -> Json:
    return dealt(ring, parties, operation) | {
        "divisor": u64(divisor),
        "x": split(ring, x, parties, "x"),
    }


def add_divisions(suite: Suite) -> None:
    for ring in map(Ring, RINGS):
        quarter = ring.modulus // 4
        for parties, operation, divisor in (
            (2, 0, 2 ** (ring.bits // 4)),
            (3, 1, 3),
            (4, 100, 1),
            (2, 2, quarter + 1),
            (2, 3, 2**64 - 1),
        ):
            x = [quarter - 1, 1 - quarter] * 3 + [0, 1, -1]
            x += [sign * min(divisor, quarter - 1) for sign in (1, -1)]
            # The remaining values put c on either side of a change of its top bit.
            masks = add(*Dealer(ring, draw_seeds("dealer", parties), operation).random(0, 15))
            for index in range(len(x), 15):
                x.append((-masks[index] - index % 2) % (2 * quarter) - quarter)
            assert all(abs(value) < quarter for value in x)

            comment = f"by {divisor} in {ring.bits} bits among {parties} parties"
            fields = division_input(ring, parties, operation, divisor, x)
            output = suite.valid("division", comment, "Parties Limit Wraparound", fields)
            for value, result in zip(x, reconstruct(ring, output["results"]), strict=True):
                assert abs(result - Fraction(value, divisor)) < 1
        fields = division_input(ring, 2, 0, 0, [1])
        suite.invalid("division", f"by 0 in {ring.bits} bits", "Limit", fields, "divisor")

    for parties in (1, 5):
        fields = division_input(RING_32, parties, 0, 2, [1])
        suite.invalid(
            "division", f"{parties} for the number of parties", "Parties Limit", fields, "parties"
        )
    for words in (1, 3):
        fields = division_input(RING_32, 2, 0, 2, [1, 1])
        fields["x"][-1] = draw("share", 4 * words)
        suite.invalid("division", f"shares of 2 and of {words} words", "Length", fields, "length")
