"""What jax.export prints, compiled from its text, against JAX's own results."""

import json
import os
import subprocess
from pathlib import Path

import numpy as np
import pytest

jax = pytest.importorskip("jax")
jnp, lax = jax.numpy, jax.lax

BUILD = Path(os.environ.get("KERNELFUSE_BUILD_DIR", Path(__file__).parents[2] / "build"))
RNG = np.random.default_rng(5)
X, Y = RNG.normal(size=(2, 13, 6)).astype(np.float32)
CUBE = RNG.normal(size=(4, 7, 6)).astype(np.float32)
ROWS = np.array([3, 0, 12, 3, -2, 40], np.int32)
INTEGERS = np.array([7, -7, 0, 2**31 - 1, -(2**31), 33], np.int32)
ODD = np.array([0.0, -0.0, np.nan, np.inf, -3e9, 2.5], np.float32)


def export(function, *arguments):
    module = jax.jit(function).trace(*arguments).lower().compiler_ir()
    return module.operation.get_asm(print_generic_op_form=True)


def export_stored(function, *arguments):
    from jax.extend.mlir import ir
    from jax.interpreters.mlir import make_ir_context

    text = jax.export.export(jax.jit(function))(*arguments).mlir_module()
    return ir.Module.parse(text, make_ir_context()).operation.get_asm(print_generic_op_form=True)


def rnn(x, reverse=False):
    return lax.scan(lambda h, x: (jnp.tanh(0.5 * h + x),) * 2, x[0] * 0, x, reverse=reverse)


def gated(a, b):
    return lax.scan(lambda h, x: (jax.nn.sigmoid(x[0]) * h + x[1],) * 2, jnp.zeros(6), (a, b))[1]


def dense(x, w):
    return lax.scan(lambda h, x: (jnp.tanh(w[:6] @ h + x),) * 2, jnp.zeros(6), x)[1]


def counted(x):
    return lax.fori_loop(2, 9, lambda i, total: total * 0.5 + x[i] * i, x[0])


def linear(a, b):
    return lax.associative_scan(lambda p, q: (p[0] * q[0], q[0] * p[1] + q[1]), (a, b))[1]


def layer_norm(x):
    return (x - x.mean(1, keepdims=True)) * lax.rsqrt(x.var(1, keepdims=True) + 1e-5)


def gradient(function):
    def loss(*arguments):
        return sum(jnp.sin(y).sum() for y in jax.tree.leaves(function(*arguments)))

    return jax.grad(loss)


