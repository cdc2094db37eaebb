"""Arguments, caching, errors and what a function shows of itself."""

import concurrent.futures
import functools
import inspect
import math
import os
import subprocess
import sys

import numpy as np
import pytest

import kernelfuse as kf
from places import assert_same

X = np.arange(6.0).reshape(2, 3)
FAULTS = {
    "do not broadcast": lambda x: x + x.T,
    "has no axis 2": lambda x: x.cumsum(2),
    "not known while": lambda x: x if x.sum() > 0 else -x,
    "use kernelfuse.compact": lambda x: x[x > 0],
    "out of range": lambda x: x[5],
    "cannot be reshaped": lambda x: x.reshape(4, -1),
    "scimath.sqrt cannot be traced": lambda x: np.emath.sqrt(x),
    "numpy.sort cannot be traced": lambda x: np.sort(x),
    "pass init=": lambda x: kf.scan(lambda a, b: a + b, x, exclusive=True),
    "give 2 values": lambda x: kf.scan(lambda a, b: a[0], (x, x)),
    "cannot use whole arrays": lambda x: kf.scan(lambda a, b: a + b * x, x),
    "no combiner 'sum'": lambda x: kf.scan("sum", x),
    "does not take float64": lambda x: x & 1,
    "int8 cannot hold 300": lambda x: x.astype("i1") + 300,
    "no element type": lambda x: x.astype("U3"),
    "cannot be assigned": lambda x: np.broadcast_to(x, (2, 2, 3)).__setitem__(0, 1),
    "at most 8": lambda x: x[(None,) * 7],
    "the limit is 64": lambda x: kf.scan(lambda a, b: a, [x] * 65),
    "leave larger products": lambda x: kf.ones((2, 40)) @ kf.ones((40, 2)),
    "pass it as an argument": lambda x: x.sum() + np.zeros(1 << 17),
    r"true or false; .*& \| ~ for and, or": lambda x: (x > 0) or (x < 0),
    r"NumPy array; to index .*asarray\(table\)": lambda x: np.eye(16)[x.astype(int)],
    r"to index a NumPy array, write": lambda x: np.take(np.arange(9), x.astype(int)),
    "to index a list, a tuple": lambda x: kf.scan(lambda a, b: (a, b)[a], x.astype(int)),
    "array; use kernelfuse.asarray for numpy.array": lambda x: np.array([[-x[0, 0], 1], [1, 0]]),
    "to cast, use .astype": lambda x: np.int32(x),
    "make it with kernelfuse.zeros": lambda x: np.zeros((3, 3)).__setitem__(slice(1, None), x),
    "a Python number; .*kernelfuse.zeros": lambda x: np.zeros(3).__setitem__(0, x[0, 0]),
    "functions for those of math": lambda x: math.exp(x[0, 0]),
    "in a combiner, use kernelfuse.stack": lambda x: kf.scan(lambda a, b: np.ones(2).fill(a), x),
    "not traced cannot take traced values": lambda x: np.add(x, x, out=np.zeros((2, 3))),
    "cannot take traced values; to assign": lambda x: np.add.at(np.zeros(3), [0], x[0, 0]),
    'give the name "max"': lambda x: kf.scan(max, x),
    'give the name "add"': lambda x: kf.reduce(np.sum, x),
    "bincount cannot be traced; use kernelfuse.scatter": lambda x: np.bincount(x.astype(int)),
    "sorting is out of scope": lambda x: np.argsort(x),
    "condition alone cannot be traced; use kernelfuse.compact": lambda x: np.where(x > 0),
    r"character as ord\(c\)": lambda x: x == '"',
    "cumsum takes no dim=; write axis=": lambda x: kf.cumsum(x, dim=0),
    "sum takes no keepdim=; write keepdims=": lambda x: x.sum(0, keepdim=True),
    "takes no where=; its parameters are x, axis": lambda x: np.mean(x, where=x > 0),
    r"add\(where=\) cannot be traced; choose": lambda x: np.add(x, x, where=x > 0),
    r"reduce\(where=\)": lambda x: kf.scan(lambda a, b: a + b.sum(where=False), x, state_ndim=1),
    "subtract.accumulate cannot be traced": lambda x: np.subtract.accumulate(x),
    "cannot combine by mul": lambda x: np.multiply.at(x, [0, 0], 1),
    "cannot put float64 into int64": lambda x: np.add.at(x.astype(int), [0], 0.5),
    "state_ndim does not match the state": lambda x: kf.scan("add", (x, x), state_ndim=(1, 1, 1)),
    "count trailing dimensions": lambda x: kf.scan("add", (x, x), state_ndim=(3, 1)),
    "count only dimensions after the axis": lambda x: kf.scan("add", (x, x), state_ndim=(2, 2)),
    "values does not match the base": lambda x: kf.scatter((x, x), [0], x),
    "cannot be viewed as int32": lambda x: x.view("i4"),
    "pad has no mode 'edge'": lambda x: np.pad(x, 1, "edge"),
    "constant numbers": lambda x: np.isin(x, x),
    "the limit is 1024": lambda x: kf.scan(lambda a, b: kf.take(np.arange(2000), a), x.astype(int)),
    "uint8 cannot hold 300": lambda x: kf.scan(lambda a, b: (a[0], a[0] + b[1]), (kf.uint8(x), 300)),
}  # fmt: skip


