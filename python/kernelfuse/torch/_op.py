"""`kernelfuse::call`, the one op as which PyTorch sees every program.

Its first argument is the program's text, so a graph that holds it needs nothing else. Exported
programs store that text and this schema.
"""

import functools
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch._functorch.utils import enable_single_level_autograd_function
from torch.autograd import forward_ad

from .._ir.errors import Error
from .._runtime.program import Program
from ._autograd import Job, is_transformed, list_tracked
from ._launch import TORCH, describe, launch

_LIBRARY = torch.library.Library("kernelfuse", "FRAGMENT")
_LIBRARY.define(
    "call(str program, Tensor[] tensors, SymInt[] integers, float[] floats) -> Tensor[]",
    tags=(torch.Tag.flexible_layout, torch.Tag.pt2_compliant_tag),
)
CALL = torch.ops.kernelfuse.call.default
_LEVELS = range(64)


def call(program: Program, operands: Sequence[Any], device: torch.device) -> list[Tensor]:
    """As `launch`, but through PyTorch's dispatcher."""
    # The first tensor tells the device, and one too many is ignored.
    tensors = [x for x in operands if isinstance(x, Tensor)] or [torch.empty(0, device=device)]
    integers = [x for x in operands if isinstance(x, int | torch.SymInt)]
    floats = [x for x in operands if isinstance(x, float)]
    results: list[Tensor] = CALL(program.text, tensors, integers, floats)
    return results


def merge(
    program: Program, tensors: Sequence[Any], integers: Sequence[Any], floats: Sequence[float]
) -> list[Any]:
    """The op's arguments, in the program's order."""
    tensor, integer, number = iter(tensors), iter(integers), iter(floats)
    sources = [
        (number if x.dtype.kind == "f" else integer) if x.is_scalar else tensor
        for x in program.signature.arguments
    ]
    operands = [next(each, None) for each in sources]
    if any(x is None for x in operands) or not tensors:
        raise Error("kernelfuse::call has too few arguments for its program; call the function")
    return operands


def _run(text: str, tensors: list[Tensor], *numbers: Any) -> list[Tensor]:
    program = Program.read(text)
    return launch(program, merge(program, tensors, *numbers), tensors[0].device)


def _infer(text: str, tensors: list[Tensor], *numbers: Any) -> list[Tensor]:
    program = Program.read(text)
    shapes = program.signature.infer_shapes(describe(merge(program, tensors, *numbers)))
    return [
        tensors[0].new_empty(shape, dtype=TORCH.spell(result.dtype))
        for result, shape in zip(program.signature.results, shapes, strict=True)
    ]


def _call_below(is_tracking: bool, *arguments: Any) -> list[Tensor]:
    """Autograd turns both of its modes off for a forward pass, and outer transforms need them."""
    with (
        torch.set_grad_enabled(is_tracking),
        forward_ad._set_fwd_grad_enabled(True),
        torch._C._AutoDispatchBelowAutograd(),
    ):
        return call(*arguments)


def _record(text: str, tensors: list[Tensor], *numbers: Any) -> Sequence[Tensor]:
    """Under `torch.func`, this runs once for each transform that differentiates."""
    if not (list_tracked(tensors) or is_transformed()):
        with torch._C._AutoDispatchBelowAutograd():
            results: list[Tensor] = CALL(text, tensors, *numbers)
        return results
    program = Program.read(text)
    first = functools.partial(_call_below, torch.is_grad_enabled())
    with enable_single_level_autograd_function():
        operands = merge(program, tensors, *numbers)
        return list(Job(program, operands, tensors[0].device, first, call)(operands))


def _map(
    _: Any, dims: Sequence[Any], text: str, tensors: list[Tensor], *numbers: Any
) -> tuple[list[Tensor], list[int]]:
    program = Program.read(text)
    pairs = merge(program, [*zip(tensors, dims[1], strict=True)], *numbers)
    over = tuple(at for at, x in enumerate(pairs) if type(x) is tuple and x[1] is not None)
    operands = [
        x[0].movedim(x[1], 0) if at in over else x[0] if type(x) is tuple else x
        for at, x in enumerate(pairs)
    ]
    results = call(program.map(over), operands, tensors[0].device)
    return results, [0] * len(results)


def _has_level(x: Tensor, level: int) -> bool:
    """A tensor without it is expanded to the size that is asked for."""
    return len({len(torch._remove_batch_dim(x, level, size, 0)) for size in (0, 1)}) == 1


def _map_gradients(text: str, tensors: list[Tensor], *numbers: Any) -> list[Tensor]:
    """Autograd's `is_grads_batched` and `vectorize` have a vmap of their own."""
    level = next(n for n in _LEVELS[::-1] if any(_has_level(x, n) for x in tensors))
    dims = [0 if _has_level(x, level) else None for x in tensors]
    tensors = [
        x if dim is None else torch._remove_batch_dim(x, level, 0, 0)
        for x, dim in zip(tensors, dims, strict=True)
    ]
    results = _map(None, (None, dims), text, tensors, *numbers)[0]
    return [torch._add_batch_dim(y, 0, level) for y in results]


_LIBRARY.impl("call", _map_gradients, "Batched")
_LIBRARY.impl("call", _run, "CompositeExplicitAutograd")
_LIBRARY.impl("call", _record, "Autograd")
torch.library.register_fake(CALL, _infer, lib=_LIBRARY)
torch.library.register_vmap(CALL, _map, lib=_LIBRARY)
