"""One round in this process."""

from collections.abc import Iterable, Mapping
from typing import Any, Literal, SupportsFloat, TypedDict, Unpack, overload

import numpy as np

from hushsum import _native
from hushsum._arrays import Array, is_torch, to_numpy, to_raw
from hushsum._errors import InputError, OptionsError
from hushsum._filling import arrays, filled
from hushsum._models import Model, Path, is_frozen, is_module, is_path, named, raws, ties
from hushsum._options import whole


class Options(TypedDict, total=False):
    rule: Literal["mean", "sum"]
    scheme: Literal["shares", "paillier"]
    key_bits: int
    bits: int


@overload
def average(
    models: Iterable[Path],
    weights: Iterable[SupportsFloat] | None = None,
    **options: Unpack[Options],
) -> dict[str, Array]: ...
@overload
def average(
    models: Iterable[Model],
    weights: Iterable[SupportsFloat] | None = None,
    **options: Unpack[Options],
) -> Model: ...
def average(
    models: Iterable[Any],
    weights: Iterable[SupportsFloat] | None = None,
    **options: Unpack[Options],
) -> Any:
    """Return the weighted mean of `models`, through one real round with all roles in this process.

    A model is a PyTorch module, a dict or a list of arrays, or the path of a checkpoint. The result
    is a new one like the first, or for a path a dict of NumPy arrays. Integers get the exact mean,
    with ties to even.

    Args:
        weights: A whole number for each model, such as its number of examples. By default 1.
        rule: "sum" for the weighted sum.
        scheme: "paillier" to encrypt for one aggregator, under a new key of `key_bits` bits.
        bits: How many are sent of each value, from 4 to 32. Fewer add an unbiased error.
    """
    is_one = is_module(models) and not is_torch(models, "nn", "ModuleList")
    if is_one or is_path(models) or isinstance(models, Mapping):
        raise InputError("give a list of models, and not one alone")
    if isinstance(weights, Mapping) or not isinstance(weights, Iterable | None):
        raise OptionsError("option `weights`: give a list, with a number for each model")
    models = list(models)
    held = [model if is_path(model) else named(model) for model in models]
    if not held:
        raise InputError("there is no model to average")
    if is_module(models[0]) and not any(map(is_path, held)):
        _check_ties(held)
    spared = set() if any(map(is_path, held)) else _spared(held, options.get("rule") != "sum")
    sent: list[Any] = [
        model if is_path(model) else raws({k: v for k, v in model.items() if k not in spared})
        for model in held
    ]
    counts = None if weights is None else list(map(whole, weights))
    mean = _native.average(sent, {**options, "weights": counts})
    return arrays(mean) if is_path(models[0]) else filled(models[0], mean, in_place=False)


def _spared(models: list[Any], is_mean: bool) -> set[str]:
    """The names that need not travel: of ties, and of frozen parameters that all have alike."""
    first = models[0]

    def is_constant(name: str) -> bool:
        tensors = [model.get(name) for model in models]
        return all(is_frozen(it) and it.cpu().equal(first[name].cpu()) for it in tensors)

    aliases = {name for name, earliest in ties(*models).items() if name != earliest}
    constants = set(filter(is_constant, first)) if is_mean else set()
    # A round needs something to sum.
    return aliases if aliases | constants == set(first) else aliases | constants


def _check_ties(models: list[Any]) -> None:
    """A module cannot take two means for its one tensor."""
    common = ties(*models)
    for name, earliest in ties(models[0]).items():
        pairs = [(it[name], it[earliest]) for it in models if name in it and earliest in it]
        if common[name] != earliest and not all(
            np.array_equal(_values(a), _values(b)) for a, b in pairs
        ):
            raise InputError(
                f"{earliest!r} and {name!r} are tied in the first model, but differ in another"
            )


def _values(tensor: Any) -> Array:
    return to_numpy(to_raw(tensor))
