"""The flags that kernels set for faults, in memory that the host can read.

So nobody waits for them, and on a GPU a fault is raised by the first call that finds its flag set.
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from .. import _native
from .._ir.writer import FLAG_MARK, Fault

_FLAGS_PER_PAGE = 512


def raise_first(flags: NDArray[np.int64], faults: Sequence[Fault], when: str = "") -> None:
    at = np.flatnonzero(flags)[0]
    fault, value = faults[at], int(flags[at]) ^ FLAG_MARK
    flags[:] = 0
    raise fault.kind(when + fault.text.format(value), fault.place)


class _Page:
    def __init__(self, device: _native.Device, count: int) -> None:
        self.device, self.flags = device, device.allocate_flags(max(count, _FLAGS_PER_PAGE))
        self.faults: list[Fault] = []
        self.used, self.clear = memoryview(b""), b""


#: They are never given back, as a graph that the caller has captured may set a flag at any time.
PAGES: list[_Page] = []
_PLACED: dict[object, NDArray[np.int64]] = {}


def place_flags(device: _native.Device, faults: tuple[Fault, ...]) -> NDArray[np.int64]:
    """Flags for a program on a GPU, which `poll` watches from now on."""
    if (device, faults) in _PLACED:
        return _PLACED[device, faults]
    roomy = (p for p in PAGES if p.device is device and len(p.faults) + len(faults) <= p.flags.size)
    if not (page := next(roomy, None)):
        PAGES.append(page := _Page(device, len(faults)))
    page.faults += faults
    used = page.flags[: len(page.faults)]
    page.used, page.clear = used.data, bytes(used.nbytes)
    return _PLACED.setdefault((device, faults), used[-len(faults) :])


def poll() -> None:
    for page in PAGES:
        if page.used.tobytes() != page.clear and page.flags.any():
            raise_first(page.flags, page.faults, "in an earlier call on the GPU, ")
