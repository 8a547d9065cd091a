"""The messages between the hosts of a run ("Links")."""

from collections.abc import Callable

from .wire import Reader, byte_list, message, message_reader, u8, u32

HOSTS = ("party", "dealer")
FAULTS = (
    "absent",
    "wrong key",
    "lost",
    "stalled",
    "other program",
    "other sharing",
    "garbled",
    "left",
    "failed",
)


def copy_abort(reader: Reader) -> bytes:
    host = reader.choice(HOSTS)
    party = reader.take(1) if host == "party" else b""
    return u8(HOSTS.index(host)) + party + u8(FAULTS.index(reader.choice(FAULTS)))


# For each kind, in order: read its fields and write them again.
KINDS: dict[str, Callable[[Reader], bytes]] = {
    "Hello": lambda reader: reader.digest() + reader.digest() + reader.take(16),
    "Pad": lambda reader: reader.take(32),
    "Orders": lambda reader: byte_list(reader.byte_list()),
    "Deal": lambda reader: reader.digest() + reader.take(32),
    "Correction": lambda reader: byte_list(reader.byte_list()),
    "Opening": lambda reader: byte_list(reader.byte_list()),
    "Alive": lambda reader: u32(reader.unsigned(32)),
    "Bye": lambda _: b"",
    "Abort": copy_abort,
}


def copy_message(data: bytes) -> bytes:
    with message_reader(data) as reader:
        index, copy_fields = reader.choice(list(enumerate(KINDS.values())))
        return message(u8(index), copy_fields(reader))
