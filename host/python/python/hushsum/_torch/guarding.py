"""What a loop may do to a module at home that the parties would never hear of."""

from collections.abc import Iterator
from enum import Enum
from typing import Any

import torch
from torch import Tensor, nn

from hushsum._errors import OptionsError

PLAIN = (type(None), bool, int, float, str, Enum, torch.dtype, torch.device)
"""The kinds of value that become a public part of the graph."""
COUNTER = "num_batches_tracked"


def settings_of(module: nn.Module) -> tuple[Any, ...]:
    """What an export takes for granted, apart from tensors: modes, attributes and hooks."""
    return tuple(
        (
            part,
            tuple((name, it) for name, it in vars(part).items() if _is_plain(it) or callable(it)),
            (*part._forward_pre_hooks, *part._forward_hooks),
        )
        for part in module.modules()
    )


def _is_plain(value: object) -> bool:
    return all(map(_is_plain, value)) if isinstance(value, tuple) else isinstance(value, PLAIN)


class Snapshot:
    """The tensors of a module, as the parties last gave or got them."""

    def __init__(self, module: nn.Module) -> None:
        self._module, self._parameters = module, list(module.parameters())
        self._values = {name: x.detach().clone() for name, x in self._tensors()}

    def check(self) -> None:
        """By their values, since an edit through `data` leaves no other trace."""
        now = dict(self._tensors())
        if (
            list(map(id, self._module.parameters())) != list(map(id, self._parameters))
            or now.keys() != self._values.keys()
            or not all(torch.equal(x.to(now[name]), now[name]) for name, x in self._values.items())
        ):
            raise OptionsError(
                "the module's weights are on shares, so only an optimizer moves them"
            )

    def _tensors(self) -> Iterator[tuple[str, Tensor]]:
        named = [*self._module.named_parameters(), *self._module.named_buffers()]
        return ((name, x) for name, x in named if not name.endswith(COUNTER))


def watch_gradients(module: nn.Module) -> Iterator[Any]:
    """Refuse hooks that would never run, and a loss that uses a parameter's old value at home."""
    for name, parameter in module.named_parameters():
        hooks = list((parameter._backward_hooks or {}).values())
        if hooks.count(_refuse_gradient) != len(hooks) or parameter._post_accumulate_grad_hooks:
            raise OptionsError(f"the gradient of {name!r} is on shares, so it can have no hook")
        if parameter.requires_grad and not hooks:
            yield parameter.register_hook(_refuse_gradient)
    for name, part in module.named_modules():
        if part._backward_hooks or part._backward_pre_hooks:
            raise OptionsError(f"on shares, {name or 'the module'} can have no backward hook")


@torch.utils.hooks.unserializable_hook  # type: ignore[untyped-decorator]
def _refuse_gradient(gradient: Tensor | None) -> None:
    if gradient is not None:
        raise OptionsError(
            "the loss uses a parameter of the module here, but its gradient is on shares; "
            "have the module compute that term"
        )
