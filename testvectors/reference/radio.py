"""The shorter packets between a device and the leader ("Radio packets")."""

from .keys import DeviceKeys
from .packets import NEWS, PROGRESS, Answer, Progress, crypt_chunk, mac, read_body
from .refusal import require
from .report import TAGGED_HEADER_SIZE, Header
from .wire import Reader, pieces, u8, u16, u32, u64

POLL, LATEST, BURST, OPEN, FRAME, ASKING_FRAME = REQUEST_KINDS = range(0x20, 0x26)
CHUNK, PIECE, LAST_PIECE = range(0x30, 0x33)

TAG_SIZE = 8
LEAST_PACKET_SIZE = 51
LONGEST_ANSWER = 105
MOST_CHUNKS = 32

# The bytes of a request's fields before its packet size, and after it.
FIELD_SIZES = {
    POLL: (16 + 8 + 16, 0),
    LATEST: (16 + 8 + 16, 0),
    BURST: (16 + 4 + 8 + 5 + 2, 4),
    OPEN: (16 + 4 + 4 + 6 + 2, 6 + 2),
}


def tagged_request(pair: bytes, body: bytes) -> bytes:
    return body + mac(pair, b"hushsum requests", body, TAG_SIZE)


def tagged_chunk(pair: bytes, digest: bytes, offset: int, body: bytes) -> bytes:
    return body + mac(pair, b"hushsum a chunk.", digest + u64(offset) + body, TAG_SIZE)


def tagged_piece(pair: bytes, before: bytes, body: bytes) -> bytes:
    """`before` is the request, or the piece before this one."""
    return body + mac(pair, b"hushsum a piece.", before[-TAG_SIZE:] + body, TAG_SIZE)


def short_name(pair: bytes, data: bytes, size: int) -> bytes:
    """A salt, a mark or a handle."""
    return mac(pair, b"hushsum a handle", data, size)


def is_request(packet: bytes) -> bool:
    return bool(packet) and packet[0] in REQUEST_KINDS


def read_request(pair: bytes, packet: bytes) -> int:
    reader = Reader(packet[:-TAG_SIZE])
    kind = reader.unsigned(8)
    if kind in FIELD_SIZES:
        before, after = FIELD_SIZES[kind]
        reader.take(before)
        require(reader.unsigned(16) >= LEAST_PACKET_SIZE, "malformed")
        require(len(reader.unread) == after, "malformed")
    else:
        require(len(reader.unread) > 5 + 3, "malformed")
    require(packet == tagged_request(pair, packet[:-TAG_SIZE]), "tag")
    return kind


class Listener:
    """Joins the pieces that answer one request. In a fetch, only a reply is expected."""

    def __init__(self, pair: bytes, request: bytes, expected_kind: int | None) -> None:
        self.pair, self.request, self.expected_kind = pair, request, expected_kind
        self.pieces: list[bytes] = []
        self.answer: Answer | None = None

    def take(self, packet: bytes) -> None:
        require(self.answer is None, "stray")
        require(len(packet) >= TAG_SIZE, "malformed")
        body = packet[:-TAG_SIZE]
        if packet == tagged_piece(self.pair, self.request, body):
            chain = [packet]
        else:
            before = self.pieces[-1] if self.pieces else self.request
            require(packet == tagged_piece(self.pair, before, body), "tag")
            chain = [*self.pieces, packet]
        require(body[:1] in (u8(PIECE), u8(LAST_PIECE)), "malformed")
        require(body[0] == LAST_PIECE or self.expected_kind == NEWS, "stray")

        joined = b"".join(piece[1:-TAG_SIZE] for piece in chain)
        require(len(joined) <= LONGEST_ANSWER, "malformed")
        if body[0] == LAST_PIECE:
            self.answer = read_body(joined, self.expected_kind)
        self.pieces = chain


