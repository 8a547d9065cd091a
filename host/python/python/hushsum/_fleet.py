"""The collector: the model's owner, who asks a fleet of clients and learns only sums."""

import os
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Literal, Self, SupportsIndex, overload

import numpy as np
from numpy.typing import DTypeLike

from hushsum import _native
from hushsum._arrays import Array, to_numpy
from hushsum._errors import OptionsError
from hushsum._models import Model, Path, is_path, picked, raws
from hushsum._options import config_text, texts
from hushsum._training import FedAdam, FedAvg, FedAvgM, Outcome, Training, names, outcome
from hushsum._watching import checking


class Fleet:
    """The servers and the clients of one task, from `connect` or `local`.

    Each of its rounds closes once all clients have answered, or `close_at` of them, or after
    `deadline` seconds if it has the task's minimum. The deadline is ten minutes by default.

    Use it in a `with` block. At its end the clients are told that any training is over, unless an
    exception has ended the block.
    """

    def __init__(self, config: Path, task: Path | None = None) -> None:
        self._collector = _native.Collector(os.fspath(config), task and os.fspath(task))
        self._training: Training[Any] | None = None

    @overload
    def train(
        self,
        model: Path | None = None,
        optimizer: FedAvg | FedAvgM | FedAdam | None = None,
        *,
        folder: Path | None = None,
        close_at: int | None = None,
        deadline: float | None = None,
        model_bits: Literal[4, 8, 32] | None = None,
    ) -> Training[dict[str, Array]]: ...
    @overload
    def train(
        self,
        model: Model,
        optimizer: FedAvg | FedAvgM | FedAdam | None = None,
        *,
        folder: Path | None = None,
        close_at: int | None = None,
        deadline: float | None = None,
        model_bits: Literal[4, 8, 32] | None = None,
    ) -> Training[Model]: ...
    def train(
        self,
        model: Any = None,
        optimizer: FedAvg | FedAvgM | FedAdam | None = None,
        *,
        folder: Path | None = None,
        close_at: int | None = None,
        deadline: float | None = None,
        model_bits: Literal[4, 8, 32] | None = None,
    ) -> Training[Any]:
        """Begin a training from `model`, in place of any earlier one. No round runs yet.

        Args:
            optimizer: How the mean update moves the model. By default `FedAvg()`.
            folder: Where its checkpoint is kept; by default `run`. A training that is there goes
                on, with its own options unless you give others, if it began with this `model`
                or you give none.
            model_bits: With 8, clients get the model rounded to a byte a value. With 4, those that
                hold the last one fetch only half a byte. The training's own model stays exact.
        """
        if not isinstance(optimizer, FedAvg | FedAvgM | FedAdam | None):
            raise OptionsError(
                "option `optimizer`: it must be hushsum's FedAvg, FedAvgM or FedAdam"
            )
        options = texts(close_at=close_at, deadline=deadline, model_bits=model_bits) + (
            optimizer._texts() if optimizer else []
        )
        self._close_training(is_over=False)
        started = self._collector.train(
            os.fspath(folder or self._next_folder()),
            None if model is None else self._sent(model),
            options,
        )
        self._training = Training(started, model, self._check)
        return self._training

    def evaluate(
        self,
        model: Any,
        metrics: str | Iterable[str],
        config: Mapping[str, Any] | None = None,
        *,
        close_at: int | None = None,
        deadline: float | None = None,
    ) -> Outcome:
        """Have the clients try `model` out, and return the weighted means of these `metrics`."""
        pace = texts(close_at=close_at, deadline=deadline)
        with checking(self._check):
            return outcome(
                self._collector.evaluate(
                    self._sent(model), names(metrics), pace, config_text(config)
                )
            )

    def sum(
        self,
        name: str,
        shape: SupportsIndex | Sequence[SupportsIndex] = (),
        dtype: DTypeLike = "int64",
        config: Mapping[str, Any] | None = None,
        *,
        bound: float | None = None,
        close_at: int | None = None,
        deadline: float | None = None,
    ) -> Array:
        """Return the sum of an array from each client, who knows by its `name` what to send.

        A sum of integers is exact. One that does not fit `dtype` has 64 bits, and one with noise is
        of floats. Give new data a new name: a name that was summed before is refused if only
        a few clients differ, since the difference would give those away.

        Args:
            bound: In a task with noise, the Euclidean norm that one client's values stay within.
        """
        wanted: np.dtype[Any] = np.dtype(dtype)
        sizes = np.empty(shape, np.dtype([])).shape
        if wanted.kind not in "iuf":
            raise OptionsError("option `dtype`: a sum is of integers or of floats")
        summands, pace = (wanted.kind == "f", bound), texts(close_at=close_at, deadline=deadline)
        with checking(self._check):
            total = to_numpy(
                self._collector.sum(name, sizes, summands, pace, config_text(config)).raw("arr_0")
            )
        # A narrow type must not spoil a sum that has been paid for.
        limits = np.finfo(wanted) if wanted.kind == "f" else np.iinfo(wanted)
        fits = (
            bound is None and limits.min <= total.min().item() and total.max().item() <= limits.max
        )
        return total.astype(wanted) if fits else total

    def close(self) -> None:
        """Tell the clients that the training is over. It can still go on later, from its folder."""
        self._close(is_over=True)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        self._close(is_over=kind is None)

    def _close(self, is_over: bool) -> None:
        self._close_training(is_over)

    def _close_training(self, is_over: bool) -> None:
        if self._training is not None:
            self._training._close(is_over)

    def _sent(self, model: Any) -> Any:
        return model if is_path(model) else raws(picked(model, self._collector.tensors()))

    def _next_folder(self) -> Path:
        return "run"

    def _check(self, awaited: int | None) -> None:
        """Raise whatever makes further waiting useless."""


def connect(config: Path, task: Path | None = None) -> Fleet:
    """Be the collector of a deployment. Nothing is sent yet.

    Args:
        config: The collector's TOML file.
        task: The file of the task, if the config has several.
    """
    return Fleet(config, task)
