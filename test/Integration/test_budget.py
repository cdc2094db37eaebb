"""Programs with more operands than one kernel can take."""

import re

import pytest

from fan_out import fan_out
from harness import EXAMPLES, function, tool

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


@COUNTS
def test_one_map_with_many_operands(run, count):
    sums = ["%x0", *(f"%s{i}" for i in range(1, count))]
    adds = "".join(f"{sums[i]} = arith.addf {sums[i - 1]}, %x{i} : f32\n" for i in range(1, count))
    program = map_over(count, f"{adds} kernel.yield {sums[-1]} : f32")
    lines = run_within(run, 4096, program, *(f"2xf32={i + 1}" for i in range(count)))
    assert lines == [f"2xf32={count * (count + 1) // 2},{count * (count + 1) // 2}"]


def map_over(count, body):
    operands, elements = (
        ", ".join(form.format(i) for i in range(count)) for form in ("%a{}", "%x{}: f32")
    )
    return function([T] * count, [T], f"""%r0 = kernel.map {operands} : ({", ".join([T] * count)}) -> {T} {{
      ^bb0({elements}):
        {body}
      }}""")  # fmt: skip


@COUNTS
def test_branch_over_many_operands(run, count):
    sums = ["%x1", *(f"%s{i}" for i in range(2, count))]
    adds = "".join(f"%s{i} = arith.addf {sums[i - 2]}, %x{i} : f32\n" for i in range(2, count))
    program = map_over(count, f"""%zero = arith.constant 0.0 : f32
      %wanted = arith.cmpf ogt, %x0, %zero : f32
      %y = scf.if %wanted -> f32 {{
        {adds} scf.yield {sums[-1]} : f32
      }} else {{
        scf.yield %x0 : f32
      }}
      kernel.yield %y : f32""")  # fmt: skip
    lines = run_within(run, 4096, program, "2xf32=1,-7", *(f"2xf32={i}" for i in range(1, count)))
    assert lines == [f"2xf32={count * (count - 1) // 2},-7"]


@pytest.mark.parametrize("count", [600, pytest.param(5000, marks=pytest.mark.full)])
def test_op_that_cannot_be_split_takes_its_arguments_from_a_table(launch, count):
    sums = ["%x0", *(f"%s{i}" for i in range(1, count))]
    adds = "".join(f"{sums[i]} = fadd float {sums[i - 1]}, %x{i}\n" for i in range(1, count))
    parameters, operands = (
        ", ".join(f"{type_}%x{i}" for i in range(count)) for type_ in ("float ", "")
    )
    (launch.folder / "sum.ll").write_text(
        f"define float @sum({parameters}) {{ {adds} ret float {sums[-1]} }}"
    )
    signature = f"({', '.join(['f32'] * count)}) -> f32"
    program = f"func.func private @sum{signature}\n" + map_over(
        count, f"%y = func.call @sum({operands}) : {signature}\n kernel.yield %y : f32"
    )
    inputs = [f"2xf32={i + 1},1" for i in range(count)]
    lines = launch.text(program, *inputs, flags=["--param-budget=4096", "--link=sum.ll"])
    assert lines == [f"2xf32={count * (count + 1) // 2},{count}"]
    assert [each["parameter_bytes"] for each in launch.report["launches"]] == [8]


def test_parts_of_a_split_that_are_alike_share_a_kernel(launch):
    run_within(launch, 256, fan_out(100), "1xf32=0")
    kernels = [each["kernel"] for each in launch.report["launches"]]
    assert len(set(kernels)) <= 2 < len(kernels)


def test_address_of_a_table_is_the_least_that_a_kernel_needs(launch):
    program = EXAMPLES / "cumsum_i32.mlir"
    assert run_within(launch, 8, program, "3xi32=1") == ["3xi32=1,2,3"]
    message = launch.error(program, "1xi32=1", flags=["--param-budget=7"])
    assert (
        "needs 8 bytes of parameters, and the budget allows 7; raise --param-budget to 8" in message
    )


def bytes_moved(program, budget):
    """For each element, by the last variant of each dispatch."""
    done = tool("kernel-compile", "-", "--explain", f"--param-budget={budget}", input=program)
    dispatches = done.stdout.split("\ndispatch ")[1:]
    assert dispatches, done.stderr
    total = 0
    for dispatch in dispatches:
        members = int((re.search(r"a batch of (\d+)", dispatch) or [0, 1])[1])
        total += members * sum(map(int, re.findall(r"(\d+)\*n0", dispatch.splitlines()[-1])))
    return total


def test_many_results_split_between_the_groups_that_share_inputs():
    """Each group makes 4 results from 4 inputs of its own, and from one that all groups share."""
    groups, lines = 5, []
    for g in range(groups):
        a = [f"%a{1 + 4 * g + i}" for i in range(4)]
        for i, op in enumerate(("addf", "mulf", "subf", "maximumf")):
            r = 4 * g + i
            lines += [
                f"%p{r} = arith.{op} {a[0]}, {a[1]} : {T}",
                f"%q{r} = arith.{op} {a[2]}, {a[3]} : {T}",
                f"%s{r} = arith.addf %p{r}, %q{r} : {T}",
                f"%r{r} = arith.addf %s{r}, %a0 : {T}",
            ]
    program = function([T] * (1 + 4 * groups), [T] * (4 * groups), "\n".join(lines))
    # There is room for 15 views. One group has 9, so a full kernel would end inside the next.
    assert bytes_moved(program, 15 * 16 + 8) == groups * 9 * 4


def test_long_expression_splits_where_it_is_narrowest():
    """A sum of f64 that passes through an i8 after every sixth input."""
    wide, narrow, count = "tensor<?xf64>", "tensor<?xi8>", 24
    lines, last = [], "%a0"
    for i in range(1, count):
        lines.append(f"%s{i} = arith.addf {last}, %a{i} : {wide}")
        last = f"%s{i}"
        if i % 6 == 5:
            lines.append(f"%n{i} = arith.fptosi {last} : {wide} to {narrow}")
            lines.append(f"%w{i} = arith.sitofp %n{i} : {narrow} to {wide}")
            last = f"%w{i}"
    program = function(
        [wide] * count, [wide], "\n".join([*lines, f"%r0 = arith.negf {last} : {wide}"])
    )
    # Each input and the result move once, and each of three cuts stores and loads one byte.
    assert bytes_moved(program, 10 * 16 + 8) == 8 * count + 8 + 3 * 2
