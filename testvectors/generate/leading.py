"""`lead`."""

from collections.abc import Sequence
from dataclasses import replace

from reference.operations import Json
from reference.report import Header, assemble, content_of, tagged_header, tagged_segments
from reference.wire import u32

from .deployment import (
    AGGREGATOR_SECRETS,
    Deployment,
    Device,
    push_of,
    trained,
)
from .faults import flipped, with_byte
from .fleets import SMALL, TWO_SEGMENTS, WITH_BUFFERS, WITH_SCALARS, fleet, members_of, plain_sum
from .suite import Suite


def add_cases(suite: Suite) -> None:
    add_whole_rounds(suite)
    add_replies(suite)
    add_short_rounds(suite)


def lead_input(
    roster: Sequence[Device], reports: Sequence[bytes], unknown: tuple[int, Device] | None = None
) -> Json:
    """`unknown` is an aggregator, and a device that is missing from its roster."""
    deployment = roster[0].deployment
    return {
        "file": deployment.file,
        "round": deployment.round,
        "secrets": AGGREGATOR_SECRETS[: deployment.parties],
        "rosters": [
            [device.public for device in roster if (index, device) != unknown]
            for index in range(deployment.parties)
        ],
        "reports": reports,
    }


def led(
    suite: Suite, comment: str, flags: str, fields: Json, counted: Sequence[Device]
) -> list[str]:
    """Adds a round whose sum must be that of `counted`, and returns its replies."""
    output = suite.valid("lead", comment, flags, fields)
    assert output["sum"] == plain_sum(counted), comment
    assert output["list"] == members_of(counted, 0).summary().write().hex(), comment
    return list(output["replies"])


def forged(device: Device, header: Header | None = None, content: bytes | None = None) -> bytes:
    """The device's report with another header or content, but with sound tags."""
    report, key = device.report(), device.report_keys[0].segment_key
    return assemble(key, header or Header.read(report), content or content_of(report))


def with_wrong_admission_tag(device: Device, aggregator: int) -> bytes:
    at = device.deployment.context.words_size + 16 * aggregator - 1
    return forged(device, content=flipped(content_of(device.report()), at))


def add_whole_rounds(suite: Suite) -> None:
    for deployment in (TWO_SEGMENTS, WITH_SCALARS, WITH_BUFFERS):
        devices = fleet(deployment, 3)
        reports = [device.report() for device in devices]
        last, title = deployment.parties - 1, f"{deployment.parties} aggregators"
        led(suite, title, "Parties Order", lead_input(devices, reports[::-1]), devices)
        fields = lead_input(devices, reports, unknown=(last, devices[1]))
        led(suite, f"{title}: the last lacks a device", "Admission", fields, devices[::2])
        fields = lead_input(devices, [with_wrong_admission_tag(devices[0], 1), *reports[1:]])
        led(suite, f"{title}: a wrong admission tag", "Admission Tampered", fields, devices[1:])

    tight = Deployment(
        [trained("w", 2)], ring=16, clip=4681, frac_bits=0, min_devices=7, max_devices=7
    )
    devices = [replace(device, pushes=[push_of([1e9, -1e9])]) for device in fleet(tight, 7)]
    fields = lead_input(devices, [device.report() for device in devices])
    led(suite, "sums of M and -M", "Limit Clip", fields, devices)

    devices = fleet(WITH_SCALARS, 2)
    devices[0] = replace(devices[0], weight=0, segment_size=2**20)
    fields = lead_input(devices, [device.report() for device in devices])
    led(suite, "a device with weight 0 and the largest segments", "Weight Limit", fields, devices)

    a, b, c, d = devices = fleet(SMALL, 4)
    again = replace(a, attempt=1, pushes=None, clock=a.clock + 1)
    fields = lead_input(devices, [each.report() for each in (a, a, again, b)])
    assert (
        led(suite, "a device's first report stays", "Repeated Reply", fields, [a, b])
        == ["stored"] * 4
    )
    fields = lead_input(devices, [each.report() for each in (d, c, b, a, b)])
    replies = led(suite, "a device more than the maximum", "Limit Reply", fields, [b, c, d])
    assert replies == ["stored", "stored", "stored", "full", "stored"]


