"""Fashion-MNIST (Xiao, Rasul and Vollgraf, 2017), from Debian's package."""

import gzip
from pathlib import Path

import torch

FASHION = Path("/usr/share/datasets/fashion-mnist")


def fashion(part: str) -> tuple[torch.Tensor, torch.Tensor]:
    def read(kind: str, header: int) -> torch.Tensor:
        raw = gzip.decompress((FASHION / f"{part}-{kind}-ubyte.gz").read_bytes())
        return torch.frombuffer(bytearray(raw[header:]), dtype=torch.uint8)

    return read("images-idx3", 16).reshape(-1, 1, 28, 28), read("labels-idx1", 8).long()
