"""What a round's reports hold ("Sections").

Format 1 is the case whose sections have no tallies and share one ring, with scalars after them.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from .brief import NOTICES
from .layout import Layout
from .refusal import require
from .ring import RING_64, Ring
from .round import Round
from .task import Metric, Task

# For each way to encode a section, the number of its tallies. `plain` is the way of format 1.
TALLIES = {"plain": 0, "stated": 1, "following": 5}


@dataclass(frozen=True)
class Section:
    length: int
    # With the round's shift, if it takes that.
    prescale: int
    role: str = "buffer"
    ring: Ring = RING_64
    encoding: str = "following"
    # Only the servers know this of a tensor.
    integers: bool = False
    # The name of the metric that is its one value.
    metric: bytes | None = None

    @property
    def tallies(self) -> int:
        return TALLIES[self.encoding]


@dataclass(frozen=True)
class Contents:
    sections: Sequence[Section]
    # 0 in a round without weights.
    max_weight: int = 0
    norm_bound: int = 0
    # Only in format 1 do scalars follow the vector: the weight, and then these metrics.
    format_1: bool = False
    scalar_metrics: Sequence[Metric] = ()

    @staticmethod
    def of(task: Task, layout: Layout, round_: Round) -> "Contents":
        brief = round_.brief
        require(brief.kind not in NOTICES, "wrong-round")
        if brief.kind == "train":
            return training(task, layout, round_)
        if brief.kind == "evaluate" and brief.integers:
            unbounded = metric_sections(brief.metrics, brief.prescales)
            return Contents([replace(it, ring=task.ring, encoding="stated") for it in unbounded])
        if brief.kind == "evaluate":
            return Contents(metric_sections(brief.metrics, brief.prescales), max_weight=2**32 - 1)
        (prescale,) = brief.prescales
        if brief.kind == "sum":
            return Contents([Section(brief.values, prescale, integers=brief.integers)])
        require(task.norm_bound**2 > 4 * brief.values, "wrong-round")
        section = Section(brief.values, prescale + round_.shift, "trained", task.ring, "plain")
        return Contents([section], norm_bound=task.norm_bound)

    @property
    def has_weights(self) -> bool:
        return self.max_weight > 0

    @property
    def pushed_values(self) -> int:
        """How many values a device is given, besides the metrics."""
        return sum(section.length for section in self.sections if section.metric is None)

    @property
    def held(self) -> bool:
        return any(section.encoding == "following" for section in self.sections)


def metric_sections(metrics: Sequence[Metric], prescales: Sequence[int]) -> list[Section]:
    pairs = zip(metrics, prescales, strict=True)
    return [Section(1, prescale, metric=metric.name) for metric, prescale in pairs]


def training(task: Task, layout: Layout, round_: Round) -> Contents:
    if round_.brief.prescales:
        require(task.scales is not None, "wrong-round")
        require(len(round_.brief.prescales) == len(task.prescales), "wrong-round")
    prescales = round_.brief.prescales or task.prescales

    sections = []
    for index, (length, role) in enumerate(zip(layout.lengths, layout.roles, strict=True)):
        prescale = prescales[index] + (round_.shift if role == "trained" else 0)
        if task.scales and role == "buffer":
            sections.append(Section(length, prescale, integers=index in layout.integers))
        else:
            sections.append(Section(length, prescale, role, task.ring, task.scales or "plain"))
    if task.scales is None:
        return Contents(
            sections, task.max_weight, task.norm_bound, format_1=True, scalar_metrics=task.metrics
        )
    sections += metric_sections(task.metrics, prescales[len(sections) :])
    return Contents(sections, task.max_weight)
