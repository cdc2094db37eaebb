"""A jitted function under JAX's transforms, against a plain loop in float64."""

import functools
import os
import subprocess
import sys
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.sharding import Mesh
from jax.sharding import PartitionSpec as P

import kernelfuse as kf
from places import assert_same
from trainable import CASES, gated, gated_loop

each_case = pytest.mark.parametrize("case", CASES.values(), ids=CASES)


@pytest.fixture
def devices(place):
    found = jax.devices("gpu" if place.name == "cuda" else "cpu")
    with jax.default_device(found[0]), jax.enable_x64(True):
        yield found


def check(case, use, inputs, rtol=1e-9):
    """The loop runs on the CPU."""
    found = use(case.function, *map(jnp.asarray, inputs))
    with jax.enable_x64(True), jax.default_device(jax.devices("cpu")[0]):
        wanted = use(functools.partial(case.loop, jnp), *map(jnp.asarray, inputs))
    for ours, theirs in zip(*map(jax.tree.leaves, (found, wanted)), strict=True):
        assert ours.shape == theirs.shape
        np.testing.assert_allclose(ours, theirs, rtol, rtol)


def loss(function):
    return lambda *inputs: jnp.sin(function(*inputs)).sum()


def in_a_scan(f, x, *rest):
    def step(carry, scale):
        total = loss(f)(carry * scale, *rest)
        return carry + total / 9, total

    return jax.lax.scan(step, x, jnp.arange(1.0, 4))[1]


def jitted(transform):
    return lambda f, *xs: jax.jit(functools.partial(transform, f))(*xs)


TRANSFORMS = {
    "eager grad": lambda f, *xs: jax.value_and_grad(loss(f), (0, 1))(*xs),
    "jit": lambda f, *xs: jax.jit(f)(*xs),
    "grad": jitted(lambda f, *xs: jax.grad(loss(f), range(len(xs)))(*xs)),
    "grad of jit": lambda f, *xs: jax.grad(loss(jax.jit(f)))(*xs),
    "jvp": jitted(lambda f, *xs: jax.jvp(f, xs, xs)),
    "jacrev": jitted(lambda f, *xs: jax.jacrev(f, 1)(*xs)),
    "hessian": jitted(lambda f, *xs: jax.hessian(loss(f))(*xs)),
    "grad of grad": jitted(lambda f, *xs: jax.grad(loss(jax.grad(loss(f))), 1)(*xs)),
    "vmap": jitted(lambda f, x, *xs: jax.vmap(lambda x: f(x, *xs), -1)(jnp.stack([x, -x], -1))),
    "vmap of grad": jitted(lambda f, x, *xs: jax.vmap(lambda x: jax.grad(loss(f), 1)(x, *xs))(jnp.stack([x, -x]))),
    "grad of vmap": jitted(lambda f, *xs: jax.grad(loss(jax.vmap(f)), 1)(*(jnp.stack([x, -x]) for x in xs))),
    "scan": jitted(lambda f, *xs: jax.value_and_grad(loss(functools.partial(in_a_scan, f)), (0, 1))(*xs)),
    "checkpoint": jitted(lambda f, *xs: jax.grad(jax.checkpoint(loss(f)), (0, 1))(*xs)),
}  # fmt: skip


@each_case
@pytest.mark.parametrize("use", TRANSFORMS.values(), ids=TRANSFORMS)
def test_transforms(devices, case, use):
    check(case, use, case.draw(length=3))


@each_case
def test_without_64_bits(devices, case):
    with jax.enable_x64(False):
        for name in ("grad", "vmap of grad"):
            check(case, TRANSFORMS[name], case.draw(), rtol=2e-5)


@each_case
def test_shard_map(devices, case):
    def use(function, x, *rest):
        def summed(x, *rest):
            return jax.lax.psum(loss(function)(x[0], *rest), "data")

        own = devices if function is case.function else jax.devices("cpu")[: len(devices)]
        specs = (P("data"), *[P()] * len(rest))
        sharded = jax.shard_map(summed, mesh=Mesh(own, "data"), in_specs=specs, out_specs=P())
        stack = jnp.stack([x / (1 + at) for at in range(len(own))])
        return jax.jit(jax.value_and_grad(sharded, (0, 1)))(stack, *rest)

    check(case, use, case.draw())


