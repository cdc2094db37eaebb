"""The arith and math ops on every type, against NumPy."""

import math

import numpy as np
import pytest

from harness import TYPES, from_bf16, function, to_bf16

# For arguments in (0, 1), but for acosh, whose argument is turned over.
UNARY = {
    "absf": np.abs, "acos": np.arccos, "asin": np.arcsin, "asinh": np.arcsinh, "atan": np.arctan,
    "atanh": np.arctanh, "cbrt": np.cbrt, "ceil": np.ceil, "cos": np.cos, "cosh": np.cosh,
    "erf": np.vectorize(math.erf), "erfc": np.vectorize(math.erfc), "exp": np.exp, "exp2": np.exp2,
    "expm1": np.expm1, "floor": np.floor, "log": np.log, "log10": np.log10, "log1p": np.log1p,
    "log2": np.log2, "round": lambda x: np.floor(x + 0.5), "roundeven": np.rint,
    "rsqrt": lambda x: x**-0.5, "sin": np.sin, "sinh": np.sinh, "sqrt": np.sqrt, "tan": np.tan,
    "tanh": np.tanh, "trunc": np.trunc,
}  # fmt: skip
BINARY = {
    "arith.addf": np.add, "arith.subf": np.subtract, "arith.mulf": np.multiply,
    "arith.divf": np.divide, "arith.remf": np.fmod, "arith.maximumf": np.maximum,
    "arith.minimumf": np.minimum, "arith.maxnumf": np.fmax, "arith.minnumf": np.fmin,
    "math.atan2": np.arctan2, "math.powf": np.power, "math.copysign": np.copysign,
}  # fmt: skip


def run_ops(run, element, lines, *inputs, flags=()):
    t = f"tensor<?x{element}>"
    body = "\n".join(f"%r{i} = {line} : {t}" for i, line in enumerate(lines))
    return run(
        function([t] * len(inputs), [t] * len(lines), body),
        *inputs,
        results=len(lines),
        flags=flags,
    )


@pytest.mark.parametrize(
    ("element", "tolerance"), [("bf16", 2**-8), ("f16", 2**-10), ("f32", 1e-6), ("f64", 2e-15)]
)
@pytest.mark.parametrize("arch", ["sm_75", "sm_90"])
def test_float_ops(run, rng, element, tolerance, arch):
    narrow = to_bf16 if element == "bf16" else TYPES[element]
    widen = from_bf16 if element == "bf16" else np.float64
    inputs = narrow(rng.uniform(0.02, 0.98, 70)), narrow(rng.uniform(1.1, 3, 70))
    x, y = map(widen, inputs)
    cases = {f"math.{name} %a0": op(x) for name, op in UNARY.items()}
    cases |= {f"{name} %a0, %a1": op(x, y) for name, op in BINARY.items()}
    cases |= {
        "math.acosh %a1": np.arccosh(y),
        "arith.negf %a0": -x,
        "math.fma %a0, %a1, %a0": x * y + x,
    }
    found = run_ops(run, element, list(cases), *inputs, flags=[f"--arch={arch}"])
    for (line, wanted), result in zip(cases.items(), found, strict=True):
        np.testing.assert_allclose(widen(result), wanted, rtol=tolerance, err_msg=line)


