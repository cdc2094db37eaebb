"""The reductions that have names of their own."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from .._frameworks.rules import Rules
from .._ir.dtypes import DType, bool_
from .._ir.errors import TraceError
from .._tracing.array import Array, Operand
from .._tracing.components import Components, fold_components
from .._tracing.emitting import as_tensor, concrete
from .._tracing.trace import current
from .casts import astype
from .combiners import COMBINERS
from .combining import reduce
from .creation import positions_along
from .logic import greater, less
from .math import isnan
from .selection import where
from .states import refuse_number
from .updates import convert
from .views import Axes, as_axis, count_elements, ravel, reshape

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


def _reduce(
    name: str,
    combiner: str,
    result: ResultType,
    x: Operand,
    axis: Axes | None,
    dtype: object,
    keepdims: bool,
    initial: Operand | None,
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


def sum(
    x: Operand,
    axis: Axes | None = None,
    dtype: object = None,
    *,
    keepdims: bool = False,
    initial: Operand | None = None,
) -> Array:
    """Returns the sum over `axis`, or by default over all elements.

    Args:
        x: The array.
        axis: An axis, a tuple of axes, or None for all.
        dtype: The type of the result, to which `x` is converted first. By default it is the type
            that the caller's library would choose. 16-bit floats accumulate in 32 bits.
        keepdims: Whether the reduced axes stay in the result, with size 1.
        initial: A value that counts as one more element.

    Example:
        >>> kf.jit(lambda x: kf.sum(x, axis=1))(np.array([[1, 2], [3, 4]]))
        array([3, 7])
    """
    return _reduce("sum", "add", ask("sum"), x, axis, dtype, keepdims, initial)


def prod(
    x: Operand,
    axis: Axes | None = None,
    dtype: object = None,
    *,
    keepdims: bool = False,
    initial: Operand | None = None,
) -> Array:
    """Returns the product over `axis`, or by default over all elements.

    The arguments are those of `kf.sum`.

    >>> kf.jit(lambda x: kf.prod(x, axis=1))(np.array([[1, 2], [3, 4]]))
    array([ 2, 12])
    """
    return _reduce("prod", "mul", ask("prod"), x, axis, dtype, keepdims, initial)


def max(
    x: Operand,
    axis: Axes | None = None,
    dtype: object = None,
    *,
    keepdims: bool = False,
    initial: Operand | None = None,
) -> Array:
    """Returns the largest element over `axis`, or by default over all. A NaN makes the result NaN.

    The arguments are those of `kf.sum`. An empty axis needs `initial`. Unlike NumPy's, it rejects
    complex numbers.

    >>> kf.jit(lambda x: kf.max(x, axis=1))(np.array([[1, 5], [4, 3]]))
    array([5, 4])
    """
    return _reduce("max", "max", own_type, x, axis, dtype, keepdims, initial)


def min(
    x: Operand,
    axis: Axes | None = None,
    dtype: object = None,
    *,
    keepdims: bool = False,
    initial: Operand | None = None,
) -> Array:
    """Returns the smallest element over `axis`, or by default over all. A NaN makes the result NaN.

    The arguments are those of `kf.sum`. An empty axis needs `initial`. Unlike NumPy's, it rejects
    complex numbers.

    >>> kf.jit(lambda x: kf.min(x, axis=1))(np.array([[1, 5], [4, 3]]))
    array([1, 3])
    """
    return _reduce("min", "min", own_type, x, axis, dtype, keepdims, initial)


def any(
    x: Operand,
    axis: Axes | None = None,
    dtype: object = None,
    *,
    keepdims: bool = False,
    initial: Operand | None = None,
) -> Array:
    """Returns whether any element is nonzero over `axis`, or by default over all elements.

    The arguments are those of `kf.sum`.

    >>> kf.jit(lambda x: kf.any(x, axis=1))(np.array([[0, 0], [0, 3]]))
    array([False,  True])
    """
    return _reduce("any", "or", _truth, x, axis, dtype, keepdims, initial)


def all(
    x: Operand,
    axis: Axes | None = None,
    dtype: object = None,
    *,
    keepdims: bool = False,
    initial: Operand | None = None,
) -> Array:
    """Returns whether every element is nonzero over `axis`, or by default over all elements.

    The arguments are those of `kf.sum`.

    >>> kf.jit(lambda x: kf.all(x, axis=1))(np.array([[1, 2], [0, 3]]))
    array([ True, False])
    """
    return _reduce("all", "and", _truth, x, axis, dtype, keepdims, initial)


def logsumexp(
    x: Operand,
    axis: Axes | None = None,
    dtype: object = None,
    *,
    keepdims: bool = False,
    initial: Operand | None = None,
) -> Array:
    """Returns `log(sum(exp(x)))` over `axis`, even where the exponentials would overflow.

    The arguments are those of `kf.sum`. Integers are converted to floats.

    >>> np.exp(kf.jit(lambda x: kf.logsumexp(x, axis=1))(np.log([[1, 2], [3, 4]])))
    array([3., 7.])
    """
    return _reduce("logsumexp", "logaddexp", Rules.inexact, x, axis, dtype, keepdims, initial)


def count_nonzero(x: Operand, axis: Axes | None = None, *, keepdims: bool = False) -> Array:
    """Returns the number of nonzero elements over `axis`, or by default over all elements.

    >>> kf.jit(lambda x: kf.count_nonzero(x, axis=1))(np.array([[1, 2], [0, 3]]))
    array([2, 1])
    """
    return sum(astype(x, bool_), axis, keepdims=keepdims)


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


def argmax(x: Operand, axis: int | None = None, *, keepdims: bool = False) -> Array:
    """Returns the index of the largest element along `axis`, or by default in the flattened array.

    Of equal elements it chooses the first. If there is a NaN, it chooses the first NaN. Unlike
    NumPy's, it rejects complex numbers.

    >>> kf.jit(lambda x: kf.argmax(x, axis=1))(np.array([[1, 5, 5], [4, 3, 2]]))
    array([1, 0])
    """
    return _find(greater, as_tensor(x), axis, keepdims)


def argmin(x: Operand, axis: int | None = None, *, keepdims: bool = False) -> Array:
    """Returns the index of the smallest element along `axis`, or by default in the flattened array.

    Of equal elements it chooses the first. If there is a NaN, it chooses the first NaN. Unlike
    NumPy's, it rejects complex numbers.

    >>> kf.jit(lambda x: kf.argmin(x, axis=1))(np.array([[1, 5, 1], [4, 3, 2]]))
    array([0, 2])
    """
    return _find(less, as_tensor(x), axis, keepdims)
