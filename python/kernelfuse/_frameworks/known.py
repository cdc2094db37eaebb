"""Which library a tensor belongs to."""

import functools
import sys
from collections.abc import Callable
from typing import TypeVar

from .base import Framework
from .dlpack import DeviceArray, DLPack, Warp, WarpArray
from .jax import Jax
from .numpy import CuPy, NumPy
from .torch import Torch

_KNOWN: tuple[tuple[str, str, Callable[[], Framework]], ...] = (
    ("numpy", "ndarray", NumPy),
    ("torch", "Tensor", Torch),
    ("cupy", "ndarray", CuPy),
    ("jax", "Array", Jax),
    (WarpArray.__module__, WarpArray.__name__, Warp),
    (DLPack.__module__, DeviceArray.__name__, DLPack),
)
_F = TypeVar("_F", bound=Framework)
_make = functools.cache(lambda kind: kind())


def get_framework(kind: Callable[[], _F]) -> _F:
    found: _F = _make(kind)
    return found


#: For each type that has been an argument. None if it is no tensor.
FRAMEWORKS: dict[type, Framework | None] = {}


def find_framework(value: object) -> Framework | None:
    """No framework is imported for this: a value of its own shows that it is there."""
    if type(value) not in FRAMEWORKS:
        owners = (
            get_framework(kind)
            for module, name, kind in _KNOWN
            if isinstance(value, getattr(sys.modules.get(module), name, ()))
        )
        FRAMEWORKS[type(value)] = next(owners, None)
    return FRAMEWORKS[type(value)]


def get_owner(tensor: object) -> Framework:
    owner = find_framework(tensor)
    assert owner
    return owner
