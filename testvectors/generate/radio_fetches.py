"""`radio-fetch`."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from reference.operations import Json, to_json
from reference.packets import crypt_chunk
from reference.wire import u8, u64

from .draws import draw
from .faults import flipped, with_byte
from .packets import BODIES, DEVICE, DIGEST, KEYS, NONCE, PAIR, progress, reply_of
from .radio import little, piece, request, tag
from .suite import Suite


@dataclass(frozen=True)
class Wish:
    """What a device fetches. By default that is 4 chunks of 40 bytes, and one of 10."""

    length: int = 170
    offset: int = 0
    packet_size: int = 51
    burst: int = 32
    digest: bytes = DIGEST
    nonce: bytes = NONCE

    @property
    def step(self) -> int:
        return self.packet_size - 11

    @property
    def content(self) -> bytes:
        return draw("content", self.length)

    def chunk(self, index: int, size: int | None = None) -> bytes:
        start = index * self.step
        plain = self.content[start : start + self.step] if size is None else bytes(size)
        offset = self.offset + start
        body = u8(0x30) + little(offset, 2) + crypt_chunk(PAIR, self.digest, offset, plain)
        return body + tag("a chunk.", self.digest + u64(offset) + body)

    def chunks(self, *indices: int) -> list[bytes]:
        return [self.chunk(index) for index in indices]

    def asking(self, indices: Sequence[int]) -> bytes:
        start, end = indices[0] * self.step, min((indices[-1] + 1) * self.step, self.length)
        return request(
            0x22,
            KEYS.id,
            tag("a handle", self.nonce, 4),
            self.digest[:8],
            little(self.offset + start, 5),
            little(end - start, 2),
            little(self.packet_size, 2),
            little(sum(2 ** (index - indices[0]) for index in indices), 4),
        )

    @property
    def first_request(self) -> bytes:
        return self.asking(range(min(self.burst, -(-self.length // self.step))))

    def last_piece(self, body: bytes) -> bytes:
        return piece(self.first_request, u8(0x32) + body)

    def fields(self, answers: Sequence[bytes]) -> Json:
        return DEVICE.installed() | {
            "packet_size": self.packet_size,
            "burst": self.burst,
            "nonce": self.nonce,
            "digest": self.digest,
            "offset": u64(self.offset),
            "len": self.length,
            "answers": answers,
        }


SHORT = Wish()
LONG = Wish(2048)


def add_cases(suite: Suite) -> None:
    add_fetches(suite)
    add_bad_chunks(suite)
    add_bad_replies(suite)


def add_fetches(suite: Suite) -> None:
    # The chunks that come, and those that the device asks for afterwards.
    cases: list[tuple[str, str, Wish, Sequence[int], Sequence[int]]] = [
        ("one byte", "Limit", Wish(1, burst=1), [0], []),
        ("chunks in another order", "Order BlockEdge", SHORT, [4, 2, 0, 3, 1], []),
        ("full packets of 180 bytes", "BlockEdge", Wish(338, 63, 180, 2), [0, 1], []),
        ("the largest packets, and a short burst", "Limit", Wish(2048, 5, 512, 2), [0, 1], [2, 3]),
        ("every chunk is lost", "Lost Limit", LONG, [], range(32)),
        ("two chunks are lost", "Lost", SHORT, [0, 2, 3], [1, 4]),
        ("a burst passes over what is held", "Lost", Wish(400, burst=3), [1, 2], [0, 3, 4]),
        ("chunks that were not asked for", "Order", Wish(burst=1), [3, 0, 1], [2]),
        ("only 32 chunks have a name", "Lost Limit", LONG, range(1, 32), [0]),
        ("the names move on with the first chunk", "Limit", LONG, [0, 32], range(1, 32)),
        ("low bits that wrap", "Wraparound", Wish(offset=3 * 2**16 - 80), [2, 1, 0, 4], [3]),
        ("across block 2^32", "Wraparound BlockEdge", Wish(159, 2**38 - 70, 64), [0, 1], [2]),
        ("the greatest offset", "Extreme", Wish(41, 2**39 - 1), [0], [1]),
    ]
    for comment, flags, wish, come, again in cases:
        given = wish.fields(wish.chunks(*come))
        output = suite.valid("radio-fetch", comment, f"Radio Burst {flags}", given)
        expected = {
            "request": wish.first_request,
            "reply": None,
            "bytes": wish.content[: again[0] * wish.step] if again else wish.content,
            "again": wish.asking(again) if again else None,
        }
        assert output == to_json(expected), comment
        assert all(len(packet) <= wish.packet_size for packet in given["answers"])

    given = SHORT.fields([*SHORT.chunks(0, 2), SHORT.last_piece(reply_of("late"))])
    output = suite.valid("radio-fetch", "the reply late, after two chunks", "Radio Reply", given)
    assert (output["reply"], output["again"]) == ("late", None)
    assert output["bytes"] == SHORT.content[:40].hex()


def add_bad_chunks(suite: Suite) -> None:
    first, second = SHORT.chunks(0, 1)
    # A burst names a download by 8 bytes, but a chunk's tag covers them all.
    other_digest = replace(SHORT, digest=flipped(DIGEST, 31)).chunk(0)
    for comment, flags, wish, answers, error in (
        ("a chunk twice, before the first gap", "Repeated", SHORT, [first, first], "stray"),
        ("a chunk twice, after the first gap", "Repeated", SHORT, [second, second], "stray"),
        ("the 33rd chunk", "Limit", LONG, [LONG.chunk(32)], "stray"),
        ("a chunk after the last", "Limit", Wish(160), [SHORT.chunk(4)], "stray"),
        ("a chunk between two offsets", "Stray", SHORT, [Wish(offset=1).chunk(0)], "stray"),
        ("a chunk that is a byte short", "Length", SHORT, [SHORT.chunk(0, 39)], "stray"),
        ("a last chunk that is a byte long", "Length", SHORT, [SHORT.chunk(4, 11)], "stray"),
        ("an empty chunk", "Empty", SHORT, [SHORT.chunk(0, 0)], "stray"),
        ("3 bytes that name no chunk", "Truncated Limit", SHORT, [b"\x30\x01\0"], "stray"),
        ("a chunk cut to 2 bytes", "Truncated Limit", SHORT, [b"\x30\x01"], "malformed"),
        ("a chunk cut to 7 bytes", "Truncated Limit", SHORT, [first[:7]], "malformed"),
        ("a chunk cut to 8 bytes", "Truncated Limit", SHORT, [first[:8]], "tag"),
        ("a changed byte", "Tampered", SHORT, [flipped(first, 3)], "tag"),
        ("a forged copy of a held chunk", "Tampered", SHORT, [second, flipped(second, -1)], "tag"),
        ("a chunk moved to another offset", "Tampered", SHORT, [with_byte(first, 1, 40)], "tag"),
        ("a chunk from 2^16 further on", "Wraparound", SHORT, [Wish(offset=2**16).chunk(0)], "tag"),
        ("a chunk of a digest with the same start", "Binding", SHORT, [other_digest], "tag"),
        ("no bytes, after the last chunk", "Stray Empty", Wish(40), [first, b""], "stray"),
    ):
        suite.invalid("radio-fetch", comment, f"Radio {flags}", wish.fields(answers), error)


def add_bad_replies(suite: Suite) -> None:
    late = reply_of("late")
    earlier = replace(SHORT, nonce=flipped(NONCE, 15)).last_piece(late)
    not_last = piece(SHORT.first_request, u8(0x31) + late)
    for comment, flags, answers, error in (
        ("a reply from before the last poll", "Binding", [earlier], "tag"),
        ("a piece that is not the last", "Stray", [not_last], "stray"),
        ("progress as the answer", "Stray", [SHORT.last_piece(progress(0))], "stray"),
        ("a chunk of the longer form", "Stray", [SHORT.last_piece(BODIES["a chunk"])], "stray"),
        (
            "a reply with a byte more",
            "Extended",
            [SHORT.last_piece(late + b"\0")],
            "trailing-bytes",
        ),
        ("a chunk after a reply", "Stray Reply", [SHORT.last_piece(late), SHORT.chunk(0)], "stray"),
    ):
        suite.invalid("radio-fetch", comment, f"Radio {flags}", SHORT.fields(answers), error)
