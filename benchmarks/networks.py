"""The networks that are trained on shares."""

from typing import Any

import torch
from torch import Tensor, nn


def cnn() -> Any:
    """Two convolutions with ReLU and MaxPool, and two linear layers: 33,542 weights."""
    stages = [(nn.Conv2d(inputs, 16, 5), nn.ReLU(), nn.MaxPool2d(2)) for inputs in (1, 16)]
    head = nn.Flatten(), nn.Linear(256, 100), nn.ReLU(), nn.Linear(100, 10)
    return nn.Sequential(*stages[0], *stages[1], *head)


def block(inputs: int, outputs: int, stride: int = 1) -> Any:
    convolution = nn.Conv2d(inputs, outputs, 3, stride, padding=1, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(outputs), nn.ReLU())


class Decoder(nn.Module):  # type: ignore[misc]
    def __init__(self) -> None:
        super().__init__()
        self.blocks = nn.ModuleList([block(32 + 16, 16), block(16 + 8, 8)])
        self.head = nn.Conv2d(8, 1, 3, padding=1)

    def forward(self, features: list[Tensor]) -> Tensor:
        *skips, x = features
        for up, skip in zip(self.blocks, reversed(skips), strict=True):
            x = up(torch.cat([nn.functional.interpolate(x, scale_factor=2), skip], dim=1))
        return self.head(x)


class SmallUnet(nn.Module):  # type: ignore[misc]
    def __init__(self) -> None:
        super().__init__()
        self.encoder = nn.ModuleList([block(1, 8), block(8, 16, 2), block(16, 32, 2)])
        self.decoder: Any = Decoder()

    def encode(self, x: Tensor) -> list[Tensor]:
        return [x := stage(x) for stage in self.encoder]

    def forward(self, images: Tensor) -> Tensor:
        return self.decoder(self.encode(images))
