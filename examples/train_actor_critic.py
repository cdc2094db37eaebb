"""Trains an actor and a critic in JAX, with advantages from `kernelfuse.layers.gae`.

An agent walks along a corridor, and is paid for reaching its right end. Rollout, loss, gradient and
update are one `jax.jit`. The critic's gradient passes through the recurrence of the advantages.
"""

import argparse
import functools
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from kernelfuse.layers import gae

CELLS = 8


class Agent(NamedTuple):
    #: For each cell: the logits of a step to the left and to the right, and the expected return.
    actor: Array
    critic: Array


class Rollout(NamedTuple):
    """Each is (steps, walkers)."""

    cells: Array
    actions: Array
    next_cells: Array
    dones: Array


def roll_out(agent: Agent, key: Array, steps: int, walkers: int) -> Rollout:
    def step(cells: Array, key: Array) -> tuple[Array, Rollout]:
        actions = jax.random.categorical(key, agent.actor[cells])
        moved = jnp.maximum(cells + 2 * actions - 1, 0)
        dones = moved == CELLS - 1
        return jnp.where(dones, 0, moved), Rollout(cells, actions, moved, dones)

    return jax.lax.scan(step, jnp.zeros(walkers, int), jax.random.split(key, steps))[1]


def compute_loss(agent: Agent, rollout: Rollout) -> Array:
    cells, actions, next_cells, dones = rollout
    next_values = jax.lax.stop_gradient(agent.critic[next_cells])
    advantages = gae(dones.astype(float), agent.critic[cells], next_values, dones, gamma=0.9)
    chosen = jax.nn.log_softmax(agent.actor)[cells, actions]
    return jnp.mean(0.1 * advantages**2 - chosen * jax.lax.stop_gradient(advantages))


@functools.partial(jax.jit, static_argnames=("steps", "walkers"))
def improve(agent: Agent, key: Array, steps: int, walkers: int) -> tuple[Agent, Array]:
    rollout = roll_out(agent, key, steps, walkers)
    gradient = jax.grad(compute_loss)(agent, rollout)
    return jax.tree.map(lambda x, dx: x - 10 * dx, agent, gradient), rollout.dones.mean()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name, default in {"steps": 128, "walkers": 64, "updates": 200}.items():
        parser.add_argument(f"--{name}", type=int, default=default)
    parser.add_argument("--device", choices=("cpu", "cuda"))
    options = parser.parse_args()
    with jax.default_device(jax.devices(options.device)[0]):
        agent, rewards = Agent(jnp.zeros((CELLS, 2)), jnp.zeros(CELLS)), []
        for key in jax.random.split(jax.random.key(0), options.updates):
            agent, reward = improve(agent, key, options.steps, options.walkers)
            rewards.append(reward)
    print(f"reward a step: {rewards[0]:.3f} to {rewards[-1]:.3f}, of at most {1 / (CELLS - 1):.3f}")


if __name__ == "__main__":
    main()
