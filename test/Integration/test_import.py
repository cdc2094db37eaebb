"""linalg, scf and TOSA, against upstream's own lowering. Each file under Inputs holds several programs."""

import functools
import re

import numpy as np
import pytest

from harness import ROOT, TYPES, function
from upstream import run_upstream, signature

# The size of a dynamic dimension, by its place from the right.
SIZES = [37, 5, 3, 2]


def split(name):
    """Each program starts with a line `// ----- NAME`."""
    text = (ROOT / "test" / "Integration" / "Inputs" / name).read_text()
    return dict(re.findall(r"(?ms)^// ----- (\S+)\n(.*?)(?=^// ----- |\Z)", text))


PROGRAMS = {
    f"{kind}-{name}": text
    for kind in ("linalg", "scf", "tosa")
    for name, text in split(f"{kind}.mlir").items()
}
REFUSED = split("not-imported.mlir")


def draw(source):
    """Few distinct values, so that there are ties. A program may ask for NaNs too."""
    rng, arrays = np.random.default_rng(3), []
    for type_ in signature(source)[0]:
        *sizes, element = type_[7:-1].split("x")
        shape = [
            SIZES[len(sizes) - 1 - d] if size == "?" else int(size) for d, size in enumerate(sizes)
        ]
        values = rng.integers(-6, 7, shape)
        if element.startswith("f"):
            values = np.where(
                (rng.random(shape) < 0.3) & ("with NaNs" in source), np.nan, values / 4
            )
        arrays.append(np.array(values > 0 if element == "i1" else values, TYPES[element]))
    return arrays


@functools.cache
def expected(name):
    return run_upstream(PROGRAMS[name], draw(PROGRAMS[name]))


@pytest.mark.parametrize("name", PROGRAMS)
def test_agrees_with_upstream(run, name):
    wanted = expected(name)
    found = run(PROGRAMS[name], *draw(PROGRAMS[name]), results=len(wanted))
    for ours, theirs in zip(found, wanted, strict=True):
        np.testing.assert_allclose(ours, theirs, rtol=2e-5, atol=1e-6, strict=True)


@pytest.mark.parametrize("name", ["linalg-layer_norm", "linalg-softmax_op", "tosa-softmax"])
def test_fuses_into_one_launch(launch, name):
    launch.text(PROGRAMS[name], *draw(PROGRAMS[name]))
    launch.assert_launches("row")


def test_a_loop_is_one_launch(launch):
    launch.text(PROGRAMS["scf-rows"], *draw(PROGRAMS["scf-rows"]))
    launch.assert_launches("loop")


@pytest.mark.parametrize("sizes", [(37, 1), (1, 37), (1, 1)])
def test_tosa_broadcasts_a_dynamic_one(run, sizes):
    x, y = draw(PROGRAMS["tosa-dynamic_broadcast"])
    x, y = x[:, : sizes[0]], y[:, : sizes[1]]
    (found,) = run(PROGRAMS["tosa-dynamic_broadcast"], x, y)
    np.testing.assert_array_equal(found, np.maximum(x, y), strict=True)


def test_the_gradient_of_a_dynamic_one_is_a_sum(run):
    inputs = ["2x3xf32=1,5,1,1,1,5", "1x1xf32=2", "2x3xf32=1,2,3,4,5,6"]
    found = run.text(PROGRAMS["tosa-dynamic_broadcast"], *inputs, flags=["--gradient"])
    assert found[-2:] == ["2x3xf32=0,2,0,0,0,6", "1x1xf32=13"]


@pytest.mark.parametrize(
    ("name", "size", "message"),
    [
        ("tosa-dynamic_broadcast", 2, "differ in size on dimension 1"),
        ("linalg-checked_add", 1, "mismatched size for broadcast"),
    ],
)
def test_other_unequal_sizes_are_refused(run, name, size, message):
    x, y, *rest = draw(PROGRAMS[name])
    assert message in run.error(PROGRAMS[name], x, y[..., :size], *rest)


@pytest.mark.parametrize("name", REFUSED)
def test_anything_else_is_refused_by_name(cpu, name):
    wanted = re.search(r"// error: (.*)", REFUSED[name])[1]
    assert re.match(rf"program\.mlir:\d+:\d+: error: {re.escape(wanted)}", cpu.error(REFUSED[name]))


def test_unused_globals_and_other_entry_points_need_no_support(cpu):
    source = (
        "ml_program.global private mutable @global_seed(dense<0> : tensor<i64>) : tensor<i64>\n"
    )
    source += REFUSED["matmul"].replace("@main", "@other")
    source += "func.func @main(%x: tensor<2xf32>) -> tensor<2xf32> { return %x : tensor<2xf32> }"
    assert cpu.text(source, "2xf32=1", flags=["--entry=main"]) == ["2xf32=1,1"]


def test_a_loop_may_read_at_its_counter_plus_an_index_from_data(run):
    t, shifts = "tensor<6xi32>", "tensor<4xindex>"
    body = f"""%c0 = arith.constant 0 : index
    %c1 = arith.constant 1 : index
    %c4 = arith.constant 4 : index
    %zero = arith.constant 0 : i32
    %total = scf.for %t = %c0 to %c4 step %c1 iter_args(%h = %zero) -> i32 {{
      %shift = tensor.extract %a1[%t] : {shifts}
      %at = arith.addi %t, %shift : index
      %x = tensor.extract %a0[%at] : {t}
      %next = arith.addi %h, %x : i32
      scf.yield %next : i32
    }}
    %r0 = tensor.from_elements %total : tensor<1xi32>"""
    program = function([t, shifts], ["tensor<1xi32>"], body)
    assert run.text(program, "6xi32=1,10,100,1000,10000,100000", "4xi64=1,0,2,2") == [
        "1xi32=110020"
    ]
