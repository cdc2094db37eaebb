"""Functions that choose one of their operands for each element."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any, TypeVar, overload

from .._frameworks.rules import JaxRules, NumPyRules, Strength
from .._ir.dtypes import bool_
from .._ir.errors import TraceError
from .._ir.trees import flatten, flatten_like, unflatten
from .._tracing.array import Array, Operand
from .._tracing.mapping import apply, elementwise
from .._tracing.scalars import (
    any_complex,
    by_kind,
    cast,
    fits,
    partwise,
    primitive,
    promote,
    require_fit,
    unify,
)
from .._tracing.trace import current


@elementwise
def maximum(a: Array, b: Array, /) -> Array:
    """Returns the larger of `a` and `b` elementwise, or NaN where either is NaN.

    Unlike NumPy's, it rejects complex numbers.

    >>> kf.jit(kf.maximum)(np.array([1.0, 5.0, np.nan]), 3.0)
    array([ 3.,  5., nan])
    """
    return by_kind("maximum", a, b, f="maximumf", i="maxsi", u="maxui", b="ori")


@elementwise
def minimum(a: Array, b: Array, /) -> Array:
    """Returns the smaller of `a` and `b` elementwise, or NaN where either is NaN.

    Unlike NumPy's, it rejects complex numbers.

    >>> kf.jit(kf.minimum)(np.array([1.0, 5.0, np.nan]), 3.0)
    array([ 1.,  3., nan])
    """
    return by_kind("minimum", a, b, f="minimumf", i="minsi", u="minui", b="andi")


@elementwise
def fmax(a: Array, b: Array, /) -> Array:
    """Returns the larger of `a` and `b` elementwise. Where one is NaN, it returns the other.

    Unlike NumPy's, it rejects complex numbers.

    >>> kf.jit(kf.fmax)(np.array([1.0, 5.0, np.nan]), 3.0)
    array([3., 5., 3.])
    """
    return by_kind("fmax", a, b, f="maxnumf", i="maxsi", u="maxui", b="ori")


@elementwise
def fmin(a: Array, b: Array, /) -> Array:
    """Returns the smaller of `a` and `b` elementwise. Where one is NaN, it returns the other.

    Unlike NumPy's, it rejects complex numbers.

    >>> kf.jit(kf.fmin)(np.array([1.0, 5.0, np.nan]), 3.0)
    array([1., 3., 3.])
    """
    return by_kind("fmin", a, b, f="minnumf", i="minsi", u="minui", b="andi")


def _clip(x: Array, *bounds: Array, has_min: bool, has_max: bool) -> Array:
    rules, common = current().rules, promote(x, *bounds)
    steps = [(maximum, -1)] * has_min + [(minimum, 1)] * has_max
    result = cast(x, common.dtype, weak=common.strength is Strength.NUMBER)
    for (limit, side), bound in zip(steps, bounds, strict=True):
        # NumPy passes over a bound that no element can be beyond.
        is_numpy = isinstance(rules, NumPyRules) and x.dtype.rank == 1
        if is_numpy and not fits(bound, x.dtype) and bound.number * side > 0:
            continue
        require_fit(bound, rules.integer if isinstance(rules, JaxRules) else common.dtype)
        limited = limit(result, cast(bound, common.dtype, weak=result.weak))
        # At a bound, PyTorch gives x the whole slope, and not the half of a tie.
        result = where(limited == result, result, limited) if current().recordings else limited
    result.yields = common.strength is Strength.YIELDING
    return result


def clip(x: Operand, min: Operand | None = None, max: Operand | None = None) -> Array:
    """Returns `x` limited to the range from `min` to `max`. A bound of None sets no limit.

    >>> kf.jit(kf.clip)(np.array([-5, 2, 9]), 0, 4)
    array([0, 2, 4])
    """
    function = functools.partial(_clip, has_min=min is not None, has_max=max is not None)
    return apply(function, [x, *(each for each in (min, max) if each is not None)])


@elementwise
def _choose(condition: Array, a: Array, b: Array) -> Array:
    yields = promote(a, b).strength is Strength.YIELDING
    if any_complex(a, b):
        chosen = partwise(lambda p, q: where(condition, p, q), a, b)
    else:
        a, b = unify(a, b)
        chosen = primitive("arith.select", cast(condition, bool_, weak=a.weak), a, b)
    chosen.yields = yields
    return chosen


_State = TypeVar("_State", tuple[Array, ...], dict[Any, Array])


@overload
def where(condition: Operand, a: _State, b: _State) -> _State: ...
@overload
def where(condition: Operand, a: Operand, b: Operand) -> Array: ...
def where(condition: Operand, a: Any, b: Any) -> Any:
    """Returns the element of `a` where `condition` is true, and that of `b` elsewhere.

    In the `combine` function of `kf.scan` or `kf.reduce`, `a` and `b` may be whole states: tuples,
    lists or dicts of the same structure. NumPy's form with one argument is not supported, because
    its shape depends on the data; use `kf.compact`.

    >>> kf.jit(lambda x: kf.where(x > 0, x, 0))(np.array([3, -1, 4]))
    array([3, 0, 4])
    """
    are_trees = all(isinstance(each, tuple | list | dict) for each in (a, b))
    if are_trees and current().in_body and isinstance(condition, Array):
        leaves, structure = flatten(a)
        pairs = zip(leaves, flatten_like(structure, b, "the other choice"), strict=True)
        return unflatten(structure, (_choose(condition, *pair) for pair in pairs))
    chosen = _choose(condition, a, b)
    if isinstance(chosen, Array):
        chosen.is_box = not current().in_body
    return chosen


def select(
    condlist: Sequence[Operand], choicelist: Sequence[Operand], default: Operand = 0
) -> Array:
    """Returns, for each element, the choice whose condition is the first to be true.

    `condlist` and `choicelist` have the same length. Where no condition is true, the result is
    `default`.

    >>> kf.jit(lambda x: kf.select([x < 0, x < 10], [-x, x], 99))(np.array([-3, 5, 20]))
    array([ 3,  5, 99])
    """
    if (count := len(condlist)) != len(choicelist):
        raise TraceError(
            f"there are {count} conditions and {len(choicelist)} choices; give one for each"
        )

    def choose(*elements: Array) -> Array:
        *choices, chosen = unify(*elements[count:])
        for at in reversed(range(count)):
            chosen = where(elements[at], choices[at], chosen)
        return chosen

    return apply(choose, [*condlist, *choicelist, default])
