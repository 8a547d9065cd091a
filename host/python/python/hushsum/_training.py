"""A model in training, as its owner sees it."""

import json
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any, Generic, TypeVar, cast

from hushsum import _native
from hushsum._filling import arrays, filled
from hushsum._models import Model, is_path
from hushsum._options import config_text, texts
from hushsum._watching import Check, checking

Other = TypeVar("Other")


@dataclass(frozen=True)
class FedAvg:
    """Move the model by `lr` times the mean update. The default of 1 is plain averaging."""

    lr: float | None = None

    def _texts(self) -> list[tuple[str, str]]:
        return texts(optimizer="fedavg", lr=self.lr)


@dataclass(frozen=True)
class FedAvgM:
    """Step as `torch.optim.SGD` does. The defaults are a rate of 1 and a momentum of 0.9."""

    lr: float | None = None
    momentum: float | None = None

    def _texts(self) -> list[tuple[str, str]]:
        return texts(optimizer="sgd", lr=self.lr, momentum=self.momentum)


@dataclass(frozen=True)
class FedAdam:
    """Step as `torch.optim.Adam` does, and with its defaults."""

    lr: float | None = None
    betas: tuple[float, float] | None = None
    eps: float | None = None

    def _texts(self) -> list[tuple[str, str]]:
        betas = self.betas and ",".join(map(str, self.betas))
        return texts(optimizer="adam", lr=self.lr, betas=betas, eps=self.eps)


@dataclass(frozen=True)
class Outcome:
    """What is known of one round.

    Attributes:
        clients: How many are in its sum.
        weight: The sum of their weights.
        metrics: The weighted mean of each.
        repeats: How often it was asked again, at better scales.
        compact_error: With `bits`, the norm of the error in its mean, over that of the mean.
        norm_bound: That of a round of training, if the task has one.
    """

    clients: int
    weight: int
    metrics: dict[str, float]
    repeats: int
    seconds: float
    compact_error: float | None = None
    norm_bound: float | None = None


def outcome(text: str) -> Outcome:
    it = json.loads(text)
    fields = "counted", "weight", "metrics", "repeats", "seconds", "compact_error", "norm_bound"
    return Outcome(*map(it.get, fields))


def names(metrics: str | Iterable[str]) -> list[str]:
    return [metrics] if isinstance(metrics, str) else list(metrics)


class Training(Generic[Model]):
    """A training from `Fleet.train`. Each round is saved before it returns."""

    def __init__(self, training: _native.Training, start: Any, check: Check) -> None:
        self._training, self._start, self._check = training, start, check
        self._last: _native.Tensors | None = None
        self._history: list[str] = []
        self._model: Any = None

    def round(self, config: Mapping[str, Any] | None = None) -> Outcome:
        """Have the clients train once, and move the model.

        Args:
            config: Their settings for this round: anything that JSON can hold, up to 64 KiB.
        """
        self._model = None
        with checking(self._check):
            return outcome(self._training.round(config_text(config)))

    def evaluate(
        self, metrics: str | Iterable[str], config: Mapping[str, Any] | None = None
    ) -> Outcome:
        """Have the clients try the model out, and report these `metrics`."""
        with checking(self._check):
            return outcome(self._training.evaluate(names(metrics), config_text(config)))

    @property
    def model(self) -> Model:
        """The model so far, like the one that it began with. Each round makes a new one."""
        if self._model is None:
            start, tensors = self._start, self._tensors()
            is_held = start is not None and not is_path(start)
            self._model = filled(start, tensors, in_place=False) if is_held else arrays(tensors)
        return cast(Model, self._model)

    @property
    def history(self) -> list[Outcome]:
        """Every round so far, also those before a restart."""
        return list(map(outcome, self._training.history() if self._last is None else self._history))

    def load_into(self, model: Other) -> Other:
        """Write the model so far over yours, and return that."""
        return filled(model, self._tensors(), in_place=True)

    def _tensors(self) -> _native.Tensors:
        return self._training.model() if self._last is None else self._last

    def _close(self, is_over: bool) -> None:
        if self._last is None:
            self._history, self._last = self._training.history(), self._training.model()
            self._training.close(is_over)
