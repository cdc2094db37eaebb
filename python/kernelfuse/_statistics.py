"""The scans and reductions that have names of their own."""

import builtins
import functools
import math
from collections.abc import Callable
from typing import Any, Protocol

import numpy as np

import kernelfuse as kf

from ._arithmetic import astype, multiply, where
from ._array import Array, Operand, as_array
from ._combiners import FUNCTIONS, NeedsComponents
from ._combining import MAX_UNROLLED, reduce, scan
from ._creation import arange
from ._dtypes import DType, bool_
from ._errors import TraceError
from ._mapping import Components, as_tensor, concrete, from_objects, to_objects
from ._math import isnan, sqrt
from ._scalars import split
from ._sizes import Dim
from ._trace import Trace, current
from ._views import Axes, as_axes, as_axis, ravel, reshape, with_size

_ResultType = Callable[[Trace, DType], DType]


class _Scan(Protocol):
    def __call__(
        self,
        x: Operand,
        axis: int | None = None,
        dtype: object = None,
        *,
        reverse: bool = False,
        exclusive: bool = False,
        init: Operand | None = None,
        heads: Operand | None = None,
    ) -> Array: ...


class _Reduction(Protocol):
    def __call__(
        self,
        x: Operand,
        axis: Axes | None = None,
        dtype: object = None,
        *,
        keepdims: bool = False,
        initial: Operand | None = None,
    ) -> Array: ...


def _total(trace: Trace, dtype: DType) -> DType:
    return trace.rules.total(dtype)


def _running_total(trace: Trace, dtype: DType) -> DType:
    return dtype if trace.rules.scans_keep_width and dtype is not bool_ else _total(trace, dtype)


def _inexact(trace: Trace, dtype: DType) -> DType:
    return trace.rules.inexact(dtype)


def _own(_: Trace, dtype: DType) -> DType:
    return dtype


def _truth(*_: object) -> DType:
    return bool_


def _prepare(x: Operand, dtype: object, result: _ResultType) -> Array:
    x = concrete(x)
    return astype(x, result(current(), x.dtype) if dtype is None else dtype)


def _scan(name: str, result: _ResultType) -> _Scan:
    def function(
        x: Operand, axis: int | None = None, dtype: object = None, **options: Any
    ) -> Array:
        """With no axis, it runs over all elements. The options are those of `scan`."""
        x = _prepare(x, dtype, result)
        if axis is None:
            heads = options.get("heads")
            options["heads"] = None if heads is None else ravel(kf.broadcast_to(heads, x.shape))
        if name == "mul" and x.dtype.kind == "c" and options.get("init") is None:
            options["init"] = 1
        scanned: Array = scan(name, ravel(x) if axis is None else x, axis or 0, **options)
        return scanned

    return function


def _reduction(name: str, result: _ResultType) -> _Reduction:
    def function(
        x: Operand,
        axis: Axes | None = None,
        dtype: object = None,
        *,
        keepdims: bool = False,
        initial: Operand | None = None,
    ) -> Array:
        if isinstance(x, Components):
            pairwise = np.frompyfunc(getattr(kf, FUNCTIONS[name]), 2, 1)
            first = {} if initial is None else {"initial": to_objects(initial)}
            total: Array = from_objects(
                pairwise.reduce(to_objects(x), axis, keepdims=keepdims, **first)
            )
            return total
        if current().in_body:
            raise NeedsComponents(1)
        x = _prepare(x, dtype, result)
        if name == "mul" and x.dtype.kind == "c" and initial is None:
            initial = 1
        reduced: Array = reduce(name, x, axis, init=initial, keepdims=keepdims)
        return reduced

    return function


cumsum, cumprod = _scan("add", _running_total), _scan("mul", _running_total)
cummax, cummin = _scan("max", _own), _scan("min", _own)
logcumsumexp = _scan("logaddexp", _inexact)
sum, prod = _reduction("add", _total), _reduction("mul", _total)
max, min = _reduction("max", _own), _reduction("min", _own)
any, all = _reduction("or", _truth), _reduction("and", _truth)
logsumexp = _reduction("logaddexp", _inexact)


