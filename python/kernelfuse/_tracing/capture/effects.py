"""Refuses a step that changes Python state, as a trace would do so once and not in every step.

What the jitted function has captured is behind stand-ins, which record their own changes. What it
has made itself can reach the step only through the step's closure, so that is searched.
"""

from __future__ import annotations

import contextlib
import functools
import types
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from ..._ir.errors import ImpureStep
from ..trace import Jitted
from .functions import read_cell
from .items import find_base, read_items
from .proxies import Namespace, get_attributes, is_proxy

if TYPE_CHECKING:
    from .shadows import Shadows

_REMEDY = "carry it in the state, or pass it in xs"


def _list_parts(value: Any) -> list[tuple[Any, Any]]:
    """What the user's code can reach through it, each with its name or its key."""
    kind = type(value)
    if kind is types.FunctionType:
        cells = zip(value.__code__.co_freevars, value.__closure__ or (), strict=True)
        named = [(name, read_cell(cell)) for name, cell in cells]
        if isinstance(value.__globals__, Namespace):
            return [*named, *enumerate(value.__defaults__ or ())]
        return [(0, value.__wrapped__)] if "__wrapped__" in vars(value) else []
    if issubclass(kind, Jitted):
        return [(0, value.__wrapped__)]
    if kind is types.MethodType:
        return list(enumerate([value.__func__, value.__self__]))
    if kind is functools.partial:
        return list(enumerate([value.func, *value.args, *value.keywords.values()]))
    if issubclass(kind, tuple):
        return list(enumerate(tuple.__iter__(value)))
    if find_base(kind):
        return [] if kind is Namespace else read_items(value)
    if is_proxy(value):
        return list(get_attributes(value).written.items())
    is_users = kind is types.SimpleNamespace or any(
        isinstance(getattr(member, "__globals__", None), Namespace)
        for member in vars(kind).values()
        if type(member) is types.FunctionType
    )
    return list(getattr(value, "__dict__", {}).items()) if is_users else []


def _list_reachable(step: Any) -> list[tuple[str, Any, list[tuple[Any, Any]]]]:
    """Each value, with the variable through which it was found, and with its parts."""
    found, seen, pending = [], set(), [("the step", step)]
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
    return type(before) in (int, str) and before == after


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
    reachable, effects = _list_reachable(step), _list_effects(shadows)
    for name, value, _ in reachable:
        if not is_proxy(value) and hasattr(type(value), "__next__"):
            raise ImpureStep(f"the step uses the iterator '{name}', {cause}; {_REMEDY}")
    yield
    for name, value, before in reachable:
        is_captured = is_proxy(value) and get_attributes(value).variable
        if not is_captured and not _are_same(before, after := _list_parts(value)):
            if type(value) is types.FunctionType:
                pairs = zip(before, after, strict=True)
                name = next((key for (key, old), (_, new) in pairs if old is not new), name)
            raise ImpureStep(f"the step changes '{name}', {cause}; {_REMEDY}")
    if not _are_same(effects, _list_effects(shadows)):
        raise ImpureStep(
            f"the step prints, or changes a global or an object, {cause}; return the value as an "
            "output of the step, or carry it in the state"
        )
