"""What a round asks of the devices ("Tasks and briefs")."""

from collections.abc import Sequence
from dataclasses import dataclass

from .refusal import require
from .task import Metric, are_sound, read_prescale
from .wire import Reader

SUMS = ("sum", "noisy sum")
NOTICES = ("latest", "done", "spent")
KINDS = ("train", "evaluate", *SUMS, *NOTICES)


@dataclass(frozen=True)
class Brief:
    """The defaults stand for a round without one, which keeps the task's prescales."""

    kind: str = "train"
    attempt: int = 0
    values: int = 0
    integers: bool = False
    names: bytes = b""
    prescales: Sequence[int] = ()

    @staticmethod
    def read(data: bytes) -> "Brief":
        reader = Reader(data)
        brief = Brief(
            kind=reader.choice(KINDS),
            attempt=reader.unsigned(8),
            values=reader.unsigned(32),
            integers=reader.flag(),
            names=reader.byte_list(),
            prescales=reader.packed(read_prescale),
        )
        require(not reader.unread and brief.fits_its_kind(), "malformed")
        return brief

    @property
    def metrics(self) -> list[Metric]:
        """An evaluation's."""
        return Reader(self.names).to_the_end(Metric.read)

    @property
    def question(self) -> tuple[str, int, bool, bytes]:
        """What stays the same when a round is repeated."""
        return self.kind, self.values, self.integers, self.names

    def fits_its_kind(self) -> bool:
        if (self.values > 0) != (self.kind in SUMS) or (
            self.integers and self.kind not in ("sum", "evaluate")
        ):
            return False
        if self.kind in SUMS:
            return 1 <= len(self.names) <= 64 and len(self.prescales) == 1
        if self.kind == "evaluate":
            return are_sound(self.metrics) and 1 <= len(self.metrics) == len(self.prescales)
        return not self.names and bool(self.prescales) == (self.kind == "train")
