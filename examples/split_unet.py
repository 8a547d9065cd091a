"""A U-Net's encoder runs at home, and its decoder on shares of the list of features.

The export needs the packages onnx and onnxscript.
"""

import tempfile
from pathlib import Path

import hushsum
import torch
from torch import Tensor, nn


def block(inputs: int, outputs: int, stride: int = 1) -> nn.Module:
    convolution = nn.Conv2d(inputs, outputs, 3, stride, padding=1)
    return nn.Sequential(convolution, nn.BatchNorm2d(outputs), nn.ReLU())


class Decoder(nn.Module):  # type: ignore[misc]
    def __init__(self) -> None:
        super().__init__()
        self.blocks = nn.ModuleList([block(32 + 16, 16), block(16 + 8, 8)])
        self.head = nn.Conv2d(8, 1, 1)

    def forward(self, features: list[Tensor]) -> Tensor:
        *skips, x = features
        for up, skip in zip(self.blocks, reversed(skips), strict=True):
            x = up(torch.cat([nn.functional.interpolate(x, scale_factor=2), skip], dim=1))
        return self.head(x)


torch.manual_seed(0)
encoder = nn.ModuleList([block(3, 8), block(8, 16, 2), block(16, 32, 2)]).eval()
decoder, x, features = Decoder().eval(), torch.rand(1, 3, 32, 32), []
for stage in encoder:
    x = stage(x).detach()
    features.append(x)

with tempfile.TemporaryDirectory() as folder:
    path = Path(folder, "decoder.onnx")
    torch.onnx.export(decoder, (features,), path, output_names=["mask"], verbose=False)
    mask = hushsum.infer(path, features)["mask"]

error = abs(mask - decoder(features).detach().numpy()).max()
print(f"the mask has shape {mask.shape}, and is within {error:.0e} of the plain one")
assert error < 1e-5
