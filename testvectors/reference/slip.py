"""Packets on a serial line ("Transports")."""

END, ESCAPE = b"\xc0", b"\xdb"
UNESCAPED = {b"\xdc": END, b"\xdd": ESCAPE}
LONGEST_PACKET = 65_565


def frame(packet: bytes) -> bytes:
    # `db` goes first, or the one that stands for a `c0` would be escaped again.
    return END + packet.replace(ESCAPE, ESCAPE + b"\xdd").replace(END, ESCAPE + b"\xdc") + END


def unescape(data: bytes) -> bytes | None:
    start, *escaped = data.split(ESCAPE)
    if any(piece[:1] not in UNESCAPED for piece in escaped):
        return None
    return start + b"".join(UNESCAPED[piece[:1]] + piece[1:] for piece in escaped)


def read_packets(line: bytes) -> list[bytes]:
    # What follows the last `c0` is no packet yet.
    packets = map(unescape, line.split(END)[:-1])
    return [packet for packet in packets if packet and len(packet) <= LONGEST_PACKET]
