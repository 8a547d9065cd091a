"""`radio-poll` and `radio-upload`, whose answers come in pieces."""

from collections.abc import Sequence
from dataclasses import replace

from reference import packets
from reference.operations import Json, answer, to_json
from reference.primitives import sha256
from reference.wire import u8

from .deployment import Deployment, Device, trained
from .faults import flipped, with_byte
from .packets import DEVICE, KEYS, NONCE, PAIR, POLL, news, open_round, progress, reply_of
from .radio import in_pieces, little, piece, request, tag
from .suite import Suite

LONGEST_NEWS = news(open_round(u8(1) + u8(0)))
# The same news at another time, which is in the first piece.
LATER_NEWS = flipped(LONGEST_NEWS, 38)


def add_cases(suite: Suite) -> None:
    add_polls(suite)
    add_bad_pieces(suite)
    add_uploads(suite)
    add_bad_progress(suite)


def poll(size: int = 51, latest: int = 0) -> bytes:
    layout = DEVICE.deployment.layout.digest
    return request(0x20 + latest, KEYS.id, layout[:8], NONCE, little(size, 2))


def poll_input(answers: Sequence[bytes], size: int = 51, latest: int = 0) -> Json:
    asked = {"packet_size": size, "latest": latest, "nonce": NONCE}
    return DEVICE.installed() | asked | {"answers": answers}


def in_one_packet(body: bytes) -> Json:
    """What a device makes of this answer to a poll of the longer form."""
    given = {"nonce": NONCE, "answer": packets.tagged_answer(PAIR, POLL, body)}
    output: Json = answer("poll", to_json(DEVICE.installed() | given))["output"]
    return output


def add_polls(suite: Suite) -> None:
    def valid(
        comment: str,
        flags: str,
        answers: list[bytes],
        body: bytes | None,
        size: int,
        latest: int = 0,
    ) -> None:
        output = suite.valid(
            "radio-poll", comment, f"Radio {flags}", poll_input(answers, size, latest)
        )
        expected = in_one_packet(body) if body else {"reply": None, "news": None}
        assert output == expected | {"request": poll(size, latest).hex()}, comment
        assert all(len(packet) <= size for packet in (poll(size, latest), *answers))

    assert len(LONGEST_NEWS) == 105
    for comment, flags, body, size, latest, count in (
        ("the longest news in 3 pieces", "Limit", LONGEST_NEWS, 51, 0, 3),
        ("news that fills its one piece", "Limit", news(), 60, 0, 1),
        ("a last piece of 1 byte", "Limit", LONGEST_NEWS, 113, 0, 2),
        ("the latest, in packets of 180 bytes", "Choice", news(open_round()), 180, 1, 1),
        ("the reply refused", "Reply", reply_of("refused"), 512, 0, 1),
    ):
        answers = in_pieces(poll(size, latest), body, size)
        assert len(answers) == count
        valid(comment, flags, answers, body, size, latest)

    a, b, c = in_pieces(poll(), LONGEST_NEWS)
    later, reply = in_pieces(poll(), LATER_NEWS), reply_of("unknown-task")
    for comment, flags, answers, heard in (
        ("the last piece is lost", "Lost", [a, b], None),
        ("the first piece comes twice", "Repeated", [a, a, b, c], LONGEST_NEWS),
        ("a second answer replaces a part of the first", "Lost", [a, b, *later], LATER_NEWS),
        ("a reply replaces a part of the news", "Reply", [a, *in_pieces(poll(), reply)], reply),
    ):
        valid(comment, flags, answers, heard, 51)


def add_bad_pieces(suite: Suite) -> None:
    asked = poll()
    a, b, c = in_pieces(asked, LONGEST_NEWS)
    late, longer = u8(0x32) + reply_of("late"), packets.tagged_answer(PAIR, POLL, reply_of("late"))
    for comment, flags, answers, error in (
        ("the first piece is lost", "Lost", [b], "tag"),
        ("the last two pieces change places", "Order", [a, c, b], "tag"),
        ("the second piece comes twice", "Repeated", [a, b, b], "tag"),
        ("a repeated first piece starts again", "Repeated", [a, b, a, c], "tag"),
        ("pieces of two answers", "Binding", [a, b, in_pieces(asked, LATER_NEWS)[2]], "tag"),
        ("a changed tag on the last piece", "Tampered", [a, b, flipped(c, -1)], "tag"),
        ("a piece that was changed into the last", "Tampered", [with_byte(a, 0, 0x32)], "tag"),
        ("the answer to a request for the latest", "Binding", [piece(poll(latest=1), late)], "tag"),
        ("a piece from another aggregator", "Binding", [piece(asked, late, KEYS.pairs[1])], "tag"),
        ("an answer of the longer form", "Binding", [longer], "tag"),
        ("a piece cut to 8 bytes", "Truncated Limit", [a[:8]], "tag"),
        ("a piece cut to 7 bytes", "Truncated Limit", [a[:7]], "malformed"),
        ("only a tag", "Empty", [piece(asked, b"")], "malformed"),
        ("a last piece with no bytes", "Empty", [piece(asked, u8(0x32))], "malformed"),
        ("a piece of kind 0x30", "Choice", [piece(asked, with_byte(late, 0, 0x30))], "malformed"),
        ("a piece of kind 0x33", "Choice", [piece(asked, with_byte(late, 0, 0x33))], "malformed"),
    ):
        suite.invalid("radio-poll", comment, f"Radio {flags}", poll_input(answers), error)

    for comment, flags, body, error in (
        ("news without its last byte", "Truncated", LONGEST_NEWS[:-1], "malformed"),
        (
            "104 bytes of news and one more",
            "Extended",
            news(open_round()) + b"\0",
            "trailing-bytes",
        ),
        ("an answer of 106 bytes", "Extended Limit", LONGEST_NEWS + b"\0", "malformed"),
        ("news of version 2", "Version", with_byte(news(), 0, 2), "version"),
        ("progress as the answer", "Stray", progress(0), "stray"),
    ):
        given = poll_input(in_pieces(asked, body))
        suite.invalid("radio-poll", comment, f"Radio {flags}", given, error)


