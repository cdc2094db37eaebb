"""A jitted function inside torch.compile and torch.export, against a plain loop."""

import dataclasses
import functools
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from torch._dynamo.testing import CompileCounterWithBackend
from torch.autograd import grad
from torch.testing import assert_close

import kernelfuse as kf
from kernelfuse.torch import Backend
from trainable import CASES, gated, gated_loop

each_case = pytest.mark.parametrize("case", CASES.values(), ids=CASES)


@pytest.fixture(autouse=True)
def fresh():
    torch._dynamo.reset()


def draw(case, device, **options):
    return [torch.tensor(x, device=device, requires_grad=True) for x in case.draw(**options)]


def around(function):
    return lambda first, *rest: function(first.cos(), *rest).sin()


def check(compiled, case, inputs):
    found, wanted = compiled(*inputs), around(functools.partial(case.loop, torch))(*inputs)
    assert_close(*((y, grad(y.sum(), inputs)) for y in (found, wanted)))


def test_dynamo_does_not_read_the_loaded_modules():
    """It would fail whenever something is imported meanwhile."""
    case = CASES["scan"]
    guards = torch._dynamo.explain(around(case.function))(*draw(case, "cpu")).out_guards
    assert guards
    assert [guard.name for guard in guards if ".modules" in guard.name] == []


@each_case
@pytest.mark.parametrize("dynamic", [False, True])
def test_inductor(device, case, dynamic):
    counter = CompileCounterWithBackend("inductor")
    compiled = torch.compile(
        around(case.function), backend=counter, fullgraph=True, dynamic=dynamic
    )
    for seed, length in enumerate((5, 9 if dynamic else 5)):
        check(compiled, case, draw(case, device, length=length, seed=seed))
    assert counter.frame_count == 1


@each_case
def test_inductors_cuda_graphs(gpu, case):
    torch._dynamo.utils.counters.clear()
    compiled = torch.compile(around(case.function), fullgraph=True, mode="reduce-overhead")
    for seed in range(5):
        torch.compiler.cudagraph_mark_step_begin()
        check(compiled, case, draw(case, "cuda", length=300, seed=seed))
    assert not torch._dynamo.utils.counters["inductor"]["cudagraph_skips"]


@each_case
@pytest.mark.parametrize("dynamic", [False, True])
def test_our_backend_fuses_it_with_its_neighbours(place, case, dynamic):
    backend = Backend()
    compiled = torch.compile(
        around(case.function), backend=backend, fullgraph=True, dynamic=dynamic
    )
    for length in (5, 9 if dynamic else 5):
        check(compiled, case, draw(case, place.device, length=length))
    assert (backend.groups, dict(backend.left)) == (2, {})


