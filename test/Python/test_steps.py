"""A step is traced. Whatever would make that differ from the plain loop is refused."""

import functools
import itertools
import types

import numpy as np
import pytest

import kernelfuse as kf
from loops import check_values

LOG, COUNT, HOLDER = [], 0, types.SimpleNamespace()


def counter(xs):
    t = 0

    def step(h, x):
        nonlocal t
        t += 1
        return h + (x - h) / t, h

    return kf.recur(step, 0.0, xs)


def first_step_differs(xs):
    is_first = True

    def begin():
        nonlocal is_first
        was_first, is_first = is_first, False
        return was_first

    return kf.recur(lambda h, x: (x if begin() else h + x, h), 0.0, xs)


def local_list(xs):
    scales = [1.0, 2.0, 3.0, 4.0]
    return kf.recur(lambda h, x: (h + scales.pop() * x, h), xs[0], xs)


def local_iterator(xs):
    scales = iter([1.0, 2.0, 3.0, 4.0])
    return kf.recur(lambda h, x: (h + next(scales) * x, h), xs[0], xs)


def local_namespace(xs):
    clock = types.SimpleNamespace(t=0)

    @kf.jit
    def step(h, x):
        clock.t += 1
        return h + clock.t * x, h

    return kf.recur(step, xs[0], xs)


def local_table(xs):
    table = np.zeros(1)
    return kf.recur(lambda h, x: (h + x * np.add(table, 1, out=table)[0], h), xs[0], xs)


def local_generator(xs):
    generator = np.random.default_rng(0)
    return kf.recur(lambda h, x: (h + x * generator.normal(), h), xs[0], xs)


def bound_method(xs):
    tick = itertools.count().__next__
    return kf.recur(lambda h, x: (h + x * tick(), h), xs[0], xs)


def stored_in_an_object(xs):
    HOLDER.scales = [1.0, 2.0, 3.0, 4.0]
    return kf.recur(lambda h, x: (h + x * HOLDER.scales.pop(), h), xs[0], xs)


class Clock:
    t = 0

    def step(self, h, x):
        self.t += 1
        return h + self.t * x, h


CLOCK = Clock()


def global_counter(h, x):
    global COUNT
    COUNT += 1
    return h + COUNT * x, h


@pytest.mark.parametrize(
    ("function", "words"),
    [
        (counter, "the step changes 't'"),
        (first_step_differs, "the step changes 'is_first'"),
        (local_list, "the step changes 'scales'"),
        (local_iterator, "the step changes 'scales'"),
        (local_table, "the step changes 'table'"),
        (local_generator, "the step changes 'generator'"),
        (bound_method, "the step changes 'tick'"),
        (stored_in_an_object, "the step changes an object"),
        (local_namespace, "the step .*changes"),
        (lambda xs: kf.recur(Clock().step, 0.0, xs), "the step changes"),
        (lambda xs: kf.recur(CLOCK.step, 0.0, xs), "changes a global or an object"),
        (lambda xs: kf.recur(global_counter, 0.0, xs), "changes a global or an object"),
        (lambda xs: kf.recur(lambda h, x: (h + x, LOG.append(1)), 0.0, xs), "changes .*an object"),
        (lambda xs: kf.recur(lambda h, x: (h + x, print(h)), 0.0, xs), "the step prints"),
    ],
)
def test_a_step_may_not_change_pythons_state(function, words):
    with pytest.raises(kf.TraceError, match=f"{__file__}:.*{words}"):
        kf.jit(function)(np.ones(4))
    assert (LOG, COUNT, CLOCK.t) == ([], 0, 0)


def test_changes_before_and_within_a_step_are_allowed():
    clock = Clock()

    @kf.jit
    def function(xs):
        clock.t += 1

        def step(h, x):
            terms = [h]
            terms.append(clock.t * x)
            return sum(terms), None

        return kf.recur(step, 0.0, xs)[0]

    assert [function(np.ones(4)) for _ in range(3)] == [4, 8, 12]