def _count(x: Array, axis: Axes | None) -> Dim:
    return math.prod(x.shape[at] for at in as_axes(axis, x.ndim))


def count_nonzero(x: Operand, axis: Axes | None = None, *, keepdims: bool = False) -> Array:
    return sum(astype(x, bool_), axis, keepdims=keepdims)


def mean(
    x: Operand, axis: Axes | None = None, dtype: object = None, *, keepdims: bool = False
) -> Array:
    x = _prepare(x, dtype, _inexact)
    return astype(sum(x, axis, x.dtype.wide, keepdims=keepdims) / _count(x, axis), x.dtype)


def var(x: Operand, axis: Axes | None = None, *, ddof: Any = 0, keepdims: bool = False) -> Array:
    x = _prepare(x, None, _inexact)
    wide = astype(x, x.dtype.wide)
    squares = functools.reduce(
        kf.add, map(kf.square, split(wide - mean(wide, axis, keepdims=True)))
    )
    freedom = kf.maximum(as_array(_count(x, axis)) - ddof, 0)
    return astype(sum(squares, axis, keepdims=keepdims) / freedom, x.dtype.part)


def std(x: Operand, axis: Axes | None = None, *, ddof: Any = 0, keepdims: bool = False) -> Array:
    x = _prepare(x, None, _inexact)
    return astype(
        sqrt(var(astype(x, x.dtype.wide), axis, ddof=ddof, keepdims=keepdims)), x.dtype.part
    )


def with_positions(x: Array, axis: int) -> tuple[Array, Array]:
    return x, reshape(arange(x.shape[axis]), with_size((1,) * x.ndim, axis, x.shape[axis]))


def keep_best(beats: Callable[[Array, Array], Array], *, last: bool = False) -> Callable[..., Any]:
    """A combiner of (value, position), for which NaN beats all. A tie goes to the first or last."""

    def combine(earlier: tuple[Array, Array], later: tuple[Array, Array]) -> tuple[Array, Array]:
        holder, rival = (later, earlier) if last else (earlier, later)
        wins = beats(rival[0], holder[0]) | (isnan(rival[0]) & ~isnan(holder[0]))
        return where(wins, rival[0], holder[0]), where(wins, rival[1], holder[1])

    return combine


def _find(beats: Callable[[Array, Array], Array], x: Array, axis: int | None, keep: bool) -> Array:
    line = ravel(x) if axis is None else x
    along = as_axis(axis or 0, line.ndim)
    if line.shape[along] == 0:
        raise TraceError("there is no best of no elements; give an axis that is not empty")
    found: Array = reduce(keep_best(beats), with_positions(line, along), along, keepdims=keep)[1]
    return reshape(found, (1,) * x.ndim).copy() if keep and axis is None else found


def argmax(x: Operand, axis: int | None = None, *, keepdims: bool = False) -> Array:
    return _find(kf.greater, as_tensor(x), axis, keepdims)


def argmin(x: Operand, axis: int | None = None, *, keepdims: bool = False) -> Array:
    return _find(kf.less, as_tensor(x), axis, keepdims)


def matmul(a: Operand, b: Operand) -> Array:
    """For small matrices: in a combiner, or with at most 32 terms in each sum."""
    if current().in_body:
        if not builtins.all(isinstance(each, np.ndarray) for each in (a, b)):
            raise NeedsComponents(2)
        product: Array = from_objects(to_objects(a) @ to_objects(b))
        return product
    a, b = as_tensor(a), as_tensor(b)
    inner = b.shape[-2:][:1]
    if not a.ndim or a.shape[-1:] != inner or int(inner[0]) > MAX_UNROLLED:
        raise TraceError(
            f"{a.shape} @ {b.shape} needs equal inner sizes of at most {MAX_UNROLLED}; leave "
            "larger products to the framework, outside this function"
        )
    terms = (
        multiply(a, b) if b.ndim == 1 else a[..., None] * (b if a.ndim == 1 else b[..., None, :, :])
    )
    return sum(terms, -1 if b.ndim == 1 else -2, terms.dtype)
