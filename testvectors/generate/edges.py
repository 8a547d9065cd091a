"""Values at which an encoder is likeliest to go wrong, and scales that bring them out."""

from fractions import Fraction
from math import floor

from reference.dtypes import DTYPES, F32, FLOATS, Float, Integer, floor_log2, join_bits
from reference.ring import RING_32

from .oracle import Scale, in_type

RINGS = (16, 32, 64)
LARGEST_F32 = float(F32.value(F32.infinity - 1))
LARGE_WEIGHTS = {16: 7, 32: 100_003, 64: 2**32 - 1}


def largest_value(dtype: str) -> Fraction:
    kind = DTYPES[dtype]
    if isinstance(kind, Float):
        return kind.value(kind.infinity - 1)
    return Fraction(2 ** (kind.width - kind.signed) - 1)


def f32_at_most(exact: Fraction) -> float:
    bits = F32.nearest(exact)
    return float(F32.value(bits if F32.value(bits) <= exact else bits - 1))


def tie_scale(dtype: str, ring: int) -> Scale:
    """A scale at which the type can hold ties, and values on both sides of the clip bound."""
    prescale, frac_bits = (-2, 12) if dtype in FLOATS else (3, -5)
    ring_limit = (2 ** (ring - 1) - 1) / Fraction(2) ** frac_bits
    type_limit = floor(largest_value(dtype) * 3 / 4) * Fraction(2) ** prescale
    return Scale(ring, f32_at_most(min(ring_limit, type_limit)), frac_bits, prescale)


def weighted_scale(dtype: str, ring: int) -> Scale:
    """A scale with a large weight that fills the ring, and a clip bound that is no whole word."""
    clip, weight = in_type("f32", 0.7), LARGE_WEIGHTS[ring]
    frac_bits = floor_log2((2 ** (ring - 1) - 1) / (weight * Fraction(clip)))
    prescale = 0 if dtype in FLOATS else 1 - DTYPES[dtype].width
    return Scale(ring, clip, frac_bits, prescale, weight)


def float_edges(kind: Float, targets: list[Fraction]) -> list[int]:
    magnitudes = {0, 1, kind.smallest_normal - 1, kind.smallest_normal, kind.infinity - 1}
    magnitudes |= {kind.nearest(target) + step for target in targets for step in (-1, 0, 1)}
    finite = sorted(bits for bits in magnitudes if 0 <= bits < kind.infinity)
    return [bits | sign for bits in finite for sign in (0, kind.sign_bit)]


def integer_edges(kind: Integer, targets: list[Fraction]) -> list[int]:
    low = -(2 ** (kind.width - 1)) if kind.signed else 0
    high = low + 2**kind.width - 1
    near = {round(target) + step for target in targets for step in (-1, 0, 1)} | {0, 1}
    values = near | {-value for value in near} | {low, low + 1, high - 1, high}
    return sorted(value for value in values if low <= value <= high)


def edge_values(dtype: str, scale: Scale) -> bytes:
    """The type's extremes; and ties and the clip bound with their neighbours, in both signs."""
    kind, targets = DTYPES[dtype], [scale.limit]
    if scale.gain:
        highest = floor(min(scale.limit, largest_value(dtype)) * scale.gain)
        wholes = (0, 1, 2, max(highest - 1, 0))
        targets += [(whole + Fraction(1, 2)) / scale.gain for whole in wholes]
    edges = float_edges(kind, targets) if isinstance(kind, Float) else integer_edges(kind, targets)
    return join_bits(edges, kind.width)


def threshold_values(dtype: str, scale: Scale, seed: bytes) -> bytes:
    """Values just under, at and just over the point where their own dither rounds them up."""
    kind, values = FLOATS[dtype], []
    for index, dither in enumerate(RING_32.mask(seed, 36)):
        threshold = (index // 18 + 1 - Fraction(dither, 2**32)) / scale.gain
        values.append(kind.nearest(threshold) + index % 3 - 1 + index % 2 * kind.sign_bit)
    return join_bits(values, kind.width)


def not_finite_values(dtype: str) -> dict[str, bytes]:
    kind = FLOATS[dtype]
    patterns = {
        "infinity": kind.infinity,
        "minus infinity": kind.infinity | kind.sign_bit,
        "a quiet NaN": kind.infinity | kind.smallest_normal >> 1,
        "the lowest NaN": kind.infinity + 1,
        "a NaN of all ones": 2 * kind.sign_bit - 1,
    }
    return {name: join_bits([bits], kind.width) for name, bits in patterns.items()}


# Scales that only one type needs: a comment, the flags, the type and the scale.
EXTREME_SCALES = [
    ("subnormals as ties", "Subnormal Tie", "f32", Scale(32, 1.0, 30, prescale=118)),
    ("subnormals as whole words", "Subnormal", "f32", Scale(32, 1.0, 28, prescale=124)),
    ("a subnormal at the clip bound", "Subnormal Clip", "f32", Scale(32, 1.0, 8, prescale=140)),
    ("subnormals as ties", "Subnormal Tie", "f64", Scale(64, 1.0, 62, prescale=1011)),
    ("the largest values unclipped", "Extreme", "f32", Scale(32, 1.0, 30, prescale=-128)),
    ("the largest values unclipped", "Extreme", "f64", Scale(64, 1.0, 62, prescale=-1024)),
    ("the most negative unclipped", "Extreme", "i64", Scale(64, 2.0**63, -1)),
    ("the smallest clip bound", "Extreme Clip", "f32", Scale(32, 2.0**-126, 148)),
    ("the largest clip bound", "Extreme Clip", "f32", Scale(32, LARGEST_F32, -97)),
    ("a clip bound at a tie that goes down", "Tie Clip", "f32", Scale(32, 16.5, 0)),
    ("a clip bound at a tie that goes up", "Tie Clip", "f32", Scale(32, 17.5, 0)),
    ("prescale 4096", "Extreme", "f32", Scale(32, 1.0, 20, prescale=4096)),
    ("prescale -4096", "Extreme", "f32", Scale(32, 1.0, 20, prescale=-4096)),
    ("prescale 4096", "Extreme", "f64", Scale(16, 1.0, 14, prescale=4096)),
    ("weight 0", "Weight", "f32", Scale(32, 1.0, 20, weight=0)),
    ("a weight that makes the ties", "Weight Tie", "f32", Scale(16, 100.0, 4, weight=6)),
    ("the largest word", "Weight Limit", "f32", Scale(32, 1.0, 0, weight=2**31 - 1)),
    ("a product of 85 bits", "Weight", "f64", weighted_scale("f64", 64)),
    ("a product of 96 bits", "Weight", "i64", weighted_scale("i64", 64)),
]
