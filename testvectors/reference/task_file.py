"""A task's file, and the checks of a task that only servers make ("Task")."""

from dataclasses import dataclass

from .compact import Compaction
from .layout import Layout, Tensor
from .paillier import PublicKey
from .refusal import require
from .safeguards import Safeguards
from .task import Task
from .wire import message_reader


@dataclass(frozen=True)
class TaskFile:
    task: Task
    layout: Layout
    safeguards: Safeguards
    key: PublicKey | None

    @staticmethod
    def read(data: bytes) -> "TaskFile":
        with message_reader(data) as reader:
            task_bytes = reader.byte_list()
            tensors = reader.list_of(Tensor.read)
        layout = Layout.of(tensors)
        task = Task.read(task_bytes, layout)
        for index in layout.integers:
            require(task.prescales[index] == -task.frac_bits, "scaled-integer")
        if task.scales == "following":
            room = task.ring.bits == 64 or (task.ring.bits == 32 and task.max_devices <= 32_768)
            require(room, "no-room-to-follow")
        file = TaskFile(task, layout, Safeguards.of(task), PublicKey.of(task))
        if task.compaction:
            file.check_compaction(task.compaction)
        return file

    @property
    def checked(self) -> bool:
        return self.task.norm_bound > 0 and not self.safeguards.unchecked

    def check_compaction(self, compaction: Compaction) -> None:
        task, room = self.task, compaction.room(self.task.max_devices)
        require(task.scheme == "shares" and bool(task.scales or task.norm_bound), "malformed")
        if task.scales == "following":
            require(room <= 2**31 // 3, "too-few-bits")
        else:
            largest_sum = max(task.largest_word, 2 * task.norm_bound) * task.max_devices
            left = task.ring.largest - largest_sum - room
            noise_squared = (10 * self.safeguards.sigma) ** 2 * len(task.aggregators)
            require(left >= 0 and noise_squared <= left**2, "overflow")
        if self.checked:
            require(compaction.suits_check(task.norm_bound, self.layout.values), "too-few-bits")
