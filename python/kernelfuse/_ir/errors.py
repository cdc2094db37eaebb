"""The exceptions, and the place in the user's code that they name."""

import contextlib
import functools
import inspect
import sys
import traceback
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from pathlib import Path
from types import FrameType
from typing import ParamSpec, TypeVar

_PACKAGE = str(Path(__file__).parents[1]) + "/"
_LIBRARIES = frozenset({"numpy", "torch", "jax", "cupy", "warp", *sys.stdlib_module_names})


class Error(RuntimeError):
    """Raised when compiling or running fails. It is the base class of `kf.TraceError`.

    >>> kf.jit(kf.exp).mlir()
    Traceback (most recent call last):
    kernelfuse.Error: exp has not been called; call it first, or pass arguments here
    """

    __module__ = "kernelfuse"


class TraceError(Error, ValueError):
    """Raised when a jitted function does something that cannot be compiled.

    The message starts with the file and line at fault, and says what to write instead.

    >>> kf.jit(lambda x: x[x > 0])(np.ones(3))
    Traceback (most recent call last):
    kernelfuse.TraceError: ...:1: a mask would make the shape depend on the data; ...
    """

    __module__ = "kernelfuse"

    def __init__(self, cause: str, place: tuple[str, int] | None = None) -> None:
        file, line = place or find_caller()
        super().__init__(f"{file}:{line}: {cause}")
        if (refusals := REFUSALS.get()) is not None:
            refusals.append(self)

    def __reduce__(self) -> tuple[object, ...]:
        return TraceError.__new__, (type(self), *self.args)


class IndexOutOfRange(TraceError, IndexError):
    pass


class ImpureStep(TraceError):
    pass


class IntegerOutOfRange(TraceError, OverflowError):
    pass


#: Those of the current trace.
REFUSALS: ContextVar[list[TraceError] | None] = ContextVar("kernelfuse.refusals", default=None)


@contextlib.contextmanager
def forgetting_refusals() -> Iterator[None]:
    """For a trial of our own, whose failure the user's code does not see."""
    token = REFUSALS.set([])
    try:
        yield
    finally:
        REFUSALS.reset(token)


def is_ours(frame: FrameType) -> bool:
    return frame.f_code.co_filename.startswith(_PACKAGE)


def is_asked_by_us() -> bool:
    """For a stand-in's method that shows the user's code what the plain value would."""
    return sys._getframe(2).f_code.co_filename.startswith(_PACKAGE)


def is_users(frame: FrameType) -> bool:
    if is_ours(frame):
        return False
    return str(frame.f_globals.get("__name__")).partition(".")[0] not in _LIBRARIES


def find_caller() -> tuple[str, int]:
    """The innermost line that is neither ours nor a library's."""
    frame: FrameType | None = sys._getframe(1)
    while frame and not is_users(frame):
        frame = frame.f_back
    return (frame.f_code.co_filename, frame.f_lineno) if frame else ("<unknown>", 0)


def list_lines(error: BaseException) -> list[tuple[str, int]]:
    """The user's lines that it has passed through, from the outermost."""
    frames = traceback.walk_tb(error.__traceback__)
    return [(frame.f_code.co_filename, line) for frame, line in frames if is_users(frame)]


_P = ParamSpec("_P")
_R = TypeVar("_R")

#: PyTorch's and JAX's names for options, and NumPy's where we follow PyTorch.
_OTHER_SPELLINGS = {
    "dim": "axis", "dims": "axes", "keepdim": "keepdims", "axis": "dim", "static_argnums": "static",
    "static_argnames": "static",
}  # fmt: skip


def checks_arguments(function: Callable[_P, _R]) -> Callable[_P, _R]:
    """A call that does not suit the parameters is told which there are."""

    @functools.wraps(function)
    def checked(*arguments: _P.args, **options: _P.kwargs) -> _R:
        try:
            return function(*arguments, **options)
        except TypeError:
            signature = inspect.signature(function)
            try:
                signature.bind(*arguments, **options)
            except TypeError as mismatch:
                own, cause = signature.parameters, f"got the wrong arguments ({mismatch})"
                remedy = f"its parameters are {', '.join(own)}"
                if unknown := next((key for key in options if key not in own), None):
                    cause = f"takes no {unknown}="
                    if (spelling := _OTHER_SPELLINGS.get(unknown)) in own:
                        remedy = f"write {spelling}="
                raise TraceError(f"{function.__name__} {cause}; {remedy}") from None
            raise

    return checked
