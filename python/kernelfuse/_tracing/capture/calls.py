"""Stand-ins for functions and objects of libraries that one call while tracing would miss."""

from __future__ import annotations

import enum
import functools
import logging
import math
import os
import sys
import threading
import warnings
from collections.abc import Callable
from pathlib import PosixPath
from typing import TYPE_CHECKING, Any

import numpy as np

from ..._ir.errors import TraceError
from ..._ir.sizes import Number, is_number
from ..._ir.trees import flatten
from ..array import Array
from ..trace import current
from .libraries import UnreadPath, guard_function
from .proxies import get_attributes, is_proxy

if TYPE_CHECKING:
    from .shadows import Shadows

_LOGGING = ("debug", "info", "warning", "error", "critical", "log")
_LOCKS = (type(threading.Lock()), type(threading.RLock()))


def get_plain_type(value: object) -> Any:
    """The type that it would have if the function were not traced."""
    if issubclass(type(value), Number):
        return type(value.hint)  # type: ignore[attr-defined]
    if is_proxy(value):
        return get_attributes(value).kind
    if not isinstance(value, Array):
        return value.__class__ if type(value).__module__.startswith(__package__) else type(value)
    if value.plain_class:
        return value.plain_class
    if value.weak:
        return (bool, int, float, complex)[value.dtype.rank]
    return np.dtype(value.dtype).type if value.is_element else current().rules.array_class


def is_instance(value: object, kinds: Any) -> bool:
    return isinstance(value, kinds) or (
        isinstance(value, Array | Number) and issubclass(get_plain_type(value), kinds)
    )


def replayed(function: Callable[..., Any], shadows: Shadows) -> Callable[..., None]:
    """It is called after each run, with that run's values."""

    def note(*values: Any, **options: Any) -> None:
        if current().in_body:
            function(*(repr(x) if isinstance(x, Array) else x for x in values), **options)
        else:
            values = tuple(x.copy() if isinstance(x, Array) else x for x in values)
            shadows.effects.append(
                (lambda given, named: function(*given, **named), values, options)
            )

    return note


def recalled(function: Any, shadows: Shadows, path: str) -> Callable[..., Any]:
    """It only reads. So the guards call it too, and its result is captured as any other value."""

    def call(*values: Any, **options: Any) -> Any:
        if any(isinstance(each, Array) for each in flatten((values, options))[0]):
            return function(*values, **options)
        source = shadows.source
        given = [shadows.find_real(each) for each in values]
        named = {name: shadows.find_real(each) for name, each in options.items()}
        spelled = [
            *map(source.name, given),
            *(f"**{{{source.name(n)}: {source.name(x)}}}" for n, x in named.items()),
        ]
        expression = f"{source.name(function)}({', '.join(spelled)})"
        return shadows.wrap(function(*given, **named), expression, f"{path}{tuple(given)!r:.80}")

    return call


def _computed(function: Callable[..., Any]) -> Callable[..., Any]:
    def call(*values: Any, **options: Any) -> Any:
        numbers = [each for each in values if issubclass(type(each), Number)]
        is_plain = all(is_number(each) or issubclass(type(each), Number) for each in values)
        if not (numbers and is_plain) or options or function in (math.frexp, math.modf):
            return function(*values, **options)
        return numbers[0].sizes.compute(function, *values)

    return call


def _over_trees(function: Callable[..., Any]) -> Callable[..., Any]:
    """A library knows a tree's nodes by their exact class, and would take a proxy for a leaf."""

    def call(*values: Any, **options: Any) -> Any:
        for leaf in filter(is_proxy, flatten((values, options))[0]):
            if not callable(leaf):
                raise TraceError(
                    f"{function.__name__} cannot look into a {get_attributes(leaf).kind.__name__} "
                    "while it is traced; flatten it outside the function, and pass the leaves in"
                )
        return function(*values, **options)

    return call


def _dispatched(function: Any, shadows: Shadows) -> Callable[..., Any]:
    def call(first: Any, *rest: Any, **options: Any) -> Any:
        chosen = recalled(function.dispatch, shadows, function.__name__)(get_plain_type(first))
        return chosen(first, *rest, **options)

    return call


class _Methods:
    """An object whose other attributes are the real one's."""

    def __init__(self, real: object, own: dict[str, Any]) -> None:
        vars(self).update(own, _real=real)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._real, name)

    def __call__(self, *values: Any, **options: Any) -> Any:
        return self._call(*values, **options)


class _Lock:
    """Each call holds the real one from its first read to its last write."""

    def __init__(self, shadows: Shadows, variable: str) -> None:
        self._shadows, self._variable = shadows, variable

    def acquire(self, *_: object, **__: object) -> bool:
        self._shadows.locks[int(self._variable[1:])] = None
        return True

    def release(self, *_: object) -> None:
        return None

    __enter__, __exit__ = acquire, release


def wrap_constant(shadows: Shadows, value: Any, expression: str, path: str) -> Any:
    if isinstance(value, _LOCKS):
        variable = shadows.read(value, expression)
        return shadows.note(value, variable, _Lock(shadows, variable))
    shadows.require_same(value, expression)
    if type(value) is PosixPath:
        return UnreadPath(value)
    if isinstance(value, enum.Enum):
        shadows.require_unchanged(value)
    methods: dict[str, Any] = {}
    if isinstance(value, logging.Logger):
        methods = {name: replayed(getattr(value, name), shadows) for name in _LOGGING}
        methods["isEnabledFor"] = recalled(value.isEnabledFor, shadows, path)
    elif value is sys.stdout or value is sys.stderr:
        methods = {name: replayed(getattr(value, name), shadows) for name in ("write", "flush")}
    elif hasattr(type(value), "cache_info"):
        methods = {"_call": recalled(value, shadows, path)}
    elif callable(value):
        return find_stand_in(value, shadows)
    if not methods:
        return value
    return shadows.note(value, shadows.source.assign(expression), _Methods(value, methods))


def find_stand_in(function: Any, shadows: Shadows) -> Any:
    module, name = str(getattr(function, "__module__", "")), getattr(function, "__name__", "")
    torch = sys.modules.get("torch")
    if function is np.isscalar:
        return lambda x: is_instance(x, (np.generic, int, float, complex)) or np.isscalar(x)
    if function is os.getenv:
        return recalled(function, shadows, "os.getenv")
    if function is warnings.warn or (module == "logging" and name in _LOGGING):
        return replayed(function, shadows)
    if function is logging.getLogger:
        return recalled(function, shadows, "logger")
    if module == "math":
        return _computed(function)
    if torch and function is torch.is_tensor:
        return lambda x: is_instance(x, torch.Tensor)
    if torch and function is torch.is_grad_enabled:
        shadows.source.require(
            f"{shadows.source.name(function)}() is {current().place.is_tracking}"
        )
    if not isinstance(function, type) and "tree" in module and module.startswith(("jax", "torch")):
        return _over_trees(function)
    if hasattr(function, "dispatch") and hasattr(function, "registry"):
        return functools.wraps(function)(_dispatched(function, shadows))
    return guard_function(function)
