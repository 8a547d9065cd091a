"""One tensor of any framework, to raw bytes and back."""

import math
import sys
from collections.abc import Hashable, Sequence
from importlib import import_module
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]

Raw: TypeAlias = tuple[str, Sequence[int], Any]
"""A type's name, a shape, and a buffer of little-endian bytes."""


def is_torch(value: object, *path: str) -> bool:
    """Whether it is of PyTorch's class at `path`. Nothing is, unless PyTorch is imported."""
    found: Any = sys.modules.get("torch")
    for name in path or ("Tensor",):
        found = getattr(found, name, None)
    return found is not None and isinstance(value, found)


def is_number(value: object) -> bool:
    return isinstance(value, int | float)


def is_tensor(value: object) -> bool:
    """Arrays of any framework count, and so do numbers and flat lists of them."""
    if isinstance(value, list | tuple):
        return bool(value) and all(map(is_number, value))
    return is_number(value) or (hasattr(value, "__array__") and not isinstance(value, str | bytes))


def is_float(value: Any) -> bool:
    return bool(
        value.is_floating_point() if is_torch(value) else np.asarray(value).dtype.kind not in "biu"
    )


def storage(value: Any) -> Hashable:
    """The same for tied weights, and for no others."""
    if is_torch(value) and not value.is_sparse and value.numel():
        # A device with no addresses has ties only between the very same tensors.
        place = (
            value.device,
            value.data_ptr() if value.device.type in ("cpu", "cuda", "mps", "xpu") else id(value),
        )
        return (place, value.dtype, value.shape, value.stride())
    return object()


def to_raw(value: Any) -> Raw:
    """Its bytes are a copy only if they lie elsewhere, or in another order."""
    if is_torch(value):
        flat = value.detach().cpu().to_dense().reshape(-1).contiguous()
        data = flat.view(sys.modules["torch"].uint8).numpy() if flat.numel() else b""
        return str(value.dtype).removeprefix("torch."), tuple(value.shape), data
    array = np.asarray(value)
    if array.dtype.hasobject or not array.size:
        return array.dtype.name, array.shape, b""
    flat = np.ascontiguousarray(
        array, array.dtype.newbyteorder("<") if array.dtype.byteorder == ">" else None
    ).reshape(-1)
    return array.dtype.name, array.shape, flat.view(np.uint8)


def to_numpy(raw: Raw) -> Array:
    """NumPy has no bfloat16, so that becomes the float32 of the same value."""
    dtype, shape, data = raw
    if dtype == "bfloat16":
        return (
            (np.frombuffer(data, np.uint16).astype(np.uint32) << 16).view(np.float32).reshape(shape)
        )
    return np.frombuffer(data, dtype).reshape(shape)


def to_torch(raw: Raw) -> Any:
    (dtype, shape, data), torch = raw, import_module("torch")
    if not math.prod(shape):
        return torch.empty(tuple(shape), dtype=getattr(torch, dtype))
    return torch.frombuffer(data, dtype=getattr(torch, dtype)).reshape(tuple(shape))


def like(template: Any, raw: Raw) -> Any:
    """As a tensor of the `template`'s framework, on its device."""
    if is_torch(template):
        tensor = to_torch(raw).to(template.device)
        tensor = tensor.to_sparse() if template.is_sparse else tensor
        if is_torch(template, "nn", "Parameter"):
            return sys.modules["torch"].nn.Parameter(tensor, template.requires_grad)
        return tensor
    array = to_numpy(raw)
    if raw[0] == getattr(getattr(template, "dtype", None), "name", None):
        array = array.astype(np.asarray(template).dtype, copy=False)
    if isinstance(template, np.generic):
        return array[()]
    if is_number(template):
        return array.item()
    if isinstance(template, list | tuple):
        return tuple(array.tolist()) if isinstance(template, tuple) else array.tolist()
    if not isinstance(template, np.ndarray) and hasattr(template, "__array_namespace__"):
        return template.__array_namespace__().asarray(array, device=template.device)
    return array


def assign(target: Any, raw: Raw) -> Any:
    """Write over the `target` and return it, or return a new one if it cannot be changed."""
    if is_torch(target) and not target.is_sparse:
        with sys.modules["torch"].no_grad():
            return target.copy_(to_torch(raw))
    if isinstance(target, np.ndarray) and target.flags.writeable:
        target[...] = to_numpy(raw)
        return target
    return like(target, raw)
