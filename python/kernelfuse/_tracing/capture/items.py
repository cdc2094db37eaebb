"""Python's containers, and their subclasses, as lists of items."""

from collections import OrderedDict, defaultdict, deque
from collections.abc import Sequence
from typing import Any

Items = list[tuple[Any, Any]]
_BASES: tuple[Any, ...] = (OrderedDict, defaultdict, dict, list, deque, set)


def find_base(kind: type) -> Any:
    """Its methods do what they say, whatever a subclass overrides. None for any other type."""
    return next((base for base in _BASES if issubclass(kind, base)), None)


def read_items(container: Any) -> Items:
    """Each with its key or its position."""
    base = find_base(type(container))
    if issubclass(base, dict):
        return list(base.items(container))
    return list(enumerate(base.__iter__(container)))


def make_empty(like: Any, kind: type) -> Any:
    base = find_base(kind)
    empty = base.__new__(kind)
    if base is defaultdict:
        empty.default_factory = like.default_factory
    elif base is deque:
        deque.__init__(empty, (), like.maxlen)
    return empty


def replace_items(container: Any, keys: Sequence[Any], values: Sequence[Any]) -> None:
    base = find_base(type(container))
    if base is list:
        list.__setitem__(container, slice(None), values)
    elif issubclass(base, dict):
        if list(base.keys(container)) != list(keys[: base.__len__(container)]):
            base.clear(container)
        for key, value in zip(keys, values, strict=True):
            base.__setitem__(container, key, value)
    else:
        base.clear(container)
        (deque.extend if base is deque else set.update)(container, values)


def make_tuple(kind: Any, values: Sequence[Any]) -> Any:
    return tuple.__new__(kind, values) if hasattr(kind, "_fields") else kind(values)
