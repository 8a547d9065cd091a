"""Ways to damage bytes."""

from typing import NamedTuple

# The bits of f32s that are no bound.
BAD_BOUNDS = {
    "zero": 0x00000000,
    "the largest subnormal": 0x007FFFFF,
    "negative": 0xBF800000,
    "infinite": 0x7F800000,
    "a NaN": 0x7FC00000,
}


class Fault(NamedTuple):
    comment: str
    flags: str
    data: bytes
    error: str


def framing_faults(name: str, message: bytes) -> list[Fault]:
    """The faults that any message can have."""
    return [
        Fault(f"{name} without its last byte", "Truncated", message[:-1], "malformed"),
        Fault(f"{name} with a byte more", "Extended", message + b"\0", "trailing-bytes"),
        Fault(f"{name} of version 2", "Version", with_byte(message, 0, 2), "version"),
    ]


def with_byte(data: bytes, at: int, byte: int) -> bytes:
    changed = bytearray(data)
    changed[at] = byte
    return bytes(changed)


def flipped(data: bytes, at: int) -> bytes:
    return with_byte(data, at, data[at] ^ 1)


def padded(data: bytes, at: int = 0) -> bytes:
    """The data, with the one-byte varint at `at` written in two bytes."""
    assert data[at] < 0x80
    return data[:at] + bytes([data[at] | 0x80, 0]) + data[at + 1 :]
