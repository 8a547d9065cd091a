"""`lead`, `release`, `collect` and `judge`, with compact reports."""

from collections.abc import Sequence
from dataclasses import replace

from reference.ciphers import AES, CHACHA
from reference.compact import Compaction
from reference.peaks import Tallies
from reference.ring import Vector, add, subtract
from reference.wire import Reader

from .aes import under
from .collecting import collect_input, sealed
from .compacted import (
    CHECKED,
    FOLLOWING,
    MIXED,
    STATED,
    UNCHECKED,
    admission_tags,
    compact_words,
    masked_words,
    payload_of,
    taken_words,
)
from .deployment import Deployment, Device, buffer, trained
from .fleets import fleet, members_of
from .held_rounds import require_enough_bits, sum_input
from .judging import judged, tally_shares
from .leading import forged, lead_input
from .releasing import release_input, unmasking
from .safeguards import noise
from .sectioned import METRICS, evaluating, noisy_summing, reporters
from .suite import Suite

# Tallies that fit, with a reach of 2^29.
FITTING = Tallies(within=2**14)
ONE_VALUE = replace(FOLLOWING, tensors=[trained("w")], max_devices=64, frac_bits=10)
WITH_BUFFER = replace(ONE_VALUE, tensors=[buffer("b"), trained("w")], prescales=None)


def add_cases(suite: Suite) -> None:
    check_errors()
    add_whole_rounds(suite)
    add_odd_reports(suite)
    add_too_large(suite)
    add_reach(suite)
    add_empty_sections(suite)


def check_errors() -> None:
    """The error repeats after 2 S words. Over those its mean is 0, and it reaches S / 2."""
    for bits in (24, 29, 31):
        compaction, words = Compaction(bits), list(range(2**32 - 2 ** (33 - bits), 2**32))
        taken = compaction.read_run(Reader(compaction.write_run(words)), len(words))
        errors = subtract(taken, words)
        assert sum(errors) == 0 and max(errors) == -min(errors) == 2 ** (31 - bits)


def shares_of(devices: Sequence[Device]) -> list[Vector]:
    shares = [unmasking(devices, index) for index in range(devices[0].deployment.parties)]
    return [add(shares[0], *map(taken_words, devices)), *shares[1:]]


def compact_sum(devices: Sequence[Device]) -> Vector:
    """The sum, which is within N S / 2 of the plain one, and equal to it in whole words."""
    plan, total = devices[0].deployment, add(*shares_of(devices))
    plain = add(*(device.plain_words() for device in devices))
    errors = plan.context.placement.signed(subtract(total, plain))
    assert plan.bits
    for error, compact in zip(errors, compact_words(plan), strict=True):
        assert abs(error) <= compact * len(devices) * 2 ** (31 - plan.bits)
    assert any(errors) == any(compact_words(plan))
    return total


def led(
    suite: Suite, comment: str, flags: str, devices: Sequence[Device], reports: Sequence[bytes]
) -> list[str]:
    """Adds a round in which all the devices count, and returns its replies."""
    output = suite.valid("lead", comment, f"Compact {flags}", lead_input(devices, reports))
    assert output["sum"] == devices[0].deployment.context.pack(compact_sum(devices)).hex(), comment
    return list(output["replies"])


def add_whole_rounds(suite: Suite) -> None:
    two_tensors = [trained("a", 3), trained("b", 20)]
    format_1 = replace(UNCHECKED, tensors=two_tensors, metrics=METRICS, bits=12, parties=3)
    rounds: list[tuple[str, str, Sequence[Device]]] = [
        ("following runs in 7 bits, under both ciphers", "Cipher", under([AES, CHACHA], MIXED)),
        ("format 1 in 12 bits, with scalars", "Norm Metric Parties", fleet(format_1, 3)),
        *[
            (f"a stated run in {bits} bits", "Format2", reporters(replace(STATED, bits=bits), 4))
            for bits in (4, 31)
        ],
        ("a noisy sum in 16 bits", "Brief", reporters(noisy_summing(UNCHECKED, 35), 2)),
        ("an evaluation in a compact task", "Brief", reporters(evaluating(STATED, 0), 2)),
    ]
    for comment, flags, devices in rounds:
        led(suite, comment, flags, devices, [device.report() for device in devices])

    for comment, flags, devices in rounds[:2]:
        plan, member_list = devices[0].deployment, members_of(devices, 0).summary()
        context, total = plan.context, compact_sum(devices)
        shares = list(map(context.pack, shares_of(devices)))
        require_enough_bits(plan, len(devices), context.placement.tallies_of(total))
        given = collect_input(plan, [sealed(plan, i, member_list, s) for i, s in enumerate(shares)])
        output = suite.valid("collect", comment, f"Compact {flags}", given)
        assert output["sum"] == context.pack(total).hex()

        given = release_input(devices, members_of(devices, 1))
        assert (
            suite.valid("release", comment, f"Compact {flags}", given)["share"] == shares[1].hex()
        )


