"""`task`, `task-file`, `round`, `open` and `follow`, with compact reports."""

from dataclasses import replace
from decimal import Decimal

from reference.task_file import TaskFile
from reference.wire import u8

from .compacted import CHECKED, FOLLOWING, STATED, UNCHECKED
from .deployment import Deployment, extension, round_bytes, trained
from .following import A, check, follow_input, followed, reveal
from .opening import open_input
from .safeguards import LARGEST, extended, fields, noise
from .sectioned import noisy_summing, summing
from .suite import Suite
from .tasks import task_input
from .workers import paillier

FORMAT_2 = extension(5, 1, u8(0))
COMPACT = extension(7, 1, u8(8))
PLAIN = Deployment(bits=8)
# S is 256, and B is 100 S. So the last condition on a checked task allows 1,200 values.
TIGHT = Deployment(norm_bound=25_600, bits=24)


def add_cases(suite: Suite) -> None:
    add_tasks(suite)
    add_files(suite)
    add_room(suite)
    add_room_for_checks(suite)
    add_rounds(suite)


def with_extensions(*extensions: bytes) -> Deployment:
    return extended(STATED, FORMAT_2, *extensions)


def add_tasks(suite: Suite) -> None:
    skipped = extension(7, 0, b"xy")
    for comment, flags, deployment in (
        ("4 bits, for which a device needs no room", "Limit", replace(STATED, bits=4, clip=3.9)),
        ("31 bits, in format 1 without a norm bound", "Limit", replace(PLAIN, bits=31)),
        (
            "extension 7, skipped and then critical, before extension 5",
            "Extension Order",
            extended(STATED, skipped, COMPACT, FORMAT_2),
        ),
        (
            "an extension 7 that is not critical, in 16 bits",
            "Extension",
            extended(Deployment(ring=16), extension(7, 0, u8(8))),
        ),
    ):
        suite.valid("task", comment, f"Compact {flags}", task_input(deployment))

    for comment, flags, deployment in (
        ("0 bits", "Limit", replace(STATED, bits=0)),
        ("3 bits", "Limit", replace(STATED, bits=3)),
        ("32 bits", "Limit", replace(STATED, bits=32)),
        ("136 bits", "Wraparound", replace(STATED, bits=136)),
        ("an extension 7 of no bytes", "Empty", with_extensions(extension(7, 1, b""))),
        ("an extension 7 of 2 bytes", "Extended", with_extensions(extension(7, 1, b"\x08\0"))),
        ("the same extension 7 twice", "Repeated", with_extensions(COMPACT, COMPACT)),
        ("compact words in 16 bits", "Choice", replace(STATED, ring=16, frac_bits=10)),
        ("compact words in 64 bits", "Choice", replace(STATED, ring=64)),
        ("compact words, stochastic", "Stochastic", replace(STATED, rounding="stochastic")),
    ):
        suite.invalid("task", comment, f"Compact {flags}", task_input(deployment), "malformed")
    for identifier in (8, 263):
        given = task_input(with_extensions(extension(identifier, 1, u8(8))))
        comment = f"critical extension {identifier}"
        suite.invalid("task", comment, "Compact Extension", given, "critical-extension")


def add_files(suite: Suite) -> None:
    for comment, flags, deployment in (
        ("compact reports in format 1 without a norm bound", "Norm", PLAIN),
        ("compact reports under Paillier", "Paillier", paillier(STATED)),
        ("compact reports of 32 bits", "Limit", replace(STATED, bits=32)),
        ("compact reports that follow in 64 bits", "Choice", replace(FOLLOWING, ring=64)),
        ("compact and stochastic", "Stochastic", replace(CHECKED, rounding="stochastic")),
    ):
        given = {"file": deployment.file}
        suite.invalid("task-file", comment, f"Compact {flags}", given, "malformed")


def edge(suite: Suite, name: str, last: Deployment, first: Deployment, error: str) -> None:
    """The last task that is accepted, and the first that is not."""
    flags = "Compact Limit"
    suite.valid("task-file", f"{name}, at the limit", flags, {"file": last.file})
    suite.invalid("task-file", f"{name}, beyond the limit", flags, {"file": first.file}, error)
    # Whole reports have to pass, or the case has a second fault.
    assert TaskFile.read(replace(first, bits=None).file)


