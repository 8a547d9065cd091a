"""`report`. Only these cases reach a microcontroller's encoder, so they repeat its edges."""

from collections.abc import Sequence
from dataclasses import replace
from fractions import Fraction
from math import inf, nan

from reference.dtypes import DTYPES, FLOATS
from reference.report import content_of
from reference.ring import add
from reference.wire import list_of

from .deployment import (
    AGGREGATORS,
    MODEL,
    Deployment,
    Device,
    Push,
    buffer,
    extension,
    push_of,
    round_bytes,
    trained,
)
from .draws import draw_floats, draw_integers
from .edges import (
    EXTREME_SCALES,
    LARGEST_F32,
    RINGS,
    edge_values,
    largest_value,
    not_finite_values,
    threshold_values,
    tie_scale,
    weighted_scale,
)
from .faults import flipped
from .oracle import Scale, f32, pack
from .suite import Suite

ONE_VALUE = Deployment([trained("w")])
ONE_BUFFER = Deployment([buffer("b")])
WEIGHTED = Deployment(max_weight=100)
MEASURED = Deployment(metrics=[("loss", 10.0), ("accuracy", 1.0)])
BOUNDED = Deployment(clip=100, frac_bits=0, norm_bound=13)


def add_cases(suite: Suite) -> None:
    add_encoding_edges(suite)
    add_differences(suite)
    add_quantized(suite)
    add_structures(suite)
    add_limits(suite)
    add_bad_values(suite)
    add_bad_settings(suite)
    add_repeated_metrics(suite)


def valid(suite: Suite, comment: str, flags: str, device: Device) -> None:
    """Adds the device's report, and checks that it is the oracle's words under the masks."""
    output = suite.valid("report", comment, flags, device.report_input())
    context, keys = device.deployment.context, device.report_keys
    assert context.layout.values < 200
    words = context.pack(add(device.plain_words(), *map(context.mask, keys)))
    tags = b"".join(other.admission_tag for other in keys[1:])
    assert content_of(bytes.fromhex(output["report"])) == words + tags, comment
    clipped = sum(abs(Fraction(x)) > scale.limit for scale, x in device.scaled_values())
    assert output["clipped"] == clipped, comment


def invalid(suite: Suite, comment: str, flags: str, device: Device, error: str) -> None:
    suite.invalid("report", comment, flags, device.report_input(), error)


def device_at(scale: Scale, dtype: str, values: bytes, rounding: str = "nearest") -> Device:
    count = len(values) * 8 // DTYPES[dtype].width
    deployment = Deployment(
        tensors=[trained("w", count) if dtype in FLOATS else buffer("b", count)],
        ring=scale.ring,
        frac_bits=scale.frac_bits,
        clip=scale.clip,
        rounding=rounding,
        min_devices=1,
        max_devices=1,
        max_weight=0 if scale.weight is None else max(scale.weight, 1),
        prescales=[scale.prescale],
    )
    weight = 1 if scale.weight is None else scale.weight
    return Device(deployment, pushes=[Push(dtype, values)], weight=weight, segment_size=256)


