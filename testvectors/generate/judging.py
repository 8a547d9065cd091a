"""`judge`."""

from collections.abc import Sequence
from dataclasses import replace

from reference.messages import SealedShare
from reference.operations import Json
from reference.peaks import Tallies
from reference.ring import RING_64, add, subtract
from reference.servers import TALLY

from .collecting import collect_input, plain_shares, sealed
from .deployment import Deployment, buffer, push_of, trained
from .draws import draw
from .faults import flipped
from .fleets import members_of
from .held_rounds import list_of_count, require_enough_bits
from .sectioned import (
    FOLLOWING,
    MIXED,
    MIXED_STATED,
    STATED,
    Reporter,
    evaluating,
    reporters,
    summing,
    training,
)
from .suite import Suite

PLAIN = Deployment()


def add_cases(suite: Suite) -> None:
    add_whole_rounds(suite)
    add_boundaries(suite)
    add_stated(suite)
    add_integers(suite)
    add_bad_shares(suite)


def tally_shares(
    deployment: Deployment, tallies: Sequence[int], count: int = 3
) -> list[SealedShare]:
    """Two shares that add up to `tallies`, each word in its own ring."""
    require_enough_bits(deployment, count, list(tallies))
    context, placement = deployment.context, deployment.context.placement
    mask = placement.tallies_of(context.unpack(draw("share", context.words_size)))
    moduli = [placement.rings[at].modulus for at in placement.tallies]
    rest = [
        word % modulus for word, modulus in zip(subtract(list(tallies), mask), moduli, strict=True)
    ]
    member_list = list_of_count(count, RING_64.pack(rest))
    shares = enumerate(map(RING_64.pack, (rest, mask)))
    return [sealed(deployment, index, member_list, share, TALLY) for index, share in shares]


def judged(
    suite: Suite, comment: str, flags: str, given: Json, misfit: str | None, clipped: int = 0
) -> None:
    output = suite.valid("judge", comment, f"Format2 {flags}", given)
    assert output == {"misfit": misfit, "clipped": clipped}, (comment, output)


def add_whole_rounds(suite: Suite) -> None:
    def whole(
        comment: str, devices: Sequence[Reporter], misfit: str | None, clipped: int = 0
    ) -> None:
        deployment, member_list = devices[0].deployment, members_of(devices, 0).summary()
        shares = [deployment.context.placement.tallies_of(each) for each in plain_shares(devices)]
        require_enough_bits(deployment, len(devices), add(*shares))
        each = [
            sealed(deployment, i, member_list, RING_64.pack(s), TALLY) for i, s in enumerate(shares)
        ]
        judged(
            suite, comment, "Tally Section", collect_input(deployment, each[::-1]), misfit, clipped
        )

    whole("sections that fit, and 4 aggregators", reporters(replace(MIXED, parties=4), 3), None)
    devices = reporters(MIXED_STATED, 3)
    clipping = [[device.clipped(part) > 0 for part in device.parts()] for device in devices]
    whole(
        "stated sections that some clip", devices, None, max(map(sum, zip(*clipping, strict=True)))
    )
    whole("an evaluation that fits", reporters(evaluating(PLAIN, 15, 18), 2), None)
    whole("a metric over the limit", reporters(training(MIXED, 13, 45, 13, -10, 50), 3), "clipped")
    devices = [
        replace(d, pushes=[push_of([0.75, 0])]) for d in reporters(training(FOLLOWING, 20), 2)
    ]
    whole("two peaks at the limit", devices, "too-large")


