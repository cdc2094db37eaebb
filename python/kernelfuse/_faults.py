"""Errors that only the data shows, such as an index out of range.

A kernel that finds one sets a flag in memory that the host can read. So nobody waits for it, and
on a GPU it is raised by the first call that finds the flag set.
"""

from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import NDArray

import kernelfuse as kf

from . import _native
from ._array import Array
from ._dtypes import int64
from ._emitting import as_tensor, emit_op, names
from ._errors import TraceError, find_caller
from ._mapping import apply
from ._operands import emit_constant
from ._scalars import cast
from ._trace import Fault, current

_FLAGS_PER_PAGE = 512
#: A flag is the value at fault with these bits flipped, so that 0 can mean none.
_MARK = 0x5BD1E995_9E3779B9


def report(x: Array, is_wrong: Callable[[Array], Array], kind: type[TraceError], text: str) -> None:
    """Raises an error if one of these integers is wrong. It stands for `{}` in the text."""
    trace, x = current(), as_tensor(x)
    if trace.step:
        trace.step.checks.append((x.snapshot(), (is_wrong, kind, text)))
        return
    x = kf.ravel(x)
    flag = Array([f"%flag{len(trace.faults)}"], int64, (1,))

    def mark(value: Array) -> Array:
        return cast(value, int64) ^ emit_constant(_MARK, int64)

    at = apply(lambda value: -cast(~is_wrong(value), int64), [x])
    marked = apply(mark, [x])
    head = (
        f"kernel.scatter {names([marked])} into({names([flag])}) at({names([at])}) axis = 0 unique"
    )
    (result,) = emit_op(head, [marked, flag, at], [(int64, (1,))])
    trace.faults.append(Fault(kind, text, find_caller(), result.parts[0]))


def raise_first(flags: NDArray[np.int64], faults: Sequence[Fault], when: str = "") -> None:
    at = np.flatnonzero(flags)[0]
    fault, value = faults[at], int(flags[at]) ^ _MARK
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
