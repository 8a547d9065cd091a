"""From what a device is given to its words, before any mask ("Encoding" and "Sections")."""

from dataclasses import dataclass
from itertools import islice

from .context import Context
from .dtypes import power_of_two
from .encoding import Encoder, Given, Reading, dithers, encode_metric
from .peaks import encode_following
from .refusal import require
from .ring import Vector
from .scaling import scaling_encoder


@dataclass(frozen=True)
class Update:
    """What the application contributes to a round."""

    model: bytes
    measured: list[Given]
    values: list[Given]
    weight: int
    metrics: dict[bytes, bytes]

    def metric(self, name: bytes) -> bytes:
        require(name in self.metrics, "metric-count")
        return self.metrics[name]


def read_sections(context: Context, update: Update) -> list[list[Reading]]:
    contents, remaining = context.contents, iter(update.values)
    require(len(update.values) == contents.pushed_values, "length")
    readings = []
    for section in contents.sections:
        if section.metric is None:
            values = list(islice(remaining, section.length))
        else:
            values = [Given("f32", update.metric(section.metric))]
        readings.append([value.read(section.role, not contents.format_1) for value in values])
    return readings


def encode_update(context: Context, update: Update, seed: bytes | None) -> tuple[Vector, int]:
    """The words, and how many values were clipped. Nearest rounding has no `seed`."""
    task, contents, placement = context.task, context.contents, context.placement
    scaling = scaling_encoder(context, update.measured) if contents.norm_bound else None
    encoder = scaling or Encoder(task.clip, task.frac_bits, update.weight)
    sections = read_sections(context, update)
    remaining = iter(dithers(seed, sum(map(len, sections))))

    words, clipped = [0] * placement.count, 0
    for placed, readings in zip(placement.sections, sections, strict=True):
        section, dither = placed.section, list(islice(remaining, len(readings)))
        if section.encoding == "following":
            exponent = section.prescale + task.frac_bits
            encoded = encode_following(readings, dither, section.ring, exponent, update.weight)
        else:
            prescaled = [each.x * power_of_two(section.prescale) for each in readings]
            count = encoder.count_clipped(prescaled)
            encoded = encoder.encode(prescaled, dither) + [int(count > 0)] * section.tallies
            clipped += count if section.metric is None else 0
        words[placed.values.start : placed.tallies.stop] = encoded

    if contents.norm_bound:
        # So far only values are set: such a round has no tallies.
        squares = sum(task.ring.signed(word) ** 2 for word in words)
        require(squares <= contents.norm_bound**2, "norm-exceeded")
    for at in placement.weight:
        words[at] = update.weight
    for at, metric in zip(placement.metrics, contents.scalar_metrics, strict=True):
        words[at] = encode_metric(update.metric(metric.name), metric.bound)
    return words, clipped
