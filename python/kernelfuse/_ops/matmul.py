"""Products of small matrices."""

from __future__ import annotations

import numpy as np

from .._ir.errors import TraceError
from .._ir.limits import MAX_COMPONENTS
from .._tracing.array import Array, Operand
from .._tracing.components import from_objects, to_objects
from .._tracing.emitting import as_tensor
from .._tracing.scalars import result_type
from .._tracing.trace import current
from .arithmetic import multiply
from .casts import astype
from .reductions import sum
from .states import refuse_number


def matmul(a: Operand, b: Operand) -> Array:
    """Returns the matrix product `a @ b` of small matrices or vectors. Leading axes broadcast.

    Unlike in NumPy, the inner size is at most 32, except in the step of `kf.recur`. It also works
    on the states in a `combine` function. Compute large products outside the jitted function.

    >>> kf.jit(kf.matmul)(np.array([[1, 2], [3, 4]]), np.array([10, 1]))
    array([12, 34])
    """
    if current().in_body:
        if not all(isinstance(each, np.ndarray) for each in (a, b)):
            raise refuse_number()
        product: Array = from_objects(to_objects(a) @ to_objects(b))
        return product
    a, b = as_tensor(a), as_tensor(b)
    inner = b.shape[-2:][:1]
    if not a.ndim or a.shape[-1:] != inner:
        raise TraceError(f"{a.shape} @ {b.shape} needs equal inner sizes; transpose or reshape one")
    if int(inner[0]) > MAX_COMPONENTS and not current().step:
        raise TraceError(
            f"{a.shape} @ {b.shape} needs equal inner sizes of at most {MAX_COMPONENTS}; leave "
            "larger products to the framework, outside this function"
        )
    dtype = result_type(a, b)
    a, b = (astype(x, dtype.wide, copy=False) for x in (a, b))
    terms = (
        multiply(a, b) if b.ndim == 1 else a[..., None] * (b if a.ndim == 1 else b[..., None, :, :])
    )
    return astype(sum(terms, -1 if b.ndim == 1 else -2, terms.dtype), dtype, copy=False)
