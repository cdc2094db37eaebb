"""For PyTorch: jitted functions as ops, a torch.compile backend, and scans that train.

Importing this registers the op, which a program from `torch.export` needs.
"""

from typing import TYPE_CHECKING, Any

from . import _op  # noqa: F401
from ._recurrence import linear_recurrence
from ._sharded import sharded_scan

if TYPE_CHECKING:
    from ._backend import Backend, backend

__all__ = ["Backend", "backend", "linear_recurrence", "sharded_scan"]


def __getattr__(name: str) -> Any:
    """The backend imports PyTorch's compiler, which takes seconds. Eager calls need neither."""
    if name not in ("Backend", "backend"):
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from . import _backend

    return getattr(_backend, name)
