"""Lets NumPy's own functions take traced arrays, by handing them to ours of the same name."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from .._frameworks.rules import NumPyRules
from .._ir.dtypes import bool_
from .._ir.errors import TraceError, checks_arguments
from .._ir.operators import ops as table
from .._ir.sizes import Number, get_hint
from .._tracing.array import Array
from .._tracing.components import Components, fold_components
from .._tracing.emitting import as_tensor, concrete
from .._tracing.mapping import lift
from .._tracing.operands import as_array, require_traced
from .._tracing.scalars import result_type
from .._tracing.trace import current
from . import addressing, casts, combining, creation, reductions, rounding, selection, views
from .addressing import require_in_range
from .combiners import COMBINERS, Combiner, find_combiner
from .cumulative import cumprod, cumsum
from .updates import assign_result, set_item
from .views import as_axis, count_elements

_RENAMED = {
    "absolute": "abs",
    "conjugate": "conj",
    "amax": "max",
    "amin": "min",
    "around": "round",
}


_SORT = "sorting is out of scope: sort with the framework, and pass the order in as indices"
_COMPACT = "use kernelfuse.compact, which keeps the length and gives the count"
_COUNT = 'use kernelfuse.scatter(kernelfuse.zeros(bins, "int64"), indices, 1, combine="add")'
_PRODUCT = "use @ for small matrices, or multiply and sum"
#: What to use for some of the functions that have no counterpart.
_INSTEAD = {
    **dict.fromkeys(["sort", "argsort", "lexsort", "partition", "argpartition", "unique"], _SORT),
    **dict.fromkeys(["nonzero", "flatnonzero", "argwhere", "compress", "extract"], _COMPACT),
    **dict.fromkeys(["bincount", "histogram"], _COUNT),
    **dict.fromkeys(["dot", "einsum", "inner", "outer", "tensordot"], _PRODUCT),
    **dict.fromkeys(["convolve", "correlate"], "pad, and add up slices times their weights"),
    **dict.fromkeys(["repeat", "tile"], "use broadcast_to and reshape"),
    **dict.fromkeys(["searchsorted", "digitize"], "count with (x[..., None] >= edges).sum(-1)"),
    "choose": "use kernelfuse.select, or kernelfuse.stack and an index",
    "put": "write x[indices] = values",
}


def is_native() -> bool:
    """Whether traced arrays stand for NumPy's, or for those of a library with its rules."""
    return isinstance(current().rules, NumPyRules)


def take(a: Any, indices: Any, axis: int | None = None, **options: Any) -> Any:
    """With no fill, an index out of range is an error, as in NumPy."""
    if not options and not current().in_body:
        x = as_tensor(a)
        require_in_range(indices, x.size if axis is None else x.shape[as_axis(axis, x.ndim)])
    return addressing.take(a, indices, axis, **options)


def take_along_axis(arr: Any, indices: Any, axis: int = -1) -> Any:
    if not current().in_body:
        x = as_tensor(arr)
        require_in_range(indices, x.shape[as_axis(axis, x.ndim)])
    return addressing.take_along_axis(arr, indices, axis)


def stack(arrays: Sequence[Any], axis: int = 0) -> Array:
    """Each number is made an array first, and so has its own type."""
    is_plain = is_native() and not current().in_body
    return views.stack([concrete(each) for each in arrays] if is_plain else arrays, axis)


def clip(a: Any, *bounds: Any, **named: Any) -> Array:
    is_number = isinstance(a, Number | int | float) and not current().in_body
    named = {name.removeprefix("a_"): bound for name, bound in named.items()}
    return selection.clip(concrete(a) if is_number else a, *bounds, **named)


def _reciprocal(x: Array) -> Array:
    if x.dtype.rank > 1 or not is_native():
        return 1 / x
    # NumPy casts 1.0 / x, and x86 makes an infinity the lowest of its integers.
    at_zero = x.dtype.lowest if x.dtype.bits >= 32 else 0
    return selection.where(x == 0, at_zero, selection.where(abs(x) == 1, x, 0))


