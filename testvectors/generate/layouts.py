"""`layout`."""

from reference.dtypes import DTYPES, FLOATS
from reference.layout import Tensor

from .deployment import buffer, trained
from .suite import Suite

LARGEST = 2**32 - 1

# A comment, the flags, the tensors and their number of values.
VALID: list[tuple[str, str, list[Tensor], int]] = [
    ("one value, of rank 0 and with an empty name", "Limit", [trained("")], 1),
    (
        "every type as a buffer",
        "Choice",
        [buffer(name, 2, dtype=name) for name in sorted(DTYPES)],
        26,
    ),
    (
        "every float as trained",
        "Choice",
        [trained(name, 2, 3, dtype=name) for name in sorted(FLOATS)],
        24,
    ),
    (
        "names by their bytes",
        "Order",
        [trained(name) for name in ("B", "a", "a.10", "a.2", "a_")],
        5,
    ),
    ("names by UTF-8, not UTF-16", "Order", [trained(name) for name in "z\xe9\uff21\U00010000"], 4),
    ("a tensor with no values", "Empty", [trained("a", 3, 0), trained("b", 1, 1, 2, 1)], 2),
    (
        "a 0 after large dimensions",
        "Empty Wraparound",
        [trained("a", LARGEST, LARGEST, LARGEST, 0), trained("b")],
        1,
    ),
    ("2^32 - 1 values in one tensor", "Limit", [trained("a", 65_535, 65_537)], LARGEST),
    ("2^32 - 1 values in two tensors", "Limit", [trained("a", LARGEST - 1), buffer("b")], LARGEST),
]

INVALID: list[tuple[str, str, list[Tensor], str]] = [
    ("names that fall", "Order", [trained("b"), trained("a")], "layout-order"),
    ("a repeated name", "Order", [trained("a"), buffer("a")], "layout-order"),
    ("two empty names", "Order", [trained(""), trained("")], "layout-order"),
    ("a name before its prefix", "Order", [trained("ab"), trained("a")], "layout-order"),
    ("names in the alphabet's order", "Order", [trained("a"), trained("B")], "layout-order"),
    (
        "names in numerical order",
        "Order",
        [trained("1"), trained("2"), trained("10")],
        "layout-order",
    ),
    ("names by UTF-16", "Order", [trained("\U00010000"), trained("\uff21")], "layout-order"),
    ("no tensors", "Empty Limit", [], "layout-size"),
    (
        "only tensors with no values",
        "Empty Limit",
        [trained("a", 0), buffer("b", 2, 0)],
        "layout-size",
    ),
    ("2^32 values in one tensor", "Limit", [trained("a", 65_536, 65_536)], "layout-size"),
    ("2^32 values in two tensors", "Limit", [trained("a", LARGEST), buffer("b")], "layout-size"),
    ("2^32 + 1 values", "Wraparound", [trained("a", 641, 6_700_417)], "layout-size"),
    ("2^64 + 1 values", "Wraparound", [trained("a", 2**31, 2**31, 4), trained("b")], "layout-size"),
    *[
        (f"a trained {name}", "Role", [trained("a"), trained("b", dtype=name)], "trained-integer")
        for name in DTYPES
        if name not in FLOATS
    ],
]


def add_cases(suite: Suite) -> None:
    for comment, flags, tensors, values in VALID:
        output = suite.valid("layout", comment, flags, {"tensors": list(map(vars, tensors))})
        assert output["values"] == values
    for comment, flags, tensors, error in INVALID:
        suite.invalid("layout", comment, flags, {"tensors": list(map(vars, tensors))}, error)