def open_of(device: Device, size: int, times_answered: int = 0) -> bytes:
    return request(
        0x23,
        KEYS.id,
        sha256(device.deployment.task)[:4],
        little(device.deployment.context.round.number, 4),
        little(device.clock, 6),
        little(device.segment_size // 64, 2),
        little(size, 2),
        tag("a handle", device.report()[:81], 6),
        little(times_answered, 2),
    )


def upload_input(device: Device, size: int, packet: bytes) -> Json:
    return device.installed() | {"packet_size": size, "report": device.report(), "answer": packet}


def add_uploads(suite: Suite) -> None:
    # The default report has 129 bytes.
    four = Device(Deployment([trained("w", 50)]))
    long = Device(Deployment([trained("w", 240)]), segment_size=2**20, clock=2**63 + 2**47 + 5)
    for comment, flags, device, size, count, lacking in (
        ("a header across 3 frames", "Limit", DEVICE, 51, 4, [0, 1, 2, 3]),
        ("a last frame of 1 byte", "Limit", DEVICE, 81, 3, [2]),
        ("a report that fills its one frame", "Limit", DEVICE, 146, 1, [0]),
        ("frames across segments", "SegmentEdge", four, 180, 3, [0, 1, 2]),
        ("the last frame is held", "Lost", replace(four, segment_size=128), 64, 7, [1, 2, 5]),
        ("gaps among 32 frames, and a clock past 48 bits", "Extreme", long, 51, 32, [0, 9, 30, 31]),
        ("the largest packets", "Limit", long, 512, 3, [1, 2]),
    ):
        opened, report, first = open_of(device, size), device.report(), lacking[0]
        assert count == -(-len(report) // (size - 17)), comment
        held = sum(1 << (index - first) for index in range(first, count) if index not in lacking)
        (packet,) = in_pieces(opened, progress(first, held), size)
        given = upload_input(device, size, packet)
        output = suite.valid("radio-upload", comment, f"Radio Burst {flags}", given)

        handle, kinds = tag("a handle", opened[:41], 5), [0x24] * (len(lacking) - 1) + [0x25]
        frames = [
            request(kind, handle, little(index, 3), report[index * (size - 17) :][: size - 17])
            for kind, index in zip(kinds, lacking, strict=True)
        ]
        assert output == to_json({"open": opened, "reply": None, "frames": frames}), comment
        assert all(len(each) <= size for each in (opened, *frames))

    (packet,) = in_pieces(open_of(DEVICE, 51), reply_of("counted"))
    given = upload_input(DEVICE, 51, packet)
    output = suite.valid("radio-upload", "the reply counted", "Radio Reply", given)
    assert (output["reply"], output["frames"]) == ("counted", [])


def add_bad_progress(suite: Suite) -> None:
    opened, body = open_of(DEVICE, 51), u8(0x32) + progress(0)
    other_nonce = open_of(replace(DEVICE, attempt=1), 51)
    for comment, flags, packet, error in (
        ("a changed field", "Tampered", flipped(piece(opened, body), 3), "tag"),
        ("the answer to a second open", "Binding", piece(open_of(DEVICE, 51, 1), body), "tag"),
        ("the answer for a report with another nonce", "Binding", piece(other_nonce, body), "tag"),
        ("the answer for another packet size", "Binding", piece(open_of(DEVICE, 52), body), "tag"),
        ("no bytes", "Empty", b"", "malformed"),
        ("progress without its last byte", "Truncated", piece(opened, body[:-1]), "malformed"),
        ("progress with a byte more", "Extended", piece(opened, body + b"\0"), "trailing-bytes"),
        ("a piece that is not the last", "Stray", piece(opened, with_byte(body, 0, 0x31)), "stray"),
    ):
        given = upload_input(DEVICE, 51, packet)
        suite.invalid("radio-upload", comment, f"Radio {flags}", given, error)
    given = upload_input(DEVICE, 180, piece(open_of(DEVICE, 180), u8(0x32) + news()))
    suite.invalid("radio-upload", "news as the answer", "Radio Stray", given, "stray")
