"""Holds our count of parameter bytes against ptxas, at the limit and just over it."""

import random
import re

import pytest

from harness import function, nvidia, tool

SEEDS = pytest.mark.parametrize("seed", range(8))


def assembles(folder, ptx, arch):
    (folder / "oracle.ptx").write_text(ptx)
    done = nvidia("ptxas", f"-arch={arch}", "oracle.ptx", "-o", "oracle.cubin", cwd=folder)
    assert done.returncode == 0 or re.search("parameter (space|size)", done.stderr), done.stderr
    return done.returncode == 0


def count_bytes(name, text, folder):
    """By a budget that nothing fits."""
    (folder / name).write_text(text)
    done = tool("kernel-compile", name, "--param-budget=1", cwd=folder)
    return int(re.search(r"needs (\d+) bytes of parameters", done.stderr)[1])


def pad(ptx, kernel, count):
    """Gives the kernel one more parameter, of so many bytes."""
    return re.sub(rf"(\.entry {kernel}\([^)]*)", rf"\1, .param .b8 padding[{count}]", ptx)


def assert_count_is_exact(folder, ptx, kernel, count, limit=32764, arch="sm_90"):
    ptx = ptx.replace(".version 8.0", ".version 8.1")
    assert assembles(folder, pad(ptx, kernel, limit - count), arch)
    assert not assembles(folder, pad(ptx, kernel, limit - count + 1), arch)


def random_ptx_parameter(draw, number):
    type_ = draw.choice(["b8", "u8", "s16", "b16", "u32", "f32", "s64", "f64", "b64", "b128"])
    alignment = draw.choice(["", "", f".align {2 ** draw.randrange(6)} "])
    pointer = draw.choice(["", " .ptr .global .align 16"]) if type_ == "b64" else ""
    count = draw.choice(["", "", f"[{draw.randrange(1, 40)}]", f"[{hex(draw.randrange(1, 9))}]"])
    vector = ".v2 " if count and type_ in ("u32", "b16") else ""
    return f".param {alignment}{vector}.{type_}{'' if count else pointer} p{number}{count}"


@SEEDS
@pytest.mark.parametrize(
    ("version", "target", "limit"),
    [
        ("8.3", "sm_75", 32764),
        ("8.7", "sm_120", 32764),
        ("7.8", "sm_90", 4352),
        ("8.3", "sm_60", 4352),
    ],
)
def test_kernels_in_ptx(tmp_path, seed, version, target, limit):
    draw = random.Random(f"{seed} {target}")
    parameters = [random_ptx_parameter(draw, i) for i in range(draw.randrange(2, 30))]
    if version < "8.3" or target == "sm_60":
        parameters = [each.replace("b128", "b64") for each in parameters]
    ptx = f".version {version}\n.target {target}\n.address_size 64\n.visible .entry k({', '.join(parameters)}) {{ ret; }}\n"
    count = count_bytes("k.ptx", ptx, tmp_path)
    assert_count_is_exact(tmp_path, ptx, "k", count, limit, target.replace("60", "75"))
    fits, exceeds = (
        tool("kernel-compile", "-", "-o", "/dev/null", input=pad(ptx, "k", limit - count + excess))
        for excess in (0, 1)
    )
    assert (fits.returncode, fits.stderr) == (0, "")
    assert (
        f"needs {limit + 1} bytes of parameters, and the budget allows {limit};" in exceeds.stderr
    )


LLVM_TYPES = [
    "i1", "i8", "i16", "i32", "i64", "i128", "half", "bfloat", "float", "double", "ptr", "ptr addrspace(1)",
    "<2 x half>", "<3 x float>", "<4 x i8>", "<2 x double>", "[3 x i16]", "{i8, double}", "<{i8, i32}>",
    "ptr byval([5 x i8])", "ptr byval({i32, i8}) align 4", "ptr byval([3 x i8]) align 32", "ptr byval(i64) align 1",
]  # fmt: skip


@SEEDS
def test_kernels_in_llvm_ir(tmp_path, seed):
    draw = random.Random(seed)
    text = f"define ptx_kernel void @k({', '.join(draw.choices(LLVM_TYPES, k=draw.randrange(2, 30)))}) {{ ret void }}"
    count = count_bytes("k.ll", text, tmp_path)
    ptx = tool("kernel-compile", "k.ll", "--emit=ptx", cwd=tmp_path).stdout
    assert_count_is_exact(tmp_path, ptx, "k", count)


@SEEDS
def test_kernels_of_programs(tmp_path, seed):
    draw = random.Random(seed)
    scalars = draw.choices(
        ["i1", "i8", "i16", "i32", "i64", "index", "f16", "bf16", "f32", "f64"], k=9
    )
    shape = "?x" * draw.randrange(1, 4)
    types = [f"tensor<{shape}{scalar}>" for scalar in scalars]
    body = "\n".join(
        f"""%r{i} = kernel.map %a0, %a{i + 1} : (tensor<{shape}i1>, {scalar}) -> {types[i]} {{
        ^bb0(%c: i1, %x: {scalar}):
          %zero = arith.constant {"0.0" if "f" in scalar else 0} : {scalar}
          %y = arith.select %c, %x, %zero : {scalar}
          kernel.yield %y : {scalar}
        }}"""
        for i, scalar in enumerate(scalars)
    )
    program = function([f"tensor<{shape}i1>", *scalars], types, body)
    kernels = re.findall(
        r"variant (\w+):.* (\d+) parameter bytes",
        tool("kernel-compile", "-", "--explain", input=program).stdout,
    )
    ptx = tool("kernel-compile", "-", "--emit=ptx", input=program).stdout
    kernel, count = draw.choice(kernels)
    assert_count_is_exact(tmp_path, ptx, kernel, int(count))
