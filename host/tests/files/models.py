"""Write the small ONNX models of the tests into models/. Needs onnx and NumPy."""

from pathlib import Path

import numpy as np
from onnx import TensorProto, helper, numpy_helper, save


def node(operator, inputs, output, **attributes):
    return helper.make_node(operator, inputs.split(), output.split(), output[:6], **attributes)


def write(name, inputs, nodes, outputs, side_file=None, **constants):
    graph = helper.make_graph(
        nodes,
        name,
        [helper.make_tensor_value_info(n, TensorProto.FLOAT, s) for n, s in inputs.items()],
        [helper.make_tensor_value_info(n, TensorProto.FLOAT, None) for n in outputs.split()],
        [
            numpy_helper.from_array(np.asarray(value, getattr(value, "dtype", "f4")), n)
            for n, value in constants.items()
        ],
    )
    for constant in graph.initializer if side_file else []:
        constant.external_data.add(key="location", value=side_file)
        constant.data_location = TensorProto.EXTERNAL
        constant.ClearField("raw_data")
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 18)], ir_version=8)
    save(model, Path(__file__).with_name("models") / f"{name}.onnx")


write(
    "heads",
    {"a": ["batch", 2], "b": ["batch", 2]},
    [
        node("Sub", "a b", "gap"),
        node("Gemm", "gap w bias", "logits"),
        node("Softmax", "logits", "shares"),
        node("Mul", "a b", "both"),
        node("Sigmoid", "both", "chance"),
    ],
    "logits shares chance",
    w=[[1.25, 0], [0.5, -2]],
    bias=[0.75, 0],
)
write(
    "growing",
    {"x": [64]},
    [
        node("Mul", "x gain", "first"),
        node("Relu", "first", "gate"),
        node("Mul", "gate gain", "second"),
        node("Relu", "second", "last"),
    ],
    "last",
    gain=100.3,
)
write(
    "overlapping",
    {"x": [64]},
    [node("Concat", "x a b c d e f", "y", axis=0)],
    "y",
    side_file="zeros.data",
    **dict.fromkeys("abcdef", np.zeros(64, "f4")),
)
write(
    "counting",
    {"x": [64]},
    [
        node("Size", "x", "size"),
        node("Sub", "size one", "fewer"),
        node("Cast", "fewer", "count", to=TensorProto.FLOAT),
        node("Div", "x count", "part"),
        node("ReduceMean", "w", "limit"),
        helper.make_node("Clip", ["part", "", "limit"], ["y"]),
    ],
    "y",
    one=np.int64(1),
    w=np.ones(64, "f4"),
)
write("outer", {"a": ["n", 1], "b": [1, "m"]}, [node("Add", "a b", "sum")], "sum")
write(
    "quantized",
    {"x": [64]},
    [
        node("Cast", "levels", "floats", to=TensorProto.FLOAT),
        node("Mul", "floats step", "w"),
        node("Mul", "x w", "y"),
    ],
    "y",
    levels=np.arange(-32, 32, dtype=np.int8),
    step=2**-12,
)
write(
    "unsupported",
    {"x": [1, 1, 4, 4]},
    [
        node("Sin", "x", "curve"),
        node("Atan", "curve", "inner"),
        node("Pow", "inner x", "power"),
        helper.make_node(
            "Resize",
            ["power", "", "scales"],
            ["zoom"],
            "zoom",
            coordinate_transformation_mode="tf_crop_and_resize",
        ),
    ],
    "zoom",
    scales=[1, 1, 2, 2],
)
