"""Bodies and combiners that call functions from --link libraries."""

import subprocess

import numpy as np
import pytest

from harness import TINY_TILES, function, nvidia, tool

T = "tensor<?xi32>"
PROGRAM = """func.func private @larger(i32, i32) -> i32
func.func private @scramble(i32) -> i32
""" + function([T], [T], f"""
  %x = kernel.map %a0 : ({T}) -> {T} {{
  ^bb0(%v: i32):
    %0 = func.call @scramble(%v) : (i32) -> i32
    kernel.yield %0 : i32
  }}
  %r0 = kernel.scan %x axis = 0 : ({T}) -> {T} {{
  ^bb0(%a: i32, %b: i32):
    %0 = func.call @larger(%a, %b) : (i32, i32) -> i32
    kernel.yield %0 : i32
  }}""")  # fmt: skip
X = np.arange(40_000, dtype=np.int32)
WANTED = np.maximum.accumulate(X * np.array([3, 5, 7, 2])[X % 4])

LARGER = """
define i32 @larger(i32 %a, i32 %b) {
  %first = call i32 @llvm.smax.i32(i32 %a, i32 %b)
  ret i32 %first
}
"""
SCRAMBLE = """
@factors = internal constant [4 x i32] [i32 3, i32 5, i32 7, i32 2]
define i32 @scramble(i32 %x) {
  %i = and i32 %x, 3
  %at = getelementptr i32, ptr @factors, i32 %i
  %factor = load i32, ptr %at
  %y = mul i32 %x, %factor
  ret i32 %y
}
"""
# Spare is dead, and nothing defines what it needs.
CUDA = """
static __device__ const int factors[] = {3, 5, 7, 2};
extern "C" __device__ int missing(int);
extern "C" __device__ int spare(int x) { return missing(x); }
extern "C" __device__ int scramble(int x) { return x * factors[x & 3]; }
extern "C" __device__ int larger(int a, int b) { return a < b ? b : a; }
"""


def link(folder, **libraries):
    """Writes each library to a file, whose name has a dot for its last underscore."""
    flags = []
    for name, text in libraries.items():
        path = folder / ".".join(name.rsplit("_", 1))
        path.write_text(text)
        flags.append(f"--link={path}")
    return flags


def make_native(folder, source, kind, arch="sm_75"):
    (folder / "ops.cu").write_text(source)
    done = nvidia("nvcc", f"-arch={arch}", "-rdc=true", f"-{kind}", "ops.cu", cwd=folder)
    assert done.returncode == 0, done.stderr
    return f"--link={folder}/ops.{kind}"


def get_gpu_arch():
    query = ["nvidia-smi", "--query-gpu=compute_cap", "--format=csv,noheader"]
    return "sm_" + subprocess.check_output(query, text=True).split()[0].replace(".", "")


def test_functions_of_several_libraries(run):
    flags = link(run.folder, a_ll=LARGER, b_ll=SCRAMBLE)
    assert np.array_equal(run(PROGRAM, X, flags=flags)[0], WANTED)


def test_library_is_inlined(tmp_path):
    done = tool(
        "kernel-compile", "-", "--emit=ptx", *link(tmp_path, a_ll=LARGER + SCRAMBLE), input=PROGRAM
    )
    assert "max.s32" in done.stdout
    assert "call" not in done.stdout


@pytest.mark.parametrize("device", ["reference", "cpu", "sim"])
@pytest.mark.parametrize("level", ["-O0", "-O2"])
def test_bitcode_from_clang(device, level, cpu):
    (cpu.folder / "ops.cu").write_text(CUDA.replace("__device__", "__attribute__((device))"))
    # Where clang finds no toolkit, it assumes a version of PTX that is too old for sm_75.
    subprocess.run(
        ["clang-22", "--cuda-device-only", "-nocudainc", "-nocudalib", "--offload-arch=sm_75", "-w",
         "--cuda-feature=+ptx63", "-g", level, "-emit-llvm", "-c", "ops.cu", "-o", "ops.bc"],
        cwd=cpu.folder, check=True,
    )  # fmt: skip
    cpu.device = device
    assert np.array_equal(cpu(PROGRAM, X, flags=["--link=ops.bc"])[0], WANTED)


@pytest.mark.parametrize("order", [1, -1])
def test_strong_definition_wins_over_a_weak_one(run, order):
    weak = "define weak i32 @larger(i32 %a, i32 %b) { ret i32 0 }"
    flags = link(
        run.folder,
        weak_ll=weak + SCRAMBLE.replace("define", "define linkonce_odr"),
        strong_ll=LARGER,
    )
    assert np.array_equal(run(PROGRAM, X, flags=flags[::order])[0], WANTED)


