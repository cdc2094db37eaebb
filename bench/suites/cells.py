"""The cells of the sweep: a sum or a recurrence, of one type and shape, along one axis."""

import functools
import itertools
import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from suites.programs import fix_shapes
from timing.measure import count_sets

PROGRAMS = ("sum", "recurrence")
TYPES = {"i8": torch.int8, "bf16": torch.bfloat16, "f32": torch.float32, "f64": torch.float64}

_RECURRENCE = """\
  %p, %h = kernel.scan %a, %b axis = {axis} : (!Wide, !Wide) -> (!Wide, !Wide) {{
  ^bb0(%a0: {wide}, %b0: {wide}, %a1: {wide}, %b1: {wide}):
    %0 = arith.mul{kind} %a0, %a1 : {wide}
    %1 = arith.mul{kind} %b0, %a1 : {wide}
    %2 = arith.add{kind} %1, %b1 : {wide}
    kernel.yield %0, %2 : {wide}, {wide}
  }}"""


def _write_size(size: int) -> str:
    return f"2^{size.bit_length() - 1}" if size > 512 and size.bit_count() == 1 else str(size)


@dataclass(frozen=True)
class Layout:
    shape: tuple[int, ...]
    axis: int = 0
    # How many elements past an aligned address the inputs and the result start.
    input_offset: int = 0
    result_offset: int = 0

    def __str__(self) -> str:
        text = "x".join(map(_write_size, self.shape)) + (
            f"@{self.axis}" if len(self.shape) > 1 else ""
        )
        offsets = self.input_offset, self.result_offset
        return text + ("+{}+{}".format(*offsets) if any(offsets) else "")


def get_layouts() -> dict[str, list[Layout]]:
    """By family."""
    splits = [(2**rows, 2 ** (26 - rows)) for rows in range(1, 26)]
    odd = [(-(-(2**26) // n) | 1, n) for n in (3, 33, 1185, 50257)]
    odd += [(n, rows) for rows, n in odd[:2]]
    return {
        "lengths": [Layout((2**power,)) for power in range(10, 31)],
        "along rows": [Layout(shape, 1) for shape in splits],
        "down columns": [Layout(shape, 0) for shape in splits],
        "odd": [Layout((2**26 + 1,)), *(Layout(shape, axis) for axis in (1, 0) for shape in odd)],
        "misaligned": [
            Layout(shape, axis, 1, result_offset)
            for shape, axis in (((2**26,), 0), ((2**13, 2**13), 1), ((2**13, 2**13), 0))
            for result_offset in (0, 1)
        ],
    }


@functools.lru_cache(maxsize=1)
def _get_pools(dtype: torch.dtype, elements: int) -> Sequence[Tensor]:
    """Random terms, random factors, and room for results."""
    terms, factors = (torch.empty(elements, dtype=dtype, device="cuda") for _ in range(2))
    if dtype.is_floating_point:
        return terms.normal_(), factors.uniform_(), torch.empty_like(terms)
    # Odd factors never forget.
    return terms.random_(), factors.random_().bitwise_or_(1), torch.empty_like(terms)


@dataclass(frozen=True)
class Cell:
    program: str
    type: str
    layout: Layout

    def __str__(self) -> str:
        return f"{self.program}:{self.type}:{self.layout}"

    @staticmethod
    def parse(name: str) -> "Cell | None":
        size = r"(?:2\^)?\d+"
        kinds = f"({'|'.join(PROGRAMS)}):({'|'.join(TYPES)})"
        found = re.fullmatch(rf"{kinds}:({size}(?:x{size})*)(?:@(\d))?(?:\+(\d+)\+(\d+))?", name)
        if not found:
            return None
        shape = tuple(2 ** int(n[2:]) if "^" in n else int(n) for n in found[3].split("x"))
        return Cell(found[1], found[2], Layout(shape, *(int(n or 0) for n in found.groups()[3:])))

    @property
    def elements(self) -> int:
        return math.prod(self.layout.shape)

    def count_bytes(self) -> int:
        return self.elements * TYPES[self.type].itemsize * (2 if self.program == "sum" else 3)

    def get_source(self, dynamic: bool = False) -> str:
        sizes, axis = "?x" * len(self.layout.shape), self.layout.axis
        wide = "f32" if self.type == "bf16" else self.type
        lines = [f"!T = tensor<{sizes}{self.type}>", f"!Wide = tensor<{sizes}{wide}>"]
        scan = _RECURRENCE.format(axis=axis, wide=wide, kind=wide[0])
        if self.program == "sum":
            lines += ["func.func @sum(%b: !T) -> !T {"]
            lines += [f"  %h = kernel.scan add %b axis = {axis} : (!T) -> !T", "  return %h : !T"]
        elif wide == self.type:
            lines += ["func.func @recurrence(%a: !T, %b: !T) -> !T {", scan, "  return %h : !T"]
        else:
            lines += ["func.func @recurrence(%narrow_a: !T, %narrow_b: !T) -> !T {"]
            lines += [f"  %{x} = arith.extf %narrow_{x} : !T to !Wide" for x in "ab"]
            lines += [scan, "  %rounded = arith.truncf %h : !Wide to !T", "  return %rounded : !T"]
        source = "\n".join([*lines, "}"])
        return source if dynamic else fix_shapes(source, self.layout.shape)

    def describe_operands(self) -> list[Tensor]:
        """As one of the sets below, with no memory."""
        offsets = [self.layout.input_offset] * (1 if self.program == "sum" else 2)
        pool = torch.empty(2 * self.elements, dtype=TYPES[self.type], device="meta")
        return [
            pool[offset:][: self.elements].view(self.layout.shape)
            for offset in (*offsets, self.layout.result_offset)
        ]

    def get_operand_sets(self) -> Iterator[list[Tensor]]:
        """The inputs and then the result, for each set to rotate among. Cells share memory."""
        dtype, layout, spare = TYPES[self.type], self.layout, 2**20
        pools = _get_pools(dtype, max(self.elements, 2**30 // dtype.itemsize) + spare)
        pitch = -(-(self.elements + max(layout.input_offset, layout.result_offset)) // 512) * 512
        offsets = layout.input_offset, layout.input_offset, layout.result_offset
        for number in range(count_sets(self.count_bytes())):
            terms, factors, result = (
                pool[number * pitch + offset :][: self.elements].view(layout.shape)
                for pool, offset in zip(pools, offsets, strict=True)
            )
            yield [terms, result] if self.program == "sum" else [factors, terms, result]

    def is_right(self, operands: Sequence[Tensor]) -> bool:
        """Whether each result follows from the one before: exactly, or within rounding."""
        *factors, terms, h = (x.movedim(self.layout.axis, 0) for x in operands)
        residual = h - terms
        residual[1:] -= factors[0][1:] * h[:-1] if factors else h[:-1]
        if not h.is_floating_point():
            return not residual.any()
        # Rounding the results to bf16 outweighs all that a scan in f32 loses.
        roundings = 2 if self.type == "bf16" else 32
        scale = torch.linalg.vector_norm(h, torch.inf).item()
        return bool(residual.abs_().max() <= roundings * torch.finfo(h.dtype).eps * scale)


def get_cells() -> list[Cell]:
    layouts = itertools.chain(*get_layouts().values())
    return list(itertools.starmap(Cell, itertools.product(PROGRAMS, TYPES, layouts)))
