"""Paillier's keys and ciphertexts ("Key" and "Packing")."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import gcd, prod

from .dtypes import join_bits, split_bits
from .primes import is_prime
from .refusal import require
from .task import Task

EXTENSION_ID = 2


@dataclass(frozen=True)
class PublicKey:
    n: int

    @staticmethod
    def of(task: Task) -> "PublicKey | None":
        if task.scheme != "paillier":
            return None
        found = [
            data for identifier, data in task.extensions.optional if identifier == EXTENSION_ID
        ]
        require(len(found) == 1 and found[0][-1:] not in (b"", b"\0"), "malformed")
        key = PublicKey(int.from_bytes(found[0], "little"))
        require(2048 <= key.bits <= 8192, "key-size")
        require(key.n % 2 == 1, "bad-key")
        return key

    @property
    def bits(self) -> int:
        return self.n.bit_length()

    @property
    def piece_size(self) -> int:
        """The bytes of words in one plaintext."""
        return 8 * ((self.bits - 65) // 64)

    @property
    def plaintext_size(self) -> int:
        return 8 * ((self.bits + 63) // 64)

    @property
    def ciphertext_size(self) -> int:
        return 2 * self.plaintext_size

    def read(self, data: bytes) -> list[int]:
        return split_bits(data, 8 * self.ciphertext_size)

    def write(self, ciphertexts: list[int]) -> bytes:
        return join_bits(ciphertexts, 8 * self.ciphertext_size)

    def is_valid(self, ciphertext: int) -> bool:
        return ciphertext < self.n**2 and ciphertext % self.n != 0

    def encrypt(self, plaintext: int, r: int) -> int:
        return (1 + plaintext * self.n) * pow(r, self.n, self.n**2) % self.n**2

    def multiply(self, reports: Sequence[list[int]]) -> list[int]:
        """The products, place by place, which hold the sums of the plaintexts."""
        return [prod(place) % self.n**2 for place in zip(*reports, strict=True)]


@dataclass(frozen=True)
class PrivateKey:
    p: int
    q: int

    @staticmethod
    def of(key: PublicKey, primes: Sequence[int]) -> "PrivateKey":
        require(len(primes) == 2 and prod(primes) == key.n, "wrong-key")
        p, q = primes
        require(p != q and is_prime(p) and is_prime(q), "bad-key")
        return PrivateKey(p, q)

    @property
    def public(self) -> PublicKey:
        return PublicKey(self.p * self.q)

    def decrypt(self, ciphertext: int) -> int:
        """It works modulo each prime, since lambda has no inverse where p divides q - 1."""
        p, q, public = self.p, self.q, self.public
        require(public.is_valid(ciphertext) and gcd(ciphertext, public.n) == 1, "bad-ciphertext")
        low, high = residue(ciphertext, p, q), residue(ciphertext, q, p)
        return low + p * ((high - low) * pow(p, -1, q) % q)


def residue(ciphertext: int, p: int, q: int) -> int:
    """The plaintext `m` modulo `p`, from c^(p - 1) = 1 - m * p * q modulo p^2."""
    return (1 - pow(ciphertext, p - 1, p * p)) // p * pow(q, -1, p) % p
