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
    """Returns generalised advantage estimates, for reinforcement learning.

    From the last step backwards, it computes::

        discount = 0 if dones[t] else gamma
        error = rewards[t] + discount * next_values[t] - values[t]
        advantages[t] = error + lam * discount * advantages[t + 1]

    Args:
        rewards: The reward of each step, such as (length, batch). The other arrays have this shape.
        values: The estimated value of the state at each step.
        next_values: The estimated value of the state that each step leads to.
        dones: Nonzero at the last step of each episode.
        gamma: The discount factor.
        lam: The decay of later errors, from 0 for one-step estimates to 1 for full returns.
        axis: The time axis.

    Returns:
        The advantages, with the shape of `rewards`.

    Example:
        >>> rewards, values, dones = np.ones(3), np.zeros(3), np.array([False, True, False])
        >>> layers.gae(rewards, values, values, dones, gamma=0.5, lam=1.0)
        array([1.5, 1. , 1. ])
    """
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
    """Returns IMPALA's V-trace value targets and advantages, for off-policy learning.

    Args:
        rewards: The reward of each step, such as (length, batch). The other arrays have this shape.
        values: The estimated value of the state at each step.
        next_values: The estimated value of the state that each step leads to.
        discounts: The discount factor of each step, which is 0 where an episode ends.
        log_rhos: The logarithm of each importance ratio: the action's probability under the target
            policy, divided by its probability under the behaviour policy.
        clip_rho: The upper limit of the ratio that weights each step's own error and its advantage.
        clip_c: The upper limit of the ratio that carries later errors back.
        lam: A further factor on that second ratio.
        axis: The time axis.

    Returns:
        `(targets, advantages)`, for the value function and for the policy gradient. Both have the
        shape of `rewards`.

    Example:
        >>> rewards, values, discounts = np.ones(2), np.zeros(2), np.full(2, 0.5)
        >>> layers.vtrace(rewards, values, values, discounts, log_rhos=np.log([0.5, 1.0]))
        (array([0.75, 1.  ]), array([0.75, 1.  ]))
    """
    ratios, errors = kf.exp(widen(log_rhos)), rewards + discounts * widen(next_values) - values
    rhos, cs = kf.minimum(ratios, clip_rho), lam * kf.minimum(ratios, clip_c)
    total, later = _discount(rhos * errors, discounts * cs, axis)
    return values + total, rhos * (errors + discounts * later)
