"""The arrays of other libraries, and calls inside their graph capture."""

import numpy as np
import pytest
import torch

import kernelfuse as kf


class Foreign:
    """All that it has is DLPack."""

    def __init__(self, array):
        self._array = array

    def __dlpack__(self, **options):
        return self._array.__dlpack__(**options)

    def __dlpack_device__(self):
        return self._array.__dlpack_device__()


@kf.jit
def sums_of_sums(x):
    """It needs temporaries."""
    return x[::-1].cumsum()[::-1].cumsum()


@kf.jit
def store_sums(x, out):
    out[:] = sums_of_sums(x)


def expect(x):
    return x[::-1].cumsum()[::-1].cumsum()


def read(x):
    return torch.from_dlpack(x).cpu().numpy()


def test_any_producer_is_read_and_written(place):
    x, out = torch.arange(12, device=place.device)[::2], torch.zeros(6, device=place.device).long()
    wanted = expect(np.arange(0, 12, 2)).tolist()
    for _ in "ab":
        assert read(sums_of_sums(Foreign(x))).tolist() == wanted
    store_sums(Foreign(x), Foreign(out))
    assert out.tolist() == wanted


def test_it_goes_with_a_frameworks_tensors(place):
    x = torch.ones(3, device=place.device, requires_grad=True)
    y = kf.jit(lambda k, x: (k * x).cumsum(0))(Foreign(2 * x.detach()), x)
    assert (y.tolist(), torch.autograd.grad(y.sum(), x)[0].tolist()) == ([2, 4, 6], [6, 4, 2])


def test_a_view_and_the_argument_itself_come_back(place):
    x = torch.arange(4, device=place.device)
    own = Foreign(x)
    same, view = kf.jit(lambda x: (x, x[1:]))(own)
    assert same is own
    assert read(view).tolist() == [1, 2, 3]


def test_what_cannot_be_taken_is_refused_by_name():
    class Elsewhere(Foreign):
        def __dlpack_device__(self):
            return 8, 0

    with pytest.raises(kf.Error, match=r"argument 'x'.*neither the CPU nor"):
        sums_of_sums(Elsewhere(np.ones(2)))
    with pytest.raises(kf.Error, match="read-only"):
        store_sums(np.ones(2), Foreign(np.frombuffer(bytes(16))))
    with pytest.raises(kf.Error, match="is no stream"):
        kf.use_stream("default")


@pytest.fixture
def warp(tmp_path):
    module = pytest.importorskip("warp")
    module.config.kernel_cache_dir = str(tmp_path)
    return module


def test_warp_gets_its_own_arrays_back(place, warp):
    x = warp.array(np.arange(5, dtype="f4"), device=place.device)
    y = sums_of_sums(x)
    assert (type(y), y.device, y.numpy().tolist()) == (type(x), x.device, [10, 20, 29, 36, 40])
    vectors = warp.array(np.ones((2, 3), "f4"), dtype=warp.vec3, device=place.device)
    kf.jit(lambda v: v.__setitem__(..., v.cumsum(1)))(vectors)
    assert vectors.numpy().tolist() == [[1, 2, 3]] * 2
    assert read(kf.jit(lambda x: x.sum())(x)) == 10


@pytest.mark.parametrize("is_warm", [False, True])
def test_inside_warps_capture(gpu, warp, rng, is_warm):
    x, out = (warp.zeros(100_000, dtype=warp.int64, device="cuda") for _ in "ab")
    give, store = (kf.jit(each.__wrapped__) for each in (sums_of_sums, store_sums))
    if is_warm:
        store(give(x), out)
    with warp.ScopedCapture("cuda") as capture:
        store(give(x), out)
    for _ in range(3):
        x.assign(values := rng.integers(-2, 3, len(x)))
        warp.capture_launch(capture.graph)
        np.testing.assert_array_equal(out.numpy(), expect(expect(values)))


@pytest.mark.parametrize("mode", ["global", "thread_local", "relaxed"])
def test_inside_the_capture_of_cuda_core(gpu, rng, mode):
    core = pytest.importorskip("cuda.core")
    x, out = (torch.zeros(100_000, dtype=torch.int64, device="cuda") for _ in "ab")
    give, store = (kf.jit(each.__wrapped__) for each in (sums_of_sums, store_sums))
    device = core.Device()
    device.set_current()
    stream = device.create_stream()
    given, written = (Resident(each) for each in (x, out))
    builder = stream.create_graph_builder().begin_building(mode)
    with kf.use_stream(builder.stream):
        kept = give(given)
        store(kept, written)
    graph = builder.end_building().complete()
    for _ in range(3):
        x.copy_(torch.tensor(values := rng.integers(-2, 3, len(x))))
        torch.cuda.synchronize()
        graph.launch(stream)
        stream.sync()
        np.testing.assert_array_equal(read(out), expect(expect(values)))


class Resident(Foreign):
    """As a buffer of `cuda.core` does, it leaves the order of streams to its user."""

    def __dlpack__(self, stream=None, **options):
        return super().__dlpack__(stream=-1, **options)


def test_a_result_waits_for_its_stream(gpu):
    x, stream = torch.zeros(1 << 20, dtype=torch.int64, device="cuda"), torch.cuda.Stream()
    sums_of_sums(Foreign(x))
    with torch.cuda.stream(stream):
        torch.cuda._sleep(50_000_000)
    x.fill_(1)
    with kf.use_stream(stream.cuda_stream):
        y = sums_of_sums(Foreign(x))
    np.testing.assert_array_equal(read(y), expect(np.ones(len(x), "i8")))