def add_replies(suite: Suite) -> None:
    *sound, device = devices = fleet(TWO_SEGMENTS, 3)
    report, stranger = device.report(), replace(device, name="stranger")
    header, content, key = (
        Header.read(report),
        content_of(report),
        device.report_keys[0].segment_key,
    )
    first, second = tagged_segments(report)
    strange = Header.read(stranger.report())
    other_task, other_round = flipped(header.task_prefix, 7), flipped(header.round_prefix, 7)

    def with_segment_size(size: int) -> bytes:
        return tagged_header(key, replace(header, segment_size=size)) + first + second

    groups: dict[str, list[tuple[bytes, str]]] = {
        "reports that are cut, extended or of another version": [
            (data, "begin-again")
            for data in (
                b"",
                report[:80],
                report[:81],
                report[:81] + first,
                report[:-1],
                report + b"\0",
                with_byte(report, 0, 2),
            )
        ],
        "a changed nonce, clock, header tag, segment and segment tag": [
            (flipped(report, at), "begin-again") for at in (37, 57, 80, 81, -1)
        ],
        "well tagged reports of the wrong length, and segments in another order": [
            (forged(device, content=content[:-4]), "begin-again"),
            (forged(device, content=content + bytes(4)), "begin-again"),
            (report[:81] + second + first, "begin-again"),
        ],
        "another task, device, round and model": [
            (forged(device, replace(header, task_prefix=other_task)), "unknown-task"),
            (stranger.report(), "refused"),
            (forged(device, replace(header, round_number=6)), "late"),
            (forged(device, replace(header, round_number=8)), "late"),
            (forged(device, replace(header, round_prefix=other_round)), "wrong-model"),
        ],
        "impossible segment sizes": [
            (with_segment_size(size), "refused") for size in (0, 32, 65, 2**20 + 64)
        ],
        "of two answers that apply, the first": [
            (flipped(report, 1)[:80], "begin-again"),
            (forged(stranger, replace(strange, task_prefix=other_task)), "unknown-task"),
            (forged(stranger, replace(strange, round_number=8)), "refused"),
            (forged(device, replace(header, round_number=8, round_prefix=other_round)), "late"),
            (flipped(report, 29), "wrong-model"),
            (report[:53] + u32(65) + report[57:], "begin-again"),
            (flipped(sound[0].report(), -1), "begin-again"),
        ],
    }
    for comment, group in groups.items():
        fields = lead_input(
            devices, [each.report() for each in sound] + [data for data, _ in group]
        )
        replies = led(suite, comment, "Reply", fields, sound)
        assert replies == ["stored"] * 2 + [reply for _, reply in group], comment

    fields = lead_input(devices, [flipped(report, -1), report, sound[0].report()])
    replies = led(suite, "a sound report after a damaged one", "Reply", fields, [sound[0], device])
    assert replies == ["begin-again", "stored", "stored"]


def add_short_rounds(suite: Suite) -> None:
    a, b = devices = fleet(SMALL, 2)
    both = [a.report(), b.report()]
    for comment, fields in {
        "no reports": lead_input(devices, []),
        "a report too few": lead_input(devices, both[:1]),
        "one device twice": lead_input(devices, [a.report(), replace(a, attempt=1).report()]),
        "the leader lacks one of two": lead_input(devices, both, unknown=(0, b)),
        "the other aggregator lacks one of two": lead_input(devices, both, unknown=(1, b)),
        "one of two has a wrong admission tag": lead_input(
            devices, [both[0], with_wrong_admission_tag(b, 1)]
        ),
    }.items():
        suite.invalid("lead", comment, "Limit Admission", fields, "below-minimum")
