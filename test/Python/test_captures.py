"""What a function reads or changes besides its tensor arguments."""

import argparse
import collections
import concurrent.futures
import copy
import dataclasses
import datetime
import enum
import functools
import gc
import logging
import math
import os
import random
import sys
import threading
import time
import types
import typing
import weakref
from pathlib import Path

import numpy as np
import pytest
import torch

import kernelfuse as kf
from places import assert_same

X = np.array([1.0, 2.0])
RATE, WEIGHTS, COUNT = 0.1, None, 0
THIS = sys.modules[__name__]
GENERATOR, NUMBERS = np.random.default_rng(0), iter(range(9))


def scale(x):
    return x * RATE


class Base:
    def apply(self, x):
        return scale(x)


class Derived(Base):
    def apply(self, x):
        return super().apply(x)

    @property
    def rate(self):
        return RATE

    @classmethod
    def make(cls):
        return cls()

    def __mul__(self, x):
        return x * self.rate


class Pair(typing.NamedTuple):
    x: object

    def scaled(self):
        return self.x * RATE


def by_import(x):
    import test_captures

    return x * test_captures.RATE


def by_class_body(x):
    class Local:
        rate = RATE

    return x * Local.rate


JITTED, PARTIAL, INSTANCE = kf.jit(scale), functools.partial(scale), Derived()
ROUTES = {
    "global": lambda x: x * RATE,
    "function": lambda x: scale(x),
    "jitted function": lambda x: JITTED(x),
    "partial": lambda x: PARTIAL(x),
    "module": lambda x: x * THIS.RATE,
    "import": by_import,
    "class body": by_class_body,
    "globals()": lambda x: x * globals()["RATE"],
    "super": lambda x: INSTANCE.apply(x),
    "operator": lambda x: INSTANCE * x,
    "new object": lambda x: Derived.make().apply(x),
    "named tuple": lambda x: Pair(x).scaled(),
    "decorator": torch.no_grad()(scale),
    "combiner": lambda x: kf.scan(lambda a, b: b + 0 * a * RATE, x) * RATE,
}


@pytest.mark.parametrize("route", ROUTES)
def test_a_global_is_current(place, monkeypatch, route):
    jitted = kf.jit(ROUTES[route])
    for rate, x in [(0.1, X), (0.5, X), (0.5, np.ones(5)), (0.25, X), (3.0, X)]:
        monkeypatch.setattr(THIS, "RATE", rate)
        assert_same(place.run(jitted, x), x * rate)
    # It is a constant at first, and an argument once it has changed.
    assert jitted.program_count == 2


def test_captured_arrays_are_arguments(place, monkeypatch):
    bias, holder = place.put(np.zeros(2)), types.SimpleNamespace()
    jitted = kf.jit(lambda x: x * WEIGHTS + bias + holder.shift["own"])
    for n in range(3):
        monkeypatch.setattr(THIS, "WEIGHTS", place.put(np.full(2, n + 1.0)))
        holder.shift = {"own": place.put(np.full(2, 10.0 * n))}
        bias += 1
        assert_same(place.run(jitted, X), X * (n + 1) + (n + 1) + 10 * n)
    assert jitted.program_count == 1


def test_an_array_that_must_be_a_constant_is_still_current(place):
    matrix = np.eye(2)
    jitted = kf.jit(lambda x: x * np.linalg.det(matrix))
    for factor in (1, 3, 1):
        matrix[0, 0] = factor
        assert_same(place.run(jitted, X), X * factor)


