"""The built-in functions that a traced function gets, where Python's would show it a stand-in."""

from __future__ import annotations

import builtins
import os
import sys
from typing import TYPE_CHECKING, Any

import numpy as np

from ._array import Array
from ._libraries import guard_function
from ._proxies import SuperProxy, get_attributes, is_proxy, unwrap_class
from ._sizes import Number
from ._trace import current

if TYPE_CHECKING:
    from ._shadows import Shadows


def _get_plain_type(value: object) -> Any:
    """The type that it would have if the function were not traced."""
    if isinstance(value, Number):
        return type(value.hint)
    if is_proxy(value):
        return get_attributes(value).kind
    if not isinstance(value, Array):
        return type(value)
    if value.weak:
        return (bool, int, float, complex)[value.dtype.rank]
    return np.dtype(value.dtype).type if value.is_element else current().rules.array_class


def _is_instance(value: object, kinds: Any) -> bool:
    return isinstance(value, kinds) or (
        isinstance(value, Array | Number) and issubclass(_get_plain_type(value), kinds)
    )


def _make_super(*arguments: Any) -> Any:
    if not arguments:
        frame = sys._getframe(1)
        arguments = frame.f_locals["__class__"], frame.f_locals[frame.f_code.co_varnames[0]]
    after, owner = map(unwrap_class, arguments)
    return SuperProxy(after, get_attributes(owner)) if is_proxy(owner) else super(after, owner)


def make_builtins(shadows: Shadows) -> dict[str, Any]:
    class Meta(type):
        def __call__(cls, *arguments: Any) -> Any:
            if len(arguments) != 1:
                return type(*map(unwrap_class, arguments))
            return shadows.wrap_class(_get_plain_type(arguments[0]))

        def __instancecheck__(cls, value: object) -> bool:
            return isinstance(value, type)

    def import_module(*arguments: Any, **options: Any) -> Any:
        module = builtins.__import__(*arguments, **options)
        return shadows.wrap(module, shadows.source.name(module), module.__name__)

    def print_in_each_call(*values: Any, **options: Any) -> None:
        if current().in_body:
            print(*(repr(x) if isinstance(x, Array) else x for x in values), **options)
        else:
            values = tuple(x.copy() if isinstance(x, Array) else x for x in values)
            shadows.effects.append(
                (lambda values, options: print(*values, **options), values, options)
            )

    return vars(builtins) | {
        "type": Meta("type", (), {"__class_getitem__": lambda _, key: type[key]}),
        "isinstance": _is_instance,
        "super": _make_super,
        "print": print_in_each_call,
        "open": guard_function(open),
        "input": guard_function(input),
        "__import__": import_module,
    }


def replace_function(function: Any, shadows: Shadows) -> Any:
    """The same for a library's function."""
    if function is np.isscalar:
        return lambda x: _is_instance(x, (np.generic, int, float, complex)) or np.isscalar(x)
    if function is os.getenv:
        return shadows.wrap(os.environ, shadows.source.name(os.environ), "os.environ").get
    if (torch := sys.modules.get("torch")) and function is torch.is_tensor:
        return lambda x: _is_instance(x, torch.Tensor)
    return guard_function(function)
