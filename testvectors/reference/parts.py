"""The parts of a body between hosts ("Transports")."""

from .refusal import require
from .wire import Reader

LONGEST_PART = 2**22


def read_parts(body: bytes) -> list[bytes]:
    """Only the request says which message a part is, so they are not read as messages here."""
    reader, parts = Reader(body), []
    while reader.unread:
        size = reader.unsigned(32)
        require(size <= LONGEST_PART, "malformed")
        parts.append(reader.take(size))
    return parts
