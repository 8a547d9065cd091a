"""The packets between a device and the leader ("Packets")."""

from dataclasses import dataclass

from .keys import DeviceKeys
from .primitives import BLOCK_SIZE, TAG_SIZE, chacha20, hkdf_expand
from .refusal import require
from .report import TAGGED_HEADER_SIZE, tagged_segments
from .wire import VERSION, Reader, message, message_reader, u8, u32, u64

POLL, FETCH, BEGIN, FRAME, ASKING_FRAME, LATEST = REQUEST_KINDS = range(6)
NEWS, CHUNK, PROGRESS, REPLY = ANSWER_KINDS = range(4)

REPLIES = (
    "stored",
    "counted",
    "begin-again",
    "late",
    "wrong-model",
    "unknown-task",
    "full",
    "refused",
)

# The bytes between a request's kind and its tag.
FIELD_SIZES = {POLL: 16 + 8 + 16, FETCH: 16 + 16 + 32 + 8 + 4, BEGIN: TAGGED_HEADER_SIZE + 4}
FIELD_SIZES[LATEST] = FIELD_SIZES[POLL]


@dataclass(frozen=True)
class OpenRound:
    number: int
    digest: bytes
    length: int
    model_length: int
    seconds_left: int
    reply: str | None

    @staticmethod
    def read(reader: Reader) -> "OpenRound":
        return OpenRound(
            number=reader.unsigned(32),
            digest=reader.digest(),
            length=reader.unsigned(32),
            model_length=reader.unsigned(64),
            seconds_left=reader.unsigned(32),
            reply=reader.option(lambda item: item.choice(REPLIES)),
        )


@dataclass(frozen=True)
class News:
    task: bytes
    task_length: int
    clock: int
    poll_after: int
    round: OpenRound | None

    @staticmethod
    def read(reader: Reader) -> "News":
        return News(
            task=reader.digest(),
            task_length=reader.unsigned(32),
            clock=reader.unsigned(64),
            poll_after=reader.unsigned(32),
            round=reader.option(OpenRound.read),
        )


@dataclass(frozen=True)
class Progress:
    first_missing: int
    held: int

    def lacks(self, index: int) -> bool:
        return index >= self.first_missing and not self.held >> (index - self.first_missing) & 1


@dataclass(frozen=True)
class Answer:
    """Exactly one field is set, once there is an answer."""

    news: News | None = None
    chunk: bytes | None = None
    progress: Progress | None = None
    reply: str | None = None


def mac(pair: bytes, label: bytes, data: bytes, size: int) -> bytes:
    return hkdf_expand(pair, label + VERSION + data, size)


def tagged_request(pair: bytes, body: bytes) -> bytes:
    return body + mac(pair, b"hushsum requests", body, TAG_SIZE)


def tagged_answer(pair: bytes, request: bytes, body: bytes) -> bytes:
    return body + mac(pair, b"hushsum responds", request[-16:] + body, TAG_SIZE)


def poll(device: DeviceKeys, layout: bytes, nonce: bytes) -> bytes:
    return tagged_request(device.pairs[0], message(u8(POLL), device.id, layout[:8], nonce))


def fetch(device: DeviceKeys, nonce: bytes, digest: bytes, offset: int, length: int) -> bytes:
    body = message(u8(FETCH), device.id, nonce, digest, u64(offset), u32(length))
    return tagged_request(device.pairs[0], body)


def begin(device: DeviceKeys, report: bytes, times_answered: int) -> bytes:
    body = message(u8(BEGIN), report[:TAGGED_HEADER_SIZE], u32(times_answered))
    return tagged_request(device.pairs[0], body)


def burst(device: DeviceKeys, report: bytes, progress: Progress) -> list[bytes]:
    handle = mac(device.pairs[0], b"hushsum a handle", report[:TAGGED_HEADER_SIZE], 8)
    segments = tagged_segments(report)
    lacking = [index for index in range(len(segments)) if progress.lacks(index)]
    return [
        message(
            u8(ASKING_FRAME if index == lacking[-1] else FRAME),
            handle,
            index.to_bytes(3, "little"),
            segments[index],
        )
        for index in lacking
    ]


def read_request(pair: bytes, packet: bytes) -> int:
    """The kind of a sound request. A frame's tag needs its report's key, so it is not checked."""
    with message_reader(packet) as reader:
        kind = reader.choice(REQUEST_KINDS)
        if kind in (FRAME, ASKING_FRAME):
            reader.take(8 + 3)
            require(len(reader.rest()) > TAG_SIZE, "malformed")
            return kind
        reader.take(FIELD_SIZES[kind] + TAG_SIZE)
    require(packet == tagged_request(pair, packet[:-TAG_SIZE]), "tag")
    return kind


def read_answer(device: DeviceKeys, request: bytes, packet: bytes, expected_kind: int) -> Answer:
    require(len(packet) >= TAG_SIZE, "malformed")
    body = packet[:-TAG_SIZE]
    require(packet == tagged_answer(device.pairs[0], request, body), "tag")
    return read_body(body, expected_kind)


def read_body(body: bytes, expected_kind: int | None) -> Answer:
    """An authentic answer without its tag. A reply is always expected."""
    with message_reader(body) as reader:
        kind = reader.choice(ANSWER_KINDS)
        require(kind in (expected_kind, REPLY), "stray")
        if kind == NEWS:
            return Answer(news=News.read(reader))
        if kind == CHUNK:
            return Answer(chunk=reader.rest())
        if kind == PROGRESS:
            return Answer(progress=Progress(reader.unsigned(32), reader.unsigned(32)))
        return Answer(reply=reader.choice(REPLIES))


def crypt_chunk(pair: bytes, digest: bytes, offset: int, chunk: bytes) -> bytes:
    key = mac(pair, b"hushsum download", digest, 32)
    block, skipped = divmod(offset, BLOCK_SIZE)
    stream = b""
    while len(stream) < skipped + len(chunk):
        high, low = divmod(block, 2**32)
        stream += chacha20(key, BLOCK_SIZE, counter=low, nonce=u32(high) + bytes(8))
        block += 1
    return bytes(a ^ b for a, b in zip(chunk, stream[skipped:], strict=False))


def open_chunk(device: DeviceKeys, digest: bytes, offset: int, wanted: int, chunk: bytes) -> bytes:
    require(1 <= len(chunk) <= wanted, "stray")
    return crypt_chunk(device.pairs[0], digest, offset, chunk)
