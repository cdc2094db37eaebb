"""Calls on the host: its three devices, series and lists, the pool's threads, and Ctrl-C."""

import subprocess
import sys

import numpy as np
import pytest
import torch

import kernelfuse as kf
from kernelfuse import layers

pd, pl = pytest.importorskip("pandas"), pytest.importorskip("polars")
NUMBERS = [1.0, 2.0, 4.0]


def run(script):
    command = [
        sys.executable,
        "-W",
        "ignore",
        "-c",
        f"import numpy as np, kernelfuse as kf\n{script}",
    ]
    done = subprocess.run(command, capture_output=True, text=True, timeout=100)
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout


def test_each_device_runs_and_explains_its_own_call():
    function, x = kf.jit(lambda x: (x + 1).cumsum()), np.arange(4)
    assert function(x).tolist() == [1, 3, 6, 10]
    assert (function.launch_count, "lanes along dimension 0" in function.explain()) == (1, True)
    with kf.reference():
        assert function(x).tolist() == [1, 3, 6, 10]
        assert function.launch_count == 0
        with kf.simulate():
            assert function(x).tolist() == [1, 3, 6, 10]
            assert (function.launch_count, "parameter bytes" in function.explain()) == (1, True)


@pytest.mark.parametrize("make", [list, pd.Series, pd.Index, pl.Series])
@pytest.mark.parametrize(
    ("function", "wanted"),
    [
        (kf.jit(lambda x: np.cumsum(x)), [1, 3, 7]),
        (kf.jit(lambda x: x.cumsum() / 2), [0.5, 1.5, 3.5]),
        (lambda x: kf.jit(lambda x, y: x.reshape(3, 1).sum(1) - y)(x, np.ones(3)), [0, 1, 3]),
        (lambda x: layers.rolling(x, 2, "sum"), [np.nan, 3, 6]),
        (lambda x: layers.lfilter([1], [1, -0.5], x), [1, 2.5, 5.25]),
    ],
)
def test_a_series_or_a_list_is_an_array(make, function, wanted):
    np.testing.assert_array_equal(function(make(NUMBERS)), np.array(wanted, float), strict=True)


@pytest.mark.parametrize("make", [list, pd.DataFrame, lambda x: pl.DataFrame(x, orient="row")])
def test_a_frame_or_a_nested_list_is_a_matrix(make):
    assert kf.jit(lambda x: x.cumsum(0))(make([[1, 2], [3, 4]])).tolist() == [[1, 2], [4, 6]]


def test_a_missing_number_is_nan():
    for x in pd.Series([1.0, None]), pl.Series([1.0, None]):
        np.testing.assert_array_equal(kf.jit(lambda x: x + 1)(x), [2, np.nan])


def test_lists_of_any_length_share_a_program():
    function = kf.jit(lambda x: np.cumsum(x))
    for length in 3, 5, 100_000:
        assert function([1.0] * length)[-1] == length
    assert function.program_count == 1
    assert function([1, 2]).dtype == np.int64


def test_a_list_beside_a_tensor_stays_a_list():
    found = kf.jit(lambda x, weights: x * sum(weights * 2))(np.ones(2, np.float32), [1.0, 2.0])
    np.testing.assert_array_equal(found, np.float32([6, 6]), strict=True)


def test_only_the_list_that_is_used_as_an_array_becomes_one():
    function = kf.jit(lambda x, a, b, c: kf.asarray(a + b) * x[0] * c.sum())
    assert function(np.ones(1), [1.0, 2.0], [3.0], [4.0, 6.0]).tolist() == [10, 20, 30]


def test_a_long_list_stays_a_list_beside_a_tensor_that_is_nested_or_captured():
    own, numbers = torch.ones(1), [1.0] * 1100
    for function in lambda a, more: more[0] * len(a + a), lambda a, _: own * len(a + a):
        assert kf.jit(function)(numbers, [torch.ones(1)]).tolist() == [2200]
    assert kf.jit(lambda a: own * len(a + a))(numbers).tolist() == [2200]