def test_self_is_current_and_is_changed(place):
    class Average(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.register_buffer("total", torch.zeros(2, device=place.device))
            self.gain, self.steps = torch.nn.Parameter(torch.ones(2, device=place.device)), 0

        @kf.jit
        def forward(self, x):
            self.total += x * self.gain
            self.steps += 1
            self.last = self.total / self.steps
            return self.last if self.training else -self.last

    model, x = Average(), torch.tensor([1.0, 2], device=place.device)
    with torch.no_grad():
        for step in range(1, 80):
            assert model.train(step % 2 == 1)(x).tolist() == [n if step % 2 else -n for n in (1, 2)]
        assert (model.steps, model.total.tolist(), model.last.tolist()) == (79, [79, 158], [1, 2])
        assert Average()(x).tolist() == [1, 2]
    assert Average.forward.program_count <= 3
    assert model(x).requires_grad


def test_a_function_may_find_all_its_tensors_by_itself(place):
    weights = torch.ones(2, device=place.device)
    kf.jit(lambda rate: weights.__imul__(rate))(0.5)
    assert weights.tolist() == [0.5, 0.5]


def test_containers_among_the_arguments_are_changed(place):
    def function(s, log, x):
        s["m"] = 0.9 * s["m"] + x
        s["n"] += 1
        log.append(s.pop("old", None))
        return s

    jitted, log = kf.jit(function), collections.deque([0, 0], 2)
    state = collections.defaultdict(int, m=place.put(X), old="text")
    assert jitted(state, log, place.put(X)) is state
    jitted(state, log, place.put(X))
    assert (list(state), state["n"], list(log)) == (["m", "n"], 2, ["text", None])
    assert_same(place.get(state["m"]), X * 2.71)


def test_globals_and_closures_are_changed(place, monkeypatch):
    total = 0

    def function(x):
        global COUNT
        nonlocal total
        COUNT, total = COUNT + 1, total + x

    monkeypatch.setattr(THIS, "COUNT", 0)
    jitted = kf.jit(function)
    for _ in range(4):
        place.run(jitted, X)
    assert (COUNT, place.get(total).tolist()) == (4, [4, 8])


@dataclasses.dataclass(frozen=True)
class State:
    x: object
    name: str = "state"


def test_objects_go_in_and_come_out(place):
    def function(state, options):
        match state:
            case State(x):
                made = [
                    State(x * options.rate),
                    dataclasses.replace(state, name="new"),
                    copy.copy(state),
                ]
        return made, state, collections.OrderedDict(rate=options.rate)

    state = State(place.put(X))
    for rate in (2, 3):
        made, same, rest = kf.jit(function)(state, argparse.Namespace(rate=rate))
        assert same is state
        assert [(type(each), each.name) for each in made] == [
            (State, n) for n in ("state", "new", "state")
        ]
        assert (type(rest), rest["rate"]) == (collections.OrderedDict, rate)
        assert_same(place.get(made[0].x), X * rate)


def test_the_environment_and_attributes_of_classes_are_current(monkeypatch):
    jitted = kf.jit(lambda x: x * float(os.getenv("FACTOR")) * getattr(Base, "factor", 1))
    for factor in (2, 3):
        monkeypatch.setenv("FACTOR", str(factor))
        assert_same(jitted(X), X * factor)
    monkeypatch.setattr(Base, "factor", 5, raising=False)
    assert_same(jitted(X), X * 15)


def test_print_prints_in_every_call(capsys):
    jitted = kf.jit(lambda x, k: print("sum", x.sum(), k))
    jitted(X, 1)
    jitted(X * 2, 2)
    assert capsys.readouterr().out == "sum 3.0 1\nsum 6.0 2\n"


EFFECTS = [
    lambda x: x + np.random.rand(2),
    lambda x: x + np.random.default_rng().random(2),
    lambda x: x + GENERATOR.normal(),
    lambda x: x + random.randint(0, 9),
    lambda x: x + torch.empty(()).uniform_().item(),
    lambda x: x + time.time(),
    lambda x: x + datetime.datetime.now().second,
    lambda x: x + next(NUMBERS),
    lambda x: x + len(Path(__file__).read_text()),
    lambda x: x + len(open(__file__).read()),  # noqa: SIM115, PTH123
]


@pytest.mark.parametrize("function", EFFECTS)
def test_what_would_happen_only_once_is_refused(place, function):
    with pytest.raises(
        kf.TraceError, match=f"{__file__}:{function.__code__.co_firstlineno}: .*only once"
    ):
        place.run(function, X)


def test_a_seeded_generator_gives_the_same_in_every_call(place):
    place.check(lambda x: x + np.random.default_rng(3).random(2), X)


def test_a_refusal_is_not_swallowed():
    def function(x):
        try:
            return x if x.sum() > 0 else -x
        except Exception:
            return x * 0

    with pytest.raises(kf.TraceError, match="not known while"):
        kf.jit(function)(X)


def test_nothing_of_a_call_is_kept():
    jitted, holder = kf.jit(lambda x, holder: x + holder.w), Base()
    x, holder.w = np.ones(2), np.ones(2)
    references = [weakref.ref(each) for each in (x, holder, holder.w)]
    jitted(x, holder)
    del x, holder
    gc.collect()
    assert [each() for each in references] == [None] * 3


def test_a_cache_keeps_no_traced_number_and_is_read_in_every_call():
    @functools.cache
    def halve(value):
        return {"half": value / 2}

    jitted = kf.jit(lambda x, k: x * halve(k)["half"])
    assert_same(jitted(X, 3.0), X * 1.5)
    halve(3.0)["half"] = 7.0
    assert_same(jitted(X, 3.0), X * 7)


def test_a_step_over_a_modules_parameters(place):
    model = torch.nn.Sequential(torch.nn.Linear(2, 2), torch.nn.Linear(2, 2)).to(place.device)
    before, steps = [p.detach().clone() for p in model.parameters()], {}

    @kf.jit
    @torch.no_grad()
    def step(rate):
        for p in model.parameters():
            if p.grad is not None:
                steps[p] = steps.get(p, 0) + 1
                p -= rate * p.grad / math.sqrt(steps[p] ** 2)
                p.grad = None

    for _ in range(4):
        model[0].weight.grad = torch.ones(2, 2, device=place.device)
        step(12.0)
    before[0] -= 12 + 6 + 4 + 3
    torch.testing.assert_close(list(model.parameters()), before)
    assert (steps[model[0].weight], model[0].weight.grad) == (4, None)


def test_only_the_items_that_are_read_are_guarded():
    table, losses = {"rate": 2.0, **{str(n): n for n in range(20)}}, []
    jitted = kf.jit(lambda x: losses.append((x * table["rate"]).sum()))
    for n in range(30):
        table["name"] = f"run {n}"
        jitted(X)
    assert (losses, jitted.program_count) == ([6] * 30, 2)


def test_objects_that_are_keys_are_followed():
    first, second = Base(), Base()
    weights = {first: 1, second: 10}
    jitted = kf.jit(lambda x: x * sum(each.gain * weight for each, weight in weights.items()))
    for first.gain, second.gain in [(1, 2), (3, 4)]:
        assert_same(jitted(X), X * (first.gain + 10 * second.gain))


def test_a_method_that_is_overridden_later():
    instance = Derived()
    jitted = kf.jit(lambda x: instance.apply(x))
    assert_same(jitted(X), X * RATE)
    instance.apply = lambda x: -x
    assert_same(jitted(X), -X)


def test_an_enums_methods_read_current_values(monkeypatch):
    class Mode(enum.Enum):
        SCALED = 1

        def apply(self, x):
            return scale(x)

    jitted = kf.jit(lambda x, mode: mode.apply(x) if mode is Mode.SCALED else x)
    for rate in (2.0, 3.0):
        monkeypatch.setattr(THIS, "RATE", rate)
        assert_same(jitted(X, Mode.SCALED), X * rate)


def test_the_functions_own_lock_is_held():
    lock, state = threading.Lock(), {"count": 0}

    @kf.jit
    def count(x):
        with lock:
            state["count"] += 1
        return x + 1

    with concurrent.futures.ThreadPoolExecutor(4) as pool:
        list(pool.map(count, [X] * 400))
    assert state["count"] == 400


def test_it_logs_in_every_call(caplog):
    jitted = kf.jit(lambda x: logging.getLogger("model").warning("sum %s", x.sum()))
    jitted(X)
    jitted(X * 2)
    assert caplog.messages == ["sum 3.0", "sum 6.0"]
