"""The reductions that have names of their own."""

import builtins
import functools
import math
from collections.abc import Callable
from typing import Any, Protocol

import numpy as np

from .._frameworks.rules import JaxRules, Rules, TorchRules
from .._ir.dtypes import DType, bool_, float64
from .._ir.errors import TraceError, checks_arguments
from .._ir.sizes import get_hint
from .._tracing.array import Array, Operand
from .._tracing.components import Components, fold_components
from .._tracing.emitting import as_tensor, concrete
from .._tracing.mapping import apply
from .._tracing.scalars import join_complex, split_complex
from .._tracing.trace import current
from .arithmetic import add, astype, clip, divide, greater, less, maximum, where
from .combiners import COMBINERS
from .combining import reduce
from .creation import positions_along
from .math import isfinite, isnan, sqrt, square
from .states import refuse_number
from .updates import convert
from .views import Axes, as_axes, as_axis, count_elements, ravel, reshape, squeeze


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


def ask(method: str) -> ResultType:
    return lambda rules, dtype: rules.reduce(method, dtype)


def _truth(rules: Rules, dtype: DType) -> DType:
    return rules.reduce("any", dtype) if dtype.rank < 2 else bool_


def cast_for(result: ResultType, x: Operand, dtype: object) -> Array:
    """A type that is given overrides the rule."""
    x = concrete(x)
    return astype(x, result(current().rules, x.dtype) if dtype is None else dtype)


def _require_elements(name: str, x: Array, axis: Axes | None) -> None:
    if count_elements(x, axis) == 0:
        raise TraceError(
            f"there is no {name} of no elements; give initial=, or an axis that is not empty"
        )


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
            raise refuse_number()
        x = concrete(x)
        if result is _truth:
            truth = reduce(combiner, astype(x, bool_), axis, init=initial, keepdims=keepdims)
            return astype(truth, _truth(current().rules, x.dtype) if dtype is None else dtype)
        if COMBINERS[combiner].selects and initial is None:
            _require_elements(name, x, axis)
        x = cast_for(result, x, dtype)
        initial = None if initial is None else convert(initial, x.dtype)
        reduced: Array = reduce(combiner, x, axis, init=initial, keepdims=keepdims)
        return reduced

    function.__name__ = function.__qualname__ = name
    function.__doc__ = f'Combines by "{combiner}", along the axes or else over all elements.'
    return checks_arguments(function)


sum, prod = _reduction("sum", "add", ask("sum")), _reduction("prod", "mul", ask("prod"))
max, min = _reduction("max", "max", own_type), _reduction("min", "min", own_type)
any, all = _reduction("any", "or", _truth), _reduction("all", "and", _truth)
logsumexp = _reduction("logsumexp", "logaddexp", Rules.inexact)


@checks_arguments
def count_nonzero(x: Operand, axis: Axes | None = None, *, keepdims: bool = False) -> Array:
    return sum(astype(x, bool_), axis, keepdims=keepdims)


def _divide(total: Array, count: Any) -> Array:
    """Any count will do, and any type, even one that the library lacks."""
    return apply(divide, [total, count])


@checks_arguments
def mean(
    x: Operand, axis: Axes | None = None, dtype: object = None, *, keepdims: bool = False
) -> Array:
    x = cast_for(Rules.inexact, x, dtype)
    return astype(
        _divide(sum(x, axis, x.dtype.wide, keepdims=keepdims), count_elements(x, axis)), x.dtype
    )


