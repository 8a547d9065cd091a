"""From a module to a graph that takes its weights as inputs."""

import logging
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor, nn
from torch.utils import _pytree as pytree

from hushsum import _native
from hushsum._errors import InputError
from hushsum._torch.guarding import COUNTER, PLAIN
from hushsum._torch.translating import OPSET, TRANSLATIONS, for_training

# A buffer of zeros and values this low is a mask, and no weight.
MASKED = -1e8


def weights_of(module: nn.Module) -> dict[str, Tensor]:
    """Its parameters and buffers, but for masks, counts of batches, and integers not saved."""
    saved = module.state_dict().keys()
    buffers = {
        name: buffer
        for name, buffer in module.named_buffers()
        if (name in saved or buffer.is_floating_point())
        and not (name.endswith(COUNTER) or _is_mask(buffer))
    }
    return dict(module.named_parameters()) | buffers


def _is_mask(x: Tensor) -> bool:
    return bool(x.any()) and bool((x[x != 0].double() <= MASKED).all())


class Nest:
    """The tensors among nested arguments or results, and all else about those."""

    def __init__(self, nested: Any, others: tuple[type, ...] = PLAIN) -> None:
        leaves, self._structure = pytree.tree_flatten(nested)
        for leaf in leaves:
            # Tensors inside it would become public constants, or stay those of the example.
            if not isinstance(leaf, (Tensor, *others)):
                raise InputError(
                    f"{type(leaf).__name__} objects cannot pass into or out of a module on shares; "
                    "use tensors, alone or in lists, tuples and dicts"
                )
        self.tensors = [_without_autocast(leaf) for leaf in leaves if isinstance(leaf, Tensor)]
        self._leaves = [Tensor if isinstance(leaf, Tensor) else leaf for leaf in leaves]
        self.kind = repr(
            (self._structure, self._leaves, [(x.dtype, x.dim()) for x in self.tensors])
        )

    def filled(self, tensors: Sequence[Tensor]) -> Any:
        """The same with other `tensors`."""
        given = iter(tensors)
        leaves = [next(given) if leaf is Tensor else leaf for leaf in self._leaves]
        return pytree.tree_unflatten(leaves, self._structure)


def _without_autocast(x: Tensor) -> Tensor:
    """Shares have one precision, so the module runs as if autocast were off."""
    is_half = x.dtype in (torch.float16, torch.bfloat16)
    return x.float() if is_half and torch.is_autocast_enabled(x.device.type) else x


class _Function(nn.Module):  # type: ignore[misc]
    """Takes the weights and then the inputs. Returns the outputs and then the changed buffers."""

    def __init__(self, module: nn.Module, names: Sequence[str], arguments: Nest) -> None:
        super().__init__()
        # In a list, its weights are not this one's.
        self._module, self._names, self._arguments = [module], names, arguments
        self.changing: list[str] = []

    def forward(self, *tensors: Tensor) -> list[Tensor]:
        results, buffers = self.call(tensors)
        return [*results.tensors, *(buffers[name].clone() for name in self.changing)]

    def check_constants(self, program: Any) -> None:
        """Refuse a tensor that the code has found elsewhere, since the graph would show it."""
        buffers = {buffer.data_ptr() for buffer in self._module[0].buffers()}
        names = program.graph_signature.inputs_to_lifted_tensor_constants
        for node in program.graph.find_nodes(op="placeholder"):
            is_literal = all(
                it.target is torch.ops.aten.lift_fresh_copy.default for it in node.users
            )
            constant = program.constants.get(names.get(node.name))
            if not (constant is None or is_literal or constant.data_ptr() in buffers):
                raise InputError(
                    f"it uses a tensor of shape {list(constant.shape)} that the parties would see; "
                    "make that an argument or a buffer"
                )

    def call(self, tensors: Sequence[Tensor]) -> tuple[Nest, dict[str, Tensor]]:
        """On copies, which the module may change."""
        [module], weights = self._module, dict(zip(self._names, tensors, strict=False))
        buffers = {name: weights.get(name, own).clone() for name, own in module.named_buffers()}
        inputs, state = [tensor.clone() for tensor in tensors[len(weights) :]], weights | buffers
        results = torch.func.functional_call(module, state, *self._arguments.filled(inputs))
        return Nest(results, (type(None), str)), {name: state[name] for name in buffers}


