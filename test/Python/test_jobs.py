"""The jitted examples, against loops and NumPy."""

import numpy as np
import pytest

from biquad import biquad
from bracket_depth import bracket_depth
from places import assert_same
from radix_pass import radix_pass
from running_max import running_max
from samples import count_depths, filter_in_order
from summed_area import summed_area


def assert_launches(place, function, count):
    assert function.launch_count == count or place.name == "cpu"


@pytest.mark.parametrize(("dtype", "total"), [("u1", "i4"), ("f4", "f4")])
def test_summed_area(place, rng, dtype, total):
    for rows, columns in (0, 3), (1, 1), (67, 301):
        image = rng.integers(0, 256, (rows, columns))
        wanted = np.tri(rows, dtype=int) @ image @ np.tri(columns, dtype=int).T
        assert_same(place.run(summed_area, image.astype(dtype)), wanted.astype(total))
    assert_launches(place, summed_area, 2)


TAPS = {
    "mild": (0.2, 0.4, 0.2, -0.6, 0.3),
    "poles near 1": (1e-3, 2e-3, 1e-3, -1.998, 0.998002),
    "integers": (1, 0, 0, -0.5, 0),
}


@pytest.mark.parametrize("name", TAPS)
def test_biquad(place, rng, name):
    for shape in (1, 1), (3, 5000), (2, 2), (3, 300):
        x = rng.standard_normal(shape, np.float32)
        assert_same(place.run(biquad, x, *TAPS[name]), filter_in_order(x, *TAPS[name]))
    assert_launches(place, biquad, 1)


def test_running_max(place, rng):
    for n in 0, 1, 9000:
        x = (rng.integers(0, 50, n) + np.arange(n) // 100).astype("f4")
        x[n - n // 10 :: 7] = np.nan
        at = np.array([x[: end + 1].argmax() for end in range(n)], int)
        assert_same(place.run(running_max, x), (x[at], at))
    assert_launches(place, running_max, 1)


def test_bracket_depth(place, rng):
    for n in 0, 1, 20001:
        text = rng.choice(np.frombuffer(b'()[]{}""\\\\a\xe9', np.uint8), n)
        assert_same(place.run(bracket_depth, text), count_depths(text))
    assert_launches(place, bracket_depth, 1)


def test_radix_pass(place, rng):
    for n, shift in (0, 0), (1, 0), (100, 4), (5001, 28):
        keys, values = rng.integers(0, 2**32, n, np.uint32), rng.random(n, np.float32)
        order = np.argsort(keys >> shift & 15, kind="stable")
        assert_same(place.run(radix_pass, keys, values, shift), (keys[order], values[order]))
    assert_launches(place, radix_pass, 3)
