"""What NumPy takes for an array, and is none: series, data frames, and lists of numbers."""

import sys
from typing import Any

import numpy as np
from numpy.typing import NDArray

_TABLES = {"pandas": ("Series", "Index", "DataFrame"), "polars": ("Series", "DataFrame")}


def is_table(value: object) -> bool:
    """No library is imported for this: a value of its own shows that it is there."""
    return any(
        isinstance(value, getattr(sys.modules.get(module), name, ()))
        for module, names in _TABLES.items()
        for name in names
    )


def _holds_numbers(items: list[Any]) -> bool:
    kinds = set(map(type, items))
    if kinds == {list}:
        return all(map(_holds_numbers, items))
    return all(issubclass(kind, int | float | complex | np.number | np.bool_) for kind in kinds)


def convert(value: Any) -> NDArray[Any] | None:
    """None for a list that is ragged, or that holds more than numbers.

    The array is read-only. It may be a copy, in which a change in place would be lost.
    """
    if type(value) is list and not _holds_numbers(value):
        return None
    try:
        array = np.asarray(value).view()
    except ValueError:
        return None
    array.flags.writeable = False
    return array
