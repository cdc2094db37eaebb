"""Lets NumPy's own functions take traced arrays, by handing them to ours of the same name."""

from collections.abc import Sequence
from typing import Any

import numpy as np

import kernelfuse as kf

from ._combiners import find_name
from ._components import Components, from_objects, to_objects
from ._errors import TraceError

_RENAMED = {
    "absolute": "abs",
    "fabs": "abs",
    "conjugate": "conj",
    "amax": "max",
    "amin": "min",
    "around": "round",
    "cumulative_sum": "cumsum",
    "cumulative_prod": "cumprod",
}


def _find(name: str) -> Any:
    if (own := _RENAMED.get(name, name)) in kf.__all__:
        return getattr(kf, own)
    raise TraceError(f"numpy.{name} cannot be traced; write it with kernelfuse's functions")


def _assign(result: Any, out: Any) -> Any:
    if out is None:
        return result
    (out[0] if isinstance(out, tuple) else out)[...] = result
    return out[0] if isinstance(out, tuple) else out


def call_ufunc(ufunc: np.ufunc, method: str, inputs: Sequence[Any], options: dict[str, Any]) -> Any:
    combining: Any
    function, out = _find(ufunc.__name__), options.pop("out", None)
    if isinstance(inputs[0], Components):
        if method != "__call__":
            options = {key: options[key] for key in ("axis", "keepdims") if key in options}
            unrolled = getattr(np.frompyfunc(function, 2, 1), method)
            return from_objects(unrolled(*map(to_objects, inputs), **options))
        # The earlier and the later state are not the combiner's to change.
        out = None
    if method == "__call__" and not options:
        return _assign(function(*inputs), out)
    if method in ("accumulate", "reduce") and (name := find_name(ufunc)):
        x, dtype = inputs[0], options.pop("dtype", None)
        if name in ("add", "mul"):
            functions = (kf.cumsum, kf.cumprod) if method == "accumulate" else (kf.sum, kf.prod)
            combining = functions[name == "mul"]
            return _assign(combining(x, dtype=dtype, **{"axis": 0} | options), out)
        if "initial" in options:
            options["init"] = options.pop("initial")
        combining = kf.scan if method == "accumulate" else kf.reduce
        return _assign(combining(name, kf.asarray(x, dtype), **{"axis": 0} | options), out)
    asked = f"{ufunc.__name__}{'' if method == '__call__' else '.' + method}"
    raise TraceError(
        f"numpy.{asked}({', '.join(key + '=' for key in options)}) cannot be traced; write it with "
        "kernelfuse's functions"
    )


def call_function(function: Any, arguments: Sequence[Any], options: dict[str, Any]) -> Any:
    if function in (np.shape, np.ndim, np.size):
        return getattr(arguments[0], function.__name__)
    if function is np.copy:
        return arguments[0].copy()
    out = options.pop("out", None)
    name = f"{function.__module__}.{function.__name__}".removeprefix("numpy.")
    return _assign(_find(name)(*arguments, **options), out)
