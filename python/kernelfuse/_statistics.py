"""The reductions that have names of their own."""

import functools
from collections.abc import Callable
from typing import Any, Protocol

import kernelfuse as kf

from ._arithmetic import astype, where
from ._array import Array, Operand, as_array
from ._combiners import COMBINERS
from ._combining import reduce
from ._components import Components, fold_components
from ._creation import positions_along
from ._dtypes import DType, Rules, bool_
from ._emitting import as_tensor, concrete
from ._errors import TraceError, checks_arguments
from ._math import isnan, sqrt
from ._scalars import split_complex
from ._states import NeedsComponents
from ._trace import current
from ._views import Axes, as_axis, count_elements, ravel, reshape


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


#: From the framework's rules and the type of the elements, gives that of the result.
ResultType = Callable[[Rules, DType], DType]


def own_type(_: Rules, dtype: DType) -> DType:
    return dtype


def _truth(*_: object) -> DType:
    return bool_


def cast_for(result: ResultType, x: Operand, dtype: object) -> Array:
    """A type that is given overrides the rule."""
    x = concrete(x)
    return astype(x, result(current().rules, x.dtype) if dtype is None else dtype)


def _reduction(name: str, combiner: str, result: ResultType) -> _Reduction:
    def function(
        x: Operand,
        axis: Axes | None = None,
        dtype: object = None,
        *,
        keepdims: bool = False,
        initial: Operand | None = None,
    ) -> Array:
        if isinstance(x, Components):
            components = astype(x, bool_) if result is _truth else x
            total: Array = fold_components(
                COMBINERS[combiner],
                "reduce",
                components,
                axis,
                dtype,
                keepdims=keepdims,
                initial=initial,
            )
            return total
        if current().in_body:
            raise NeedsComponents(1)
        x = cast_for(result, x, dtype)
        reduced: Array = reduce(combiner, x, axis, init=initial, keepdims=keepdims)
        return reduced

    function.__name__ = function.__qualname__ = name
    function.__doc__ = f'Combines by "{combiner}", along the axes or else over all elements.'
    return checks_arguments(function)


sum, prod = _reduction("sum", "add", Rules.total), _reduction("prod", "mul", Rules.total)
max, min = _reduction("max", "max", own_type), _reduction("min", "min", own_type)
any, all = _reduction("any", "or", _truth), _reduction("all", "and", _truth)
logsumexp = _reduction("logsumexp", "logaddexp", Rules.inexact)


@checks_arguments
def count_nonzero(x: Operand, axis: Axes | None = None, *, keepdims: bool = False) -> Array:
    return sum(astype(x, bool_), axis, keepdims=keepdims)


@checks_arguments
def mean(
    x: Operand, axis: Axes | None = None, dtype: object = None, *, keepdims: bool = False
) -> Array:
    x = cast_for(Rules.inexact, x, dtype)
    return astype(sum(x, axis, x.dtype.wide, keepdims=keepdims) / count_elements(x, axis), x.dtype)


@checks_arguments
def var(x: Operand, axis: Axes | None = None, *, ddof: Any = 0, keepdims: bool = False) -> Array:
    x = cast_for(Rules.inexact, x, None)
    wide = astype(x, x.dtype.wide)
    squares = functools.reduce(
        kf.add, map(kf.square, split_complex(wide - mean(wide, axis, keepdims=True)))
    )
    freedom = kf.maximum(as_array(count_elements(x, axis)) - ddof, 0)
    return astype(sum(squares, axis, keepdims=keepdims) / freedom, x.dtype.part)


@checks_arguments
def std(x: Operand, axis: Axes | None = None, *, ddof: Any = 0, keepdims: bool = False) -> Array:
    x = cast_for(Rules.inexact, x, None)
    return astype(
        sqrt(var(astype(x, x.dtype.wide), axis, ddof=ddof, keepdims=keepdims)), x.dtype.part
    )


def with_positions(x: Array, axis: int) -> tuple[Array, Array]:
    return x, positions_along(x, axis)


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


@checks_arguments
def argmax(x: Operand, axis: int | None = None, *, keepdims: bool = False) -> Array:
    return _find(kf.greater, as_tensor(x), axis, keepdims)


@checks_arguments
def argmin(x: Operand, axis: int | None = None, *, keepdims: bool = False) -> Array:
    return _find(kf.less, as_tensor(x), axis, keepdims)