class Poll(Listener):
    def __init__(
        self, device: DeviceKeys, packet_size: int, layout: bytes, nonce: bytes, latest: bool
    ) -> None:
        body = u8(LATEST if latest else POLL) + device.id + layout[:8] + nonce + u16(packet_size)
        super().__init__(device.pairs[0], tagged_request(device.pairs[0], body), NEWS)


class Fetch:
    """`burst` is how many chunks the device can receive in a row."""

    def __init__(
        self,
        device: DeviceKeys,
        packet_size: int,
        burst: int,
        nonce: bytes,
        digest: bytes,
        wanted: range,
    ) -> None:
        self.device, self.packet_size, self.burst = device, packet_size, burst
        self.pair, self.nonce, self.digest = device.pairs[0], nonce, digest
        size = packet_size - 11
        self.spans = [wanted[at : at + size] for at in range(0, len(wanted), size)]
        self.chunks: dict[range, bytes] = {}
        self.listener = Listener(self.pair, self.request(), None)

    @property
    def first_lacking(self) -> int:
        lacking = (at for at, span in enumerate(self.spans) if span not in self.chunks)
        return next(lacking, len(self.spans))

    @property
    def has_ended(self) -> bool:
        return self.listener.answer is not None or self.first_lacking == len(self.spans)

    @property
    def data(self) -> bytes:
        """The bytes before the first chunk that is lacking."""
        return b"".join(self.chunks[span] for span in self.spans[: self.first_lacking])

    def nameable(self) -> list[range]:
        spans = self.spans[self.first_lacking :][:MOST_CHUNKS]
        return [span for span in spans if span.stop - spans[0].start < 2**16]

    def request(self) -> bytes:
        spans = self.nameable()
        asked = [at for at, span in enumerate(spans) if span not in self.chunks][: self.burst]
        offset = spans[0].start
        fields = (
            self.device.id,
            short_name(self.pair, self.nonce, 4),
            self.digest[:8],
            offset.to_bytes(5, "little"),
            u16(spans[asked[-1]].stop - offset),
            u16(self.packet_size),
            u32(sum(1 << at for at in asked)),
        )
        return tagged_request(self.pair, u8(BURST) + b"".join(fields))

    def take(self, packet: bytes) -> None:
        require(not self.has_ended, "stray")
        if len(packet) >= 3 and packet[0] == CHUNK:
            self.take_chunk(packet)
        else:
            self.listener.take(packet)

    def take_chunk(self, packet: bytes) -> None:
        named = [span for span in self.nameable() if u16(span.start % 2**16) == packet[1:3]]
        require(bool(named), "stray")
        (span,), body = named, packet[:-TAG_SIZE]
        require(len(packet) >= TAG_SIZE, "malformed")
        require(packet == tagged_chunk(self.pair, self.digest, span.start, body), "tag")
        require(span not in self.chunks and len(body) == 3 + len(span), "stray")
        self.chunks[span] = crypt_chunk(self.pair, self.digest, span.start, body[3:])


class Upload(Listener):
    """Its request is the open."""

    def __init__(
        self, device: DeviceKeys, packet_size: int, report: bytes, times_answered: int = 0
    ) -> None:
        pair, header = device.pairs[0], Header.read(report)
        fields = (
            header.device,
            header.task_prefix[:4],
            u32(header.round_number),
            u64(header.clock)[:6],
            u16(header.segment_size // 64),
            u16(packet_size),
            short_name(pair, report[:TAGGED_HEADER_SIZE], 6),
            u16(times_answered),
        )
        super().__init__(pair, tagged_request(pair, u8(OPEN) + b"".join(fields)), PROGRESS)
        self.parts = pieces(report, packet_size - 17)

    def frames(self, progress: Progress) -> list[bytes]:
        handle = short_name(self.pair, self.request[:41], 5)
        lacking = [index for index in range(len(self.parts)) if progress.lacks(index)]
        frames = []
        for index in lacking:
            kind = ASKING_FRAME if index == lacking[-1] else FRAME
            body = u8(kind) + handle + index.to_bytes(3, "little") + self.parts[index]
            frames.append(tagged_request(self.pair, body))
        return frames
