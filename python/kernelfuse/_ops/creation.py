"""Arrays that are made from sizes alone."""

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
from .arithmetic import astype
from .views import as_dim, as_sizes, broadcast_to, reshape, stack, with_size


def _own(x: Array) -> Array:
    x.is_box = x.is_own = True
    x.find_strides = functools.partial(pack, x.shape)
    return x


def full(shape: Any, fill_value: Operand, dtype: object = None) -> Array:
    if dtype is not None:
        require_fit(as_array(fill_value), as_dtype(dtype))
    value = concrete(fill_value) if dtype is None else astype(fill_value, dtype)
    return _own(broadcast_to(value, shape).snapshot())


def zeros(shape: Any, dtype: object = None) -> Array:
    return full(shape, 0.0, current().rules.floating if dtype is None else dtype)


def ones(shape: Any, dtype: object = None) -> Array:
    return full(shape, 1.0, current().rules.floating if dtype is None else dtype)


def empty(shape: Any, dtype: object = None) -> Array:
    """Its elements are unspecified, so a scatter into it need not fill it first."""
    rules = current().rules
    dtype = rules.floating if dtype is None else rules.canonical(as_dtype(dtype))
    return _own(undefined(as_sizes(shape), dtype))


def _like(x: Array) -> Array:
    """It is laid out as its model is."""
    x.find_strides = x.snapshot().find_strides
    return x


def empty_like(x: Operand, dtype: object = None) -> Array:
    x = concrete(x)
    if x.is_scalar:
        return zeros_like(x, dtype)
    return _like(empty(x.shape, x.dtype if dtype is None else dtype))


def full_like(x: Operand, fill_value: Operand, dtype: object = None) -> Array:
    x = as_array(x)
    dtype = concrete(x).dtype if dtype is None else dtype
    return astype(fill_value, dtype) if x.is_scalar else _like(full(x.shape, fill_value, dtype))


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
    """It takes nested lists of traced numbers too. In a combiner, it makes a vector or a matrix."""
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
    """As `asarray`, but never a view of `x`."""
    if isinstance(x, Array):
        return _like(_own(asarray(x.snapshot(), dtype)))
    return asarray(x.copy() if isinstance(x, Components) else x, dtype)


def positions_along(x: Array, axis: int) -> Array:
    """Each element's index along the axis, in a shape that broadcasts to that of `x`."""
    return reshape(arange(x.shape[axis]), with_size((1,) * x.ndim, axis, x.shape[axis]))