@pytest.mark.parametrize("element", ["i8", "i16", "i32", "i64"])
def test_integer_ops(run, rng, element):
    dtype = TYPES[element]
    x = rng.integers(-(2**63), 2**63, 70).astype(dtype) | 1
    y, shift = (
        (rng.integers(1, 100, 70) * rng.choice([-1, 1], 70)).astype(dtype),
        rng.integers(0, 8, 70).astype(dtype),
    )
    ux, uy, ushift = (v.view(f"u{v.itemsize}") for v in (x, y, shift))
    cases = {
        "arith.divsi %a0, %a1": (x - np.fmod(x, y)) // y,
        "arith.remsi %a0, %a1": np.fmod(x, y),
        "arith.floordivsi %a0, %a1": x // y,
        "arith.ceildivsi %a0, %a1": -(-x // y),
        "arith.divui %a0, %a1": ux // uy,
        "arith.remui %a0, %a1": ux % uy,
        "arith.ceildivui %a0, %a1": (ux - 1) // uy + 1,
        "arith.shli %a0, %a2": x << shift,
        "arith.shrsi %a0, %a2": x >> shift,
        "arith.shrui %a0, %a2": ux >> ushift,
        "math.absi %a0": np.abs(x),
        "math.ctpop %a0": np.bitwise_count(ux),
        "math.ctlz %a0": np.array([8 * x.itemsize - int(v).bit_length() for v in ux]),
        "math.ipowi %a0, %a2": x**shift,
    }
    for (line, wanted), result in zip(
        cases.items(), run_ops(run, element, list(cases), x, y, shift), strict=True
    ):
        np.testing.assert_array_equal(result, wanted.astype(dtype), err_msg=line)


def test_undefined_integer_ops_never_trap(run):
    names = [
        "divsi",
        "divui",
        "remsi",
        "remui",
        "ceildivsi",
        "ceildivui",
        "floordivsi",
        "shli",
        "shrsi",
    ]
    x, y = np.array([5, -(2**31), 5, 12], np.int32), np.array([0, -1, 99, 2], np.int32)
    found = run_ops(run, "i32", [f"arith.{name} %a0, %a1" for name in names], x, y)
    assert [result[3] for result in found] == [6, 6, 0, 0, 6, 6, 6, 48, 3]


@pytest.mark.parametrize(
    ("wide", "narrow"), [("64", "i32"), ("64", "i8"), ("32", "i16"), ("32", "i8"), ("16", "i8")]
)
def test_low_bits_of_a_float_are_stored_as_bits(run, rng, wide, narrow):
    f, i, n = (f"tensor<?x{element}>" for element in (f"f{wide}", f"i{wide}", narrow))
    body = f"""%sum = arith.addf %a0, %a0 : {f}
      %bits = arith.bitcast %sum : {f} to {i}
      %r0 = arith.trunci %bits : {i} to {n}"""
    x = rng.uniform(1, 100, 5001).astype(TYPES[f"f{wide}"])
    (found,) = run(function([f], [n], body), x)
    np.testing.assert_array_equal(found, (x + x).view(TYPES[f"i{wide}"]).astype(TYPES[narrow]))


def test_fusion_keeps_every_rounding_to_f16(run):
    t = "tensor<?xf16>"
    body = f"""%p = arith.mulf %a0, %a0 : {t}
      %r0 = arith.subf %p, %a1 : {t}"""
    # 1025^2 / 2^20 rounds to 1026 / 2^10, so a fused multiply-add would leave 2^-20.
    assert run.text(function([t, t], [t], body), "1xf16=1.0009765625", "1xf16=1.001953125") == [
        "1xf16=0"
    ]


def test_scalars_of_every_width_are_passed_and_returned(run):
    types = ["i1", "f64", "i8", "bf16", "i16", "f32", "f16", "index"]
    body = "\n".join(
        f"%r{i} = arith.select %a0, %a{i}, %a{i} : {type_}" for i, type_ in enumerate(types)
    )
    values = [
        "i1=1",
        "f64=0.1",
        "i8=-3",
        "bf16=1.5",
        "i16=-300",
        "f32=2.5",
        "f16=-0.25",
        "i64=-8589934592",
    ]
    assert run.text(function(types, types, body), *values) == values


@pytest.mark.parametrize(
    ("line", "size"),
    [
        ("arith.shli %a0, %a1 : i16", 36),
        ("arith.shrui %a0, %a1 : i16", 2),
        ("arith.ceildivui %a0, %a1 : i16", 5),
        ("arith.select %a2, %a1, %a0 : i16", 2),
        ("arith.shrsi %negative, %a1 : i16", -3),
        ("arith.divsi %a0, %a3 : i16", -9),
    ],
)
def test_the_host_computes_sizes_from_scalars(run, line, size):
    body = f"""%negative = arith.muli %a0, %a3 : i16
      %signed = {line}
      %narrow = arith.muli %signed, %a4 : i16
      %size = arith.index_cast %narrow : i16 to index
      %r0 = tensor.splat %a2[%size] : tensor<?xi1>"""
    program = function(["i16", "i16", "i1", "i16", "i16"], ["tensor<?xi1>"], body)
    (found,) = run(program, "i16=9", "i16=2", "i1=true", "i16=-1", f"i16={np.sign(size)}")
    assert found.shape == (abs(size),)


@pytest.mark.parametrize("element", ["f32", "f64"])
def test_clamps_and_powers_by_wide_integers(run, element):
    t = f"tensor<3x{element}>"
    body = f"""%r0 = math.fpowi %a0, %a1 : {t}, tensor<3xi64>
      %r1 = math.clampf %a0 to [%a2, %a3] : {t}"""
    inputs = "3xT=-2,0.5,-1", f"3xi64=3,-2,{2**32 + 1}", "3xT=-1.5", "3xT=0"
    found = run.text(
        function([t, "tensor<3xi64>", t, t], [t, t], body),
        *(x.replace("T", element) for x in inputs),
    )
    assert found == [f"3x{element}=-8,4,-1", f"3x{element}=-1.5,0,-1"]


def test_bodies_branch_and_call_functions_and_libraries(run, tmp_path):
    (tmp_path / "twice.ll").write_text(
        "define i32 @twice(i32 %x) {\n  %y = shl i32 %x, 1\n  ret i32 %y\n}\n"
    )
    program = """
      func.func private @twice(i32) -> i32
      func.func private @"odd, so ö"(%x: i32) -> i1 {
        %low = arith.trunci %x : i32 to i1
        return %low : i1
      }
      func.func @"größe \\22 1"(%x: tensor<?xi32>, %k: i32) -> tensor<?xi32> {
        %y = kernel.map %x : (tensor<?xi32>) -> tensor<?xi32> {
        ^bb0(%v: i32):
          %odd = func.call @"odd, so ö"(%v) : (i32) -> i1
          %r = scf.if %odd -> i32 {
            %0 = func.call @twice(%v) : (i32) -> i32
            scf.yield %0 : i32
          } else {
            scf.yield %k : i32
          }
          kernel.yield %r : i32
        }
        return %y : tensor<?xi32>
      }"""
    assert run.text(program, "3xi32=1,2,3", "i32=9", flags=["--link=twice.ll"]) == ["3xi32=2,9,6"]


def test_equal_products_cancel(run):
    t = "tensor<?xf32>"
    body = f"""%r0 = kernel.map %a0, %a1, %a2, %a3 : ({t}, {t}, {t}, {t}) -> {t} {{
    ^bb0(%a: f32, %b: f32, %c: f32, %d: f32):
      %ad = arith.mulf %a, %d : f32
      %bc = arith.mulf %b, %c : f32
      %0 = arith.subf %ad, %bc : f32
      kernel.yield %0 : f32
    }}"""
    inputs = ["1xf32=2396747"] * 2 + ["1xf32=7"] * 2
    assert run.text(function([t] * 4, [t], body), *inputs) == ["1xf32=0"]


@pytest.mark.parametrize("is_one_body", [False, True])
def test_a_recomputed_value_has_the_same_bits(run, rng, is_one_body):
    """The sum is computed in one kernel beside another user of its product, and in one alone."""
    t, column = "tensor<?x?xf32>", "tensor<1x?xf32>"
    parts = f"%p = arith.mulf %a0, %a1 : {t}\n%s = arith.addf %p, %a2 : {t}"
    if is_one_body:
        parts = f"""%p, %s = kernel.map %a0, %a1, %a2 : ({t}, {t}, {t}) -> ({t}, {t}) {{
        ^bb0(%x: f32, %w: f32, %b: f32):
          %0 = arith.mulf %x, %w : f32
          %1 = arith.addf %0, %b : f32
          kernel.yield %0, %1 : f32, f32
        }}"""
    body = f"""{parts}
      %top = kernel.reduce max %s axes = [0] : ({t}) -> {column}
      %r1 = kernel.reduce add %p axes = [0] : ({t}) -> {column}
      %hits = kernel.map %s, %top : ({t}, {column}) -> tensor<?x?xi1> {{
      ^bb0(%v: f32, %m: f32):
        %0 = arith.cmpf oeq, %v, %m : f32
        kernel.yield %0 : i1
      }}
      %r0 = kernel.scan or %hits axis = 1 : (tensor<?x?xi1>) -> tensor<?x?xi1>"""
    x, w, b = np.repeat(rng.normal(size=(3, 50, 1)), 40, 2).astype(np.float32)
    found, _ = run(function([t] * 3, ["tensor<?x?xi1>", column], body), x, w, b, results=2)
    assert np.array_equal(found[:, 0], np.arange(50) == np.argmax((x * w + b)[:, 0]))
