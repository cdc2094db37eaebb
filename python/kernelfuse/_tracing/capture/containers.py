"""Stand-ins for tuples, lists, dicts and sets: copies, as Python's own code looks into them."""

from __future__ import annotations

import operator
import sys
import types
from collections import defaultdict, deque
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from ..._ir.sizes import Number
from .guards import Role, are_identical, are_same
from .items import find_base, make_empty, make_tuple, read_items, replace_items
from .proxies import Namespace

if TYPE_CHECKING:
    from .shadows import Shadows

#: A container of more constants than this is guarded as a whole, until it is seen to change.
_MAX_SINGLE_GUARDS = 16
_PLAIN = (int, float, str, bool, bytes, type(None))


def _are_plain(values: Sequence[Any]) -> bool:
    return all(type(x) in _PLAIN or (type(x) is tuple and _are_plain(x)) for x in values)


def _wrap_items(
    shadows: Shadows, value: Any, variable: str, path: str, role: Role
) -> tuple[list[Any], list[Any]]:
    """The keys or positions, and the values."""
    source, base, is_dict = shadows.source, find_base(type(value)), isinstance(value, dict)
    items = read_items(value) if base else list(enumerate(value))
    keys, values = [key for key, _ in items], [item for _, item in items]
    labels = list(map(repr, keys)) if _are_plain(keys) else list(map(str, range(len(keys))))
    is_keyed = type(value) is dict and _are_plain(keys)

    def require_all(expression: str, constants: Sequence[Any]) -> None:
        source.require(f"{source.name(are_same)}({expression}, {source.name(tuple(constants))})")

    if not (is_dict and items):
        source.require(f"len({variable}) == {len(items)}")
    elif _are_plain(keys):
        require_all(variable, keys)
    else:
        listed = source.assign(f"[*{source.name(base.keys)}({variable})]")
        keys = _wrap_items(shadows, keys, listed, f"[*{path}]", Role.CAPTURED)[1]
    if items and not is_keyed and type(value) not in (tuple, list):
        elements = base.values if is_dict else (base or tuple).__iter__
        variable = source.assign(f"[*{source.name(elements)}({variable})]")
    is_table = role is not Role.ARGUMENT and len(items) > _MAX_SINGLE_GUARDS
    if (
        items
        and _are_plain(values)
        and (base is set or (is_table and shadows.is_steady(path, values)))
    ):
        require_all(f"{variable}.values()" if is_keyed else variable, values)
        return keys, values
    return keys, [
        shadows.wrap(
            item,
            f"{variable}[{source.name(keys[at]) if is_keyed else at}]",
            f"{path}[{label}]",
            role,
            f"item {label} in '{path}'",
        )
        for at, (label, item) in enumerate(zip(labels, values, strict=True))
    ]


def _list_changes(shadow: Any, before: list[tuple[Any, Any]]) -> list[tuple[Any, ...]]:
    """As few as will do, as another thread may be changing the other items."""
    after, base, count = read_items(shadow), find_base(type(shadow)), len(before)
    keys, values = [key for key, _ in after], [value for _, value in after]
    is_dict = issubclass(base, dict)
    keeps_places = len(after) >= count and (
        not is_dict or are_identical(keys, (k for k, _ in before))
    )
    changed = [at for at, x in enumerate(values) if at >= count or x is not before[at][1]]
    if keeps_places and (not changed or is_dict or base is list):
        return [
            (base.__setitem__, shadow, keys[at], values[at])
            if is_dict or at < count
            else (base.append, shadow, values[at])
            for at in changed
        ]
    return [(replace_items, shadow, keys, values)]


def wrap_container(shadows: Shadows, value: Any, expression: str, path: str, role: Role) -> Any:
    is_tuple, kind = issubclass(type(value), tuple), shadows.subclass(type(value))
    variable = shadows.read(value, expression, is_mutable=not is_tuple)
    if is_tuple:
        values = _wrap_items(shadows, value, variable, path, role)[1]
        is_same = kind is type(value) and are_identical(values, value)
        return value if is_same else make_tuple(kind, values)
    shadow = shadows.note(value, variable, make_empty(value, kind))
    replace_items(shadow, *_wrap_items(shadows, value, variable, path, role))
    if isinstance(value, defaultdict):
        factory = f"{variable}.default_factory"
        shadow.default_factory = shadows.wrap(value.default_factory, factory, path)
    elif isinstance(value, deque):
        shadows.source.require(f"{variable}.maxlen == {value.maxlen}")
    if not shadows.is_library(type(value).__module__) and hasattr(value, "__dict__"):
        own = shadows.wrap(vars(value), f"vars({variable})", path, Role.WHOLE)
        object.__setattr__(shadow, "__dict__", own)
    before = read_items(shadow)
    shadows.recorders.append(lambda: shadows.effects.extend(_list_changes(shadow, before)))
    return shadow


