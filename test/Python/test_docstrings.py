"""Every public name has a docstring with an example, and the example prints what it claims."""

import doctest
import inspect

import numpy as np
import pytest
import torch

import kernelfuse as kf
import kernelfuse.torch
from kernelfuse import layers


def list_documented():
    """The element types, such as `kf.float32`, share the docstring of their class."""
    for module in kf, layers, kernelfuse.torch:
        for name in module.__all__:
            value = getattr(module, name)
            if not isinstance(value, kf.DType):
                yield f"{module.__name__}.{name}", value
    for owner in kf.Function, kernelfuse.torch.Backend:
        for name, member in vars(owner).items():
            if not name.startswith("_"):
                yield f"{owner.__name__}.{name}", member


DOCUMENTED = dict(list_documented())


@pytest.mark.parametrize("name", DOCUMENTED)
def test_the_example_runs(name):
    text = DOCUMENTED[name].__doc__ or ""
    assert text.partition(">>>")[0].strip(), f"{name} has no description"
    scope = {"kf": kf, "layers": layers, "np": np, "torch": torch}
    test = doctest.DocTestParser().get_doctest(text, scope, name, None, None)
    report = []
    runner = doctest.DocTestRunner(verbose=False, optionflags=doctest.ELLIPSIS)
    failed, attempted = runner.run(test, out=report.append)
    assert attempted, f"{name} has no example"
    assert not failed, "".join(report)


def test_signatures_name_the_arguments():
    functions = {name: f for name, f in DOCUMENTED.items() if inspect.isroutine(f)}
    unnamed = {
        name
        for name, function in functions.items()
        for parameter in inspect.signature(function).parameters.values()
        if parameter.kind is parameter.VAR_POSITIONAL and not name.startswith("Function.")
    }
    assert unnamed == {"kernelfuse.broadcast_arrays", "kernelfuse.vjp"}
