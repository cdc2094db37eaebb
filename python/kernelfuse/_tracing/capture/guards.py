"""How a value that the function reaches is held to what it was."""

import enum
import operator
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any


class Role(enum.Enum):
    #: Its numbers may change from call to call.
    ARGUMENT = enum.auto()
    STATIC = enum.auto()
    #: Its numbers are constants until they are seen to change.
    CAPTURED = enum.auto()
    #: The same, for a container that Python needs to be a real one.
    WHOLE = enum.auto()

    @property
    def is_hidden(self) -> bool:
        return self in (Role.CAPTURED, Role.WHOLE)


@dataclass
class History:
    """What a function's earlier traces have shown."""

    has_traced: bool = False
    #: By name, the values of each captured number or table. None once they have changed.
    values: dict[str, set[str] | None] = field(default_factory=dict)
    #: The captured containers that it uses as a whole.
    whole: set[str] = field(default_factory=set)

    def add(self, values: dict[str, set[str]]) -> None:
        self.has_traced = True
        for name, own in values.items():
            self.values[name] = own if self.values.get(name, own) == own else None


def is_same(a: object, b: object) -> bool:
    """Equal values may still differ, as 0.0 and -0.0 or (1,) and (True,) do."""
    return type(a) is type(b) and repr(a) == repr(b) and (a == b or a != a)


def are_identical(items: Any, others: Any) -> bool:
    return all(map(operator.is_, items, others))


def are_same(items: Any, others: Sequence[Any]) -> bool:
    return len(items) == len(others) and (
        are_identical(items, others) or all(map(is_same, items, others))
    )
