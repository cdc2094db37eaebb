"""sharded_scan over gloo processes, against the scan of the whole sequence."""

import itertools

import pytest
import torch
import torch.distributed as dist
from torch.testing import assert_close

import kernelfuse as kf
from kernelfuse.torch import sharded_scan

LENGTHS = {2: [(13, 8), (1, 20), (21, 0)], 3: [(7, 9, 5), (10, 0, 11), (0, 1, 20)]}


def affine(earlier, later):
    return earlier[0] * later[0], earlier[1] * later[0] + later[1]


def list_cases(device):
    torch.manual_seed(0)
    a, b = (torch.randint(1, 4, (2, 21), device=device) for _ in "ab")
    flags = [None, torch.rand(21, device=device) < 0.3, torch.rand(2, 21, device=device) < 0.08]
    for reverse, exclusive, heads in itertools.product([False, True], [False, True], flags):
        options = {"reverse": reverse, "exclusive": exclusive}
        yield affine, (a, b), heads, options | {"init": (2, b[:, 0])}
        yield "add", b.to(torch.bfloat16) * 31, heads, options
    matrices = torch.randint(-2, 3, (2, 21, 2, 2), device=device)
    yield kf.matmul, matrices, flags[1], {"reverse": True, "state_ndim": 2}
    yield "mul", torch.polar(a.double() / 2, b.double()), None, {}


def work(rank, size, store, device):
    dist.init_process_group("gloo", f"file://{store}", rank=rank, world_size=size)
    gather, sent = dist.all_gather, []
    dist.all_gather = lambda into, own, **options: (
        sent.append(own.nbytes),
        gather(into, own, **options),
    )
    calls = 0
    for lengths, (combine, xs, heads, options) in itertools.product(
        LENGTHS[size], list_cases(device)
    ):

        def cut(x, lengths=lengths):
            if isinstance(x, tuple):
                return tuple(map(cut, x))
            return x if x is None else x.split(lengths, min(x.ndim - 1, 1))[rank]

        whole = kf.jit(
            lambda xs, heads, combine=combine, **rest: kf.scan(combine, xs, 1, heads=heads, **rest)
        )
        found = sharded_scan(combine, cut(xs), 1, heads=cut(heads), **options)
        assert_close(found, cut(whole(xs, heads, **options)))
        calls += 1
    # One message a call, which holds one state for each of the 2 rows and a few flags.
    assert len(sent) == calls
    assert max(sent) <= 2 * 4 * 8 + 5
    for lengths, reverse, is_segmented in itertools.product(LENGTHS[size], *[[False, True]] * 2):
        check_gradients(rank, lengths, device, reverse, is_segmented)
    dist.destroy_process_group()


def check_gradients(rank, lengths, device, reverse, is_segmented):
    torch.manual_seed(0)
    a, b = (torch.rand(21, dtype=torch.float64).to(device).requires_grad_() for _ in "ab")
    heads = (torch.rand(21) < 0.15 * is_segmented).to(device)
    hs, h = {}, 0
    for t in range(21)[:: -1 if reverse else 1]:
        hs[t] = h = b[t] + (0 if heads[(t + reverse) % 21] else a[t] * h)
    wanted = torch.autograd.grad(sum(h.sin() for h in hs.values()), (a, b))
    *own, flags = (x.split(lengths)[rank] for x in (a, b, heads))
    h = sharded_scan(affine, own, reverse=reverse, heads=flags if is_segmented else None)[1]
    assert_close(torch.autograd.grad(h.sin().sum(), own), [x.split(lengths)[rank] for x in wanted])


@pytest.mark.parametrize("size", [2, 3])
def test_shards_agree_with_the_whole(device, tmp_path, size):
    torch.multiprocessing.spawn(work, (size, tmp_path / "store", device), size)