class Export:
    """A module in its present mode, for arguments of one kind.

    Attributes:
        inputs: The names of the tensors among the arguments.
        sources: For each output by name, the inputs and weights that its gradient reaches.
        results: What the module returns, for the arguments that it was made with.
    """

    def __init__(self, module: nn.Module, weights: Mapping[str, Tensor], arguments: Nest) -> None:
        self.inputs = [f"input/{place}" for place in range(len(arguments.tensors))]
        for name, part in module.named_modules():
            if part.training and hasattr(part, COUNTER) and getattr(part, "momentum", 0) is None:
                raise InputError(f"on shares, {name or 'a batch norm'} needs a momentum")
        function = _Function(module, list(weights), arguments)
        self._weights, names = [x.detach() for x in weights.values()], [*weights, *self.inputs]
        tensors = [x.detach() for x in (*self._weights, *arguments.tensors)]
        with _quietly():
            learns = [isinstance(x, nn.Parameter) for x in weights.values()]
            learns += [x.is_floating_point() for x in arguments.tensors]
            leaves = [x.detach().requires_grad_(it) for x, it in zip(tensors, learns, strict=True)]
            self.results, buffers = function.call(leaves)
            function.changing = list(_changing(module, buffers, weights))
            named = {id(leaf): name for leaf, name in zip(leaves, names, strict=True)}
            self.sources = {
                f"output/{place}": {named[id(it)] for it in _leaves(output) if id(it) in named}
                for place, output in enumerate(self.results.tensors)
            }
            self.results.tensors = [x.new_empty(0) for x in self.results.tensors]
            outputs = [*self.sources, *(f"next/{name}" for name in function.changing)]
            self._guarded, onnx = _export(function, tensors, len(weights), names, outputs)
        self.graph = _native.Graph(onnx)
        self.changes_buffers = bool(function.changing)
        self._shapes = {_shapes(arguments)}

    def fits(self, arguments: Nest) -> bool:
        """Whether the module's code takes the same way for these shapes."""
        if _shapes(arguments) not in self._shapes:
            try:
                with _quietly(), torch.no_grad():
                    self._guarded(*self._weights, *arguments.tensors)
            except (AssertionError, RuntimeError):
                return False
            self._shapes.add(_shapes(arguments))
        return True


def _export(
    function: _Function, tensors: list[Tensor], weights: int, names: list[str], outputs: list[str]
) -> tuple[Any, bytes]:
    # PyTorch takes a size of 1 for granted.
    sizes = [
        {axis: torch.export.Dim.AUTO for axis, size in enumerate(x.shape) if size > 1}
        for x in tensors[weights:]
    ]
    try:
        program = torch.export.export(
            function, tuple(tensors), dynamic_shapes=((*[None] * weights, *sizes),)
        )
        function.check_constants(program)
        guarded = program.module()
        onnx = torch.onnx.export(
            for_training(program),
            input_names=names,
            output_names=outputs,
            opset_version=OPSET,
            custom_translation_table=TRANSLATIONS,
            verbose=False,
        )
    except Exception as error:
        root: BaseException = error
        while root.__cause__ is not None:
            root = root.__cause__
        cause = str(root).strip().partition("\n")[0]
        raise InputError(f"the module cannot be exported: {cause}") from error
    return guarded, onnx.model_proto.SerializeToString()


def _changing(
    module: nn.Module, after: Mapping[str, Tensor], weights: Mapping[str, Tensor]
) -> Iterator[str]:
    """The buffers that a call may change, given what one has made of them."""
    for name, buffer in module.named_buffers():
        owner, _, own_name = name.rpartition(".")
        has_changed = not torch.equal(buffer, after[name])
        if name in weights and (has_changed or module.get_submodule(owner).training):
            yield name
        elif has_changed and own_name != COUNTER:
            raise InputError(f"the buffer {name!r} changes, so it must be in the state dict")


def _leaves(output: Tensor) -> Iterator[Tensor]:
    """Those that its gradient reaches."""
    pending, seen = [output.grad_fn], {None}
    while pending:
        if (node := pending.pop()) in seen:
            continue
        if isinstance(node, torch.autograd.function.BackwardCFunction):
            raise InputError(f"{node.name()} is written in Python, and cannot run on shares")
        seen.add(node)
        pending.extend(earlier for earlier, _ in node.next_functions)
        if hasattr(node, "variable"):
            yield node.variable


def _shapes(arguments: Nest) -> tuple[Any, ...]:
    return tuple(x.shape for x in arguments.tensors)


@contextmanager
def _quietly() -> Iterator[None]:
    """Without the exporter's remarks, and without drawing on the caller's random numbers."""
    logger = logging.getLogger("torch.onnx")
    level = logger.level
    logger.setLevel(logging.ERROR)
    try:
        with (
            warnings.catch_warnings(action="ignore"),
            torch.random.fork_rng(devices=[]),
            torch.inference_mode(False),
            torch.enable_grad(),
            torch._C._DisableAutocast(),
        ):
            yield
    finally:
        logger.setLevel(level)