SCANS = {
    "rnn": (rnn, X),
    "rnn backwards": (lambda x: rnn(x, reverse=True), X),
    "gated": (gated, X, Y),
    "dense": (dense, X, Y / 4),
    "scan with no inputs": (lambda x: lax.scan(lambda h, _: (h * h - 1, h), x / 9, None, 5), X),
    "scan of a scalar": (lambda x: lax.scan(lambda h, x: (h / 2 + x, h), 0.0, x[:, 0]), X),
    "fori_loop": (counted, X),
}
SMOOTH = {
    "cumsum": (lambda x: jnp.cumsum(x, 0), X),
    "cumsum backwards": (lambda x: lax.cumsum(x, 1, reverse=True), X),
    "cumprod": (lambda x: jnp.cumprod(x, 1), X),
    "cummax": (lambda x: lax.cummax(x, 0), X),
    "cumlogsumexp": (lambda x: lax.cumlogsumexp(x, 1), X),
    "associative_scan": (linear, X / 2, Y),
    "softmax": (jax.nn.softmax, X),
    "log_softmax": (lambda x: jax.nn.log_softmax(x, 0), X),
    "layer_norm": (layer_norm, X),
    "gelu": (lambda x: jax.nn.gelu(x) + jax.nn.gelu(x, approximate=False), X),
    "activations": (lambda x: jax.nn.silu(x) * jax.nn.softplus(x) + jax.nn.relu(x) ** 3, X),
    "functions": (lambda x, y: jnp.arctan2(x, y) + jnp.cos(x) * jnp.expm1(y) + jnp.sinh(x), X, Y),
    "clip": (lambda x, y: jnp.clip(x, -0.5, jnp.abs(y)), X, Y),
    "reductions": (lambda x: (x.sum((0, 2)), x.max(1), x.prod(2), x.min()), CUBE),
    "views": (lambda x: x.transpose(2, 0, 1).reshape(3, 56)[::-1, 1:50:3], CUBE),
    "concatenate": (lambda x, y: jnp.concatenate([x, y[:2], jnp.roll(x, 3, 0)]), X, Y),
    "pad": (lambda x: lax.pad(x, x[0, 0], [(2, -1, 1), (-1, 3, 0)]) + 1, X),
    "pad with a constant": (lambda x: jnp.pad(x, 2, constant_values=7), X),
    "rows": (lambda x, rows: x[rows], X, ROWS),
    "take_along_axis": (lambda x, at: jnp.take_along_axis(x, at[None] % 13, 0), X, ROWS),
    "elements": (lambda x, at: x[at % 4, :, at[::-1] % 6], CUBE, ROWS),
    "scatter add": (lambda x, y, rows: x.at[rows].add(y[:6]), X, Y, ROWS),
    "segment_sum": (lambda x, at: jax.ops.segment_sum(x.T, at, 5), X, ROWS),
    "dynamic_slice": (lambda x, at: lax.dynamic_slice(x, (at[5], at[0]), (4, 2)), X, ROWS),
    "a start before the first": (lambda x, at: x.at[at - 99].get(mode="clip"), X, ROWS),
    "dynamic_update_slice": (lambda x, at: lax.dynamic_update_slice(x, x[:2, :4], at[:2]), X, ROWS),
    "matrix and vector": (lambda x, y: x @ y[0], X, Y),
}
OTHERS = {
    "argmax": (lambda x: (x.argmax(0), x.argmin()), np.where(X > 1.5, np.nan, X)),
    "a body": (lambda x: lax.reduce(x, 0.0, lambda a, b: a + b - a * b, (0, 2)), CUBE / 9),
    "scatters": (lambda x, at: (x.at[at].max(1.0), x.at[at[:3], 1:4].set(5.0)), X, ROWS),
    "windows": (jax.vmap(lambda x, at: lax.dynamic_slice(x, (at,), (3,))), X.T, ROWS),
    "division": (lambda n: (n // 3, n % -5, lax.div(n[::-1], n), lax.rem(n[::-1], n)), INTEGERS),
    "bits": (lambda n: (n << n[::-1], n >> n[::-1], ~n ^ 5, lax.population_count(n)), INTEGERS),
    "unsigned": (lambda n: (n // 3, n > 9, n.max(), n.astype(float)), INTEGERS.view(np.uint32)),
    "conversions": (lambda x: (x.astype(jnp.int32), x.astype(jnp.uint8), x.astype(bool)), ODD),
    "signs": (lambda x: (jnp.sign(x), jnp.isfinite(x), jnp.signbit(x), jnp.round(x)), ODD),
    "conditions": (lambda x: ((x > 0).any(0), (x > -2).all(1), jnp.cumsum(x > 0, 0)), X),
    "composite": (lax.composite(lambda x: jnp.exp(x) - x.sum(0), name="my.function"), X),
    "iota": (lambda x: jnp.tril(x) + jnp.arange(6), X),
    "half": (lambda x: (x.astype(jnp.bfloat16) * 3).astype(jnp.float16), np.round(X * 8)),
    "nothing": (lambda x: (x[:0].sum(0), jnp.cumsum(x[:1], 0)), X),
}
GRADIENTS = {
    f"gradient of {name}": (gradient(function), *arguments)
    for name, (function, *arguments) in (SCANS | SMOOTH).items()
}
CASES = SCANS | SMOOTH | OTHERS | GRADIENTS


def run(folder, device, text, arguments, results):
    if not (BUILD / "bin" / "kernel-run").exists():
        pytest.skip("needs the tools")
    (folder / "main.mlir").write_text(text)
    command = [BUILD / "bin" / "kernel-run", "main.mlir", "--device", device, "--report=run.json"]
    for number, argument in enumerate(arguments):
        np.save(folder / f"in{number}.npy", argument)
        command += [f"--input=in{number}.npy"]
    command += [f"--output=out{number}.npy" for number in range(results)]
    return subprocess.run(command, cwd=folder, capture_output=True, text=True, timeout=300)


@pytest.mark.parametrize("name", CASES)
def test_agrees_with_jax(place, tmp_path, name):
    function, *arguments = CASES[name]
    # JAX would leave out an argument that is not used.
    whole = lambda *given: (function(*given), given)  # noqa: E731
    with jax.default_device(jax.devices("cpu")[0]):
        wanted = [np.asarray(y) for y in jax.tree.leaves(jax.jit(whole)(*arguments))]
        text = export_stored(whole, *arguments)
    done = run(tmp_path, place.name, text, arguments, len(wanted))
    assert done.returncode == 0, done.stderr
    for number, theirs in enumerate(wanted):
        ours = np.load(tmp_path / f"out{number}.npy")
        if theirs.dtype.kind == "f":
            np.testing.assert_allclose(ours, theirs, rtol=1e-4, atol=1e-5, strict=True)
        else:
            np.testing.assert_array_equal(ours.view(theirs.dtype), theirs, strict=True)


@pytest.mark.parametrize("name", SCANS)
def test_a_scan_is_one_launch(kernels, tmp_path, name):
    function, *arguments = SCANS[name]
    done = run(tmp_path, kernels.name, export(function, *arguments), arguments, 0)
    assert done.returncode == 0, done.stderr
    launches = json.loads((tmp_path / "run.json").read_text())["launches"]
    assert [launch["schedule"] for launch in launches] == ["loop"]


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda x: x @ x.T, "'stablehlo.dot_general' op is a matrix product"),
        (jnp.sort, "'stablehlo.sort' op is not supported"),
        (lambda x: lax.while_loop(lambda y: y.sum() < 9, jnp.exp, x), "write it with lax.scan"),
        (lambda x: lax.reduce_window(x, 0.0, lax.add, (2, 2), (1, 1), "SAME"), "not cumulative"),
        (jnp.fft.fft, "has the type 'tensor<13x6xcomplex<f32>>'"),
    ],
)
def test_other_work_is_refused_by_name(tmp_path, function, message):
    done = run(tmp_path, "cpu", export(function, X), [X], 0)
    assert (done.returncode, done.stdout) == (1, "")
    assert message in done.stderr


def test_the_custom_form_is_refused_with_the_remedy(tmp_path):
    done = run(tmp_path, "cpu", jax.jit(jnp.exp).lower(X).as_text(), [X], 0)
    assert "print_generic_op_form=True" in done.stderr
