"""What is particular to the device cpu: its math, its instruction sets, threads and cache."""

import math

import numpy as np
import pytest

from harness import tool

FUNCTIONS = {
    "exp": np.exp, "exp2": np.exp2, "expm1": np.expm1, "log": np.log, "log2": np.log2,
    "log10": np.log10, "log1p": np.log1p, "tanh": np.tanh, "sin": np.sin, "cos": np.cos,
    "tan": np.tan, "asin": np.arcsin, "acos": np.arccos, "atan": np.arctan, "atanh": np.arctanh,
    "sinh": np.sinh, "cosh": np.cosh, "asinh": np.arcsinh, "acosh": np.arccosh,
    "cbrt": np.cbrt, "rsqrt": lambda x: 1 / np.sqrt(x),
    "erf": np.vectorize(math.erf, [float]), "erfc": np.vectorize(math.erfc, [float]),
}  # fmt: skip
TYPES = {"f32": np.float32, "f64": np.float64}

SUMS = """
!T = tensor<?x?xf32>
func.func @f(%x: !T) -> (!T, !T, tensor<?x1xf32>, tensor<1x?xf32>) {
  %0 = kernel.scan add %x axis = 1 reverse : (!T) -> !T
  %1 = kernel.scan %x axis = 0 : (!T) -> !T {
  ^bb0(%a: f32, %b: f32):
    %c = arith.addf %a, %b : f32
    kernel.yield %c : f32
  }
  %2 = kernel.reduce add %x axes = [1] : (!T) -> tensor<?x1xf32>
  %3 = kernel.reduce add %x axes = [0] : (!T) -> tensor<1x?xf32>
  return %0, %1, %2, %3 : !T, !T, tensor<?x1xf32>, tensor<1x?xf32>
}"""


@pytest.fixture(params=["sse2", "avx2", "avx512"])
def each_isa(request, monkeypatch, cpu):
    monkeypatch.setenv("KERNELFUSE_MAX_ISA", request.param)
    return cpu


def make_map(element, lines, arguments=1):
    tensor, names = f"tensor<?x{element}>", [f"%r{i}" for i in range(len(lines))]
    given, results = ["%x", "%y"][:arguments], ", ".join([tensor] * len(lines))
    body = "\n".join(
        f"{name} = {line} : {element}" for name, line in zip(names, lines, strict=True)
    )
    outputs = ", ".join(f"%o#{i}" for i in range(len(lines)))
    return f"""
func.func @f({", ".join(f"{x}s: {tensor}" for x in given)}) -> ({results}) {{
  %o:{len(lines)} = kernel.map {", ".join(f"{x}s" for x in given)}
      : ({", ".join([tensor] * arguments)}) -> ({results}) {{
  ^bb0({", ".join(f"{x}: {element}" for x in given)}):
    {body}
    kernel.yield {", ".join(names)} : {", ".join([element] * len(lines))}
  }}
  return {outputs} : {results}
}}"""


@pytest.mark.parametrize("element", TYPES)
def test_math_is_within_two_units_in_the_last_place(each_isa, rng, element):
    kind = TYPES[element]
    ends = [0, -0.0, 1, -1, np.inf, -np.inf, np.nan, np.finfo(kind).max, np.finfo(kind).tiny / 4]
    parts = [np.frombuffer(rng.bytes(80_000), kind), rng.uniform(-1, 1, 10_001), ends]
    parts += [
        rng.uniform(-110, 110, 20_000),
        rng.uniform(87, 90, 5000),
        rng.uniform(-711, -708, 2000),
    ]
    program = make_map(element, [f"math.{name} %x" for name in FUNCTIONS])
    with np.errstate(all="ignore"):
        x = np.concatenate(parts).astype(kind)
        for name, y in zip(FUNCTIONS, each_isa(program, x, results=len(FUNCTIONS)), strict=True):
            exact = FUNCTIONS[name](x.astype(np.longdouble))
            rounded = exact.astype(kind)
            finite = np.isfinite(rounded)
            np.testing.assert_array_equal(y[~finite], rounded[~finite], name)
            np.testing.assert_array_equal(np.signbit(y[finite]), np.signbit(rounded[finite]), name)
            # The C library's erfc is itself off by up to 3.
            bound = 4 if (name, element) == ("erfc", "f64") else 2
            assert not (abs(y - exact) > bound * np.spacing(abs(rounded)))[finite].any(), name


@pytest.mark.parametrize("element", TYPES)
def test_extremes_keep_nan_and_the_sign_of_zero(each_isa, element):
    values = [0.0, -0.0, 1.5, -1.5, math.inf, -math.inf, math.nan, -math.nan]
    x, y = (each.ravel().astype(TYPES[element]) for each in np.meshgrid(values, values))
    program = make_map(element, ["arith.maximumf %x, %y", "arith.minimumf %x, %y"], 2)
    for found, choose in zip(each_isa(program, x, y, results=2), (max, min), strict=True):
        for a, b, own in zip(x, y, found, strict=True):
            wanted = choose(a, b, key=lambda v: (v, math.copysign(1, v)))
            assert repr(float(own)) == ("nan" if a != a or b != b else repr(float(wanted)))


