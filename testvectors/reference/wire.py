"""The forms of which messages are made ("Messages")."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from fractions import Fraction
from typing import NamedTuple, TypeVar

from .dtypes import read_bound
from .refusal import RefusalError, require

T = TypeVar("T")

VERSION = b"\x01"
FORMAT_2_EXTENSION = 5
COMPACT_EXTENSION = 7


class Extensions(NamedTuple):
    # The id and the bytes of each one that a reader may skip.
    optional: list[tuple[int, bytes]]
    # The bytes of each critical one, by its id.
    critical: dict[int, bytes]


class Reader:
    def __init__(self, data: bytes) -> None:
        self.unread = data

    def take(self, size: int) -> bytes:
        require(size <= len(self.unread), "malformed")
        taken, self.unread = self.unread[:size], self.unread[size:]
        return taken

    def rest(self) -> bytes:
        return self.take(len(self.unread))

    def unsigned(self, bits: int) -> int:
        return int.from_bytes(self.take(bits // 8), "little")

    def signed(self, bits: int) -> int:
        return int.from_bytes(self.take(bits // 8), "little", signed=True)

    def bound(self) -> Fraction:
        return read_bound(self.take(4), "malformed")

    def digest(self) -> bytes:
        return self.take(32)

    def varint(self) -> int:
        groups = [self.unsigned(8)]
        while groups[-1] & 0x80:
            groups.append(self.unsigned(8))
        require(groups[-1] != 0 or len(groups) == 1, "malformed")
        number = sum((group & 0x7F) << (7 * place) for place, group in enumerate(groups))
        require(number < 2**64, "malformed")
        return number

    def choice(self, options: Sequence[T]) -> T:
        index = self.unsigned(8)
        require(index < len(options), "malformed")
        return options[index]

    def flag(self) -> bool:
        return self.choice((False, True))

    def option(self, read: Callable[["Reader"], T]) -> T | None:
        return read(self) if self.flag() else None

    def list_of(self, read: Callable[["Reader"], T]) -> list[T]:
        return [read(self) for _ in range(self.varint())]

    def byte_list(self) -> bytes:
        return self.take(self.varint())

    def text(self) -> str:
        try:
            return self.byte_list().decode()
        except UnicodeDecodeError:
            raise RefusalError("malformed") from None

    def packed(self, read: Callable[["Reader"], T]) -> list[T]:
        """The items that lie one after another in a `bytes` field of a task or a round."""
        inner = Reader(self.byte_list())
        require(len(inner.unread) < 2**21, "malformed")
        return inner.to_the_end(read)

    def to_the_end(self, read: Callable[["Reader"], T]) -> list[T]:
        items = []
        while self.unread:
            items.append(read(self))
        return items

    def extensions(self, *known: int) -> Extensions:
        """`known` are the ids that may be critical, each of them once."""
        found = self.packed(lambda item: (item.unsigned(16), item.flag(), item.byte_list()))
        optional = [(identifier, data) for identifier, flag, data in found if not flag]
        critical = [(identifier, data) for identifier, flag, data in found if flag]
        require(all(each in known for each, _ in critical), "critical-extension")
        require(len(dict(critical)) == len(critical), "malformed")
        return Extensions(optional, dict(critical))


@contextmanager
def message_reader(data: bytes) -> Iterator[Reader]:
    """Reads a message's fields, checking the version before them and the end after them."""
    reader = Reader(data)
    require(reader.take(1) == VERSION, "version")
    yield reader
    require(not reader.unread, "trailing-bytes")


def u8(number: int) -> bytes:
    return number.to_bytes(1, "little")


def u16(number: int) -> bytes:
    return number.to_bytes(2, "little")


def u32(number: int) -> bytes:
    return number.to_bytes(4, "little")


def u64(number: int) -> bytes:
    return number.to_bytes(8, "little")


def varint(number: int) -> bytes:
    return u8(number) if number < 0x80 else u8(number & 0x7F | 0x80) + varint(number >> 7)


def list_of(items: Sequence[bytes]) -> bytes:
    return varint(len(items)) + b"".join(items)


def byte_list(data: bytes) -> bytes:
    return varint(len(data)) + data


def message(*fields: bytes) -> bytes:
    return VERSION + b"".join(fields)


def pieces(data: bytes, size: int) -> list[bytes]:
    return [data[at : at + size] for at in range(0, len(data), size)]
