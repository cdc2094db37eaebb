"""Checks and times a gradient clip over 1,022 tensors, in place, beside PyTorch."""

import sys

import torch

from suites.programs import clip_by_norm, spread_sizes
from timing.bridge import Binding
from timing.measure import microseconds, relative_error, time_copy


def main() -> int:
    torch.manual_seed(0)
    sizes = spread_sizes(1022)
    ours, norm = [torch.randn(size, device="cuda") for size in sizes], torch.empty(()).cuda()
    parameters, theirs = [torch.empty_like(x) for x in ours], [x.clone() for x in ours]
    for parameter, gradient in zip(parameters, theirs, strict=True):
        parameter.grad = gradient
    binding = Binding(clip_by_norm(sizes), [torch.tensor(1.0), *ours], [*ours, norm])

    def peer() -> None:
        torch.nn.utils.clip_grad_norm_(parameters, 1.0, foreach=True)

    binding()
    peer()
    error = relative_error(torch.cat(ours), torch.cat(theirs))
    # The norm must be known before any product, so each tensor is read twice.
    copy, own, other = time_copy(3 * 4 * sum(sizes)), microseconds(binding), microseconds(peer)
    print(
        f"{own:.0f} µs in {binding.launches} launches, {copy / own:.0%} of copy, error {error:.0e}"
    )
    print(f"PyTorch: {other:.0f} µs, {copy / other:.0%} of copy")
    return 0 if error <= 1e-6 else 1


if __name__ == "__main__":
    sys.exit(main())
