"""Programs with more operands than one kernel can take."""

import pytest

from fan_out import fan_out
from harness import EXAMPLES, function

T = "tensor<?xf32>"
BUDGETS = pytest.mark.parametrize("budget", [None, 4096])
COUNTS = pytest.mark.parametrize("count", [1022, pytest.param(5000, marks=pytest.mark.full)])


def run_within(run, budget, program, *inputs):
    lines = run.text(program, *inputs, flags=[f"--param-budget={budget}"] if budget else [])
    assert all(
        0 < launch["parameter_bytes"] <= (budget or 32764) for launch in run.report["launches"]
    )
    return lines


@BUDGETS
@COUNTS
def test_chain_returns_every_link(run, count, budget):
    lines = run_within(run, budget, fan_out(count), "2xf32=0,0.5")
    assert lines == [f"2xf32={i},{i}.5" for i in range(1, count + 1)]


@COUNTS
def test_one_map_with_many_results(run, count):
    adds = "".join(
        f"%c{i} = arith.constant {i}.0 : f32\n%y{i} = arith.addf %x, %c{i} : f32\n"
        for i in range(count)
    )
    results, yields = (", ".join(f"%{prefix}{i}" for i in range(count)) for prefix in "ry")
    body = f"""{results} = kernel.map %a0 : ({T}) -> ({", ".join([T] * count)}) {{
      ^bb0(%x: f32):
        {adds} kernel.yield {yields} : {", ".join(["f32"] * count)}
      }}"""
    lines = run_within(run, 4096, function([T], [T] * count, body), "1xf32=0.5")
    assert lines == [f"1xf32={i}.5" for i in range(count)]


@COUNTS
def test_sum_of_many_inputs(run, count):
    sums = ["%a0", *(f"%s{i}" for i in range(1, count - 1)), "%r0"]
    body = "\n".join(f"{sums[i]} = arith.addf {sums[i - 1]}, %a{i} : {T}" for i in range(1, count))
    lines = run_within(
        run, 4096, function([T] * count, [T], body), *(f"2xf32={i + 1}" for i in range(count))
    )
    total = {1022: 522753, 5000: 12502500}[count]
    assert lines == [f"2xf32={total},{total}"]


def test_smaller_budget_takes_more_launches(launch):
    counts = []
    for budget in (None, 256, 64):
        assert run_within(launch, budget, fan_out(20), "1xf32=0")[-1] == "1xf32=20"
        counts.append(len(launch.report["launches"]))
    assert counts[0] == 1 < counts[1] < counts[2]


def test_budget_too_small_for_any_kernel_gives_both_numbers(launch):
    message = launch.error(EXAMPLES / "cumsum_i32.mlir", "1xi32=1", flags=["--param-budget=16"])
    # Two addresses, two strides, the length and the look-back state.
    assert "needs 48 bytes of parameters, and the budget allows 16" in message