@pytest.mark.parametrize("message", FAULTS)
def test_errors_name_the_line(message):
    line = FAULTS[message].__code__.co_firstlineno
    with pytest.raises(kf.TraceError, match=f"^{__file__}:{line}: .*{message}"):
        kf.jit(FAULTS[message])(X)


def test_bad_arguments_are_named():
    def step(x, others):
        x += others[1]

    frozen = X.copy()
    frozen.flags.writeable = False
    with pytest.raises(kf.Error, match="argument 'x' of step is read-only"):
        kf.jit(step)(frozen, [X, X])
    with pytest.raises(kf.Error, match="item 1 in 'others' of step has the type <U1"):
        kf.jit(step)(X, [X, np.array(["a"])])
    with pytest.raises(kf.Error, match="no tensor argument"):
        kf.jit(step)(1.0, (2, 3))
    with pytest.raises(kf.Error, match="overlap with different types"):
        kf.jit(step)(X, [X, X.view("i8")])
    with pytest.raises(kf.Error, match=r"under @kernelfuse\.jit"):
        kf.cumsum(X)


@pytest.mark.parametrize("data", [b"()", bytearray(b"()"), memoryview(bytearray(b"()"))], ids=type)
def test_bytes_are_pointed_to_numpy(data):
    with pytest.raises(kf.Error, match=r"numpy\.frombuffer"):
        kf.jit(lambda text: text == 40)(data)


def test_every_function_with_an_axis_points_to_it():
    functions = {name: getattr(kf, name) for name in kf.__all__}
    for name, function in functions.items():
        if inspect.isfunction(function) and "axis" in inspect.signature(function).parameters:
            assert function.__name__ == name
            with pytest.raises(kf.Error, match=f" {name} takes no dim=; write axis="):
                function(X, dim=0)


def test_a_masked_array_is_refused_even_after_a_plain_one():
    jitted = kf.jit(lambda x: x + 1)
    jitted(X)
    with pytest.raises(kf.Error, match="argument 'x' of <lambda> is masked"):
        jitted(np.ma.masked_less(X, 2))


def test_an_array_cannot_outlive_its_call():
    kept = []
    kf.jit(functools.lru_cache(0)(lambda x: kept.append(x)))(X)
    with pytest.raises(kf.TraceError, match="left over"):
        kf.jit(lambda x: x + kept[0])(X)


def test_sizes_that_become_constants_are_bounded():
    jitted = kf.jit(lambda x: x / math.sqrt(len(x)))
    assert_same(jitted(np.ones(4)), np.full(4, 0.5))
    assert_same(jitted(np.ones(16)), np.full(16, 0.25))
    with pytest.raises(kf.TraceError, match="for 64 sets of sizes"):
        for n in range(2, 99):
            jitted.mlir(np.ones(n))
    assert jitted.program_count == 64


def test_a_branch_on_a_size_is_traced_once_each_way():
    jitted = kf.jit(lambda x: -x if x.shape[0] > 5 else x + 1)
    assert [jitted(np.ones(n))[0] for n in (2, 9, 5, 6, 99)] == [2, -1, 2, -1, -1]
    assert jitted.program_count == 2


def test_constants_and_static_arguments():
    @kf.jit(static="power")
    def function(x, power, axis=0, mode="sum"):
        return getattr(kf, mode)(x ** math.floor(power), axis), mode

    for power, axis, mode in [(2.5, 0, "sum"), (1.0, 0, "sum"), (1.0, 1, "max"), (2.5, 0, "sum")]:
        found = function(X, power, mode=mode, axis=axis)
        assert_same(found[0], getattr(np, mode)(X ** int(power), axis))
        assert found[1] == mode
    assert function.program_count == 3


