"""Average a real ResNet-18 with hushsum, and judge the result with NumPy.

Usage: checkpoint.py BINARY
"""

import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
from huggingface_hub import hf_hub_download
from numpy.typing import NDArray
from safetensors.numpy import load_file

Tensors = dict[str, NDArray[Any]]

TOLERANCE = 1e-6


def check(label: str, found: Tensors, sources: list[Tensors], weights: list[int]) -> None:
    assert found.keys() == sources[0].keys()
    worst = 0.0
    for name, tensor in found.items():
        assert (tensor.dtype, tensor.shape) == (sources[0][name].dtype, sources[0][name].shape)
        stack = np.stack([source[name].astype(np.float64) for source in sources])
        exact = np.average(stack, axis=0, weights=weights)
        if tensor.dtype.kind == "i":
            assert np.array_equal(tensor, np.round(exact)), name
        else:
            worst = max(worst, float(np.abs(tensor - exact).max() / np.abs(exact).max()))
    print(f"{label}: the worst error is {worst:.1e} of a tensor's largest value")
    assert worst <= TOLERANCE


def main() -> None:
    simulate = [str(Path(sys.argv[1]).resolve()), "simulate"]
    path = hf_hub_download("timm/resnet18.a1_in1k", "model.safetensors")
    model: Tensors = load_file(path)
    rng = np.random.default_rng(0)
    tuned: Tensors = {
        name: np.asarray(tensor * rng.uniform(0.5, 1.5, tensor.shape)).astype(tensor.dtype)
        for name, tensor in model.items()
    }
    with tempfile.TemporaryDirectory() as folder:
        subprocess.run([*simulate, *[path] * 5, "-o", "a.safetensors"], cwd=folder, check=True)
        check("five copies", load_file(Path(folder, "a.safetensors")), [model] * 5, [1] * 5)

        np.savez(Path(folder, "tuned.npz"), allow_pickle=False, **tuned)
        mixed = [path, "tuned.npz", "--weights", "1,3", "-o", "b.npz"]
        subprocess.run([*simulate, *mixed], cwd=folder, check=True)
        check("two models", dict(np.load(Path(folder, "b.npz"))), [model, tuned], [1, 3])


if __name__ == "__main__":
    main()
