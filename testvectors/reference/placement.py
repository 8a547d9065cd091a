"""Where each word of a sum lies, and which ring it is in ("Sections")."""

from dataclasses import dataclass

from .refusal import require
from .ring import RING_64, Ring, Vector
from .sections import Contents, Section

ALIGNMENT = 64


@dataclass(frozen=True)
class Placed:
    """A section, with the indices of its words."""

    section: Section
    values: range
    tallies: range


class Placement:
    """The vector and then the scalars. It keeps runs of words, since a sum may have 2^24."""

    def __init__(self, contents: Contents) -> None:
        self.runs: list[tuple[Ring, int]] = []
        self.count = self.size = 0
        self.sections = []
        for section in contents.sections:
            values = self.in_vector(section.ring, section.length)
            tallies = self.append(section.ring, section.tallies)
            self.sections.append(Placed(section, values, tallies))

        self.weight = range(0)
        if contents.has_weights:
            place = self.append if contents.format_1 else self.in_vector
            self.weight = place(RING_64, 1)
        self.metrics = self.append(RING_64, len(contents.scalar_metrics))
        self.scalars = len(self.weight) + len(self.metrics) if contents.format_1 else 0

    def append(self, ring: Ring, count: int) -> range:
        self.runs.append((ring, count))
        self.count += count
        self.size += count * ring.size
        return range(self.count - count, self.count)

    def in_vector(self, ring: Ring, count: int) -> range:
        """Appends the words, after zeros that fill if the ring changes."""
        before = self.runs[-1][0] if self.runs else ring
        if before != ring:
            self.append(before, -self.size % ALIGNMENT // before.size)
        return self.append(ring, count)

    @property
    def rings(self) -> list[Ring]:
        return [ring for ring, count in self.runs for _ in range(count)]

    @property
    def tallies(self) -> list[int]:
        """The indices of all of them."""
        return [index for placed in self.sections for index in placed.tallies]

    def pack(self, words: Vector) -> bytes:
        return b"".join(ring.pack([word]) for ring, word in zip(self.rings, words, strict=True))

    def unpack(self, data: bytes) -> Vector:
        require(len(data) == self.size, "length")
        words: Vector = []
        for ring, count in self.runs:
            words += ring.unpack(data[: count * ring.size])
            data = data[count * ring.size :]
        return words

    def signed(self, words: Vector) -> Vector:
        return [ring.signed(word) for ring, word in zip(self.rings, words, strict=True)]

    def tallies_of(self, words: Vector) -> Vector:
        """The words that are tallies, without a sign, so that zeros fill each to 64 bits."""
        rings = self.rings
        return [words[index] % rings[index].modulus for index in self.tallies]