def add_encoding_edges(suite: Suite) -> None:
    def edges(
        comment: str, flags: str, dtype: str, scale: Scale, rounding: str = "nearest"
    ) -> None:
        device = device_at(scale, dtype, edge_values(dtype, scale), rounding)
        valid(suite, f"{dtype} in {scale.ring} bits: {comment}", flags, device)

    for dtype in ("f32", "f64", "i64"):
        for ring in RINGS:
            edges("edges", "Tie Clip Extreme", dtype, tie_scale(dtype, ring))
            edges(
                "edges", "Stochastic Weight Clip", dtype, weighted_scale(dtype, ring), "stochastic"
            )
    for comment, flags, dtype, scale in EXTREME_SCALES:
        if scale.weight != 0:
            edges(comment, flags, dtype, scale)

    for dtype, scale in (("f32", Scale(32, 1.0, 20)), ("f64", Scale(16, 1.0, 10))):
        # The seed does not depend on the values, so they can be chosen to suit it.
        placeholder = threshold_values(dtype, scale, bytes(32))
        seed = device_at(scale, dtype, placeholder, "stochastic").rounding_seed
        device = device_at(scale, dtype, threshold_values(dtype, scale, seed), "stochastic")
        valid(suite, f"{dtype} at the dither's threshold", "Stochastic", device)

    mantissas = draw_floats("binades", 132, 1.0)
    sweep = pack("f32", [x * 2.0 ** (index // 2 - 33) for index, x in enumerate(mantissas)])
    device = device_at(Scale(32, 2.0**30, 0), "f32", sweep)
    valid(suite, "f32 in 32 bits: every distance between the point and the unit", "Extreme", device)


def difference(dtype: str, pairs: Sequence[tuple[float, float]]) -> Push:
    return Push(dtype, pack(dtype, [v for v, _ in pairs]), pack(dtype, [b for _, b in pairs]))


def half_step_at_largest(dtype: str) -> float:
    kind = FLOATS[dtype]
    return float(kind.value(kind.infinity - 1) - kind.value(kind.infinity - 2)) / 2


def subtraction_edges(dtype: str) -> list[list[tuple[float, float]]]:
    """Values and bases: near 1, near the subnormals, and near the largest float."""
    kind = FLOATS[dtype]
    half = 2.0 ** -(kind.fraction_bits + 1)  # half the step from 1 to the next float
    above, below = 1 + 2 * half, 1 - half
    tiny, normal = float(kind.value(1)), float(kind.value(kind.smallest_normal))
    top, top_half = float(largest_value(dtype)), half_step_at_largest(dtype)

    cancelling = [(1.0, 1.0), (-0.0, 0.0), (above, 1.0), (below, 1.0), (-1.0, -above)]
    ties = [(1.0, -half), (above, -half), (1.0, half / 2), (2 * below, -half), (half, -above)]
    beside_ties = [(1.0, -half * above), (above, -half * below), (1.0, half / 2 * above)]
    far_apart = [(1.0, tiny), (0.0, 1.5), (3.0, -3.0), (0.1, -1.7)]
    small = [(tiny, -tiny), (tiny, 4 * tiny), (normal, tiny), (normal - tiny, -tiny)]
    small += [(normal + tiny, normal), (2 * normal, -tiny), (2 * normal * above, -tiny)]
    large = [(top, top), (top, -top_half * below), (top, top_half), (-top / 2, top / 2)]
    return [cancelling + ties + beside_ties + far_apart, small, large]


def add_differences(suite: Suite) -> None:
    for dtype, highest_exponent in (("f32", 128), ("f64", 1024)):
        groups = subtraction_edges(dtype)
        for ring in RINGS:
            # The prescales bring the last bits of each group into the ring, if it is wide enough.
            frac_bits = ring - 4
            deployment = Deployment(
                tensors=[
                    trained(name, len(group)) for name, group in zip("abc", groups, strict=True)
                ],
                ring=ring,
                frac_bits=frac_bits,
                clip=4.0,
                min_devices=1,
                max_devices=1,
                prescales=[0, -FLOATS[dtype].lowest_exponent - frac_bits, 2 - highest_exponent],
            )
            device = Device(deployment, pushes=[difference(dtype, group) for group in groups])
            comment = f"{dtype} differences in {ring} bits"
            valid(suite, comment, "Difference Tie Subnormal Extreme", device)

    mixed = Deployment([trained("a", 2), buffer("b", 2), trained("c", 2)])
    pushes = [difference("f32", [(0.75, 0.25)] * 3), difference("f64", [(-0.5, 0.125)] * 3)]
    valid(suite, "a buffer ignores its base", "Difference Role", Device(mixed, pushes=pushes))
    pushes = [difference("f32", [(0.5, inf)])]
    valid(
        suite, "a buffer's base is infinite", "Difference Role", Device(ONE_BUFFER, pushes=pushes)
    )


def quantized(values: Sequence[int], scale: float, origin: int | Sequence[int]) -> Push:
    """An i8 push, whose origin is a zero point or a base."""
    if isinstance(origin, int):
        return Push("i8", pack("i8", values), scale=f32(scale), zero_point=origin)
    return Push("i8", pack("i8", values), base=pack("i8", origin), scale=f32(scale))


def add_quantized(suite: Suite) -> None:
    values = [-128, -127, -3, 0, 1, 3, 6, 127]
    base = [127, -127, 0, 3, -2, 0, 0, -128]
    # Three times each of the second and third scales is a tie in f32.
    scales = [0.1, 1 + 2**-23, -1 - 3 * 2**-23, 0.0, 3 * 2.0**-149, LARGEST_F32 / 256]
    zero_points = [-128, 0, 0, 5, 127, 127]
    kinds = {
        "zero points": [quantized(values, *each) for each in zip(scales, zero_points, strict=True)],
        "bases": [quantized(values, scale, base) for scale in scales],
    }
    for ring in RINGS:
        frac_bits = ring - 6
        deployment = Deployment(
            tensors=[trained("a", 32), trained("b", 8), trained("c", 8)],
            ring=ring,
            frac_bits=frac_bits,
            clip=16.0,
            min_devices=1,
            max_devices=1,
            prescales=[0, 148 - frac_bits, -124],
        )
        for name, pushes in kinds.items():
            device = Device(deployment, pushes=pushes, segment_size=256)
            valid(
                suite, f"i8 with {name} in {ring} bits", "Quantized Tie Subnormal Extreme", device
            )


def add_structures(suite: Suite) -> None:
    # With one admission tag, 24 words of 16 bits fill a segment.
    for count, comment in (
        (23, "a word short of a segment"),
        (24, "exactly a segment"),
        (25, "an admission tag across two segments"),
        (32, "a vector that ends with its segment"),
    ):
        valid(suite, comment, "SegmentEdge", Device(Deployment([trained("w", count)], ring=16)))
    straddling = replace(MEASURED, tensors=[trained("w", 29)], ring=16, max_weight=3, parties=3)
    valid(suite, "a weight across two segments", "SegmentEdge Weight", Device(straddling, weight=2))

    tensors = [trained("a", 7), buffer("b", 0), buffer("c", 5), trained("d", 21), buffer("e")]
    everything = replace(MEASURED, tensors=tensors, parties=4, rounding="stochastic", max_weight=9)
    everything = replace(everything, prescales=[1, 0, -1, 2, -10], shift=-2)
    pushes = [
        push_of(draw_floats("first", 3, 1.0)),
        push_of([]),
        quantized(draw_integers("second", 7, -128, 127), 0.01, -3),
        push_of(draw_floats("third", 23, 1.0), "f64"),
        push_of([1000], "i64"),
    ]
    device = Device(everything, pushes=pushes, weight=5, segment_size=192, clock=2**64 - 1)
    valid(suite, "pushes of each kind across tensors", "Role Stochastic Parties", device)

    for shift, prescale in ((127, 4096), (-128, -4096), (127, -125), (-128, 126)):
        shifted = Deployment(
            [trained("a", 3), buffer("b", 3)], prescales=[prescale, 0], shift=shift
        )
        valid(suite, f"shift {shift} on prescale {prescale}", "Shift Extreme", Device(shifted))

    bounds = [2.0**-126, 1.0, 2 - 2.0**-23, LARGEST_F32] + [1.0] * 12
    values = [2.0**-149, -1.0, 2 - 2.0**-23, -LARGEST_F32, 0.0, -0.0, 2.0**-149, 0.1]
    values += [sign * halves * 2.0**-31 for halves in (1, 1 + 2**-23, 3, 5) for sign in (1, -1)]
    names = "abcdefghijklmnop"
    sixteen = Deployment(metrics=list(zip(names, bounds, strict=True)), max_weight=1)
    device = Device(sixteen, metrics=dict(zip(names, values, strict=True)))
    valid(suite, "16 metrics at their edges", "Metric Tie Extreme BlockEdge", device)
    device = Device(MEASURED, metrics={"accuracy": 0.5, "other": 1.0, "loss": 2.5})
    valid(suite, "metrics in another order, and one to pass over", "Metric Order", device)
    device = Device(MEASURED, metrics={"loss": 11.0, "accuracy": -LARGEST_F32})
    valid(suite, "metrics beyond their bounds do not count as clipped", "Metric Clip", device)


def add_limits(suite: Suite) -> None:
    valid(suite, "the greatest weight", "Weight Limit", Device(WEIGHTED, weight=100))
    for deployment, weight in (
        (WEIGHTED, 0),
        (WEIGHTED, 101),
        (WEIGHTED, 2**32 - 1),
        (ONE_VALUE, 0),
        (ONE_VALUE, 2),
    ):
        comment = f"weight {weight} where max_weight is {deployment.max_weight}"
        invalid(suite, comment, "Weight Limit", Device(deployment, weight=weight), "weight")

    valid(suite, "segments of 2^20 bytes", "Limit", Device(segment_size=2**20))
    for size in (0, 32, 63, 65, 96, 2**20 + 64, 2**32 - 64):
        invalid(
            suite, f"segments of {size} bytes", "Limit", Device(segment_size=size), "segment-size"
        )

    for comment, values in (
        ("a norm at the bound", [3.0, -4.0, 12.0, 0.0]),
        ("a norm that rounds down to the bound", [3.25, -4.5, 12.5, 0.5]),
    ):
        valid(suite, comment, "Norm Limit", Device(BOUNDED, pushes=[push_of(values)]))
    wide = Deployment([trained("w", 16)], frac_bits=30, min_devices=1, max_devices=1, norm_bound=13)
    for comment, deployment, values in (
        ("squares that add up to B^2 + 1", BOUNDED, [3.0, -4.0, 12.0, 1.0]),
        ("a norm that rounds up past the bound", BOUNDED, [2.75, -3.5, 11.5, 0.75]),
        ("one negative value past the bound", BOUNDED, [-14.0, 0.0, 0.0, 0.0]),
        ("a square of 2^32", wide, [2.0**-14] + [0.0] * 15),
        ("squares that add up to 2^64", wide, [1.0] * 16),
    ):
        device = Device(deployment, pushes=[push_of(values)])
        invalid(suite, comment, "Norm Limit", device, "norm-exceeded")

    for comment, counts in (
        ("no values", []),
        ("a value too few", [3]),
        ("a value too many", [5]),
        ("a push after the last value", [4, 1]),
    ):
        device = Device(pushes=[push_of([0.5] * count) for count in counts])
        invalid(suite, comment, "Length", device, "length")

    for comment, metrics in (
        ("no metrics", {}),
        ("the first metric is missing", {"accuracy": 0.5}),
        ("a metric under another name", {"loss": 0.5, "Accuracy": 0.5}),
    ):
        invalid(suite, comment, "Metric", Device(MEASURED, metrics=metrics), "metric-count")


def add_bad_values(suite: Suite) -> None:
    not_finite = {
        "an infinite scale times 0": quantized([5], inf, 5),
        "a scale that is a NaN": quantized([5], nan, [4]),
        "an i8 that overflows": quantized([2], LARGEST_F32, 0),
        "an i8 difference that overflows": quantized([-128], LARGEST_F32 / 254, [127]),
    }
    for dtype in ("f32", "f64"):
        top = float(largest_value(dtype))
        patterns = not_finite_values(dtype)
        for name in ("infinity", "minus infinity", "the lowest NaN"):
            not_finite[f"{dtype}: {name}"] = Push(dtype, patterns[name])
        for name, pair in {
            "a base that is a NaN": (1.0, nan),
            "infinity minus infinity": (inf, inf),
            "a difference that overflows": (-top, top),
            "a tie that rounds up to infinity": (top, -half_step_at_largest(dtype)),
        }.items():
            not_finite[f"{dtype}: {name}"] = difference(dtype, [pair])
    for comment, push in not_finite.items():
        invalid(suite, comment, "NotFinite", Device(ONE_VALUE, pushes=[push]), "not-finite")

    for comment, device in {
        "a NaN in a buffer": Device(ONE_BUFFER, pushes=[push_of([nan])]),
        "a NaN in the second segment": Device(
            Deployment([trained("w", 17)]), pushes=[push_of([0] * 16 + [nan])]
        ),
        "a metric that is a NaN": Device(MEASURED, metrics={"loss": nan, "accuracy": 0.5}),
        "an infinite metric": Device(MEASURED, metrics={"loss": 0.5, "accuracy": inf}),
    }.items():
        invalid(suite, comment, "NotFinite", device, "not-finite")

    buffer_first = Deployment([buffer("a"), trained("b")])
    buffer_last = Deployment([trained("a"), buffer("b")])
    for comment, deployment, push, error in (
        ("an integer for a trained tensor", ONE_VALUE, push_of([0], "i64"), "trained-integer"),
        (
            "integers that run into a trained tensor",
            buffer_first,
            push_of([0, 0], "i64"),
            "trained-integer",
        ),
        (
            "an i8 difference for a buffer",
            ONE_BUFFER,
            quantized([1], 0.5, [0]),
            "buffer-difference",
        ),
        (
            "i8 differences that run into a buffer",
            buffer_last,
            quantized([1, 1], 0.5, [0, 0]),
            "buffer-difference",
        ),
    ):
        invalid(suite, comment, "Role", Device(deployment, pushes=[push]), error)


def add_bad_settings(suite: Suite) -> None:
    """A report checks its task, its round and its keys as their own operations do."""
    fields = Device(ONE_VALUE).report_input()
    swapped = replace(ONE_VALUE, raw={"aggregators": list_of(AGGREGATORS[1::-1])})
    for comment, flags, name, value, error in (
        (
            "a model that differs in its first byte",
            "Binding",
            "model",
            flipped(MODEL, 0),
            "wrong-model",
        ),
        (
            "a model that differs in its last byte",
            "Binding",
            "model",
            flipped(MODEL, 31),
            "wrong-model",
        ),
        (
            "another layout",
            "Binding",
            "layout",
            flipped(ONE_VALUE.layout.digest, 31),
            "wrong-layout",
        ),
        ("another leader", "Order", "task", swapped.task, "wrong-aggregators"),
        (
            "a task whose sum can wrap",
            "Limit",
            "task",
            replace(ONE_VALUE, frac_bits=28).task,
            "overflow",
        ),
        ("a task with a byte more", "Extended", "task", ONE_VALUE.task + b"\0", "trailing-bytes"),
        ("a cut round", "Truncated", "round", ONE_VALUE.round[:-1], "malformed"),
        ("a round of version 0", "Version", "round", flipped(ONE_VALUE.round, 0), "version"),
        (
            "a round with a critical extension",
            "Extension",
            "round",
            round_bytes(extensions=extension(1, 1, b"")),
            "critical-extension",
        ),
        ("damaged keys", "Tampered", "keys", flipped(fields["keys"], 2), "keys"),
    ):
        suite.invalid("report", comment, flags, fields | {name: value}, error)


def add_repeated_metrics(suite: Suite) -> None:
    def twice(first: float, second: float, **others: float) -> Device:
        metrics = {"loss": first, **others}
        return Device(MEASURED, metrics=metrics, repeated_metrics=[("loss", second)])

    flags = "Metric Repeated"
    valid(suite, "of a metric that is given twice, the first", flags, twice(2.5, 7.0, accuracy=0.5))
    valid(suite, "a metric again, as a NaN", flags, twice(2.5, nan, accuracy=0.5))
    invalid(
        suite, "a NaN, and that metric again", flags, twice(nan, 7.0, accuracy=0.5), "not-finite"
    )
    invalid(suite, "one metric twice in place of both", flags, twice(2.5, 7.0), "metric-count")
