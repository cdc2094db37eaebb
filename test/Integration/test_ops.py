"""Every op's example from the reference, through each part of the compiler that must know the op."""

import re

import numpy as np
import pytest

from harness import ROOT, TYPES, Runner, tool

ENTRIES = re.split(r"(?m)^## ", (ROOT / "docs" / "ops.md").read_text())[1:]
EXAMPLES = {
    entry.split("`")[1]: found[1]
    for entry in ENTRIES
    if (found := re.search(r"(?s)```mlir\n(.*?)```", entry))
}
SIZE = 3
each_op = pytest.mark.parametrize("name", EXAMPLES)


def get_signature(name):
    """The types of its arguments and of its results."""
    printed = tool("kernel-opt", input=EXAMPLES[name]).stdout
    sides = re.search(r"func.func @\w+\((.*)\) -> (.*) \{", printed).groups()
    return [re.findall(r"tensor<.*?>|\b[if]\d+\b", side) for side in sides]


def draw(rng, type_):
    *sizes, element = type_.removeprefix("tensor<").removesuffix(">").split("x")
    shape = [SIZE if size == "?" else int(size) for size in sizes]
    values = rng.normal(size=shape) if element[0] == "f" else rng.integers(0, SIZE, shape)
    return np.asarray(values, TYPES[element])


def trim(name, results):
    """The rest of a compaction is unspecified."""
    return [results[0][: results[1]], results[1]] if name == "kernel.compact" else results


def test_every_op_has_an_example():
    assert {entry.split("`")[1] for entry in ENTRIES} == {*EXAMPLES, "kernel.yield"}


@each_op
def test_agrees_with_the_reference(cpu, reference, rng, name):
    arguments, results = get_signature(name)
    inputs = [draw(rng, each) for each in arguments]
    wanted, *others = (
        trim(name, run(EXAMPLES[name], *inputs, results=len(results)))
        for run in (reference, cpu, Runner("sim", cpu.folder))
    )
    for found in others:
        for ours, theirs in zip(found, wanted, strict=True):
            np.testing.assert_allclose(ours, theirs, rtol=1e-5, atol=1e-6)


@each_op
def test_a_batch_is_each_of_its_slices(cpu, rng, name):
    arguments, results = get_signature(name)
    mapped = [at for at, each in enumerate(arguments) if each.startswith("tensor")]
    slices = [[draw(rng, each) for each in arguments]]
    slices.append(
        [draw(rng, arguments[at]) if at in mapped else x for at, x in enumerate(slices[0])]
    )
    stacked = [
        np.stack(x) if at in mapped else x[0] for at, x in enumerate(zip(*slices, strict=True))
    ]
    flags = ["--vmap=" + ",".join(map(str, mapped))]
    found = cpu(EXAMPLES[name], *stacked, results=len(results), flags=flags)
    for at, inputs in enumerate(slices):
        wanted = trim(name, cpu(EXAMPLES[name], *inputs, results=len(results)))
        for ours, theirs in zip(trim(name, [x[at] for x in found]), wanted, strict=True):
            np.testing.assert_allclose(ours, theirs, rtol=1e-5, atol=1e-6)


# stop_gradient is meant to differ from the slope, and part of a compaction is unspecified.
@pytest.mark.parametrize("name", sorted({*EXAMPLES} - {"kernel.stop_gradient", "kernel.compact"}))
def test_derivatives_are_the_slopes(cpu, rng, name):
    arguments, results = ([x.replace("f32", "f64") for x in side] for side in get_signature(name))
    program, inputs = EXAMPLES[name].replace("f32", "f64"), [draw(rng, x) for x in arguments]
    if not any("f64" in each for each in results):
        pytest.skip("its example has no float result")

    def floats(values):
        return [x for x in values if x.dtype.kind == "f"]

    def dot(left, right):
        return sum((x * y).sum() for x, y in zip(left, right, strict=True))

    moves = [draw(rng, type_) for type_ in arguments]

    def run_at(distance):
        pairs = zip(inputs, moves, strict=True)
        moved = [x + distance * move if x.dtype.kind == "f" else x for x, move in pairs]
        return floats(cpu(program, *moved, results=len(results)))

    ahead, behind = run_at(1e-6), run_at(-1e-6)
    seeds = [rng.normal(size=y.shape) for y in ahead]
    slope = pytest.approx((dot(ahead, seeds) - dot(behind, seeds)) / 2e-6, rel=1e-6, abs=1e-8)
    tangents = cpu(
        program, *inputs, *floats(moves), results=len(seeds), flags=["--gradient=forward"]
    )
    assert dot(tangents, seeds) == slope
    gradients = cpu(program, *inputs, *seeds, results=len(floats(inputs)), flags=["--gradient"])
    assert dot(gradients, floats(moves)) == slope


@each_op
def test_converts_to_linalg(name):
    done = tool("kernel-opt", "--kernel-convert-to-linalg", input=EXAMPLES[name])
    assert (done.returncode, done.stderr) == (0, "")
    assert "kernel." not in done.stdout
