"""A client: it fetches each round's model, and reports its answer masked."""

import json
import os
import threading
from collections.abc import Iterator, Mapping
from functools import cached_property
from typing import Any, Literal, SupportsFloat

from hushsum import _native
from hushsum._arrays import Array, is_torch, to_numpy, to_raw
from hushsum._errors import InputError, OptionsError, RefusedError
from hushsum._filling import arrays, filled
from hushsum._models import Model, Path, is_module, is_parameter, picked, raws
from hushsum._options import whole
from hushsum._watching import checking


class Round:
    """What the collector asks of this client.

    Attributes:
        number: Its number in the task, which counts evaluations, sums and repeats too.
        kind: "train" and "sum" are answered by `submit`, and "evaluate" by `report`.
        config: The collector's settings for it.
        metrics: The names of the metrics that it wants.
        name: What a sum is of.
    """

    def __init__(self, work: _native.Work) -> None:
        about = json.loads(work.about())
        self.number: int = about["number"]
        self.kind: Literal["train", "evaluate", "sum"] = about["kind"]
        self.config: dict[str, Any] = json.loads(about["config"] or "{}")
        self.metrics: list[str] = about["metrics"]
        self.name: str | None = about["name"]
        self._work, self._tensors = work, about["tensors"]
        self._buffers, self._abstains = set(about["buffers"]), False
        self._wants_gradients = about["update"] == "gradient"

    def __repr__(self) -> str:
        return f"<Round {self.number}: {self.kind}>"

    @cached_property
    def model(self) -> dict[str, Array]:
        """The round's model as NumPy arrays by name, which are yours to change. A sum has none."""
        return arrays(self._model())

    def load_into(self, model: Model) -> Model:
        """Write the round's model over yours, and return that. Frozen tensors are left alone."""
        return filled(model, self._model(), in_place=True)

    def submit(
        self,
        model: Any,
        weight: SupportsFloat | None = None,
        metrics: Mapping[str, SupportsFloat] | None = None,
        *,
        is_delta: bool = False,
        is_model: bool = False,
    ) -> None:
        """Report the trained `model`, or for a sum this client's array.

        It works the change out, and masks it. In a task of gradients, each PyTorch
        parameter gives its `grad`. If the round has closed meanwhile, there is only a warning.

        Args:
            weight: How much it counts, such as its number of examples. By default 1; 0 abstains.
            is_delta: `model` is already the trained model minus the round's, in buffers too.
            is_model: It is the trained model, even if it is nearer to zero than to the round's.
        """
        if self.kind == "evaluate":
            raise OptionsError(f"round {self.number} is an evaluation; answer it with `report`")
        tensors = {"arr_0": model} if self.kind == "sum" else picked(model, self._tensors)
        if self._wants_gradients and any(map(is_parameter, tensors.values())):
            tensors = _gradients(tensors)
        elif is_delta and self.kind == "train":
            # Buffers travel as their values.
            for name in self._buffers & tensors.keys():
                tensors[name] = to_numpy(self._model().raw(name)) + to_numpy(to_raw(tensors[name]))
        elif is_module(model):
            is_model = True
        self._answer(raws(tensors), weight, metrics, is_delta=is_delta, is_model=is_model)

    def report(
        self, metrics: Mapping[str, SupportsFloat], weight: SupportsFloat | None = None
    ) -> None:
        """Answer an evaluation. The collector learns only each metric's weighted mean."""
        if self.kind != "evaluate":
            raise OptionsError(f"round {self.number} is no evaluation; answer it with `submit`")
        self._answer(None, weight, metrics)

    def _answer(
        self,
        tensors: Any,
        weight: SupportsFloat | None,
        metrics: Mapping[str, Any] | None,
        **flags: bool,
    ) -> None:
        values = [
            (name, float(it.detach() if is_torch(it) else it))
            for name, it in (metrics or {}).items()
        ]
        count = None if weight is None else whole(weight)
        self._work.submit(tensors, {"weight": count, "metrics": values, **flags})
        self._abstains = count == 0

    def _model(self) -> _native.Tensors:
        if (model := self._work.model()) is None:
            raise RefusedError(f"round {self.number} has been answered, and its model is gone")
        return model


def _gradients(tensors: dict[str, Any]) -> dict[str, Any]:
    parameters = {name: it for name, it in tensors.items() if is_parameter(it)}
    if all(it.grad is None for it in parameters.values()):
        raise InputError(
            "this task takes gradients, and the module has none; call backward() first"
        )
    unused = {name: it.new_zeros(it.shape) for name, it in parameters.items() if it.grad is None}
    return {**tensors, **{name: it.grad for name, it in parameters.items()}, **unused}


class _Dismissed(Exception):
    """Ends a wait for the next round."""


class Client:
    """One participant of a deployment.

    Args:
        invite: Its file from `hushsum invite`, with the leader's address, the task and its keys.
        patience: For how many seconds a step tries while the leader is down. By default 300.
    """

    def __init__(self, invite: Path, *, patience: float | None = None) -> None:
        self._client = _native.Client(os.fspath(invite), {"patience": patience})
        self._dismissed = threading.Event()
        self._last: Round | None = None

    def rounds(self) -> Iterator[Round]:
        """Yield each round that wants an answer, until the training is over.

        The client abstains from a round that you leave unanswered. While it waits, it sends its
        last answer again if that round is repeated at better scales. So stay in the loop to its
        end.
        """
        while (work := self._fetch()) is not None:
            round = self._last = Round(work)
            yield round
            if work.model() is not None:
                round._answer(None, 0, None)

    def load_into(self, model: Model) -> Model:
        """Write the newest model over yours, and return that. After `rounds` it is the last."""
        if (latest := self._client.latest()) is None:
            raise RefusedError("no training has begun under this task")
        return filled(model, latest, in_place=True)

    def stop(self) -> None:
        """End `rounds` before its next round. Any thread may call this."""
        self._dismissed.set()

    def _abstains_from(self, number: int) -> bool:
        last = self._last
        return last is not None and last.number == number and last._abstains

    def _fetch(self) -> _native.Work | None:
        def check(_: int | None) -> None:
            if self._dismissed.is_set():
                raise _Dismissed

        try:
            with checking(check):
                check(None)
                return self._client.fetch()
        except _Dismissed:
            return None
