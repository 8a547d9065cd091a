"""`poll`, `fetch`, `upload` and `request`."""

from collections.abc import Sequence

from reference import packets
from reference.operations import Json
from reference.packets import CHUNK, NEWS, PROGRESS, REPLIES, REPLY
from reference.report import tagged_segments
from reference.wire import message, u8, u32, u64

from .deployment import Deployment, Device, trained
from .draws import draw
from .faults import Fault, flipped, framing_faults, with_byte
from .suite import Suite

DEVICE = Device()
KEYS = DEVICE.keys
PAIR = KEYS.pairs[0]
NONCE = draw("poll", 16)
DIGEST = draw("download")
POLL = packets.poll(KEYS, DEVICE.deployment.layout.digest, NONCE)


def news(round_: bytes = u8(0)) -> bytes:
    return message(u8(NEWS), draw("task"), u32(180), u64(2**63 + 5), u32(2**32 - 1), round_)


def open_round(reply: bytes = u8(0)) -> bytes:
    return u8(1) + u32(7) + draw("round") + u32(40) + u64(2**40 + 1) + u32(3600) + reply


def progress(first_missing: int, held: int = 0) -> bytes:
    return message(u8(PROGRESS), u32(first_missing), u32(held))


def reply_of(name: str) -> bytes:
    return message(u8(REPLY), u8(REPLIES.index(name)))


BODIES = {"news": news(), "a chunk": message(u8(CHUNK), b"x"), "progress": progress(0)}


def bad_answers(request: bytes, expected: str, own_faults: Sequence[Fault]) -> list[Fault]:
    """Answers that are authentic but wrong, and answers that were changed on the way."""
    body = BODIES[expected]
    authentic = [
        *own_faults,
        Fault("kind 4", "Choice", with_byte(body, 1, 4), "malformed"),
        Fault("reply 8", "Choice", message(u8(REPLY), u8(8)), "malformed"),
        *[
            Fault(f"{name} as the answer", "Stray", other, "stray")
            for name, other in BODIES.items()
            if name != expected
        ],
    ]
    sound = packets.tagged_answer(PAIR, request, body)
    earlier = packets.tagged_answer(PAIR, flipped(request, -1), body)
    return [
        *[f._replace(data=packets.tagged_answer(PAIR, request, f.data)) for f in authentic],
        Fault("a changed tag", "Tampered", flipped(sound, -1), "tag"),
        Fault("a changed field", "Tampered", flipped(sound, 2), "tag"),
        Fault(
            "a version that was changed on the way", "Tampered Version", flipped(sound, 0), "tag"
        ),
        Fault("the answer to another request", "Binding", earlier, "tag"),
        Fault("an answer cut to 16 bytes", "Truncated Limit", sound[:16], "tag"),
        Fault("an answer cut to 15 bytes", "Truncated Limit", sound[:15], "malformed"),
    ]


def add_cases(suite: Suite) -> None:
    add_polls(suite)
    add_fetches(suite)
    add_uploads(suite)
    add_requests(suite)


def add_polls(suite: Suite) -> None:
    fields = DEVICE.installed() | {"nonce": NONCE}

    def valid(comment: str, flags: str, body: bytes) -> Json:
        answer = packets.tagged_answer(PAIR, POLL, body)
        return suite.valid("poll", comment, flags, fields | {"answer": answer})

    assert valid("news without a round", "Empty", news())["news"]["round"] is None
    assert valid("news with a round", "Choice", news(open_round()))["news"]["round"]["number"] == 7
    for name in ("stored", "refused"):
        body = news(open_round(u8(1) + u8(REPLIES.index(name))))
        assert (
            valid(f"news of a report that is {name}", "Reply", body)["news"]["round"]["reply"]
            == name
        )
    for name in REPLIES:
        assert valid(f"the reply {name}", "Reply", reply_of(name))["reply"] == name

    faults = [
        *framing_faults("news", news(open_round())),
        *framing_faults("a reply", reply_of("late")),
        Fault("only a tag", "Empty", b"", "malformed"),
        Fault(
            "the round's option is 2", "Choice", news(with_byte(open_round(), 0, 2)), "malformed"
        ),
        Fault("the reply's option is 2", "Choice", news(open_round(u8(2) + u8(0))), "malformed"),
        Fault("reply 8 in the news", "Choice", news(open_round(u8(1) + u8(8))), "malformed"),
    ]
    other_key = packets.tagged_answer(KEYS.pairs[1], POLL, news())
    for comment, flags, answer, error in [
        *bad_answers(POLL, "news", faults),
        Fault("news from another aggregator", "Binding", other_key, "tag"),
        Fault("the poll itself", "Binding", POLL, "tag"),
    ]:
        suite.invalid("poll", comment, flags, fields | {"answer": answer}, error)


