"""A tensor with what is known of it ("Records")."""

from dataclasses import dataclass
from itertools import pairwise
from math import prod

from .dtypes import DTYPES
from .products import Shape, is_shape
from .refusal import require
from .ring import RING_64
from .wire import Reader, message_reader


@dataclass(frozen=True)
class Precision:
    frac_bits: int
    bound: int


@dataclass(frozen=True)
class Holder:
    sharing: bytes
    party: int
    parties: int


@dataclass(frozen=True)
class Value:
    dtype: str
    precision: Precision | None
    holder: Holder | None
    shape: Shape
    data: bytes

    @staticmethod
    def read(reader: Reader) -> "Value":
        return Value(
            dtype=reader.choice(list(DTYPES)),
            precision=reader.option(lambda at: Precision(at.unsigned(8), at.varint())),
            holder=reader.option(lambda at: Holder(at.take(16), at.unsigned(8), at.unsigned(8))),
            shape=tuple(reader.list_of(Reader.varint)),
            data=reader.byte_list(),
        )

    def is_sound(self) -> bool:
        precision, holder = self.precision, self.holder
        width = 64 if precision else DTYPES[self.dtype].width
        hidden_bits = 8 * len(self.data) - width * prod(self.shape)
        if not is_shape(self.shape) or hidden_bits not in ((0, 64, 128) if holder else (0,)):
            return False
        if precision is None:
            return holder is None
        if precision.frac_bits > 61 or precision.bound >= 2**62:
            return False
        if holder:
            return 2 <= holder.parties <= 4 and holder.party < holder.parties
        return all(abs(RING_64.signed(w)) <= precision.bound for w in RING_64.unpack(self.data))


@dataclass(frozen=True)
class Record:
    id: str
    tags: list[str]
    description: str
    requires_grad: bool
    value: Value
    gradient: Value | None

    @staticmethod
    def read(data: bytes) -> "Record":
        with message_reader(data) as reader:
            record = Record(
                id=reader.text(),
                tags=reader.list_of(Reader.text),
                description=reader.text(),
                requires_grad=reader.flag(),
                value=Value.read(reader),
                gradient=reader.option(Value.read),
            )
        require(all(a.encode() < b.encode() for a, b in pairwise(record.tags)), "malformed")
        values = (record.value, record.gradient)
        require(all(value.is_sound() for value in values if value), "bad-record")
        return record
