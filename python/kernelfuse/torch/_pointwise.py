"""Lowers ATen's elementwise ops."""

from collections.abc import Callable
from typing import Any

import torch
from torch.fx import Node

import kernelfuse as kf

from .._ir.dtypes import DType, as_dtype
from .._ops.arithmetic import truncate_divide
from .._tracing.array import Array
from .._tracing.mapping import apply
from .._tracing.operands import as_array
from .._tracing.scalars import cast
from ._nodes import bind, get_dtype
from ._registry import Role, lowers


def _find_common_dtype(node: Node) -> DType:
    numbers: dict[type, Any] = {torch.SymInt: 1, torch.SymFloat: 1.0, torch.SymBool: True}
    values: Any = torch.fx.map_arg(node.args[:2], lambda each: each.meta["val"])
    return as_dtype(torch.result_type(*(numbers.get(type(each), each) for each in values)))


def _widen(x: Array, dtype: DType, *, rounds_numbers: bool) -> Array:
    """As in PyTorch's kernels, 16-bit floats compute in 32, and a number is not rounded first."""
    if x.constant is not None and dtype.kind == "f" and not rounds_numbers:
        return Array((), dtype.wide, constant=x.constant)
    if isinstance(x.constant, int) and dtype.rank == 1 and dtype.holds(x.constant):
        return Array((), dtype, constant=x.constant)
    return cast(x if x.weak and not rounds_numbers else cast(x, dtype), dtype.wide)


def _define(
    names: str,
    function: Callable[..., Any],
    find_dtype: Callable[[Node], DType] | None = get_dtype,
    accepts: Callable[[Node], bool] = lambda _: True,
) -> None:
    """The function takes the op's arguments, with each operand cast to the type that is found."""

    @lowers(names, Role.POINTWISE, accepts)
    def lower(node: Node, *arguments: Any) -> Array:
        kinds = (str(each.type) for each in node.target._schema.arguments)  # type: ignore[union-attr]
        places = [
            at
            for at, (kind, argument) in enumerate(zip(kinds, arguments, strict=True))
            if argument is not None and ("Tensor" in kind or "number" in kind)
        ]
        result, dtype = get_dtype(node), find_dtype(node) if find_dtype else None

        def compute(*elements: Array) -> Array:
            values = list(arguments)
            for at, x in zip(places, elements, strict=True):
                values[at] = _widen(x, dtype, rounds_numbers=result is kf.bool_) if dtype else x
            return cast(as_array(function(*values)), result)

        return apply(compute, [arguments[at] for at in places])


_NAMED_ALIKE = """
    abs ceil copysign cos cosh erf erfc exp exp2 expm1 floor floor_divide fmax fmin fmod hypot log
    log10 log1p log2 logaddexp maximum minimum reciprocal remainder rsqrt sigmoid sin sinh sqrt
    tan tanh trunc bitwise_and bitwise_or bitwise_xor
"""
for _name in _NAMED_ALIKE.split():
    _define(_name, getattr(kf, _name))
for _name in ("acos", "acosh", "asin", "asinh", "atan", "atanh", "atan2"):
    _define(_name, getattr(kf, "arc" + _name[1:]))
for _name in [
    "isnan",
    "isinf",
    "signbit",
    "logical_and",
    "logical_or",
    "logical_xor",
    "logical_not",
]:
    _define(_name, getattr(kf, _name), find_dtype=None)
for _name, _function in {
    "eq": kf.equal,
    "ne": kf.not_equal,
    "lt": kf.less,
    "le": kf.less_equal,
    "gt": kf.greater,
    "ge": kf.greater_equal,
}.items():
    _define(_name, _function, _find_common_dtype)


def _scale(x: Array, alpha: Array) -> Array:
    return x if alpha.constant == 1 else x * alpha


_DIVISIONS = {None: kf.divide, "trunc": truncate_divide, "floor": kf.floor_divide}

_define("add", lambda a, b, alpha: a + _scale(b, alpha))
_define("sub", lambda a, b, alpha: a - _scale(b, alpha))
_define("rsub", lambda a, b, alpha: b - _scale(a, alpha))
_define("mul", kf.multiply)
_define("div true_divide", lambda a, b, mode=None: _DIVISIONS[mode](a, b))
_define("pow", kf.power)
_define("neg", kf.negative)
_define("sign sgn", lambda x: (x > 0).astype(kf.int8) - (x < 0))
_define("round", kf.round)
_define("relu", lambda x: kf.maximum(x, False))
_define("clamp", kf.clip)
_define("clamp_min", kf.clip)
_define("clamp_max", lambda x, bound: kf.clip(x, max=bound))
_define("addcmul", lambda x, a, b, value: x + value * a * b)
_define("addcdiv", lambda x, a, b, value: x + value * (a / b))
_define("lerp", lambda a, b, t: kf.where(abs(t) < 0.5, a + t * (b - a), b - (b - a) * (1 - t)))
_define("bitwise_not", kf.invert)
_define("bitwise_left_shift __lshift__", kf.left_shift)
_define("bitwise_right_shift __rshift__", kf.right_shift)
_define("where.self", kf.where, find_dtype=None)
_define("masked_fill", lambda x, mask, value: kf.where(mask, cast(value, x.dtype), x), None)
_define("fill", lambda _, value: value, find_dtype=None)
_define("copy", lambda _, source, *__: source, find_dtype=None)
_define("clone prims::convert_element_type", lambda x, *_: x, find_dtype=None)
_define(
    "_to_copy",
    lambda x, *_: x,
    find_dtype=None,
    accepts=lambda node: bind(node)["self"].meta["val"].device == node.meta["val"].device,
)
