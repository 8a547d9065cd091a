"""A forward and a backward pass on shares, as one step of PyTorch's autograd."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import torch
from torch import Tensor

from hushsum import _native
from hushsum._arrays import Raw, to_raw, to_torch
from hushsum._errors import OptionsError
from hushsum._torch.exporting import Export
from hushsum._torch.optimizing import Marks


def run(
    trainer: Callable[[], _native.Trainer], export: Export, marks: Marks, inputs: Sequence[Tensor]
) -> tuple[Tensor, ...]:
    """The outputs, whose gradients will reach the `inputs` and the parameters of the `marks`."""
    reached = set().union(*export.sources.values()) if torch.is_grad_enabled() else set()
    trained = [
        name for name, it in marks.parameters.items() if it.requires_grad and name in reached
    ]
    call = _Call(trainer, export, marks, trained)
    # PyTorch adds to this one's gradient just when it would add to those of the parameters.
    anchor = torch.zeros((), requires_grad=bool(trained))
    if trained:
        anchor.register_post_accumulate_grad_hook(call.accept)
    named = zip(export.inputs, inputs, strict=True)
    given = [x if name in reached else x.detach() for name, x in named]
    tripwire = _Tripwire.apply(call, *(marks.parameters[name] for name in trained))
    return tuple(_Pass.apply(call, anchor, tripwire, *given))


class _Call:
    def __init__(
        self,
        trainer: Callable[[], _native.Trainer],
        export: Export,
        marks: Marks,
        trained: list[str],
    ) -> None:
        self._trainer, self._export, self._marks, self._trained = trainer, export, marks, trained
        self.is_accepted = False

    def forward(self, inputs: Iterable[Tensor], are_wanted: Iterable[bool]) -> list[Tensor]:
        export = self._export
        named = dict(zip(export.inputs, inputs, strict=True))
        self._likes = {name: x.new_empty(0) for name, x in named.items()}
        wanted = [name for name, is_wanted in zip(named, are_wanted, strict=True) if is_wanted]
        outputs, self._ticket = self._trainer().forward(
            export.graph, raws(named.items()), wanted + self._trained
        )
        found, likes = tensors(outputs), export.results.tensors
        return [found[name].to(like) for name, like in zip(export.sources, likes, strict=True)]

    def backward(self, gradients: Iterable[Tensor | None]) -> list[Tensor | None]:
        if torch.is_grad_enabled():
            raise OptionsError("a gradient on shares has no gradient; leave `create_graph` out")
        sources, self.is_accepted = self._export.sources, False
        given = {name: x for name, x in zip(sources, gradients, strict=True) if x is not None}
        found = tensors(self._trainer().backward(self._ticket, raws(given.items())))
        self._reached = set().union(*(sources[name] for name in given))
        return [
            found[name].to(like) if name in found and name in self._reached else None
            for name, like in self._likes.items()
        ]

    def accept(self, _: Tensor) -> None:
        self.is_accepted = True
        if names := [name for name in self._trained if name in self._reached]:
            adding = [(name, self._marks.has_gradient(name)) for name in names]
            self._trainer().accept(self._ticket, adding)
            self._marks.set(names)


class _Pass(torch.autograd.Function):  # type: ignore[misc]
    """Its first two tensors are the anchor and the tripwire."""

    @staticmethod
    def forward(context: Any, call: _Call, *given: Tensor) -> tuple[Tensor, ...]:
        context.call = call
        context.set_materialize_grads(False)
        return tuple(call.forward(given[2:], context.needs_input_grad[3:]))

    @staticmethod
    def backward(context: Any, *gradients: Tensor | None) -> tuple[Tensor | None, ...]:
        return None, torch.zeros(()), torch.zeros(()), *context.call.backward(gradients)


class _Tripwire(torch.autograd.Function):  # type: ignore[misc]
    """Notices a pass that asks for the parameters by name, and so leaves the anchor out."""

    @staticmethod
    def forward(context: Any, call: _Call, *_: Tensor) -> Tensor:
        context.call = call
        return torch.zeros(())

    @staticmethod
    def backward(context: Any, _: Tensor) -> tuple[None, ...]:
        if not context.call.is_accepted:
            raise OptionsError("only a plain backward() reaches the weights on shares")
        return (None,) * len(context.needs_input_grad)


def raws(named: Iterable[tuple[str, Tensor]]) -> Iterator[tuple[str, Raw]]:
    return ((name, to_raw(tensor)) for name, tensor in named)


def tensors(found: _native.Tensors) -> dict[str, Tensor]:
    return {name: to_torch(found.raw(name)) for name, _ in found.shapes()}
