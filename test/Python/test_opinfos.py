"""A seeded share of PyTorch's own samples. opinfos.py runs them all."""

import random

import pytest
import torch

import opinfos


@pytest.mark.parametrize("name", opinfos.INFOS)
def test_samples_compile_and_agree(place, name):
    supported = opinfos.INFOS[name].supported_dtypes(place.device)
    dtypes = [each for each in opinfos._registry.TYPES if each in supported]
    picker = random.Random(name + place.name)
    # Only f64 has its gradients checked.
    dtype = (
        torch.float64 if place.name == "cpu" and torch.float64 in dtypes else picker.choice(dtypes)
    )
    count = len(opinfos.draw_samples(name, dtype, place.device))
    outcomes, _ = opinfos.check_all(
        name, dtype, place.device, picker.sample(range(count), min(count, 2))
    )
    assert outcomes
    assert [each for each in outcomes if each.startswith("FAILED")] == []
