"""`collect`."""

from collections.abc import Sequence
from dataclasses import replace

from reference.hpke import Cipher
from reference.messages import MemberList, SealedShare
from reference.operations import Json
from reference.primitives import TAG_SIZE, x25519
from reference.report import content_of
from reference.ring import Vector, add
from reference.servers import SHARE, Aggregator, seal_share, share_info

from .deployment import (
    AGGREGATOR_SECRETS,
    AGGREGATORS,
    COLLECTOR_SECRET,
    Deployment,
    Device,
    trained,
)
from .draws import draw
from .faults import flipped, framing_faults
from .fleets import SMALL, WITH_BUFFERS, WITH_SCALARS, fleet, members_of, plain_sum
from .keys import WEAK_POINTS
from .releasing import unmasking
from .safeguards import fields as safeguards
from .safeguards import guarded
from .suite import Suite


def add_cases(suite: Suite) -> None:
    add_collections(suite)
    add_weak_collections(suite)
    add_reach(suite)


def sealed(
    deployment: Deployment, index: int, member_list: MemberList, share: bytes, label: bytes = SHARE
) -> SealedShare:
    aggregator = Aggregator(deployment.context, AGGREGATOR_SECRETS[index], roster=[])
    ephemeral = draw(f"{index} {member_list.digest.hex()}")
    return seal_share(aggregator, member_list, share, ephemeral, label)


def plain_shares(devices: Sequence[Device]) -> list[Vector]:
    deployment, context = devices[0].deployment, devices[0].deployment.context
    shares = [unmasking(devices, index) for index in range(deployment.parties)]
    masked = [context.unpack(content_of(d.report())[: context.words_size]) for d in devices]
    return [add(shares[0], *masked), *shares[1:]]


def sealed_shares(devices: Sequence[Device]) -> list[SealedShare]:
    deployment, member_list = devices[0].deployment, members_of(devices, 0).summary()
    shares = map(deployment.context.pack, plain_shares(devices))
    return [sealed(deployment, i, member_list, share) for i, share in enumerate(shares)]


def collect_input(deployment: Deployment, shares: Sequence[SealedShare]) -> Json:
    return {
        "file": deployment.file,
        "round": deployment.round,
        "collector": COLLECTOR_SECRET,
        "shares": [share.write() for share in shares],
        "primes": None,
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


def add_reach(suite: Suite) -> None:
    plain = Deployment([trained("w", 1)], clip=100, frac_bits=0, min_devices=2, max_devices=3)
    bounded = replace(plain, norm_bound=30)
    scalars = replace(plain, max_weight=5, metrics=[("loss", 1.0)])
    unchecked, noisy = safeguards(0, 0.0, 0, 1), safeguards(7, 1e-6, 20, 1)
    for name, deployment, limits in (
        ("a word", plain, [200]),
        ("a word that was checked", bounded, [120]),
        ("a word that was not checked", guarded(unchecked, bounded), [60]),
        ("a word with noise", guarded(noisy, bounded), [60 + 98]),
        ("a weight", scalars, [0, 10, 0]),
        ("a metric", scalars, [0, 0, -(2**32)]),
    ):
        context = deployment.context
        member_list = replace(members_of(fleet(SMALL, 2), 0).summary(), round=context.round.number)
        beyond = [word + (word > 0) - (word < 0) for word in limits]
        inputs = [
            collect_input(
                deployment,
                [
                    sealed(deployment, 0, member_list, context.pack(words)),
                    sealed(deployment, 1, member_list, bytes(context.words_size)),
                ],
            )
            for words in (limits, beyond)
        ]
        suite.valid("collect", f"{name}, as far as 2 devices reach", "Limit", inputs[0])
        suite.invalid("collect", f"{name}, 1 further", "Limit", inputs[1], "overflow")
