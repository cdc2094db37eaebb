"""For PyTorch: a torch.compile backend, recurrences that train, and scans across ranks."""

from ._backend import Backend, backend
from ._recurrence import linear_recurrence
from ._sharded import sharded_scan

__all__ = ["Backend", "backend", "linear_recurrence", "sharded_scan"]
