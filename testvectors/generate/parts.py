"""`parts`. Each part is a sound message, so no case depends on whether a reader looks inside."""

from reference.parts import LONGEST_PART
from reference.wire import list_of, message, u32

from .draws import draw
from .messages import MEMBER_LIST, MEMBERS
from .suite import Suite

LIST = message(MEMBER_LIST)
LONG = message(u32(7), list_of([draw(f"member {index}", 48) for index in range(6)]))


def body(*parts: bytes) -> bytes:
    return b"".join(u32(len(part)) + part for part in parts)


VALID = [
    ("one part", "Delimiter", [MEMBERS]),
    ("three parts", "Delimiter Order", [LIST, LONG, MEMBERS]),
    ("a part twice", "Repeated", [MEMBERS, MEMBERS]),
    ("a part of over 255 bytes", "Length", [LONG]),
]

MALFORMED = [
    *[(f"{size} of a length's 4 bytes", "Truncated", body(MEMBERS)[:size]) for size in (1, 2, 3)],
    ("a length with nothing after it", "Truncated", u32(len(MEMBERS))),
    ("a part without its last byte", "Truncated", body(MEMBERS)[:-1]),
    ("a zero byte after the last part", "Extended", body(MEMBERS) + b"\0"),
    ("3 bytes of the second length", "Truncated", body(LIST) + body(MEMBERS)[:3]),
    ("a second length with nothing after it", "Truncated", body(LIST) + u32(len(MEMBERS))),
    ("the second part without its last byte", "Truncated", body(LIST, MEMBERS)[:-1]),
    ("a big-endian length", "Length", u32(len(LIST))[::-1] + LIST),
    ("a length that is right modulo 2^16", "Length Wraparound", u32(2**16 + len(LIST)) + LIST),
    ("a length that is right modulo 2^22", "Limit Wraparound", u32(2**22 + len(LIST)) + LIST),
    ("the longest part, cut short", "Limit Truncated", u32(LONGEST_PART) + LIST),
    ("a length of 2^22 + 1", "Limit", u32(LONGEST_PART + 1) + LIST),
    ("a length of 2^32 - 1", "Extreme Wraparound", u32(2**32 - 1) + LIST),
]


def add_cases(suite: Suite) -> None:
    for comment, flags, parts in VALID:
        output = suite.valid("parts", comment, flags, {"body": body(*parts)})
        assert output["parts"] == [part.hex() for part in parts], comment
    for comment, flags, data in MALFORMED:
        suite.invalid("parts", comment, flags, {"body": data}, "malformed")
