"""Sampling without replacement that does not depend on the Python version.

A run is planned again whenever it is opened, and Python may change the algorithm of `random.Random.sample`. This
module makes the same draws as that method does in CPython 3.11, which planned the runs of release 0.1.0.
"""

import random


def sample_indices(rng: random.Random, population_size: int, sample_size: int) -> list[int]:
    """Draw `sample_size` distinct integers from `range(population_size)`."""
    if not 0 <= sample_size <= population_size:
        raise ValueError(f"{sample_size=} must be between 0 and {population_size=}")
    sample: list[int] = []
    if population_size <= _get_max_pool_size(sample_size):
        pool = list(range(population_size))
        for _ in range(sample_size):
            position = _draw_below(rng, len(pool))
            sample.append(pool[position])
            pool[position] = pool[-1]
            pool.pop()
    else:
        while len(sample) < sample_size:
            index = _draw_below(rng, population_size)
            if index not in sample:
                sample.append(index)
    return sample


def _get_max_pool_size(sample_size: int) -> int:
    """Return the largest population that is sampled from an explicit pool. A larger one uses rejection sampling."""
    if sample_size <= 5:
        return 21
    power_of_four = 1
    while power_of_four < 3 * sample_size:
        power_of_four *= 4
    return 21 + power_of_four


def _draw_below(rng: random.Random, limit: int) -> int:
    while True:
        candidate = rng.getrandbits(limit.bit_length())
        if candidate < limit:
            return candidate
