"""The scans that have names of their own."""

from typing import Any, Protocol

import kernelfuse as kf

from ._array import Array, Operand
from ._combining import scan
from ._dtypes import Rules
from ._statistics import ResultType, cast_for, own_type
from ._views import ravel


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


def _scan(name: str, result: ResultType) -> _Scan:
    def function(
        x: Operand, axis: int | None = None, dtype: object = None, **options: Any
    ) -> Array:
        """With no axis, it runs over all elements. The options are those of `scan`."""
        x = cast_for(result, x, dtype)
        if axis is None:
            heads = options.get("heads")
            options["heads"] = None if heads is None else ravel(kf.broadcast_to(heads, x.shape))
        if name == "mul" and x.dtype.kind == "c" and options.get("init") is None:
            options["init"] = 1
        scanned: Array = scan(name, ravel(x) if axis is None else x, axis or 0, **options)
        return scanned

    return function


cumsum, cumprod = _scan("add", Rules.running_total), _scan("mul", Rules.running_total)


cummax, cummin = _scan("max", own_type), _scan("min", own_type)


logcumsumexp = _scan("logaddexp", Rules.inexact)
