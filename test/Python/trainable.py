"""Functions that the frameworks train through, each with a plain loop in a framework's own ops."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

import kernelfuse as kf
from kernelfuse import layers


class Case(NamedTuple):
    function: Callable
    #: Its first argument is torch or jax.numpy.
    loop: Callable
    #: For a length, the shapes of the arguments.
    shapes: Callable

    def draw(self, length=5, batch=(), seed=0):
        rng = np.random.default_rng(seed)
        return [rng.uniform(-1, 1, batch + shape) for shape in self.shapes(length)]


def compose(earlier, later):
    return earlier[0] * later[0], earlier[1] * later[0] + later[1]


@kf.jit
def gated(gate, x):
    z = kf.sigmoid(gate)
    return kf.scan(compose, (1 - z, z * x), axis=1)[1]


def gated_loop(xp, gate, x):
    z, hs = 1 / (1 + xp.exp(-gate)), [0]
    for t in range(x.shape[1]):
        hs.append((1 - z[:, t]) * hs[-1] + z[:, t] * x[:, t])
    return xp.stack(hs[1:], 1)


@kf.jit
def cell(x, weights, first):
    def step(h, x):
        h = kf.tanh((weights * h).sum(-1) + x)
        return h, h

    last, hs = kf.recur(step, first, x)
    return hs * last


def cell_loop(xp, x, weights, first):
    hs = [first]
    for row in x:
        hs.append(xp.tanh((weights * hs[-1]).sum(-1) + row))
    return xp.stack(hs[1:], 0) * hs[-1]


def layer(x, recurrence_gate, input_gate, a):
    return layers.rg_lru(x, recurrence_gate, input_gate, a)[0]


def layer_loop(xp, x, recurrence_gate, input_gate, a):
    r, i, a = (1 / (1 + xp.exp(-each)) for each in (recurrence_gate, input_gate, a))
    hs = [0]
    for t in range(x.shape[1]):
        decay = a ** (8 * r[:, t])
        hs.append(decay * hs[-1] + xp.sqrt(1 - decay**2) * i[:, t] * x[:, t])
    return xp.stack(hs[1:], 1)


CASES = {
    "scan": Case(gated, gated_loop, lambda n: [(2, n), (2, n)]),
    "recurrence": Case(cell, cell_loop, lambda n: [(n, 3), (3, 3), (3,)]),
    "layer": Case(layer, layer_loop, lambda n: [(2, n, 3)] * 3 + [(3,)]),
}
