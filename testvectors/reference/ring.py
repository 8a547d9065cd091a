"""Vectors of words. They are exact integers here, and are reduced when they are packed."""

from dataclasses import dataclass

from .ciphers import CHACHA, MaskCipher
from .dtypes import join_bits, split_bits
from .refusal import require

Vector = list[int]


@dataclass(frozen=True)
class Ring:
    bits: int

    @property
    def size(self) -> int:
        """The bytes of a word."""
        return self.bits // 8

    @property
    def modulus(self) -> int:
        return 1 << self.bits

    @property
    def largest(self) -> int:
        """M, the largest signed word."""
        return self.modulus // 2 - 1

    def signed(self, word: int) -> int:
        word %= self.modulus
        return word - self.modulus if word > self.largest else word

    def unpack(self, data: bytes) -> Vector:
        return split_bits(data, self.bits)

    def pack(self, words: Vector) -> bytes:
        return join_bits(words, self.bits)

    def mask(self, seed: bytes, count: int, cipher: MaskCipher = CHACHA) -> Vector:
        return self.unpack(cipher.keystream(seed, count * self.bits // 8))


RING_32 = Ring(32)
RING_64 = Ring(64)
RING_128 = Ring(128)


def add(*vectors: Vector) -> Vector:
    require(len({len(vector) for vector in vectors}) == 1, "length")
    return [sum(words) for words in zip(*vectors, strict=True)]


def negate(vector: Vector) -> Vector:
    return [-word for word in vector]


def subtract(a: Vector, b: Vector) -> Vector:
    return add(a, negate(b))


def multiply(a: Vector, b: Vector) -> Vector:
    require(len(a) == len(b), "length")
    return [x * y for x, y in zip(a, b, strict=True)]


def matmul(a: Vector, b: Vector, rows: int, inner: int, columns: int) -> Vector:
    require(len(a) == rows * inner and len(b) == inner * columns, "length")
    return [
        sum(a[row * inner + k] * b[k * columns + column] for k in range(inner))
        for row in range(rows)
        for column in range(columns)
    ]
