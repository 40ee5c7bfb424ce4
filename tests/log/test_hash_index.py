"""`HashIndex` finds what a dict would, across merges, saves and reloads."""

import tempfile
from collections import defaultdict

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from log.loans import flip_bit
from postprob import DamageError
from postprob.log import hash_index
from postprob.log.hash_index import HashIndex
from postprob.log.storage import open_storage

STEPS = st.lists(st.tuples(st.integers(0, 1500), st.integers(0, 300), st.booleans()), min_size=1, max_size=8)


@settings(max_examples=40, deadline=None, derandomize=True)
@given(STEPS, st.sampled_from([8, 47]))
def test_lookups_equal_those_of_a_dict(steps, hash_bits):
    """A step adds some hashes to a later segment, and optionally saves and reloads. With 8 bits, most are repeated."""
    rng, expected, segment_number = np.random.default_rng(0), defaultdict(list), 1
    with tempfile.TemporaryDirectory() as directory, pytest.MonkeyPatch.context() as patch:
        patch.setattr(hash_index, "_FILE_ENTRIES", 1100)
        storage = open_storage(directory)
        index = HashIndex(storage, "ids")
        for hash_count, segment_gap, reloads in steps:
            segment_number += segment_gap
            hashes = rng.integers(1 << hash_bits, size=hash_count, dtype=np.uint64) << np.uint64(64 - hash_bits)
            index.add_hashes(hashes, segment_number)
            for value in hashes.tolist():
                expected[value].append(segment_number)
            index = HashIndex(storage, "ids", index.save_runs()) if reloads else index
        all_queries = [1 << 17, *expected]
        for queries in (all_queries[-1:], all_queries[:9], all_queries):
            rows, segment_numbers = index.find_segments(np.array(queries, np.uint64))
            expected_pairs = [(row, number) for row, value in enumerate(queries) for number in expected.get(value, ())]
            assert sorted(zip(rows.tolist(), segment_numbers.tolist(), strict=True)) == expected_pairs


def test_damaged_block_is_an_error_and_not_a_missing_entry(tmp_path):
    storage, hashes = open_storage(tmp_path), np.random.default_rng(0).integers(1 << 64, size=2000, dtype=np.uint64)
    index = HashIndex(storage, "ids")
    index.add_hashes(hashes, 1)
    saved_runs = index.save_runs()
    [path] = tmp_path.glob("index/*")
    flip_bit(path, path.stat().st_size // 2)
    with pytest.raises(DamageError, match=path.name):
        HashIndex(storage, "ids", saved_runs).find_segments(hashes)