def test_weak_declaration_may_stay_undefined(run):
    library = """
    declare extern_weak i32 @override(i32, i32)
    define i32 @larger(i32 %a, i32 %b) {
      %has = icmp ne ptr @override, null
      br i1 %has, label %yes, label %no
    yes:
      %first = call i32 @override(i32 %a, i32 %b)
      ret i32 %first
    no:
      %second = call i32 @llvm.smax.i32(i32 %a, i32 %b)
      ret i32 %second
    }"""
    assert np.array_equal(
        run(PROGRAM, X, flags=link(run.folder, a_ll=library + SCRAMBLE))[0], WANTED
    )


def test_library_may_use_math_and_any_calling_convention(run):
    t = "tensor<?xf32>"
    program = "func.func private @f(f32) -> f32\n" + function([t], [t], f"""
      %r0 = kernel.map %a0 : ({t}) -> {t} {{
      ^bb0(%v: f32):
        %0 = func.call @f(%v) : (f32) -> f32
        kernel.yield %0 : f32
      }}""")  # fmt: skip
    library = """declare float @__nv_sinf(float)
    define ptx_device float @f(float %x) noinline {
      %first = call float @llvm.exp.f32(float %x)
      %second = call float @__nv_sinf(float %first)
      ret float %second
    }"""
    x = np.linspace(-1, 1, 9, dtype=np.float32)
    np.testing.assert_allclose(
        run(program, x, flags=link(run.folder, a_ll=library))[0], np.sin(np.exp(x)), rtol=1e-5
    )


@pytest.mark.parametrize("kind", ["ptx", "cubin"])
def test_native_library_is_linked_into_the_cubin(tmp_path, kind):
    flag = make_native(tmp_path, CUDA, kind)
    done = tool(
        "kernel-compile",
        "-",
        "--arch=sm_75",
        "--emit=cubin",
        "-o",
        "k.cubin",
        flag,
        input=PROGRAM,
        cwd=tmp_path,
    )
    assert (done.returncode, done.stderr) == (0, "")
    names = subprocess.check_output(
        ["llvm-nm-22", "-j", "--defined-only", tmp_path / "k.cubin"], text=True
    ).split()
    assert {"larger", "scramble"} <= set(names)


@pytest.mark.parametrize("device", ["reference", "cpu", "sim"])
def test_native_library_runs_only_on_a_gpu(device, cpu):
    cpu.device = device
    message = cpu.error(PROGRAM, "1xi32=1", flags=[make_native(cpu.folder, CUDA, "ptx")])
    assert "program.mlir:7:10: error: 'scramble' comes from " in message
    assert "ops.ptx, so it runs only on a GPU" in message


def test_cubin_that_cannot_be_used_says_why(tmp_path):
    def refuse(*flags):
        done = tool("kernel-compile", "-", "--emit=ptx", *flags, input=PROGRAM)
        assert (done.returncode, done.stdout) == (1, "")
        return done.stderr

    flag = make_native(
        tmp_path,
        CUDA.replace("int a, int b", "int a, long b").replace("x * f", "spare(x) * f"),
        "cubin",
    )
    message = refuse(flag, "--arch=sm_80")
    assert "ops.cubin: error: this is for sm_75, and cannot run on sm_80" in message
    assert (
        "'larger' is called as i32 (i32, i32), which in PTX is (.u32, .u32) -> (.u32), but is defined as (.b32, .b64) -> (.b32)"
        in message
    )
    assert "ops.cubin: error: call to undefined function 'missing'" in message

    cubin = tmp_path / "ops.cubin"
    cubin.write_bytes(cubin.read_bytes()[:-100])
    assert "ops.cubin: error: this cubin is damaged" in refuse(flag)
    (tmp_path / "ops.cu").write_text("__global__ void k() {}")
    nvidia("nvcc", "-cubin", "ops.cu", cwd=tmp_path)
    assert "this cubin is linked already, so nothing can call into it; make it with" in refuse(flag)


@pytest.mark.parametrize("kind", ["ptx", "cubin"])
@pytest.mark.parametrize("tiles", [(), TINY_TILES])
def test_native_library_runs(gpu, kind, tiles):
    flag = make_native(gpu.folder, CUDA, kind, get_gpu_arch())
    assert np.array_equal(gpu(PROGRAM, X, flags=[flag, *tiles])[0], WANTED)


# With a hundred values live at once, it needs more registers than a kernel of ours would allow itself.
HUNGRY = """
extern "C" __device__ int scramble(int);
extern "C" __device__ __noinline__ int larger(int a, int b) {
  volatile unsigned source = scramble(1);
  unsigned held[100], sum = 0;
  _Pragma("unroll") for (unsigned &each : held) each = source;
  _Pragma("unroll") for (int i = 0; i < 100; ++i) sum = sum * held[99 - i] + (held[i] - 5);
  return (a < b ? b : a) + sum;
}
"""


def test_native_library_may_call_llvm_ir_and_take_many_registers(launch):
    flags = [make_native(launch.folder, HUNGRY, "ptx"), *link(launch.folder, a_ll=SCRAMBLE)]
    done = tool("kernel-compile", "-", "-o", "k.kfa", *flags, input=PROGRAM, cwd=launch.folder)
    assert (done.returncode, done.stderr) == (0, "")
    if launch.device == "cuda":
        assert np.array_equal(launch(PROGRAM, X, flags=flags)[0], WANTED)


