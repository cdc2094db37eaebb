"""`.explain()` describes the call that ran."""

import re

import numpy as np

import kernelfuse as kf


def explain(kernels, function, *arguments):
    function = kf.jit(function)
    kernels.run(function, *arguments)
    assert function.explain().count("parameter bytes") == function.launch_count
    return function.explain()


def test_one_line_gets_one_kernel_with_its_sizes_and_bytes(kernels):
    def function(x):
        return x.cumsum(1)

    _, place, kernel = explain(kernels, function, np.ones((300, 64), np.float32)).splitlines()
    assert f"{__file__}:{function.__code__.co_firstlineno + 1}" in place
    assert re.search(rf"over \[300, 64\].* {300 * 64 * 4} bytes read and {300 * 64 * 4} w", kernel)


def test_it_follows_the_latest_call(kernels):
    function = kf.jit(lambda x: kf.recur(lambda h, x: (h / 2 + x,) * 2, 0.0, x)[1])
    for length, is_split in [(5000, True), (50, False), (6000, True)]:
        kernels.run(function, np.ones(length, np.float32))
        assert "the step is affine" in function.explain()
        assert ("these states are" in function.explain()) == is_split


def test_other_arguments_are_explained_without_a_call():
    text = kf.jit(lambda x: x + 1).explain(np.ones(1000, np.int16))
    assert "2000 bytes read and 2000 written" in text


def test_a_stored_value_has_its_reason(kernels):
    text = explain(kernels, lambda x: x.cumsum(1).cumsum(0), np.ones((64, 128), np.float32))
    assert re.search(rf"stores {64 * 128 * 4} bytes for \S+, as it works along another axis", text)


def test_a_gradient_says_what_it_keeps(kernels):
    def loss(x):
        return kf.recur(lambda h, x: (np.tanh(h + x), None), 0.0, x)[0].sum()

    text = explain(kernels, kf.grad(loss), np.ones((320, 8), np.float32))
    interval = int(re.search(r"keeping them every (\d+) steps", text)[1])
    assert re.search(rf"stores {320 // interval * 8 * 4} bytes .* starts again from these", text)


def test_an_update_in_place_shows_no_copy(kernels):
    function = kf.jit(lambda x, at: x.__setitem__(at, 1.0))
    kernels.run(function, np.zeros(1000, np.float32), np.arange(3))
    assert "4000 bytes read" not in function.explain()
    assert function.launch_count == len(re.findall(r"bytes read", function.explain())) > 0


def test_a_wider_result_does_not_repeat_the_loop():
    def function(x):
        hs = kf.recur(lambda h, x: (np.tanh(h + x),) * 2, 0.0, x.reshape(50, 256))[1]
        return kf.pad(hs, ((0, 0), (256, 0))) + kf.pad(2 * hs, ((0, 0), (0, 256)))

    assert "loop over [50, 256]," in kf.jit(function).explain(np.ones(50 * 256, np.float32))
