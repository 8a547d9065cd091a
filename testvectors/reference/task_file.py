"""A task's file, and the checks of a task that only servers make ("Task")."""

from dataclasses import dataclass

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
        return TaskFile(task, layout, Safeguards.of(task), PublicKey.of(task))

    @property
    def checked(self) -> bool:
        return self.task.norm_bound > 0 and not self.safeguards.unchecked
