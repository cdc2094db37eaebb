"""Decides which of a call's lists of numbers are arrays. A list that works as a list stays one."""

from typing import Any

import numpy as np

from .._frameworks.arraylike import convert
from .._frameworks.numpy import NumPy
from .._frameworks.places import Place

#: To trace more numbers than this one by one would take long.
_MAX_TRACED_NUMBERS = 1024


class Lists:
    """It lasts through all attempts at one trace."""

    def __init__(self) -> None:
        self._arrays: set[str] = set()
        #: Long ones are arrays on trial, which stands if the call has no other tensor.
        self._on_trial: set[str] | None = set()
        #: The others, and their stand-ins.
        self._names: set[str] = set()
        self._shadows: list[tuple[Any, str]] = []

    def is_array(self, value: list[Any], name: str) -> bool:
        if (array := convert(value)) is None:
            return False
        if self._on_trial is not None and array.size > _MAX_TRACED_NUMBERS:
            self._on_trial.add(name)
            return True
        self._names.add(name)
        return name in self._arrays

    def note(self, shadow: Any, name: str) -> None:
        if name in self._names:
            self._shadows.append((shadow, name))

    def retract(self, tensors: set[str]) -> bool:
        """Ends the trial if any other tensor has been met. The function is then traced again."""
        if not self._on_trial or tensors <= self._on_trial | self._arrays:
            return False
        self._on_trial = None
        return True

    def convert(self, failure: Exception | None, place: Place | None) -> bool:
        """After the last attempt: whether more of them are arrays now, for another."""
        wanted = set() if place else self._names
        is_asked = isinstance(failure, AttributeError) and hasattr(np.ndarray, failure.name or "")
        if is_asked and place and isinstance(place.framework, NumPy):
            wanted = {
                name for shadow, name in self._shadows if shadow is getattr(failure, "obj", None)
            }
        if wanted <= self._arrays:
            return False
        self._arrays |= wanted
        return True
