"""Models as people hold them: modules, and dicts and lists of tensors, nested in any way.

A tensor's name is its path, joined by dots. In a list at the top, the names are `arr_0`, `arr_1`
and so on, as `numpy.savez` has them.
"""

import os
from collections.abc import Hashable, Iterable, Iterator, Mapping, Set
from dataclasses import dataclass
from typing import Any, TypeAlias, TypeVar

from hushsum._arrays import Raw, is_tensor, is_torch, storage, to_raw
from hushsum._errors import InputError
from hushsum._watching import warn

Model = TypeVar("Model")
Path: TypeAlias = str | os.PathLike[str]

MAX_DEPTH = 64


@dataclass(frozen=True, eq=False)
class Record:
    """A tensor with all that is known about it."""

    value: Any
    id: str = ""
    tags: Set[str] = frozenset()
    description: str = ""
    requires_grad: bool = False
    gradient: Any = None


def is_module(model: object) -> bool:
    return is_torch(model, "nn", "Module")


def is_path(model: object) -> bool:
    return isinstance(model, str | os.PathLike)


def is_parameter(tensor: object) -> bool:
    return is_torch(tensor, "nn", "Parameter")


def is_frozen(tensor: Any) -> bool:
    return is_parameter(tensor) and not tensor.requires_grad


def unwrapped(module: Any) -> Any:
    """Without what `torch.compile` and data parallelism put around it, and before its names."""
    if is_torch(module, "nn", "DataParallel") or is_torch(
        module, "nn", "parallel", "DistributedDataParallel"
    ):
        return unwrapped(module.module)
    return unwrapped(module._orig_mod) if hasattr(module, "_orig_mod") else module


def children(node: Any, path: str) -> Iterable[tuple[Any, str, Any]]:
    """The key, the path and the value of each."""
    if is_module(node):
        node = unwrapped(node).state_dict(keep_vars=True)
    if isinstance(node, Mapping):
        return [(key, f"{path}.{key}" if path else str(key), it) for key, it in node.items()]
    if isinstance(node, list | tuple):
        return [(key, f"{path}.{key}" if path else f"arr_{key}", it) for key, it in enumerate(node)]
    if node is None or isinstance(node, str | bytes | os.PathLike) or is_torch(node, "dtype"):
        return []
    raise InputError(
        f"{path or 'the model'} is a {type(node).__name__}; give a PyTorch module, or a dict or "
        "a list of arrays, such as Keras's model.get_weights()"
    )


def _walk(node: Any, path: str = "", depth: int = 0) -> Iterator[tuple[str, Any]]:
    if depth > MAX_DEPTH:
        raise InputError(f"the model is nested more than {MAX_DEPTH} deep")
    if isinstance(node, Record) or is_tensor(node):
        yield path or "arr_0", node
    else:
        for _, name, child in children(node, path):
            yield from _walk(child, name, depth + 1)


def leaves(model: object) -> dict[str, Any]:
    """Every tensor and record, in order. Text and None are passed over."""
    found: dict[str, Any] = {}
    for name, leaf in _walk(model):
        if name in found:
            raise InputError(f"two tensors are called {name!r}")
        found[name] = leaf
    if not found:
        raise InputError(f"this {type(model).__name__} holds no tensors")
    return found


def named(model: object) -> dict[str, Any]:
    """The same, with each record's value in its place."""
    return {name: it.value if isinstance(it, Record) else it for name, it in leaves(model).items()}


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
    """The names of PyTorch's tensors that are no parameters, if it shows which are."""
    tensors = named(model)
    others = [name for name, it in tensors.items() if is_torch(it) and not is_parameter(it)]
    return others if any(map(is_parameter, tensors.values())) else []


def raws(tensors: Mapping[str, Any]) -> Iterator[tuple[str, Raw]]:
    return ((name, to_raw(tensor)) for name, tensor in tensors.items())


def picked(model: object, names: Iterable[str]) -> dict[str, Any]:
    """Those of its tensors that a task has. The library names any that is missing."""
    tensors, wanted = named(model), set(names)
    if len(tensors) == 1:
        return tensors
    if wanted <= set(tensors):
        warn_of_others(tensors, wanted, "is not in the task, so it is not trained with the others")
    return {name: tensor for name, tensor in tensors.items() if name in wanted}


def warn_of_others(tensors: Mapping[str, Any], names: Iterable[str], fate: str) -> None:
    """About one that trains, but has none of these `names`. A state dict does not say which do."""
    earliest = ties(tensors)
    covered = {earliest.get(name) for name in names}
    for name, tensor in tensors.items():
        trains = tensor.requires_grad if is_torch(tensor) else True
        if trains and earliest[name] not in covered:
            return warn(f"tensor {name!r} {fate}")
