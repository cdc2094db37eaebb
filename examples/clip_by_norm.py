"""Prints a program that scales many tensors in place, so that their joint norm is within a limit.

The arguments are the limit and the tensors. The results are the tensors and their norm before. It
takes three launches: a batch of sums of squares, their total, and a batch of products.

    python3 examples/clip_by_norm.py 1022 | kernel-compile - --explain
"""

import argparse
from collections.abc import Sequence

ONE = "tensor<f32>"


def clip_by_norm(shapes: Sequence[int | str]) -> str:
    """The program, in MLIR. A shape is a size, or as in `?x64`."""
    types = [f"tensor<{shape}xf32>" for shape in shapes]
    lines = [f"  %total0 = arith.constant dense<0.0> : {ONE}"]
    for i, t in enumerate(types):
        axes = list(range(t.count("x")))
        reduced = f"tensor<{'1x' * len(axes)}f32>"
        lines += [
            f"  %squares{i} = arith.mulf %g{i}, %g{i} : {t}",
            f"  %sum{i} = kernel.reduce add %squares{i} axes = {axes} : ({t}) -> {reduced}",
            f"  %own{i} = tensor.collapse_shape %sum{i} [] : {reduced} into {ONE}",
            f"  %total{i + 1} = arith.addf %total{i}, %own{i} : {ONE}",
        ]
    lines += [
        f"  %norm = math.sqrt %total{len(types)} : {ONE}",
        f"  %most = tensor.splat %limit : {ONE}",
        f"  %larger = arith.maximumf %norm, %most : {ONE}",
        f"  %scale = arith.divf %most, %larger : {ONE}",
    ]
    for i, t in enumerate(types):
        lines += [
            f"  %new{i} = kernel.map %g{i}, %scale : ({t}, {ONE}) -> {t} {{",
            "  ^bb0(%g: f32, %s: f32):",
            "    %0 = arith.mulf %g, %s : f32",
            "    kernel.yield %0 : f32",
            "  }",
        ]
    arguments = "".join(f",\n    %g{i}: {t} {{kernel.alias = {i}}}" for i, t in enumerate(types))
    results, returned = "".join(f"%new{i}, " for i in range(len(types))), ", ".join([*types, ONE])
    head = f"func.func @clip_by_norm(%limit: f32{arguments}) -> ({returned}) {{"
    return "\n".join([head, *lines, f"  return {results}%norm : {returned}", "}"])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tensors", type=int)
    print(clip_by_norm(["?"] * parser.parse_args().tensors))
