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
    dist.destroy_process_group()


@pytest.mark.parametrize("size", [2, 3])
def test_shards_agree_with_the_whole(place, tmp_path, size):
    if place.name == "sim":
        pytest.skip("the processes would not be simulated")
    torch.multiprocessing.spawn(work, (size, tmp_path / "store", place.device), size)
