"""Operators, functions and casts, against NumPy."""

import itertools
import math
import operator

import numpy as np
import pytest

import kernelfuse as kf
from places import assert_same

INTEGERS = [np.int8, np.int16, np.int32, np.int64, np.uint8, np.uint16, np.uint32, np.uint64]
FLOATS = [np.float16, np.float32, np.float64]
COMPLEX = [np.complex64, np.complex128]
SPECIAL = [0, -0.0, 1, -1, 0.5, -2.5, 3.5, 7, np.inf, -np.inf, np.nan]


def pairs(values, dtype):
    values = np.array(values).astype(dtype)
    return values[:, None], values


def ufuncs(names):
    return lambda *operands: [getattr(np, name)(*operands) for name in names.split()]


@pytest.mark.parametrize("dtype", FLOATS)
def test_functions_of_one_float(place, dtype):
    names = """negative absolute sqrt cbrt square reciprocal exp exp2 expm1 log log2 log10 log1p sin cos tan
        arcsin arccos arctan sinh cosh tanh arcsinh arccosh arctanh floor ceil trunc rint sign signbit
        isnan isinf isfinite logical_not conj nan_to_num"""
    place.check(ufuncs(names), np.array(SPECIAL, dtype))


@pytest.mark.parametrize("dtype", FLOATS)
def test_functions_of_two_floats(place, dtype):
    names = """add subtract multiply divide floor_divide remainder fmod power maximum minimum fmax fmin
        arctan2 hypot copysign logaddexp equal not_equal less less_equal greater greater_equal logical_xor divmod"""
    place.check(ufuncs(names), *pairs(SPECIAL, dtype))


@pytest.mark.parametrize("dtype", INTEGERS)
def test_functions_of_two_integers(place, dtype):
    names = """add subtract multiply floor_divide remainder fmod maximum minimum bitwise_and bitwise_or
        bitwise_xor left_shift right_shift less greater_equal equal logical_and"""
    a, b = pairs([1, 2, -3, 7, -100, 64, 127], dtype)
    place.check(
        lambda a, b: (ufuncs(names)(a, b), a ** (b & 7), a**5, ~a, -a, abs(a), divmod(9, b)), a, b
    )


@pytest.mark.parametrize("dtype", COMPLEX)
def test_complex_numbers(place, dtype):
    def function(a, b):
        unary = ufuncs("negative absolute exp log sqrt conj real imag angle square isnan")(a)
        return unary, a + b, a - 2j, a * b, a / b, a.real * b, a / 3, a**3, a**b, a == b

    place.check(function, *pairs([1 + 2j, -0.5j, 3, -1 - 1j], dtype))


def test_promotion_is_numpys(place):
    arrays = [np.array([0, 1, 3]).astype(each) for each in [bool, *INTEGERS, *FLOATS, *COMPLEX]]
    numbers = [True, 2, 0.5, 1j, np.float32(2), np.int16(3)]

    def function(arrays):
        return [a * b for a, b in itertools.product(arrays, arrays[1::3] + numbers)]

    place.check(function, arrays)


def test_casts(place):
    types = [np.bool_, *INTEGERS, *FLOATS]
    arrays = [np.array([0, 1, 100.7]).astype(each) for each in types]
    place.check(lambda xs: [x.astype(to) for x in xs for to in types[::2] + COMPLEX], arrays)
    place.check(lambda x: [x.astype(to) for to in INTEGERS[:4] + FLOATS], np.array([-3, 200], "i2"))


def test_choices(place, rng):
    def function(x, y):
        return np.where(x > 0, x, 0), np.where(x > y, 1.5, y), np.clip(x, -1, y), x.round(1)

    place.check(function, rng.normal(size=(3, 5)), rng.normal(size=5).astype("f4"))


def test_functions_that_numpy_lacks(place):
    x = np.array([-800, -3, 0.25, 2, 800])
    found = place.run(lambda x: [f(x) for f in (kf.sigmoid, kf.softplus, kf.erf, kf.erfc)], x)
    softplus = np.logaddexp(x, 0)
    errors = [np.array([f(v) for v in x]) for f in (math.erf, math.erfc)]
    assert_same(found, [np.exp(x - softplus), softplus, *errors])


def test_a_number_outside_the_type_still_compares(place):
    place.check(lambda x, n: (x < 300, x == -1, x > n), np.array([0, 44, 255], np.uint8), 300)


@pytest.mark.parametrize("function", [operator.add, operator.truediv, operator.lt])
def test_numbers_are_arguments(place, function):
    jitted, x = (
        kf.jit(lambda x, a, n: (function(x, a), function(n * 2 - 1, x))),
        np.arange(1, 5, dtype="f4"),
    )
    for a, n in [(0.5, 2), (-3.0, 40), (1e-3, -1)]:
        assert_same(place.run(jitted, x, a, n), (function(x, a), function(n * 2 - 1, x)))
    assert jitted.program_count == 1


def test_arrays_from_outside_are_constants(place):
    table, flags = np.array([[1, np.inf], [-2.5, 1e-9]], "f4"), np.array([True, False])
    place.check(
        lambda x: (table * x, np.where(flags, x, 2), np.add(x, [1, 2])), np.array([2, 3], "f4")
    )


def test_select_and_isin(place, rng):
    def function(t, x):
        return (
            np.select([t < 50, t < 100], [1, -1]),
            np.select([x > 1, t > 99], [x, 0.5], -2),
            np.isin(t, [*b"([{", -1, 300]),
            np.isin(t, np.array([[3], [200]]), invert=True),
            np.isin(x, [0.5, 0.1]),
            np.isin(t, []),
        )

    x = np.append([0.5, 0.1], rng.normal(size=254)).astype("f4")
    place.check(function, np.arange(256, dtype="u1"), x)


def test_numpy_takes_our_types(place):
    def function(x, i):
        assert np.issubdtype(x.dtype, np.floating)
        assert not np.issubdtype(i.dtype, np.floating)
        return (
            x.dtype.type(i) + np.ones(3, x.dtype),
            x * np.finfo(x.dtype).eps,
            np.iinfo(i.dtype).max - i,
        )

    place.check(function, np.arange(3, dtype="f4"), np.arange(3, dtype="i2"))
    assert_same(place.run(lambda x: kf.int32(x), np.array([1.5, -2.5])), np.array([1, -2], "i4"))


def test_out_takes_each_result(place):
    def function(x, quotient, rest):
        np.divmod(x, 4, out=(quotient, rest))

    place.check(function, np.arange(9), np.zeros(9, int), np.zeros(9, int))
