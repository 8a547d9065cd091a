"""Tensors and parameters in files."""

import os
from dataclasses import replace
from importlib import import_module
from typing import Any, Literal, overload

from hushsum import _native
from hushsum._arrays import is_torch, to_numpy, to_torch
from hushsum._errors import OptionsError
from hushsum._filling import filled
from hushsum._models import (
    Model,
    Path,
    Record,
    is_module,
    leaves,
    named,
    raws,
    unwrapped,
    warn_of_others,
)


def save(model: Any, path: Path) -> None:
    """Write a model's tensors: as safetensors, or as .npy or .npz if the name ends so. No .pt.

    A module is saved as its state dict. In a dict, a PyTorch parameter keeps `requires_grad` and
    its gradient, and a `Record` its labels too. The file appears whole or not at all, and takes the
    place of nothing but an earlier file of tensors.
    """
    held = leaves(unwrapped(model).state_dict() if is_module(model) else model)
    records = {name: _record(value) for name, value in held.items()}
    _native.save(
        os.fspath(path),
        raws({name: it.value for name, it in records.items()}),
        raws({name: it.gradient for name, it in records.items() if it.gradient is not None}),
        {
            name: (it.id, set(it.tags), it.description, it.requires_grad)
            for name, it in records.items()
        },
    )


def _record(value: Any) -> Record:
    record = value if isinstance(value, Record) else Record(value)
    if isinstance(record.tags, str):
        raise OptionsError("a record's tags are a set of strings, and not one string")
    if is_torch(record.value) and record.value.is_leaf:
        gradient = record.value.grad if record.gradient is None else record.gradient
        return replace(
            record,
            requires_grad=record.requires_grad or record.value.requires_grad,
            gradient=gradient,
        )
    return record


@overload
def load(path: Path, *, framework: Literal["numpy", "torch"] = "numpy") -> dict[str, Any]: ...
@overload
def load(path: Path, *, into: Model) -> Model: ...
def load(path: Path, *, framework: Literal["numpy", "torch"] = "numpy", into: Any = None) -> Any:
    """Read safetensors, .npy, .npz, a .pt state dict or a Hugging Face folder. No pickle is run.

    It returns a dict in the file's order. What has labels comes back as a `Record`. A parameter
    comes back as one in PyTorch, and as a `Record` in NumPy, where bfloat16 becomes float32.

    Args:
        into: A model that takes the values in place, and is returned.
    """
    if framework not in ("numpy", "torch"):
        raise OptionsError("option `framework`: it must be numpy or torch")
    values, gradients, labels = _native.load(os.fspath(path))
    if into is not None:
        into = filled(into, values, in_place=True)
        if len(tensors := named(into)) > 1:
            warn_of_others(tensors, labels, "is not in the file, and keeps its value")
        return into
    convert, has_gradient = to_torch if framework == "torch" else to_numpy, dict(gradients.shapes())

    def loaded(name: str) -> Any:
        own_id, tags, description, requires_grad = labels[name]
        value = convert(values.raw(name))
        gradient = convert(gradients.raw(name)) if name in has_gradient else None
        is_bare = not requires_grad and gradient is None
        if framework == "torch" and not is_bare:
            value = import_module("torch").nn.Parameter(value, requires_grad)
            value.grad, is_bare = gradient, True
        if is_bare and not (own_id or tags or description):
            return value
        return Record(value, own_id, frozenset(tags), description, requires_grad, gradient)

    return {name: loaded(name) for name, _ in values.shapes()}
