"""The built-in functions that a traced function gets, where Python's would show it a stand-in."""

from __future__ import annotations

import builtins
import sys
from typing import TYPE_CHECKING, Any

from .calls import get_plain_type, is_instance, replayed
from .libraries import guard_function
from .proxies import SuperProxy, get_attributes, is_proxy, unwrap_class

if TYPE_CHECKING:
    from .shadows import Shadows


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
            return shadows.wrap_class(get_plain_type(arguments[0]))

        def __instancecheck__(cls, value: object) -> bool:
            return isinstance(value, type)

    def import_module(*arguments: Any, **options: Any) -> Any:
        module = builtins.__import__(*arguments, **options)
        return shadows.wrap(module, shadows.source.name(module), module.__name__)

    return vars(builtins) | {
        "type": Meta("type", (), {"__class_getitem__": lambda _, key: type[key]}),
        "isinstance": is_instance,
        "id": shadows.identify,
        "super": _make_super,
        "print": replayed(print, shadows),
        "open": guard_function(open),
        "input": guard_function(input),
        "__import__": import_module,
    }
