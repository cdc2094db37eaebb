"""Small static dimensions, whose components stay in registers."""

import numpy as np
import pytest

from harness import EXAMPLES, TINY_TILES, function
from samples import SAMPLES, widen


def scan_and_reduce(shape, axis, across):
    def tensor(sizes):
        return f"tensor<{'x'.join(sizes)}xi32>"

    sizes = [str(size) if d == across else "?" for d, size in enumerate(shape)]
    t, r = tensor(sizes), tensor([size if size == "?" else "1" for size in sizes])
    body = f"""%s = kernel.scan add %a0 axis = {axis} : ({t}) -> {t}
      %r0 = kernel.reduce max %s axes = [{across}] : ({t}) -> {r}"""
    return function([t], [r], body)


@pytest.mark.parametrize(
    ("shape", "axis", "across"),
    [
        ((3000, 2), 0, 1),
        ((3, 3000), 1, 0),
        ((2, 300, 20, 16), 1, 3),
        ((5, 7, 401), 2, 1),
        ((700, 32), 0, 1),
        ((500, 31), 0, 1),
        ((500, 100), 0, 1),
        ((3, 210, 64), 1, 2),
        ((40, 3, 256), 0, 2),
    ],
)
@pytest.mark.parametrize("flags", [(), TINY_TILES])
def test_scan_and_small_reduction_are_one_kernel(launch, rng, shape, axis, across, flags):
    x = rng.integers(-99, 99, shape, np.int32)
    (found,) = launch(scan_and_reduce(shape, axis, across), x, flags=flags)
    assert np.array_equal(found, x.cumsum(axis).max(across, keepdims=True))
    assert len(launch.report["launches"]) == 1


def test_a_walk_is_asked_for_where_some_variants_cannot_walk(launch, rng):
    x = rng.integers(-99, 99, (2, 9, 128), np.int32)
    (found,) = launch(scan_and_reduce(x.shape, 1, 2), x, flags=["--tune=schedule=walk"])
    assert np.array_equal(found, x.cumsum(1).max(2, keepdims=True))
    launch.assert_launches("walk")


def test_components_that_no_warp_can_hold_are_right_too(run, rng):
    x = rng.integers(-99, 99, (500, 33), np.int32)
    (found,) = run(scan_and_reduce(x.shape, 0, 1), x)
    assert np.array_equal(found, x.cumsum(0).max(1, keepdims=True))


@pytest.mark.parametrize("dtype", ["i8", "i16", "i32", "i64"])
@pytest.mark.parametrize("count", [2, 6, 24])
@pytest.mark.parametrize("schedule", ["row", "walk", "look_back"])
def test_components_side_by_side_are_loaded_and_stored_together(
    launch, rng, dtype, count, schedule
):
    t, r = f"tensor<?x?x{count}x{dtype}>", f"tensor<?x?x1x{dtype}>"
    body = f"""%r0 = kernel.scan add %a0 axis = 1 reverse : ({t}) -> {t}
      %r1 = kernel.reduce max %r0 axes = [2] : ({t}) -> {r}"""
    x = rng.integers(-99, 99, (3, 4 if schedule == "row" else 416, count), f"int{dtype[1:]}")
    found = launch(function([t], [t, r], body), x, results=2, flags=[f"--tune=schedule={schedule}"])
    states = x[:, ::-1].cumsum(1, x.dtype)[:, ::-1]
    assert np.array_equal(found[0], states)
    assert np.array_equal(found[1], states.max(2, keepdims=True))
    launch.assert_launches(schedule.replace("_", "-"))


def test_short_reduction_is_computed_where_it_is_scanned(launch, rng):
    """Three inputs feed each of five states, which are then summed."""
    x, b, h, y = (f"tensor<{s}xi32>" for s in ("?x1x3", "5x3", "?x5x1", "?x1x1"))
    terms = "tensor<?x5x3xi32>"
    body = f"""%terms = kernel.map %a0, %a1 : ({x}, {b}) -> {terms} {{
      ^bb0(%u: i32, %w: i32):
        %0 = arith.muli %u, %w : i32
        kernel.yield %0 : i32
      }}
      %in = kernel.reduce add %terms axes = [2] : ({terms}) -> {h}
      %h = kernel.scan max %in axis = 0 : ({h}) -> {h}
      %r0 = kernel.reduce add %h axes = [1] : ({h}) -> {y}"""
    u, w = rng.integers(-99, 99, (3001, 1, 3), np.int32), rng.integers(-9, 9, (5, 3), np.int32)
    (found,) = launch(function([x, b], [y], body), u, w)
    assert np.array_equal(found.ravel(), np.maximum.accumulate(u[:, 0] @ w.T).sum(1))
    assert len(launch.report["launches"]) == 1


