"""The table of lowerings, with all that fill it."""

from . import _calls, _collectives, _indexing, _layouts, _pointwise, _windows  # noqa: F401
from ._registry import LOWERINGS

__all__ = ["LOWERINGS"]
