"""Which rounds an aggregator opens ("Tasks and briefs" and "Held rounds")."""

from collections.abc import Sequence

from .context import Context
from .refusal import require
from .round import Round
from .task_file import TaskFile

MOST_VALUES = 2**24


def open_round(file: TaskFile, round_: Round, abandoned: Sequence[Round] = ()) -> Context:
    context, brief = Context(file.task, file.layout, round_, file.key), round_.brief
    require(brief.values <= MOST_VALUES, "wrong-round")
    for section in context.contents.sections:
        require(not section.integers or section.prescale == -file.task.frac_bits, "wrong-round")
    require(not file.safeguards.sigma or brief.kind not in ("evaluate", "sum"), "needs-noise")
    compaction = file.task.compaction
    if compaction and file.checked and brief.kind == "noisy sum":
        require(compaction.suits_check(file.task.norm_bound, brief.values), "wrong-round")
    if brief.attempt:
        just_before = [each for each in abandoned if each.number == round_.number - 1]
        require(any(map(round_.repeats, just_before)), "not-repeatable")
    return context
