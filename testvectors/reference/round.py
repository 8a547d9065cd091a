"""A round's message ("Round")."""

from dataclasses import dataclass

from .brief import Brief
from .primitives import sha256
from .refusal import require
from .wire import message_reader


@dataclass(frozen=True)
class Round:
    digest: bytes
    number: int
    model: bytes
    shift: int
    settings: bytes
    brief: Brief

    @staticmethod
    def read(data: bytes) -> "Round":
        with message_reader(data) as reader:
            number, model, shift = reader.unsigned(32), reader.digest(), reader.signed(8)
            settings = reader.byte_list()
            require(len(settings) <= 64, "malformed")
            critical = reader.extensions().critical
        brief = Brief() if critical is None else Brief.read(critical)
        return Round(sha256(data), number, model, shift, settings, brief)

    def repeats(self, earlier: "Round") -> bool:
        return (
            self.number > earlier.number
            and self.number - self.brief.attempt == earlier.number - earlier.brief.attempt >= 0
            and (self.model, self.settings) == (earlier.model, earlier.settings)
            and self.brief.question == earlier.brief.question
        )