def test_work_on_joined_states_stays_in_their_kernel(launch, rng):
    part, pair, last = "tensor<900x1xi32>", "tensor<900x2xi32>", "tensor<1x2xi32>"
    body = f"""%s = kernel.scan add %a0 axis = 0 : ({part}) -> {part}
      %m = kernel.scan max %a0 axis = 0 : ({part}) -> {part}
      %h = tensor.concat dim(1) %s, %m : ({part}, {part}) -> {pair}
      %r0 = arith.muli %h, %a1 : {pair}
      %r1 = kernel.reduce min %r0 axes = [1] : ({pair}) -> {part}
      %r2 = tensor.extract_slice %h[899, 0] [1, 2] [1, 1] : {pair} to {last}
      %r3 = tensor.extract_slice %r0[0, 1] [900, 1] [1, 1] : {pair} to {part}"""
    x, c = rng.integers(-99, 99, (900, 1), np.int32), rng.integers(-9, 9, (900, 2), np.int32)
    found = launch(function([part, pair], [pair, part, last, part], body), x, c, results=4)
    h = np.hstack([x.cumsum(0), np.maximum.accumulate(x)])
    wanted = h * c, (h * c).min(1, keepdims=True), h[-1:], (h * c)[:, 1:]
    assert all(map(np.array_equal, found, wanted))
    assert len(launch.report["launches"]) == 1


@pytest.mark.parametrize("name", ["selective_scan", "diagonal_ssm"])
def test_many_lines_are_walked_with_no_scratch(launch, name):
    inputs, reference = SAMPLES[name]
    (found,) = launch(
        EXAMPLES / f"{name}.mlir", *inputs, flags=["--tune=busy-threads=1,tile-elements=4"]
    )
    (wanted,) = reference(*map(widen, inputs))
    np.testing.assert_allclose(found, wanted, atol=2e-5 * np.abs(wanted).max())
    launch.assert_launches("walk")
    assert launch.report["scratch_bytes"] == 0


def matrix_products(n):
    """The running product of n by n integer matrices, sliced apart and joined again."""
    whole, row, part = (f"tensor<?x{r}x{c}xi32>" for r, c in ((n, n), (1, n), (1, 1)))
    cells = [(i, j) for i in range(n) for j in range(n)]

    def names(letter):
        return [f"%{letter}{i}_{j}" for i, j in cells]

    lines = ["%zero = arith.constant 0 : index", f"%n = tensor.dim %a0, %zero : {whole}"]
    lines += [
        f"%x{i}_{j} = tensor.extract_slice %a0[0, {i}, {j}] [%n, 1, 1] [1, 1, 1] : {whole} to {part}"
        for i, j in cells
    ]
    parts = ", ".join([part] * n * n)
    lines += [
        f"{', '.join(names('s'))} = kernel.scan {', '.join(names('x'))} axis = 0 : ({parts}) -> ({parts}) {{",
        f"^bb0({', '.join(f'{name}: i32' for name in names('p') + names('q'))}):",
    ]
    for i, j in cells:
        lines.append(f"%t{i}_{j}_0 = arith.constant 0 : i32")
        for k in range(n):
            lines.append(f"%m{i}_{j}_{k} = arith.muli %p{i}_{k}, %q{k}_{j} : i32")
            lines.append(f"%t{i}_{j}_{k + 1} = arith.addi %t{i}_{j}_{k}, %m{i}_{j}_{k} : i32")
    lines.append(
        f"kernel.yield {', '.join(f'{name}_{n}' for name in names('t'))} : {', '.join(['i32'] * n * n)}}}"
    )
    for i in range(n):
        lines.append(
            f"%row{i} = tensor.concat dim(2) {', '.join(names('s')[i * n : i * n + n])} : ({', '.join([part] * n)}) -> {row}"
        )
    lines.append(
        f"%r0 = tensor.concat dim(1) {', '.join(f'%row{i}' for i in range(n))} : ({', '.join([row] * n)}) -> {whole}"
    )
    return function([whole], [whole], "\n".join(lines))


@pytest.mark.parametrize("n", [2, 3, 4, 5])
def test_running_product_of_matrices_is_one_kernel(launch, rng, n):
    # With ones on the diagonal, the products never wrap to 0.
    x = np.triu(rng.integers(-9, 9, (3001, n, n), np.int32), 1) + np.eye(n, dtype=np.int32)
    x[::2] = x[::2].transpose(0, 2, 1)
    (found,) = launch(matrix_products(n), x)
    for i in range(1, len(x)):
        x[i] = x[i - 1] @ x[i]
    assert np.array_equal(found, x)
    assert len(launch.report["launches"]) == 1
