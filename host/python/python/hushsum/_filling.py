"""Putting the library's tensors into a model as its owner holds it."""

import copy
import difflib
from collections.abc import Mapping, MutableMapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from hushsum import _native
from hushsum._arrays import Array, assign, is_float, is_tensor, like, to_numpy
from hushsum._errors import InputError
from hushsum._models import Model, Record, children, is_module, named, ties, unwrapped


def arrays(tensors: _native.Tensors) -> dict[str, Array]:
    return {name: to_numpy(tensors.raw(name)) for name, _ in tensors.shapes()}


def _sources(own: dict[str, Any], tensors: _native.Tensors) -> dict[str, str]:
    """For each name in a model that gets a value, the name of that. It refuses what cannot fit."""
    shapes = dict(tensors.shapes())
    sources = {name: name for name in shapes}
    if len(own) == len(shapes) == 1 and "arr_0" in {*own, *shapes}:
        sources = dict(zip(own, shapes, strict=True))
    for name, source in sources.items():
        if name not in own:
            near = [f"; the nearest is {it!r}" for it in difflib.get_close_matches(name, own, 1)]
            raise InputError("".join([f"the model has no tensor {name!r}", *near]))
        if (found := list(np.shape(own[name]))) != shapes[source]:
            raise InputError(
                f"tensor {name!r} has shape {found}, where {shapes[source]} is expected"
            )
        if tensors.is_float(source) and not is_float(own[name]):
            raise InputError(f"tensor {name!r} holds integers, where floats are expected")
    earliest = ties(own)
    tied = {earliest[name]: source for name, source in sources.items()}
    return {name: tied[first] for name, first in earliest.items() if first in tied} | sources


def filled(model: Model, tensors: _native.Tensors, *, in_place: bool) -> Model:
    """The `model` with these `tensors`, under all the names that each has in it."""
    result: Model = _Filler(tensors, _sources(named(model), tensors), {}).fill(model, "", in_place)
    return result


@dataclass
class _Filler:
    """A recursive closure would keep the tensors alive until the next garbage collection."""

    tensors: _native.Tensors
    sources: dict[str, str]
    made: dict[str, Any]

    def fill(self, node: Any, path: str, in_place: bool) -> Any:
        if isinstance(node, Record):
            return replace(node, value=self.fill(node.value, path, in_place), gradient=None)
        if is_tensor(node):
            if (source := self.sources.get(path or "arr_0")) is None:
                return node
            if in_place:
                return assign(node, self.tensors.raw(source))
            if source not in self.made:
                self.made[source] = like(node, self.tensors.raw(source))
            return self.made[source]
        if is_module(node):
            node = node if in_place else copy.deepcopy(node)
            for key, name, child in children(node, path):
                value, (owner, _, last) = self.fill(child, name, True), key.rpartition(".")
                if last == "_extra_state":
                    unwrapped(node).get_submodule(owner).set_extra_state(value)
            return node
        own = {key: self.fill(it, name, in_place) for key, name, it in children(node, path)}
        return _rebuilt(node, own, in_place)


def _rebuilt(node: Any, items: dict[Any, Any], in_place: bool) -> Any:
    if isinstance(node, list) or (
        isinstance(node, MutableMapping) and (in_place or isinstance(node, dict))
    ):
        node = node if in_place else copy.copy(node)
        for key, child in items.items():
            node[key] = child
        return node
    if isinstance(node, tuple):
        return getattr(node, "_make", tuple)(items.values())
    return items if isinstance(node, Mapping) else node
