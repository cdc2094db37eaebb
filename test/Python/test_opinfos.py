"""A seeded share of PyTorch's own samples. opinfos.py runs them all."""

import random

import pytest
import torch

import opinfos


@pytest.mark.parametrize("name", opinfos.INFOS)
def test_samples_compile_and_agree(place, name):
    info = opinfos.INFOS[name]
    dtypes = [
        each for each in opinfos._registry.TYPES if each in info.supported_dtypes(place.device)
    ]
    picker = random.Random(name + place.name)
    picker.shuffle(dtypes)
    # Only f64 has its gradients checked, and only generated kernels show all faults in them.
    if place.name != "cpu" and info.supports_autograd:
        dtypes.sort(key=lambda each: each != torch.float64)
    passed = 0
    for dtype in dtypes:
        count = len(opinfos.draw_samples(name, dtype, place.device))
        for number in picker.sample(range(count), count):
            outcomes, _ = opinfos.check_all(name, dtype, place.device, [number])
            assert [each for each in outcomes if each.startswith("FAILED")] == []
            passed += outcomes["passed"]
            if passed == 2:
                return
    assert passed, "every sample is excluded"
