"""`lead`, `release` and `collect`."""

from collections.abc import Sequence
from dataclasses import replace

from reference.hpke import Cipher
from reference.messages import Member, MemberList, Members, SealedShare
from reference.operations import Json
from reference.primitives import TAG_SIZE, x25519
from reference.report import Header, assemble, content_of, tagged_header, tagged_segments
from reference.ring import add, negate
from reference.servers import Aggregator, seal_share, share_info
from reference.wire import u32

from .deployment import (
    AGGREGATOR_SECRETS,
    AGGREGATORS,
    COLLECTOR_SECRET,
    Deployment,
    Device,
    buffer,
    push_of,
    trained,
)
from .draws import draw, draw_floats
from .faults import flipped, framing_faults, with_byte
from .keys import WEAK_POINTS
from .suite import Suite

SMALL = Deployment([trained("w", 3)], max_devices=3)
TWO_SEGMENTS = Deployment([trained("w", 14)])
WITH_SCALARS = Deployment(
    [trained("w", 5)], parties=3, ring=16, frac_bits=7, max_weight=20, metrics=[("loss", 10.0)]
)
WITH_BUFFERS = Deployment(
    [trained("a", 2), buffer("n", dtype="i64")],
    parties=4,
    ring=64,
    frac_bits=30,
    clip=4.0,
    rounding="stochastic",
    max_weight=1000,
    metrics=[("loss", 10.0), ("accuracy", 1.0)],
    prescales=[1, -30],
    shift=2,
)


def fleet(deployment: Deployment, count: int) -> list[Device]:
    """Devices with different values and weights, by rising id."""
    devices = []
    for index in range(count):
        name = f"device {index}"
        weight = deployment.max_weight // (index + 1) if deployment.max_weight else 1
        pushes = [
            push_of([100 + index] * length, "i64")
            if tensor.dtype == "i64"
            else push_of(draw_floats(name, length, 1.1))
            for tensor, length in zip(deployment.tensors, deployment.layout.lengths, strict=True)
        ]
        devices.append(Device(deployment, name, pushes=pushes, weight=weight))
    return sorted(devices, key=lambda device: device.keys.id)


def plain_sum(devices: Sequence[Device]) -> str:
    words = add(*(device.plain_words() for device in devices))
    return devices[0].deployment.context.pack(words).hex()


def members_of(devices: Sequence[Device], index: int) -> Members:
    members = [Member(d.keys.id, d.nonce, d.report_keys[index].admission_tag) for d in devices]
    return Members(devices[0].deployment.context.round.number, members)


def add_cases(suite: Suite) -> None:
    add_whole_rounds(suite)
    add_replies(suite)
    add_short_rounds(suite)
    add_releases(suite)
    add_other_rounds(suite)
    add_second_releases(suite)
    add_collections(suite)
    add_weak_collections(suite)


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


def release_input(
    roster: Sequence[Device],
    members: Members,
    index: int = 1,
    member_list: MemberList | None = None,
) -> Json:
    deployment = roster[0].deployment
    return {
        "file": deployment.file,
        "round": deployment.round,
        "secret": AGGREGATOR_SECRETS[index],
        "roster": [device.public for device in roster],
        "collector": COLLECTOR_SECRET,
        "list": (member_list or members.summary()).write(),
        "members": members.write(),
        "earlier": None,
    }


def unmasking(devices: Sequence[Device], index: int) -> list[int]:
    """An aggregator's share, from the devices' side of the keys."""
    context = devices[0].deployment.context
    return negate(add(*(context.mask(device.report_keys[index]) for device in devices)))


