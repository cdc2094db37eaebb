"""Advantages and value targets for reinforcement learning.

`next_values` has the value of the state that each step leads to.
"""

from typing import Any

import kernelfuse as kf

from ._inputs import widen


def _discount(errors: Any, factors: Any, axis: int) -> Any:
    """The sum from each step on, and from the next one on."""

    def step(later: Any, slices: Any) -> tuple[Any, Any]:
        total = slices[0] + slices[1] * later
        return total, (total, later)

    return kf.recur(step, 0.0, kf.broadcast_arrays(errors, factors), axis, reverse=True)[1]


@kf.jit(static="axis")
def gae(
    rewards: Any,
    values: Any,
    next_values: Any,
    dones: Any,
    gamma: float = 0.99,
    lam: float = 0.95,
    axis: int = 0,
) -> Any:
    """Generalised advantage estimates. `dones` flags the last step of each episode."""
    values = widen(values)
    discounts = kf.where(kf.asarray(dones) != 0, 0, kf.full_like(values, gamma))
    return _discount(rewards + discounts * next_values - values, lam * discounts, axis)[0]


@kf.jit(static="axis")
def vtrace(
    rewards: Any,
    values: Any,
    next_values: Any,
    discounts: Any,
    log_rhos: Any,
    clip_rho: float = 1.0,
    clip_c: float = 1.0,
    lam: float = 1.0,
    axis: int = 0,
) -> tuple[Any, Any]:
    """IMPALA's value targets, and its advantages for the policy's gradient.

    `log_rhos` is the log of the target policy's probability over the behaviour policy's.
    """
    ratios, errors = kf.exp(widen(log_rhos)), rewards + discounts * widen(next_values) - values
    rhos, cs = kf.minimum(ratios, clip_rho), lam * kf.minimum(ratios, clip_c)
    total, later = _discount(rhos * errors, discounts * cs, axis)
    return values + total, rhos * (errors + discounts * later)
