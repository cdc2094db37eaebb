"""The table through which the operators and methods of types, sizes and arrays reach functions.

Those functions are made of arrays and sizes, so `_ops` fills the table when it is imported.
"""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any


class Traced:
    """What stands for an array while a function is traced. Its operators outrank a size's."""

    __slots__ = ()


class _Table:
    #: The names that users can call too.
    public: frozenset[str] = frozenset()

    if TYPE_CHECKING:

        def __getattr__(self, name: str) -> Callable[..., Any]: ...


ops = _Table()
