"""Each framework's tensors: types, memory, streams and capture."""

import gc

import numpy as np
import pytest
import torch
from torch.testing import assert_close

import kernelfuse as kf
from places import assert_same


def needs_temporaries(x):
    return x.cumsum(0)[::-1].cumsum(0).max(0) + x


def eager(x):
    return x.cumsum(0).flip(0).cumsum(0).amax(0) + x


def test_pytorchs_types_are_kept(place):
    def function(i, u, h, b, z):
        return (
            i / 2,
            i + h,
            u + i.sum(),
            u / (i.sum() * 50),
            b * (i / 2).sum(),
            i * h.sum(),
            u * u,
            h + b,
            b * 0.5,
            z * h,
            (i > 1) + 1,
            u.cumsum(0),
            z.conj() + 1,
        )

    dtypes = (torch.int32, torch.uint8, torch.float16, torch.bfloat16, torch.complex64)
    inputs = [torch.arange(4, device=place.device).to(each) for each in dtypes]
    inputs[4] = (inputs[4] + 2j).conj()
    assert_close(kf.jit(function)(*inputs), function(*inputs))


def test_autograd_sees_an_update_in_place(place):
    x = torch.ones(3, device=place.device, requires_grad=True)
    factor = torch.ones_like(x)
    y = (x * factor).sum()
    kf.jit(lambda x: x.__iadd__(1))(factor)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        y.backward()


def test_libraries_are_not_mixed():
    with pytest.raises(kf.Error, match="argument 'y' of <lambda> is NumPy's on cpu"):
        kf.jit(lambda x, y: x + y)(torch.ones(2), np.ones(2))
    with pytest.raises(kf.Error, match="argument 'y' of <lambda> is PyTorch's on meta"):
        kf.jit(lambda x, y: x + y)(torch.ones(2), torch.ones(2, device="meta"))


def freed():
    x = torch.ones(4)
    view = x[1:]
    x.untyped_storage().resize_(0)
    return view


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    "make",
    [
        freed,
        lambda: torch.ones(3).to_sparse(),
        lambda: torch._efficientzerotensor(()),
        lambda: torch.masked.masked_tensor(torch.ones(3), torch.ones(3, dtype=bool)),
    ],
)
def test_a_tensor_with_no_memory_is_refused_even_after_a_plain_one(make):
    jitted, x = kf.jit(lambda x: x + 1), make()
    jitted(torch.ones(x.shape))
    with pytest.raises(kf.Error):
        jitted(x)


def test_an_update_of_a_field_is_never_lost():
    increment = kf.jit(lambda x: x.__iadd__(1))
    increment(np.zeros(6, "c16")[::2])
    with pytest.raises(kf.Error, match="misaligned"):
        increment(np.zeros(3, [("z", "c16"), ("w", "f8")])["z"])
    row = np.lib.stride_tricks.as_strided(np.zeros(3), (1, 3), (3, 8))
    assert increment(row).tolist() == [[1, 1, 1]]


def test_a_type_that_numpy_cannot_export_is_refused():
    import ml_dtypes

    with pytest.raises(kf.Error, match="NumPy cannot export"):
        kf.jit(lambda x: -x)(np.ones(2, ml_dtypes.bfloat16))


def test_jax(place):
    import jax

    def function(x):
        return (
            x.cumsum(1),
            x / 2,
            x.sum(),
            x.astype("u1").sum(),
            (x > 9).cumsum(0),
            x.astype("bfloat16") * 2,
        )

    device = jax.devices("gpu" if place.name == "cuda" else "cpu")[0]
    jitted = kf.jit(function)
    inputs = [
        jax.device_put(np.arange(n, n + 6, dtype="i2").reshape(2, 3), device) * 3 for n in range(3)
    ]
    for x, results in zip(inputs, list(map(jitted, inputs)), strict=True):
        for found, wanted in zip(results, function(x), strict=True):
            assert (found.devices(), found.dtype, found.tolist()) == (
                {device},
                wanted.dtype,
                wanted.tolist(),
            )
    with pytest.raises(kf.Error, match="JAX does not allow"):
        kf.jit(lambda x: x.__setitem__(0, 1))(x)
    assert jax.jit(lambda y: jitted(x)[2] + y)(1) == x.sum() + 1


