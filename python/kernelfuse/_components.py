"""The vectors and matrices inside a combiner, which are unrolled into single numbers."""

from typing import Any

import numpy as np

from ._array import Array


class Components(np.ndarray[Any, Any]):
    """A vector or matrix in a combiner's state: NumPy holds its elements, and so unrolls it."""

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        return Array.__array_ufunc__(self, ufunc, method, *inputs, **options)  # type: ignore[arg-type]

    def __array_function__(self, function: Any, kinds: Any, arguments: Any, options: Any) -> Any:
        if function in (np.where, np.clip):
            return Array.__array_function__(self, function, kinds, arguments, options)  # type: ignore[arg-type]
        return from_objects(super().__array_function__(function, (np.ndarray,), arguments, options))


def to_objects(value: Any) -> np.ndarray[Any, Any]:
    if isinstance(value, np.ndarray):
        return np.asarray(value).astype(object)
    if isinstance(value, list | tuple):
        return np.stack([to_objects(each) for each in value])
    box = np.empty((), object)
    box[()] = value
    return box


def from_objects(value: Any) -> Any:
    if not isinstance(value, np.ndarray):
        return value
    return value.view(Components) if value.ndim else value[()]
