"""`lead`, `release` and `collect`, in rounds with sections."""

from collections.abc import Sequence
from dataclasses import replace

from reference.brief import Brief
from reference.messages import MemberList
from reference.operations import Json
from reference.peaks import Tallies
from reference.report import content_of
from reference.ring import Vector, add, subtract
from reference.servers import TALLY

from .collecting import collect_input, sealed, sealed_shares
from .deployment import Deployment, buffer, trained
from .draws import draw
from .fleets import members_of, plain_sum
from .leading import forged, lead_input, led
from .releasing import release_input, unmasking
from .sectioned import (
    FOLLOWING,
    MIXED,
    MIXED_STATED,
    NOISY,
    STATED,
    UNCHECKED,
    evaluating,
    noisy_summing,
    reporters,
    summing,
    training,
)
from .suite import Suite

PLAIN = Deployment()
ROUNDS = {
    "following sections": MIXED,
    "stated sections between buffers, and 3 aggregators": replace(MIXED_STATED, parties=3),
    "stated sections alone": replace(STATED, max_weight=5),
    "an evaluation": evaluating(PLAIN, 15, 18),
    "a sum of integers": summing(FOLLOWING, 3),
    "a noisy sum": noisy_summing(UNCHECKED, 5, prescale=2),
}


def add_cases(suite: Suite) -> None:
    add_whole_rounds(suite)
    add_refused_rounds(suite)
    add_misfits(suite)
    add_reach(suite)


def require_enough_bits(deployment: Deployment, count: int, tallies: Vector) -> None:
    """No collector may find a section too small, and at most one has another misfit."""
    context, remaining, misfits = deployment.context, iter(tallies), 0
    for section in context.contents.sections:
        ring, compaction = section.ring, context.compaction_of(section)
        sums = [next(remaining) % ring.modulus for _ in range(section.tallies)]
        if section.encoding != "following":
            continue
        if Tallies(*sums).misfit(ring, count, compaction.room(count) if compaction else 0):
            misfits += 1
        elif any(sums) and not section.integers:
            least = 2**29 if compaction else 2 ** (ring.bits - 10)
            assert Tallies(*sums).reach(ring) >= least, (section, sums)
    assert misfits <= 1 and count <= 64


def list_of_count(count: int, data: bytes) -> MemberList:
    return MemberList(7, count, draw(f"list {data.hex()}"))


def sum_input(deployment: Deployment, words: Vector, count: int) -> Json:
    """Two shares that add up to `words`."""
    context = deployment.context
    require_enough_bits(deployment, count, context.placement.tallies_of(words))
    mask = context.unpack(draw("share", context.words_size))
    member_list = list_of_count(count, context.pack(words))
    shares = enumerate(map(context.pack, (subtract(words, mask), mask)))
    return collect_input(deployment, [sealed(deployment, i, member_list, s) for i, s in shares])


def add_whole_rounds(suite: Suite) -> None:
    flags = "Format2 Section"
    for comment, deployment in ROUNDS.items():
        context = deployment.context
        devices = [replace(device, segment_size=512) for device in reporters(deployment, 2)]
        led(suite, comment, flags, lead_input(devices, [d.report() for d in devices]), devices)

        index = deployment.parties - 1
        given = release_input(devices, members_of(devices, index), index)
        share = context.pack(unmasking(devices, index))
        assert suite.valid("release", comment, flags, given)["share"] == share.hex()

        total = add(*(device.plain_words() for device in devices))
        require_enough_bits(deployment, 2, context.placement.tallies_of(total))
        given = collect_input(deployment, sealed_shares(devices))
        assert suite.valid("collect", comment, flags, given)["sum"] == plain_sum(devices)

    *sound, device = devices = reporters(training(FOLLOWING, 17), 3)
    content = content_of(device.report())
    without_tallies = forged(device, content=content[:8] + content[-16:])
    other_scale = replace(device, deployment=training(FOLLOWING, 16)).report()
    given = lead_input(devices, [without_tallies, other_scale, *(d.report() for d in sound)])
    comment = "a report without its tallies, and one at another prescale"
    replies = led(suite, comment, "Format2 Reply", given, sound)
    assert replies == ["begin-again", "wrong-model", "stored", "stored"]


