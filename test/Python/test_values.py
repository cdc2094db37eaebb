"""Under jit, numbers, elements, views and indices mean what they do in the plain function."""

import math
import os

import numpy as np
import pytest
import torch

import kernelfuse as kf
from places import assert_same

os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"
BYTES = np.array([10, 100, 200], "u1")


@pytest.fixture
def jax_array(place):
    import jax

    with jax.default_device(jax.devices("gpu" if place.name == "cuda" else "cpu")[0]):
        yield jax.numpy.asarray


@pytest.fixture(params=["cpu", "sim"])
def host(request):
    """CuPy has views where NumPy has scalars."""
    from conftest import enter

    yield from enter(request.param)


def test_numpys_elements_are_copies(host):
    def function(x):
        x[0], x[1] = x[1], x[0]
        total = same = x[0]
        total += x[1]
        return total, same, x[..., 2], x.sum()

    x = np.array([1, 2, 3])
    found = kf.jit(function)(x)
    assert (x.tolist(), found) == ([2, 1, 3], (3, 2, 3, 6))
    assert list(map(type, found)) == [np.int64, np.int64, np.ndarray, np.int64]


def test_the_elements_of_other_libraries_are_views(place):
    def function(x):
        total = x[0]
        total += x[1]

    x = torch.tensor([1, 2, 3], device=place.device)
    kf.jit(function)(x)
    assert x.tolist() == [3, 2, 3]


def test_jax_changes_nothing_in_place(jax_array):
    def function(y):
        z = y
        z += 1
        return z - y, y.at[1:].add(5)

    assert [x.tolist() for x in kf.jit(function)(jax_array([1, 2]))] == [[1, 1], [1, 7]]


def test_a_reshape_is_a_view_only_where_the_strides_allow(place):
    def function(x):
        y = x.T.reshape(-1)
        y += 100
        return y

    jitted = kf.jit(function)
    for turn in (lambda x: x, lambda x: x.T, lambda x: x):
        ours, theirs = turn(place.put(np.arange(6).reshape(2, 3))), turn(np.arange(6).reshape(2, 3))
        assert_same(place.get((jitted(ours), ours)), (function(theirs), theirs))
    assert jitted.program_count == 2


def test_a_reshape_of_unknown_layout_is_refused_only_if_that_matters():
    def function(x, uses_both):
        y = x.T * 2
        z = y.reshape(-1)
        z += 1
        return y if uses_both else z

    x = np.arange(6).reshape(2, 3)
    assert_same(kf.jit(function)(x, False), function(x, False))
    with pytest.raises(kf.TraceError, match="copy the array"):
        kf.jit(function)(x, True)


