"""Sizes, types and layouts as real models have them, drawn from a seed."""

import math
import random
from collections.abc import Sequence

import torch
from torch import Tensor

WIDTHS = 384, 768, 896, 1000, 1536, 2560, 3584, 4096, 5120
VOCABULARIES = 32003, 50257, 50304, 65530, 128256, 151665
LENGTHS = 777, 1024, 1500, 2048, 3001, 4096, 8191
CHANNELS = 32, 64, 96, 192, 320
SIDES = 14, 28, 33, 56, 64, 112


class Draw:
    """The largest tensor of a program has about `elements`. Few of those shrink its other sizes."""

    def __init__(self, seed: str, elements: int, device: str) -> None:
        self.random, self.elements, self.device = random.Random(seed), elements, device
        self.generator = torch.Generator(device).manual_seed(self.random.getrandbits(32))
        self.dtype = self.random.choice((torch.bfloat16, torch.bfloat16, torch.float32))

    def size(self, usual: Sequence[int], multiple: int = 1, share: float = 1.0) -> int:
        """One of the usual sizes, but at most that share of the elements, on a log scale."""
        most = max(round(self.elements**share) // multiple, 2) * multiple
        return min(self.random.choice(usual), most)

    def fill(self, *sizes: int) -> tuple[int, ...]:
        """With a first dimension that brings them to about the elements."""
        count = self.elements * self.random.uniform(0.7, 1.4) / math.prod(sizes)
        return max(round(count), 2), *sizes

    def rows(self, usual: Sequence[int] = WIDTHS, multiple: int = 1) -> tuple[int, ...]:
        return self.fill(self.size(usual, multiple, share=0.7))

    def sequences(self, *, time_last: bool = False) -> tuple[int, ...]:
        sizes = self.size(LENGTHS, share=0.5), self.size(WIDTHS[:5], 2, share=0.42)
        return self.fill(*(sizes[::-1] if time_last else sizes))

    def normal(self, *shape: int, dtype: torch.dtype | None = None) -> Tensor:
        x = torch.randn(shape, generator=self.generator, device=self.device)
        return x.to(dtype or self.dtype)

    def uniform(self, *shape: int, dtype: torch.dtype | None = None) -> Tensor:
        x = torch.rand(shape, generator=self.generator, device=self.device)
        return x.to(dtype or self.dtype)

    def integers(self, end: int, *shape: int) -> Tensor:
        return torch.randint(end, shape, generator=self.generator, device=self.device)

    def sliced(self, *shape: int, dtype: torch.dtype | None = None) -> Tensor:
        """At times a part of a wider tensor, as a fused projection gives."""
        *outer, width = shape
        before, after = self.random.choice(((0, 0), (0, 0), (0, width), (width, 8), (0, 1)))
        return self.normal(*outer, before + width + after, dtype=dtype).narrow(-1, before, width)

    def images(self, *, may_be_channels_last: bool = True) -> Tensor:
        side = self.size(SIDES, share=0.27)
        x = self.normal(*self.fill(self.size(CHANNELS, 8, share=0.33), side, side))
        is_last = may_be_channels_last and self.random.random() < 0.5
        return x.contiguous(memory_format=torch.channels_last) if is_last else x
