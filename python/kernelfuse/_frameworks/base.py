"""What the package needs to know of a library whose tensors it takes."""

import contextlib
import importlib
import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Sequence
from contextlib import AbstractContextManager
from types import ModuleType
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._ir.dtypes import DType, float64, int64
from .rules import NumPyRules, Rules

#: In the place of a GPU's ordinal: host memory, and tensors that have none.
HOST, NOWHERE = -1, -2
Shape = tuple[int, ...]
Allocator = Callable[[], Any]
Exporter = Callable[[Any], object]


class Framework(ABC):
    name: str
    is_mutable = True
    #: Whether it takes arrays from the host to wherever a call runs, by itself.
    moves_arrays = False
    #: Whether the caller's `use_stream` decides its stream.
    takes_any_stream = False
    #: Whether its allocator gives memory that later work on the stream may use once it is dropped.
    lends_memory = True
    #: The module that makes a program one of the library's own ops. It builds on all the rest of
    #: the package, and so is known here by name alone. See `_runtime.calls.OpCall`.
    integration = ""

    def get_rules(self, *, on_gpu: bool) -> Rules:
        return NumPyRules(int64, float64, on_gpu)

    def load_integration(self) -> ModuleType:
        return importlib.import_module(self.integration)

    @abstractmethod
    def describe(self, x: Any) -> Hashable:
        """All about a tensor that decides its program and its results' shapes. It must be quick."""

    def get_mode(self) -> Hashable:
        """The same, about the library's settings."""
        return None

    @abstractmethod
    def get_device(self, x: Any) -> Any: ...

    @abstractmethod
    def get_ordinal(self, device: Any) -> int:
        """The GPU, or HOST or NOWHERE."""

    def locate(self, x: Any) -> int:
        return self.get_ordinal(self.get_device(x))

    def is_tracking(self) -> bool:
        """Whether the library is recording gradients."""
        return False

    def is_intercepted(self) -> bool:
        """Whether a tracer or a transform must see each op."""
        return False

    def is_carried(self, x: Any) -> bool:
        """Whether the tensor is more than its memory, so that only the library's ops may use it."""
        return False

    def tracing(self) -> AbstractContextManager[object]:
        """Meanwhile the library's functions compute at once, whatever is recording them."""
        return contextlib.nullcontext()

    def check(self, x: Any, *, written: bool) -> str | None:
        """Why an argument cannot be taken."""
        return None

    def is_weak(self, x: Any) -> bool:
        return False

    def spell(self, dtype: DType) -> Any:
        """The library's own type."""
        return np.dtype(dtype.name)

    def to_numpy(self, x: Any) -> NDArray[Any]:
        """Its elements, in a type that holds them exactly. It waits for them."""
        return np.asarray(x)

    def fingerprint(self, x: Any) -> Hashable:
        return x.dtype, x.shape, self.to_numpy(x).tobytes()

    def can_copy(self, x: Any) -> bool:
        """Whether `copy` keeps all that a function may learn from it."""
        return True

    @abstractmethod
    def copy(self, x: Any) -> Any: ...

    def get_strides(self, x: Any) -> Sequence[int]:
        """In elements."""
        return [math.prod(x.shape[at + 1 :]) for at in range(len(x.shape))]


class Launching(Framework):
    """One that shows its memory and its streams, so that the package launches on them itself."""

    @abstractmethod
    def make_allocator(self, device: Any, dtype: DType, shape: Shape) -> Allocator: ...

    @abstractmethod
    def make_exporter(self, get_stream: Callable[[], int]) -> Exporter:
        """It gives a DLPack capsule or a buffer over the same memory, for work on that stream."""

    def get_result_exporter(self) -> Exporter:
        """The same, for a tensor that has just been allocated."""
        return self.make_exporter(int)

    def make_stream_getter(self, ordinal: int) -> Callable[[], int]:
        return int

    def note_written(self, tensors: Sequence[Any]) -> None:
        return None

    @abstractmethod
    def get_address(self, x: Any) -> int: ...

    @abstractmethod
    def span(self, x: Any, count: int) -> Any:
        """A vector of that many elements, from the lowest one of `x` on."""
