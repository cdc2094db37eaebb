"""Guards on all that code may read which cannot be given stand-ins, such as an enum's methods."""

from __future__ import annotations

import types
from collections.abc import Collection
from typing import TYPE_CHECKING, Any

from ..._frameworks.known import find_framework
from .guards import are_same
from .items import find_base

if TYPE_CHECKING:
    from .shadows import Shadows


def _list_names(code: types.CodeType) -> set[str]:
    inner = (each for each in code.co_consts if isinstance(each, types.CodeType))
    return set(code.co_names).union(*map(_list_names, inner))


def require_unchanged(
    shadows: Shadows, value: Any, expression: str, seen: set[int], names: Collection[str] = ()
) -> None:
    """Of a module, it looks only at `names`."""
    source, kind = shadows.source, type(value)

    def visit(part: Any, text: str, names: Collection[str] = names) -> None:
        require_unchanged(shadows, part, text, seen, names)

    def visit_table(table: Any, keys: Collection[str], names: Collection[str] = names) -> None:
        for key in sorted(key for key in keys if key in table and not key.startswith("__")):
            visit(table[key], f"{source.name(table)}[{source.name(key)}]", names)

    if owner := find_framework(value):
        contents = source.name(owner.fingerprint(value))
        source.require(f"{source.name(owner.fingerprint)}({expression}) == {contents}")
        return
    is_container = bool(find_base(kind)) or issubclass(kind, tuple)
    if is_container:
        source.require(f"{expression} is {source.name(value)}")
    else:
        shadows.require_same(value, expression)
    if id(value) in seen:
        return
    seen.add(id(value))
    if isinstance(value, dict):
        source.require(f"{source.name(are_same)}({expression}, {source.name(tuple(value))})")
    if is_container:
        items = source.assign(f"[*{expression}{'.values()' * isinstance(value, dict)}]")
        source.require(f"len({items}) == {len(value)}")
        for at, item in enumerate(value.values() if isinstance(value, dict) else value):
            visit(item, f"{items}[{at}]")
    elif isinstance(value, property | staticmethod | classmethod):
        function = value.fget if isinstance(value, property) else value.__func__
        visit(function, source.name(function))
    elif kind is types.FunctionType and not shadows.is_foreign(value):
        used = _list_names(value.__code__)
        visit_table(value.__globals__, used, used)
        for cell in value.__closure__ or ():
            visit(cell.cell_contents, f"{source.name(cell)}.cell_contents", used)
    elif isinstance(value, types.ModuleType) and not shadows.is_library(value.__name__):
        visit_table(vars(value), names)
    elif isinstance(value, type) and not shadows.is_library(value.__module__):
        for base in value.__mro__:
            code = [
                name for name, x in vars(base).items() if hasattr(x, "__get__") or name in names
            ]
            visit_table(vars(base), () if shadows.is_library(base.__module__) else code)
    elif kind is types.SimpleNamespace or not shadows.is_library(kind.__module__):
        visit_table(getattr(value, "__dict__", {}), getattr(value, "__dict__", ()))
        visit(kind, source.name(kind))
