"""Errors that only the data shows, such as an index out of range. A kernel sets a flag for each."""

from collections.abc import Callable

from .._ir.dtypes import int64
from .._ir.errors import TraceError, find_caller
from .._ir.operators import ops
from .._ir.writer import FLAG_MARK, Fault
from .._tracing.array import Array
from .._tracing.emitting import as_tensor, emit_op, names
from .._tracing.mapping import apply
from .._tracing.operands import emit_constant
from .._tracing.scalars import cast
from .._tracing.trace import current


def report(x: Array, is_wrong: Callable[[Array], Array], kind: type[TraceError], text: str) -> None:
    """Raises an error if one of these integers is wrong. It stands for `{}` in the text."""
    trace, x = current(), as_tensor(x)
    if trace.step:
        trace.step.checks.append((x.snapshot(), (is_wrong, kind, text)))
        return
    x = ops.ravel(x)
    flag = Array([f"%flag{len(trace.faults)}"], int64, (1,))

    def mark(value: Array) -> Array:
        return cast(value, int64) ^ emit_constant(FLAG_MARK, int64)

    at = apply(lambda value: -cast(~is_wrong(value), int64), [x])
    marked = apply(mark, [x])
    head = (
        f"kernel.scatter {names([marked])} into({names([flag])}) at({names([at])}) axis = 0 unique"
    )
    (result,) = emit_op(head, [marked, flag, at], [(int64, (1,))])
    trace.faults.append((Fault(kind, text, find_caller()), result.parts[0]))
