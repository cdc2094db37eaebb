"""A seeded share of the random functions: under jit each gives what it gives plain, or is refused."""

import collections

import pytest

import random_functions

COUNTS = {"cpu": 40, "sim": 16, "cuda": 40}


@pytest.mark.parametrize("library", range(3), ids=random_functions.LIBRARIES)
@pytest.mark.parametrize(
    "share", [0, 1, *(pytest.param(n, marks=pytest.mark.full) for n in range(2, 8))]
)
def test_jit_gives_what_the_plain_function_gives(place, library, share):
    if place.name == "cuda" and random_functions.LIBRARIES[library] != "torch":
        pytest.skip("NumPy has no GPU, and JAX compiles each of its ops for one")
    count = COUNTS[place.name]
    seeds = range(3 * count * share + library, 3 * count * (share + 1), 3)
    outcomes = sum(
        (random_functions.count(seed, place.name) for seed in seeds), collections.Counter()
    )
    assert [each for each in outcomes if each.startswith("FAILED")] == []
    # Refusing everything would keep the rule too.
    refused = sum(n for outcome, n in outcomes.items() if outcome.startswith("refused"))
    assert outcomes["agree"] > max(5 * refused, count)
