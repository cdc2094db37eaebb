"""The ops that are first rewritten into those that have lowerings."""

import contextlib
import functools
from collections.abc import Callable
from typing import Any

import torch
from torch._decomp import decomposition_table
from torch._ops import OpOverload
from torch.fx.experimental.proxy_tensor import disable_proxy_modes_tracing
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map

from ._approximations import decomposing
from ._corrections import CORRECTIONS
from ._nodes import find_order, lay_out
from ._products import BIASES
from ._registry import LOWERINGS, find_overloads, is_plain

#: Each of these `_foreach_` ops is the op of that name on each member of its lists.
FOREACH = """
    abs acos add addcdiv addcmul asin atan ceil clamp_max clamp_min copy cos cosh div erf erfc exp
    expm1 floor frac lerp log log10 log1p log2 max maximum minimum mul neg norm pow reciprocal round
    rsqrt sigmoid sign sin sinh sqrt sub tan tanh trunc zero
"""


def _raise_bools(base: Any, exponent: Any) -> Any:
    """PyTorch traces a bool to the power of a bool as int64, but runs it as bool."""
    if isinstance(exponent, bool) and isinstance(base, torch.Tensor) and base.dtype == torch.bool:
        return base | (not exponent)
    return NotImplemented


def _power(base: Any, exponent: Any) -> Any:
    raised = _raise_bools(base, exponent)
    return torch.pow(base, exponent) if raised is NotImplemented else raised


_MEMBER_FUNCTIONS: dict[str, Callable[..., torch.Tensor]] = {
    "maximum": torch.clamp_min,
    "minimum": torch.clamp_max,
    "norm": lambda x, ord=2, dtype=None: torch.linalg.vector_norm(x, ord, dtype=dtype),
    "pow": _power,
    "copy": torch.ops.aten.copy,
    "zero": torch.zeros_like,
}


def _for_each(name: str, *arguments: Any, **options: Any) -> Any:
    function = _MEMBER_FUNCTIONS.get(name) or getattr(torch, name)
    count = len(next(each for each in arguments if isinstance(each, list | tuple)))
    if name in ("addcmul", "addcdiv") and len(arguments) == 4:
        if isinstance(value := arguments[3], torch.Tensor):
            return NotImplemented
        arguments, options = arguments[:3], {"value": value}

    def pick(value: Any, at: int) -> Any:
        return value[at] if isinstance(value, list | tuple) else value

    return [
        function(
            *(pick(each, at) for each in arguments), **{k: pick(v, at) for k, v in options.items()}
        )
        for at in range(count)
    ]


class _Rehearsal(TorchDispatchMode):
    """Runs a decomposition on tensors with no data, and stops at an op that would not fuse."""

    #: Some come back to themselves for ever. A RecursionError could leave this mode switched on.
    _levels_left = 16

    def __torch_dispatch__(self, op: Any, _: Any, arguments: Any = (), options: Any = None) -> Any:
        options = options or {}
        if op in LOWERINGS or op.namespace == "prim":
            results = op(*arguments, **options)
        else:
            # Tracing opens up a composite op before it asks the table.
            if not self._levels_left:
                raise NotImplementedError(op)
            inner = _Rehearsal()  # type: ignore[no-untyped-call]
            inner._levels_left = self._levels_left - 1
            with inner:
                results = op.decompose(*arguments, **options)
                if results is NotImplemented and op in get_table():
                    results = get_table()[op](*arguments, **options)
        tensors = [x for x in tree_leaves((arguments, results)) if isinstance(x, torch.Tensor)]
        if results is NotImplemented or not all(is_plain(x, x.device) for x in tensors):
            raise NotImplementedError(op)
        return results


def _describe(value: Any) -> Any:
    """What decides which ops a decomposition is made of, as a rule."""
    if isinstance(value, torch.Tensor):
        return value.dtype, value.device, value.ndim
    return value if isinstance(value, bool | str | torch.dtype) else type(value)


def _where_it_fuses(op: OpOverload, decomposition: Callable[..., Any]) -> Callable[..., Any]:
    """One kernel of PyTorch's is better than its parts, unless all of those fuse."""
    verdicts: dict[Any, bool] = {}

    def decompose(*arguments: Any, **options: Any) -> Any:
        tensors = [x for x in tree_leaves(arguments) if isinstance(x, torch.Tensor)]
        if not all(is_plain(x, x.device) for x in tensors):
            return NotImplemented
        key = tuple(map(_describe, tree_leaves((arguments, options))))
        if key not in verdicts:
            # A decomposition may come back to its own op.
            verdicts[key] = False
            with contextlib.suppress(Exception), disable_proxy_modes_tracing(), _Rehearsal():  # type: ignore[no-untyped-call]
                # Some change the lists that they are given.
                copies, named = tree_map(lambda each: each, (arguments, options))
                verdicts[key] = decomposition(*copies, **named) is not NotImplemented
        if not verdicts[key]:
            return NotImplemented
        wanted: Any = None
        if not op.is_view and any(find_order(x) != list(range(x.ndim)) for x in tensors):
            with disable_proxy_modes_tracing():
                wanted = op(*arguments, **options)
        with decomposing(op):
            results = decomposition(*arguments, **options)
        if wanted is None:
            return results
        if isinstance(results, list | tuple):
            return type(wanted)(map(lay_out, results, wanted))
        return results if results is NotImplemented else lay_out(results, wanted)

    return decompose


@functools.cache
def get_rewrites() -> dict[Any, Callable[..., Any]]:
    """Each may end in ops that have no lowering."""
    table: dict[Any, Callable[..., Any]] = {
        op: decomposition
        for op, decomposition in decomposition_table.items()
        if isinstance(op, OpOverload) and op not in LOWERINGS and not op._opname.endswith("_")
    }
    for name, correction in CORRECTIONS.items():
        for op in find_overloads(name):
            table[op] = functools.partial(correction, table[op])
    return table


@functools.cache
def get_table() -> dict[Any, Callable[..., Any]]:
    table = {op: _where_it_fuses(op, rewrite) for op, rewrite in get_rewrites().items()}
    # PyTorch keeps a detached value for the backward pass, where it would compute an alias again.
    table[torch.ops.aten.detach.default] = torch.ops.aten.alias.default
    table[torch.ops.aten.pow.Tensor_Scalar] = _raise_bools
    table |= BIASES
    for name in FOREACH.split():
        overloads = find_overloads("_foreach_" + name)
        table |= dict.fromkeys(overloads, functools.partial(_for_each, name))
    return table
