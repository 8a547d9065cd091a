"""A U-Net learns to find bright spots: its encoder at home, and its decoder on shares.

It needs `pip install 'hushsum[torch]'`.
"""

import hushsum
import torch
from torch import Tensor, nn


def block(inputs: int, outputs: int, stride: int = 1) -> nn.Module:
    convolution = nn.Conv2d(inputs, outputs, 3, stride, padding=1, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(outputs), nn.ReLU())


class Encoder(nn.Module):  # type: ignore[misc]
    def __init__(self) -> None:
        super().__init__()
        self.stages = nn.ModuleList([block(1, 4), block(4, 8, 2), block(8, 16, 2)])

    def forward(self, x: Tensor) -> list[Tensor]:
        return [x := stage(x) for stage in self.stages]


class Decoder(nn.Module):  # type: ignore[misc]
    def __init__(self) -> None:
        super().__init__()
        self.blocks = nn.ModuleList([block(16 + 8, 8), block(8 + 4, 4)])
        self.head = nn.Conv2d(4, 1, 1)

    def forward(self, features: list[Tensor]) -> Tensor:
        *skips, x = features
        for up, skip in zip(self.blocks, reversed(skips), strict=True):
            x = up(torch.cat([nn.functional.interpolate(x, scale_factor=2), skip], dim=1))
        return self.head(x)


torch.manual_seed(0)
encoder, decoder = Encoder(), Decoder()
images = torch.rand(4, 1, 8, 8)
masks = (images > 0.7).float()

with hushsum.Session() as session:  # or Session("session.toml", "me.pem"), for parties elsewhere
    shared = session.module(decoder, encoder(images))
    optimizer = torch.optim.Adam([*encoder.parameters(), *shared.parameters()], lr=0.1)
    for step in range(12):
        optimizer.zero_grad()
        loss = nn.functional.binary_cross_entropy_with_logits(shared(encoder(images)), masks)
        loss.backward()
        optimizer.step()
        print(f"step {step}: loss {loss.item():.3f}")

# The decoder has its trained weights back.
right = ((decoder(encoder(images)) > 0) == masks).float().mean()
print(f"{right:.0%} of the pixels are right")
assert right > 0.9
