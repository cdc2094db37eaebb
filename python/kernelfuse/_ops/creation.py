"""Arrays that are made from sizes alone."""

from __future__ import annotations

import functools
from typing import Any

import numpy as np

from .._ir.dtypes import as_dtype, bool_, int64
from .._ir.errors import TraceError
from .._ir.sizes import Dim, Number
from .._ir.trees import flatten
from .._tracing.array import Array, Operand
from .._tracing.components import Components, as_components
from .._tracing.emitting import concrete, emit_op, names, undefined
from .._tracing.mapping import apply
from .._tracing.operands import as_array
from .._tracing.scalars import cast, require_fit
from .._tracing.strides import pack
from .._tracing.trace import current
from .casts import astype
from .views import as_dim, as_sizes, broadcast_to, reshape, stack, with_size


def _own(x: Array) -> Array:
    x.is_box = x.is_own = True
    x.find_strides = functools.partial(pack, x.shape)
    return x


def full(shape: Any, fill_value: Operand, dtype: object = None) -> Array:
    """Returns a new array of `shape` whose elements are `fill_value`, by default in its type.

    >>> kf.jit(lambda x: kf.full(x.shape, 7))(np.zeros(3))
    array([7, 7, 7])
    """
    if dtype is not None:
        require_fit(as_array(fill_value), as_dtype(dtype))
    value = concrete(fill_value) if dtype is None else astype(fill_value, dtype)
    return _own(broadcast_to(value, shape).snapshot())


def zeros(shape: Any, dtype: object = None) -> Array:
    """Returns a new array of zeros, by default in the default float type of the caller's library.

    Use it in place of `np.zeros` for an array that the jitted function assigns into.

    >>> @kf.jit
    ... def shift(x):
    ...     out = kf.zeros(x.shape)
    ...     out[1:] = x[:-1]
    ...     return out
    >>> shift(np.array([1.0, 2.0, 3.0]))
    array([0., 1., 2.])
    """
    return full(shape, 0.0, current().rules.floating if dtype is None else dtype)


def ones(shape: Any, dtype: object = None) -> Array:
    """Returns a new array of ones, by default in the default float type of the caller's library.

    >>> kf.jit(lambda x: kf.ones(x.shape, kf.int32))(np.zeros(3))
    array([1, 1, 1], dtype=int32)
    """
    return full(shape, 1.0, current().rules.floating if dtype is None else dtype)


def empty(shape: Any, dtype: object = None) -> Array:
    """Returns a new array whose elements are unspecified.

    As the base of a `kf.scatter` that writes every element, it saves filling the array first.

    >>> permute = kf.jit(lambda x, to: kf.scatter(kf.empty(x.shape, x.dtype), to, x))
    >>> permute(np.array([10, 20, 30]), np.array([2, 0, 1]))
    array([20, 30, 10])
    """
    rules = current().rules
    dtype = rules.floating if dtype is None else rules.canonical(as_dtype(dtype))
    return _own(undefined(as_sizes(shape), dtype))


def _like(x: Array) -> Array:
    """It is laid out as its model is."""
    x.find_strides = x.snapshot().find_strides
    return x


def empty_like(x: Operand, dtype: object = None) -> Array:
    """Returns an array of unspecified elements with the shape of `x`, and by default its type.

    >>> kf.jit(kf.empty_like)(np.zeros((2, 3))).shape
    (2, 3)
    """
    x = concrete(x)
    if x.is_scalar:
        return zeros_like(x, dtype)
    return _like(empty(x.shape, x.dtype if dtype is None else dtype))


def full_like(x: Operand, fill_value: Operand, dtype: object = None) -> Array:
    """Returns an array of `fill_value` with the shape of `x`, and by default its type.

    >>> kf.jit(kf.full_like)(np.zeros(3), 7)
    array([7., 7., 7.])
    """
    x = as_array(x)
    dtype = concrete(x).dtype if dtype is None else dtype
    return astype(fill_value, dtype) if x.is_scalar else _like(full(x.shape, fill_value, dtype))