@pytest.mark.parametrize(("bits", "most"), [(32, 2**30), (32, 2**31), (64, 2**52), (64, 2**63 - 1)])
def test_integers_divide_exactly(each_isa, rng, bits, most):
    """Also just below a multiple of the divisor, where a quotient in floats could round up."""
    y = rng.integers(1, most >> rng.integers(0, 30, 4000))
    x = np.maximum(rng.integers(0, most, y.size) // y * y - rng.integers(0, 2, y.size), 0)
    x[-1000:] *= -1
    y[-1500:-500] *= -1
    lines = [f"arith.{name} %x, %y" for name in ("floordivsi", "remsi")]
    x, y = x.astype(f"int{bits}"), y.astype(f"int{bits}")
    quotient, remainder = each_isa(make_map(f"i{bits}", lines, 2), x, y, results=2)
    np.testing.assert_array_equal(quotient, x // y)
    np.testing.assert_array_equal(remainder, np.fmod(x, y))


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("shape", [(1, 300_007), (300_007, 3), (701, 1003), (9001, 37)])
def test_large_sums_are_right_and_the_same_on_any_threads(each_isa, rng, monkeypatch, shape, order):
    x = rng.uniform(0, 1, shape).astype(np.float32, order)
    wide = x.astype(float)
    wanted = (
        wide[:, ::-1].cumsum(1)[:, ::-1],
        wide.cumsum(0),
        wide.sum(1)[:, None],
        wide.sum(0)[None],
    )
    found = each_isa(SUMS, x, results=4)
    for ours, exact in zip(found, wanted, strict=True):
        np.testing.assert_allclose(ours, exact, rtol=2**-23)
    monkeypatch.setenv("KERNELFUSE_NUM_THREADS", "1")
    assert [y.tobytes() for y in each_isa(SUMS, x, results=4)] == [y.tobytes() for y in found]


def test_a_long_line_is_cut_into_tasks_and_a_short_one_is_not(cpu):
    def find_most_tasks(length):
        cpu(SUMS, f"1x{length}xf32=1", results=4)
        return max(each["grid"] for each in cpu.report["launches"] if each["schedule"] == "walk")

    assert find_most_tasks(1000) == 1
    assert find_most_tasks(2_000_000) >= 16


@pytest.mark.parametrize(
    ("name", "value"),
    [("NUM_THREADS", "0"), ("NUM_THREADS", "many"), ("NUM_THREADS", "-2"), ("MAX_ISA", "neon")],
)
def test_a_bad_setting_is_refused_by_name(cpu, monkeypatch, name, value):
    monkeypatch.setenv(f"KERNELFUSE_{name}", value)
    assert f"KERNELFUSE_{name} is '{value}'" in cpu.error(SUMS, "1x1xf32=1")


def test_the_cache_keeps_code_for_each_instruction_set(cpu, monkeypatch):
    def list_entries():
        assert cpu.text(SUMS, "1x2xf32=1", flags=["--cache-dir=cache"])[0] == "1x2xf32=2,1"
        return {x.name: x.stat().st_ino for x in (cpu.folder / "cache").rglob("*") if x.is_file()}

    first = list_entries()
    assert len(first) > len(cpu.report["launches"])
    assert list_entries() == first
    monkeypatch.setenv("KERNELFUSE_MAX_ISA", "sse2")
    assert list_entries().items() > first.items()


def test_the_pipeline_leaves_only_the_llvm_dialect_in_kernels():
    done = tool("kernel-opt", "--kernel-lower-to-cpu=isa=avx2", input=SUMS)
    assert (done.returncode, done.stderr) == (0, "")
    assert "vector<8xf64>" in done.stdout
    kernels = done.stdout[done.stdout.index("llvm.func") :].replace("plan.task", "")
    assert [name for name in ("plan.", "arith.", "scf.", " vector.") if name in kernels] == []


@pytest.mark.parametrize(("element", "odd"), [("f16", 1 + 2**-10), ("bf16", 1 + 2**-7)])
def test_the_last_bit_of_one_half_can_be_a_mask(each_isa, element, odd):
    source = f"""
!X = tensor<18x{element}>
!S = tensor<1x{element}>
!Y = tensor<18xi8>
func.func @f(%x: !X, %y: !Y) -> !Y {{
  %s = kernel.reduce add %x axes = [0] : (!X) -> !S
  %r = kernel.map %s, %y : (!S, !Y) -> !Y {{
  ^bb0(%sum: {element}, %given: i8):
    %bits = arith.bitcast %sum : {element} to i16
    %last = arith.trunci %bits : i16 to i1
    %three = arith.constant 3 : i8
    %chosen = arith.select %last, %given, %three : i8
    kernel.yield %chosen : i8
  }}
  return %r : !Y
}}"""
    for total, wanted in (odd, "7"), (1, "3"):
        found = each_isa.text(source, f"18x{element}={total}{',0' * 17}", "18xi8=7")
        assert found == ["18xi8=" + ",".join([wanted] * 18)]
