"""`open`."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from reference.brief import NOTICES, Brief
from reference.operations import Json

from .briefs import EVALUATE, NOISY_SUM, SUM, named
from .deployment import (
    AGGREGATOR_SECRETS,
    MODEL,
    NO_MODEL,
    Deployment,
    brief_bytes,
    buffer,
    extension,
    round_bytes,
)
from .faults import flipped
from .fleets import WITH_SCALARS
from .sectioned import (
    BOUNDED,
    FOLLOWING,
    METRICS,
    MIXED,
    MIXED_STATED,
    NOISY,
    STATED,
    evaluating,
    noisy_summing,
    summing,
    training,
)
from .suite import Suite
from .workers import paillier

PLAIN = Deployment()
WIDE = replace(BOUNDED, norm_bound=10_000)
TRAIN = Brief("train", prescales=[0])


@dataclass(frozen=True)
class Opened:
    """A round in a series. By default it trains, and is then abandoned."""

    number: int
    attempt: int = 0
    brief: Brief | None = TRAIN
    model: bytes = MODEL
    settings: bytes = b"x"
    shift: int = 0
    abandoned: bool = True

    @property
    def round(self) -> bytes:
        brief = self.brief and replace(self.brief, attempt=self.attempt)
        extensions = extension(5, 1, brief_bytes(brief)) if brief else b""
        model = NO_MODEL if brief and brief.values else self.model
        return round_bytes(self.number, self.shift, self.settings, extensions, model)


def add_cases(suite: Suite) -> None:
    add_first_rounds(suite)
    add_wrong_rounds(suite)
    add_repeats(suite)


def open_input(deployment: Deployment, index: int = 0) -> Json:
    secret = AGGREGATOR_SECRETS[index]
    return {"file": deployment.file, "secret": secret, "round": deployment.round, "earlier": []}


def add_first_rounds(suite: Suite) -> None:
    for comment, flags, deployment, held, size in (
        ("format 1, with scalars", "Section", WITH_SCALARS, 0, 10 + 16),
        ("stated sections alone are not held", "Section", replace(STATED, max_weight=2), 0, 64 + 8),
        ("a metric holds a stated round", "Metric", replace(STATED, metrics=METRICS), 1, 64 + 96),
        ("following sections", "Section", MIXED, 1, 64 + 64 + 64 + 48 + 48 + 8),
        (
            "a brief that keeps the integers unscaled",
            "Brief",
            training(MIXED_STATED, 1, 2, 3, -7, 4),
            1,
            296,
        ),
        ("an evaluation in format 1", "Brief", evaluating(PLAIN, 0, 0), 1, 96 + 8),
        ("a sum of 2^24 values", "Limit", summing(PLAIN, 2**24, 5), 1, 2**27 + 40),
        ("a sum of integers", "Brief", summing(FOLLOWING, 3), 1, 64),
        ("a sum in a checked task without noise", "Safeguards", summing(BOUNDED, 50, 0), 1, 440),
        (
            "a noisy sum of 42 values, where B^2 is 169",
            "Safeguards",
            noisy_summing(NOISY, 42),
            0,
            168,
        ),
        (
            "a noisy sum of 2^24 values, without noise",
            "Limit",
            noisy_summing(WIDE, 2**24),
            0,
            2**26,
        ),
        (
            "under Paillier, the copies are no words of the sum",
            "Paillier",
            paillier(FOLLOWING),
            1,
            28,
        ),
    ):
        given = open_input(deployment, deployment.parties - 1)
        output = suite.valid("open", comment, f"Format2 {flags}", given)
        assert output == {"held": held, "words_len": size}, comment


def add_wrong_rounds(suite: Suite) -> None:
    bools = replace(STATED, tensors=[buffer("b", dtype="bool")], prescales=[-10])
    scaled = replace(SUM, integers=True, prescales=[-9])
    for comment, deployment in {
        **{f"the notice {kind}": replace(FOLLOWING, brief=Brief(kind)) for kind in NOTICES},
        "a brief to train a task of format 1": training(PLAIN, 0),
        "a brief with a prescale too few": training(MIXED, 0, 0, 0, -10),
        "a brief with a prescale too many": training(FOLLOWING, 0, 0),
        "a brief that scales an integer tensor": training(MIXED, 0, 0, 0, -9, 0),
        "a brief that scales a bool": training(bools, -11),
        "a sum of integers that is scaled": replace(PLAIN, brief=scaled),
        "a sum of 2^24 + 1 values": summing(PLAIN, 2**24 + 1, 0),
        "a noisy sum of 2^24 + 1 values": noisy_summing(WIDE, 2**24 + 1),
        "a noisy sum in format 2, which has no norm bound": noisy_summing(FOLLOWING, 1),
        "a noisy sum of 43 values, where B^2 is 169": noisy_summing(NOISY, 43),
        "a noisy sum where B^2 is 4 d": noisy_summing(replace(NOISY, norm_bound=6), 9),
    }.items():
        suite.invalid("open", comment, "Format2 Brief", open_input(deployment), "wrong-round")
    for comment, deployment in {
        "an evaluation in a task with noise": evaluating(NOISY, 0),
        "a sum in a task with noise": summing(NOISY, 2, 0),
        "a sum of integers in a task with noise": summing(NOISY, 2),
    }.items():
        given = open_input(deployment, 1)
        suite.invalid("open", comment, "Format2 Safeguards", given, "needs-noise")
    given = open_input(replace(FOLLOWING, brief=Brief("train")))
    suite.invalid("open", "a malformed brief", "Format2 Brief", given, "malformed")


def series_input(rounds: Sequence[Opened], deployment: Deployment = FOLLOWING) -> Json:
    earlier = [{"round": each.round, "abandoned": each.abandoned} for each in rounds[:-1]]
    return open_input(deployment, 1) | {"round": rounds[-1].round, "earlier": earlier}


def add_repeats(suite: Suite) -> None:
    first, again = Opened(7), Opened(8, 1)
    integers = replace(SUM, integers=True, prescales=[-10])

    def asked(before: Brief, after: Brief) -> list[Opened]:
        return [Opened(7, 0, before), Opened(8, 1, after)]

    for comment, rounds in {
        "a repeat at another prescale and shift": [
            first,
            Opened(8, 1, Brief(prescales=[9]), shift=1),
        ],
        "a repeat of a round without a brief": [Opened(0, brief=None), Opened(1, 1)],
        "a third attempt, while an older round is open": [
            Opened(2, abandoned=False),
            first,
            again,
            Opened(9, 2),
        ],
        "attempt 0 after a round that is still open": [Opened(7, abandoned=False), Opened(8)],
        "a repeated evaluation": asked(EVALUATE, replace(EVALUATE, prescales=[5])),
        "a repeated sum": asked(SUM, replace(SUM, prescales=[5])),
    }.items():
        suite.valid("open", comment, "Format2 Attempt", series_input(rounds))

    for comment, rounds in {
        "a repeat of nothing": [again],
        "a repeat in round 0": [Opened(0, 1)],
        "a repeat of a round that is still open": [replace(first, abandoned=False), again],
        "a repeat that skips a number": [first, Opened(9, 1)],
        "a repeat that skips a number and an attempt": [first, Opened(9, 2)],
        "a repeat that skips an attempt": [first, Opened(8, 2)],
        "attempt 1 twice": [first, again, Opened(9, 1)],
        "a third attempt while the second is open": [
            first,
            replace(again, abandoned=False),
            Opened(9, 2),
        ],
        "a repeat with another model": [first, replace(again, model=flipped(MODEL, 31))],
        "a repeat with other settings": [first, replace(again, settings=b"y")],
        "a repeat of another kind": asked(TRAIN, EVALUATE),
        "a repeat with other metrics": asked(EVALUATE, named("lose")),
        "a repeat with another name": asked(SUM, replace(SUM, names=b"t")),
        "a repeat with more values": asked(SUM, replace(SUM, values=5)),
        "a repeat that is no longer of integers": asked(
            integers, replace(integers, integers=False)
        ),
    }.items():
        suite.invalid("open", comment, "Format2 Attempt", series_input(rounds), "not-repeatable")
    given = series_input(asked(SUM, NOISY_SUM), BOUNDED)
    suite.invalid(
        "open", "a noisy sum that repeats a sum", "Format2 Attempt", given, "not-repeatable"
    )