class Cached:
    def __init__(self):
        self.memo, self.unused = {}, None

    @functools.cached_property
    def decay(self):
        return 0.5

    def step(self, h, x):
        return self.decay * h + self.memo.setdefault("gain", 2.0) * x, None


@pytest.mark.parametrize("is_captured", [False, True])
def test_a_step_may_fill_a_cache(is_captured):
    captured = Cached()

    def function(xs):
        model = captured if is_captured else Cached()
        if not is_captured:
            model.unused = itertools.count()
        return kf.recur(model.step, 0.0, xs)[0]

    assert kf.jit(function)(np.ones(3)) == 3.5


@pytest.mark.parametrize(
    ("step", "shape"),
    [
        (lambda h, x: (h.sum(), h.sum()), (4,)),
        (lambda h, x: (h + x, h.sum()), (1,)),
        (lambda h, x: (h + x, (h * 2).sum(-1)), (1, 1)),
        (lambda h, x: (h * len(h) + x, h), (1,)),
        (lambda h, x: (h / h.size + x, h), ()),
        (lambda h, x: (h * h.shape[-1] + x, h), (1,)),
        (lambda h, x: (h.sum(0) + x[:, None] * x, h), (4,)),
        (lambda h, x: (np.eye(4) @ h + x[:, None] * x, h), (4,)),
    ],
)
def test_a_step_may_not_depend_on_a_shape_that_changes(step, shape):
    with pytest.raises(kf.TraceError, match="give init and the next state one shape"):
        kf.jit(lambda first, xs: kf.recur(step, first, xs))(np.ones(shape), np.ones((3, 4)))


def test_a_first_state_broadcasts_where_the_loops_does(place, rng):
    def program(loop, first, xs):
        return loop(lambda h, x: (h + x, (h * x).sum()), first, xs)

    check_values(place, program, rng.normal(size=1), rng.normal(size=(3, 4)))


def add(h, x):
    return h + x, h


@pytest.mark.parametrize(
    ("function", "words"),
    [
        (lambda x: kf.recur(lambda h, x: (np.eye(4) @ h, h), 0.0, x), "kernelfuse.zeros"),
        (lambda x: kf.recur(lambda h, x: (h[0] + x, h), 0.0, x), "kernelfuse.zeros"),
        (lambda x: kf.recur(lambda h, x: (h + x[9], h), 0.0, x), "index"),
        (lambda x: kf.recur(lambda h, x: ((h, x), h), 0.0, x), "more parts than init"),
        (lambda x: kf.recur(lambda h, x: (h[0] + x, h[1]), (0.0, 0.0), x), "in a tuple"),
        (lambda x: kf.recur(lambda h, a, b: (h, h), 0.0, (x, x)), "two arguments"),
        (lambda x: kf.recur(add, x, 0.0), r"recur\(step, init, xs\)"),
        (lambda x: kf.recur(0.0, add, x), r"recur\(step, init, xs\)"),
        (lambda x: kf.scan(add, 0.0, x), r"kernelfuse.recur\(step, init, xs\)"),
        (lambda x: kf.scan(x, "add"), r"scan\(combine, xs\)"),
        (lambda x: kf.recur(add, 0.0, x, heads=[0, 3]), "a boolean for each"),
        (lambda x: kf.zeros(4, device="cpu"), "takes no device="),
    ],
)
def test_an_ordinary_mistake_gets_its_line_and_the_right_spelling(function, words):
    line = function.__code__.co_firstlineno
    with pytest.raises(kf.TraceError, match=f"{__file__}:{line}: .*{words}"):
        kf.jit(function)(np.ones((6, 4)))


def test_a_loop_needs_no_inputs():
    count = kf.jit(lambda x: kf.recur(lambda h, _: (2 * h, h), x, length=3)[1])
    assert count(np.ones(())).tolist() == [1, 2, 4]
