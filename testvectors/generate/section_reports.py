"""`report`, in rounds with sections."""

from collections.abc import Sequence
from dataclasses import replace
from math import inf, nan

from reference.brief import Brief
from reference.dtypes import FLOATS
from reference.report import content_of
from reference.ring import Vector, subtract

from .deployment import MODEL, Deployment, Push, buffer, push_of, trained
from .draws import draw_floats, draw_integers
from .edges import LARGEST_F32, largest_value
from .oracle import f32
from .reports import difference, quantized
from .sectioned import (
    BOUNDED,
    FOLLOWING,
    METRICS,
    MIXED,
    MIXED_STATED,
    NOISY,
    STATED,
    Reporter,
    evaluating,
    noisy_summing,
    reporters,
    summing,
    training,
)
from .suite import Suite

PLAIN = Deployment()
ONE_VALUE = replace(FOLLOWING, tensors=[trained("w")])
ONE_BUFFER = replace(STATED, tensors=[buffer("b")])
HEAVY = replace(FOLLOWING, frac_bits=-20, max_weight=2**32 - 1)


def add_cases(suite: Suite) -> None:
    add_structures(suite)
    add_peaks(suite)
    add_weights(suite)
    add_sizes(suite)
    add_passing_through(suite)
    add_questions(suite)
    add_noisy_sums(suite)
    add_wrong_rounds(suite)
    add_wrong_updates(suite)


def sent(suite: Suite, comment: str, flags: str, device: Reporter) -> tuple[Vector, int]:
    """Adds the device's report, and returns its signed words and how many were clipped."""
    output = suite.valid(device.operation, comment, f"Format2 {flags}", device.report_input())
    context, content = device.deployment.context, content_of(bytes.fromhex(output["report"]))
    keys = device.report_keys
    assert content[context.words_size :] == b"".join(other.admission_tag for other in keys[1:])
    words = context.unpack(content[: context.words_size])
    for each in keys:
        words = subtract(words, context.mask(each))
    return context.placement.signed(words), output["clipped"]


def valid(suite: Suite, comment: str, flags: str, device: Reporter) -> Vector:
    """The same, for a report whose words the oracle knows."""
    words, clipped = sent(suite, comment, flags, device)
    assert words == device.deployment.context.placement.signed(device.plain_words()), comment
    assert clipped == sum(map(device.clipped, device.parts())), comment
    return words


def invalid(suite: Suite, comment: str, flags: str, device: Reporter, error: str) -> None:
    suite.invalid(device.operation, comment, f"Format2 {flags}", device.report_input(), error)


def with_tensors(deployment: Deployment, pushes: Sequence[Push], role: str = "trained") -> Reporter:
    """A device with a tensor for each push."""
    make = trained if role == "trained" else buffer
    tensors = [make(f"{at:02}", len(push.readings())) for at, push in enumerate(pushes)]
    return Reporter(replace(deployment, tensors=tensors), pushes=pushes, segment_size=256)


