"""Words of which only the top bits travel ("Compact reports")."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby
from math import isqrt

from .refusal import require
from .ring import RING_32, Ring, Vector
from .wire import Reader


@dataclass(frozen=True)
class Compaction:
    # b.
    bits: int

    @staticmethod
    def read(data: bytes) -> "Compaction":
        require(len(data) == 1 and 4 <= data[0] <= 31, "malformed")
        return Compaction(data[0])

    @property
    def step(self) -> int:
        """S."""
        return 1 << (32 - self.bits)

    def worst_error(self, count: int) -> int:
        return count * self.step // 2

    def room(self, count: int) -> int:
        return min(self.worst_error(count), isqrt(4 * count * self.step**2))

    def suits_check(self, bound: int, values: int) -> bool:
        """Whether a report's error is small enough for the norm check."""
        return 100 * self.step <= bound and 100 * self.step**2 * values <= 12 * bound**2

    def run_size(self, count: int) -> int:
        return -(-count * self.bits // 8)

    def write_run(self, words: Vector) -> bytes:
        tops = [word % RING_32.modulus // self.step for word in words]
        joined = sum(top << (place * self.bits) for place, top in enumerate(tops))
        return joined.to_bytes(self.run_size(len(words)), "little")

    def read_run(self, reader: Reader, count: int) -> Vector:
        joined = int.from_bytes(reader.take(self.run_size(count)), "little")
        tops = [(joined >> (place * self.bits)) % 2**self.bits for place in range(count)]
        return [top * self.step + self.step // 2 - top % 2 for top in tops]


class Payload:
    """A report's words as they travel. `compact` has the indices of those that are cut."""

    def __init__(self, compaction: Compaction, rings: Sequence[Ring], compact: set[int]) -> None:
        self.compaction = compaction
        # None stands for a compact word, so each row of those is a run.
        forms = [None if at in compact else ring for at, ring in enumerate(rings)]
        self.rows = [(ring, len(list(row))) for ring, row in groupby(forms)]

    @property
    def size(self) -> int:
        return sum(
            count * ring.size if ring else self.compaction.run_size(count)
            for ring, count in self.rows
        )

    def write(self, words: Vector) -> bytes:
        data = b""
        for ring, count in self.rows:
            row, words = words[:count], words[count:]
            data += ring.pack(row) if ring else self.compaction.write_run(row)
        return data

    def read(self, data: bytes) -> Vector:
        """The words that the leader takes in place of those that were masked."""
        reader, words = Reader(data), []
        for ring, count in self.rows:
            if ring:
                words += ring.unpack(reader.take(count * ring.size))
            else:
                words += self.compaction.read_run(reader, count)
        return words
