"""How the user's own optimizer comes to move weights that only the parties have.

After a backward pass, each parameter at home gets NaNs as its gradient. They stand for the one on
shares, and show whether the loop has cleared or changed it since.
"""

import json
from collections.abc import Iterable, Mapping
from typing import Any

import torch
from torch import Tensor, nn

from hushsum._errors import OptionsError
from hushsum._watching import warn


class Marks:
    """The stand-ins for the gradients of some `parameters`."""

    def __init__(self, parameters: Mapping[str, nn.Parameter]) -> None:
        self.parameters = parameters
        self._marks: dict[str, tuple[Tensor, int]] = {}
        self._is_passed_over = self._is_settled = False

    def set(self, names: Iterable[str]) -> None:
        if self._is_passed_over and not self._is_settled:
            self._is_settled = True
            warn("no optimizer has the module's parameters; give them to one, or freeze them")
        for name in names:
            mark = self.parameters[name].grad = torch.full_like(self.parameters[name], torch.nan)
            self._marks[name] = mark, mark._version

    def has_gradient(self, name: str) -> bool:
        gradient, (mark, version) = self.parameters[name].grad, self._marks.get(name, (None, 0))
        if gradient is None or not gradient.any():
            return False
        if gradient is not mark or gradient._version != version:
            raise OptionsError(
                f"the gradient of {name!r} is on shares, so it cannot be clipped, scaled or added "
                "to here; leave the module's parameters out of that"
            )
        return True

    def take(self, optimizer: Any) -> list[tuple[str, list[str]]]:
        """For each of its groups that has gradients on shares, the settings and their names.

        Those parameters then have no gradient, so the optimizer itself passes them over.
        """
        names = {id(parameter): name for name, parameter in self.parameters.items()}
        groups, own = [], []
        for group in optimizer.param_groups:
            held = [names[id(it)] for it in group["params"] if id(it) in names]
            if moved := [name for name in held if self.has_gradient(name)]:
                groups.append((json.dumps(_settings(optimizer, group)), moved))
            own += held
        self._is_passed_over |= bool(self._marks) and not own
        self._is_settled |= bool(own)
        for name in own:
            self.parameters[name].grad = None
            self._marks.pop(name, None)
        return groups

    def clear(self) -> None:
        for name in self._marks:
            self.parameters[name].grad = None
        self._marks.clear()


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
