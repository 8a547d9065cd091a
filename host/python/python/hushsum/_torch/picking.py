"""Operators that pick by secret indices, as products with rows of zeros and ones."""

from typing import Any

import torch
from torch import Tensor

aten = torch.ops.aten
MEAN, SUM = 1, 2


def _one_hot(indices: Tensor, count: int, like: Tensor) -> Any:
    """Along a new last axis."""
    flags = indices.unsqueeze(-1) == torch.arange(count, device=like.device)
    # These zeros are looked up only so that an index out of range is refused.
    zeros = aten.embedding(like.new_zeros(count, 1), torch.where(indices < 0, count, indices))
    return flags.to(like.dtype) + zeros


def gather(x: Tensor, axis: int, indices: Tensor, *, sparse_grad: bool = False) -> Any:
    axis %= x.dim()
    for other in set(range(x.dim())) - {axis}:
        x = x.narrow(other, 0, indices.shape[other])
    rows = x.movedim(axis, -1).unsqueeze(axis)
    return (rows * _one_hot(indices, x.shape[axis], x)).sum(-1, dtype=x.dtype)


def nll_loss(
    logs: Tensor,
    target: Tensor,
    weight: Tensor | None = None,
    reduction: int = MEAN,
    ignore_index: int = -100,
    label_smoothing: float = 0.0,
) -> Any:
    axis = min(1, logs.dim() - 1)
    logs, count = logs.movedim(axis, -1), int(logs.shape[axis])
    if target.is_floating_point():
        shares, is_counted = target.movedim(axis, -1), logs.new_ones(())
        total = torch.ones_like(logs[..., 0]).sum()
    else:
        is_counted = (target != ignore_index).unsqueeze(-1).to(logs.dtype)
        shares = _one_hot(torch.where(target == ignore_index, 0, target), count, logs) * is_counted
        total = (shares if weight is None else shares * weight).sum()
    if label_smoothing:
        shares = shares * (1 - label_smoothing) + is_counted * (label_smoothing / count)
    losses = -(logs * (shares if weight is None else shares * weight)).sum(-1)
    return (
        losses.sum() / total if reduction == MEAN else losses.sum() if reduction == SUM else losses
    )


def cross_entropy(logits: Tensor, *others: Any, **named: Any) -> Any:
    return nll_loss(logits.log_softmax(min(1, logits.dim() - 1)), *others, **named)
