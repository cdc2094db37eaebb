"""A graph's programs are compiled together, before its first run needs them."""

from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
from torch.testing import assert_close

from kernelfuse._runtime.program import compile_source
from kernelfuse.torch import Backend, _ahead
from test_backend import fresh  # noqa: F401


def function(x, w, rows):
    h = (x[:, 1:].sin() * rows.shape[0]).t() @ w
    return h.softmax(-1)[rows] @ w.t().cos()


@pytest.mark.parametrize("dynamic", [False, True])
def test_the_run_finds_its_programs_and_their_kernels(kernels, monkeypatch, tmp_path, dynamic):
    monkeypatch.setenv("KERNELFUSE_CACHE_DIR", str(tmp_path))
    compile_source.cache_clear()
    entries = []

    class Waiting(ThreadPoolExecutor):
        def submit(self, *job):
            super().submit(*job).result()
            entries[:] = sorted(tmp_path.rglob("*"))

    monkeypatch.setattr(_ahead, "ThreadPoolExecutor", Waiting)
    arguments = torch.randn(24, 41), torch.randn(24, 16), torch.tensor([3, 1, 39])
    arguments = [each.to(kernels.device) for each in arguments]
    backend = Backend()
    found = torch.compile(function, backend=backend, dynamic=dynamic)(*arguments)
    compile_source.cache_clear()

    assert_close(found, function(*arguments))
    counts = [group._dispatcher.count_programs() for group in backend._alive.values()]
    assert counts == [1, 1]
    # A plan for each program, and a kernel for each launch.
    assert len(entries) >= len(counts) + backend.count_launches()
    assert sorted(tmp_path.rglob("*")) == entries