def make_subclass(shadows: Shadows, kind: type) -> type:
    """One whose methods and attributes are stand-ins."""

    def defer(function: Any) -> Callable[..., Any]:
        return lambda *arguments, **options: shadows.adopt(function)(*arguments, **options)

    def get_class(self: object) -> Any:
        return (
            shadows.wrap_class(kind)
            if isinstance(sys._getframe(1).f_globals, Namespace)
            else type(self)
        )

    members: dict[str, Any] = {}
    for owner in kind.__mro__[::-1]:
        for name, found in vars(owner).items():
            members.pop(name, None)
            function = found.fget if type(found) is property and not found.fset else found
            if type(function) is types.FunctionType and not shadows.is_foreign(function):
                members[name] = defer(function) if function is found else property(defer(function))
            elif not (
                name.startswith("_")
                or hasattr(found, "__get__")
                or shadows.is_library(owner.__module__)
            ):
                members[name] = _ClassAttribute(shadows, kind, name)
    own = {"__slots__": (), "__class__": property(get_class)}
    return type(kind)(kind.__name__, (kind,), members | own) if members else kind


class _ClassAttribute:
    """Unlike a property, it gives way to an instance's own."""

    def __init__(self, shadows: Shadows, kind: type, name: str) -> None:
        self._shadows, self._kind, self._name = shadows, kind, name

    def __get__(self, *_: object) -> Any:
        return getattr(self._shadows.wrap_class(self._kind), self._name)


class Sparse:
    """Stands for a captured list that is only appended to, or a dict that is only used by key.

    The other items are then not guarded, and may change freely. After any other use, the function
    is traced again with a copy.
    """

    def __init__(self, shadows: Shadows, real: Any, variable: str, path: str) -> None:
        self._shadows, self._real, self._variable, self._path = shadows, real, variable, path
        self._copy: Any = None
        self._items: dict[Any, Any] = {}

    def open(self) -> Any:
        """The attempt is given up, but goes on so that it finds all others that need this."""
        if self._copy is None:
            self._shadows.require_whole(self._path)
            self._copy = wrap_container(
                self._shadows, self._real, self._variable, self._path, Role.CAPTURED
            )
        return self._copy

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return type(self.open())

    def __getattr__(self, name: str) -> Any:
        return getattr(self.open(), name)


def _opened(name: str) -> Callable[..., Any]:
    return lambda self, *arguments: getattr(self.open(), name)(*arguments)


class SparseList(Sparse):
    def append(self, value: Any) -> None:
        self._shadows.effects.append((list.append, self, value))


class SparseDict(Sparse):
    def __contains__(self, key: Any) -> bool:
        if not _are_plain([key := _fix(key)]):
            return key in self.open()
        if key in self._items:
            return True
        source, is_there = self._shadows.source, key in self._real
        source.require(f"({source.name(key)} in {self._variable}) is {is_there}")
        return is_there

    def __getitem__(self, key: Any) -> Any:
        if not _are_plain([key := _fix(key)]) or (key not in self._items and key not in self._real):
            return self.open()[key]
        if key not in self._items:
            expression, path = f"{self._variable}[{self._shadows.source.name(key)}]", self._path
            self._items[key] = self._shadows.wrap(
                self._real[key], expression, f"{path}[{key!r}]", name=f"item {key!r} in '{path}'"
            )
        return self._items[key]

    def __setitem__(self, key: Any, value: Any) -> None:
        if not _are_plain([key := _fix(key)]):
            self.open()[key] = value
        elif self._items.get(key, self) is not value:
            self._items[key] = value
            self._shadows.effects.append((operator.setitem, self, key, value))

    def get(self, key: Any, default: Any = None) -> Any:
        return self[key] if key in self else default  # noqa: SIM401


def _fix(key: Any) -> Any:
    return key.fix() if issubclass(type(key), Number) else key


def _complete(own: type, real: type, protocol: Any) -> None:
    """Python looks for special methods in the class alone, and `match` for the protocol."""
    for name in vars(real):
        is_special = name.startswith("__") and callable(vars(real)[name])
        if is_special and name not in (*vars(own), "__new__", "__init__", "__getattribute__"):
            setattr(own, name, _opened(name))
    own.__radd__ = lambda self, other: other + self.open()  # type: ignore[attr-defined]
    protocol.register(own)


_complete(SparseList, list, Sequence)
_complete(SparseDict, dict, Mapping)
SPARSE: dict[type, type[Sparse]] = {list: SparseList, dict: SparseDict}
