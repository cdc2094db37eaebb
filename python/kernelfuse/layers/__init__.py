"""Ready-made recurrences. Each is a short jitted function that you can call, or copy and change."""

from ._convolutions import causal_conv1d_fn, causal_conv1d_update
from ._ctc import ctc_loss
from ._filters import lfilter, sosfilt
from ._mamba import selective_scan_fn, selective_state_update
from ._mixers import delta_rule, rg_lru, wkv
from ._returns import gae, vtrace
from ._windows import ewm_mean, ewm_var, rolling

__all__ = [
    "causal_conv1d_fn",
    "causal_conv1d_update",
    "ctc_loss",
    "delta_rule",
    "ewm_mean",
    "ewm_var",
    "gae",
    "lfilter",
    "rg_lru",
    "rolling",
    "selective_scan_fn",
    "selective_state_update",
    "sosfilt",
    "vtrace",
    "wkv",
]
