"""kernel-run's inputs and outputs, good and bad."""

import io

import numpy as np
import pytest

from harness import EXAMPLES, TYPES, function, has_gpu, to_bf16, tool


def identity(type_):
    return f"func.func @same(%x: {type_}) -> {type_} {{\n  return %x : {type_}\n}}"


def npy(array, version=None):
    stream = io.BytesIO()
    np.lib.format.write_array(stream, array, version)
    return stream.getvalue()


@pytest.mark.parametrize("element", TYPES)
@pytest.mark.parametrize(
    ("byte_order", "layout", "version"), [("<", "C", 1), (">", "F", 2), (">", "C", 3)]
)
def test_any_byte_order_layout_and_version(cpu, element, byte_order, layout, version):
    x = (np.arange(24).reshape(2, 3, 4) % 5).astype(TYPES[element])
    (cpu.folder / "x.npy").write_bytes(
        npy(x.astype(x.dtype.newbyteorder(byte_order), layout), (version, 0))
    )
    np.testing.assert_array_equal(
        cpu(identity(f"tensor<?x3x?x{element}>"), "x.npy")[0], x, strict=True
    )


def test_unsigned_and_bf16_bind_by_their_bits(cpu):
    assert cpu.text(identity("tensor<?xi8>"), np.array([255, 1], np.uint8)) == ["2xi8=-1,1"]
    for dtype in ("<u2", "<i2", "V2"):
        assert cpu.text(identity("tensor<?xbf16>"), to_bf16([1.5, -2]).view(dtype)) == [
            "2xbf16=1.5,-2"
        ]
    assert cpu.text(identity("f64"), np.float64(0.1)) == ["f64=0.1"]


@pytest.mark.parametrize("element", ["f16", "bf16", "f32", "f64", "i64"])
def test_printed_literals_read_back_exactly(cpu, rng, element):
    dtype = TYPES.get(element, np.uint16)
    x = np.frombuffer(rng.bytes(4000), dtype)
    x = x[(x & 0x7FFF) <= 0x7F80] if element == "bf16" else x[x == x]
    program = identity(f"tensor<?x{element}>")
    assert cpu(program, *cpu.text(program, x))[0].tobytes() == x.tobytes()


def with_header(header, data):
    return b"\x93NUMPY\1\0" + len(header).to_bytes(2, "little") + header.encode() + data


@pytest.mark.parametrize(
    "descriptor", [*"?bBhHiIlLqQefd", ">i", "=f4", "bool", "uint8", "intc", "int", "half", "double"]
)
def test_a_descriptor_is_whatever_numpy_takes(cpu, descriptor):
    x = np.arange(3).astype(descriptor)
    header = f"{{'descr': '{descriptor}', 'fortran_order': False, 'shape': (3,)}}"
    (cpu.folder / "x.npy").write_bytes(with_header(header, x.tobytes()))
    element = "i1" if x.dtype == bool else f"{x.dtype.kind.replace('u', 'i')}{8 * x.itemsize}"
    assert cpu(identity(f"tensor<?x{element}>"), "x.npy")[0].tolist() == x.tolist()


@pytest.mark.parametrize(
    "contents",
    [
        with_header(
            "{u'shape': (0x2, +1), # sizes\n 'descr': '<' \"i1\", 'fortran_order': True,}\n",
            b"\5\6",
        ),
        npy(np.int8([[5], [6]])) + npy(np.ones(4)),
    ],
    ids=["literal", "two arrays"],
)
def test_what_numpy_loads_is_read_alike(cpu, contents):
    (cpu.folder / "x.npy").write_bytes(contents)
    assert (
        cpu(identity("tensor<?x?xi8>"), "x.npy")[0].tolist()
        == np.load(cpu.folder / "x.npy").tolist()
    )


GOOD = npy(np.zeros(3, np.int32))