def add_releases(suite: Suite) -> None:
    for comment, flags, deployment, count, index in (
        ("the minimum of devices", "Limit", SMALL, 2, 1),
        ("the maximum of devices", "Limit", SMALL, 3, 1),
        ("the last of 3 aggregators, with scalars", "Parties", WITH_SCALARS, 3, 2),
        ("the last of 4 aggregators, with scalars", "Parties", WITH_BUFFERS, 2, 3),
        ("a vector of two blocks and a word", "BlockEdge", Deployment([trained("w", 33)]), 2, 1),
    ):
        roster = fleet(deployment, 3)
        fields = release_input(roster, members_of(roster[:count], index), index)
        share = deployment.context.pack(unmasking(roster[:count], index))
        assert suite.valid("release", comment, flags, fields)["share"] == share.hex()

    a, b, c, _ = roster = fleet(SMALL, 4)
    two, three = members_of([a, b], 1), members_of([a, b, c], 1)
    first, second = two.members

    def listing(*members: Member) -> Json:
        return release_input(roster, replace(two, members=list(members)))

    def claiming(members: Members, count: int, digest: bytes) -> Json:
        return release_input(roster, members, member_list=MemberList(two.round, count, digest))

    digest = two.summary().digest
    for comment, flags, fields, error in (
        ("no members", "Empty", listing(), "below-minimum"),
        ("a member too few", "Limit", listing(first), "below-minimum"),
        ("a member too many", "Limit", listing(*members_of(roster, 1).members), "above-maximum"),
        ("ids that fall", "Order", listing(second, first), "bad-list"),
        (
            "ids that fall, with the digest of rising ones",
            "Order",
            claiming(members_of([b, a], 1), 2, digest),
            "bad-list",
        ),
        ("a member twice", "Repeated", listing(first, first), "bad-list"),
        (
            "a device with two nonces",
            "Repeated",
            listing(*members_of([a, replace(a, attempt=1)], 1).members),
            "bad-list",
        ),
        ("a changed digest", "Tampered", claiming(two, 2, flipped(digest, 31)), "bad-list"),
        (
            "other members than the digest's",
            "Binding",
            claiming(members_of([a, c], 1), 2, digest),
            "bad-list",
        ),
        ("a count above the members", "Length", claiming(two, 3, digest), "bad-list"),
        (
            "a count below the members",
            "Length",
            claiming(three, 2, three.summary().digest),
            "bad-list",
        ),
        (
            "a member that is not on the roster",
            "Admission",
            release_input([a, c], two),
            "not-admitted",
        ),
        (
            "a changed admission tag",
            "Admission Tampered",
            listing(first, replace(second, admission_tag=flipped(second.admission_tag, 15))),
            "not-admitted",
        ),
        (
            "a changed nonce",
            "Admission Binding",
            listing(replace(first, nonce=flipped(first.nonce, 0)), second),
            "not-admitted",
        ),
        (
            "another aggregator's tags",
            "Admission Binding",
            listing(*members_of([a, b], 0).members),
            "not-admitted",
        ),
        (
            "tags from a round with another shift",
            "Admission Binding",
            listing(first, second) | {"round": replace(SMALL, shift=1).round},
            "not-admitted",
        ),
    ):
        suite.invalid("release", comment, flags, fields, error)
    fields = listing(first, second)
    for comment, flags, data, error in framing_faults("a list", fields["list"]):
        suite.invalid("release", comment, flags, fields | {"list": data}, error)


def add_other_rounds(suite: Suite) -> None:
    roster = fleet(SMALL, 2)
    members = members_of(roster, 1)
    for number in (members.round - 1, members.round + 1):
        other = replace(members, round=number)
        comment = f"a list of round {number}, which was never opened"
        suite.invalid("release", comment, "Binding", release_input(roster, other), "unknown-round")
        fields = release_input(roster, other, member_list=members.summary())
        suite.invalid("release", f"members of round {number}", "Binding", fields, "bad-list")


def add_second_releases(suite: Suite) -> None:
    a, b, c = roster = fleet(SMALL, 3)

    def after(earlier: Sequence[Device], devices: Sequence[Device]) -> Json:
        first = release_input(roster, members_of(earlier, 1))
        fields = release_input(roster, members_of(devices, 1))
        return fields | {"earlier": {"list": first["list"], "members": first["members"]}}

    output = suite.valid("release", "the same list twice", "Repeated", after([a, b], [a, b]))
    assert output["share"] == SMALL.context.pack(unmasking([a, b], 1)).hex()
    for comment, fields in {
        "a member more": after([a, b], [a, b, c]),
        "a member fewer": after([a, b, c], [a, b]),
        "another member": after([a, b], [a, c]),
        "another nonce": after([a, b], [a, replace(b, attempt=1)]),
    }.items():
        suite.invalid("release", f"a second list with {comment}", "Binding", fields, "other-list")


def sealed(
    deployment: Deployment, index: int, member_list: MemberList, share: bytes
) -> SealedShare:
    aggregator = Aggregator(deployment.context, AGGREGATOR_SECRETS[index], roster=[])
    return seal_share(
        aggregator, member_list, share, ephemeral=draw(f"{index} {member_list.digest.hex()}")
    )


def sealed_shares(devices: Sequence[Device]) -> list[SealedShare]:
    deployment, context = devices[0].deployment, devices[0].deployment.context
    shares = [unmasking(devices, index) for index in range(deployment.parties)]
    masked = [context.unpack(content_of(d.report())[: context.words_size]) for d in devices]
    shares[0] = add(shares[0], *masked)
    member_list = members_of(devices, 0).summary()
    return [
        sealed(deployment, i, member_list, context.pack(share)) for i, share in enumerate(shares)
    ]


def collect_input(deployment: Deployment, shares: Sequence[SealedShare]) -> Json:
    return {
        "file": deployment.file,
        "round": deployment.round,
        "collector": COLLECTOR_SECRET,
        "shares": [share.write() for share in shares],
    }


