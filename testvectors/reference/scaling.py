"""From a measured update to its encoder ("Scaling to the norm bound")."""

from fractions import Fraction
from math import isqrt

from .context import Context
from .dtypes import power_of_two
from .encoding import Encoder, Given
from .refusal import RefusalError, require

WHOLE = 2**31


def measured_magnitude(context: Context, value: Given, limit: Fraction) -> Fraction:
    # Under a norm bound all tensors are trained, and have the same prescale.
    scale = power_of_two(context.contents.sections[0].prescale)
    try:
        return min(abs(value.read("trained", not context.contents.format_1).x) * scale, limit)
    except RefusalError as refusal:
        if refusal.name != "not-finite":
            raise
        return limit


def scaling_encoder(context: Context, measured: list[Given]) -> Encoder | None:
    """None if the update is to be encoded as usual. The round has a norm bound."""
    task, count = context.task, context.contents.pushed_values
    require(len(measured) <= count, "length")
    if len(measured) < count:
        return None

    limit = power_of_two(min(40 - task.frac_bits, 127))
    magnitudes = [measured_magnitude(context, value, limit) for value in measured]
    squares = sum(word**2 for word in Encoder(limit, task.frac_bits).encode(magnitudes))

    margin = isqrt(count) + 1
    norm = isqrt(squares) + margin + 1
    multiplier = min(WHOLE, WHOLE * (task.norm_bound - margin) // norm)
    # `m * y / 2^31` is the usual product, with `m` as the weight and 31 bits fewer.
    return Encoder(limit, task.frac_bits - 31, multiplier)
