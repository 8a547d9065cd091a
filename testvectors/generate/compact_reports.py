"""`report` and `aes-report`, with compact reports."""

from dataclasses import replace
from math import nan

from reference.ciphers import AES
from reference.report import content_of, tagged_segments

from .compacted import CHECKED, FOLLOWING, MIXED, STATED, UNCHECKED, admission_tags, payload_of
from .deployment import Deployment, Device, buffer, push_of, trained
from .draws import draw_floats
from .fleets import fleet
from .sectioned import METRICS, Reporter, evaluating, noisy_summing, reporters, summing
from .suite import Suite


def add_cases(suite: Suite) -> None:
    add_widths(suite)
    add_sections(suite)
    add_format_1(suite)
    add_refused_reports(suite)


def valid(suite: Suite, comment: str, flags: str, device: Device, size: int) -> bytes:
    """Adds a report that has `size` bytes before its admission tags, and returns it."""
    output = suite.valid(device.operation, comment, f"Compact {flags}", device.report_input())
    report = bytes.fromhex(output["report"])
    assert content_of(report) == payload_of(device) + admission_tags(device), comment
    assert len(payload_of(device)) == size, (comment, len(payload_of(device)))
    return report


def one_of(deployment: Deployment) -> Reporter:
    return reporters(deployment, 1)[0]


def add_widths(suite: Suite) -> None:
    # The masks of each run cover several blocks, and the run ends in a later segment.
    for bits, count, size in (
        (4, 131, 66),
        (5, 107, 67),
        (7, 75, 66),
        (8, 65, 65),
        (12, 45, 68),
        (16, 33, 66),
        (31, 35, 136),
    ):
        device = one_of(replace(STATED, tensors=[trained("w", count)], bits=bits))
        comment = f"{count} stated values in {bits} bits"
        valid(suite, comment, "Format2 BlockEdge SegmentEdge", device, size + 4)

    device = one_of(replace(FOLLOWING, tensors=[trained("w", 102)], bits=5))
    valid(suite, "a run whose filled byte ends a segment", "Format2 SegmentEdge", device, 64 + 20)
    device = one_of(replace(STATED, tensors=[trained("w", 29)], bits=12))
    report = valid(suite, "compact content that fills one segment", "SegmentEdge", device, 44 + 4)
    assert [len(segment) for segment in tagged_segments(report)] == [64 + 16]

    values = draw_floats("pushes", 40, 1.1)
    pushes = [push_of(values[:1]), push_of([]), push_of(values[1:18], "f64"), push_of(values[18:])]
    device = Reporter(replace(STATED, tensors=[trained("w", 40)], bits=7), pushes=pushes)
    valid(suite, "pushes that end inside a byte", "Format2 Empty", device, 35 + 4)

    long = replace(FOLLOWING, tensors=[trained("w", 150)], bits=12, parties=3)
    for comment, deployment, size in (
        ("a long run in 12 bits", long, 225 + 20),
        ("compact runs between buffers", MIXED, 3 + 52 + 64 + 7 + 36 + 104),
        ("a stated run in 31 bits", replace(STATED, bits=31), 20 + 4),
    ):
        valid(suite, comment, "Format2 Cipher", replace(one_of(deployment), cipher=AES), size)


def add_sections(suite: Suite) -> None:
    empties = [trained("a", 0), trained("b", 3), trained("c", 0), trained("d"), trained("e", 0)]
    stated = replace(MIXED, frac_bits=23, scales="stated", prescales=[0, 32, 1, -23, 29], bits=5)
    # The zeros that fill are those of the whole vector, whose masks they take.
    for comment, flags, deployment, size in (
        ("following runs between buffers", "Role Weight", MIXED, 3 + 52 + 64 + 7 + 36 + 104),
        (
            "stated runs between buffers, and 4 aggregators",
            "Role Weight Parties",
            replace(stated, parties=4),
            2 + 52 + 64 + 5 + 36 + 104,
        ),
        ("empty tensors have no run", "Empty", replace(STATED, tensors=empties, bits=5), 3 + 20),
        (
            "a weight after a run and its tally, with no zeros to fill",
            "Weight",
            replace(STATED, tensors=[trained("w", 15)], frac_bits=25, max_weight=3, bits=4),
            8 + 4 + 8,
        ),
        ("an evaluation stays whole", "Brief", evaluating(STATED, 0, 3), 96 + 8),
        ("so does a bounded one", "Brief", evaluating(UNCHECKED, 0, -3, is_bounded=True), 16),
        ("a sum stays whole", "Brief", summing(UNCHECKED, 3, 5), 24 + 40),
        ("a noisy sum is compact", "Brief", noisy_summing(replace(CHECKED, bits=21), 11), 29),
    ):
        valid(suite, comment, f"Format2 Section {flags}", one_of(deployment), size)


def add_format_1(suite: Suite) -> None:
    joined = [trained("a", 3), trained("b", 0), trained("c", 18), trained("d")]
    parted = [trained("a", 3), buffer("b", 0), trained("c"), buffer("d", 2), trained("e", 3)]
    for comment, flags, deployment, size in (
        (
            "in format 1, one run spans the tensors, and whole scalars follow it",
            "Norm Metric Empty",
            replace(UNCHECKED, tensors=joined, metrics=METRICS, bits=5),
            14 + 16,
        ),
        ("a checked task in 16 bits", "Norm", CHECKED, 10),
        (
            "in a task that only a device accepts, a buffer ends a run unless it is empty",
            "Role Empty Weight",
            Deployment(parted, frac_bits=24, max_weight=3, bits=5),
            3 + 8 + 2 + 8,
        ),
    ):
        valid(suite, comment, flags, fleet(deployment, 1)[0], size)


def add_refused_reports(suite: Suite) -> None:
    def pushing(deployment: Deployment, *values: float) -> Device:
        return Device(deployment, pushes=[push_of(values)])

    # The bound holds for the words as they are encoded, whatever is cut from them later.
    bounded = replace(UNCHECKED, clip=100, frac_bits=0, norm_bound=13, bits=4)
    valid(
        suite, "compact words at the norm bound", "Norm Limit", pushing(bounded, 5, 0, 0, 0, 12), 3
    )
    for comment, flags, device, error in (
        ("compact words over the bound", "Norm", pushing(bounded, 5, 0, 1, 0, 12), "norm-exceeded"),
        ("a value more, for which a run has room", "Length", pushing(bounded, *[0] * 6), "length"),
        ("a NaN at the end of a run", "NotFinite", pushing(STATED, 0, 0, 0, 0, nan), "not-finite"),
        ("compact reports of format 1", "Cipher", Device(CHECKED, cipher=AES), "cipher"),
    ):
        suite.invalid(device.operation, comment, f"Compact {flags}", device.report_input(), error)
