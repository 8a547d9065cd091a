"""`release`."""

from collections.abc import Sequence
from dataclasses import replace

from reference.messages import Member, MemberList, Members
from reference.operations import Json
from reference.ring import add, negate

from .deployment import (
    AGGREGATOR_SECRETS,
    COLLECTOR_SECRET,
    Deployment,
    Device,
    trained,
)
from .faults import flipped, framing_faults
from .fleets import SMALL, WITH_BUFFERS, WITH_SCALARS, fleet, members_of
from .suite import Suite


def add_cases(suite: Suite) -> None:
    add_releases(suite)
    add_other_rounds(suite)
    add_second_releases(suite)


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