def _guess_mean(x: Array, axis: Axes | None, innermost: int) -> Array | None:
    """For lines that cannot stay on chip, a guess reads only their start. The mean of a 32nd of
    some values is within 6 standard deviations of the mean of all."""
    axes = as_axes(axis, x.ndim)
    if not axes or x.dtype.kind == "c":
        return None
    # Lines that lie across memory share a tile, and a batch is usually split among few.
    most = 2**11 if innermost % x.ndim not in axes else 2**15 if 0 in axes else 2**18
    if count_elements(x, axis) < most:
        return None
    first = builtins.min(axes)
    start = x[(slice(None),) * first + (slice((x.shape[first] + 31) // 32),)]
    # Digits below those of the values would round all differences in one direction.
    size = max(abs(start), axis, keepdims=True)
    guess = (mean(start, axis, keepdims=True) + size) - size
    return where(isfinite(guess), guess, 0)


def find_moments(
    x: Array, axis: Axes | None, ddof: Any, keepdims: bool, *, in_double: bool, innermost: int = -1
) -> tuple[Array, Array]:
    """The variance, unrounded, and the mean. The second pass also finds the error of the first.

    `innermost` is the dimension along which memory is contiguous.
    """
    x, count = astype(x, x.dtype.wide), count_elements(x, axis)
    guess = _guess_mean(x, axis, innermost)
    rough = mean(x, axis, keepdims=True) if guess is None else guess
    wide = float64 if in_double else x.dtype.part
    # Squares around a guess may sum to 33 times as much, which must not overflow.
    shrink = 1 if guess is None or wide is float64 else 0.125
    spreads, errors = [], []
    for part in split_complex(x - rough):
        total = sum(part, axis, keepdims=True)
        # An infinity that the guess missed shows only here.
        counts = isfinite(total) | (guess is not None)
        errors.append(where(counts, _divide(total, count), 0))
        squares = sum(square(astype(part, wide) * shrink), axis, keepdims=True)
        excess = astype(errors[-1], wide) * shrink**2 * astype(total, wide)
        corrects = isfinite(excess) | ~isfinite(errors[-1])
        spreads.append(where(corrects, clip(squares - excess, 0), squares))
    freedom = count - (ddof.item() if isinstance(get_hint(ddof), np.generic) else ddof)
    freedom = maximum(freedom, 0) if isinstance(freedom, Array) else builtins.max(freedom, 0)
    if isinstance(current().rules, JaxRules) and not isinstance(freedom, Array) and freedom == 0:
        freedom = math.nan
    spread = _divide(functools.reduce(add, spreads), freedom) / shrink**2
    centre = rough + (join_complex(*errors) if len(errors) > 1 else errors[0])
    axes = () if keepdims else as_axes(axis, x.ndim)
    return squeeze(spread, axes).snapshot(), squeeze(centre, axes).snapshot()


def _find_variance(x: Array, axis: Axes | None, ddof: Any, keepdims: bool) -> Array:
    """PyTorch squares in 64 bits, so that nothing leaves the range before the root is taken."""
    in_double = isinstance(current().rules, TorchRules)
    return find_moments(x, axis, ddof, keepdims, in_double=in_double)[0]


@checks_arguments
def var(x: Operand, axis: Axes | None = None, *, ddof: Any = 0, keepdims: bool = False) -> Array:
    x = cast_for(Rules.inexact, x, None)
    return astype(_find_variance(x, axis, ddof, keepdims), x.dtype.part)


@checks_arguments
def std(x: Operand, axis: Axes | None = None, *, ddof: Any = 0, keepdims: bool = False) -> Array:
    x = cast_for(Rules.inexact, x, None)
    variance = _find_variance(x, axis, ddof, keepdims)
    # As in PyTorch, equal values have the slope 0.
    return astype(where(variance == 0, 0, sqrt(variance)), x.dtype.part)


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
    found: Array = reduce(
        keep_best(beats),
        with_positions(line, along),
        along,
        keepdims=keep,
        state_ndim=(0, 0),
        associative=True,
    )[1]
    return reshape(found, (1,) * x.ndim).snapshot() if keep and axis is None else found


@checks_arguments
def argmax(x: Operand, axis: int | None = None, *, keepdims: bool = False) -> Array:
    return _find(greater, as_tensor(x), axis, keepdims)


@checks_arguments
def argmin(x: Operand, axis: int | None = None, *, keepdims: bool = False) -> Array:
    return _find(less, as_tensor(x), axis, keepdims)
