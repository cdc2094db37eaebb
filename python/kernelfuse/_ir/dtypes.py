"""Element types."""

import math
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from .errors import TraceError
from .operators import ops

_RANKS = {"b": 0, "u": 1, "i": 1, "f": 2, "c": 3}


@dataclass(frozen=True, eq=False)
class DType:
    """An element type, such as `kf.float32`.

    It compares equal to the type of the same name in NumPy, PyTorch or JAX, and any `dtype`
    argument also accepts those types, or the name as a string. In a jitted function, calling it
    converts an array.

    >>> kf.float32 == np.float32, kf.float32.itemsize
    (True, 4)
    >>> kf.jit(lambda x: kf.float32(x))(np.array([1, 2]))
    array([1., 2.], dtype=float32)
    """

    name: str
    kind: str
    bits: int
    #: The bits of a float's fraction, or of those of a complex number's parts.
    fraction_bits: int = 0
    mlir: str = field(init=False)
    #: That of NumPy's type, which it equals.
    _hash: int = field(init=False)

    def __post_init__(self) -> None:
        spelled = (
            "bf16"
            if self.name == "bfloat16"
            else f"{'f' if self.rank >= 2 else 'i'}{self.bits // self.part_count}"
        )
        vars(self).update(
            mlir=spelled, _hash=hash(self.name if spelled == "bf16" else np.dtype(self.name))
        )

    def __repr__(self) -> str:
        return self.name

    def __reduce__(self) -> tuple[Any, ...]:
        return as_dtype, (self.name,)

    def __hash__(self) -> int:
        return self._hash

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or self is bfloat16:
            raise AttributeError(name)
        return getattr(self.dtype, name)

    def __eq__(self, other: object) -> bool:
        return self is find_dtype(other)

    def __call__(self, x: Any) -> Any:
        """Casts."""
        return ops.astype(x, self)

    @property
    def dtype(self) -> np.dtype[Any]:
        """NumPy looks for this, wherever it takes a type."""
        return np.dtype(self.name)

    @property
    def type(self) -> "DType":
        """So that `x.dtype.type(y)` casts, as in NumPy."""
        return self

    @property
    def itemsize(self) -> int:
        return max(self.bits // 8, 1)

    @property
    def rank(self) -> int:
        """Orders booleans, integers, floats and complex numbers."""
        return _RANKS[self.kind]

    @property
    def part(self) -> "DType":
        """The type of a complex number's real part. Any other type is its own."""
        return DTYPES[f"float{self.bits // 2}"] if self.kind == "c" else self

    @property
    def complex(self) -> "DType":
        """That of a float of 32 or 64 bits."""
        return DTYPES[f"complex{2 * self.bits}"]

    @property
    def part_count(self) -> int:
        return 2 if self.kind == "c" else 1

    @property
    def exponent_bits(self) -> int:
        return self.part.bits - 1 - self.fraction_bits

    @property
    def largest(self) -> float:
        """The largest finite value of a float."""
        return math.ldexp(2 - 2.0**-self.fraction_bits, (1 << self.exponent_bits - 1) - 1)

    @property
    def wide(self) -> "DType":
        """The type in which it accumulates."""
        return float32 if self.kind == "f" and self.bits == 16 else self

    @property
    def lowest(self) -> int:
        """Of an integer type, as is `highest`."""
        return -(1 << (self.bits - 1)) if self.kind == "i" else 0

    @property
    def highest(self) -> int:
        return self.lowest + (1 << self.bits) - 1

    def holds(self, value: Any) -> bool:
        return bool(self.lowest <= value <= self.highest)


DTYPES: dict[str, DType] = {}


def _define(name: str, kind: str, bits: int, fraction_bits: int = 0) -> DType:
    return DTYPES.setdefault(name, DType(name, kind, bits, fraction_bits))


bool_ = _define("bool", "b", 1)
int8, int16, int32, int64 = (_define(f"int{bits}", "i", bits) for bits in (8, 16, 32, 64))
uint8, uint16, uint32, uint64 = (_define(f"uint{bits}", "u", bits) for bits in (8, 16, 32, 64))
float16 = _define("float16", "f", 16, fraction_bits=10)
float32 = _define("float32", "f", 32, fraction_bits=23)
float64 = _define("float64", "f", 64, fraction_bits=52)
bfloat16 = _define("bfloat16", "f", 16, fraction_bits=7)
complex64, complex128 = (
    _define(f"complex{2 * part.bits}", "c", 2 * part.bits, part.fraction_bits)
    for part in (float32, float64)
)


def find_dtype(name: Any) -> DType | None:
    if name is None or isinstance(name, DType):
        return name
    if found := DTYPES.get(str(name).removeprefix("torch.")):
        return found
    try:
        return DTYPES.get(np.dtype(name).name)
    except (TypeError, ValueError):
        return None


def as_dtype(name: object) -> DType:
    if found := find_dtype(name):
        return found
    raise TraceError(f"there is no element type {name}; use one of {', '.join(DTYPES)}")
