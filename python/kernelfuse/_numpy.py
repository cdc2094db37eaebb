"""Lets NumPy's own functions take traced arrays, by handing them to ours of the same name."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

import kernelfuse as kf

from ._addressing import require_in_range
from ._array import Array, as_array, require_traced
from ._combiners import COMBINERS, Combiner, find_combiner
from ._components import Components, fold_components
from ._dtypes import bool_
from ._emitting import as_tensor
from ._errors import TraceError, checks_arguments
from ._indexing import assign_result, set_item
from ._mapping import lift
from ._rules import NumPyRules
from ._sizes import get_hint
from ._trace import current
from ._views import as_axis, count_elements

_RENAMED = {
    "absolute": "abs",
    "conjugate": "conj",
    "amax": "max",
    "amin": "min",
    "around": "round",
    "cumulative_sum": "cumsum",
    "cumulative_prod": "cumprod",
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
    return kf.take(a, indices, axis, **options)


def take_along_axis(arr: Any, indices: Any, axis: int = -1) -> Any:
    if not current().in_body:
        x = as_tensor(arr)
        require_in_range(indices, x.shape[as_axis(axis, x.ndim)])
    return kf.take_along_axis(arr, indices, axis)


#: These differ from ours of the same name, or have none.
_OWN = {"take": take, "take_along_axis": take_along_axis, "fabs": lift(abs, "fabs", inexact=True)}


def _find(name: str) -> Any:
    if name in _OWN:
        return _OWN[name]
    if (own := _RENAMED.get(name, name)) in kf.__all__:
        return getattr(kf, own)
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
    combining: Any
    if combiner.selects and not accumulates:
        return (kf.max if combiner.name == "max" else kf.min)(x, dtype=dtype, **options)
    if combiner.name in ("add", "mul"):
        functions = (kf.cumsum, kf.cumprod) if accumulates else (kf.sum, kf.prod)
        combining = functions[combiner.name == "mul"]
        return combining(x, dtype=dtype, **options)
    if "initial" in options:
        options["init"] = options.pop("initial")
    combining = kf.scan if accumulates else kf.reduce
    result = combining(combiner.name, kf.asarray(x, bool_ if is_logical else dtype), **options)
    return result if dtype is None else kf.astype(result, dtype)


def _combine_at(ufunc: np.ufunc, x: Any, key: Any, values: Any = None) -> None:
    (combiner, is_logical), target = _find_combiner(ufunc, "at"), require_traced(x)
    values = kf.astype(values, bool_) if is_logical else as_array(values)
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
        return _assign(_fold(ufunc, method, inputs[0], options), out)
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
    np.copy: lambda a, *_, **__: kf.array(a),
}


def call_function(function: Any, arguments: Sequence[Any], options: dict[str, Any]) -> Any:
    if function in _OF_ARRAYS:
        return _OF_ARRAYS[function](*arguments, **options)
    if function is np.where and len(arguments) == 1:
        raise TraceError(f"numpy.where of a condition alone cannot be traced; {_COMPACT}")
    out = options.pop("out", None)
    name = f"{function.__module__}.{function.__name__}".removeprefix("numpy.")
    return _assign(checks_arguments(_find(name))(*arguments, **options), out)
