"""JAX's arrays and tracers. Only XLA knows their memory, so every call is one of JAX's ops."""

import sys
from collections.abc import Hashable
from contextlib import AbstractContextManager
from typing import Any

from .._ir.dtypes import DTYPES
from .base import HOST, Framework
from .rules import JaxRules, Rules


class Jax(Framework):
    name = "JAX"
    is_mutable = False
    moves_arrays = True
    integration = "kernelfuse.jax._integration"

    def __init__(self) -> None:
        self._jax = sys.modules["jax"]

    def _is_tracer(self, x: Any) -> bool:
        return isinstance(x, self._jax.core.Tracer)

    def get_rules(self, *, on_gpu: bool) -> Rules:
        bits = 64 if self._jax.config.jax_enable_x64 else 32
        return JaxRules(DTYPES[f"int{bits}"], DTYPES[f"float{bits}"], on_gpu)

    def describe(self, x: Any) -> Hashable:
        return x.dtype, x.shape, x.weak_type, None if self._is_tracer(x) else x.sharding

    def get_mode(self) -> Hashable:
        return bool(self._jax.config.jax_enable_x64)

    def get_device(self, x: Any) -> Any:
        """XLA chooses where a call runs. This is only what `explain` and its kin assume."""
        if self._is_tracer(x):
            return self._jax.local_devices()[0]
        return min(x.sharding.addressable_devices, key=lambda device: device.id)

    def get_ordinal(self, device: Any) -> int:
        return HOST if device.platform == "cpu" else int(device.local_hardware_id)

    def tracing(self) -> AbstractContextManager[object]:
        context: AbstractContextManager[object] = self._jax.core.eval_context()
        return context

    def is_weak(self, x: Any) -> bool:
        return bool(x.weak_type)

    def can_copy(self, x: Any) -> bool:
        return not self._is_tracer(x)

    def copy(self, x: Any) -> Any:
        return x

    def fingerprint(self, x: Any) -> Hashable:
        is_key = self._jax.dtypes.issubdtype(x.dtype, self._jax.dtypes.prng_key)
        return x.weak_type, super().fingerprint(self._jax.random.key_data(x) if is_key else x)
