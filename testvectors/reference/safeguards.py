"""Extension 1 of a task, which only servers read ("Safeguards")."""

from dataclasses import dataclass

from .dtypes import FLOATS
from .refusal import require
from .task import Task
from .wire import Reader

EXTENSION_ID = 1


@dataclass(frozen=True)
class Safeguards:
    sigma: int = 0
    delta_bits: int = 0
    max_rounds: int = 0
    unchecked: bool = False

    @staticmethod
    def of(task: Task) -> "Safeguards":
        found = [
            data for identifier, data in task.extensions.optional if identifier == EXTENSION_ID
        ]
        require(len(found) <= 1, "malformed")
        safeguards = Safeguards.read(found[0]) if found else Safeguards()
        safeguards.check(task)
        return safeguards

    @staticmethod
    def read(data: bytes) -> "Safeguards":
        reader = Reader(data)
        safeguards = Safeguards(
            sigma=reader.unsigned(32),
            delta_bits=reader.unsigned(64),
            max_rounds=reader.unsigned(32),
            unchecked=reader.flag(),
        )
        require(not reader.unread, "malformed")
        return safeguards

    def check(self, task: Task) -> None:
        require(task.scheme == "shares" or task.norm_bound == 0, "safeguards")
        if self.sigma:
            require(task.norm_bound > 0 and self.max_rounds > 0, "safeguards")
            require(not task.metrics, "safeguards")
            double = FLOATS["f64"]
            require(self.delta_bits < double.infinity, "safeguards")
            require(0 < double.value(self.delta_bits) < 1, "safeguards")
        else:
            require(self.delta_bits == 0, "safeguards")
        require(task.norm_bound > 0 or not self.unchecked, "safeguards")

        # The task's own check leaves room of at least 0, so both sides can be squared.
        room = task.ring.largest - 2 * task.norm_bound * task.max_devices
        require((10 * self.sigma) ** 2 * len(task.aggregators) <= room**2, "overflow")
