"""The rounds with sections that the cases share, and a second way to their words."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from itertools import islice
from math import frexp, isfinite
from typing import NamedTuple

from reference.brief import Brief
from reference.dtypes import join_bits
from reference.ring import Vector

from .deployment import Deployment, Device, Push, buffer, metric_bytes, push_of, trained
from .draws import draw_floats
from .oracle import Scale, dithers, in_type
from .safeguards import fields, noise

METRICS = [("loss", 10.0), ("accuracy", 1.0)]

STATED = Deployment([trained("w", 2)], scales="stated")
FOLLOWING = replace(STATED, scales="following")
# At these prescales, the values and weights of `reporters` fit, and keep enough bits.
MIXED = Deployment(
    [trained("a", 3), buffer("b", 2), trained("c", 2), buffer("n", dtype="i64")],
    max_weight=20,
    metrics=METRICS[:1],
    scales="following",
    prescales=[13, 45, 13, -10, 42],
)
MIXED_STATED = replace(MIXED, ring=16, frac_bits=7, scales="stated", prescales=[0, 48, 1, -7, 45])
BOUNDED = Deployment(clip=100, frac_bits=0, norm_bound=13)
UNCHECKED = replace(BOUNDED, safeguards=fields(unchecked=1))
NOISY = replace(BOUNDED, safeguards=noise(sigma=7))


def training(deployment: Deployment, *prescales: int) -> Deployment:
    return replace(deployment, brief=Brief("train", prescales=prescales))


def evaluating(deployment: Deployment, *prescales: int, is_bounded: bool = False) -> Deployment:
    """Of as many of METRICS as there are prescales."""
    names = metric_bytes(METRICS[: len(prescales)])
    brief = Brief("evaluate", integers=is_bounded, names=names, prescales=prescales)
    return replace(deployment, brief=brief)


def summing(deployment: Deployment, values: int, prescale: int | None = None) -> Deployment:
    """Without a prescale, the values are integers."""
    prescales = [-deployment.frac_bits if prescale is None else prescale]
    return replace(deployment, brief=Brief("sum", 0, values, prescale is None, b"s", prescales))


def noisy_summing(deployment: Deployment, values: int, prescale: int = 0) -> Deployment:
    return replace(deployment, brief=Brief("noisy sum", 0, values, False, b"s", [prescale]))


class Number(NamedTuple):
    x: float
    size: int


class Part(NamedTuple):
    """A section, as the oracle sees it."""

    numbers: list[Number]
    ring: int
    prescale: int
    encoding: str | None


def number(x: float, dtype: str) -> Number:
    if dtype == "i64":
        return Number(x, int(x).bit_length())
    # Valid cases have nothing that is not finite, except what passes through.
    x = x if isfinite(x) else 0.0
    return Number(x, max(frexp(x)[1], -1021 if dtype == "f64" else -125))


def peak_tallies(v: int, ring: int) -> Vector:
    h = {16: 7, 32: 15, 64: 31}[ring]
    over, faint = v > 0, v < -h
    return [over, v * over, 0 if over or faint else 1 << (v + h), faint, -v * faint]


@dataclass(frozen=True)
class Reporter(Device):
    """A device in a round with sections. It has no values unless it is given some."""

    pushes: Sequence[Push] = ()

    def parts(self) -> list[Part]:
        plan, brief = self.deployment, self.deployment.brief or Brief()
        prescales = iter(brief.prescales or plan.tensor_prescales)
        given = iter([(each, push.dtype) for push in self.pushes for each in push.readings()])

        def values(count: int, role: str, encoding: str | None) -> Part:
            numbers = [number(each[role], dtype) for each, dtype in islice(given, count)]
            if role == "buffer":
                return Part(numbers, 64, next(prescales), "following")
            return Part(numbers, plan.ring, next(prescales) + plan.shift, encoding)

        if brief.values:
            return [values(brief.values, "buffer" if brief.kind == "sum" else "trained", None)]
        parts, names = [], [metric.name.decode() for metric in brief.metrics]
        if brief.kind == "train":
            spans = zip(plan.layout.lengths, plan.layout.roles, strict=True)
            parts = [values(length, role, plan.scales) for length, role in spans]
            names = [name for name, _ in plan.metrics]
        for name in names:
            metric = number(in_type("f32", self.given_metrics[name]), "f32")
            ring, encoding = (plan.ring, "stated") if brief.integers else (64, "following")
            parts.append(Part([metric], ring, next(prescales), encoding))
        return parts

    def scale(self, part: Part) -> Scale:
        plan = self.deployment
        return Scale(part.ring, plan.clip, plan.frac_bits, part.prescale, self.weight)

    def clipped(self, part: Part) -> int:
        limit = self.scale(part).limit
        return sum(abs(x) > limit for x, _ in part.numbers if part.encoding != "following")

    def part_words(self, part: Part, dither: Sequence[int | None]) -> Vector:
        pairs = list(zip(part.numbers, dither, strict=True))
        if part.encoding != "following":
            words = [self.scale(part).word(x, d) for (x, _), d in pairs]
            return [*words, self.clipped(part) > 0] if part.encoding else words
        weight_bits = next(bits for bits in range(33) if self.weight <= 2**bits)
        room = part.ring - 2 - weight_bits - part.prescale - self.deployment.frac_bits
        # Scaled beforehand, a value that fits is under this clip bound.
        unclipped, gain = Scale(part.ring, 2.0**63, 0), self.scale(part).gain
        words = [unclipped.word(Fraction(x) * gain * (size <= room), d) for (x, size), d in pairs]
        overs = [size - room for x, size in part.numbers if x]
        return words + (peak_tallies(max(overs), part.ring) if overs else [0] * 5)

    def plain_words(self) -> Vector:
        plan, parts = self.deployment, self.parts()
        seed = self.rounding_seed if plan.rounding == "stochastic" else None
        dither = iter(dithers(seed, sum(len(part.numbers) for part in parts)))
        runs = [(p.ring, self.part_words(p, list(islice(dither, len(p.numbers))))) for p in parts]
        brief = plan.brief or Brief()
        is_weighted = {"evaluate": not brief.integers, "train": plan.max_weight}.get(brief.kind)
        if is_weighted:
            runs.append((64, [self.weight]))
        data, before = b"", runs[0][0]
        for ring, words in runs:
            while ring != before and len(data) % 64:
                data += b"\0"
            data, before = data + join_bits(words, ring), ring
        return plan.context.unpack(data)


def reporters(deployment: Deployment, count: int) -> list[Reporter]:
    """Devices with different values and weights, by rising id."""
    contents, devices = deployment.context.contents, []
    for index in range(count):
        name = f"device {index}"
        pushes = [
            push_of([100 - 70 * index] * section.length, "i64")
            if section.integers
            else push_of(draw_floats(f"{name} {place}", section.length, 1.1))
            for place, section in enumerate(contents.sections)
            if section.metric is None
        ]
        metrics = {"loss": 2.3 + index, "accuracy": 0.9 - index / 10}
        weight = max(contents.max_weight // (index + 1), 1)
        devices.append(Reporter(deployment, name, pushes=pushes, metrics=metrics, weight=weight))
    return sorted(devices, key=lambda device: device.keys.id)
