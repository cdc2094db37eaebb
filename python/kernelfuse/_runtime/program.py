"""A program as text that needs nothing else, and the programs that the compiler derives from it.

So a framework can store the text in its graphs, and run it in another process.
"""

from __future__ import annotations

import functools
import json
import os
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from .. import _native
from .._frameworks.devices import open_device
from .._ir import errors
from .._ir.writer import Fault
from .signature import Signature

Gradient = _native.Gradient
#: Such a line has, in JSON, the number of an argument that is a flag, and its fault.
_FAULT = "// fault "
_KINDS = (errors.TraceError, errors.IndexOutOfRange, errors.IntegerOutOfRange)
#: A program that is compiled for this device is checked, but not planned.
_UNPLANNED = "REFERENCE"
Numbers = tuple[int, ...]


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


class Split(NamedTuple):
    """A gradient in two parts."""

    #: Gives the results, and after them what is worth keeping.
    primal: Program
    #: Takes the arguments, all that `primal` gives, and a cotangent for each float result.
    backward: Program
    #: For each of those but the cotangents, whether `backward` uses more than its shape.
    reads: tuple[bool, ...]
    #: Whether none that it reads is a float, so that the gradient is the same for any arguments.
    is_linear: bool


class Program:
    """Its callers number and pass its operands without the flags, which an executable adds."""

    def __init__(self, text: str) -> None:
        self.text = text
        #: By the number of their flag, among all arguments.
        self.faults: dict[int, Fault] = {}
        for line in text.split("\n"):
            if not line.startswith(_FAULT):
                break
            at, name, cause, file, number = json.loads(line.removeprefix(_FAULT))
            kind = next(each for each in _KINDS if each.__name__ == name)
            self.faults[at] = Fault(kind, cause, (file, number))
        self._derived: dict[object, Any] = {}

    @staticmethod
    @functools.lru_cache(maxsize=1024)
    def read(text: str) -> Program:
        return Program(text)

    @staticmethod
    def write(source: str, faults: Mapping[int, Fault]) -> Program:
        rows = ([at, x.kind.__name__, x.text, *x.place] for at, x in faults.items())
        return Program.read("".join(f"{_FAULT}{json.dumps(row)}\n" for row in rows) + source)

    @property
    def name(self) -> str:
        return self.text.partition("func.func @")[2].partition("(")[0].strip('"')

    @functools.cached_property
    def signature(self) -> Signature:
        text = compile_source(self.text, open_device(_UNPLANNED)).emit(_native.OutputKind.SIGNATURE)
        return Signature(json.loads(text), self.faults)

    def _derive(
        self, kind: Gradient, by: Numbers = (), of: Numbers = (), mapped: Numbers = ()
    ) -> Program:
        if (key := (kind, by, of, mapped)) not in self._derived:
            own, faults = self.signature, dict(self.faults)
            made = _native.compile(
                self.text,
                open_device(_UNPLANNED),
                gradient=kind,
                by=[own.arguments[at].number for at in by],
                of=[own.results[at].number for at in of],
                mapped=[own.arguments[at].number for at in mapped],
            )
            if kind is Gradient.BACKWARD:
                count = len(own.arguments) + len(own.flags)
                faults |= {count + x.alias: faults[x.number] for x in own.flags if x.alias >= 0}
            source = made.emit(_native.OutputKind.SOURCE).decode()
            self._derived[key] = Program.write(source, faults)
        found: Program = self._derived[key]
        return found

    def map(self, over: Numbers) -> Program:
        """It runs this one for each slice of those arguments, and stacks the results."""
        return self._derive(Gradient.NONE, mapped=over)

    def push(self, by: Numbers, of: Numbers) -> Program:
        """From the arguments and the tangents of some, it gives the tangents of some results."""
        return self._derive(Gradient.FORWARD, by, of)

    def pull(self, by: Numbers, of: Numbers) -> Program:
        """From the arguments and the cotangents of some results, it gives the gradients of some."""
        return self._derive(Gradient.REVERSE, by, of)

    def list_varying(self, by: Numbers) -> Numbers:
        """The results that have a derivative by any of these arguments."""
        if (key := ("varying", by)) not in self._derived:
            results = enumerate(self.signature.results)
            self._derived[key] = tuple(at for at, x in results if not x.varies.isdisjoint(by))
        found: Numbers = self._derived[key]
        return found

    def split(self, by: Numbers) -> Split:
        """The gradient of all results that vary with these arguments."""
        if (key := ("split", by)) not in self._derived:
            of = self.list_varying(by)
            backward = self._derive(Gradient.BACKWARD, by, of)
            taken = backward.signature.arguments[: -len(of)]
            self._derived[key] = Split(
                self._derive(Gradient.PRIMAL, by, of),
                backward,
                tuple(not x.is_unread for x in taken),
                not any(x.dtype.kind == "f" and not (x.is_unread or x.is_scalar) for x in taken),
            )
        found: Split = self._derived[key]
        return found

    def takes_zeros(self, by: Numbers, seeded: Collection[int]) -> bool:
        """Whether the varying results but these may get zeros for cotangents.

        Otherwise a zero might meet an infinite slope, of a result that nobody has used.
        """
        results, varying = self.signature.results, self.list_varying(by)
        return all(at in seeded or not results[at].within.isdisjoint(seeded) for at in varying)

    def add_flags(self, operands: Sequence[Any]) -> list[Any]:
        """The arguments, with a layout in the place of each flag."""
        whole = list(operands)
        for at in sorted(self.faults):
            whole.insert(at, ((1,), (), 0))
        return whole
