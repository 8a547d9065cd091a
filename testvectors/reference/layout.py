"""The tensors of a model ("Layout")."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from math import prod

from .dtypes import DTYPES, FLOATS
from .primitives import sha256
from .refusal import require
from .wire import Reader, message, u8, u64

ROLES = ("trained", "buffer")


@dataclass(frozen=True)
class Tensor:
    name: str
    dtype: str
    shape: Sequence[int]
    role: str

    @staticmethod
    def read(reader: Reader) -> "Tensor":
        name, shape = reader.text(), reader.list_of(Reader.varint)
        return Tensor(name, reader.choice(list(DTYPES)), shape, reader.choice(ROLES))

    def digested_bytes(self) -> bytes:
        name = self.name.encode()
        choices = u8(list(DTYPES).index(self.dtype)) + u8(ROLES.index(self.role))
        return u64(len(name)) + name + choices + b"".join(map(u64, [len(self.shape), *self.shape]))


@dataclass(frozen=True)
class Layout:
    """As much as a device knows of its tensors."""

    digest: bytes
    lengths: list[int]
    roles: list[str]
    # The positions of the integer tensors, which only the servers know.
    integers: frozenset[int] = frozenset()

    @staticmethod
    def of(tensors: Sequence[Tensor]) -> "Layout":
        lengths = [prod(tensor.shape) for tensor in tensors]
        require(
            all(a.name.encode() < b.name.encode() for a, b in pairwise(tensors)), "layout-order"
        )
        require(all(t.dtype in FLOATS for t in tensors if t.role == "trained"), "trained-integer")
        require(len(tensors) <= 65_535 and 0 < sum(lengths) < 2**32, "layout-size")
        digest = sha256(message(*(tensor.digested_bytes() for tensor in tensors)))
        integers = frozenset(at for at, tensor in enumerate(tensors) if tensor.dtype not in FLOATS)
        return Layout(digest, lengths, [tensor.role for tensor in tensors], integers)

    @property
    def values(self) -> int:
        return sum(self.lengths)
