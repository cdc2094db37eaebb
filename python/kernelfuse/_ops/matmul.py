"""Products of small matrices."""

import numpy as np

from .._ir.errors import TraceError
from .._ir.limits import MAX_COMPONENTS
from .._tracing.array import Array, Operand
from .._tracing.components import from_objects, to_objects
from .._tracing.emitting import as_tensor
from .._tracing.trace import current
from .arithmetic import multiply
from .states import refuse_number
from .statistics import sum


def matmul(a: Operand, b: Operand) -> Array:
    """For small matrices: in a combiner or a step, or with at most 32 terms in each sum."""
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
    terms = (
        multiply(a, b) if b.ndim == 1 else a[..., None] * (b if a.ndim == 1 else b[..., None, :, :])
    )
    return sum(terms, -1 if b.ndim == 1 else -2, terms.dtype)