def add_odd_reports(suite: Suite) -> None:
    plan = replace(STATED, tensors=[trained("a", 5), trained("b", 3)], bits=5)
    a, b = devices = reporters(plan, 2)
    content, tags = payload_of(a), admission_tags(a)
    whole = forged(a, content=plan.context.pack(masked_words(a)) + tags)
    filled = forged(a, content=payload_of(a, filler="1") + tags)
    assert filled != a.report()

    reports = [whole, *(forged(a, content=c + tags) for c in (content[:-1], content + b"\0"))]
    comment = "a whole report, a byte too few and too many, and ones that fill the runs"
    replies = led(suite, comment, "Length Reply", devices, [*reports, filled, b.report()])
    assert replies == ["begin-again"] * 3 + ["stored"] * 2
    given = lead_input(devices, [whole, b.report()])
    suite.invalid("lead", "one of two is not compact", "Compact Length", given, "below-minimum")

    other_width = [replace(device, deployment=replace(plan, bits=6)) for device in devices]
    given = release_input(devices, members_of(other_width, 1))
    comment = "tags from a task with another width"
    suite.invalid("release", comment, "Compact Binding", given, "not-admitted")

    member_list = members_of(devices, 0).summary()
    given = collect_input(plan, [sealed(plan, index, member_list, content) for index in (0, 1)])
    suite.invalid("collect", "shares as short as a report", "Compact Length", given, "bad-share")


def tallies_at(reach: int) -> Tallies:
    within, faint = divmod(reach // 2**14, 2)
    return Tallies(0, 0, within, faint, 16 * faint)


def add_too_large(suite: Suite) -> None:
    # A reach is a multiple of 2^14. The room for 17 devices is 2^25 sqrt(17), rounded down.
    for count, room in ((3, 3 * 2**23), (17, 138_348_467)):
        assert room == min(count * 2**23, int(2**25 * count**0.5))
        last = (2**31 - 1 - room) // 2**14 * 2**14
        for name, reach, misfit in (("fits", last, None), ("is over", last + 2**14, "too-large")):
            given = collect_input(ONE_VALUE, tally_shares(ONE_VALUE, tallies_at(reach), count))
            comment = f"a compact reach that just {name}, for {count} devices"
            judged(suite, comment, "Compact Misfit Limit", given, misfit)
        given = sum_input(ONE_VALUE, [0, *tallies_at(last + 2**14)], count)
        comment = f"a sum of {count} that leaves too little room"
        suite.invalid("collect", comment, "Compact Misfit Limit", given, "misfit")

    # In 64 bits a reach is a multiple of 2^30, and the room for 64 devices would be 2^30.
    coarse = replace(WITH_BUFFER, bits=6, frac_bits=10, scales="stated")
    tallies = [*Tallies(0, 0, 2**32 - 1, 1, 32), 0]
    given = collect_input(coarse, tally_shares(coarse, tallies, 64))
    judged(suite, "a buffer keeps no room", "Compact Misfit Role", given, None)


def add_reach(suite: Suite) -> None:
    def edge(name: str, deployment: Deployment, count: int, words: Vector, at: int) -> None:
        """Word `at` is as far as so many devices reach."""
        given = sum_input(deployment, words, count)
        output = suite.valid("collect", f"{name}, at its limit", "Compact Limit", given)
        assert output["sum"] == deployment.context.pack(words).hex()
        beyond = [*words[:at], words[at] + (1 if words[at] >= 0 else -1), *words[at + 1 :]]
        given = sum_input(deployment, beyond, count)
        suite.invalid("collect", f"{name}, 1 further", "Compact Limit", given, "overflow")

    edge(
        "a following word with the worst error of 20",
        ONE_VALUE,
        20,
        [2**29 + 20 * 2**23, *FITTING],
        0,
    )
    limit = 3 * (2**27 + 2**23)
    edge("a stated word with its error", STATED, 3, [limit, 0, 0, 0, -limit, 0], 4)
    limit = 2 * (2**23 + 2**15)
    edge("an unchecked word with its error", UNCHECKED, 2, [-limit, limit, 0, 0, 0], 1)
    # The noise reaches floor(10 * 7 * sqrt(2)).
    noisy = noisy_summing(replace(CHECKED, safeguards=noise(sigma=7)), 1)
    edge("a noisy sum's word with its error", noisy, 2, [-(2 * (2**24 + 2**15) + 98)], 0)
    words = [2**56, *Tallies(within=2**25), 0, 0, 0, *FITTING]
    edge("a buffer beside compact words", WITH_BUFFER, 2, words, 0)


def add_empty_sections(suite: Suite) -> None:
    two = replace(FOLLOWING, tensors=[trained("a", 2), trained("b")], prescales=None)
    rest = [*Tallies(), 5, *FITTING]
    given = sum_input(two, [-3, 2**31 - 1, *rest], 2)
    comment = "a compact section with no peak becomes zeros, whatever it held"
    output = suite.valid("collect", comment, "Compact Tally Empty", given)
    assert output["sum"] == two.context.pack([0, 0, *rest]).hex()

    given = sum_input(WITH_BUFFER, [1, *Tallies(), 0, 0, 0, *FITTING], 2)
    comment = "a buffer with no peak does not become zeros"
    suite.invalid("collect", comment, "Compact Tally Role", given, "overflow")
    given = sum_input(ONE_VALUE, [1, *Tallies(1, 1)], 2)
    comment = "a compact section with no reach, because it was clipped"
    suite.invalid("collect", comment, "Compact Misfit", given, "misfit")