def add_fetches(suite: Suite) -> None:
    def fetch_input(offset: int, wanted: int, body: bytes) -> Json:
        answer = packets.tagged_answer(
            PAIR, packets.fetch(KEYS, NONCE, DIGEST, offset, wanted), body
        )
        asked = {"nonce": NONCE, "digest": DIGEST, "offset": u64(offset), "len": wanted}
        return DEVICE.installed() | asked | {"answer": answer}

    for comment, flags, offset, wanted, size in (
        ("one byte", "Limit", 0, 1, 1),
        ("the largest chunk of a packet", "Limit BlockEdge", 0, 162, 162),
        ("from a block's last byte", "BlockEdge", 63, 66, 66),
        ("less than was wanted", "Length", 162, 162, 5),
        ("across byte 2^32", "Wraparound", 2**32 - 10, 20, 20),
        ("across block 2^32", "Wraparound BlockEdge", 2**38 - 70, 140, 140),
        ("past byte 2^63", "Extreme", 2**63 + 1, 10, 10),
    ):
        plain = draw(comment, size)
        body = message(u8(CHUNK), packets.crypt_chunk(PAIR, DIGEST, offset, plain))
        output = suite.valid("fetch", comment, flags, fetch_input(offset, wanted, body))
        assert output["bytes"] == plain.hex()
    output = suite.valid("fetch", "the reply late", "Reply", fetch_input(0, 9, reply_of("late")))
    assert (output["reply"], output["bytes"]) == ("late", None)

    faults = [
        Fault("an empty chunk", "Stray Empty", message(u8(CHUNK)), "stray"),
        Fault("a byte more than was wanted", "Stray Limit", message(u8(CHUNK), bytes(10)), "stray"),
        Fault("a chunk of version 2", "Version", with_byte(BODIES["a chunk"], 0, 2), "version"),
        Fault("a reply with a byte more", "Extended", reply_of("late") + b"\0", "trailing-bytes"),
    ]
    request = packets.fetch(KEYS, NONCE, DIGEST, 0, 9)
    for comment, flags, answer, error in bad_answers(request, "a chunk", faults):
        suite.invalid("fetch", comment, flags, fetch_input(0, 9, b"") | {"answer": answer}, error)


def upload_input(device: Device, body: bytes) -> Json:
    report = device.report()
    answer = packets.tagged_answer(PAIR, packets.begin(KEYS, report, 0), body)
    return device.installed() | {"report": report, "answer": answer}


def add_uploads(suite: Suite) -> None:
    four = Device(Deployment([trained("w", 50)]))
    wide = Device(Deployment([trained("w", 60)]), segment_size=128)
    long = Device(Deployment([trained("w", 199)], ring=64, parties=4))
    for comment, device, lacking in (
        ("one segment", DEVICE, [0]),
        ("nothing is held", four, [0, 1, 2, 3]),
        ("only the last is lacking", four, [3]),
        ("the last is held", four, [1, 2]),
        ("full segments of 128 bytes", wide, [0, 1]),
        ("gaps among 26 segments", long, [0, 8, 17, 24]),
    ):
        segments, first = tagged_segments(device.report()), lacking[0]
        held = sum(
            1 << (index - first) for index in range(first, len(segments)) if index not in lacking
        )
        output = suite.valid(
            "upload", comment, "Burst", upload_input(device, progress(first, held))
        )
        frames = [bytes.fromhex(frame) for frame in output["frames"]]
        assert [frame[13:] for frame in frames] == [segments[index] for index in lacking]
        assert [frame[1] for frame in frames] == [3] * (len(lacking) - 1) + [4]
        assert all(len(frame) <= 180 for frame in frames)
    for name in ("counted", "full"):
        output = suite.valid(
            "upload", f"the reply {name}", "Reply", upload_input(DEVICE, reply_of(name))
        )
        assert (output["reply"], output["frames"]) == (name, [])

    fields, request = upload_input(DEVICE, b""), packets.begin(KEYS, DEVICE.report(), 0)
    faults = framing_faults("progress", progress(0))
    for comment, flags, answer, error in bad_answers(request, "progress", faults):
        suite.invalid("upload", comment, flags, fields | {"answer": answer}, error)


def add_requests(suite: Suite) -> None:
    def invalid(comment: str, flags: str, packet: bytes, error: str) -> None:
        suite.invalid("request", comment, flags, {"pair": PAIR, "packet": packet}, error)

    def valid(comment: str, flags: str, packet: bytes) -> None:
        output = suite.valid("request", comment, flags, {"pair": PAIR, "packet": packet})
        assert output["kind"] == packet[1]

    for name, packet in {
        "a poll": POLL,
        "a fetch": packets.fetch(KEYS, NONCE, DIGEST, 2**40, 162),
        "a begin": packets.begin(KEYS, DEVICE.report(), 3),
    }.items():
        valid(name, "Choice", packet)
        # These are tagged afresh, so that the tag is not a second fault.
        for comment, flags, body, error in framing_faults(name, packet[:-16]):
            invalid(comment, flags, packets.tagged_request(PAIR, body), error)
        invalid(f"{name} with a changed tag", "Tampered", flipped(packet, -1), "tag")
        invalid(f"{name} with a changed last field", "Tampered", flipped(packet, -17), "tag")
        invalid(
            f"{name} under another key",
            "Binding",
            packets.tagged_request(KEYS.pairs[1], packet[:-16]),
            "tag",
        )

    for kind in (packets.FRAME, packets.ASKING_FRAME):
        start = message(u8(kind), draw("handle", 8), b"\xff" * 3)
        valid(f"kind {kind} with 17 bytes", "Limit", start + draw("segment", 17))
        valid(f"kind {kind} with a segment of 128 bytes", "Choice", start + draw("segment", 144))
        invalid(f"kind {kind} with 16 bytes", "Limit", start + draw("segment", 16), "malformed")
        invalid(f"kind {kind} cut in its index", "Truncated", start[:-1], "malformed")
        invalid(f"kind {kind} of version 0", "Version", flipped(start, 0) + bytes(17), "version")

    invalid("no bytes", "Empty", b"", "malformed")
    invalid("only the version", "Truncated", message(), "malformed")
    for kind in (6, 128):
        invalid(
            f"kind {kind}",
            "Choice",
            packets.tagged_request(PAIR, with_byte(POLL[:-16], 1, kind)),
            "malformed",
        )
