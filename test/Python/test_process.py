"""Exit, fork, copies, and other libraries' tracers."""

import copy
import pickle
import subprocess
import sys

import numpy as np
import pytest
import torch
from torch.fx.experimental.proxy_tensor import make_fx

import kernelfuse as kf

BUSY = """
import contextlib, os, sys, threading, time
import numpy as np, kernelfuse as kf
jitted, started = kf.jit(lambda x, mode: x.cumsum()[::-1].cumsum()), threading.Event()
def call(mode):
    if sys.argv[1] == "cuda":
        import cupy
        return jitted(cupy.ones(3), mode).get()
    with kf.simulate() if sys.argv[1] == "sim" else contextlib.nullcontext():
        return jitted(np.ones(3), mode)
def work():
    for n in range(1 << 30):
        call(str(n) if sys.argv[2] == "traces" else "")
        started.set()
threading.Thread(target=work, daemon=True).start()
started.wait()
"""


def run(script, *arguments):
    command = [sys.executable, "-W", "ignore", "-c", BUSY + script, *arguments]
    return subprocess.run(command, capture_output=True, text=True, timeout=100)


@pytest.mark.parametrize("work", ["runs", "traces"])
def test_the_process_exits_while_a_daemon_is_in_a_call(place, work):
    for _ in range(2 if place.name == "cuda" else 4):
        done = run("time.sleep(0.02)", place.name, work)
        assert (done.returncode, done.stderr) == (0, "")


@pytest.mark.parametrize("work", ["runs", "traces"])
@pytest.mark.parametrize("device", ["cpu", "sim"])
def test_a_child_runs_what_another_thread_was_in(device, work):
    script = """
for _ in range(8):
    time.sleep(0.005)
    if not (child := os.fork()):
        __import__("signal").alarm(20)
        os._exit(call("").tolist() != [3, 5, 6] or call("new").tolist() != [3, 5, 6])
    assert os.waitpid(child, 0)[1] == 0
"""
    done = run(script, device, work)
    assert (done.returncode, done.stderr) == (0, "")


@kf.jit
def named(x):
    return x + 1


class Model(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.gain, self.named, self.own = 2, named, kf.jit(self.scale, static="power")

    def scale(self, x, power=1):
        return x * self.gain**power


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))])
def test_a_module_with_jitted_functions_is_copied(place, duplicate):
    model, x = Model(), torch.ones(1, device=place.device)
    model.own(x)
    other = duplicate(model)
    other.gain = 3
    assert [each(x).item() for each in (model.own, other.own, other.named)] == [2, 3, 2]


@pytest.mark.parametrize("pre_dispatch", [False, True])
def test_a_tracer_records_a_call_that_has_run_before(place, pre_dispatch):
    x = torch.ones(2, device=place.device)
    named(x)
    assert make_fx(lambda x: named(x), pre_dispatch=pre_dispatch)(x)(x * 5).tolist() == [6, 6]


@pytest.mark.filterwarnings("ignore")
def test_a_tracer_that_would_miss_the_call_is_refused(place):
    x = torch.ones(2, device=place.device)
    named(x)
    with pytest.raises(kf.TraceError, match="cannot record this call"):
        torch.jit.trace(lambda x: named(x), x)


def test_a_state_of_too_many_arrays_is_refused_before_its_combiner_runs():
    def combine(a, b):
        raise AssertionError

    with pytest.raises(kf.TraceError, match="640 numbers, and the limit is 64"):
        kf.jit(lambda xs: kf.scan(combine, xs))([np.ones(3) for _ in range(640)])


def test_a_python_loop_past_the_limit_on_ops_is_refused_early():
    seen = []

    def add_up(x):
        return sum(seen.append(item) or item for item in x)

    with pytest.raises(kf.TraceError, match=r"limit of 1,000,000 operations.*x\.sum\(\)"):
        kf.jit(add_up)(np.ones(2_000_000, np.float32))
    assert len(seen) <= 1000