def add_structures(suite: Suite) -> None:
    def arbitrary(comment: str, flags: str, deployment: Deployment) -> Vector:
        return valid(suite, comment, f"Section {flags}", reporters(deployment, 1)[0])

    for ring in (16, 32, 64):
        pushes = [push_of([1.0, -0.3]), push_of([1 + 2**-23, -7.0, 0.1]), push_of([0.0])]
        device = with_tensors(replace(STATED, ring=ring), pushes)
        words = valid(
            suite, f"stated in {ring} bits: the second tensor clips", "Clip Tally", device
        )
        assert words == [1024, -307, 0, 1024, -1024, 102, 1, 0, 0]

    arbitrary("stated in 16 bits, between buffers", "Role Metric", MIXED_STATED)
    arbitrary("following in 32 bits, between buffers", "Role Metric", MIXED)
    arbitrary("following in 64 bits, with nothing to fill", "Role", replace(MIXED, ring=64))
    arbitrary("a brief's prescales replace the task's", "Brief", training(MIXED, 9, 30, -2, -10, 0))
    arbitrary("only trained tensors take the shift", "Shift", replace(MIXED, shift=-5))
    arbitrary(
        "a brief and a shift at stated scales",
        "Brief Shift",
        training(replace(STATED, shift=3), -1),
    )
    for count, total in ((10, 17), (11, 17), (12, 33)):
        weighted = replace(FOLLOWING, tensors=[trained("w", count)], max_weight=3)
        comment = f"{count + 5} words of 32 bits before the weight"
        assert len(arbitrary(comment, "BlockEdge Weight", weighted)) == total
    tensors = [buffer("a", 0), trained("b", 0), trained("c", 1), buffer("d", 0), trained("e", 0)]
    arbitrary("empty sections that follow", "Empty", replace(FOLLOWING, tensors=tensors))
    arbitrary("empty stated sections", "Empty", replace(STATED, tensors=tensors, ring=16))

    tensors = [trained("a", 7), buffer("b", 0), buffer("c", 5), trained("d", 21), buffer("e")]
    pushes = [
        push_of(draw_floats("first", 3, 1.0)),
        push_of([]),
        quantized(draw_integers("second", 7, -128, 127), 0.01, -3),
        push_of(draw_floats("third", 23, 1.0), "f64"),
        push_of([1001], "i64"),
    ]
    for scales, ring in (("stated", 16), ("following", 32), ("following", 64)):
        everything = Deployment(
            tensors,
            parties=4,
            ring=ring,
            frac_bits=8,
            rounding="stochastic",
            max_weight=9,
            metrics=METRICS,
            prescales=[3, 0, -1, 2, -11, 1, 2],
            scales=scales,
            shift=-2,
        )
        device = Reporter(everything, pushes=pushes, weight=5, segment_size=192)
        comment = f"{scales} in {ring} bits: pushes of each kind across tensors"
        valid(suite, comment, "Section Stochastic Role Parties", device)


def add_peaks(suite: Suite) -> None:
    for ring, h in ((32, 15), (64, 31)):
        plan, limit = replace(FOLLOWING, ring=ring), 2.0 ** (ring - 12)
        for dtype in ("f32", "f64"):
            below = 1 - 2.0 ** -(FLOATS[dtype].fraction_bits + 1)
            edge = limit / 2 ** (h + 1)
            peaks = [limit, -limit * below, limit / 2, -edge, edge * below]
            device = with_tensors(plan, [push_of([edge / 3, peak], dtype) for peak in peaks])
            comment = f"{dtype} in {ring} bits: peaks at v = 1, 0, 0, -H and -H - 1"
            words = valid(suite, comment, "Tally Limit", device)
            assert [words[at + 2 : at + 7] for at in range(0, 35, 7)] == [
                [1, 1, 0, 0, 0],
                [0, 0, 2**h, 0, 0],
                [0, 0, 2**h, 0, 0],
                [0, 0, 1, 0, 0],
                [0, 0, 0, 1, h + 1],
            ]
        ties = [sign * halves * 2.0**-11 for halves in (1, 1 + 2**-23, 3, 5) for sign in (1, -1)]
        device = with_tensors(
            plan, [push_of([*ties, 2 * limit, -8 * limit, 4 * limit, 1e9 / limit])]
        )
        valid(suite, f"ties beside values over the limit, in {ring} bits", "Tally Tie", device)

        mantissas = draw_floats("binades", 72, 1.0)
        sweep = push_of([x * 2.0 ** (index - 16) for index, x in enumerate(mantissas)])
        device = with_tensors(replace(plan, rounding="stochastic"), [sweep])
        valid(suite, f"f32 of every size in {ring} bits", "Tally Stochastic Extreme", device)

    for shift, prescale, x in ((127, 4096, float(largest_value("f64"))), (-128, -4096, 5e-324)):
        plan = replace(ONE_VALUE, prescales=[prescale], shift=shift)
        device = Reporter(plan, pushes=[push_of([x], "f64")])
        valid(suite, f"a peak at prescale {prescale} and shift {shift}", "Tally Extreme", device)

    pushes = [push_of([0.0, -0.0]), push_of([-0.0], "f64"), quantized([3], 0.5, 3)]
    device = with_tensors(replace(FOLLOWING, prescales=[4096, 0, -4096]), pushes)
    assert not any(valid(suite, "zeros have no peak", "Tally Empty", device))


