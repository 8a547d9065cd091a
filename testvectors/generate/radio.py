"""The leader's side of radio packets, on the standard library's HMAC, for the cases to share."""

import hmac

from reference.wire import pieces, u8

from .packets import PAIR


def tag(label: str, data: bytes, size: int = 8, pair: bytes = PAIR) -> bytes:
    return hmac.digest(pair, f"hushsum {label}".encode() + b"\x01" + data + b"\x01", "sha256")[
        :size
    ]


def little(number: int, size: int) -> bytes:
    """The low bytes of the number."""
    return (number % (1 << 8 * size)).to_bytes(size, "little")


def request(kind: int, *fields: bytes, pair: bytes = PAIR) -> bytes:
    body = u8(kind) + b"".join(fields)
    return body + tag("requests", body, pair=pair)


def piece(before: bytes, body: bytes, pair: bytes = PAIR) -> bytes:
    """`before` is the request or the piece before, and `body` starts with the kind."""
    return body + tag("a piece.", before[-8:] + body, pair=pair)


def in_pieces(asked: bytes, answer: bytes, packet_size: int = 51) -> list[bytes]:
    parts, packets = pieces(answer, packet_size - 9), [asked]
    for index, part in enumerate(parts, 1):
        packets.append(piece(packets[-1], u8(0x32 if index == len(parts) else 0x31) + part))
    return packets[1:]
