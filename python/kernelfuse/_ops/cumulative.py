"""The scans that have names of their own."""

from typing import Protocol

from .._frameworks.rules import Rules
from .._ir.errors import checks_arguments
from .._tracing.array import Array, Operand
from .combining import scan
from .statistics import ResultType, ask, cast_for, own_type
from .views import broadcast_to, ravel


class _Scan(Protocol):
    def __call__(
        self,
        x: Operand,
        axis: int | None = None,
        dtype: object = None,
        *,
        reverse: bool = False,
        exclusive: bool = False,
        init: Operand | None = None,
        heads: Operand | None = None,
    ) -> Array: ...


def _scan(name: str, combiner: str, result: ResultType, what: str) -> _Scan:
    def function(
        x: Operand,
        axis: int | None = None,
        dtype: object = None,
        *,
        reverse: bool = False,
        exclusive: bool = False,
        init: Operand | None = None,
        heads: Operand | None = None,
    ) -> Array:
        x = cast_for(result, x, dtype)
        if axis is None:
            heads = None if heads is None else ravel(broadcast_to(heads, x.shape))
            x, axis = ravel(x), 0
        scanned: Array = scan(
            combiner, x, axis, reverse=reverse, exclusive=exclusive, init=init, heads=heads
        )
        return scanned

    function.__name__ = function.__qualname__ = name
    function.__doc__ = f"The running {what}, along the axis or else over all elements. See `scan`."
    return checks_arguments(function)


cumsum = _scan("cumsum", "add", ask("cumsum"), "sum")
cumprod = _scan("cumprod", "mul", ask("cumprod"), "product")
cummax = _scan("cummax", "max", own_type, "maximum")
cummin = _scan("cummin", "min", own_type, "minimum")
logcumsumexp = _scan("logcumsumexp", "logaddexp", Rules.inexact, "log(sum(exp(x)))")