@pytest.mark.parametrize(
    ("contents", "message"),
    [
        (b"", "is not a .npy file"),
        (b"1,2,3\n", "is not a .npy file"),
        (GOOD[:7], "ends inside its header"),
        (GOOD[:40], "ends inside its header"),
        (GOOD[:-1], "has 11 bytes of data, but 3xi32 takes 12"),
        (GOOD + b"\0", "has 13 bytes of data"),
        (GOOD[:6] + b"\x09" + GOOD[7:], "has .npy version 9.0"),
        (GOOD[:7] + b"\x01" + GOOD[8:], "has .npy version 1.1"),
        (GOOD.replace(b"'<i4', ", b"'<>i4',"), "holds '<>i4'"),
        (GOOD.replace(b"shape", b"shapy"), "has a header that is damaged"),
        (GOOD.replace(b"(3,), ", b"(-3,),"), "has a damaged shape"),
        (GOOD.replace(b"(3,), }" + b" " * 18, b"(4611686018427387904,), }"), "has a damaged shape"),
        (npy(np.zeros(3, np.complex64)), "holds '<c8'; convert it to i32"),
        (
            npy(np.zeros(3, [("a", "i4")])),
            "has a header that is damaged, or that describes records",
        ),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_damaged_npy_is_refused_by_name(cpu, contents, message):
    (cpu.folder / "x.npy").write_bytes(contents)
    assert f"argument 0: 'x.npy' {message}" in cpu.error(identity("tensor<?xi32>"), "x.npy")


@pytest.mark.parametrize(
    ("inputs", "message"),
    [
        ([], "'same' takes 1 argument(s), but got 0"),
        (["2xi8=1", "i8=1"], "'same' takes 1 argument(s), but got 2"),
        (["2xi16=1"], "argument 0 of 'same' is 2xi16, but the program takes 2xi8"),
        (["3xi8=1"], "argument 0 of 'same' is 3xi8, but the program takes 2xi8"),
        (["2x1xi8=1"], "argument 0 of 'same' is 2x1xi8"),
        (["2xi8=1,2,3"], "has 3 values; give 2, or one for all"),
        (["2xi8=1,256"], "has '256' as value 1; give a number that i8 can hold"),
        (["2xi8=1.5"], "has '1.5' as value 0"),
        (["2xu8=1"], "has no known type"),
        (["99999999999x99999999999xi8=1"], "more than the limit of 2^48 elements"),
        (["?xi8=1,2"], "write a number in place of '?'"),
        (["7"], "'7' has no type; write it as i8=7"),
        (["2xi8=@program.mlir"], "bytes, but 2xi8 takes 2"),
        (["missing.npy"], "cannot read 'missing.npy'"),
    ],
)
def test_wrong_arguments_are_refused_by_name(run, inputs, message):
    assert message in run.error(identity("tensor<2xi8>"), *inputs)


def test_raw_bytes_make_a_vector_or_fill_a_shape(cpu):
    (cpu.folder / "a=b.txt").write_bytes(b"a(\xff\n")
    assert cpu.text(identity("tensor<?xi8>"), "i8=@a=b.txt") == ["4xi8=97,40,-1,10"]
    assert cpu.text(identity("tensor<?x?xi16>"), "2x1xi16=@a=b.txt") == ["2x1xi16=10337,2815"]


def test_no_output_is_left_if_a_later_one_cannot_be_written(cpu):
    program = function(
        ["i32"], ["i32"] * 2, "%r0 = arith.addi %a0, %a0 : i32\n%r1 = arith.addi %r0, %a0 : i32"
    )
    done = cpu.start(program, ["i32=1"], ["--output=a.npy", "--output=missing/b.npy"])
    assert (done.returncode, "cannot write 'missing/b.npy'" in done.stderr) == (1, True)
    assert [path.name for path in cpu.folder.iterdir()] == ["program.mlir"]


def test_source_as_windows_saves_it(run):
    text = "\ufeff// größe ≥ 0 ((((\n" + (EXAMPLES / "cumsum_i32.mlir").read_text()
    path = run.folder / "prógram one.mlir"
    path.write_bytes(text.replace("\n", "\r\n").encode())
    assert run.text(path, "3xi32=2") == ["3xi32=2,4,6"]


def test_report_has_the_contracts_fields(launch):
    launch(EXAMPLES / "cumsum_i32.mlir", "100000xi32=1")
    report = launch.report
    assert list(report) == ["device", "launches", "scratch_bytes", "compile_ms", "run_us"]
    assert report["device"] == launch.device
    assert min(report["scratch_bytes"], report["compile_ms"], report["run_us"]) > 0
    assert [list(each) for each in report["launches"]] == [
        ["kernel", "schedule", "parameter_bytes", "grid", "block", "after"]
    ]


def test_auto_takes_a_gpu_if_there_is_one_and_cuda_insists():
    command = ["kernel-run", EXAMPLES / "cumsum_i32.mlir", "--input=1xi32=1"]
    assert f'"device": "{"cuda" if has_gpu() else "cpu"}"' in tool(*command, "--report=-").stdout
    insisted = tool(*command, "--device=cuda")
    assert (insisted.returncode == 0) == has_gpu() == ("error: " not in insisted.stderr)
