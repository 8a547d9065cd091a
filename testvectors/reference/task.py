"""Tasks of both formats ("Task" and "Tasks and briefs")."""

from dataclasses import dataclass
from fractions import Fraction
from math import ceil

from .ciphers import AES, CHACHA, MaskCipher
from .compact import Compaction
from .dtypes import power_of_two
from .layout import Layout
from .primitives import sha256
from .refusal import require
from .ring import Ring
from .wire import COMPACT_EXTENSION, FORMAT_2_EXTENSION, Extensions, Reader, message_reader

SCHEMES = ("shares", "paillier")
UPDATES = ("delta", "weights", "gradient")
RINGS = (16, 32, 64)
ROUNDINGS = ("nearest", "stochastic")
SCALES = ("stated", "following")


@dataclass(frozen=True)
class Metric:
    name: bytes
    bound: Fraction

    @staticmethod
    def read(reader: Reader) -> "Metric":
        return Metric(reader.byte_list(), reader.bound())


def are_sound(metrics: list[Metric]) -> bool:
    names = [metric.name for metric in metrics]
    return len(set(names)) == len(names) <= 16 and all(1 <= len(name) <= 32 for name in names)


@dataclass(frozen=True)
class Task:
    digest: bytes
    salt: bytes
    scheme: str
    aggregators: list[bytes]
    collector: bytes
    layout: bytes
    update: str
    ring: Ring
    frac_bits: int
    clip: Fraction
    rounding: str
    min_devices: int
    max_devices: int
    max_weight: int
    norm_bound: int
    metrics: list[Metric]
    prescales: list[int]
    extensions: Extensions

    @staticmethod
    def read(data: bytes, layout: Layout) -> "Task":
        with message_reader(data) as reader:
            task = Task(
                digest=sha256(data),
                salt=reader.take(16),
                scheme=reader.choice(SCHEMES),
                aggregators=reader.list_of(lambda item: item.take(32)),
                collector=reader.take(32),
                layout=reader.digest(),
                update=reader.choice(UPDATES),
                ring=Ring(reader.choice(RINGS)),
                frac_bits=reader.signed(16),
                clip=reader.bound(),
                rounding=reader.choice(ROUNDINGS),
                min_devices=reader.unsigned(32),
                max_devices=reader.unsigned(32),
                max_weight=reader.unsigned(32),
                norm_bound=reader.unsigned(32),
                metrics=reader.packed(Metric.read),
                prescales=reader.packed(read_prescale),
                extensions=reader.extensions(FORMAT_2_EXTENSION, COMPACT_EXTENSION),
            )
        task.check(layout)
        return task

    @property
    def scales(self) -> str | None:
        """What becomes of the trained tensors in format 2, and None in format 1."""
        data = self.extensions.critical.get(FORMAT_2_EXTENSION)
        if data is None:
            return None
        require(len(data) == 1, "malformed")
        return Reader(data).choice(SCALES)

    @property
    def compaction(self) -> Compaction | None:
        """None if the reports are whole."""
        data = self.extensions.critical.get(COMPACT_EXTENSION)
        return None if data is None else Compaction.read(data)

    @property
    def ciphers(self) -> list[MaskCipher]:
        """The task's format decides, even where a round of format 1 has a brief."""
        return [CHACHA, AES] if self.scales and self.scheme == "shares" else [CHACHA]

    @property
    def has_weights(self) -> bool:
        return self.max_weight > 0

    @property
    def largest_word(self) -> int:
        """L."""
        return ceil(max(self.max_weight, 1) * self.clip * power_of_two(self.frac_bits))

    def check(self, layout: Layout) -> None:
        keys = [*self.aggregators, self.collector]
        scaled = len(layout.lengths) + (len(self.metrics) if self.scales else 0)
        parties = (1,) if self.scheme == "paillier" else (2, 3, 4)

        require(len(self.aggregators) in parties, "parties")
        require(len(set(keys)) == len(keys), "repeated-key")
        require(1 <= self.min_devices <= self.max_devices, "device-limits")
        require(are_sound(self.metrics), "metrics")
        require(self.max_devices * self.largest_word <= self.ring.largest, "overflow")
        require(self.largest_word >= 16, "precision")
        require(self.layout == layout.digest, "wrong-layout")
        require(len(self.prescales) == scaled, "wrong-layout")
        if self.compaction:
            require(self.ring.bits == 32 and self.rounding == "nearest", "malformed")
        if self.norm_bound:
            self.check_norm_bound(layout)

    def check_norm_bound(self, layout: Layout) -> None:
        require(2 * self.norm_bound * self.max_devices <= self.ring.largest, "overflow")
        require(self.norm_bound <= 2**32 // 250, "overflow")
        require(
            self.scales is None
            and self.update in ("delta", "gradient")
            and self.ring.bits == 32
            and not self.has_weights
            and len(set(self.prescales)) == 1
            and "buffer" not in layout.roles,
            "norm-bound-task",
        )
        require(self.norm_bound**2 > 4 * layout.values, "norm-bound-size")

    def check_count(self, count: int) -> None:
        require(count >= self.min_devices, "below-minimum")
        require(count <= self.max_devices, "above-maximum")


def read_prescale(reader: Reader) -> int:
    prescale = reader.signed(16)
    require(-4096 <= prescale <= 4096, "malformed")
    return prescale