HEADER = ".version 7.0\n.target sm_75\n.address_size 64\n"


def call_from_map(takes, gives):
    x, y = f"tensor<?x{takes}>", f"tensor<?x{gives}>"
    return f"func.func private @f({takes}) -> {gives}\n" + function([x], [y], f"""
      %r0 = kernel.map %a0 : ({x}) -> {y} {{
      ^bb0(%v: {takes}):
        %0 = func.call @f(%v) : ({takes}) -> {gives}
        kernel.yield %0 : {gives}
      }}""")  # fmt: skip


def identity_in_ptx(takes, gives, load, store):
    return f"""{HEADER}.visible .func (.param {gives}) f(.param {takes}) {{
      .reg .b32 r; ld.param.{load} r, [x]; st.param.{store} [y], r; ret;
    }}"""


@pytest.mark.parametrize(
    ("types", "library", "given", "wanted"),
    [
        (("f32", "f32"), (".f32 x", ".f32 y", "f32", "f32"), "1xf32=1.5", "1xf32=1.5"),
        (("f32", "i32"), (".b32 x", ".s32 y", "b32", "b32"), "1xf32=1", f"1xi32={0x3F800000}"),
        (("i1", "i32"), (".b32 x", ".b32 y", "s8", "b32"), "2xi1=1,0", "2xi32=1,0"),
        (
            ("f16", "bf16"),
            (".align 2 .b8 x[2]", ".align 2 .b8 y[2]", "b16", "b16"),
            "1xf16=2",
            "1xbf16=2",
        ),
    ],
)
def test_scalars_are_passed_as_cuda_passes_them(launch, types, library, given, wanted):
    flags, program = link(launch.folder, f_ptx=identity_in_ptx(*library)), call_from_map(*types)
    done = tool("kernel-compile", "-", "-o", "k.kfa", *flags, input=program, cwd=launch.folder)
    assert (done.returncode, done.stderr) == (0, "")
    if launch.device == "cuda":
        assert launch.text(program, given, flags=flags) == [wanted]


@pytest.mark.parametrize("kind", ["ptx", "cubin"])
@pytest.mark.parametrize(
    ("type_", "parameter"),
    [
        ("i32", ".f32 x"),
        ("f32", ".align 4 .b8 x[4]"),
        ("f16", ".b16 x"),
        ("f32", ".b64 x"),
        ("i32", ".b32 x, .param .b32 z"),
    ],
)
def test_prototype_that_nvjitlink_would_only_print_about_is_an_error(
    tmp_path, kind, type_, parameter
):
    link(tmp_path, f_ptx=identity_in_ptx(parameter, ".b32 y", "b16", "b32"))
    assert (
        nvidia("ptxas", "-c", "-arch=sm_90", "f.ptx", "-o", "f.cubin", cwd=tmp_path).returncode == 0
    )
    done = tool(
        "kernel-compile",
        "-",
        "-o",
        "k.kfa",
        f"--link=f.{kind}",
        input=call_from_map(type_, "i32"),
        cwd=tmp_path,
    )
    assert done.returncode == 1
    assert done.stderr.startswith("<stdin>:6:14: error: 'f' is called as ")


def test_recursive_combiner_keeps_to_its_kernels_registers_and_its_warp(launch):
    loads = "".join(f"%v{i} = load volatile i32, ptr @zero\n" for i in range(90))
    sums = "".join(
        f"%s{i + 1} = add i32 %s{i}, %v{89 - i}\n store volatile i32 %v{89 - i}, ptr @zero\n"
        for i in range(90)
    )
    library = f"""@zero = global i32 0
    define i32 @larger(i32 %s0, i32 %b) {{
      %swap = icmp slt i32 %s0, %b
      br i1 %swap, label %again, label %done
    again:
      %other = call i32 @larger(i32 %b, i32 %s0)
      ret i32 %other
    done:
      {loads} {sums} ret i32 %s90
    }}"""
    flags = link(launch.folder, a_ll=library + SCRAMBLE)
    done = tool("kernel-compile", "-", "-o", "k.kfa", *flags, input=PROGRAM, cwd=launch.folder)
    assert (done.returncode, done.stderr) == (0, "")
    assert np.array_equal(launch(PROGRAM, X, flags=flags)[0], WANTED)


@pytest.mark.parametrize(
    ("addition", "cause"),
    [
        ('module asm ".global .b32 word;"', "inline PTX runs only on a GPU"),
        (
            "@llvm.global_ctors = appending global [1 x {i32, ptr, ptr}] [{i32, ptr, ptr} {i32 1, ptr @larger, ptr null}]",
            "has global constructors",
        ),
    ],
)
def test_library_that_the_host_cannot_run_is_refused(cpu, addition, cause):
    assert cause in cpu.error(
        PROGRAM, "1xi32=1", flags=link(cpu.folder, a_ll=addition + LARGER + SCRAMBLE)
    )
