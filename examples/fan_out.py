"""Prints a chain of additions that returns every link: result i is x + i + 1.

With 1,022 results, the operands no longer fit the 4,096 bytes of parameters that kernels once had,
and with 5,000 they do not fit today's 32,764. Fusion splits the chain, so both still run:

    python3 examples/fan_out.py 5000 | kernel-run - --param-budget 4096 --input 2xf32=0,0.5
"""

import argparse


def fan_out(results: int) -> str:
    """The program, in MLIR."""
    types = ", ".join(["!T"] * results)
    lines = [
        "!T = tensor<?xf32>",
        f"func.func @fan_out(%y0: !T) -> ({types}) {{",
        "  %one = arith.constant 1.0 : f32",
    ]
    for i in range(results):
        lines += [
            f"  %y{i + 1} = kernel.map %y{i} : (!T) -> !T {{",
            "  ^bb0(%v: f32):",
            "    %next = arith.addf %v, %one : f32",
            "    kernel.yield %next : f32",
            "  }",
        ]
    links = ", ".join(f"%y{i + 1}" for i in range(results))
    return "\n".join([*lines, f"  return {links} : {types}", "}"])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("results", type=int)
    print(fan_out(parser.parse_args().results))
