"""One program of the yardstick with its drawn arguments: how to run it, and what is right."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves

from suites.wide_programs import Program
from suites.wide_shapes import Draw
from timing.measure import get_worst, relative_error


class _InDouble(TorchFunctionMode):
    """Keeps a program from narrowing what it is given."""

    def __torch_function__(
        self,
        func: Callable[..., object],
        types: object,
        args: Sequence[object] = (),
        kwargs: dict[str, object] | None = None,
    ) -> object:
        function: Callable[..., object] = Tensor.double if func is Tensor.float else func
        return function(*args, **(kwargs or {}))


class WideTrial:
    def __init__(self, program: Program, seed: int, elements: int, device: str) -> None:
        self.program = program
        draw = Draw(f"{program.name} {seed}", elements, device)
        self.arguments = program.draw(draw)
        results = tree_leaves(program.function(*self.arguments))
        # Near 0, rounding would decide whether a ReLU passes a gradient on. The first factor
        # gives a cotangent the layout of its result, as the next layer of a model would.
        self.cotangents = [
            (y.abs() > 1e-4) * draw.normal(*y.shape, dtype=y.dtype)
            for y in results
            if program.trains
        ]
        inputs, outputs = (sum(x.nbytes for x in each) for each in (self.arguments, results))
        # A backward pass reads the arguments and the cotangents, and writes the gradients.
        floats = sum(x.nbytes for x in self.arguments if x.is_floating_point())
        self.bytes = 2 * (inputs + outputs) + floats if program.trains else inputs + outputs

    def describe(self) -> str:
        x = max(self.arguments, key=Tensor.numel)
        layout = "" if x.is_contiguous() else f", strides {x.stride()}"
        return f"{'x'.join(map(str, x.shape))} {str(x.dtype).removeprefix('torch.')}{layout}"

    def run(self, function: Callable[..., Any], arguments: Sequence[Tensor] = ()) -> list[Tensor]:
        """Gives the results, and then the gradients."""
        given = [x.detach() for x in arguments or self.arguments]
        leaves = [
            x.requires_grad_() for x in given if self.program.trains and x.is_floating_point()
        ]
        results: list[Tensor] = tree_leaves(function(*given))
        if not leaves:
            return results
        cotangents = [dy.to(y.dtype) for y, dy in zip(results, self.cotangents, strict=True)]
        return [*(y.detach() for y in results), *torch.autograd.grad(results, leaves, cotangents)]

    def find_exact(self) -> list[Tensor]:
        wide = [x.double() if x.is_floating_point() else x for x in self.arguments]
        with _InDouble():
            return self.run(self.program.function, wide)


def find_error(found: Sequence[Tensor], exact: Sequence[Tensor]) -> float:
    """Where one has an infinity and the other none, a threshold was met a little earlier."""
    pairs = [(x.double(), y.double()) for x, y in zip(found, exact, strict=True)]
    parted = [float((x.isinf() != y.isinf()).double().mean()) for x, y in pairs]
    rest = [relative_error(torch.where(x.isinf() | y.isinf(), y, x), y) for x, y in pairs]
    return get_worst([*parted, *rest])
