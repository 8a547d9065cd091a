"""Compare runs on shares with onnxruntime's, on small random graphs."""

import argparse
import random
import sys
from pathlib import Path
from subprocess import TimeoutExpired
from typing import Any

import numpy as np
import onnx
import onnxruntime
from numpy.typing import NDArray
from onnx import ModelProto, NodeProto, TensorProto, helper, numpy_helper
from onnx_nodes import Tensors, compare, infer

# Of the largest value in the graph: the rounding of up to five layers adds up.
TOLERANCE = 2.0**-15
onnxruntime.set_default_logger_severity(4)
OPTIONS = onnxruntime.SessionOptions()
OPTIONS.intra_op_num_threads = 1
OPTIONS.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL


class Graph(random.Random):
    """Grows by a node at a time, and has the clear value of every secret tensor."""

    def __init__(self, seed: str) -> None:
        super().__init__(seed)
        self.opset = self.choice([9, 10, 11, 12, 13, 17, 18, 19, 21, 22])
        self.nodes: list[NodeProto] = []
        self.constants: Tensors = {}
        self.inputs: Tensors = {}
        self.values: Tensors = {}
        sizes = self.ints(1, 7, self.randint(1, 3))
        x = self.secret([self.randint(1, 2), self.randint(1, 4), *sizes])
        for _ in range(self.randint(1, 4)):
            shape = self.values[x].shape
            if 0 < len(shape) < 6 and self.values[x].size < 3000:
                layers = [self.pad, self.slice, self.binary, self.dense, self.layout, self.activate]
                spatial = [self.conv, self.pool, self.resize] * 3 * (len(shape) > 2)
                x = self.choice(layers + spatial)(x, list(shape))
        self.outputs = [x, *(n for n in self.values if n[0] == "t" and n != x and self.flip(0.2))]
        if (rank := self.values[x].ndim) and self.flip(0.2):
            axis = self.axes(rank, 1)[0]
            last = (
                self.node("Sigmoid", [x]) if self.flip() else self.node("Softmax", [x], axis=axis)
            )
            self.outputs = [last, *self.outputs[self.flip() :]]

    def flip(self, chance: float = 0.5) -> int:
        return int(self.random() < chance)

    def ints(self, low: int, high: int, count: int) -> list[int]:
        return [self.randint(low, high) for _ in range(count)]

    def axes(self, rank: int, count: int = 0) -> list[int]:
        axes = self.sample(range(rank), count or self.randint(1, rank))
        return [axis - rank * self.flip() * (self.opset >= 11) for axis in axes]

    def floats(self, shape: list[int], low: float = -1.0) -> NDArray[np.float32]:
        return np.random.default_rng(self.getrandbits(64)).uniform(low, 1, shape).astype("f")

    def secret(self, shape: list[int]) -> str:
        name = f"x{len(self.inputs)}"
        self.inputs[name] = self.values[name] = self.floats(shape)
        return name

    def weight(self, shape: list[int]) -> str:
        return self.secret(shape) if self.flip(0.2) else self.constant(self.floats(shape))

    def constant(self, value: Any) -> str:
        name, array = f"c{len(self.constants)}", np.asarray(value)
        self.constants[name] = array.astype("f" if array.dtype.kind == "f" else "i8")
        return name

    def model(self, nodes: list[NodeProto], secret: Tensors, outputs: list[str]) -> ModelProto:
        info, kind = helper.make_tensor_value_info, TensorProto.FLOAT
        inputs = [info(name, kind, value.shape) for name, value in secret.items()]
        constants = [numpy_helper.from_array(value, name) for name, value in self.constants.items()]
        results = [info(name, kind, None) for name in outputs]
        graph = helper.make_graph(nodes, "random", inputs, results, constants)
        opsets = [helper.make_opsetid("", self.opset)]
        return helper.make_model(graph, opset_imports=opsets, ir_version=10)

    def node(self, op: str, inputs: list[str], count: int = 1, since: int = 0, **given: Any) -> str:
        """From the opset `since` on, the attributes that are lists or floats are inputs."""
        if 0 < since <= self.opset:
            moved = [key for key, value in given.items() if isinstance(value, list | float)]
            inputs = inputs + [self.constant(given.pop(key)) for key in moved]
        names = [f"t{len(self.values) + i}" for i in range(count)]
        self.nodes.append(helper.make_node(op, inputs, names, **given))
        # Alone, since before opset 22 shape inference keeps a window that onnxruntime drops.
        model = self.model(self.nodes[-1:], self.values, names)
        session = onnxruntime.InferenceSession(model.SerializeToString(), OPTIONS)
        self.values.update(zip(names, session.run(names, self.values), strict=True))
        return self.choice(names)

    def window(self, sizes: list[int], dilate: bool) -> dict[str, Any]:
        rank, mode = len(sizes), self.choice(["NOTSET"] * 4 + ["VALID", "SAME_UPPER", "SAME_LOWER"])
        # With SAME, onnxruntime ignores dilations and crops for strides beyond the kernel.
        same = mode.startswith("SAME")
        dilations = self.ints(1, 2 if dilate and not same else 1, rank)
        kernel = [
            self.randint(1, min(4, (n - 1) // d + 1)) for n, d in zip(sizes, dilations, strict=True)
        ]
        strides = [self.randint(1, min(k, 3) if same else 3) for k in kernel]
        pads = [self.randrange(k) for k in kernel * 2] if mode == "NOTSET" else None
        window = dict(kernel_shape=kernel, strides=strides, pads=pads, auto_pad=mode)
        return {**window, "dilations": dilations if dilate else None}

    def conv(self, x: str, shape: list[int]) -> str:
        window, channels = self.window(shape[2:], True), shape[1]
        group = self.choice([g for g in range(1, channels + 1) if channels % g == 0])
        op, filters = self.choice(["Conv", "ConvTranspose"]), group * self.randint(1, 2)
        sides = [filters, channels // group] if op == "Conv" else [channels, filters // group]
        if op == "ConvTranspose" and not window["auto_pad"].startswith("SAME"):
            window["output_padding"] = [self.randrange(stride) for stride in window["strides"]]
        inputs = [x, self.weight(sides + window["kernel_shape"])]
        inputs += [self.weight([filters])] if self.flip() else []
        y = self.node(op, inputs, group=group, **window)
        if self.flip(0.4):
            terms = [self.constant(self.floats([filters], low)) for low in (-1, -1, -1, 0.3)]
            y = self.node("BatchNormalization", [y, *terms], epsilon=self.choice([None, 0.1]))
        return y

    def pool(self, x: str, shape: list[int]) -> str:
        op = self.choice(["MaxPool", "AveragePool"] * 3 + ["GlobalAveragePool"])
        if op == "GlobalAveragePool":
            return self.node(op, [x])
        window = self.window(shape[2:], self.opset >= (10 if op == "MaxPool" else 19))
        # With auto_pad, the specification's size does not depend on ceil_mode; onnxruntime's does.
        ceil = self.flip() if self.opset >= 10 and window["pads"] else None
        include = self.flip() if op == "AveragePool" else None
        return self.node(op, [x], ceil_mode=ceil, count_include_pad=include, **window)

    def resize(self, x: str, shape: list[int]) -> str:
        if self.opset < 10:
            return self.pool(x, shape)
        # onnxruntime interpolates only in tensors of four or five axes.
        how: dict[str, Any] = {"mode": self.choice(["nearest", "linear"][: len(shape) - 2])}
        factors = [self.choice([0.5, 0.75, 1, 1.25, 1.5, 2, 3][2 * (n < 2) :]) for n in shape[2:]]
        # It also copies a tensor whose shape stays, whatever the scales.
        factors = [f if int(f * n) != n else 1 for f, n in zip(factors, shape[2:], strict=True)]
        scales = [1.0, 1.0, *factors]
        if self.opset == 10:
            return self.node("Resize", [x, self.constant(scales)], **how)
        modes = ["half_pixel", "pytorch_half_pixel", "asymmetric", "align_corners"]
        mode = self.choice(modes + ["half_pixel_symmetric"] * (self.opset >= 19))
        how["coordinate_transformation_mode"] = mode
        how["nearest_mode"] = self.choice(
            ["round_prefer_floor", "round_prefer_ceil", "floor", "ceil"]
        )
        nothing = self.constant([]) if self.opset < 13 else ""
        if self.flip():
            return self.node("Resize", [x, nothing, self.constant(scales)], **how)
        sizes = self.constant(shape[:2] + self.ints(1, 9, len(factors)))
        return self.node("Resize", [x, nothing, nothing, sizes], **how)

    def pad(self, x: str, shape: list[int]) -> str:
        mode = self.choice(["constant", "reflect", "edge"] + ["wrap"] * (self.opset >= 19))
        cuts = [self.randint(0, (n - 1) // 2) * self.flip(0.3) for n in shape * 2]
        kept = [n - cuts[i] - cuts[i + len(shape)] for i, n in enumerate(shape)] * 2
        most = [min(2, n - 1) if mode == "reflect" else 2 for n in kept]
        pads = [-cut or self.randint(0, n) * self.flip() for cut, n in zip(cuts, most, strict=True)]
        value = self.choice([None, self.uniform(-1, 1)])
        return self.node("Pad", [x], since=11, pads=pads, value=value, mode=mode)

    def slice(self, x: str, shape: list[int]) -> str:
        axes, starts, ends, steps = self.axes(len(shape)), [], [], []
        for n in (shape[axis] for axis in axes):
            step = self.choice([1, 1, 2, 3, -1, -2]) if self.opset >= 10 else 1
            first, last = sorted(self.ints(0, n - 1, 2), reverse=step < 0)
            end = last + (1 if step > 0 else -1)
            starts.append(first - n * self.flip())
            ends.append(
                end - n * self.flip() if 0 <= end < n else step * self.choice([n + 1, 2**61])
            )
            steps.append(step)
        given = steps if self.opset >= 10 else None
        return self.node("Slice", [x], since=10, starts=starts, ends=ends, axes=axes, steps=given)

    def binary(self, x: str, shape: list[int]) -> str:
        op = self.choice(["Add", "Sub", "Mul", "Div"])
        other = [self.choice([1, n if n > 1 else 2]) for n in shape][self.randint(0, len(shape)) :]
        if op == "Div":
            return self.node(op, [x, self.constant(self.floats(other, 0.3) * self.choice([-2, 2]))])
        alike = [name for name, value in self.values.items() if list(value.shape) == shape]
        y = self.choice(alike) if self.flip() else self.weight(other)
        return self.node(op, self.sample([x, y], 2))

    def dense(self, x: str, shape: list[int]) -> str:
        n = self.randint(1, 4)
        if self.flip():
            right = self.choice([[shape[-1]], [shape[-1], n], [*shape[-3:-2], shape[-1], n]])
            left = [n, shape[-2:][0]]
            pair = [x, self.weight(right)] if self.flip(0.7) else [self.weight(left), x]
            return self.node("MatMul", pair)
        x = self.node("Flatten", [x], axis=self.axes(len(shape), 1)[0])
        a, b = self.flip(), self.flip()
        m, k = self.values[x].shape[:: 1 - 2 * a]
        terms = [
            self.weight([n, k] if b else [k, n]),
            self.weight(self.choice([[], [n], [m, 1], [m, n]])),
        ]
        alpha, beta = self.choices([None, 0.3, -1.5], k=2)
        return self.node("Gemm", [x, *terms], transA=a, transB=b, alpha=alpha, beta=beta)

    def layout(self, x: str, shape: list[int]) -> str:
        rank, axis = len(shape), self.axes(len(shape), 1)[0]
        ops = ["Transpose", "Reshape", "Unsqueeze", "Split", "ReduceSum", "ReduceMean", "Concat"]
        match self.choice(ops):
            case "Transpose":
                return self.node("Transpose", [x], perm=self.sample(range(rank), rank))
            case "Reshape":
                return self.node("Reshape", [x, self.constant([0] * self.randrange(rank) + [-1])])
            case "Unsqueeze":
                x = self.node("Unsqueeze", [x], since=13, axes=self.axes(rank + 1, 1))
                return self.node("Squeeze", [x]) if self.flip() else x
            case "Split" if shape[axis] > 1:
                cut = self.randrange(1, shape[axis])
                return self.node("Split", [x], 2, 13, axis=axis, split=[cut, shape[axis] - cut])
            case "ReduceSum" | "ReduceMean" as op:
                since = 13 if op == "ReduceSum" else 18
                return self.node(op, [x], since=since, axes=self.axes(rank), keepdims=self.flip())
        shape[axis] = self.randint(1, 3)
        return self.node("Concat", self.sample([x, x, self.weight(shape)], 3), axis=axis)

    def activate(self, x: str, shape: list[int]) -> str:
        op = self.choice(["Relu", "LeakyRelu", "Clip"] * 2 + ["Identity", "Dropout"])
        if op == "Clip":
            high = self.choice([None, self.random()])
            return self.node(op, [x], since=11, min=self.uniform(-1, 0), max=high)
        return self.node(op, [x], alpha=self.uniform(-1, 2) if op == "LeakyRelu" else None)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binary")
    parser.add_argument("--cases", type=int, default=300)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--keep", type=Path, help="a folder for the files of the cases that fail")
    arguments, failed = parser.parse_args(), 0
    for name in (f"{arguments.seed}-{case}" for case in range(arguments.cases)):
        graph = Graph(name)
        model = graph.model(graph.nodes, graph.inputs, graph.outputs)
        expected = {output: graph.values[output] for output in graph.outputs}
        flags = ["--parties", graph.choice("23")] + ["--private-weights"] * graph.flip()
        largest = max(1.0, *(float(np.abs(value).max()) for value in graph.values.values()))
        try:
            got = infer(arguments.binary, model, graph.inputs, flags)
            if isinstance(got, str):
                raise RuntimeError(got)
            compare(got, expected, TOLERANCE * largest)
        except (RuntimeError, TimeoutExpired) as error:
            failed += 1
            print(f"case {name}, {' '.join(flags)}: {error}\n{onnx.printer.to_text(model)}")
            if arguments.keep:
                (folder := arguments.keep / name).mkdir(parents=True, exist_ok=True)
                onnx.save(model, folder / "model.onnx")
                np.savez(folder / "in.npz", allow_pickle=False, **graph.inputs)
                np.savez(folder / "expected.npz", allow_pickle=False, **expected)
    print(f"{arguments.cases - failed} of {arguments.cases} cases agree with onnxruntime")
    return int(failed > 0 or arguments.cases == 0)


if __name__ == "__main__":
    sys.exit(main())
