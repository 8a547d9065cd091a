"""How the user's own optimizer comes to move weights that only the parties have.

After a backward pass, each parameter at home gets a mark as its gradient. That stands for the one
on shares, and shows whether the loop has cleared it since.
"""

import json
import weakref
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import torch
from torch import Tensor, nn

from hushsum._errors import OptionsError
from hushsum._watching import warn

Groups = list[tuple[str, list[str]]]
"""For each group of an optimizer, its settings as JSON and the names of its weights."""

_LOOKING = {"__get__", "size", "dim", "numel"}
_CLEARING = {"zero_", "_foreach_zero_", "detach", "detach_", "requires_grad_"}


def _not_here() -> OptionsError:
    return OptionsError(
        "the module's gradients are on shares, so they cannot be read, clipped or scaled here; "
        "leave its parameters out of that"
    )


class _Mark(Tensor):  # type: ignore[misc]
    """NaNs that can be cleared, and nothing else."""

    @classmethod
    def __torch_function__(cls, function: Any, *call: Any, **keywords: Any) -> Any:
        if function.__name__ not in _LOOKING | _CLEARING:
            raise _not_here()
        return super().__torch_function__(function, *call, **keywords)

    def __repr__(self) -> str:
        return "<a gradient on shares>"


class Marks:
    """The stand-ins for the gradients of some `parameters`."""

    def __init__(self, parameters: Mapping[str, nn.Parameter]) -> None:
        self.parameters = parameters
        self._hidden: dict[str, Tensor] = {}
        self._optimizers: dict[str, list[weakref.ref[Any]]] = {name: [] for name in parameters}
        self._is_passed_over = self._is_settled = False

    def set(self, names: Iterable[str]) -> None:
        if self._is_passed_over and not self._is_settled:
            self._is_settled = True
            warn("no optimizer has the module's parameters; give them to one, or freeze them")
        for parameter in map(self.parameters.__getitem__, names):
            parameter.grad = torch.full_like(parameter, torch.nan).as_subclass(_Mark)

    def has_gradient(self, name: str) -> bool:
        if (gradient := self.parameters[name].grad) is None:
            return False
        with torch._C.DisableTorchFunctionSubclass():
            is_set = bool(gradient.any())
        if is_set and not isinstance(gradient, _Mark):
            raise _not_here()
        return is_set

    def step(self, optimizer: Any, take: Callable[[Groups, list[str]], None]) -> None:
        """Have its step taken on shares, and hide the marks from its own."""
        names = {id(parameter): name for name, parameter in self.parameters.items()}
        groups, own = [], []
        for group in optimizer.param_groups:
            held = [names[id(it)] for it in group["params"] if id(it) in names]
            if moved := [name for name in held if self.parameters[name].grad is not None]:
                groups.append((json.dumps(_settings(optimizer, group)), moved))
            own += held
        self._is_passed_over |= not own and any(map(self.has_gradient, self.parameters))
        self._is_settled |= bool(own)
        if not groups:
            return
        moved = [name for _, names_of_group in groups for name in names_of_group]
        new = [name for name in moved if self._is_new(optimizer, name)]
        # The first goes on with what the parties have saved.
        take(groups, [name for name in new if self._optimizers[name]])
        for name in new:
            self._optimizers[name].append(weakref.ref(optimizer))
        for name in moved:
            self._hidden[name], self.parameters[name].grad = self.parameters[name].grad, None

    def _is_new(self, optimizer: Any, name: str) -> bool:
        if not self.has_gradient(name):
            raise OptionsError(f"{name!r} has a gradient of zeros; use zero_grad(set_to_none=True)")
        if optimizer.state.get(self.parameters[name]):
            raise OptionsError("the optimizer's state cannot go to the parties; make a new one")
        earlier = [reference() for reference in self._optimizers[name]]
        if optimizer in earlier[:-1]:
            raise OptionsError(f"on shares, two optimizers cannot take turns on {name!r}")
        return optimizer not in earlier

    def show(self) -> None:
        """After the optimizer's own step."""
        while self._hidden:
            name, mark = self._hidden.popitem()
            self.parameters[name].grad = mark

    def clear(self) -> None:
        self._hidden.clear()
        for parameter in self.parameters.values():
            parameter.grad = None


def _settings(optimizer: Any, group: Mapping[str, Any]) -> dict[str, Any]:
    """As the library's `Optimizer` has them."""
    kind = type(optimizer)
    if kind not in (torch.optim.SGD, torch.optim.Adam, torch.optim.AdamW):
        raise OptionsError(f"on shares there are SGD, Adam and AdamW, but no {kind.__name__}")
    for option in ("amsgrad", "maximize"):
        if group.get(option):
            raise OptionsError(f"on shares, an optimizer cannot have option `{option}`")
    common = {name: float(group[name]) for name in ("lr", "weight_decay")}
    if kind is torch.optim.SGD:
        own = {name: float(group[name]) for name in ("momentum", "dampening")}
        return {"Sgd": common | own | {"nesterov": bool(group["nesterov"])}}
    is_decoupled = kind is torch.optim.AdamW or bool(group.get("decoupled_weight_decay"))
    betas, eps = [float(beta) for beta in group["betas"]], float(group["eps"])
    return {"Adam": common | {"betas": betas, "eps": eps, "decoupled": is_decoupled}}
