"""A round's message ("Round")."""

from collections.abc import Sequence
from dataclasses import dataclass

from .brief import Brief
from .primitives import sha256
from .refusal import require
from .wire import FORMAT_2_EXTENSION, message_reader


@dataclass(frozen=True)
class Round:
    digest: bytes
    number: int
    model: bytes
    shift: int
    settings: bytes
    brief: Brief
    # The id and the bytes of each extension that a reader may skip.
    optional: Sequence[tuple[int, bytes]] = ()

    @staticmethod
    def read(data: bytes) -> "Round":
        with message_reader(data) as reader:
            number, model, shift = reader.unsigned(32), reader.digest(), reader.signed(8)
            settings = reader.byte_list()
            require(len(settings) <= 64, "malformed")
            optional, critical = reader.extensions(FORMAT_2_EXTENSION)
        brief = Brief.read(critical[FORMAT_2_EXTENSION]) if critical else Brief()
        return Round(sha256(data), number, model, shift, settings, brief, optional)

    def repeats(self, earlier: "Round") -> bool:
        return (
            self.number > earlier.number
            and self.number - self.brief.attempt == earlier.number - earlier.brief.attempt >= 0
            and (self.model, self.settings) == (earlier.model, earlier.settings)
            and self.brief.question == earlier.brief.question
        )