def test_functions_nest_and_bind():
    class Scale:
        factor = 3
        inner = staticmethod(kf.jit(lambda x: x.cumsum(1)))

        @kf.jit
        def apply(self, x):
            """Its own words."""
            return self.inner(x) * self.factor

    assert_same(Scale().apply(X), X.cumsum(1) * 3)
    assert Scale.inner.program_count == 0
    assert inspect.getdoc(Scale.apply) == "Its own words."


def test_any_layout_is_taken(place):
    jitted, x = kf.jit(lambda x: x.cumsum(-1)), np.arange(24, dtype="i4").reshape(4, 6)
    ours = place.put(x)
    for view in (lambda x: x.T, lambda x: x[::-1, ::-2], lambda x: x[1:, 1:]):
        assert_same(place.get(jitted(view(ours))), view(x).cumsum(-1))


def test_numpys_odd_arrays_are_taken():
    x, record = np.arange(4.0), np.zeros(4, [("tag", "i1"), ("x", "f8")])
    record["x"] = x
    for odd in (x.astype(">f8"), record["x"], np.broadcast_to(x, (2, 4))):
        assert_same(kf.jit(lambda x: x + 1)(odd), np.broadcast_to(x + 1, odd.shape).copy())


def test_a_changed_element_is_seen_by_the_next_call(place):
    jitted, x = kf.jit(lambda x, k: x * k), place.put(np.ones(3))
    k = np.array(2.0)
    assert_same(place.get(jitted(x, k)), np.full(3, 2.0))
    k[()] = 5
    assert_same(place.get(jitted(x, k)), np.full(3, 5.0))


def test_calls_come_back_to_operands_of_every_age(place, rng):
    jitted = kf.jit(lambda x, k: (x * k).cumsum(0)[::-1].cumsum(0))
    inputs = [rng.integers(9, size=size) for size in rng.integers(2, 40, 40)]
    ours = place.put(inputs)
    for at, k in zip(rng.zipf(1.3, 150) % len(inputs), rng.integers(1, 3, 150), strict=True):
        assert_same(place.get(jitted(ours[at], k)), (inputs[at] * k).cumsum()[::-1].cumsum())


def test_threads_share_a_function(place):
    jitted = kf.jit(lambda x: (x.cumsum() / x.sum())[::-1].cumsum())

    def work(n):
        x = np.arange(1.0, n)
        return place.run(jitted, x), (x.cumsum() / x.sum())[::-1].cumsum()

    with concurrent.futures.ThreadPoolExecutor(4) as pool:
        for found, wanted in pool.map(work, range(5, 4000, 50)):
            assert_same(found, wanted)


def test_it_shows_what_happened():
    @kf.jit
    def normalise(x):
        return x.cumsum(1) / x.sum(1, keepdims=True)

    with pytest.raises(kf.Error, match="has not been called"):
        normalise.mlir()
    assert "kernel.scan add" in normalise.mlir(X)
    normalise(X)
    assert ".entry normalise" in normalise.ptx()
    assert b".text.normalise" in normalise.cubin()
    line = inspect.currentframe().f_lineno - 8
    assert "'normalise' runs in 1 dispatch(es)" in normalise.explain()
    assert f"{__file__}:{line}" in normalise.explain()


def test_names_stay_text(place):
    scope = {}
    exec(compile("def größe(x): return x + 1", 'a "b"\\\n\udcff.py', "exec"), scope)
    scope["größe"].__name__ += '") {'
    assert_same(place.run(scope["größe"], X), X + 1)


def test_it_needs_no_framework_and_keeps_a_cache(tmp_path):
    script = "import sys, numpy, kernelfuse; kernelfuse.jit(lambda x: -x).ptx(numpy.ones(3)); print('torch' in sys.modules)"
    environment = os.environ | {"XDG_CACHE_HOME": str(tmp_path)}
    del environment["KERNELFUSE_CACHE_DIR"]
    done = subprocess.run(
        [sys.executable, "-c", script], env=environment, capture_output=True, text=True
    )
    assert (done.stdout, done.stderr) == ("False\n", "")
    assert any((tmp_path / "kernelfuse").iterdir())
