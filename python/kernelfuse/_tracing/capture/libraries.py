"""What is assumed about code that is not the user's: which of it is constant, and which is not."""

import contextlib
import enum
import functools
import io
import random
import sys
import threading
import types
from collections.abc import Callable, Iterator, MappingView
from pathlib import Path, PosixPath
from typing import Any, NoReturn

import numpy as np

from ..._ir.errors import TraceError

_PASS_IT_IN = "do that outside the function, and pass the result in as an argument"

#: By module, the functions that read or change the world. None stands for all.
_IMPURE: dict[str, tuple[str, ...] | None] = {
    **dict.fromkeys(["time", "posix", "secrets", "subprocess", "socket", "tempfile", "shutil"]),
    "builtins": ("input",),
    "io": ("open",),
    "_io": ("open",),
    "uuid": ("uuid1", "uuid4"),
    "datetime": ("now", "utcnow", "today"),
    "random": ("SystemRandom",),
    "numpy": ("load", "loadtxt", "genfromtxt", "fromfile", "save", "savez", "savetxt"),
    "torch": ("load", "save", "seed", "manual_seed"),
}
#: Given a seed, they make a generator that starts alike in every call.
_SEEDED = ("default_rng", "RandomState", "Random", "SeedSequence", "PCG64", "MT19937", "Philox")
_TORCH_DRAWS = (
    "rand",
    "normal",
    "uniform",
    "bernoulli",
    "multinomial",
    "poisson",
    "dropout",
    "exponential",
    "geometric",
    "cauchy",
    "log_normal",
    "_standard_gamma",
)
#: Their objects hold a state that only their own methods show.
_STATEFUL = ("array", "_contextvars", "weakref", "_queue", "mmap", "_socket")
_VIEWS = (
    Iterator,
    MappingView,
    io.IOBase,
    memoryview,
    bytearray,
    types.MappingProxyType,
    threading.local,
)
_STATELESS = ("kernelfuse", "typing", "logging", "_thread", "torch._ops")


def get_package(module: object) -> str:
    return str(module).partition(".")[0]


@functools.cache
def is_library(module: str | None, own_package: str) -> bool:
    """A library's globals are taken to be constant. The traced function's own package is none."""
    package = get_package(module)
    if package in ("kernelfuse", "numpy", "torch", "jax", "cupy", *sys.stdlib_module_names):
        return True
    if package.startswith(("_cython", "pybind11", "nanobind")):
        return True
    folders = Path(getattr(sys.modules.get(package), "__file__", None) or "").parts
    return package != own_package and not {"site-packages", "dist-packages"}.isdisjoint(folders)


def is_constant(value: object, own_package: str) -> bool:
    """Whether all that a function can learn from this object stays as it is."""
    kind = type(value)
    module = kind.__module__
    if issubclass(kind, enum.Enum | str | bytes | int | float | np.generic):
        return True
    if any(value is stream for stream in (sys.stdout, sys.stderr)):
        return True
    if not is_library(module, own_package):
        return False
    if module.startswith(_STATELESS) and not issubclass(kind, threading.local):
        return True
    if (
        module in _STATEFUL
        or "random" in module
        or kind.__name__ == "Generator"
        or issubclass(kind, _VIEWS)
    ):
        return False
    compares_by_value = kind.__hash__ not in (None, object.__hash__)
    is_built_in = callable(value) and not isinstance(kind.__call__, types.FunctionType)
    return compares_by_value or is_built_in or not hasattr(value, "__dict__")


def refuse_effect(what: str) -> NoReturn:
    raise TraceError(f"{what} would happen only once, when the function is traced; {_PASS_IT_IN}")


class UnreadPath(PosixPath):
    def _refuse(self, *_: object, **__: object) -> NoReturn:
        refuse_effect(f"the access to {self}")

    open = stat = lstat = iterdir = glob = rglob = mkdir = touch = unlink = _refuse


def guard_function(function: Any) -> Any:
    """A library's function or class, or one that refuses to be called in its place."""
    if function is Path:
        return UnreadPath
    name, owner = getattr(function, "__name__", None), getattr(function, "__self__", None)
    module = str(getattr(owner if isinstance(owner, type) else function, "__module__", ""))
    impure = _IMPURE.get(get_package(module), ())
    is_seeded = "random" in module and name in _SEEDED
    draws = module.startswith(("numpy.random", "cupy.random")) and not isinstance(function, type)
    is_impure = not isinstance(function, type) if impure is None else name in impure
    if not (is_impure or draws or is_seeded) or name == "fspath":
        return function

    def guarded(*arguments: Any, **options: Any) -> Any:
        seed = next(iter((*arguments, *options.values())), None)
        if not is_seeded or seed is None:
            refuse_effect(f"the call of {name}")
        return function(*arguments, **options)

    return guarded


@functools.cache
def _make_torch_mode() -> Callable[[], Any]:
    class RefusingDraws(sys.modules["torch"].overrides.TorchFunctionMode):  # type: ignore[misc]
        def __torch_function__(
            self, function: Any, _: Any, args: Any = (), kwargs: Any = None
        ) -> Any:
            name, options = getattr(function, "__name__", ""), kwargs or {}
            if name.startswith(_TORCH_DRAWS) and name != "normalize" and options.get("training", 1):
                refuse_effect(f"the call of {name}")
            return function(*args, **options)

    return RefusingDraws


def _get_random_states() -> object:
    numpy = sys.modules.get("numpy.random")
    return (
        random.getstate(),
        numpy and repr(numpy.get_state()[2:]),
        numpy and numpy.get_state()[1][0],
    )


@contextlib.contextmanager
def refusing_draws() -> Iterator[None]:
    """Catches the random numbers that a library draws on the function's behalf."""
    # Another thread may draw from the same generators.
    before: Any = _get_random_states() if threading.active_count() == 1 else None
    with _make_torch_mode()() if "torch" in sys.modules else contextlib.nullcontext():
        yield
    after: Any = before and _get_random_states()
    if before and any(
        old is not None and old != new for old, new in zip(before, after, strict=True)
    ):
        refuse_effect("drawing random numbers, as this function does through a library,")
