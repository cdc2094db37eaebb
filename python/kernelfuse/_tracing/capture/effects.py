"""Refuses a step that changes Python state, as a trace would do so once and not in every step.

What the jitted function has captured is behind stand-ins, which record their own changes. What it
has made itself can reach the step only through the step's closure, so that is searched.
"""

from __future__ import annotations

import contextlib
import functools
import gc
import operator
import random
import types
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import numpy as np

from ..._ir.errors import ImpureStep
from ..trace import Jitted
from .functions import read_cell
from .items import Items, find_base, read_items
from .proxies import Namespace, get_attributes, is_proxy

if TYPE_CHECKING:
    from .shadows import Shadows


def _list_parts_of_function(function: types.FunctionType) -> Items:
    if not isinstance(function.__globals__, Namespace):
        return [(0, vars(function).get("__wrapped__"))]
    cells = zip(function.__code__.co_freevars, function.__closure__ or (), strict=True)
    held = [function.__defaults__, function.__kwdefaults__, vars(function)]
    return [*((name, read_cell(cell)) for name, cell in cells), *enumerate(held)]


def _find_position(value: Any) -> list[Any]:
    """A table's data, or how far an iterator or a generator of random numbers has come."""
    if isinstance(value, np.ndarray):
        return [value.tobytes()]
    if isinstance(value, np.random.Generator):
        return [repr(value.bit_generator.state)]
    if isinstance(value, np.random.RandomState | random.Random):
        return [repr(value.getstate() if isinstance(value, random.Random) else value.get_state())]
    if isinstance(value, Iterator):
        return [repr(value), operator.length_hint(value), *gc.get_referents(value)]
    return []


def _list_parts(value: Any) -> Items:
    """What the user's code can reach through it, each with its name or its key."""
    kind = type(value)
    if kind is types.FunctionType:
        return _list_parts_of_function(value)
    if issubclass(kind, Jitted):
        return [(0, value.__wrapped__)]
    if kind in (types.MethodType, types.BuiltinMethodType, types.MethodWrapperType):
        return list(enumerate([getattr(value, "__func__", None), value.__self__]))
    if kind is functools.partial:
        return list(enumerate([value.func, value.args, value.keywords]))
    if issubclass(kind, tuple):
        return list(enumerate(tuple.__iter__(value)))
    if find_base(kind):
        return [] if kind is Namespace else read_items(value)
    if is_proxy(value):
        return list(get_attributes(value).written.items())
    if kind is type:
        return list(vars(value).items()) if "<locals>" in value.__qualname__ else []
    if issubclass(kind, type | types.ModuleType) or kind.__module__.startswith("kernelfuse._"):
        return []
    return [*enumerate([kind, *_find_position(value)]), *getattr(value, "__dict__", {}).items()]


def _list_reachable(roots: list[Any]) -> list[tuple[str, Any, Items]]:
    """Each value, with the variable through which it was found, and with its parts."""
    found, seen, pending = [], set(), [("", each) for each in roots]
    while pending:
        name, value = pending.pop()
        if id(value) in seen:
            continue
        seen.add(id(value))
        found.append((name, value, parts := _list_parts(value)))
        is_function = type(value) is types.FunctionType
        pending += [(key if is_function and type(key) is str else name, x) for key, x in parts]
    return found


def _are_same(before: Any, after: Any) -> bool:
    """Lists of equal contents are the same, since each that can change is compared by itself."""
    if before is after or type(before) is not type(after):
        return before is after
    if type(before) in (list, tuple):
        return len(before) == len(after) and all(map(_are_same, before, after))
    return type(before) in (int, str, bytes) and before == after


def _list_effects(shadows: Shadows) -> list[tuple[Any, ...]]:
    """The arguments of those that the function would have if it ended now."""
    count = len(shadows.effects)
    for record_changes in shadows.recorders:
        record_changes()
    effects = [each[1:] for each in shadows.effects]
    del shadows.effects[count:]
    return effects


@contextlib.contextmanager
def refusing_effects(shadows: Shadows, step: Any) -> Iterator[None]:
    cause = "but a step is traced, and does not run in Python for each slice"
    effects = _list_effects(shadows)
    # What the function has stored in a global or an object is among its effects.
    reachable = _list_reachable([effects, step])
    yield
    for name, value, before in reachable:
        is_captured = is_proxy(value) and get_attributes(value).variable
        if not is_captured and not _are_same(before, after := _list_parts(value)):
            if type(value) is types.FunctionType:
                pairs = zip(before, after, strict=True)
                name = next((key for (key, old), (_, new) in pairs if old is not new), name)
            what = f"'{name}'" if name and type(name) is str else "an object"
            raise ImpureStep(
                f"the step changes {what}, {cause}; carry it in the state, or pass it in xs"
            )
    if not _are_same(effects, _list_effects(shadows)):
        raise ImpureStep(
            f"the step prints, or changes a global or an object, {cause}; return the value as an "
            "output of the step, or carry it in the state"
        )
