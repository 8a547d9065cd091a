"""Weights at home that fetch their values from the parties when those are read.

Each stays the same object, since optimizers and other modules hold it. Only its class changes.
"""

import weakref
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor, nn
from torch.utils import _pytree as pytree
from torch.utils.weak import WeakIdKeyDictionary

from hushsum._errors import RefusedError

_VIEWS = {"data", "T", "mT", "H", "mH", "real"}
_WITHOUT_VALUES = {
    *("__set__", "__hash__", "__len__", "size", "dim", "numel", "element_size", "full_like"),
    *("is_floating_point", "is_complex", "requires_grad_", "register_hook", "zeros_like"),
}

_sources = WeakIdKeyDictionary()


class Source:
    """Where some handles get their values. It outlasts the session, to refuse those that are old.

    Attributes:
        is_stale: Whether the parties' values may differ from those here.
    """

    def __init__(self, fetch: Callable[[], None]) -> None:
        self._fetch: Callable[[], Callable[[], None] | None] = weakref.WeakMethod(fetch)
        self.is_stale = self._is_muted = False

    def attach(self, tensors: Iterable[Tensor]) -> None:
        for tensor in tensors:
            tensor.__class__ = _HANDLES.get(type(tensor), type(tensor))
            _sources[tensor] = self

    def refresh(self) -> None:
        if self.is_stale and not self._is_muted:
            if (fetch := self._fetch()) is None:
                raise RefusedError("the module's weights are still with the parties")
            with self.muted():
                fetch()
            self.is_stale = False

    @contextmanager
    def muted(self) -> Iterator[None]:
        """For work that the old values will do for."""
        was_muted, self._is_muted = self._is_muted, True
        try:
            yield
        finally:
            self._is_muted = was_muted

    def close(self) -> None:
        self._fetch = lambda: None

    @property
    def is_closed(self) -> bool:
        return self._fetch() is None


def source_of(module: nn.Module) -> Source | None:
    found = (_sources.get(tensor) for tensor in (*module.parameters(), *module.buffers()))
    return next(filter(None, found), None)


def release(tensors: Iterable[Tensor]) -> bool:
    """Make them plain again. Returns whether the value of any is old."""
    sources = []
    for tensor in tensors:
        if isinstance(tensor, _Handle):
            tensor.__class__ = type(tensor).__bases__[-1]
        sources.append(_sources.pop(tensor, None))
    return any(source.is_stale for source in sources if source)


class _Handle:
    @classmethod
    def __torch_function__(cls, function: Any, _: Any, given: Any = (), named: Any = None) -> Any:
        name = function.__name__
        if name == "copy_" and given[0] in _sources and _sources[given[0]].is_closed:
            release(given[:1])
        if (
            function.__self__.__name__ in _VIEWS
            if name == "__get__"
            else name not in _WITHOUT_VALUES
        ):
            for leaf in pytree.tree_leaves((given, named)):
                if isinstance(leaf, _Handle) and leaf in _sources:
                    _sources[leaf].refresh()
        with torch._C.DisableTorchFunctionSubclass():
            return function(*given, **named or {})


class _Parameter(_Handle, nn.Parameter):  # type: ignore[misc]
    def __deepcopy__(self, _: object) -> nn.Parameter:
        return nn.Parameter(self.detach().clone(), self.requires_grad)


class _Buffer(_Handle, Tensor):  # type: ignore[misc]
    def __deepcopy__(self, _: object) -> Tensor:
        return self.clone()

    def __reduce_ex__(self, protocol: Any) -> Any:
        return self.detach().__reduce_ex__(protocol)


_HANDLES = {nn.Parameter: _Parameter, Tensor: _Buffer}
