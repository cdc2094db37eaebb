"""The exceptions, and the place in the user's code that they name."""

import functools
import inspect
import sys
from collections.abc import Callable
from pathlib import Path
from types import FrameType
from typing import ParamSpec, TypeVar

_PACKAGE = str(Path(__file__).parent) + "/"


class Error(RuntimeError):
    """Compiling or running failed."""


class TraceError(Error, ValueError):
    """A traced function asks for what cannot be done. The text starts with its file and line."""

    def __init__(self, cause: str) -> None:
        file, line = find_caller()
        super().__init__(f"{file}:{line}: {cause}")

    def __reduce__(self) -> tuple[object, ...]:
        return TraceError.__new__, (TraceError, *self.args)


def find_caller() -> tuple[str, int]:
    """The innermost line that is neither ours nor NumPy's."""
    frame: FrameType | None = sys._getframe(1)
    while frame is not None:
        file = frame.f_code.co_filename
        module = str(frame.f_globals.get("__name__")).partition(".")[0]
        if not file.startswith(_PACKAGE) and module not in ("numpy", "contextlib"):
            return file, frame.f_lineno
        frame = frame.f_back
    return "<unknown>", 0


_P = ParamSpec("_P")
_R = TypeVar("_R")

#: PyTorch's names for options.
_OTHER_SPELLINGS = {"dim": "axis", "dims": "axes", "keepdim": "keepdims"}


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
                own, cause = signature.parameters, f"cannot be called so ({mismatch})"
                remedy = f"its parameters are {', '.join(own)}"
                if unknown := next((key for key in options if key not in own), None):
                    cause = f"takes no {unknown}="
                    if (spelling := _OTHER_SPELLINGS.get(unknown)) in own:
                        remedy = f"write {spelling}="
                raise TraceError(f"{function.__name__} {cause}; {remedy}") from None
            raise

    return checked
