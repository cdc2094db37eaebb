"""--gradient, through the tools. Expected values are formulas, or differences in NumPy."""

import re

import numpy as np
import pytest

from harness import BIN, EXAMPLES, from_bf16, function, to_bf16, tool
from test_import import PROGRAMS, draw
from upstream import signature

T = "tensor<?xf32>"
# y = cumsum(scale * x * x), and a count that has no derivative.
SQUARES = f"""func.func @f(%x: {T}, %n: tensor<?xi32>, %scale: f32) -> (tensor<?xi32>, {T}) {{
  %squares = kernel.map %x : ({T}) -> {T} {{
  ^bb0(%a: f32):
    %0 = arith.mulf %a, %a : f32
    %1 = arith.mulf %0, %scale : f32
    kernel.yield %1 : f32
  }}
  %y = kernel.scan add %squares axis = 0 : ({T}) -> {T}
  return %n, %y : tensor<?xi32>, {T}
}}"""
GIVEN = "3xf32=1,2,3", "1xi32=7", "f32=0.5"


def test_reverse_mode(run):
    assert run.text(SQUARES, *GIVEN, "3xf32=1,1,1", flags=["--gradient"]) == [
        "3xf32=3,4,3",
        "f32=20",
    ]


def test_forward_mode(run):
    flags = ["--gradient=forward"]
    assert run.text(SQUARES, *GIVEN, "3xf32=1,0,1", "f32=2", flags=flags) == ["3xf32=3,11,32"]


def test_chosen_arguments(run):
    assert run.text(SQUARES, *GIVEN, "3xf32=1,1,1", flags=["--gradient", "--wrt=2"]) == ["f32=20"]


def test_an_artifact_holds_the_gradient(run):
    done = tool("kernel-compile", "-", "--gradient", "-o", run.folder / "f.kfa", input=SQUARES)
    assert (done.returncode, done.stderr) == (0, "")
    assert run.text(run.folder / "f.kfa", *GIVEN, "3xf32=0,1,0") == ["3xf32=1,2,0", "f32=5"]


def test_the_split_form_keeps_what_a_second_scan_would_cost(run, rng):
    program = EXAMPLES / "transmittance.mlir"
    sigma, delta, dy = rng.random((3, 2, 50), np.float32) / 4
    _, depth = kept = run(program, sigma, delta, results=2, flags=["--gradient=primal"])
    t = sigma.astype(float) * delta
    np.testing.assert_allclose(depth, t.cumsum(1), rtol=1e-5)
    found = run(program, sigma, delta, *kept, dy, results=2, flags=["--gradient=backward"])
    weighed = dy * (1 - np.exp(-t)) * np.exp(t - t.cumsum(1))
    dt = dy * np.exp(-t.cumsum(1)) + weighed.cumsum(1) - weighed.sum(1, keepdims=True)
    np.testing.assert_allclose(found, [dt * delta, dt * sigma], atol=1e-6)


def test_a_maximum_is_found_though_the_forward_pass_rounded_otherwise(run):
    row, one = "tensor<3xf32>", "tensor<1xf32>"
    body = f"""%s = kernel.scan add %a0 axis = 0 : ({row}) -> {row}
      %r0 = kernel.reduce max %s axes = [0] : ({row}) -> {one}"""
    given = "3xf32=1,2,-1", "1xf32=3.0000002", "1xf32=1"
    found = run.text(function([row], [one], body), *given, flags=["--gradient=backward"])
    assert found == ["3xf32=1,1,0"]


def test_a_second_derivative_is_the_pass_run_again(run):
    if not (BIN / "kernel-opt").exists():
        pytest.skip("the bundle has no kernel-opt")
    done = tool("kernel-opt", "--kernel-differentiate=arguments=0", input=SQUARES)
    given = *GIVEN, "3xf32=1,1,1", "3xf32=1,10,100"
    found = run.text(done.stdout, *given, flags=["--entry=f_vjp", "--gradient", "--wrt=0,2"])
    assert found == ["3xf32=3,20,100", "f32=686"]


def test_bf16_is_summed_in_f32(run):
    x, one = "tensor<?xbf16>", "tensor<1xbf16>"
    body = f"""%r0 = kernel.map %a0, %a1 : ({x}, {one}) -> {x} {{
      ^bb0(%a: bf16, %b: bf16):
        %0 = arith.mulf %a, %b : bf16
        kernel.yield %0 : bf16
      }}"""
    given = "3072xbf16=1", "1xbf16=2", "3072xbf16=1"
    found = run.text(function([x, one], [x], body), *given, flags=["--gradient", "--wrt=1"])
    assert found == ["1xbf16=3072"]


def call(declarations):
    body = f"""%r0 = kernel.map %a0 : ({T}) -> {T} {{
      ^bb0(%a: f32):
        %0 = func.call @__nv_sinf(%a) : (f32) -> f32
        kernel.yield %0 : f32
      }}"""
    return function([T], [T], body) + declarations


def test_an_extern_has_the_derivative_that_it_declares(launch):
    declared = """func.func private @__nv_cosf(f32) -> f32
      func.func private @__nv_sinf(f32) -> f32 attributes {kernel.derivatives = [@__nv_cosf]}"""
    x = np.linspace(0, 3, 7, dtype=np.float32)
    (found,) = launch(call(declared), x, x, flags=["--gradient"])
    np.testing.assert_allclose(found, x * np.cos(x), rtol=1e-6)


