"""The NumPy-style functions, by kind."""

from collections.abc import Callable
from typing import Any

from .._ir.errors import checks_arguments
from .._ir.operators import ops
from .._tracing.operands import emit_constant, require_traced
from .._tracing.scalars import cast
from . import numpy
from .casts import reinterpret
from .indexing import get_item
from .probes import deferring
from .updates import Updates, assign_result, set_item

#: What operators and methods call, besides the public functions.
_PRIVATE: dict[str, Callable[..., Any]] = {
    "assign_result": assign_result,
    "at": Updates,
    "call_function": numpy.call_function,
    "call_ufunc": numpy.call_ufunc,
    "cast": cast,
    "checked_take": numpy.take,
    "emit_constant": emit_constant,
    "get_item": deferring(get_item, "get_item"),
    "is_numpys": numpy.is_native,
    "reinterpret": reinterpret,
    "require_traced": require_traced,
    "set_item": set_item,
    "stack_arrays": numpy.stack,
}


def publish(functions: dict[str, Callable[..., Any]]) -> dict[str, Callable[..., Any]]:
    """Fills the table of operators, and gives the functions as users get them."""
    public = {
        name: deferring(checks_arguments(function), name) for name, function in functions.items()
    }
    vars(ops).update(_PRIVATE | public, public=frozenset(public))
    return public
