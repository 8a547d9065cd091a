"""Models as people hold them: modules, and dicts and lists of tensors, nested in any way.

A tensor's name is its path, joined by dots. In a list at the top, the names are `arr_0`, `arr_1`
and so on, as `numpy.savez` has them.
"""

import copy
import os
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, MutableMapping
from typing import Any, TypeAlias, TypeVar

import numpy as np

from hushsum import _native
from hushsum._arrays import Array, Raw, assign, is_tensor, is_torch, like, storage, to_numpy, to_raw
from hushsum._errors import InputError

Model = TypeVar("Model")
Path: TypeAlias = str | os.PathLike[str]

MAX_DEPTH = 64


def is_module(model: object) -> bool:
    return is_torch(model, "nn", "Module")


def is_path(model: object) -> bool:
    return isinstance(model, str | os.PathLike)


def is_frozen(tensor: Any) -> bool:
    return is_torch(tensor, "nn", "Parameter") and not tensor.requires_grad


def _children(node: Any, path: str) -> Iterable[tuple[Any, str, Any]]:
    """The key, the path and the value of each."""
    if is_module(node):
        node = node.state_dict(keep_vars=True)
    if isinstance(node, Mapping):
        return [(key, f"{path}.{key}" if path else str(key), it) for key, it in node.items()]
    if isinstance(node, list | tuple):
        return [(key, f"{path}.{key}" if path else f"arr_{key}", it) for key, it in enumerate(node)]
    return []


def _walk(
    node: Any, is_leaf: Callable[[Any], bool], path: str = "", depth: int = 0
) -> Iterator[tuple[str, Any]]:
    if depth > MAX_DEPTH:
        raise InputError(f"the model is nested more than {MAX_DEPTH} deep")
    if is_leaf(node):
        yield path or "arr_0", node
    else:
        for _, name, child in _children(node, path):
            yield from _walk(child, is_leaf, name, depth + 1)


def named(model: object, is_leaf: Callable[[Any], bool] = is_tensor) -> dict[str, Any]:
    """Every tensor, in order. Other things, such as text, are passed over."""
    tensors: dict[str, Any] = {}
    for name, tensor in _walk(model, is_leaf):
        if name in tensors:
            raise InputError(f"two tensors are called {name!r}")
        tensors[name] = tensor
    if not tensors:
        raise InputError(
            f"this {type(model).__name__} holds no tensors; give a PyTorch module, or a dict or "
            "a list of arrays, such as Keras's model.get_weights()"
        )
    return tensors


def ties(*models: Mapping[str, Any]) -> dict[str, str]:
    """For each name of the first, the earliest one that is the same tensor in all of them."""
    earliest: dict[Hashable, str] = {}
    return {
        name: earliest.setdefault(tuple(storage(model.get(name)) for model in models), name)
        for name in models[0]
    }


def trainable(model: object) -> dict[str, Any]:
    """Return the tensors that clients send: tied weights once, and no frozen parameters.

    Save them with `hushsum.save` for `hushsum task new --model`. Only a module or its parameters
    say what is frozen; a plain state dict does not.
    """
    tensors = named(model)
    return {
        name: tensors[name].detach() if is_torch(tensors[name]) else tensors[name]
        for name, earliest in ties(tensors).items()
        if name == earliest and not is_frozen(tensors[name])
    }


def buffers(model: object) -> list[str]:
    """The names of those tensors of its modules that no optimizer should step."""
    modules = _walk(model, lambda node: is_module(node) or is_tensor(node))
    return [
        name
        for path, module in modules
        if is_module(module)
        for _, name, tensor in _children(module, "" if module is model else path)
        if is_torch(tensor) and not is_torch(tensor, "nn", "Parameter")
    ]


def raws(tensors: Mapping[str, Any]) -> Iterator[tuple[str, Raw]]:
    return ((name, to_raw(tensor)) for name, tensor in tensors.items())


def picked(model: object, names: Iterable[str]) -> dict[str, Any]:
    """Those of its tensors that a task has. The library names any that is missing."""
    tensors, wanted = named(model), set(names)
    if len(tensors) == 1:
        return tensors
    return {name: tensor for name, tensor in tensors.items() if name in wanted}


def arrays(tensors: _native.Tensors) -> dict[str, Array]:
    return {name: to_numpy(tensors.raw(name)) for name, _ in tensors.shapes()}


def filled(model: Model, tensors: _native.Tensors, *, in_place: bool) -> Model:
    """The `model` with these `tensors`, under all the names that each has in it."""
    own, shapes = named(model), dict(tensors.shapes())
    sources = {name: name for name in shapes}
    if len(own) == len(shapes) == 1 and "arr_0" in {*own, *shapes}:
        sources = dict(zip(own, shapes, strict=True))
    for name, source in sources.items():
        if name not in own:
            raise InputError(f"the model has no tensor {name!r}")
        if (found := list(np.shape(own[name]))) != shapes[source]:
            raise InputError(
                f"tensor {name!r} has shape {found}, where {shapes[source]} is expected"
            )
    earliest = ties(own)
    tied = {earliest[name]: source for name, source in sources.items()}
    made: dict[str, Any] = {}

    def fill(node: Any, path: str, in_place: bool) -> Any:
        if is_tensor(node):
            name = path or "arr_0"
            source = sources.get(name, tied.get(earliest[name]))
            if source is None:
                return node
            if in_place:
                return assign(node, tensors.raw(source))
            if source not in made:
                made[source] = like(node, tensors.raw(source))
            return made[source]
        if is_module(node):
            node = node if in_place else copy.deepcopy(node)
            for _, name, child in _children(node, path):
                fill(child, name, True)
            return node
        children = _children(node, path)
        return _rebuilt(
            node, {key: fill(it, name, in_place) for key, name, it in children}, in_place
        )

    result: Model = fill(model, "", in_place)
    return result


def _rebuilt(node: Any, children: dict[Any, Any], in_place: bool) -> Any:
    if isinstance(node, list) or (
        isinstance(node, MutableMapping) and (in_place or isinstance(node, dict))
    ):
        node = node if in_place else copy.copy(node)
        for key, child in children.items():
            node[key] = child
        return node
    if isinstance(node, tuple):
        return getattr(node, "_make", tuple)(children.values())
    return children if isinstance(node, Mapping) else node
