"""Run the node tests of the `onnx` package on shares: onnx_nodes.py BINARY"""

import os
import subprocess
import sys
import tempfile
import warnings
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime
from numpy.typing import NDArray
from onnx import ModelProto, TensorProto, numpy_helper
from onnx.backend.test.case.test_case import TestCase
from onnx.backend.test.loader import load_model_tests

Tensors = dict[str, NDArray[Any]]

WEIGHTED = """Conv ConvTranspose Gemm MatMul Add Sub Mul Div PRelu Max Min Gather Where And Or Xor
    BatchNormalization LayerNormalization GroupNormalization InstanceNormalization RMSNormalization
    Equal Less LessOrEqual Greater GreaterOrEqual"""
PLAIN = """Relu LeakyRelu Clip MaxPool AveragePool GlobalAveragePool ReduceMean ReduceSum Resize
    Concat Split Slice Pad Reshape Flatten Transpose Squeeze Unsqueeze Identity Dropout Sigmoid
    Softmax GlobalMaxPool ReduceMax ReduceMin ReduceL1 ReduceSumSquare ArgMax ArgMin Upsample Pow
    Sum Mean Neg Abs Sign HardSigmoid HardSwish ThresholdedRelu Shrink GatherND Expand Tile
    DepthToSpace SpaceToDepth LogSoftmax Tanh Exp Erf Softplus Softsign Elu Selu Cast Gelu Swish
    Sqrt Reciprocal Log Not GatherElements"""
# The client applies these at the end of a graph, so each also runs with a node after it.
CURVES = "Sigmoid Softmax LogSoftmax Tanh Exp Erf Softplus Softsign Elu Selu"
# All inputs of these may be secret; of the others, only the first.
ALL_SECRET = set(WEIGHTED.split()) | {"Concat", "Sum", "Mean"}
# The most refusals that are expected, so that a case cannot go back to being refused unseen.
REFUSALS = {
    "Cast": 6,  # Inputs that are not finite.
    "Div": 7,  # Integers.
    "Dropout": 7,  # Training, and the mask.
    "Identity": 2,  # A sequence and an optional.
    "LogSoftmax": 1,  # An input that is not finite.
    "MaxPool": 2,  # The indices.
    "Pow": 11,  # Exponents that differ.
    "ReduceMax": 2,  # Of no values.
    "ReduceMin": 1,  # Of no values.
    "Resize": 4,  # tf_crop_and_resize.
}
# For these, onnxruntime gives the expected values.
FAULTY = {
    # It has only four decimals.
    "test_averagepool_2d_ceil_last_window_starts_on_pad",
    # It counts as padding what ceil_mode lets a window overhang; PyTorch and onnxruntime do not.
    "test_averagepool_3d_dilations_large_count_include_pad_is_1_ceil_mode_is_True",
}
# The expected values were worked out in float32.
ABSOLUTE, RELATIVE = 2.0**-16, 2.0**-20


def infer(binary: str, model: ModelProto, inputs: Tensors, flags: list[str]) -> Tensors | str:
    """The outputs, or the message of a clean refusal; anything else is a RuntimeError."""
    with tempfile.TemporaryDirectory() as folder:
        graph, data, out = (Path(folder, name) for name in ("model.onnx", "in.npz", "out.npz"))
        onnx.save(model, graph)
        np.savez(data, allow_pickle=False, **inputs)
        command = [binary, "infer", str(graph), str(data), "-o", str(out), *flags]
        run = subprocess.run(command, capture_output=True, text=True, timeout=60)
        message = " ".join(run.stderr.replace(f"{folder}/", "").split())
        if "panicked" not in message:
            if run.returncode == 0 and out.exists():
                with np.load(out) as outputs:
                    return dict(outputs)
            if run.returncode == 1 and message.startswith("error:") and not out.exists():
                return message
        raise RuntimeError(f"exit status {run.returncode}: {message}")


def compare(got: Tensors, expected: Tensors, absolute: float = ABSOLUTE) -> None:
    if got.keys() != expected.keys():
        raise RuntimeError(f"the outputs are {list(got)}, not {list(expected)}")
    for name, want in expected.items():
        have = got[name]
        if (have.dtype, have.shape) != (want.dtype, want.shape):
            raise RuntimeError(f"{name} is {have.dtype}{have.shape}, not {want.dtype}{want.shape}")
        if want.dtype.kind == "f":
            # A float16 result may have been rounded the other way.
            relative = max(RELATIVE, float(np.finfo(want.dtype).eps))
            close = np.isclose(have.astype(float), want.astype(float), relative, absolute)
        else:
            close = have == want
        if not close.all():
            raise RuntimeError(f"{name} has {have[~close][:3]} for {want[~close][:3]}")


