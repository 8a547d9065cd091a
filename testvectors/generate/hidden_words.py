"""`record`, with hidden words."""

from dataclasses import replace

from reference.operations import to_json
from reference.record import Value
from reference.ring import RING_64

from .records import SHARE, Draft, fixed, held, plain
from .suite import Suite


def hiding(value: Value, *words: int) -> Value:
    return replace(value, data=value.data + RING_64.pack([*words]))


def longer(value: Value, size: int) -> Value:
    return replace(value, data=value.data + bytes(size))


def with_gradient(value: Value, gradient: Value) -> Draft:
    return Draft(value, gradient, requires_grad=1)


EMPTY = held(fixed())
SCALAR = replace(held(fixed(5)), shape=())

# One party's hidden words say nothing of their sums, so any words are valid.
VALID: list[tuple[str, str, Draft]] = [
    ("a share with a verdict", "Length", Draft(hiding(SHARE, 0))),
    ("a verdict's share that is not 0", "Extreme", Draft(hiding(SHARE, -1))),
    ("a verdict and an exponent", "Limit Extreme", Draft(hiding(SHARE, 2**63 - 1, -(2**63)))),
    ("hidden words after no values", "Empty", Draft(hiding(EMPTY, 1, 2))),
    ("a hidden word at rank 0", "Shape", Draft(hiding(SCALAR, 7))),
    ("hidden words for an 8-bit type", "Choice", Draft(hiding(replace(SHARE, dtype="i8"), 1, 2))),
    ("hidden words only in the gradient", "Length", with_gradient(SHARE, hiding(SHARE, 1, 2))),
    (
        "two hidden words, and one in the gradient",
        "Length",
        with_gradient(hiding(SHARE, 1, 2), hiding(SHARE, 3)),
    ),
]

BAD: list[tuple[str, str, Draft]] = [
    ("three hidden words", "Limit", Draft(hiding(SHARE, 0, 0, 0))),
    ("three hidden words after no values", "Empty Limit", Draft(hiding(EMPTY, 0, 0, 0))),
    *[
        (f"{size} bytes after a share's values", "Length", Draft(longer(SHARE, size)))
        for size in (4, 7, 9, 15, 17)
    ],
    ("a share that is a word short", "Length", Draft(replace(SHARE, shape=(3,)))),
    ("a hidden word without a holder", "Length", Draft(hiding(fixed(1, 2), 0))),
    ("two hidden words without a holder", "Length", Draft(hiding(fixed(1, 2), 0, 0))),
    ("a hidden word after plain values", "Length", Draft(hiding(plain((1,), 8, "i64"), 0))),
    ("three hidden words in a gradient", "Limit", with_gradient(SHARE, hiding(SHARE, 0, 0, 0))),
    (
        "a hidden word in a gradient whose value alone has a holder",
        "Length",
        with_gradient(SHARE, hiding(fixed(1, 2), 0)),
    ),
]


def add_cases(suite: Suite) -> None:
    for comment, flags, draft in VALID:
        output = suite.valid("record", comment, f"Hidden {flags}", {"message": draft.write()})
        assert output == to_json(draft.output()), comment
    for comment, flags, draft in BAD:
        fields = {"message": draft.write()}
        suite.invalid("record", comment, f"Hidden {flags}", fields, "bad-record")
