"""The exceptions, and the place in the user's code that they name."""

import sys
from pathlib import Path
from types import FrameType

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
