"""The module that stands for one on shares."""

import operator
import weakref
from collections.abc import Callable
from contextlib import nullcontext
from typing import Any

import torch
from torch import Tensor, nn
from torch.optim.optimizer import (
    register_optimizer_step_post_hook,
    register_optimizer_step_pre_hook,
)

from hushsum import _native
from hushsum._errors import InputError, OptionsError, RefusedError
from hushsum._torch.exporting import Export, Nest, weights_of
from hushsum._torch.guarding import COUNTER, Snapshot, settings_of, watch_gradients
from hushsum._torch.handles import Source, release, source_of
from hushsum._torch.optimizing import Groups, Marks
from hushsum._torch.passes import raws, run, tensors
from hushsum._watching import warn

_links: "weakref.WeakValueDictionary[int, _Link]" = weakref.WeakValueDictionary()
"""By the identity of the module, which can be with only one set of parties."""


class SharedModule(nn.Module):  # type: ignore[misc]
    """A module whose weights the parties hold, from `Session.module`.

    It has the parameters of the module that it was made from, so that an optimizer can hold them.
    Reading one of them fetches the weights, and so does the end of the session.
    """

    def __init__(self, module: nn.Module, example: Any, trainer: _native.Trainer, is_remote: bool):
        """The `example` has the arguments and the keywords of a call."""
        super().__init__()
        self._parameters, self._buffers = module._parameters, module._buffers
        self._non_persistent_buffers_set = module._non_persistent_buffers_set
        self._modules, self.training = module._modules, module.training
        self._link = _Link(module, Nest(example), trainer, is_remote)
        self._link.guard(self, is_whole=True)

    def __getattr__(self, name: str) -> Any:
        """Also the module's own attributes. Not its methods, which would run in the clear."""
        own = vars(self._link.module) if "_link" in vars(self) else {}
        return own[name] if name in own else super().__getattr__(name)

    def __setattr__(self, name: str, value: Any) -> None:
        if "_link" in vars(self) and name not in vars(self) and name in vars(self._link.module):
            setattr(self._link.module, name, value)
        else:
            super().__setattr__(name, value)

    def __reduce_ex__(self, _: object) -> Any:
        """A copy or a pickle is one of the plain module."""
        return operator.getitem, ([self._link.module], 0)

    def __repr__(self) -> str:
        return f"SharedModule({self._link.module!r})"

    def forward(self, *arguments: Any, **keywords: Any) -> Any:
        return self._link.forward(Nest((arguments, keywords)))

    def train(self, mode: bool = True) -> "SharedModule":
        self._link.module.train(mode)
        self.training = mode
        return self

    def gradients(self) -> dict[str, Tensor]:
        """The gradients that its weights have now, for a client that may see the weights."""
        marks = self._link.marks
        names = list(filter(marks.has_gradient, marks.parameters))
        found = tensors(self._link.trainer().gradients()) if names else {}
        return {
            name: found[name].to(marks.parameters[name].device, marks.parameters[name].dtype)
            for name in names
        }

    def close(self, fetches: bool = True) -> None:
        """Leave the parties, as the end of the session does. It `fetches` the weights if it may."""
        self._link.close(fetches)

    @property
    def steps(self) -> int:
        """How many steps the weights have taken, those before a restart included."""
        return self._link.trainer().counts()[0]

    @property
    def round_trips(self) -> int:
        """How often the parties have opened values to each other for this module."""
        return self._link.trainer().counts()[1]


