"""Runs a linalg or TOSA program through upstream's own lowering and mlir-runner."""

import functools
import re
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest

from harness import TYPES

PIPELINE = """builtin.module(
  func.func(tosa-to-linalg-named, tosa-to-linalg, tosa-to-arith{include-apply-rescale}, tosa-to-tensor, canonicalize),
  transform-interpreter, test-transform-dialect-erase-schedule,
  convert-elementwise-to-linalg, one-shot-bufferize{bufferize-function-boundaries allow-return-allocs-from-loops}, convert-linalg-to-loops,
  convert-scf-to-cf, memref-expand, expand-strided-metadata, lower-affine, convert-vector-to-llvm, math-expand-ops{ops=rsqrt,ctlz}, convert-math-to-libm, arith-expand,
  convert-to-llvm, reconcile-unrealized-casts)"""
# Softmax has no lowering to loops of its own.
SCHEDULE = """module attributes {transform.with_named_sequence} {
  transform.named_sequence @__transform_main(%root: !transform.any_op) {
    %found = transform.structured.match ops{["linalg.softmax"]} in %root : (!transform.any_op) -> !transform.any_op
    %parts = transform.structured.decompose_interface %found : (!transform.any_op) -> !transform.any_op
    transform.yield
  }
}"""
NAMES = {np.dtype(dtype): name for name, dtype in TYPES.items()} | {np.dtype(np.uint8): "i8"}


@functools.cache
def llvm():
    if not shutil.which("llvm-config-22"):
        pytest.skip("needs upstream's tools")
    return Path(subprocess.check_output(["llvm-config-22", "--prefix"], text=True).strip())


def signature(source):
    """The types of the arguments and results of @main."""
    arguments, results = re.search(r"@main\((.*?)\)\s*->\s*([^{]*)\{", source, re.DOTALL).groups()
    return [
        re.findall(r"tensor<[^>]*>|\b(?:[if]\d+|index)\b", part) for part in (arguments, results)
    ]


def constant(name, array, type_):
    if not type_.startswith("tensor"):
        return (
            f"%{name} = arith.constant {array.item():{'.17e' if 'f' in type_ else 'd'}} : {type_}"
        )
    static = f"tensor<{''.join(f'{size}x' for size in array.shape)}{NAMES[array.dtype]}>"
    literal = str(array.tolist()).lower() if array.dtype == bool else f'"0x{array.tobytes().hex()}"'
    return f"%k{name} = arith.constant dense<{literal}> : {static}\n%{name} = tensor.cast %k{name} : {static} to {type_}"


def printer(name, type_):
    """Prints the sizes and then the bits of each element, one number a line."""
    *sizes, element = type_[7:-1].replace("index", "i64").split("x")
    rank, width = len(sizes), re.search(r"\d+", element)[0]
    lines = []
    for d in range(rank):
        lines += [
            f"%{name}d{d} = tensor.dim %{name}, %c{d} : {type_}",
            f"vector.print %{name}d{d} : index",
        ]
    lines += [f"scf.for %i{d} = %c0 to %{name}d{d} step %c1 {{" for d in range(rank)]
    lines += [
        f"%{name}v = tensor.extract %{name}[{', '.join(f'%i{d}' for d in range(rank))}] : {type_}",
        f"%{name}b = arith.bitcast %{name}v : {element} to i{width}",
        f"vector.print %{name}b : i{width}",
    ]
    return "\n".join(lines) + "}" * rank


def run_upstream(source, inputs, libraries=()):
    # What a tool prints is wrapped in a module.
    source = re.sub(r"(?ms)^module (?:attributes \S+ )?\{$(.*?)^\}$", r"\1", source)
    arguments, results = signature(source)
    names = [f"r{i}" for i in range(len(results))]
    driver = [
        "func.func @drive() {",
        *(f"%c{d} = arith.constant {d} : index" for d in range(8)),
        *(
            constant(f"a{i}", array, type_)
            for i, (array, type_) in enumerate(zip(inputs, arguments, strict=True))
        ),
        f"{', '.join('%' + name for name in names)} = call @main({', '.join(f'%a{i}' for i in range(len(inputs)))})"
        f" : ({', '.join(arguments)}) -> ({', '.join(results)})",
        *map(printer, names, results),
        "return\n}",
    ]
    head, separator, resources = source.partition("\n{-#")
    text = "\n".join([head, *driver, SCHEDULE, separator + resources])
    pipeline = " ".join(PIPELINE.split())
    lowered = subprocess.run(
        [llvm() / "bin" / "mlir-opt", f"--pass-pipeline={pipeline}"],
        input=text,
        text=True,
        capture_output=True,
    )
    assert lowered.returncode == 0, lowered.stderr[:3000]
    runner = [
        llvm() / "bin" / "mlir-runner",
        "-e=drive",
        "-entry-point-result=void",
        f"-shared-libs={llvm()}/lib/libmlir_c_runner_utils.so",
        *(f"-shared-libs={library}" for library in libraries),
    ]
    done = subprocess.run(runner, input=lowered.stdout, text=True, capture_output=True)
    assert done.returncode == 0, done.stderr[:3000]
    numbers = map(int, done.stdout.split())

    arrays = []
    for type_ in results:
        *sizes, element = type_[7:-1].split("x")
        shape, dtype = [next(numbers) for _ in sizes], np.dtype(TYPES[element])
        bits = np.array([next(numbers) for _ in range(int(np.prod(shape)))], f"i{dtype.itemsize}")
        arrays.append(bits.view(dtype).reshape(shape))
    return arrays