def add_weights(suite: Suite) -> None:
    for weight in (1, 2, 3, 4, 5, 2**16 - 1, 2**16 + 1, 2**31, 2**31 + 1, 2**32 - 1):
        # The first value is the largest that fits, and the second is over the limit.
        bits = (weight - 1).bit_length()
        plan = replace(
            HEAVY, tensors=[trained("a", 2), buffer("b", 3)], prescales=[50 - bits, 82 - bits]
        )
        pushes = [push_of([1 - 2**-24, -0.3]), push_of([2**-53 - 1, 1.0, 0.3], "f64")]
        device = Reporter(plan, pushes=pushes, weight=weight, segment_size=256)
        words = valid(suite, f"weight {weight} at the limit", "Weight Tally Limit", device)
        assert (words[2:7], words[19:]) == ([0, 0, 2**15, 0, 0], [1, 1, 0, 0, 0, weight])


def add_sizes(suite: Suite) -> None:
    for dtype, least in (("f32", -126), ("f64", -1022)):
        tiny = float(FLOATS[dtype].value(1))
        pushes = [push_of([tiny, -5 * tiny], dtype)] * 2
        pushes += [
            push_of([2.0**least], dtype),
            difference(dtype, [(2.0**least + tiny, 2.0**least)]),
        ]
        plan = replace(FOLLOWING, ring=64, prescales=[51 - least, 52 - least] + [51 - least] * 2)
        comment = f"{dtype} subnormals have the size of the least normal"
        words = valid(suite, comment, "Subnormal Tally", with_tensors(plan, pushes))
        assert (words[4], words[7:11], words[17], words[23]) == (2**31, [0, 0, 1, 1], 2**31, 2**31)
    pushes = [push_of([2.0**-140], "f64"), push_of([2.0**-140]), quantized([3], 2.0**-149, 1)]
    device = with_tensors(replace(FOLLOWING, prescales=[140] * 3), pushes)
    valid(suite, "a small value in f64, in f32 and from an i8", "Subnormal Quantized", device)

    values = [[2**62 - 1, 1 - 2**62], [2**62, 5], [-(2**62)], [-(2**63), 2**63 - 1], [0], [-1]]
    values += [[2**30], [2**30 - 1]]
    pushes = [push_of(each, "i64") for each in values]
    device = with_tensors(replace(STATED, prescales=[-10] * len(values)), pushes, "buffer")
    words = valid(suite, "integers at each edge of their size", "Tally Extreme", device)
    assert words[20:27] == [0, 0, 1, 2, 0, 0, 0]
    pushes = [push_of([-(2**63), 2**63 - 1, 2**33, 3 * 2**33 + 1], "i64")]
    device = with_tensors(replace(HEAVY, prescales=[-14]), pushes, "buffer")
    valid(
        suite,
        "the extreme integers, weighted and scaled",
        "Weight Extreme",
        replace(device, weight=2**32 - 1),
    )

    values = [[-128, -3, 0, 127], [127, -3, 1, -128]]
    pushes = [quantized(values[0], 0.1, -128), quantized(values[0], -1 - 3 * 2**-23, values[1])]
    device = with_tensors(replace(FOLLOWING, prescales=[15, 13]), pushes)
    valid(suite, "i8 within the limit, and over it", "Quantized Tally", device)