@pytest.mark.parametrize(
    ("program", "flags", "message"),
    [
        (
            call("func.func private @__nv_sinf(f32) -> f32"),
            [],
            r":4:\d+: error: the extern .*kernel.derivatives = ",
        ),
        (
            call(
                "func.func private @__nv_sinf(f32) -> f32 attributes {kernel.derivatives = [@no]}"
            ),
            [],
            "the derivative @no of '__nv_sinf' is no function of the type",
        ),
        (SQUARES, ["--wrt=1"], "cannot be differentiated by argument 1"),
        (EXAMPLES / "cumsum_i32.mlir", [], "needs a float argument and a float result"),
    ],
)
def test_what_has_no_derivative(cpu, program, flags, message):
    assert re.search(message, cpu.error(program, flags=["--gradient", *flags]))


def test_a_cotangent_of_another_size_is_refused(run):
    assert "cotangent 0 does not have the shape" in run.error(
        SQUARES, *GIVEN, "2xf32=1,1", flags=["--gradient"]
    )


def has_floats(types):
    return any(each.endswith("f32>") for each in types)


@pytest.mark.parametrize(
    "name",
    [
        name
        for name, text in PROGRAMS.items()
        if all(map(has_floats, signature(text))) and not re.search("f16|f64|with NaNs", text)
    ],
)
def test_imported_programs_against_differences(cpu, rng, name):
    given, count = draw(PROGRAMS[name]), len(signature(PROGRAMS[name])[1])
    floats = [at for at, x in enumerate(given) if x.dtype.kind == "f"]
    for at in floats:
        given[at] = np.array(given[at] + rng.uniform(0.04, 0.2, given[at].shape), np.float32)
    tangents = {at: np.array(rng.uniform(-1, 1, given[at].shape), np.float32) for at in floats}

    def evaluate(step):
        moved = [
            np.array(x + np.float32(step) * tangents[at]) if at in floats else x
            for at, x in enumerate(given)
        ]
        return [y for y in cpu(PROGRAMS[name], *moved, results=count) if y.dtype.kind == "f"]

    above, below = evaluate(2**-10), evaluate(-(2**-10))
    pushed = cpu(
        PROGRAMS[name], *given, *tangents.values(), results=len(above), flags=["--gradient=forward"]
    )
    for found, high, low in zip(pushed, above, below, strict=True):
        is_close = np.isclose(found, (high - low) * 2**9, rtol=1e-2, atol=1e-3 * (1 + abs(high)))
        # A few steps cross a kink.
        assert (is_close | ~np.isfinite(high - low)).mean() > 0.97
    seeds = [np.array(rng.uniform(-1, 1, y.shape) * np.isfinite(y), np.float32) for y in pushed]
    pulled = cpu(PROGRAMS[name], *given, *seeds, results=len(floats), flags=["--gradient"])
    forward = np.concatenate(
        [(a * b.astype(float)).ravel() for a, b in zip(seeds, pushed, strict=True)]
    )
    reverse = sum(
        np.sum(a * b.astype(float)) for a, b in zip(pulled, tangents.values(), strict=True)
    )
    assert reverse == pytest.approx(forward.sum(), abs=1e-5 * abs(forward).sum(), nan_ok=True)


def add_rows(element):
    rows = f"tensor<?x?x{element}>"
    body = f"%r0 = kernel.scatter add %a0 into(%a1) at(%a2) axis = 0 : ({rows}, {rows}, tensor<?x1xi32>) -> {rows}"
    return function([rows, rows, "tensor<?x1xi32>"], [rows], body)


def test_a_scatter_adds_floats_of_very_different_sizes(run, rng):
    at = np.minimum(rng.zipf(1.5, (3000, 1)), 400).astype(np.int32) - 2
    values = (rng.random((3000, 4)) * 10.0 ** (at % 60 - 30)).astype(np.float32)
    wanted, inside = np.zeros((300, 4)), ((at >= 0) & (at < 300))[:, 0]
    np.add.at(wanted, at[inside, 0], values[inside])
    (found,) = run(add_rows("f32"), values, np.zeros((300, 4), np.float32), at)
    np.testing.assert_allclose(found, wanted, rtol=1e-6)


def test_a_scatter_keeps_nans_and_infinities_to_their_places(run):
    given = "6x1xf32=inf,1,nan,inf,-inf,2", "5x1xf32=1,1,1,1,-0", "6x1xi32=0,0,1,2,2,3"
    assert run.text(add_rows("f32"), *given) == ["5x1xf32=inf,nan,nan,3,-0"]


def test_a_scatter_adds_bf16_in_f32(run):
    values, base = to_bf16(np.ones((3071, 2))), to_bf16(np.ones((2, 2)))
    (found,) = run(add_rows("bf16"), values, base, np.zeros((3071, 1), np.int32))
    assert from_bf16(found.view(np.uint16)).tolist() == [[3072, 3072], [1, 1]]


def test_a_batch_of_weights_that_only_the_step_uses(run):
    one, t = "tensor<1xi32>", "tensor<3x1xi32>"
    body = f"""%r0 = kernel.recur init(%a0) over(%a1) : ({one}, {t}) -> {one} {{
    ^bb0(%h: {one}, %x: {one}):
      %0 = arith.muli %h, %a2 : {one}
      %1 = arith.addi %0, %x : {one}
      kernel.yield %1 : {one}
    }}"""
    given = "1xi32=0", "3x1xi32=1,2,3", "2x1xi32=10,2"
    found = run.text(function([one, t, one], [one], body), *given, flags=["--vmap=2"])
    assert found == ["2x1xi32=123,11"]