def add_refused_rounds(suite: Suite) -> None:
    devices = reporters(training(FOLLOWING, 17), 2)
    given = release_input(devices, members_of(devices, 1))
    given |= {"round": training(FOLLOWING, 16).round}
    comment = "tags from a round with another prescale"
    suite.invalid("release", comment, "Format2 Binding", given, "not-admitted")

    devices = reporters(replace(FOLLOWING, brief=Brief(attempt=1, prescales=[17])), 2)
    given = lead_input(devices, [device.report() for device in devices])
    suite.invalid("lead", "a repeat of nothing", "Format2 Attempt", given, "not-repeatable")

    deployment = ROUNDS["an evaluation"]
    member_list, size = list_of_count(2, b""), deployment.context.words_size
    shares = [sealed(deployment, index, member_list, bytes(size), TALLY) for index in (0, 1)]
    given = collect_input(deployment, shares)
    suite.invalid(
        "collect", "shares under the tallies' label", "Format2 Binding", given, "bad-share"
    )


def add_misfits(suite: Suite) -> None:
    integers = summing(PLAIN, 2)
    for comment, deployment, tallies, error in (
        ("a sum whose tallies are false", FOLLOWING, Tallies(within=2**10, excess=1), "misfit"),
        ("a sum that was clipped", FOLLOWING, Tallies(1, 1, 2**10), "misfit"),
        ("a sum that is too large", FOLLOWING, Tallies(within=2**16), "misfit"),
        ("integers whose tallies are false", integers, Tallies(faint=3, shortfall=99), "misfit"),
        ("integers that were clipped", integers, Tallies(1, 1, 1), "integer-overflow"),
        ("integers that are too large", integers, Tallies(within=2**32), "integer-overflow"),
    ):
        given = sum_input(deployment, [0, 0, *tallies], 2)
        suite.invalid("collect", comment, "Format2 Misfit", given, error)


def add_reach(suite: Suite) -> None:
    def edge(name: str, deployment: Deployment, words: Sequence[int], at: int) -> None:
        """Word `at` is as far as 2 devices reach."""
        given = sum_input(deployment, list(words), 2)
        output = suite.valid("collect", f"{name}, at its limit", "Format2 Limit", given)
        assert output["sum"] == deployment.context.pack(list(words)).hex()
        beyond = [*words[:at], words[at] + (1 if words[at] >= 0 else -1), *words[at + 1 :]]
        given = sum_input(deployment, beyond, 2)
        suite.invalid("collect", f"{name}, 1 further", "Format2 Limit", given, "overflow")

    reach = (2 * 1000 + 1) * 2**14
    edge("a following word in 32 bits", FOLLOWING, [reach, -reach, 0, 0, 1000, 1, 16], 1)
    reach = (2 * 2**25 + 1) * 2**30
    edge(
        "a following word in 64 bits", summing(PLAIN, 2, 0), [reach, -reach, 0, 0, 2**25, 1, 32], 0
    )
    edge("faint integers", summing(PLAIN, 1), [2**31, 0, 0, 0, 2, 64], 0)
    edge("a section with no peak", FOLLOWING, [0] * 7, 1)
    edge("a stated word", STATED, [2048, -2048, 2], 1)
    edge("a noisy sum's word", noisy_summing(NOISY, 2), [0, 4 * 13 + 98], 1)
    edge("an evaluation's weight", evaluating(MIXED, 0), [0] * 6 + [2 * (2**32 - 1)], 6)
    # Neither a stated tally nor the zeros that fill have a limit.
    weighted = replace(STATED, max_weight=5)
    edge("a weight after words with no limit", weighted, [0, 0] + [2**31] * 14 + [10], 16)
    given = sum_input(weighted, [0] * 16 + [-1], 2)
    suite.invalid("collect", "a weight of 2^64 - 1", "Format2 Weight", given, "overflow")

    # Each section has its own reach.
    two = replace(FOLLOWING, ring=64, tensors=[trained("a"), buffer("b")])
    edge("the second of two sections", two, [2**61, 0, 0, 2**30, 0, 0, 2**56, 0, 0, 2**25, 0, 0], 6)
