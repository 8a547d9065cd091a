"""`encode`."""

from fractions import Fraction

from reference.dtypes import DTYPES, FLOATS
from reference.operations import Json
from reference.ring import Ring

from .draws import draw
from .edges import (
    EXTREME_SCALES,
    RINGS,
    edge_values,
    not_finite_values,
    threshold_values,
    tie_scale,
    weighted_scale,
)
from .oracle import Scale, dithers, f32, pack, unpack
from .suite import Suite

SEED = draw("rounding seed")

# Types and settings that no report can have.
OTHER_SCALES = [
    ("subnormals as ties", "Subnormal Tie", "f16", Scale(32, 1.0, 23)),
    ("subnormals as ties", "Subnormal Tie", "bf16", Scale(16, 1.0, 14, prescale=118)),
    ("the largest values unclipped", "Extreme", "u64", Scale(64, 2.0**64, -2)),
    ("frac_bits -32768", "Extreme", "f64", Scale(64, 1.0, -32768)),
    ("a clip bound under one unit", "Clip", "f32", Scale(16, 0.75, 0)),
    ("the largest word", "Limit", "i16", Scale(16, 32767.0, 0)),
]


def encode_input(dtype: str, values: bytes, scale: Scale, seed: bytes | None = None) -> Json:
    return {
        "ring": scale.ring,
        "dtype": dtype,
        "values": values,
        "prescale": scale.prescale,
        "clip": f32(scale.clip),
        "frac_bits": scale.frac_bits,
        "weight": scale.weight,
        "rounding_seed": seed,
    }


def add_cases(suite: Suite) -> None:
    def valid(
        comment: str,
        flags: str,
        dtype: str,
        scale: Scale,
        seed: bytes | None = None,
        values: bytes | None = None,
    ) -> None:
        data = edge_values(dtype, scale) if values is None else values
        comment = f"{dtype} in {scale.ring} bits: {comment}"
        output = suite.valid("encode", comment, flags, encode_input(dtype, data, scale, seed))
        xs = unpack(dtype, data)
        words = list(map(scale.word, xs, dithers(seed, len(xs))))
        assert output["words"] == Ring(scale.ring).pack(words).hex(), comment
        assert output["clipped"] == sum(abs(Fraction(x)) > scale.limit for x in xs), comment

    for dtype in DTYPES:
        for ring in RINGS:
            valid("edges", "Tie Clip Extreme", dtype, tie_scale(dtype, ring))
            valid("edges", "Stochastic Weight Clip", dtype, weighted_scale(dtype, ring), SEED)
    for comment, flags, dtype, scale in EXTREME_SCALES + OTHER_SCALES:
        valid(comment, flags, dtype, scale)
    for dtype, scale in (("f32", Scale(16, 1.0, 10)), ("f64", Scale(64, 1.0, 40, weight=4))):
        values = threshold_values(dtype, scale, SEED)
        valid("at the dither's threshold", "Stochastic BlockEdge", dtype, scale, SEED, values)
    valid("no values", "Empty", "f32", Scale(32, 1.0, 10), values=b"")

    for dtype, kind in FLOATS.items():
        zero = bytes(kind.width // 8)
        for index, (name, value) in enumerate(not_finite_values(dtype).items()):
            fields = encode_input(dtype, zero * index + value, Scale(RINGS[index % 3], 1.0, 10))
            suite.invalid("encode", f"{dtype}: {name}", "NotFinite", fields, "not-finite")

    nan = not_finite_values("f32")["a quiet NaN"]
    for comment, fields in {
        "at weight 0": encode_input("f32", nan, Scale(32, 1.0, 10, weight=0)),
        "at prescale -4096": encode_input("f32", nan, Scale(32, 1.0, 10, prescale=-4096)),
        "with stochastic rounding": encode_input("f32", nan, Scale(32, 1.0, 10), SEED),
        "before 16 good values": encode_input(
            "f32", nan + pack("f32", [0.5] * 16), Scale(32, 1.0, 10)
        ),
        "after 16 good values": encode_input(
            "f32", pack("f32", [0.5] * 16) + nan, Scale(32, 1.0, 10)
        ),
    }.items():
        suite.invalid("encode", f"a NaN {comment}", "NotFinite", fields, "not-finite")
