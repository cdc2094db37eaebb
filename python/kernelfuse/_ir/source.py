"""Writes Python functions for the checks that every call makes, as a loop over them is too slow."""

from collections.abc import Callable, Hashable
from typing import Any


class Source:
    """Straight-line code that gives None if a condition fails or a step raises.

    Users' values and text never stand in it: it names each as a constant.
    """

    def __init__(self) -> None:
        self._lines: list[str] = []
        self._constants: list[Any] = []
        self._numbers: dict[Hashable, int] = {}
        self._count = 0
        #: By their number, what stands for some lines where a tracer reads them.
        self._loose: dict[int, str] = {}

    def name(self, constant: object) -> str:
        parts = constant if type(constant) is tuple else (constant,)
        is_plain = all(type(each) in (str, int, float, bool) for each in parts)
        key = repr(constant) if is_plain else id(constant)
        if key not in self._numbers:
            self._numbers[key] = len(self._constants)
            self._constants.append(constant)
        return f"c{self._numbers[key]}"

    def find_name(self, constant: object) -> str | None:
        """Unlike `name`, it does not keep the object alive."""
        return f"c{self._numbers[id(constant)]}" if id(constant) in self._numbers else None

    def add(self, line: str) -> None:
        self._lines.append(line)

    def assign(self, expression: str, loosely: str = "") -> str:
        """Gives the new variable, which is `v` and its number. A tracer evaluates `loosely`."""
        if loosely:
            self._loose[len(self._lines)] = f"v{self._count} = {loosely}"
        self.add(f"v{self._count} = {expression}")
        self._count += 1
        return f"v{self._count - 1}"

    def list_variables(self) -> str:
        return f"[{', '.join(f'v{number}' for number in range(self._count))}]"

    def require(self, condition: str) -> None:
        self.add(f"if not ({condition}): return None")

    def get_key(self) -> Hashable:
        """Equal for two that do the same, while both are alive."""
        return tuple(self._lines), tuple(self._numbers)

    def require_exactly(self, condition: str) -> None:
        """For a condition that fails where a tracer has put its own objects in values' places."""
        self._loose[len(self._lines)] = "pass"
        self.require(condition)

    def refuse_tracers(self) -> None:
        self._loose[len(self._lines)] = "return None"
        self.add("pass")

    def compile(self, parameters: str, result: str, *, exact: bool = True) -> Callable[..., Any]:
        lines = [x if exact else self._loose.get(at, x) for at, x in enumerate(self._lines)]
        body = "".join(f"  {line}\n" for line in (*lines, f"return {result}"))
        text = f"def check({parameters}):\n try:\n{body} except Exception: return None"
        scope = {f"c{number}": constant for number, constant in enumerate(self._constants)}
        exec(compile(text, "<kernelfuse's checks>", "exec"), scope)
        check: Callable[..., Any] = scope["check"]
        return check