def tensors(names: list[str], values: Any) -> Tensors:
    arrays = (numpy_helper.to_array(v) if isinstance(v, TensorProto) else v for v in values)
    # A sequence or an optional has no file format, so the model must be refused whatever it is fed.
    return {
        name: np.asarray(array if isinstance(array, np.ndarray | np.generic) else 0.0)
        for name, array in zip(names, arrays, strict=True)
    }


def forms(model: ModelProto, inputs: Tensors) -> Iterator[tuple[ModelProto, Tensors, list[str]]]:
    operator = model.graph.node[0].op_type
    if operator in ALL_SECRET:
        yield model, inputs, []
    if operator in CURVES.split():
        inner = ModelProto()
        inner.CopyFrom(model)
        inner.graph.node[0].output[0] = "inner"
        inner.graph.node.append(
            onnx.helper.make_node("Sum", ["inner"], [model.graph.output[0].name])
        )
        yield inner, inputs, []
        yield inner, inputs, ["--private-weights"]
    if operator != "Concat":
        first, *further = inputs
        fixed = ModelProto()
        fixed.CopyFrom(model)
        del fixed.graph.input[1:]
        fixed.graph.initializer.extend(numpy_helper.from_array(inputs[n], n) for n in further)
        yield fixed, {first: inputs[first]}, []
        yield fixed, {first: inputs[first]}, ["--private-weights"]


def refusal(binary: str, case: TestCase) -> str | None:
    """Runs every form, since a refused one must not hide a wrong one."""
    assert case.model and case.data_sets
    graph, message = case.model.graph, None
    for values, outputs in case.data_sets:
        inputs = tensors([i.name for i in graph.input], values)
        if case.name in FAULTY:
            outputs = onnxruntime.InferenceSession(case.model.SerializeToString()).run(None, inputs)
        for model, secret, flags in forms(case.model, inputs):
            got = infer(binary, model, secret, flags)
            if isinstance(got, str):
                message = message or got
            else:
                compare(got, tensors([o.name for o in graph.output], outputs))
    return message


def main(binary: str) -> int:
    with warnings.catch_warnings(action="ignore"):  # Other operators' cases overflow on purpose.
        cases = load_model_tests(kind="node")
    operators = sorted(WEIGHTED.split() + PLAIN.split())
    passed, refused, total = Counter[str](), Counter[str](), Counter[str]()
    notes, failures = [], []
    pool, runs = ThreadPoolExecutor(os.cpu_count()), []
    for case in sorted(cases, key=lambda case: case.name):
        assert case.model
        nodes = case.model.graph.node
        if len(nodes) != 1 or nodes[0].op_type not in operators or "_expanded" in case.name:
            continue
        operator, ports = nodes[0].op_type, [*case.model.graph.input, *case.model.graph.output]
        # NumPy's files have no bf16, none of the narrower types, and no texts.
        types = {port.type.tensor_type.elem_type for port in ports}
        if max(types) > TensorProto.UINT64 or TensorProto.STRING in types:
            continue
        if operator == "Not":  # It has not changed since opset 1, which hushsum does not read.
            case.model.opset_import[0].version = 6
        runs.append((case, operator, pool.submit(refusal, binary, case)))
    for case, operator, run in runs:
        total[operator] += 1
        try:
            message = run.result()
        except (RuntimeError, subprocess.TimeoutExpired) as error:
            failures.append(f"{case.name} is wrong: {error}")
            continue
        (refused if message else passed)[operator] += 1
        if message:
            notes.append(f"- `{case.name}`: {message}")

    print("| Operator | Passed | Refused | Total |\n|---|---:|---:|---:|")
    for operator in operators:
        print(f"| {operator} | {passed[operator]} | {refused[operator]} | {total[operator]} |")
        if refused[operator] > (most := REFUSALS.get(operator, 0)):
            failures.append(f"{operator} is refused in {refused[operator]} cases, not {most}")
        if not total[operator]:
            failures.append(f"{operator} has no cases")
    print(f"| All | {passed.total()} | {refused.total()} | {total.total()} |\n")
    print(*notes, sep="\n", flush=True)
    for failure in failures:
        print(f"error: {failure}", file=sys.stderr)
    return int(bool(failures))


if __name__ == "__main__":
    sys.exit(main(sys.argv[1]) if len(sys.argv) == 2 else __doc__)
