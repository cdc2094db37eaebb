import numpy as np
import pytest

pytest.register_assert_rewrite("harness")

from harness import Runner, require_gpu  # noqa: E402

CUDA = pytest.param("cuda", marks=pytest.mark.gpu)


def make_runner(device, folder):
    if device == "cuda":
        require_gpu()
    return Runner(device, folder)


@pytest.fixture(params=["reference", "cpu", "sim", CUDA])
def run(request, tmp_path):
    """On every device."""
    return make_runner(request.param, tmp_path)


@pytest.fixture(params=["sim", CUDA])
def launch(request, tmp_path):
    """On the devices that run a GPU's kernels."""
    return make_runner(request.param, tmp_path)


@pytest.fixture
def reference(tmp_path):
    return make_runner("reference", tmp_path)


@pytest.fixture
def cpu(tmp_path):
    return make_runner("cpu", tmp_path)


@pytest.fixture(params=[CUDA])
def gpu(request, tmp_path):
    return make_runner(request.param, tmp_path)


@pytest.fixture
def rng():
    return np.random.default_rng(7)