def add_room(suite: Suite) -> None:
    # Up to 16 devices the room is the worst error, and from there on it is 2 S sqrt(N).
    for bits, devices in ((4, 5), (6, 28), (11, 29_127)):
        last = replace(FOLLOWING, frac_bits=10, bits=bits, max_devices=devices)
        name, first = f"devices that follow in {bits} bits", replace(last, max_devices=devices + 1)
        edge(suite, name, last, first, "too-few-bits")

    # With C = 1 and f = 0, L is the greatest weight.
    for bits, devices, room in ((4, 1, 2**27), (31, 1, 1), (10, 17, 34_587_116)):
        assert room == min(devices * 2 ** (31 - bits), int(2 ** (33 - bits) * devices**0.5))
        weight = (LARGEST - room) // devices
        last = replace(STATED, bits=bits, frac_bits=0, min_devices=1, max_devices=devices)
        last, first = replace(last, max_weight=weight), replace(last, max_weight=weight + 1)
        edge(suite, f"L for {devices} at stated scales in {bits} bits", last, first, "overflow")

    many = replace(UNCHECKED, bits=8, max_devices=100)
    bound = (LARGEST - 20 * 2**24) // 200
    last, first = replace(many, norm_bound=bound), replace(many, norm_bound=bound + 1)
    edge(suite, "an unchecked bound in 8 bits", last, first, "overflow")

    # L is over 2 B, and the noise comes on top of it.
    noisy = replace(many, parties=3, frac_bits=23, norm_bound=1000)
    sigma = int((LARGEST - 100 * 2**23 - 20 * 2**24) / (10 * Decimal(3).sqrt()))
    last, first = (replace(noisy, safeguards=fields(s, 1e-6, 20, 1)) for s in (sigma, sigma + 1))
    edge(suite, "noise beside L and the room", last, first, "overflow")


def add_room_for_checks(suite: Suite) -> None:
    edge(suite, "100 S and B", TIGHT, replace(TIGHT, norm_bound=25_599), "too-few-bits")
    last, first = (
        replace(TIGHT, tensors=[trained("a", 200), trained("b", d)]) for d in (1000, 1001)
    )
    edge(suite, "the values of a checked task", last, first, "too-few-bits")
    huge = replace(CHECKED, tensors=[trained("w", 2**30)])
    comment = "100 S^2 d is 0 modulo 2^64"
    suite.invalid("task-file", comment, "Compact Wraparound", {"file": huge.file}, "too-few-bits")


def add_rounds(suite: Suite) -> None:
    given = {"round": round_bytes(extensions=COMPACT)}
    comment = "critical extension 7 belongs to tasks"
    suite.invalid("round", comment, "Compact Extension", given, "critical-extension")

    unchecked = replace(TIGHT, safeguards=fields(unchecked=1))
    for comment, deployment, held, size in (
        ("a compact round's sum has whole words", FOLLOWING, 1, 40),
        ("a checked noisy sum of 1,200 compact values", noisy_summing(TIGHT, 1200), 0, 4800),
        ("an unchecked noisy sum of 1,201 compact values", noisy_summing(unchecked, 1201), 0, 4804),
        ("a plain sum of 1,201 values is not compact", summing(TIGHT, 1201, 0), 1, 9648),
    ):
        output = suite.valid("open", comment, "Compact Format2 Limit", open_input(deployment))
        assert output == {"held": held, "words_len": size}, comment

    comment, flags = "a checked noisy sum of 1,201 compact values", "Compact Format2 Limit"
    for name, deployment in (("", TIGHT), (", with noise", replace(TIGHT, safeguards=noise()))):
        given = open_input(noisy_summing(deployment, 1201), 1)
        suite.invalid("open", comment + name, flags, given, "wrong-round")
    given = follow_input([], noisy_summing(TIGHT, 1201))
    suite.invalid("follow", comment, flags, given, "wrong-round")

    device = replace(A, deployment=CHECKED)
    steps = check(device), reveal(0, device)
    followed(suite, "a check of compact reports", "Compact", *steps, deployment=CHECKED)
