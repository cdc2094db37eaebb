"""Hand-written kernels for programs of the yardstick. Each is used only if it is installed."""

import importlib
from collections.abc import Callable

from torch import Tensor


def _liger(module: str, name: str) -> Callable[..., Tensor]:
    function: Callable[..., Tensor] = getattr(
        importlib.import_module(f"liger_kernel.ops.{module}"), name
    ).apply
    return function


def _layer_norm(x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    return _liger("layer_norm", "LigerLayerNormFunction")(x, weight, bias, 1e-5)


def _rms_norm(x: Tensor, weight: Tensor) -> Tensor:
    """Not in place, as it would then overwrite the cotangent."""
    return _liger("rms_norm", "LigerRMSNormFunction")(x, weight, 1e-6, 0.0, "llama", False)


def _group_norm(x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    return _liger("group_norm", "LigerGroupNormFunction")(x, weight, bias, x.shape[1], 8, 1e-5)


def _cross_entropy(x: Tensor, labels: Tensor) -> Tensor:
    return _liger("cross_entropy", "LigerCrossEntropyFunction")(x, labels, None)[0]


def _swiglu(x: Tensor) -> Tensor:
    return _liger("swiglu", "LigerSiLUMulFunction")(*x.chunk(2, -1))


def _convolve_rows(x: Tensor, taps: Tensor) -> Tensor:
    y: Tensor = importlib.import_module("causal_conv1d").causal_conv1d_fn(
        x, taps, activation="silu"
    )
    return y


#: For each program, the peer's name and its way to compute that.
HAND_WRITTEN: dict[str, tuple[str, Callable[..., Tensor]]] = {
    "layer_norm": ("Liger", _layer_norm),
    "rms_norm": ("Liger", _rms_norm),
    "group_norm_training": ("Liger", _group_norm),
    "cross_entropy": ("Liger", _cross_entropy),
    "swiglu": ("Liger", _swiglu),
    "causal_convolution": ("causal-conv1d", lambda x, taps: _convolve_rows(x.mT, taps).mT),
    "causal_convolution_rows": ("causal-conv1d", _convolve_rows),
}
