"""Runs traced functions on NumPy's data, on a device."""

import os
from dataclasses import dataclass

import numpy as np

import kernelfuse as kf
from kernelfuse import _native
from kernelfuse._ir.trees import flatten, unflatten


def each(function, tree):
    leaves, structure = flatten(tree)
    return unflatten(structure, map(function, leaves))


def assert_same(found, wanted, rtol=None):
    found, wanted = flatten(found)[0], flatten(wanted)[0]
    assert len(found) == len(wanted)
    for ours, theirs in zip(found, wanted, strict=True):
        if np.asarray(theirs).dtype.kind in "fc":
            bound = rtol or 200 * np.finfo(np.asarray(theirs).dtype).eps
            bound = min(bound, 2e-3)
            np.testing.assert_allclose(ours, theirs, rtol=bound, atol=bound, strict=True)
        else:
            np.testing.assert_array_equal(ours, theirs, strict=True)


@dataclass
class Place:
    name: str

    @property
    def device(self):
        """For PyTorch."""
        return "cuda" if self.name == "cuda" else "cpu"

    def put(self, tree):
        """Copies. CuPy holds them on a GPU, as it has NumPy's types."""
        if self.name != "cuda":
            return each(lambda x: x.copy() if isinstance(x, np.ndarray) else x, tree)
        import cupy

        return each(lambda x: cupy.asarray(x) if isinstance(x, np.ndarray) else x, tree)

    def get(self, tree):
        return each(lambda x: x.get() if type(x).__module__ == "cupy" else x, tree)

    def run(self, function, *arguments):
        function = function if isinstance(function, kf.Function) else kf.jit(function)
        results = self.get(function(*self.put(arguments)))
        # The simulator runs no ptxas, which knows each GPU's features, registers and shared memory.
        if arch := os.environ.get("KERNELFUSE_ARCH"):
            plan, layouts = function._last.executable.plan(), function._last.find_latest()
            assert f"sm_{plan.emit(_native.OutputKind.CUBIN, layouts)[49]}" == arch
        return results

    def check(self, function, *arguments, rtol=None):
        """Traced, the function must give what it gives in NumPy, and change the same elements."""
        ours, theirs = self.put(arguments), Place("cpu").put(arguments)
        with np.errstate(all="ignore"):
            wanted = function(*theirs)
        assert_same(self.get(kf.jit(function)(*ours)), wanted, rtol)
        assert_same(self.get(ours), theirs, rtol)
