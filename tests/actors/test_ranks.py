"""The rank kernel, compared with a reservoir sample in a sorted Python list."""

import bisect

import numba
import numpy as np
import pytest

from postprob_actors.extractor import ranks
from postprob_actors.messages import LABELLED, QUERY

UINT64_MASK = 2**64 - 1
ROW_COUNT = 4000


def compute_splitmix64(seed):
    state = (seed + 0x9E3779B97F4A7C15) & UINT64_MASK
    state = ((state ^ state >> 30) * 0xBF58476D1CE4E5B9) & UINT64_MASK
    state = ((state ^ state >> 27) * 0x94D049BB133111EB) & UINT64_MASK
    return state ^ state >> 31


def compute_expected_rank(value, sample):
    if not np.isfinite(value):
        return {np.inf: 1 - 1e-9, -np.inf: 0}.get(value, np.nan)
    return (bisect.bisect_left(sample, value) + bisect.bisect_right(sample, value) + 1) / (2 * len(sample) + 2)


def compute_expected_ranks_and_sample(flags, column, capacity):
    expected_ranks, sample = [], []
    seen_count = 0
    for row_flags, value in zip(flags, column, strict=True):
        expected_ranks.append(compute_expected_rank(value, sample))
        if row_flags == LABELLED and np.isfinite(value):
            seen_count += 1
            if seen_count > capacity:
                replaced_index = int((compute_splitmix64(seen_count) >> 11) * 2.0**-53 * seen_count)
                if replaced_index >= capacity:
                    continue
                del sample[replaced_index]
            bisect.insort(sample, value)
    return expected_ranks, sample


@numba.njit
def fill_ranks(*arguments):
    """Make the inline function callable from Python."""
    return ranks.fill_ranks(*arguments)


@pytest.mark.parametrize("capacity", [8, 100])
@pytest.mark.parametrize("distinct_count", [1, 3, 12, 150, 10**9])
def test_ranks_and_sample_match_a_sorted_list(distinct_count, capacity):
    rng = np.random.default_rng(distinct_count)
    column = rng.integers(distinct_count, size=ROW_COUNT) - 1.0
    column[rng.integers(ROW_COUNT, size=60)] = rng.choice([np.nan, np.inf, -np.inf, -0.0], 60)
    flags = rng.choice([LABELLED, LABELLED, QUERY], ROW_COUNT).astype(np.uint8)
    distinct_values = np.zeros(capacity)
    [tallies] = ranks.allocate_tallies(1, capacity)
    scratch = np.empty(ranks.MAX_CHUNK_SIZE, np.int32)
    actual_ranks = np.empty(ROW_COUNT)

    seen_count = 0
    for rows in (slice(0, 1), slice(1, 700), slice(700, ROW_COUNT)):
        seen_count = fill_ranks(
            flags[rows], column[rows], seen_count, 0, distinct_values, tallies, scratch, actual_ranks[rows]
        )

    expected_ranks, expected_sample = compute_expected_ranks_and_sample(flags, column.tolist(), capacity)
    np.testing.assert_array_equal(actual_ranks, expected_ranks)
    assert ranks.get_sample(distinct_values, tallies).tolist() == expected_sample