class Scaled(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.weight, self.gain = torch.nn.Parameter(torch.tensor([1.0, 2, 3])), 2

    @kf.jit
    def mix(self, x, *, reverse):
        return {"sums": kf.cumsum(x * self.weight * self.gain, 1, reverse=reverse), "count": 7}

    def forward(self, x):
        found = self.mix(x + 1, reverse=False)
        return found["sums"] * found["count"]


@pytest.mark.parametrize("backend", ["aot_eager", "kernelfuse"])
def test_what_it_reads_from_an_object_stays_current(device, backend):
    models, x = [Scaled().to(device) for _ in "ab"], torch.ones(2, 3, device=device)
    for model in models:
        compiled = torch.compile(model, backend=backend, fullgraph=True)
        for model.gain in (2, 3, 5):
            model.weight.data += model.gain
            found, wanted = compiled(x), (2 * x * model.weight * model.gain).cumsum(1) * 7
            assert_close(*((y, grad(y.sum(), model.weight)) for y in (found, wanted)))


def test_it_is_bound_where_python_would_bind_it():
    class Model(torch.nn.Module):
        gain = 3

        def __init__(self):
            super().__init__()
            self.own, self.partial = (
                kf.jit(lambda x: x.cumsum(0)),
                kf.jit(functools.partial(add, 1)),
            )

        def forward(self, x):
            return self.late(self.partial(self.own(x)))

    def add(k, x):
        return x + k

    Model.late = kf.jit(lambda self, x: x * self.gain)
    compiled = torch.compile(Model(), backend="aot_eager", fullgraph=True)
    assert compiled(torch.ones(2)).tolist() == Model()(torch.ones(2)).tolist() == [6, 9]


def test_a_functions_own_attributes_are_read_and_changed():
    def scale(x):
        return x * scale.gain

    def count(x):
        count.calls += 1
        return x

    read, changed, x = kf.jit(lambda x: scale(x)), kf.jit(lambda x: count(x) + 1), torch.ones(1)
    compiled, count.calls = torch.compile(lambda x: read(x), backend="aot_eager", fullgraph=True), 0
    for scale.gain in (2, 3):
        assert compiled(x).item() == scale.gain
        torch.compile(lambda x: changed(x), backend="aot_eager")(x)
    assert count.calls == 2


@dataclasses.dataclass
class Gain:
    factor: float


NORM = torch.nn.LayerNorm(4)
scaled_sums = kf.jit(lambda x, gain: x.cumsum(0) * gain.factor)
sums_of = kf.jit(lambda x, function: function(x).cumsum(0))
slope = kf.grad(lambda x: (x * x * x).sum())


@pytest.mark.parametrize(
    ("ours", "plain"),
    [
        (lambda x: scaled_sums(x, Gain(2.0)), lambda x: x.cumsum(0) * 2),
        (lambda x: sums_of(x, NORM), lambda x: NORM(x).cumsum(0)),
        (lambda x: sums_of(x, lambda t: t * t), lambda x: (x * x).cumsum(0)),
        (lambda x: slope(x), lambda x: 3 * x * x),
    ],
)
def test_objects_modules_and_functions_as_arguments(ours, plain):
    x = torch.tensor([1.0, 3, 2, 7], requires_grad=True)
    found = torch.compile(ours, backend="aot_eager", fullgraph=True)(x)
    assert_close(*((y, grad(y.sin().sum(), x)) for y in (found, plain(x))))


def test_a_modules_forward_may_be_jitted():
    class Model(torch.nn.Module):
        @kf.jit
        def forward(self, x):
            return x.cumsum(0) if self.training else x

    model, x = Model(), torch.ones(2)
    compiled = torch.compile(model, backend="aot_eager", fullgraph=True)
    assert [compiled.train(mode)(x).tolist() for mode in (True, False)] == [[1, 2], [1, 1]]
    assert (model(x).tolist(), model.forward.program_count) == ([1, 1], 1)


@pytest.mark.filterwarnings("error::UserWarning")
def test_compiled_autograd():
    x = torch.zeros(3, requires_grad=True)
    with torch._dynamo.compiled_autograd._enable(torch.compile(backend="aot_eager")):
        sums_of(x, torch.exp).sum().backward()
    assert x.grad.tolist() == [3, 2, 1]


def test_closures_numbers_and_sizes(device):
    def outer(wrap, x, rate):
        shift = x.sum()

        def inner(x, rate):
            return (x * rate + shift) / x.shape[0] if x.shape[0] > 4 else x - shift

        return wrap(inner)(x, rate)

    scale = kf.jit(lambda x, rate, n: x[:n] * rate / x.shape[0] if x.shape[0] > 4 else x - rate)
    compiled = torch.compile(scale, backend="aot_eager", fullgraph=True)
    nested = torch.compile(functools.partial(outer, kf.jit), backend="aot_eager")
    for length, rate, n in (5, 0.5, 2), (6, 0.25, 3), (7, 2.0, 4), (3, 1.5, 2), (1, 3.0, 1):
        x = torch.arange(float(length), device=device)
        assert_close(compiled(x, rate, n), scale.__wrapped__(x, rate, n))
        assert_close(nested(x, rate), outer(lambda f: f, x, rate))


@pytest.mark.parametrize("backend", ["inductor", "kernelfuse"])
def test_an_update_in_place(device, backend):
    add_sums = kf.jit(lambda total, x: total.__iadd__(x.cumsum(0)))
    compiled = torch.compile(lambda t, x: add_sums(t, x * 2) + 1, backend=backend, fullgraph=True)
    total, x = torch.zeros(3, device=device), torch.ones(3, device=device)
    assert [compiled(total, x).tolist() for _ in "ab"] == [[3, 5, 7], [5, 9, 13]]
    assert total.tolist() == [4, 8, 12]


@pytest.mark.parametrize("backend", ["aot_eager", "kernelfuse"])
def test_faults_are_reported(backend):
    look_up = kf.jit(lambda x, at: x[at] * 2)
    compiled = torch.compile(lambda x, at: look_up(x, at + 1), backend=backend, fullgraph=True)
    x = torch.arange(3.0, requires_grad=True)
    assert grad(compiled(x, torch.tensor([1, 1])).sum(), x)[0].tolist() == [0, 0, 4]
    with pytest.raises(IndexError, match=Path(__file__).name):
        compiled(x, torch.tensor([1, 2]))
    masked = kf.jit(lambda x: x[x > 0])
    with pytest.raises(kf.TraceError, match=r"use kernelfuse\.compact"):
        torch.compile(lambda x: masked(x), backend=backend)(x)


def test_compiled_transforms(device):
    def use(function, x):
        return torch.func.vmap(torch.func.grad(lambda x: function(x, x.cos()).sum()))(x)

    x = torch.linspace(-1, 1, 24, dtype=torch.float64, device=device).view(2, 3, 4)
    found = torch.compile(use, backend="aot_eager", fullgraph=True)(gated, x)
    assert_close(found, use(functools.partial(gated_loop, torch), x))


class Every(torch.nn.Module):
    def forward(self, inputs):
        return [around(case.function)(*xs) for case, xs in zip(CASES.values(), inputs, strict=True)]


LOAD = """
import sys, torch, kernelfuse.torch
inputs = torch.load("inputs.pt")
results = torch.export.load("program.pt2").module()(inputs)
gradients = [torch.autograd.grad(y.sum(), xs) for y, xs in zip(results, inputs)]
torch.save([results, gradients], "found.pt")
"""


@pytest.mark.parametrize("strict", [False, True])
def test_an_exported_program_runs_and_trains_in_a_fresh_process(device, tmp_path, strict):
    examples, inputs = ([draw(x, device, length=n) for x in CASES.values()] for n in (5, 8))
    length = torch.export.Dim("length")
    shapes = [
        [{at: length for at, n in enumerate(x.shape) if n == 5} for x in xs] for xs in examples
    ]
    program = torch.export.export(Every(), (examples,), dynamic_shapes=(shapes,), strict=strict)
    torch.export.save(program, tmp_path / "program.pt2")
    torch.save(inputs, tmp_path / "inputs.pt")
    subprocess.run([sys.executable, "-c", LOAD], cwd=tmp_path, check=True, timeout=300)
    results, gradients = torch.load(tmp_path / "found.pt")
    for case, xs, *found in zip(CASES.values(), inputs, results, gradients, strict=True):
        wanted = around(functools.partial(case.loop, torch))(*xs)
        assert_close(found, [wanted, grad(wanted.sum(), xs)])


def test_the_frozen_form_of_an_exported_call_still_runs():
    """It is that of `lambda x, at, k: kf.cumsum(x[at] * k, 0)`."""
    text = (Path(__file__).parents[1] / "Compatibility" / "call-v1.mlir").read_text()
    x, call = torch.tensor([1.0, 2, 3], requires_grad=True), torch.ops.kernelfuse.call
    (y,) = call(text, [x, torch.tensor([2, 0, 2])], [], [0.5])
    assert (y.tolist(), grad(y.sum(), x)[0].tolist()) == ([1.5, 2, 3.5], [1, 0, 2])
    with pytest.raises(IndexError):
        call(text, [x, torch.tensor([2, 3])], [], [0.5])
