"""Where a program runs, and under which of its library's settings."""

from dataclasses import dataclass, field
from typing import Any

from .base import HOST, Framework
from .devices import HOST_KIND, choose_kind
from .known import get_owner
from .rules import Rules


@dataclass(frozen=True)
class Place:
    framework: Framework
    device: Any
    #: Of the device that runs it.
    kind: str
    rules: Rules
    is_tracking: bool
    is_intercepted: bool = field(compare=False)

    @staticmethod
    def on(framework: Framework, device: Any) -> "Place":
        """Under the settings that hold now."""
        ordinal = framework.get_ordinal(device)
        return Place(
            framework,
            device,
            choose_kind(ordinal, HOST_KIND.get()),
            framework.get_rules(on_gpu=ordinal != HOST),
            framework.is_tracking(),
            framework.is_intercepted(),
        )

    @staticmethod
    def of(tensor: Any) -> "Place":
        owner = get_owner(tensor)
        return Place.on(owner, owner.get_device(tensor))

    def renew(self) -> "Place":
        return Place.on(self.framework, self.device)

    @property
    def ordinal(self) -> int:
        return self.framework.get_ordinal(self.device)
