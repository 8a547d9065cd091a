"""Compare vision networks on shares with PyTorch, from both of its exporters.

Then plant an overflow in each layer of a ResNet-18 with private weights, and see it caught.
"""

import argparse
import logging
import sys
import tempfile
import warnings
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import ModelProto, helper, numpy_helper
from onnx_nodes import compare, infer

torch, vision, timm, segmentation = map(
    import_module, ["torch", "torchvision", "timm", "segmentation_models_pytorch"]
)

# The short form takes the first of each library.
NETWORKS = {
    "torchvision": """mobilenet_v3_small shufflenet_v2_x0_5 squeezenet1_1 mobilenet_v2 googlenet
        regnet_x_400mf""",
    "timm": "tf_efficientnet_lite0 resnetblur18 dla46_c res2net50_14w_8s ghostnet_050 densenet121",
    "segmentation": "Unet Linknet PSPNet DeepLabV3Plus",
}
SIDE = 96


def build(library: str, name: str) -> Any:
    """With random weights, and batch norms that have seen data."""
    torch.manual_seed(0)
    if library == "segmentation":
        kind = getattr(segmentation, name)
        network = kind("resnet18", encoder_weights=None, activation="sigmoid")
    else:
        network = timm.create_model(name) if library == "timm" else vision.models.get_model(name)
    for module in network.modules():
        if isinstance(module, torch.nn.BatchNorm2d):
            module.momentum = 1.0
    with torch.no_grad():
        network.train()(torch.randn(16, 3, SIDE, SIDE))
    return network.eval()


def export(network: Any, image: Any, dynamo: bool) -> ModelProto:
    with tempfile.TemporaryDirectory() as folder:
        path, names = Path(folder, "net.onnx"), {"input_names": ["x"], "output_names": ["y"]}
        torch.onnx.export(network, (image,), path, dynamo=dynamo, verbose=False, **names)
        return onnx.load(path)


def check_network(binary: str, library: str, name: str) -> None:
    network, image = build(library, name), torch.randn(1, 3, SIDE, SIDE)
    models = [export(network, image, dynamo) for dynamo in (False, True)]
    expected = network.double()(image.double()).detach().float().numpy()
    for model, flags in zip(models * 2, [[], [], *[["--private-weights"]] * 2], strict=True):
        got = infer(binary, model, {"x": image.numpy()}, flags)
        if isinstance(got, str):
            sys.exit(f"{name} {flags}: {got}")
        compare(got, {"y": expected}, 1e-3 * np.abs(expected).max())
    print(f"{name} is right from both exporters, with public and with private weights", flush=True)


def planted(model: ModelProto, layer: int) -> ModelProto:
    """One channel of the layer overflows, though its input fits and its result is scaled back."""
    copy = ModelProto()
    copy.CopyFrom(model)
    node, gain = copy.graph.node[layer], np.array(1e5, "f4")
    weights = next(tensor for tensor in copy.graph.initializer if tensor.name == node.input[1])
    values = numpy_helper.to_array(weights).copy()
    values[0] *= np.float32(2e4) / np.abs(values[0]).max()
    weights.CopyFrom(numpy_helper.from_array(values, weights.name))
    copy.graph.initializer.extend(
        [numpy_helper.from_array(gain, "gain"), numpy_helper.from_array(np.array(1 / gain), "loss")]
    )
    nodes = list(copy.graph.node)
    before = helper.make_node("Mul", [node.input[0], "gain"], ["large"])
    after = helper.make_node("Mul", ["larger", "loss"], [node.output[0]])
    node.input[0], node.output[0] = "large", "larger"
    nodes[layer : layer + 1] = [before, node, after]
    copy.graph.CopyFrom(
        helper.make_graph(
            nodes, "planted", copy.graph.input, copy.graph.output, copy.graph.initializer
        )
    )
    return copy


def check_overflows(binary: str, step: int) -> None:
    image = torch.randn(1, 3, SIDE, SIDE)
    model = export(build("torchvision", "resnet18"), image, dynamo=False)
    layers = [i for i, node in enumerate(model.graph.node) if node.op_type in ("Conv", "Gemm")]
    for layer in layers[::step]:
        got = infer(binary, planted(model, layer), {"x": image.numpy()}, ["--private-weights"])
        name = model.graph.node[layer].name
        # Only the client's own run in the clear could say what the layer reaches.
        if f'node "{name}"' not in got or "overflows" not in got or "reaches" in got:
            sys.exit(f"an overflow in {name} gave: {got}")
    print(f"an overflow is caught in each of {len(layers[::step])} layers of ResNet-18")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binary")
    parser.add_argument("--quick", action="store_true", help="three networks and three layers")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    logging.disable(logging.WARNING)
    for library, names in NETWORKS.items():
        for name in names.split()[: 1 if arguments.quick else None]:
            check_network(arguments.binary, library, name)
    check_overflows(arguments.binary, 10 if arguments.quick else 1)


if __name__ == "__main__":
    main()
