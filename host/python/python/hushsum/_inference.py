"""ONNX models on shares."""

import os
from typing import Any

from hushsum import _native
from hushsum._arrays import Array
from hushsum._errors import InputError, OptionsError
from hushsum._filling import arrays
from hushsum._models import Path, is_path, named, raws


def infer(
    model: Path,
    inputs: Any,
    *,
    parties: int | None = None,
    private_weights: bool | None = None,
    bound: float | None = None,
    config: Path | None = None,
    identity: Path | None = None,
) -> dict[str, Array]:
    """Run an ONNX file on shares, so that no party sees its inputs or its outputs.

    It returns the outputs by name and in order, as NumPy arrays. Each is within 0.1% of its largest
    value, or else there is an error that names the node at fault.

    Args:
        inputs: One tensor, a list of them in the model's order, a dict by name, or a file.
        parties: 2 to 4, which run in this process. By default 2.
        private_weights: Only party 0 gets the weights.
        bound: How large inputs and activations may be; by default 1e6.
        config: In place of those three, the TOML file of parties that run `hushsum party`.
        identity: This client's key for them.
    """
    if not is_path(model):
        raise InputError("give the path of an ONNX file, such as torch.onnx.export writes")
    options = {"parties": parties, "private_weights": private_weights, "bound": bound}
    remote = None
    if config is not None or identity is not None:
        if config is None or identity is None or any(it is not None for it in options.values()):
            raise OptionsError(
                "option `config` needs option `identity`, and takes the place of the others"
            )
        remote = (os.fspath(config), os.fspath(identity))
    given = inputs if is_path(inputs) else raws(named(inputs))
    return arrays(_native.infer(os.fspath(model), given, remote, options))