def add_boundaries(suite: Suite) -> None:
    for deployment, ring, h in ((FOLLOWING, 32, 15), (summing(PLAIN, 2, 0), 64, 31)):
        top, low = 2**h, h + 1
        for comment, tallies, misfit in (
            ("no peaks", Tallies(), None),
            ("a + d is N", Tallies(1, 1, 0, 2, 2 * low), "clipped"),
            ("a + d is N + 1", Tallies(2, 2, 0, 2, 2 * low), "false"),
            ("c and e are at their greatest", Tallies(0, 0, top, 2, 2 * 8192), None),
            ("c is 1 more than the rest can send", Tallies(0, 0, top + 1, 2, 2 * low), "false"),
            ("c counts a device that is over", Tallies(2, 2, top + 1), "false"),
            ("b is a - 1", Tallies(2, 1, top), "false"),
            ("b is 8192 a", Tallies(2, 2 * 8192, top), "clipped"),
            ("b is 8192 a + 1", Tallies(2, 2 * 8192 + 1, top), "false"),
            ("e is (H + 1) d - 1", Tallies(0, 0, top, 2, 2 * low - 1), "false"),
            ("e is 8192 d + 1", Tallies(0, 0, top, 2, 2 * 8192 + 1), "false"),
            ("the greatest reach that fits", Tallies(0, 0, 2 * top - 1, 1, low), None),
            ("a reach of 2^(R - 1)", Tallies(0, 0, 2 * top), "too-large"),
            ("clipped comes before too large", Tallies(1, 1, 2 * top), "clipped"),
            ("a + d wraps to 0", Tallies(2 ** (ring - 1), 0, top, 2 ** (ring - 1), 0), "false"),
            ("c is -1", Tallies(within=-1), "false"),
        ):
            given = collect_input(deployment, tally_shares(deployment, tallies))
            judged(suite, f"{ring} bits: {comment}", "Misfit Limit", given, misfit)

    given = collect_input(FOLLOWING, tally_shares(FOLLOWING, Tallies(0, 0, 2**16 - 1, 2, 32), 4))
    judged(suite, "faint peaks make a sum too large", "Misfit Limit", given, "too-large")
    words = RING_64.pack([2**32 + word for word in Tallies(within=2**10)])
    member_list = list_of_count(2, words)
    shares = [sealed(FOLLOWING, index, member_list, words, TALLY) for index in (0, 1)]
    judged(
        suite, "bits above a section's ring", "Wraparound", collect_input(FOLLOWING, shares), None
    )


def add_stated(suite: Suite) -> None:
    deployment = replace(STATED, ring=16, tensors=[trained("a"), buffer("b"), trained("c", 0)])
    for comment, tallies, misfit, clipped in (
        ("the most that clipped one section, not their sum", [2, *Tallies(), 1], None, 2),
        ("a stated tally above N", [0, *Tallies(), 2**16 - 1], None, 3),
        ("a buffer's misfit beside stated sections", [0, *Tallies(2, 2), 1], "clipped", 1),
    ):
        given = collect_input(deployment, tally_shares(deployment, tallies))
        judged(suite, comment, "Tally Clip", given, misfit, clipped)


def add_integers(suite: Suite) -> None:
    def given(deployment: Deployment, tallies: Sequence[int]) -> Json:
        return collect_input(deployment, tally_shares(deployment, tallies))

    total = summing(PLAIN, 2)
    judged(
        suite,
        "integers are never too small",
        "Misfit",
        given(total, Tallies(0, 0, 0, 3, 183)),
        None,
    )
    judged(suite, "integers with false tallies", "Misfit", given(total, Tallies(4, 4)), "false")
    for name, deployment, before, after in (
        ("a sum of integers", total, 0, 0),
        ("an integer tensor", MIXED, 15, 5),
    ):
        for misfit, tallies in (("clipped", Tallies(1, 2)), ("too large", Tallies(within=2**32))):
            case = given(deployment, [0] * before + [*tallies] + [0] * after)
            suite.invalid(
                "judge", f"{name} that is {misfit}", "Format2 Misfit", case, "integer-overflow"
            )


def add_bad_shares(suite: Suite) -> None:
    first, second = tally_shares(FOLLOWING, Tallies())
    member_list = first.member_list

    def holding(share: bytes) -> list[SealedShare]:
        return [first, sealed(FOLLOWING, 1, member_list, share, TALLY)]

    other_list = tally_shares(FOLLOWING, Tallies(), 2)[1]
    changed = replace(second, ciphertext=flipped(second.ciphertext, 0))
    as_share = sealed(FOLLOWING, 1, member_list, bytes(40))
    for comment, flags, shares, error in (
        ("only the leader's tallies", "Length", [first], "share-set"),
        ("one share of the tallies twice", "Repeated", [second, second], "share-set"),
        ("tallies over different lists", "Binding", [first, other_list], "share-set"),
        ("a device too few", "Limit", tally_shares(FOLLOWING, Tallies(), 1), "below-minimum"),
        ("a device too many", "Limit", tally_shares(FOLLOWING, Tallies(), 11), "above-maximum"),
        ("tallies that are not filled to 64 bits", "Length", holding(bytes(20)), "bad-share"),
        ("a tally too many", "Length", holding(bytes(48)), "bad-share"),
        ("changed tallies", "Tampered", [first, changed], "bad-share"),
        ("tallies under a share's label", "Binding", [first, as_share], "bad-share"),
    ):
        suite.invalid("judge", comment, f"Format2 {flags}", collect_input(FOLLOWING, shares), error)
    given = collect_input(training(FOLLOWING, 0), [first, second])
    suite.invalid(
        "judge", "tallies of a round with no brief", "Format2 Binding", given, "bad-share"
    )
