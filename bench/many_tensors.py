"""Checks and times AdamW and a gradient clip over 1,022 tensors, in place, beside PyTorch."""

import sys
import time
from collections.abc import Callable, Sequence

import torch
from torch import Tensor

from bridge import Binding
from measure import microseconds, relative_error, time_copy
from programs import adamw, clip_by_norm, spread_sizes

SIZES = spread_sizes(1022)
TENSOR_BYTES = 4 * sum(SIZES)


def draw() -> list[Tensor]:
    return [torch.randn(size, device="cuda") for size in SIZES]


def compare(
    name: str,
    bind: Callable[[], Binding],
    peer: Callable[[], object],
    pairs: Sequence[tuple[Sequence[Tensor], Sequence[Tensor]]],
    moved: int,
) -> bool:
    """Runs both once, and then each pair of lists must agree. Prints a row."""
    start = time.perf_counter()
    binding = bind()
    seconds = time.perf_counter() - start
    binding()
    peer()
    error = max(
        relative_error(torch.cat([*ours]), torch.cat([*theirs]).detach()) for ours, theirs in pairs
    )
    copy, own, other = time_copy(moved), microseconds(binding), microseconds(peer)
    right = error <= 1e-6 and binding.launches <= 3
    print(
        f"| {name} | {moved >> 20} | {own:.0f} | {copy / own:.1%} | {copy / other:.1%} "
        f"| {error:.0e} | {binding.launches} | {seconds:.2f} |{'' if right else ' WRONG'}"
    )
    return right


def compare_adamw() -> bool:
    lr, beta1, beta2, eps, decay, step = 0.1, 0.9, 0.99, 1e-8, 0.1, 4
    p, g, m, v = draw(), draw(), draw(), [x.square() for x in draw()]
    parameters = [x.clone() for x in p]
    optimizer = torch.optim.AdamW(parameters, lr, (beta1, beta2), eps, decay, fused=True)
    means, squares = [x.clone() for x in m], [x.clone() for x in v]
    for parameter, gradient, mean, square in zip(parameters, g, means, squares, strict=True):
        parameter.grad = gradient
        taken = torch.tensor(step - 1.0, device="cuda")
        optimizer.state[parameter] = {"step": taken, "exp_avg": mean, "exp_avg_sq": square}

    scalars = map(torch.tensor, (lr, beta1, beta2, eps, decay, 1 - beta1**step, 1 - beta2**step))
    arguments = [*scalars, *(x for state in zip(p, g, m, v, strict=True) for x in state)]
    results = [x for state in zip(p, m, v, strict=True) for x in state]
    source, pairs = adamw(SIZES), [(p, parameters), (m, means), (v, squares)]
    return compare(
        "adamw",
        lambda: Binding(source, arguments, results),
        optimizer.step,
        pairs,
        7 * TENSOR_BYTES,
    )


def compare_clip() -> bool:
    ours, parameters, norm = draw(), draw(), torch.empty((), device="cuda")
    theirs = [gradient.clone() for gradient in ours]
    for parameter, gradient in zip(parameters, theirs, strict=True):
        parameter.grad = gradient
    source = clip_by_norm(SIZES)
    # The norm must be known before any product, so each tensor is read twice.
    return compare(
        "clip_by_norm",
        lambda: Binding(source, [torch.tensor(1.0), *ours], [*ours, norm]),
        lambda: torch.nn.utils.clip_grad_norm_(parameters, 1.0, foreach=True),
        [(ours, theirs)],
        3 * TENSOR_BYTES,
    )


def main() -> int:
    torch.manual_seed(0)
    print(torch.cuda.get_device_name())
    print("| workload | MiB | µs | of copy | PyTorch, of copy | error | launches | compile s |")
    print("|---" * 8 + "|")
    return 0 if all([compare_adamw(), compare_clip()]) else 1


if __name__ == "__main__":
    sys.exit(main())