def test_an_argument_that_starts_to_require_a_gradient_gets_one(place):
    jitted, x = kf.jit(lambda x: x * 2), torch.ones(3, device=place.device)
    assert not jitted(x).requires_grad
    with torch.no_grad():
        assert not jitted(x.requires_grad_()).requires_grad
    assert torch.autograd.grad(jitted(x).sum(), x)[0].tolist() == [2, 2, 2]


def test_a_number_on_the_host_goes_with_a_gpu(gpu):
    jitted, x, k = kf.jit(lambda k, x: x * k), torch.ones(3, device="cuda"), torch.tensor(2.0)
    assert [jitted(k.add_(1), x).tolist() for _ in "ab"] == [[3] * 3, [4] * 3]
    with pytest.raises(kf.Error, match="one library and device"):
        jitted(torch.ones(3), x)


def test_memory_is_pytorchs(gpu):
    jitted, x = kf.jit(needs_temporaries), torch.ones(1 << 22, dtype=torch.int64, device="cuda")
    gc.collect()
    torch.cuda.reset_peak_memory_stats()
    before = torch.cuda.memory_allocated()
    y = jitted(x)
    assert torch.cuda.memory_allocated() == before + x.nbytes
    assert torch.cuda.max_memory_allocated() >= before + 2 * x.nbytes
    assert_close(y, eager(x))


def test_pytorchs_streams_are_followed(gpu):
    jitted, x = kf.jit(needs_temporaries), torch.zeros(1 << 20, dtype=torch.int64, device="cuda")
    jitted(x)
    torch.cuda.synchronize()
    for value in range(1, 4):
        with torch.cuda.stream(torch.cuda.Stream()):
            torch.cuda._sleep(50_000_000)
            assert_close(jitted(x.fill_(value)), eager(x))


def test_cupys_streams_are_followed(gpu):
    import cupy

    jitted, x = kf.jit(needs_temporaries), cupy.zeros(1 << 20, "i8")
    jitted(x)
    cupy.cuda.Device().synchronize()
    with cupy.cuda.Stream(non_blocking=True) as stream:
        with torch.cuda.stream(torch.cuda.ExternalStream(stream.ptr)):
            torch.cuda._sleep(50_000_000)
        x.fill(3)
        y = jitted(x)
        assert isinstance(y, cupy.ndarray)
        assert (y == needs_temporaries(x)).all()


@pytest.mark.parametrize("is_warm", [False, True])
def test_capture(gpu, is_warm):
    jitted, x = kf.jit(needs_temporaries), torch.ones(1 << 20, dtype=torch.int64, device="cuda")
    if is_warm:
        jitted(x)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        y = jitted(jitted(x) % 5)
    other = jitted(x[5:])
    del jitted
    for _ in range(3):
        x.random_(9)
        graph.replay()
        assert_close(y, eager(eager(x) % 5))
    assert other.shape == x[5:].shape


def test_an_integer_in_a_state_follows_each_frameworks_rules():
    import jax

    def compose(a, b):
        return a[0] * b[0], a[1] * b[0] + b[1]

    jitted, x = kf.jit(lambda x: kf.scan(compose, (2, x))), np.ones(3, "f4")
    for own, integer in (torch.tensor(x), "i8"), (jax.device_put(x, jax.devices("cpu")[0]), "i4"):
        powers = 2 ** np.arange(1, 4)
        wanted = powers.astype(integer), (powers - 1).astype("f4")
        assert_same(tuple(map(np.asarray, jitted(own))), wanted)