def zeros_like(x: Operand, dtype: object = None) -> Array:
    """Returns an array of zeros with the shape of `x`, and by default its type.

    >>> kf.jit(kf.zeros_like)(np.array([4, 5, 6]))
    array([0, 0, 0])
    """
    return full_like(x, 0, dtype)


def ones_like(x: Operand, dtype: object = None) -> Array:
    """Returns an array of ones with the shape of `x`, and by default its type.

    >>> kf.jit(kf.ones_like)(np.array([4, 5, 6]))
    array([1, 1, 1])
    """
    return full_like(x, 1, dtype)


def count_steps(start: Dim, stop: Dim, step: Dim) -> Dim:
    """As `len(range(start, stop, step))`."""
    if step == 0:
        raise TraceError("a step is 0; give another")
    span, stride = (stop - start, step) if step > 0 else (start - stop, -step)
    return (span + stride - 1) // stride if span > 0 else 0


def arange(start: Dim, stop: Dim | None = None, step: Dim = 1, dtype: object = None) -> Array:
    """Returns the numbers of `range(start, stop, step)` as an array.

    With one argument, it counts from 0 up to that. Unlike in NumPy, the bounds and the step must
    be integers, though `dtype` may be a float type.

    >>> kf.jit(lambda x: x * kf.arange(x.shape[0]))(np.array([5, 5, 5]))
    array([ 0,  5, 10])
    """
    start, stop = (0, start) if stop is None else (start, stop)
    start, stop, step = map(as_dim, (start, stop, step))
    like = [undefined((count_steps(start, stop, step),), bool_)]
    (steps,) = emit_op(f"kernel.iota {names(like)} axis = 0", like, [(int64, like[0].shape)])
    values = apply(lambda at, by, first: at * by + first, [steps, step, start])
    return _own(
        apply(
            lambda at: cast(at, as_dtype(current().rules.integer if dtype is None else dtype)),
            [values],
        )
    )


def _stack_nested(x: Any) -> Any:
    """Python's numbers take the type of the arrays beside them."""
    return stack(list(map(_stack_nested, x))) if isinstance(x, list | tuple) else x


def asarray(x: Operand, dtype: object = None) -> Array:
    """Returns `x` as a traced array, converted to `dtype` if that is given.

    `x` is an array, a number, or nested lists of them, which may hold traced values. A traced array
    of the right type is not copied. Use it to index a NumPy table by a traced array. In a `combine`
    function, it builds a vector or a matrix of the state.

    >>> table = np.array([10, 20, 30])
    >>> kf.jit(lambda i: kf.asarray(table)[i])(np.array([2, 0]))
    array([30, 10])
    """
    has_elements = isinstance(x, np.ndarray | list | tuple)
    if has_elements and current().in_body:
        components: Array = as_components(x)
        return components if dtype is None else astype(components, dtype)
    if isinstance(x, list | tuple) and any(
        isinstance(each, Array | Number) for each in flatten(x)[0]
    ):
        x = _stack_nested(x)
    if dtype is not None and not has_elements:
        require_fit(as_array(x), as_dtype(dtype))
    result = concrete(x) if dtype is None else astype(x, dtype, copy=False)
    if has_elements and not isinstance(x, Array):
        result.table = np.array(x)
    if isinstance(x, Array) and not x.is_element:
        return result
    return _own(result.snapshot() if isinstance(x, Array) else result)


def array(x: Operand, dtype: object = None) -> Array:
    """Returns `x` as a new traced array. It is like `kf.asarray`, but never a view of `x`.

    >>> kf.jit(lambda x: kf.array([x.min(), x.max()]))(np.array([3, 1, 4]))
    array([1, 4])
    """
    if isinstance(x, Array):
        return _like(_own(asarray(x.snapshot(), dtype)))
    return asarray(x.copy() if isinstance(x, Components) else x, dtype)


def positions_along(x: Array, axis: int) -> Array:
    """Each element's index along the axis, in a shape that broadcasts to that of `x`."""
    return reshape(arange(x.shape[axis]), with_size((1,) * x.ndim, axis, x.shape[axis]))