def _along_axis(function: Callable[..., Array]) -> Callable[..., Array]:
    def cumulative(x: Array, *, axis: int | None = None, dtype: object = None) -> Array:
        if axis is None and x.ndim > 1:
            raise TraceError(f"an array of shape {x.shape} has several axes; give axis=")
        return function(x, axis, dtype)

    return cumulative


#: These differ from ours of the same name, or have none.
_OWN: dict[str, Callable[..., Any]] = {
    "take": take,
    "take_along_axis": take_along_axis,
    "stack": stack,
    "clip": clip,
    "round": lambda a, decimals=0: np.rint(a) if a.dtype is bool_ else rounding.round(a, decimals),
    "fabs": lift(abs, "fabs", inexact=True),
    "reciprocal": lift(_reciprocal, "reciprocal", inexact=True),
    "angle": lambda z: np.arctan2(z.imag if z.dtype.kind == "c" else 0, z.real),
    "cumulative_sum": _along_axis(cumsum),
    "cumulative_prod": _along_axis(cumprod),
}
#: Ours make any integer a float of the default type, and NumPy's the narrowest that holds it.
_INEXACT = """
    exp exp2 expm1 log log2 log10 log1p sqrt cbrt rint sin cos tan sinh cosh tanh arcsin arccos
    arctan arcsinh arccosh arctanh arctan2 copysign hypot logaddexp
"""
#: They give an array even if it has no dimensions.
_OF_BOXES = ("roll", "isin", "select", "pad")
_FOLDS = ("sum", "prod", "mean", "cumsum", "cumprod")


def _find(name: str) -> Any:
    if name in _OWN:
        return _OWN[name]
    if (own := _RENAMED.get(name, name)) in table.public:
        return (
            lift(getattr(table, own), own, inexact=True)
            if own in _INEXACT.split()
            else getattr(table, own)
        )
    remedy = _INSTEAD.get(name, "write it with kernelfuse's functions")
    raise TraceError(f"numpy.{name} cannot be traced; {remedy}")


def _assign(result: Any, out: Any) -> Any:
    if isinstance(out, tuple):
        return tuple(map(_assign, result, out)) if len(out) > 1 else _assign(result, out[0])
    if out is None:
        return result
    if isinstance(out, Components):
        out[...] = result
    else:
        assign_result(require_traced(out), result)
    return out


def _fold_into(fold: Callable[..., Any], x: Any, out: Any, options: dict[str, Any]) -> Any:
    """With `out`, NumPy works in a type that holds that of `out` too, and then casts freely."""
    if not isinstance(out, Array):
        return _assign(fold(**options), out)
    if options.get("dtype") is None:
        options["dtype"] = result_type(x, out)
    if (result := fold(**options)).shape != out.shape:
        raise TraceError(f"out has the shape {out.shape}; give one of {result.shape}")
    require_traced(out).assign(result)
    return out


def _find_combiner(ufunc: np.ufunc, method: str) -> tuple[Combiner, bool]:
    """Also whether it works on the truth of its operands."""
    name = ufunc.__name__
    if name.startswith("logical_"):
        return COMBINERS[name.removeprefix("logical_")], True
    if combiner := find_combiner(ufunc):
        return combiner, False
    if method == "at":
        remedy = "use add, multiply, maximum, minimum or a bitwise function"
    else:
        remedy = "give an associative function to kernelfuse.scan or kernelfuse.reduce"
    raise TraceError(f"numpy.{name}.{method} cannot be traced; {remedy}")


