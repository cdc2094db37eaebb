"""Prints one step of AdamW over many tensors, in place.

The arguments are the scalars of SCALARS, and then p, g, m and v for each tensor. The results are
each tensor's new p, m and v. However many tensors there are, the update is compiled once and is
one launch:

    python3 examples/adamw.py 1022 | kernel-compile - --explain
"""

import argparse
from collections.abc import Sequence

# At step t, from 1, the corrections are 1 - beta1^t and 1 - beta2^t.
SCALARS = ("lr", "beta1", "beta2", "eps", "decay", "correction1", "correction2")

PREPARE = """\
  %one = arith.constant 1.0 : f32
  %take1 = arith.subf %one, %beta1 : f32
  %take2 = arith.subf %one, %beta2 : f32
  %loss = arith.mulf %lr, %decay : f32
  %keep = arith.subf %one, %loss : f32
  %rate = arith.divf %lr, %correction1 : f32
  %root = math.sqrt %correction2 : f32"""

UPDATE = """\
  ^bb0(%p: f32, %g: f32, %m: f32, %v: f32):
    %0 = arith.mulf %beta1, %m : f32
    %1 = arith.mulf %take1, %g : f32
    %mean = arith.addf %0, %1 : f32
    %2 = arith.mulf %beta2, %v : f32
    %3 = arith.mulf %g, %g : f32
    %4 = arith.mulf %take2, %3 : f32
    %square = arith.addf %2, %4 : f32
    %5 = math.sqrt %square : f32
    %6 = arith.divf %5, %root : f32
    %7 = arith.addf %6, %eps : f32
    %8 = arith.divf %mean, %7 : f32
    %9 = arith.mulf %rate, %8 : f32
    %10 = arith.mulf %keep, %p : f32
    %next = arith.subf %10, %9 : f32
    kernel.yield %next, %mean, %square : f32, f32, f32
  }"""


def spread_sizes(count: int) -> list[int]:
    """Sizes that are all different, from 1 to 65,536."""
    return [1 + 7919 * i % 65536 for i in range(count)]


def adamw(shapes: Sequence[int | str]) -> str:
    """The program, in MLIR. A shape is a size, or as in `?x64`."""
    arguments = [f"%{name}: f32" for name in SCALARS]
    lines, results, types = [PREPARE], [], []
    for i, shape in enumerate(shapes):
        t = f"tensor<{shape}xf32>"
        p, m, v = (f"{t} {{kernel.alias = {3 * i + k}}}" for k in range(3))
        arguments.append(f"\n    %p{i}: {p}, %g{i}: {t}, %m{i}: {m}, %v{i}: {v}")
        operands = f"%p{i}, %g{i}, %m{i}, %v{i} : ({t}, {t}, {t}, {t})"
        lines += [f"  %new{i}:3 = kernel.map {operands} -> ({t}, {t}, {t}) {{", UPDATE]
        results += [f"%new{i}#{k}" for k in range(3)]
        types += [t] * 3
    head = f"func.func @adamw({', '.join(arguments)}) -> ({', '.join(types)}) {{"
    return "\n".join([head, *lines, f"  return {', '.join(results)} : {', '.join(types)}", "}"])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tensors", type=int)
    print(adamw(spread_sizes(parser.parse_args().tensors)))
