"""Arrays that are made from sizes alone."""

from typing import Any

import numpy as np

from ._arithmetic import astype
from ._array import Array, Operand, as_array
from ._components import Components, as_components
from ._dtypes import as_dtype, bool_, int64
from ._emitting import concrete, emit_op, names, undefined
from ._errors import TraceError
from ._sizes import Dim, Size
from ._trace import current
from ._trees import flatten
from ._views import as_dim, as_sizes, broadcast_to, reshape, with_size


def full(shape: Any, fill_value: Operand, dtype: object = None) -> Array:
    value = concrete(fill_value) if dtype is None else astype(fill_value, dtype)
    return broadcast_to(value, shape).copy()


def zeros(shape: Any, dtype: object = None) -> Array:
    return full(shape, 0.0, dtype)


def ones(shape: Any, dtype: object = None) -> Array:
    return full(shape, 1.0, dtype)


def empty(shape: Any, dtype: object = None) -> Array:
    """Its elements are unspecified, so a scatter into it need not fill it first."""
    return undefined(
        as_sizes(shape), as_dtype(current().rules.floating if dtype is None else dtype)
    )


def empty_like(x: Operand, dtype: object = None) -> Array:
    x = concrete(x)
    return (
        zeros_like(x, dtype) if x.is_scalar else empty(x.shape, x.dtype if dtype is None else dtype)
    )


def full_like(x: Operand, fill_value: Operand, dtype: object = None) -> Array:
    x = as_array(x)
    dtype = concrete(x).dtype if dtype is None else dtype
    return astype(fill_value, dtype) if x.is_scalar else full(x.shape, fill_value, dtype)


def zeros_like(x: Operand, dtype: object = None) -> Array:
    return full_like(x, 0, dtype)


def ones_like(x: Operand, dtype: object = None) -> Array:
    return full_like(x, 1, dtype)


def count_steps(start: Dim, stop: Dim, step: Dim) -> Dim:
    """As `len(range(start, stop, step))`."""
    if step == 0:
        raise TraceError("a step is 0; give another")
    span, stride = (stop - start, step) if step > 0 else (start - stop, -step)
    return (span + stride - 1) // stride if span > 0 else 0


def arange(start: Dim, stop: Dim | None = None, step: Dim = 1, dtype: object = None) -> Array:
    """The bounds and the step are integers."""
    start, stop = (0, start) if stop is None else (start, stop)
    start, stop, step = map(as_dim, (start, stop, step))
    like = [undefined((count_steps(start, stop, step),), bool_)]
    (steps,) = emit_op(f"kernel.iota {names(like)} axis = 0", like, [(int64, like[0].shape)])
    return astype(
        steps * step + start, as_dtype(current().rules.integer if dtype is None else dtype)
    )


def asarray(x: Operand, dtype: object = None) -> Array:
    """It takes nested lists of traced numbers too. In a combiner, it makes a vector or a matrix."""
    has_elements = isinstance(x, np.ndarray | list | tuple)
    if has_elements and current().in_body:
        components: Array = as_components(x)
        return components if dtype is None else astype(components, dtype)
    result = concrete(x) if dtype is None else astype(x, dtype, copy=False)
    if has_elements and not any(isinstance(each, Array | Size) for each in flatten(x)[0]):
        result.table = np.array(x)
    return result


def array(x: Operand, dtype: object = None) -> Array:
    """As `asarray`, but never a view of `x`."""
    return asarray(x.copy() if isinstance(x, Array | Components) else x, dtype)


def positions_along(x: Array, axis: int) -> Array:
    """Each element's index along the axis, in a shape that broadcasts to that of `x`."""
    return reshape(arange(x.shape[axis]), with_size((1,) * x.ndim, axis, x.shape[axis]))