def add_passing_through(suite: Suite) -> None:
    same = [(inf, inf), (-inf, -inf), (nan, nan), (0.5, 0.5), (0.75, 0.25)]
    pushes = [difference("f32", same), difference("f64", same)]
    for name, plan, role in (
        ("following", FOLLOWING, "trained"),
        ("stated", STATED, "trained"),
        ("buffer", STATED, "buffer"),
    ):
        comment = f"what is not finite passes through {name} sections"
        words = valid(suite, comment, "PassThrough Difference", with_tensors(plan, pushes, role))
        assert words[:5] == ([0, 0, 0, 512, 768] if role == "buffer" else [0, 0, 0, 0, 512])
    top = float(largest_value("f64"))
    device = Reporter(ONE_BUFFER, pushes=[difference("f64", [(top, -top)])])
    valid(suite, "a buffer takes no difference, which would overflow", "PassThrough Role", device)

    other_nan = Push("f32", f32(nan), b"\x01" + f32(nan)[1:])
    for comment, plan, push in (
        ("a NaN whose base is another NaN", ONE_VALUE, other_nan),
        ("infinity whose base is minus infinity", ONE_VALUE, difference("f64", [(inf, -inf)])),
        ("a finite value whose base is not", ONE_VALUE, difference("f32", [(1.0, inf)])),
        ("a following difference that overflows", ONE_VALUE, difference("f64", [(top, -top)])),
        ("a following infinity with no base", ONE_VALUE, push_of([inf])),
        ("a following i8 that overflows", ONE_VALUE, quantized([2], LARGEST_F32, 0)),
        ("a buffer's NaN whose base is another NaN", ONE_BUFFER, other_nan),
        ("a finite buffer whose base is not", ONE_BUFFER, difference("f32", [(0.5, inf)])),
        ("an infinite buffer whose base is finite", ONE_BUFFER, difference("f64", [(inf, 0.5)])),
        ("a NaN in a sum", summing(PLAIN, 1, 0), push_of([nan], "f64")),
    ):
        invalid(
            suite, comment, "PassThrough NotFinite", Reporter(plan, pushes=[push]), "not-finite"
        )


def add_questions(suite: Suite) -> None:
    stochastic = replace(MIXED_STATED, rounding="stochastic", shift=4)
    for comment, flags, plan in (
        ("an evaluation in format 1", "Metric Weight", evaluating(PLAIN, 15, 20)),
        ("a bounded evaluation", "Metric", evaluating(BOUNDED, 3, -3, is_bounded=True)),
        (
            "an evaluation takes no shift, and rounds as its task",
            "Shift Stochastic",
            evaluating(stochastic, -30, -33),
        ),
        (
            "a sum in format 1, without its scalars",
            "Section",
            summing(replace(MIXED, scales=None, prescales=None), 3, 45),
        ),
        (
            "a sum takes no shift, and rounds as its task",
            "Shift Stochastic",
            summing(stochastic, 9, 0),
        ),
        ("a sum of integers", "Role", summing(MIXED, 3)),
    ):
        valid(suite, comment, f"Brief {flags}", reporters(plan, 1)[0])

    metrics = {"accuracy": 2.0**-149, "other": nan, "loss": -1e6}
    device = Reporter(
        evaluating(BOUNDED, 0, 140), metrics=metrics, repeated_metrics=[("loss", nan)]
    )
    valid(
        suite, "an evaluation is past all bounds, and reads its own metrics", "Metric Norm", device
    )
    device = Reporter(replace(STATED, metrics=METRICS), pushes=[push_of([0.5, 0.5])])
    device = replace(device, metrics={"loss": 0.0, "accuracy": -LARGEST_F32})
    valid(suite, "a metric of 0, and one over the limit", "Metric Tally", device)
    pushes = [push_of([1000.0]), quantized([9], 0.5, 1), difference("f32", [(inf, inf), (3, 1)])]
    device = Reporter(summing(BOUNDED, 4, 0), pushes=pushes, measures=[push_of([1e9] * 5)])
    assert valid(suite, "a sum has no norm bound", "Norm Scaling", device)[:4] == [1000, 4, 0, 3]