def add_collections(suite: Suite) -> None:
    for comment, flags, deployment, count, order in (
        ("the minimum of devices", "Limit", SMALL, 2, (0, 1)),
        ("the maximum of devices, with the leader last", "Limit Order", SMALL, 3, (1, 0)),
        ("3 aggregators, with scalars", "Parties Order", WITH_SCALARS, 4, (1, 2, 0)),
        ("4 aggregators, with scalars", "Parties Order", WITH_BUFFERS, 3, (3, 0, 2, 1)),
    ):
        devices = fleet(deployment, count)
        shares = sealed_shares(devices)
        fields = collect_input(deployment, [shares[index] for index in order])
        assert suite.valid("collect", comment, flags, fields) == {
            "count": count,
            "sum": plain_sum(devices),
        }

    devices = fleet(SMALL, 4)
    first, second = sealed_shares(devices[:2])
    member_list, size = first.member_list, SMALL.context.words_size
    other_round = replace(member_list, round=8)
    impostor = replace(sealed(SMALL, 0, member_list, bytes(size)), index=1)

    for comment, flags, shares, error in (
        ("no shares", "Empty", [], "share-set"),
        ("only the leader's share", "Length", [first], "share-set"),
        ("one share twice in place of both", "Repeated", [second, second], "share-set"),
        ("both shares, and one of them again", "Repeated", [first, second, second], "share-set"),
        (
            "shares over different devices",
            "Binding",
            [first, sealed_shares(devices[1:3])[1]],
            "share-set",
        ),
        (
            "shares with different counts",
            "Binding",
            [first, sealed(SMALL, 1, replace(member_list, count=3), bytes(size))],
            "share-set",
        ),
        (
            "shares of another round's number",
            "Binding",
            [replace(s, member_list=other_round) for s in (first, second)],
            "share-set",
        ),
        ("a device too few", "Limit", sealed_shares(devices[:1]), "below-minimum"),
        ("a device too many", "Limit", sealed_shares(devices), "above-maximum"),
        (
            "a share that is a word short",
            "Length",
            [first, sealed(SMALL, 1, member_list, bytes(size - 4))],
            "bad-share",
        ),
        (
            "a share that is a word long",
            "Length",
            [first, sealed(SMALL, 1, member_list, bytes(size + 4))],
            "bad-share",
        ),
        ("a share with no tag", "Length", [first, replace(second, tags=[])], "bad-share"),
        (
            "a share with two tags",
            "Length",
            [first, replace(second, tags=second.tags * 2)],
            "bad-share",
        ),
        (
            "a changed tag",
            "Tampered",
            [replace(first, tags=[flipped(first.tags[0], 15)]), second],
            "bad-share",
        ),
        (
            "a changed ciphertext",
            "Tampered",
            [first, replace(second, ciphertext=flipped(second.ciphertext, 0))],
            "bad-share",
        ),
        (
            "a changed encapsulated key",
            "Tampered",
            [first, replace(second, encapsulated=first.encapsulated)],
            "bad-share",
        ),
        ("the leader's share under another index", "Binding", [first, impostor], "bad-share"),
        (
            "a count that was changed in both",
            "Binding",
            [replace(s, member_list=replace(member_list, count=3)) for s in (first, second)],
            "bad-share",
        ),
    ):
        suite.invalid("collect", comment, flags, collect_input(SMALL, shares), error)

    fields = collect_input(SMALL, [first, second])
    shifted = fields | {"round": replace(SMALL, shift=1).round}
    suite.invalid(
        "collect", "shares of a round with another shift", "Binding", shifted, "bad-share"
    )
    for comment, flags, data, error in framing_faults("a share", second.write()):
        suite.invalid("collect", comment, flags, fields | {"shares": [first.write(), data]}, error)


def sealed_under(point: bytes, share: SealedShare) -> SealedShare:
    """A share that opens for a collector that lets an X25519 result of all zeros pass."""
    context, index = SMALL.context, share.index
    collector = context.task.collector
    cipher = Cipher(
        bytes(32) + x25519(AGGREGATOR_SECRETS[index], collector),
        point + collector + AGGREGATORS[index],
        share_info(context, index, share.member_list),
    )
    data = cipher.seal(bytes(context.words_size))
    return replace(share, encapsulated=point, tags=[data[-TAG_SIZE:]], ciphertext=data[:-TAG_SIZE])


def add_weak_collections(suite: Suite) -> None:
    first, second = sealed_shares(fleet(SMALL, 2))
    for name in ("0", "1", "a point of order 8"):
        weak = sealed_under(WEAK_POINTS[name].to_bytes(32, "little"), second)
        fields = collect_input(SMALL, [first, weak])
        suite.invalid("collect", f"the encapsulated key is {name}", "WeakKey", fields, "bad-share")

    devices = [replace(device, weight=0) for device in fleet(WITH_SCALARS, 2)]
    fields = collect_input(WITH_SCALARS, sealed_shares(devices))
    output = suite.valid("collect", "a total weight of 0", "Weight Limit", fields)
    assert output == {"count": 2, "sum": plain_sum(devices)}
