"""`sample_indices` makes the same draws as `random.Random.sample` in CPython 3.11, which gave the expected values."""

import hashlib
import random

import pytest

from postprob.model.sampling import sample_indices

SEED = "0 tuples"


@pytest.mark.parametrize(
    ("population_size", "sample_size", "expected"),
    [
        (10, 3, [2, 9, 0]),
        (21, 5, [5, 20, 0, 3, 13]),
        (22, 5, [5, 20, 0, 3, 13]),
        (85, 6, [20, 83, 23, 3, 13, 55]),
        (86, 6, [20, 83, 23, 3, 13, 55]),
        (6, 6, [1, 5, 0, 2, 3, 4]),
        (1, 1, [0]),
        (30, 0, []),
        (4194304, 4, [1318813, 1552445, 200382, 877010]),
    ],
)
def test_sample_matches_cpython_on_both_sides_of_the_pool_size_limit(population_size, sample_size, expected):
    assert sample_indices(random.Random(SEED), population_size, sample_size) == expected


def test_consecutive_samples_of_every_tuple_size_match_cpython():
    rng = random.Random(SEED)
    samples = [
        sample_indices(rng, population_size, sample_size)
        for population_size in (1, 21, 22, 85, 86, 277, 278, 1045, 1046, 1 << 22)
        for sample_size in range(min(population_size, 64) + 1)
    ]
    assert hashlib.sha256(repr(samples).encode()).hexdigest()[:16] == "b9d5cf9cf04d5193"


def test_sample_larger_than_population_is_rejected():
    with pytest.raises(ValueError, match="sample_size=4"):
        sample_indices(random.Random(SEED), 3, 4)
