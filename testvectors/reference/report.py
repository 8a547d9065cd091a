"""A device's report ("Report")."""

from dataclasses import dataclass

from cryptography.hazmat.primitives.ciphers.aead import ChaCha20Poly1305

from .ciphers import MaskCipher
from .context import Context
from .keys import DeviceKeys, rounding_seed
from .primitives import TAG_SIZE
from .refusal import require
from .ring import add
from .update import Update, encode_update
from .wire import message, message_reader, pieces, u32, u64

HEADER_SIZE = 65
TAGGED_HEADER_SIZE = HEADER_SIZE + TAG_SIZE


@dataclass(frozen=True)
class Header:
    task_prefix: bytes
    device: bytes
    round_number: int
    round_prefix: bytes
    nonce: bytes
    segment_size: int
    clock: int

    @staticmethod
    def read(report: bytes) -> "Header":
        with message_reader(report[:HEADER_SIZE]) as reader:
            return Header(
                task_prefix=reader.take(8),
                device=reader.take(16),
                round_number=reader.unsigned(32),
                round_prefix=reader.take(8),
                nonce=reader.take(16),
                segment_size=reader.unsigned(32),
                clock=reader.unsigned(64),
            )

    def write(self) -> bytes:
        return message(
            self.task_prefix,
            self.device,
            u32(self.round_number),
            self.round_prefix,
            self.nonce,
            u32(self.segment_size),
            u64(self.clock),
        )


def with_tag(segment_key: bytes, kind: int, index: int, data: bytes) -> bytes:
    return data + ChaCha20Poly1305(segment_key).encrypt(u32(kind) + u32(index) + u32(0), b"", data)


def tagged_header(segment_key: bytes, header: Header) -> bytes:
    return with_tag(segment_key, 0, 0, header.write())


def assemble(segment_key: bytes, header: Header, content: bytes) -> bytes:
    segments = enumerate(pieces(content, header.segment_size))
    tagged = [with_tag(segment_key, 1, index, segment) for index, segment in segments]
    return tagged_header(segment_key, header) + b"".join(tagged)


def tagged_segments(report: bytes) -> list[bytes]:
    return pieces(report[TAGGED_HEADER_SIZE:], Header.read(report).segment_size + TAG_SIZE)


def content_of(report: bytes) -> bytes:
    """The joined segments. This checks no tag."""
    return b"".join(segment[:-TAG_SIZE] for segment in tagged_segments(report))


def content_size(context: Context) -> int:
    return context.sent_size + TAG_SIZE * (len(context.task.aggregators) - 1)


def segment_size_fits(context: Context, size: int) -> bool:
    return size % 64 == 0 and 64 <= size <= 2**20 and content_size(context) <= size * 2**24


def make_report(
    context: Context,
    device: DeviceKeys,
    update: Update,
    nonce: bytes,
    segment_size: int,
    clock: int,
    cipher: MaskCipher,
) -> tuple[bytes, int]:
    """The report, and how many of the vector's values were clipped."""
    task, round_ = context.task, context.round
    device.check_masking(task)
    require(cipher in task.ciphers, "cipher")
    require(update.model == round_.model, "wrong-model")
    require(1 <= update.weight <= max(context.contents.max_weight, 1), "weight")
    require(segment_size_fits(context, segment_size), "segment-size")

    seed = rounding_seed(device.pairs, task.digest, nonce, round_.digest)
    words, clipped = encode_update(context, update, seed if task.rounding == "stochastic" else None)

    pairs = enumerate(device.pairs)
    keys = [context.report_keys(pair, index, nonce, cipher) for index, pair in pairs]
    masked = add(words, *map(context.mask, keys))
    sent = context.payload.write(masked) if context.payload else context.pack(masked)
    content = sent + b"".join(other.admission_tag for other in keys[1:])
    header = Header(
        task.digest[:8], device.id, round_.number, round_.digest[:8], nonce, segment_size, clock
    )
    return assemble(keys[0].segment_key, header, content), clipped
