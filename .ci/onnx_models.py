"""Run the small models of the `onnx` package on shares: onnx_models.py BINARY DATA_FOLDER"""

import sys
from collections import Counter
from pathlib import Path

import numpy as np
import onnx
from onnx import ModelProto, numpy_helper
from onnx_nodes import Tensors, compare, infer

SUITES = ["pytorch-converted", "pytorch-operator", "simple"]
MODELS, LEAST_PASSED = 140, 113


def tensors(folder: Path, kind: str, names: list[str]) -> Tensors:
    files = sorted(folder.glob(f"{kind}_*.pb"))
    arrays = (numpy_helper.to_array(onnx.load_tensor(file)) for file in files)
    # A model of texts must be refused whatever it is fed.
    numbers = (np.zeros(1) if array.dtype == object else array for array in arrays)
    return dict(zip(names, numbers, strict=True))


def refusal(binary: str, model: ModelProto, data: Path) -> str | None:
    weights = {weight.name for weight in model.graph.initializer}
    inputs = tensors(data, "input", [i.name for i in model.graph.input if i.name not in weights])
    message = None
    for flags in [[], ["--private-weights"]]:
        got = infer(binary, model, inputs, flags)
        if isinstance(got, str):
            message = message or got
        else:
            compare(got, tensors(data, "output", [output.name for output in model.graph.output]))
    return message


def main(binary: str, data: Path) -> int:
    counts = Counter[str]()
    for folder in (folder for suite in SUITES for folder in sorted((data / suite).iterdir())):
        try:
            message = refusal(binary, onnx.load(folder / "model.onnx"), folder / "test_data_set_0")
            outcome = "refused" if message else "passed"
        except RuntimeError as error:
            outcome, message = "wrong", str(error)
        counts[outcome] += 1
        if message:
            print(f"{folder.name} is {outcome}: {message[:200]}")
    print(f"Of {counts.total()} models: {dict(counts)}")
    return int(counts.total() != MODELS or counts["wrong"] > 0 or counts["passed"] < LEAST_PASSED)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1], Path(sys.argv[2])) if len(sys.argv) == 3 else __doc__)