def _fold(ufunc: np.ufunc, method: str, x: Any, options: dict[str, Any]) -> Any:
    """`reduce` or `accumulate`."""
    options, dtype = {"axis": 0} | options, options.get("dtype")
    options.pop("dtype", None)
    if isinstance(x, Components):
        return fold_components(_find(ufunc.__name__), method, x, dtype=dtype, **options)
    (combiner, is_logical), accumulates = _find_combiner(ufunc, method), method == "accumulate"
    fold: Any
    if combiner.selects and not accumulates:
        return (reductions.max if combiner.name == "max" else reductions.min)(
            x, dtype=dtype, **options
        )
    if combiner.name in ("add", "mul"):
        functions = (cumsum, cumprod) if accumulates else (reductions.sum, reductions.prod)
        fold = functions[combiner.name == "mul"]
        return fold(x, dtype=dtype, **options)
    if "initial" in options:
        options["init"] = options.pop("initial")
    fold = combining.scan if accumulates else combining.reduce
    result = fold(combiner.name, creation.asarray(x, bool_ if is_logical else dtype), **options)
    return result if dtype is None else casts.astype(result, dtype)


def _combine_at(ufunc: np.ufunc, x: Any, key: Any, values: Any = None) -> None:
    (combiner, is_logical), target = _find_combiner(ufunc, "at"), require_traced(x)
    values = casts.astype(values, bool_) if is_logical else as_array(values)
    if values.dtype.rank > target.dtype.rank or (is_logical and target.dtype is not bool_):
        raise TraceError(
            f"numpy.{ufunc.__name__}.at cannot put {values.dtype} into {target.dtype}; cast "
            "one first"
        )
    set_item(target, key, values, combiner)


def call_ufunc(ufunc: np.ufunc, method: str, inputs: Sequence[Any], options: dict[str, Any]) -> Any:
    function, out = _find(ufunc.__name__), options.pop("out", None)
    # An array's own methods pass this default on.
    if options.get("where") is True:
        del options["where"]
    folds = method in ("accumulate", "reduce") and ufunc.nin == 2
    unknown = options.keys() - ({"axis", "dtype", "keepdims", "initial"} if folds else set())
    asked = f"numpy.{ufunc.__name__}{'' if method == '__call__' else '.' + method}"
    if unknown:
        remedies = {"where": "choose with kernelfuse.where", "dtype": "cast with .astype"}
        option = min(unknown)
        raise TraceError(
            f"{asked}({option}=) cannot be traced; {remedies.get(option, 'leave it out')}"
        )
    if method == "__call__":
        return _assign(function(*inputs), out)
    if folds:
        return _fold_into(
            lambda **named: _fold(ufunc, method, inputs[0], named),
            inputs[0],
            out and out[0],
            options,
        )
    if method == "at" and ufunc.nin == 2:
        return _combine_at(ufunc, *inputs)
    remedy = "use a scan with heads=" if method == "reduceat" else "index and broadcast instead"
    raise TraceError(f"{asked} cannot be traced; {remedy}")


#: These are attributes and methods here.
_OF_ARRAYS: dict[object, Callable[..., Any]] = {
    np.shape: lambda a: a.shape,
    np.ndim: lambda a: a.ndim,
    np.size: count_elements,
    np.result_type: lambda *xs: np.result_type(
        *(x.dtype if isinstance(x, Array) else get_hint(x) for x in xs)
    ),
    np.iscomplexobj: lambda a: a.dtype.kind == "c",
    np.isrealobj: lambda a: a.dtype.kind != "c",
    # The order of elements in memory is the compiler's to choose.
    np.copy: lambda a, *_, **__: creation.array(a),
}


def call_function(function: Any, arguments: Sequence[Any], options: dict[str, Any]) -> Any:
    if function in _OF_ARRAYS:
        return _OF_ARRAYS[function](*arguments, **options)
    if function is np.where and len(arguments) == 1:
        raise TraceError(f"numpy.where of a condition alone cannot be traced; {_COMPACT}")
    out = options.pop("out", None)
    name = f"{function.__module__}.{function.__name__}".removeprefix("numpy.")
    call = functools.partial(checks_arguments(_find(name)), *arguments)
    if name in _FOLDS and 0 < len(arguments) < 3:
        return _fold_into(call, arguments[0], out, options)
    result = call(**options)
    if name in _OF_BOXES and isinstance(result, Array) and not current().in_body:
        result.is_box = True
    return _assign(result, out)