class _Link:
    """What ties a module at home to its weights on shares."""

    def __init__(self, module: nn.Module, example: Nest, trainer: _native.Trainer, is_remote: bool):
        if earlier := _links.get(id(module)):
            earlier.close(fetches=True)
        source, self._source = source_of(module), Source(self._fetch)
        self._trainer: _native.Trainer | None = trainer
        self._exports: dict[tuple[Any, ...], list[Export]] = {}
        self._hooks: list[Any] = []
        self._is_remote = is_remote
        with source.muted() if source else nullcontext():
            self.module, self._weights = module, weights_of(module)
            has_started = trainer.start(raws(self._weights.items()), self._graphs(example))
        if release(self._weights.values()) and has_started:
            warn("the module's trained weights are with other parties; these begin from older ones")
        if not has_started:
            warn(f"the parties go on from their own weights, after step {trainer.counts()[0]}")
        self._snapshot, self.marks = Snapshot(module), Marks(dict(module.named_parameters()))
        self._source.attach(self._weights.values())
        self._source.is_stale = not has_started

        _links[id(module)] = self
        self.marks.clear()
        for part in module.modules():
            self.guard(part, is_whole=part is module)
        step_hooks = [
            register_optimizer_step_pre_hook(_weakly(self._before_step)),
            register_optimizer_step_post_hook(_weakly(self._after_step)),
        ]
        self._step_hooks = [weakref.finalize(self, hook.remove) for hook in step_hooks]

    def _graphs(self, example: Nest) -> list[_native.Graph]:
        """A client that may not see the weights can run only these."""
        graphs = [self._export(example).graph]
        if self._is_remote:
            modes = [(part, part.training) for part in self.module.modules()]
            try:
                self.module.train(not self.module.training)
                graphs.append(self._export(example).graph)
            finally:
                for part, is_training in modes:
                    part.training = is_training
        return graphs

    def guard(self, module: nn.Module, is_whole: bool) -> None:
        self._hooks.append(module.register_load_state_dict_pre_hook(_refuse_loading))
        if is_whole and self._is_remote:
            self._hooks.append(module.register_state_dict_pre_hook(_ask_again))

    def trainer(self) -> _native.Trainer:
        if self._trainer is None:
            raise RefusedError("this session has been closed")
        return self._trainer

    def close(self, fetches: bool) -> None:
        """Weights that are old stay handles, which refuse to be read."""
        if self._trainer is None:
            return
        try:
            if fetches and self._trainer.may_see:
                self._source.is_stale |= self._is_remote
                self._source.refresh()
        finally:
            self._trainer = None
            self._source.close()
            self.marks.clear()
            for remove in (*self._step_hooks, *(hook.remove for hook in self._hooks)):
                remove()
            if not self._source.is_stale:
                release(self._weights.values())

    def forward(self, arguments: Nest) -> Any:
        self.trainer()
        with self._source.muted():
            self._snapshot.check()
            self._hooks += watch_gradients(self.module)
            export = self._export(arguments)
        self._source.is_stale |= export.changes_buffers
        outputs = run(self.trainer, export, self.marks, arguments.tensors)
        for part in self.module.modules():
            if part.training and getattr(part, COUNTER, None) is not None:
                part.num_batches_tracked += 1
        return export.results.filled(outputs)

    def _export(self, arguments: Nest) -> Export:
        settings = settings_of(self.module)
        known = self._exports.setdefault((arguments.kind, settings), [])
        if not (found := next((it for it in known if it.fits(arguments)), None)):
            found = Export(self.module, self._weights, arguments)
            if settings_of(self.module) != settings:
                raise InputError("the module changes its own attributes; make those buffers")
            known.append(found)
        return found

    def _fetch(self) -> None:
        with torch.inference_mode(False), torch.no_grad():
            for name, value in tensors(self.trainer().weights()).items():
                self._weights[name].copy_(value)
            self._snapshot = Snapshot(self.module)

    def _before_step(self, optimizer: Any, arguments: Any, keywords: Any) -> Any:
        closure = keywords.get("closure") or next(iter(arguments[1:]), None)
        if closure is None:
            return self._step(optimizer)

        def then_step() -> Any:
            loss = closure()
            self._step(optimizer)
            return loss

        return (optimizer,), keywords | {"closure": then_step}

    def _step(self, optimizer: Any) -> None:
        def take(groups: Groups, afresh: list[str]) -> None:
            with self._source.muted():
                self._snapshot.check()
            self._source.is_stale = True
            self.trainer().step(groups, afresh)

        self.marks.step(optimizer, take)

    def _after_step(self, *_: object) -> None:
        self.marks.show()


def _refuse_loading(module: nn.Module, *_: object) -> None:
    if (source := source_of(module)) and not source.is_closed:
        raise OptionsError("load the weights before the module goes to the parties")


def _ask_again(module: nn.Module, *_: object) -> None:
    """Parties elsewhere may have trained for another client."""
    if source := source_of(module):
        source.is_stale = True


def _weakly(method: Callable[..., Any]) -> Callable[..., Any]:
    """PyTorch keeps these hooks for the whole process."""
    reference = weakref.WeakMethod(method)
    return lambda *call: (alive := reference()) and alive(*call)
