"""Where a program runs, and compiling for that place."""

import contextlib
import functools
import os
from collections.abc import Iterator
from contextvars import ContextVar
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from . import _native
from ._frameworks import HOST, Framework, find_framework
from ._rules import Rules

SIMULATING = ContextVar("kernelfuse.simulating", default=False)


@contextlib.contextmanager
def simulate() -> Iterator[None]:
    """Meanwhile, calls on tensors in host memory run the GPU's kernels on a simulator."""
    token = SIMULATING.set(True)
    try:
        yield
    finally:
        SIMULATING.reset(token)


@functools.cache
def open_device(kind: _native.DeviceKind, ordinal: int) -> _native.Device:
    return _native.Device(kind, max(ordinal, 0))


@dataclass(frozen=True)
class Place:
    framework: Framework
    device: Any
    simulated: bool
    rules: Rules

    @staticmethod
    def on(framework: Framework, device: Any) -> "Place":
        """Under the settings that hold now."""
        on_host = framework.get_ordinal(device) == HOST
        return Place(
            framework, device, on_host and SIMULATING.get(), framework.get_rules(on_gpu=not on_host)
        )

    @staticmethod
    def of(tensor: Any) -> "Place":
        owner = find_framework(tensor)
        assert owner
        return Place.on(owner, owner.get_device(tensor))

    def renew(self) -> "Place":
        return Place.on(self.framework, self.device)

    @property
    def ordinal(self) -> int:
        return self.framework.get_ordinal(self.device)

    def open(self) -> _native.Device:
        kinds = _native.DeviceKind
        host = kinds.SIM if self.simulated else kinds.CPU
        return open_device(host if self.ordinal == HOST else kinds.CUDA, self.ordinal)


def _find_cache() -> bytes:
    if (named := os.environ.get("KERNELFUSE_CACHE_DIR")) is not None:
        return os.fsencode(named)
    try:
        root = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    except RuntimeError:
        return b""
    return os.fsencode(root / "kernelfuse")


@functools.lru_cache(maxsize=256)
def compile_source(source: str, device: _native.Device) -> _native.Program:
    """The layers of a model come out as the same text, and so share their kernels."""
    return _native.compile(source, device, _find_cache())