def test_a_list_in_a_container_is_an_array():
    assert kf.jit(lambda named: named["a"] * 2.0)({"a": NUMBERS}).tolist() == [2, 4, 8]


def test_a_layer_takes_a_list_of_flags_beside_arrays():
    rewards, zeros = np.array(NUMBERS), np.zeros(3)
    assert layers.gae(rewards, zeros, zeros, [0, 1, 0], 1.0, 1.0).tolist() == [3, 2, 4]


@pytest.mark.parametrize("make", [pd.Series, pl.Series])
def test_a_series_is_not_changed_in_place_and_holds_numbers(make):
    def add(x):
        x += 1

    with pytest.raises(kf.TraceError, match="argument 'x' of add is read-only"):
        kf.jit(add)(make(NUMBERS))
    with pytest.raises(kf.TraceError, match="argument 'x' of add has the type"):
        kf.jit(add)(make(["a", "b"]))


def test_the_caller_may_flush_subnormals_and_kernels_still_keep_them():
    function, x = kf.jit(lambda x: x + x), np.ones(1 << 22, np.uint32).view(np.float32)
    function(x)
    torch.set_flush_denormal(True)
    try:
        found, is_still_flushing = function(x), (x[:1] + x[:1]).view(np.uint32)[0] == 0
    finally:
        torch.set_flush_denormal(False)
    assert (found.view(np.uint32) == 2).all()
    assert is_still_flushing


def test_threads_start_only_for_large_work_and_again_after_a_fork():
    script = """
import os
def count():
    tasks = os.listdir("/proc/self/task")
    return sum("llvm-worker" in open(f"/proc/self/task/{x}/comm").read() for x in tasks)
def work():
    return all(function(np.ones(1 << 22))[-1] == 1 << 22 for _ in range(5))
function, helpers = kf.jit(lambda x: x.cumsum()), min(len(os.sched_getaffinity(0)), 2) - 1
os.environ["KERNELFUSE_NUM_THREADS"] = "2"
assert function(np.ones(1000))[-1] == 1000 and count() == 0
assert work() and count() >= helpers
if not (child := os.fork()):
    __import__("signal").alarm(20)
    os._exit(not (work() and count() >= helpers))
assert os.waitpid(child, 0)[1] == 0
"""
    run(script)


@pytest.mark.parametrize("device", ["simulate", "reference"])
def test_ctrl_c_stops_a_run_that_would_take_hours(device):
    script = f"""
import os, signal, threading
@kf.jit
def total(x):
    return kf.recur(lambda h, x: (kf.tanh(h) * 0 + h + x, None), 0.0, x)[0]
def ones(count):
    return np.broadcast_to(1.0, count)
signal.signal(signal.SIGINT, signal.default_int_handler)
with kf.{device}():
    assert total(ones(5000)) == 5000
    threading.Timer(1, os.kill, (os.getpid(), signal.SIGINT)).start()
    try:
        total(ones(1 << 36))
    except KeyboardInterrupt:
        print(total(ones(5000)))
"""
    assert run(script) == "5000.0\n"


@pytest.mark.parametrize("name", ["SIGINT", "SIGUSR1"])
def test_a_handler_that_calls_in_again_waits_for_the_run(name):
    script = f"""
import os, signal, threading
total = kf.jit(lambda x: kf.recur(lambda h, x: (kf.tanh(h) * 0 + h + x, None), 0.0, x)[0])
with kf.reference():
    total(np.ones(2))
    signal.signal(signal.{name}, lambda *_: print(total(np.ones(2))))
    (timer := threading.Timer(0.05, os.kill, (os.getpid(), signal.{name}))).start()
    assert total(np.ones(400_000)) == 400_000
    timer.join()
"""
    assert run(script) == "2.0\n"
