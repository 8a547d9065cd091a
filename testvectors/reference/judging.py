"""What the collector makes of the tallies, and of a whole sum ("Held rounds" and "Reach")."""

from dataclasses import dataclass
from math import isqrt

from .context import Context
from .peaks import Tallies
from .placement import Placed
from .refusal import require
from .ring import RING_64, Vector
from .safeguards import Safeguards


@dataclass(frozen=True)
class Judgement:
    # That of the first section that has one.
    misfit: str | None
    # The most devices that clipped any one stated section.
    clipped: int


def judge(context: Context, count: int, tallies: Vector) -> Judgement:
    """`tallies` are the sums of all of them, in order, and need not be reduced."""
    remaining = iter(tallies)
    first, clipped = None, 0
    for section in context.contents.sections:
        sums = [next(remaining) % section.ring.modulus for _ in range(section.tallies)]
        if section.encoding == "stated":
            clipped = max(clipped, min(count, *sums))
        elif section.encoding == "following":
            compaction = context.compaction_of(section)
            room = compaction.room(count) if compaction else 0
            misfit = Tallies(*sums).misfit(section.ring, count, room)
            require(not section.integers or misfit in (None, "false"), "integer-overflow")
            first = first or misfit
    return Judgement(first, clipped)


def stated_reach(context: Context, count: int) -> int:
    """The limit of format 1."""
    task, safeguards = context.task, Safeguards.of(context.task)
    each = task.norm_bound * (1 if safeguards.unchecked else 2) or task.largest_word
    return count * each + isqrt(100 * safeguards.sigma**2 * len(task.aggregators))


def following_reach(placed: Placed, words: Vector) -> int:
    ring = placed.section.ring
    return Tallies(*(words[at] % ring.modulus for at in placed.tallies)).reach(ring)


def without_bare_errors(context: Context, words: Vector) -> Vector:
    """The sum, with zeros in each compact section whose tallies say that it has no other value."""
    bare = {
        at
        for placed in context.placement.sections
        if placed.section.encoding == "following" and context.compaction_of(placed.section)
        if following_reach(placed, words) == 0
        for at in placed.values
    }
    return [0 if at in bare else word for at, word in enumerate(words)]


def check_sum(context: Context, count: int, words: Vector) -> None:
    """Refuses `words` that so many devices could not have sent, or that did not fit."""
    contents, placement = context.contents, context.placement
    require(judge(context, count, placement.tallies_of(words)).misfit is None, "misfit")

    signed = placement.signed(words)
    for placed in placement.sections:
        if placed.section.encoding == "following":
            reach = following_reach(placed, words)
        else:
            reach = stated_reach(context, count)
        if compaction := context.compaction_of(placed.section):
            reach += compaction.worst_error(count)
        require(all(abs(signed[at]) <= reach for at in placed.values), "overflow")
    for at in placement.weight:
        weight = signed[at] if contents.format_1 else words[at] % RING_64.modulus
        require(0 <= weight <= count * contents.max_weight, "overflow")
    require(all(abs(signed[at]) <= count * 2**31 for at in placement.metrics), "overflow")
