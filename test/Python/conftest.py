import contextlib
import os

import numpy as np
import pytest

pytest.register_assert_rewrite("places")

import kernelfuse as kf  # noqa: E402
from places import Place  # noqa: E402

CUDA = pytest.param("cuda", marks=pytest.mark.gpu)
os.environ["KERNELFUSE_CACHE_DIR"] = ""
os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"
os.environ["JAX_NUM_CPU_DEVICES"] = "2"


def enter(name):
    if name == "cuda" and not os.environ.get("KERNELFUSE_REQUIRE_GPU"):
        import torch

        if not torch.cuda.is_available():
            pytest.skip("needs a GPU")
    with kf.simulate() if name == "sim" else contextlib.nullcontext():
        yield Place(name)


@pytest.fixture(params=["cpu", "sim", CUDA])
def place(request):
    """Every device."""
    yield from enter(request.param)


@pytest.fixture(params=["sim", CUDA])
def kernels(request):
    """The devices that run a GPU's kernels."""
    yield from enter(request.param)


@pytest.fixture(params=["cpu", CUDA])
def device(request):
    """PyTorch's, for what would be no different on the simulator, or runs in other processes."""
    for place in enter(request.param):
        yield place.device


@pytest.fixture(params=[CUDA])
def gpu(request):
    yield from enter(request.param)


@pytest.fixture
def rng():
    return np.random.default_rng(7)