def test_sharded_arrays_need_no_shard_map(devices):
    x = np.linspace(-1, 1, 16).reshape(2, 8)
    for spec in P("data"), P(None, "data"):
        sharded = jax.device_put(x, jax.NamedSharding(Mesh(devices[:2], "data"), spec))
        for function in gated, jax.jit(gated):
            assert_same(np.asarray(function(sharded, sharded)), gated_loop(np, x, x))


def test_arguments_are_left_alone_and_may_be_donated(devices):
    double, x = kf.jit(lambda x: x[::-1].cumsum()[::-1].cumsum()), jnp.ones(3)
    assert (double(x).tolist(), x.tolist()) == ([3, 5, 6], [1, 1, 1])
    assert jax.jit(double, donate_argnums=0)(x).tolist() == [3, 5, 6]


def test_shapes_alone(devices):
    found = jax.eval_shape(kf.jit(lambda x: x[1:].sum(1)), jax.ShapeDtypeStruct((1 << 40, 3), "f4"))
    assert (found.shape, found.dtype) == (((1 << 40) - 1,), "f4")


def test_captured_tracers_integers_and_complex_numbers(devices):
    def function(wrap, x, at):
        return jnp.abs(wrap(lambda at, k: ((x + 2j)[at] * k).cumsum())(at, 3)).sum()

    x, at = jnp.arange(4.0), jnp.array([3, 0, 3])
    found, wanted = (
        jax.jit(jax.value_and_grad(functools.partial(function, wrap)))(x, at)
        for wrap in (kf.jit, lambda f: f)
    )
    assert_same(*(list(map(np.asarray, each)) for each in (found, wanted)))


def test_a_gradient_by_a_python_number(devices):
    assert jax.grad(lambda k: kf.jit(lambda x, k: (x * k * k).sum())(jnp.ones(3), k))(0.5) == 3


def test_a_result_that_is_not_used_adds_nothing(devices):
    function = kf.jit(lambda x: (x.cumsum(), kf.sqrt(x)))
    assert jax.grad(lambda x: function(x)[0].sum())(jnp.zeros(2)).tolist() == [2, 1]


def test_an_index_out_of_range_is_reported():
    look_up = kf.jit(lambda x, at: x[at])
    with jax.default_device(jax.devices("cpu")[0]):
        x, at = jnp.ones(3), jnp.array([1, 3])
        with pytest.raises(IndexError, match=r"test_jax\.py"):
            look_up(x, at)
        with pytest.raises(Exception, match=r"IndexOutOfRange: .*test_jax\.py"):
            jax.jit(look_up)(x, at).block_until_ready()
        assert look_up(x, at - 1).tolist() == [1, 1]


BUFFERED = """
import jax, jax.numpy as jnp, numpy as np
from trainable import gated, gated_loop
jax.config.update("jax_enable_x64", True)
def step(f, x):
    return jax.grad(lambda x: jnp.sin(f(jnp.cos(x), f(x, x))).sum())(x)
ours, rng = jax.jit(lambda x: step(gated, x)), np.random.default_rng(0)
kept = [jnp.asarray(rng.uniform(-1, 1, (3000, 9))) for _ in range(6)]
for x, found in zip(kept, list(map(ours, kept))):
    with jax.default_device(jax.devices("cpu")[0]):
        wanted = step(lambda a, b: gated_loop(jnp, a, b), np.asarray(x))
    np.testing.assert_allclose(found, wanted, 1e-9, 1e-9)
"""


def test_inside_command_buffers(gpu, tmp_path):
    flags = f"--xla_gpu_graph_min_graph_size=1 --xla_dump_to={tmp_path}"
    environment = os.environ | {"XLA_FLAGS": flags}
    here = Path(__file__).parent
    subprocess.run(
        [sys.executable, "-c", BUFFERED], cwd=here, env=environment, check=True, timeout=200
    )
    (thunks,) = (x.read_text() for x in tmp_path.glob("*lambda*thunk_sequence_after*"))
    outer = [line for line in thunks.splitlines() if line[:1].isdigit()]
    assert "kCustomCall" in thunks
    assert [line for line in outer if "kCommandBuffer" not in line] == [], thunks


@pytest.mark.parametrize(
    "function", [jnp.exp, lambda x: jax.lax.scan(lambda h, x: (h + x, h), x[0], x)]
)
def test_its_own_functions_are_refused_with_ours_in_their_place(function):
    with pytest.raises(kf.TraceError, match=r"kernelfuse\.recur for jax\.lax\.scan"):
        kf.jit(lambda x: function(x))(jnp.ones(3))
