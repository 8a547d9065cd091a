"""`record`."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from reference.dtypes import DTYPES
from reference.operations import Json, to_json, value_fields
from reference.record import Holder, Precision, Value
from reference.ring import RING_64
from reference.wire import byte_list, list_of, message, u8, varint

from .draws import draw
from .faults import framing_faults, padded, with_byte
from .oracle import pack
from .orders import shape_bytes
from .suite import Suite

SHARING = draw("sharing", 16)


def plain(shape: Sequence[int], size: int, dtype: str = "f32") -> Value:
    return Value(dtype, None, None, tuple(shape), bytes(size))


def fixed(*words: int, frac_bits: int = 16, bound: int = 1000) -> Value:
    return Value("f32", Precision(frac_bits, bound), None, (len(words),), RING_64.pack([*words]))


def held(value: Value, party: int = 0, parties: int = 2) -> Value:
    return replace(value, holder=Holder(SHARING, party, parties))


def option(data: bytes | None) -> bytes:
    return u8(0) if data is None else u8(1) + data


def value_bytes(value: Value) -> bytes:
    precision, holder = value.precision, value.holder
    return (
        u8(list(DTYPES).index(value.dtype))
        + option(u8(precision.frac_bits) + varint(precision.bound) if precision else None)
        + option(holder.sharing + u8(holder.party) + u8(holder.parties) if holder else None)
        + shape_bytes(value.shape)
        + byte_list(value.data)
    )


PLAIN = Value("f32", None, None, (2, 1), pack("f32", [0.5, -3.0]))
SHARE = held(fixed(-(2**63), 2**63 - 1), 1, 3)


@dataclass(frozen=True)
class Draft:
    """A record that nothing has checked, so its texts are bytes."""

    value: Value = PLAIN
    gradient: Value | None = None
    id: bytes = b"w"
    tags: Sequence[bytes] = ()
    description: bytes = b""
    requires_grad: int = 0

    def write(self) -> bytes:
        return message(
            byte_list(self.id),
            list_of([byte_list(tag) for tag in self.tags]),
            byte_list(self.description),
            u8(self.requires_grad),
            value_bytes(self.value),
            option(value_bytes(self.gradient) if self.gradient else None),
        )

    def output(self) -> Json:
        return {
            "id": self.id.decode(),
            "tags": [tag.decode() for tag in self.tags],
            "description": self.description.decode(),
            "requires_grad": self.requires_grad,
            "value": value_fields(self.value),
            "gradient": value_fields(self.gradient) if self.gradient else None,
        }


def tagged(*tags: str) -> Draft:
    return Draft(tags=[tag.encode() for tag in tags])


FULL = Draft(SHARE, SHARE, b"layer.0", [b"#a", b"#b"], "caf\xe9".encode(), requires_grad=1)
WIDEST = 2**62 - 1

VALID: list[tuple[str, str, Draft]] = [
    ("a share with every field", "Choice", FULL),
    ("plain values with a gradient", "Choice", Draft(gradient=PLAIN, requires_grad=1)),
    ("requires_grad with no gradient yet", "Choice", Draft(requires_grad=1)),
    ("a gradient unlike its value", "Shape", Draft(gradient=fixed(1, 2, 3), requires_grad=1)),
    *[
        (f"plain {name}", "Choice", Draft(plain((3,), 3 * dtype.width // 8, name)))
        for name, dtype in DTYPES.items()
    ],
    ("empty texts", "Empty Text", Draft(id=b"", tags=[b""])),
    ("a description of 128 bytes", "Varint", Draft(description=b"-" * 128)),
    ("tags by their bytes", "Order", tagged("B", "a", "a.10", "a.2", "b")),
    ("tags by UTF-8, not UTF-16", "Order Text", tagged(*"z\xe9\uff21\U00010000")),
    ("rank 0", "Shape", Draft(plain((), 4))),
    ("64 sizes", "Shape Limit", Draft(plain((1,) * 64, 4))),
    ("a 0 beside 2^32 - 1", "Shape Empty Limit", Draft(plain((65_535, 0, 65_537), 0))),
    ("words at the bound", "Limit", Draft(fixed(1000, -1000, 0))),
    ("f = 0 and a bound of 0", "Limit", Draft(fixed(0, frac_bits=0, bound=0))),
    ("the largest f and bound", "Limit", Draft(fixed(WIDEST, -WIDEST, frac_bits=61, bound=WIDEST))),
    ("words for an integer type", "Choice", Draft(replace(fixed(7, frac_bits=0), dtype="i8"))),
    ("no words", "Empty", Draft(fixed())),
    ("the first of 2 parties", "Parties Limit", Draft(held(SHARE, 0, 2))),
    ("the last of 4 parties", "Parties Limit", Draft(held(SHARE, 3, 4))),
]

NOT_UTF_8 = {
    "a byte of 255": b"\xff",
    "a cut character": b"a\xc3",
    "an overlong character": b"\xc0\xaf",
    "a surrogate": b"\xed\xa0\x80",
}

MALFORMED: list[tuple[str, str, Draft]] = [
    *[(f"an id with {name}", "Text", Draft(id=text)) for name, text in NOT_UTF_8.items()],
    ("a tag that is not UTF-8", "Text", Draft(tags=[b"a", b"\xff"])),
    ("a description that is not UTF-8", "Text", Draft(description=b"\xff")),
    ("tags that fall", "Order", tagged("a", "c", "b")),
    ("a tag twice", "Order Repeated", tagged("a", "a")),
    ("a tag before its prefix", "Order", tagged("ab", "a")),
    ("tags by their length", "Order", tagged("b", "aa")),
    ("tags in the alphabet's order", "Order", tagged("a", "B")),
    ("tags by UTF-16", "Order Text", tagged("\U00010000", "\uff21")),
    ("a requires_grad of 2", "Choice", Draft(requires_grad=2)),
    ("a bound of 2^64", "Varint Wraparound", Draft(fixed(0, bound=2**64))),
    ("a size of 2^64", "Varint Wraparound", Draft(plain((2**64,), 0))),
]

BAD_VALUES: list[tuple[str, str, Value]] = [
    ("65 sizes", "Shape Limit", plain((1,) * 65, 4)),
    ("a 0 beside a size of 2^32", "Shape Empty Limit", plain((2**32, 0), 0)),
    ("2^32 values but for a 0", "Shape Empty Limit", plain((0, 2**16, 2**16), 0)),
    ("2^64 values but for a 0", "Shape Empty Wraparound", plain((2**31, 2**31, 4, 0), 0)),
    ("a byte too few", "Length", plain((2,), 7)),
    ("a byte too many", "Length", plain((2,), 9)),
    ("a value too few", "Length", plain((2,), 4)),
    ("a value too many", "Length", plain((2,), 12)),
    ("no bytes for rank 0", "Length Empty", plain((), 0)),
    ("bytes for a size of 0", "Length Empty", plain((0,), 4)),
    ("no bytes for 2^32 of them", "Length Wraparound", plain((2**30,), 0)),
    ("words without a precision", "Length", plain((2,), 16)),
    ("plain values with a precision", "Length", replace(fixed(0, 0), data=bytes(8))),
    ("a share that is a byte long", "Length", replace(SHARE, data=bytes(17))),
    ("f = 62", "Limit", fixed(0, frac_bits=62)),
    ("f = 255", "Limit", fixed(0, frac_bits=255)),
    ("a share with f = 62", "Limit", held(fixed(0, frac_bits=62))),
    ("a bound of 2^62", "Limit", fixed(0, bound=2**62)),
    ("a bound of 2^64 - 1", "Limit Wraparound", fixed(0, bound=2**64 - 1)),
    ("a share with a bound of 2^62", "Limit", held(fixed(0, bound=2**62))),
    # An f64 is as wide as a word, so the bytes fit in either reading.
    ("a holder without a precision", "Choice", held(plain((1,), 8, "f64"))),
    ("the only party", "Parties Limit", held(SHARE, 0, 1)),
    ("one of 5 parties", "Parties Limit", held(SHARE, 0, 5)),
    ("party 2 of 2", "Parties Limit", held(SHARE, 2, 2)),
    ("party 4 of 4", "Parties Limit", held(SHARE, 4, 4)),
    ("a word above the bound", "Limit", fixed(1001, 0)),
    ("a word below minus the bound", "Limit", fixed(0, -1001)),
    ("a word of -2^63", "Wraparound", fixed(-(2**63), bound=WIDEST)),
]

BAD_GRADIENTS: list[tuple[str, str, Value]] = [
    ("a gradient that is a value short", "Length", plain((1,), 0)),
    ("a gradient beyond its bound", "Limit", fixed(1001)),
]


def add_cases(suite: Suite) -> None:
    def invalid(comment: str, flags: str, data: bytes, error: str = "malformed") -> None:
        suite.invalid("record", comment, flags, {"message": data}, error)

    for comment, flags, draft in VALID:
        output = suite.valid("record", comment, flags, {"message": draft.write()})
        assert output == to_json(draft.output()), comment

    invalid("no bytes", "Empty", b"")
    for fault in framing_faults("a record", FULL.write()):
        invalid(*fault)
    for comment, flags, draft in MALFORMED:
        invalid(comment, flags, draft.write())

    # Each option is there, so that a reader which takes 2 for 1 finds nothing else wrong.
    gradient = held(fixed(5, bound=100))
    data = Draft(gradient, gradient, requires_grad=1).write()
    start = len(data) - len(value_bytes(gradient))
    for name, at in (("gradient", start - 1), ("precision", start + 1), ("holder", start + 4)):
        assert data[at] == 1
        invalid(f"an option of 2 for the {name}", "Choice", with_byte(data, at, 2))
    invalid("type 13", "Choice Limit", with_byte(data, start, 13))
    for name, at, number in (
        ("length of the id", 1, 1),
        ("number of tags", 3, 0),
        ("bound", start + 3, 100),
        ("size", start + 24, 1),
        ("length of the words", start + 25, 8),
    ):
        assert data[at] == number
        invalid(f"a padded {name}", "Varint", padded(data, at))

    for comment, flags, value in BAD_VALUES:
        invalid(comment, flags, Draft(value).write(), "bad-record")
    for comment, flags, value in BAD_GRADIENTS:
        invalid(comment, flags, Draft(fixed(0), value, requires_grad=1).write(), "bad-record")