NUMBERS = {
    "clip": (lambda x, lo, hi: np.clip(x, lo, hi), BYTES, 0, 300),
    "negative power": (lambda x, k: x * 2**-k, np.array([1.0, 2]), 3),
    "beyond 64 bits": (lambda x, k: x * (k**5 // k**4), np.array([1, 2]), 1 << 20),
    "ufuncs": (lambda x, k: (np.minimum(x, k), x / np.sqrt(x.shape[-1])), np.arange(4, dtype="f4"), 2),
    "typed": (lambda x, k: x * k, np.array([1000, 20000], "i2"), np.int64(1000)),
    "typed float": (lambda x, k: x * (k + 1), np.array([1, 2], "f4"), np.float64(0.1)),
    "complex": (lambda x, k: x * (k * 1j), np.array([1, 2], "f4"), 2 + 1j),
    "signs": (lambda x, k, y: (x > -1, x > k, x == y, y < x), np.array([5, 2**64 - 1], "u8"), -1, np.array([5, -1])),
    "type tests": (lambda x, ax: x.sum(ax) if isinstance(ax, int) and type(ax) is int else x.sum(), np.ones((2, 2)), 0),
    "branch": (lambda x, rate: x if rate > 0 else -x, np.ones(2), -0.5),
    "sizes": (lambda x: np.arange(x.shape[0]) * x[: math.ceil(x.shape[0] / 4)], np.ones(3)),
    "remainder": (lambda x: np.signbit(np.stack([x % 3, -x % -3, x // -np.inf])), np.array([-6.0])),
    "fabs": (np.fabs, np.array([-128], "i1")),
    "reciprocal": (np.reciprocal, np.array([1, -1, 2, -7])),
    "roots": (np.sqrt, np.array([-4 + 0j, complex(-4, -0.0), 0, 1e308 + 1e308j, complex(1, np.inf)])),
    "exp": (np.exp, np.array([1000 + 0j, complex(-np.inf, np.inf), 709.9 + 0.8j])),
    "by zero": (lambda x: (7 // x, 7 % x), np.array([0, -1, 2], "i4")),
}  # fmt: skip


@pytest.mark.parametrize("name", NUMBERS)
def test_numbers_are_pythons_and_numpys(place, name):
    function, *arguments = NUMBERS[name]
    place.check(lambda *given: function(*given), *arguments)


def test_a_complex_root_on_the_axis_is_exact(place):
    assert place.run(lambda z: np.sqrt(z), np.array([-4 + 0j])).tolist() == [2j]


@pytest.mark.parametrize(
    ("function", "kind"),
    [
        (lambda x, n: x % n, OverflowError),
        (lambda x, n: x.__setitem__(0, n), OverflowError),
        (lambda x, n: x[n], IndexError),
        (lambda x, n: x[[0, n]], IndexError),
        (lambda x, n: x[:0].max(), ValueError),
        (lambda x, n: x.astype(int) ** -n, ValueError),
        (lambda x, n: np.add(x, 0.5, out=x), kf.TraceError),
        (lambda x, n: x * (1.0 / (n - 300)), ZeroDivisionError),
    ],
)
def test_what_numpy_refuses_is_refused(place, function, kind):
    with pytest.raises(kind):
        place.run(function, BYTES, 300)


def test_a_number_that_stops_fitting_is_refused(place):
    jitted = kf.jit(lambda x, n: x % n)
    assert place.run(jitted, BYTES, 44).tolist() == [10, 12, 24]
    with pytest.raises(OverflowError, match="uint8 cannot hold 300"):
        place.run(jitted, BYTES, 300)


def test_at_narrows_last(place):
    place.check(lambda x, i: np.minimum.at(x, i, 300), np.array([100], "u1"), np.array([0]))


def test_text_made_of_an_argument(place):
    layers = {"layer0": 2, "layer1": 3}
    jitted = kf.jit(lambda x, k: (layers[f"layer{k}"] * x, str(k / 2)))
    found = [place.run(jitted, np.ones(1), k) for k in (0, 1, 0)]
    assert [(x.item(), text) for x, text in found] == [(2, "0.0"), (3, "0.5"), (2, "0.0")]


def test_floats_that_are_only_computed_with_share_a_program(place):
    jitted = kf.jit(lambda x, r: (x * r**-2 + max(r, 1) / 3, r % 2))
    for r in (2.0, 4.5, 7.0):
        assert_same(place.run(jitted, np.ones(2), r), (np.full(2, r**-2 + r / 3), r % 2))
    assert jitted.program_count == 1


def test_pytorch_keeps_a_number_wide(place):
    x = torch.full((70000,), 0.5, dtype=torch.half, device=place.device)
    assert kf.jit(lambda x: x.sum() / x.shape[0])(x).item() == pytest.approx(0.5, abs=3e-4)


def test_jax_has_weak_types(jax_array):
    x, weak = jax_array([1, 2], "bfloat16"), jax_array(2.0)
    product, quotient, loose = kf.jit(lambda x, w: (x * w, x / np.sqrt(2), w + 1))(x, weak)
    assert (product.dtype, product.tolist(), loose.weak_type) == ("bfloat16", [2, 4], True)
    assert_same(np.asarray(quotient), np.array([0.5, 2], "f4") ** 0.5)


@pytest.mark.parametrize(
    ("function", "remedy"),
    [
        (lambda x: x.max(0), "values and indices in PyTorch"),
        (lambda x: x[(x[0] > 0).astype("u1")], "a mask in PyTorch"),
    ],
)
def test_a_spelling_with_two_meanings_is_refused(place, function, remedy):
    with pytest.raises(kf.TraceError, match=rf"{__file__}:\d+: .*{remedy}"):
        kf.jit(function)(torch.ones(2, 2, device=place.device))


def test_tensors_show_their_own_class_and_type(place):
    def function(x):
        return (
            torch.is_tensor(x),
            isinstance(x, torch.Tensor),
            x.dtype is torch.float32,
            x.dtype,
            x.shape,
        )

    *found, shape = kf.jit(function)(torch.ones(2, device=place.device))
    assert (found, shape.numel()) == ([True, True, True, torch.float32], 2)


@pytest.mark.parametrize(
    "function",
    [
        lambda x, i: x[i],
        lambda x, i: x[i[1]],
        lambda x, i: np.take(x, i),
        lambda x, i: np.take_along_axis(x, i, 0),
        lambda x, i: x.__setitem__(i, 0),
        lambda x, i: np.maximum.at(x, i, 0),
    ],
)
@pytest.mark.parametrize("beyond", [3, -4])
def test_an_index_out_of_range_is_an_error(place, function, beyond):
    jitted, x = kf.jit(function), np.array([1.0, 2, 3])
    line = function.__code__.co_firstlineno
    with pytest.raises(
        IndexError, match=f"{__file__}:{line}: .*the index {beyond} is out of range"
    ):
        place.run(jitted, x, np.array([0, beyond]))
        if place.name == "cuda":
            torch.cuda.synchronize()
            place.run(lambda x: x + 1, x)
    place.run(jitted, x, np.array([0, -3]))


def test_a_call_with_an_index_does_not_wait_for_the_gpu(gpu):
    jitted, x, i = (
        kf.jit(lambda x, i: x[i]),
        torch.ones(3, device="cuda"),
        torch.zeros(2, dtype=int, device="cuda"),
    )
    jitted(x, i)
    torch.cuda._sleep(2_000_000_000)
    jitted(x, i)
    assert not torch.cuda.current_stream().query()


@pytest.mark.parametrize("dtype", ["i4", "c8"])
def test_overlapping_arguments(place, dtype):
    def function(a, b):
        a += b
        b[0] = a[0]
        return a * b

    jitted = kf.jit(function)
    for first, second in [(np.s_[1:], np.s_[:-1]), (np.s_[::-1], np.s_[:]), (np.s_[:4], np.s_[5:]), (np.s_[:6:2], np.s_[2:5])]:  # fmt: skip
        theirs = np.arange(9).astype(dtype)
        ours = place.put(theirs)
        found = jitted(ours[first], ours[second])
        assert_same(place.get((found, ours)), (function(theirs[first], theirs[second]), theirs))


def test_one_argument_given_twice(place):
    def function(a, b):
        a += 1
        return b * 1, a is b

    jitted, x, y = kf.jit(function), *place.put((np.zeros(2), np.zeros(2)))
    found = [place.get(jitted(x, other)) for other in (y, x)]
    assert [(b.tolist(), is_same) for b, is_same in found] == [([0, 0], False), ([2, 2], True)]


def test_a_view_that_is_given_out_is_one(place):
    def function(x, state):
        y = x * 2
        state["kept"] = x.T[::-1, 1].reshape(1, -1)
        return y[0], y, x.T.reshape(-1)

    x, state = place.put(np.arange(6).reshape(2, 3)), {}
    row, y, copy = kf.jit(function)(x, state)
    x += 10
    y += 1
    assert place.get((row, state["kept"], copy))[0].tolist() == [1, 3, 5]
    assert (state["kept"].tolist(), copy.tolist()) == ([[15, 14, 13]], [0, 3, 1, 4, 2, 5])


def write_through_a_found_row(x):
    row = x[x[:, 0].argmax()]
    row /= 2
    copy = x[np.array(0)]
    copy += 1


def reshape_beside_a_transpose(x):
    turned, doubled = x.T, x * 2
    doubled.reshape(-1)[0] = 9
    return doubled, turned + 0


RELATIVES = [
    write_through_a_found_row,
    reshape_beside_a_transpose,
    lambda x: [np.nan_to_num((x + 1j) / y) for y in (0, np.inf, x * 0)],
    lambda x: (x.astype("u1")[0] + [x.astype("u1")[0, 1], 1, 255], np.stack([x.astype("f4")[0, 0], 1.0])),
    lambda x: np.sum((x * 1e4).astype("f2"), 0, out=x[0]),
    lambda x: (np.sqrt(x.astype("u1")), np.angle(x.astype("i1")), np.clip(0.1, x.astype("f4"), 3)),
]  # fmt: skip


@pytest.mark.parametrize("function", RELATIVES)
def test_more_of_numpys_meanings(host, function):
    host.check(function, np.arange(6.0).reshape(2, 3))


@pytest.mark.parametrize("scalar", [np.float64(128), np.float16(-129), np.uint8(200), np.int64(300), np.float32("nan")])  # fmt: skip
def test_a_numpy_scalar_must_fit_the_signed_element_that_it_is_put_in(scalar):
    def put(x, k):
        x[0] = k

    x = np.zeros(2, "i1")
    with pytest.raises(OverflowError, match="int8, which cannot hold it"):
        kf.jit(put)(x, scalar)
    kf.jit(put)(x, type(scalar)(127.9))
    assert x.tolist() == [127, 0]


def test_a_jax_mask_selects_where_it_is_not_broadcast(jax_array):
    masked = kf.jit(lambda mask, x: x * mask)
    x = jax_array([np.inf, 2.0])
    assert masked(jax_array([False, True]), x).tolist() == [0, 2]
    assert np.isnan(masked(jax_array([False]), x)[0])
