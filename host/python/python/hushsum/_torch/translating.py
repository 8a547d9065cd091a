"""What PyTorch's exporter would drop, since it is made for inference.

It would turn a batch norm to evaluation, leave the dropout out of attention, and let gradients
through `detach`, all without a word.
"""

import math
from collections.abc import Callable
from typing import Any

import torch
from onnxscript import opset21
from torch import Tensor

from hushsum._torch import picking

OPSET = 21
aten = torch.ops.aten

_library = torch.library.Library("hushsum", "DEF")


def _with_statistics(x: Tensor, gain: Tensor, bias: Tensor, eps: float) -> tuple[Tensor, ...]:
    variance, mean = torch.var_mean(x, [0, *range(2, x.dim())], correction=0)
    return aten.batch_norm(x, gain, bias, None, None, True, 0.0, eps, False), mean, variance


_library.define(
    "normalise(Tensor x, Tensor gain, Tensor bias, float eps) -> (Tensor, Tensor, Tensor)"
)
_library.impl("normalise", _with_statistics, "CompositeExplicitAutograd")


def _batch_norm(
    x: Tensor,
    gain: Tensor | None,
    bias: Tensor | None,
    running_mean: Tensor | None,
    running_variance: Tensor | None,
    is_training: bool,
    momentum: float,
    eps: float,
    _: bool,
) -> Any:
    if not is_training:
        return aten.batch_norm(
            x, gain, bias, running_mean, running_variance, False, 0.0, eps, False
        )
    gain = x.new_ones(x.shape[1]) if gain is None else gain
    bias = x.new_zeros(x.shape[1]) if bias is None else bias
    y, mean, variance = torch.ops.hushsum.normalise(x, gain, bias, eps)
    if running_mean is not None and running_variance is not None:
        count = x.new_full((), math.prod([x.shape[0], *x.shape[2:]]))
        running_mean.copy_(running_mean * (1 - momentum) + mean * momentum)
        unbiased = variance * (momentum * count / (count - 1))
        running_variance.copy_(running_variance * (1 - momentum) + unbiased)
    return y


def _instance_norm(x: Tensor, *others: Any) -> Any:
    if others[2] is not None and others[4]:
        raise NotImplementedError("an instance norm cannot track running statistics on shares")
    return aten.instance_norm(x, *others)


def _attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attn_mask: Tensor | None = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    *,
    scale: float | None = None,
    enable_gqa: bool = False,
) -> Any:
    if not dropout_p:
        return aten.scaled_dot_product_attention(
            query, key, value, attn_mask, 0.0, is_causal, scale=scale, enable_gqa=enable_gqa
        )
    if enable_gqa:
        key, value = (x.repeat_interleave(query.shape[-3] // x.shape[-3], -3) for x in (key, value))
    scores = query * (scale or int(query.shape[-1]) ** -0.5) @ key.transpose(-2, -1)
    if is_causal:
        rows, columns = (torch.arange(size, device=query.device) for size in scores.shape[-2:])
        attn_mask = rows[:, None] >= columns
    if attn_mask is not None and attn_mask.dtype == torch.bool:
        attn_mask = torch.where(attn_mask, 0.0, -math.inf)
    shares = (scores if attn_mask is None else scores + attn_mask).softmax(-1)
    return aten.native_dropout(shares, dropout_p, True)[0] @ value


def _feature_dropout(x: Tensor, chance: float, is_training: bool) -> Tensor:
    if not is_training:
        return x.clone()
    ones = x.new_ones([*x.shape[:2], *[1] * (x.dim() - 2)])
    return x * aten.native_dropout(ones, chance, True)[0]


def _embedding(table: Tensor, indices: Tensor, padding: int = -1, *options: bool) -> Any:
    if options[:1] == (True,):
        raise NotImplementedError("an embedding cannot have scale_grad_by_freq on shares")
    rows = aten.embedding(table, indices)
    if padding < 0:
        return rows
    return torch.where((indices == padding).unsqueeze(-1), _stop(rows), rows)


def _clamp(x: Tensor, min: float | None = None, max: float | None = None) -> Any:
    """Unlike Clip, it lets the gradient through at a limit."""
    x = x.clone() if min is None else torch.where(x < min, min, x)
    return x if max is None else torch.where(x > max, max, x)


def _stop(x: Tensor) -> Any:
    return torch.onnx.ops.symbolic(
        "hushsum::StopGradient", [x], dtype=x.dtype, shape=x.shape, version=1
    )


_REPLACEMENTS: dict[Any, Callable[..., Any]] = {
    aten.batch_norm.default: _batch_norm,
    aten.instance_norm.default: _instance_norm,
    aten.scaled_dot_product_attention.default: _attention,
    aten.feature_dropout.default: _feature_dropout,
    aten.embedding.default: _embedding,
    aten.gather.default: picking.gather,
    aten.nll_loss_nd.default: picking.nll_loss,
    aten.cross_entropy_loss.default: picking.cross_entropy,
    aten.clamp.default: _clamp,
    aten.clip.default: _clamp,
    aten.clamp_min.default: _clamp,
}
# A tiny result of these has too few digits for its logarithm.
_LOGARITHMS = {
    aten.sigmoid.default: aten.log_sigmoid.default,
    aten.softmax.int: aten.log_softmax.int,
}


def _onnx_normalise(x: Any, gain: Any, bias: Any, eps: float) -> Any:
    # Without momentum, the running statistics that come out are those of the batch.
    return opset21.BatchNormalization(
        x, gain, bias, bias, bias, epsilon=eps, momentum=0.0, training_mode=1
    )


def _onnx_log_sigmoid(x: Any) -> Any:
    return opset21.Neg(opset21.Softplus(opset21.Neg(x)))


TRANSLATIONS = {
    torch.ops.hushsum.normalise.default: _onnx_normalise,
    aten.log_sigmoid.default: _onnx_log_sigmoid,
}


def for_training(program: Any) -> Any:
    """The exported `program`, with operators that ONNX gets right."""
    learning: set[Any] = set()
    for node in program.graph.nodes:
        is_float = getattr(node.meta.get("val"), "dtype", torch.float32).is_floating_point
        is_given = node.op == "placeholder" and node.name.startswith("tensors")
        if is_float and (is_given or learning.intersection(node.all_input_nodes)):
            learning.add(node)
        if node.target in _REPLACEMENTS:
            node.target = _REPLACEMENTS[node.target]
        elif node.target is aten.log.default and (inner := node.args[0]).target in _LOGARITHMS:
            node.target, node.args, node.kwargs = (
                _LOGARITHMS[inner.target],
                inner.args,
                inner.kwargs,
            )
        elif node.op == "call_function" and "batch_norm" in str(node.target):
            raise NotImplementedError(f"use a batch norm of torch.nn in place of {node.target}")
        elif node in learning and node.target is aten.detach.default:
            node.target = _stop
        elif node in learning and node.target is torch.ops.higher_order.wrap_with_set_grad_enabled:
            raise NotImplementedError("use detach() in place of a block without gradients")
    program.graph_module.recompile()
    return program.run_decompositions({})
