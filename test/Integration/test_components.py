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
    ],
)
@pytest.mark.parametrize("flags", [(), TINY_TILES])
def test_scan_and_small_reduction_are_one_kernel(launch, rng, shape, axis, across, flags):
    x = rng.integers(-99, 99, shape, np.int32)
    (found,) = launch(scan_and_reduce(shape, axis, across), x, flags=flags)
    assert np.array_equal(found, x.cumsum(axis).max(across, keepdims=True))
    assert len(launch.report["launches"]) == 1


def test_larger_dimension_is_right_too(run, rng):
    x = rng.integers(-99, 99, (500, 33), np.int32)
    (found,) = run(scan_and_reduce(x.shape, 0, 1), x)
    assert np.array_equal(found, x.cumsum(0).max(1, keepdims=True))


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
