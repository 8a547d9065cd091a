"""`request`, with radio packets."""

from dataclasses import replace

from reference import packets
from reference.wire import u8

from .draws import draw
from .faults import flipped, with_byte
from .packets import DEVICE, KEYS, PAIR
from .radio import little, request
from .radio_fetches import SHORT
from .radio_pieces import open_of, poll
from .suite import Suite

# A frame's handle and its index.
FRAME_START = draw("handle", 5) + b"\xff" * 3


def add_cases(suite: Suite) -> None:
    add_sound_requests(suite)
    add_malformed_requests(suite)
    add_forged_requests(suite)


def invalid(suite: Suite, comment: str, flags: str, packet: bytes, error: str) -> None:
    suite.invalid("request", comment, f"Radio {flags}", {"pair": PAIR, "packet": packet}, error)


def add_sound_requests(suite: Suite) -> None:
    nothing = request(0x22, SHORT.first_request[1:34], little(0, 2), little(256, 2), little(0, 4))
    for comment, flags, packet in (
        ("a radio poll for packets of 51 bytes", "Limit", poll()),
        ("the latest, for packets of 65,535 bytes", "Limit", poll(65_535, latest=1)),
        ("a burst", "Limit", SHORT.first_request),
        ("a burst that wants nothing", "Empty", nothing),
        ("an open", "Limit", open_of(DEVICE, 51, times_answered=3)),
        ("a radio frame of 1 byte", "Limit", request(0x24, FRAME_START, b"x")),
        ("a radio frame that asks", "Choice", request(0x25, FRAME_START, draw("frame", 163))),
    ):
        output = suite.valid("request", comment, f"Radio {flags}", {"pair": PAIR, "packet": packet})
        assert output["kind"] == packet[0]


def add_malformed_requests(suite: Suite) -> None:
    # These are tagged afresh, so that the tag is not a second fault.
    for name, sound, too_small in (
        ("a radio poll", poll(), poll(50)),
        ("a burst", SHORT.first_request, replace(SHORT, packet_size=50).first_request),
        ("an open", open_of(DEVICE, 51), open_of(DEVICE, 50)),
    ):
        kind, fields = sound[0], sound[1:-8]
        for comment, flags, packet in (
            ("without its last byte", "Truncated", request(kind, fields[:-1])),
            ("with a byte more", "Extended", request(kind, fields, b"\0")),
            ("for packets of 50 bytes", "Limit", too_small),
        ):
            invalid(suite, f"{name} {comment}", flags, packet, "malformed")
    for comment, flags, packet in (
        ("the latest, for packets of 0 bytes", "Limit", poll(0, latest=1)),
        ("a radio frame of no bytes", "Limit Empty", request(0x25, FRAME_START)),
        ("only the kind of a radio frame", "Truncated", u8(0x24)),
    ):
        invalid(suite, comment, flags, packet, "malformed")
    for kind in (0x1F, 0x26):
        packet = request(kind, FRAME_START, b"x")
        invalid(suite, f"the first byte {kind:#x}", "Version Limit", packet, "version")


def add_forged_requests(suite: Suite) -> None:
    frame, opened = request(0x24, FRAME_START, b"xy"), open_of(DEVICE, 51)
    burst = SHORT.first_request
    longer = packets.tagged_request(PAIR, u8(0x24) + FRAME_START + b"x")
    for comment, flags, packet in (
        ("a radio poll with a changed tag", "Tampered", flipped(poll(), -1)),
        ("a radio poll that was changed into the latest", "Tampered", flipped(poll(), 0)),
        ("a burst that was changed to want more", "Tampered", flipped(burst, -9)),
        ("a burst under another key", "Binding", request(0x22, burst[1:-8], pair=KEYS.pairs[1])),
        ("an open with a changed count", "Tampered", flipped(opened, -9)),
        ("a radio frame with a changed byte", "Tampered", flipped(frame, -9)),
        ("a radio frame that was changed to ask", "Tampered", with_byte(frame, 0, 0x25)),
        ("a radio frame with a tag of 16 bytes", "Extended", longer),
    ):
        invalid(suite, comment, flags, packet, "tag")