def add_noisy_sums(suite: Suite) -> None:
    def device(plan: Deployment, values: Sequence[float]) -> Reporter:
        return Reporter(noisy_summing(plan, len(values)), pushes=[push_of(values)])

    assert valid(suite, "a noisy sum at the bound", "Norm Limit", device(NOISY, [5, -12])) == [
        5,
        -12,
    ]
    valid(
        suite, "a noisy sum of 42 values, where B^2 is 169", "Norm Limit", device(NOISY, [1] * 42)
    )
    clipping = replace(BOUNDED, norm_bound=200, metrics=METRICS, prescales=[7], shift=2)
    plan = noisy_summing(replace(clipping, rounding="stochastic"), 3, prescale=-1)
    given = Reporter(plan, pushes=[push_of([60.0, -1.3, 0.2])], metrics={})
    valid(
        suite,
        "a noisy sum clips, takes the shift and has no metrics",
        "Clip Shift Stochastic",
        given,
    )

    # With 9 values R is 4, and N is 505, so each word is 9 / 505 of its value.
    pushes = [difference("f32", [(300, 0), (-300, 100), (inf, inf)] + [(0, 0)] * 6)]
    given = Reporter(noisy_summing(NOISY, 9), pushes=pushes, measures=pushes)
    result = sent(suite, "a noisy sum is measured and scaled", "Scaling PassThrough", given)
    assert result == ([5, -7] + [0] * 7, 0)
    pushes = [push_of([3.0, -4.0], "f64")]
    given = Reporter(noisy_summing(NOISY, 2), pushes=pushes, measures=pushes)
    valid(suite, "a noisy sum that is measured, and fits", "Scaling", given)

    over = device(NOISY, [5, -12, 1])
    invalid(suite, "a noisy sum past the bound", "Norm Limit", over, "norm-exceeded")
    long = replace(given, measures=[push_of([0.0] * 3)])
    invalid(suite, "measuring past a noisy sum's values", "Scaling Length", long, "length")
    integers = replace(given, measures=[], pushes=[push_of([1, 2], "i64")])
    invalid(suite, "integers for a noisy sum", "Role", integers, "trained-integer")
    invalid(suite, "a noisy sum with weight 2", "Weight", replace(given, weight=2), "weight")


def add_wrong_rounds(suite: Suite) -> None:
    for comment, plan, count in (
        ("a report to a notice", replace(FOLLOWING, brief=Brief("latest")), 2),
        ("a brief to train a task of format 1", training(PLAIN, 0), 4),
        ("a brief with a prescale too many", training(FOLLOWING, 0, 0), 2),
        (
            "a brief with no prescale for a metric",
            training(replace(STATED, metrics=METRICS[:1]), 0),
            2,
        ),
        ("a noisy sum without a norm bound", noisy_summing(PLAIN, 1), 1),
        ("a noisy sum where B^2 is 4 d", noisy_summing(replace(BOUNDED, norm_bound=6), 9), 9),
    ):
        device = Reporter(plan, pushes=[push_of([0.0] * count)])
        invalid(suite, comment, "Brief", device, "wrong-round")


def add_wrong_updates(suite: Suite) -> None:
    (training_,) = reporters(MIXED, 1)
    (evaluation,) = reporters(evaluating(MIXED, 0, 0), 1)
    (total,) = reporters(summing(MIXED, 2, 0), 1)
    one, pushes = push_of([0.5]), training_.pushes
    for comment, flags, device, error in (
        ("a weight past max_weight in format 2", "Weight", replace(training_, weight=21), "weight"),
        ("an evaluation with weight 0", "Weight", replace(evaluation, weight=0), "weight"),
        ("a sum with weight 2", "Weight", replace(total, weight=2), "weight"),
        (
            "a last section without its value",
            "Length",
            replace(training_, pushes=pushes[:-1]),
            "length",
        ),
        (
            "a value in a metric's place",
            "Length",
            replace(training_, pushes=[*pushes, one]),
            "length",
        ),
        ("a value for an evaluation", "Length", replace(evaluation, pushes=[one]), "length"),
        ("a sum with a value too few", "Length", replace(total, pushes=[one]), "length"),
        ("a sum with a value too many", "Length", replace(total, pushes=[one] * 3), "length"),
        ("no metric for a section", "Metric", replace(training_, metrics={}), "metric-count"),
        (
            "an evaluation with the task's metrics",
            "Metric",
            replace(evaluation, metrics={"loss": 1}),
            "metric-count",
        ),
        (
            "a NaN for a metric's section",
            "NotFinite",
            replace(training_, metrics={"loss": nan}),
            "not-finite",
        ),
        (
            "an integer for a following tensor",
            "Role",
            Reporter(ONE_VALUE, pushes=[push_of([1], "i64")]),
            "trained-integer",
        ),
        (
            "i8 differences for a sum",
            "Role",
            replace(total, pushes=[quantized([1, 1], 1, [0, 0])]),
            "buffer-difference",
        ),
    ):
        invalid(suite, comment, flags, device, error)
    given = total.report_input() | {"model": MODEL}
    suite.invalid("report", "a sum with a model", "Format2 Binding", given, "wrong-model")
