"""The module that stands for one on shares."""

import weakref
from collections.abc import Callable, Iterator
from contextlib import contextmanager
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
from hushsum._torch.optimizing import Groups, Marks
from hushsum._torch.passes import raws, run, tensors
from hushsum._watching import warn

_links: "weakref.WeakValueDictionary[int, _Link]" = weakref.WeakValueDictionary()
"""By the identity of the module, which can be with only one set of parties."""


class SharedModule(nn.Module):  # type: ignore[misc]
    """A module whose weights the parties hold, from `Session.module`.

    It has the parameters of the module that it was made from, so that an optimizer can hold them.
    Their values here are old, until `state_dict` or the end of the session fetches the new ones.
    """

    def __init__(self, module: nn.Module, example: Any, trainer: _native.Trainer, is_remote: bool):
        super().__init__()
        self._parameters, self._buffers = module._parameters, module._buffers
        self._non_persistent_buffers_set = module._non_persistent_buffers_set
        self._modules, self.training = module._modules, module.training
        self._link = _Link(module, example, trainer, is_remote)
        self._link.guard(self)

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
        return {name: found[name].to(marks.parameters[name]) for name in names}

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

    def __init__(self, module: nn.Module, example: Any, trainer: _native.Trainer, is_remote: bool):
        if earlier := _links.get(id(module)):
            earlier.close(fetches=True)
        self.module, self._weights = module, weights_of(module)
        self.marks = Marks(dict(module.named_parameters()))
        self._trainer: _native.Trainer | None = trainer
        self._exports: dict[tuple[Any, ...], list[Export]] = {}
        self._hooks: list[Any] = []
        self._is_tracing, self._is_remote = False, is_remote

        arguments = Nest((example if isinstance(example, tuple) else (example,), {}))
        graphs = [self._export(arguments).graph]
        if is_remote:
            # A client that may not see the weights can run only the graphs that come now.
            modes = [(part, part.training) for part in module.modules()]
            try:
                module.train(not module.training)
                graphs.append(self._export(arguments).graph)
            finally:
                for part, is_training in modes:
                    part.training = is_training
        self._is_stale = not trainer.start(raws(self._weights.items()), graphs)
        if self._is_stale:
            steps = trainer.counts()[0]
            warn(f"the parties go on from their own weights, after step {steps}")
        self._snapshot = Snapshot(module)

        _links[id(module)] = self
        self.marks.clear()
        for part in module.modules():
            if part is module or [*part.parameters(False), *part.buffers(False)]:
                self.guard(part)
                self._hooks.append(part.register_forward_pre_hook(self._refresh))
        step_hooks = [
            register_optimizer_step_pre_hook(_weakly(self._before_step)),
            register_optimizer_step_post_hook(_weakly(self._after_step)),
        ]
        self._step_hooks = [weakref.finalize(self, hook.remove) for hook in step_hooks]

    def guard(self, module: nn.Module) -> None:
        """Have `module` neither save old weights nor load any."""
        self._hooks.append(module.register_state_dict_pre_hook(self._refresh))
        self._hooks.append(module.register_load_state_dict_pre_hook(self._refuse_loading))

    def trainer(self) -> _native.Trainer:
        if self._trainer is None:
            raise RefusedError("this session has been closed")
        return self._trainer

    def close(self, fetches: bool) -> None:
        """Hooks stay on a module whose weights are old, so that they still refuse it."""
        if self._trainer is None:
            return
        try:
            if fetches and self._trainer.may_see:
                self._refresh(self.module)
        finally:
            self._trainer = None
            for remove in self._step_hooks:
                remove()
            self.marks.clear()
            for hook in [] if self._is_stale else self._hooks:
                hook.remove()

    def forward(self, arguments: Nest) -> Any:
        self.trainer()
        self._snapshot.check()
        self._hooks += watch_gradients(self.module)
        export = self._export(arguments)
        outputs = run(self.trainer, export, self.marks, arguments.tensors)
        for part in self.module.modules():
            if part.training and getattr(part, COUNTER, None) is not None:
                part.num_batches_tracked += 1
        self._is_stale |= export.changes_buffers
        return export.results.filled(outputs)

    def _export(self, arguments: Nest) -> Export:
        own_hooks = {hook.id for hook in self._hooks}
        settings = settings_of(self.module, own_hooks)
        known = self._exports.setdefault((arguments.kind, settings), [])
        with self._tracing():
            if not (found := next((it for it in known if it.fits(arguments)), None)):
                found = Export(self.module, self._weights, arguments)
                if settings_of(self.module, own_hooks) != settings:
                    raise InputError("the module changes its own attributes; make those buffers")
                known.append(found)
        return found

    @contextmanager
    def _tracing(self) -> Iterator[None]:
        self._is_tracing = True
        try:
            yield
        finally:
            self._is_tracing = False

    def _refresh(self, part: nn.Module, *_: object) -> None:
        # Parties elsewhere may have trained for another client. Its parts ask no second time.
        is_whole = part._modules is self.module._modules
        may_be_stale = self._is_stale or (
            is_whole and self._is_remote and self._trainer is not None
        )
        if may_be_stale and not self._is_tracing:
            if self._trainer is None:
                raise RefusedError("the module's weights are still with the parties")
            with torch.no_grad():
                for name, value in tensors(self._trainer.weights()).items():
                    self._weights[name].copy_(value)
            self._is_stale, self._snapshot = False, Snapshot(self.module)

    def _refuse_loading(self, *_: object) -> None:
        if self._trainer is not None:
            raise OptionsError("load the weights before the module goes to the parties")
        self._is_stale = False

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
            self._snapshot.check()
            self._is_stale = True
            self.trainer().step(groups, afresh)

        self.marks.step(optimizer, take)

    def _after_step(self, *_: object) -> None:
        self.marks.show()


def _weakly(method: Callable[..., Any]) -> Callable[..., Any]:
    """PyTorch keeps these hooks for the whole process."""
    reference = weakref.WeakMethod(method)
    return lambda *call: (alive := reference()) and alive(*call)
