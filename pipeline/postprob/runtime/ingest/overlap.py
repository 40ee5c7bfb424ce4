"""Reject a source without ids that shares a sequence of rows with earlier ones, since those rows would count twice.

A source that repeats an earlier one from its first row is skipped instead: see `source_matching.py`.
"""

import numpy as np

from postprob.log.hash_index import HashIndex
from postprob.runtime.index.digests import compute_digests
from postprob.runtime.index.row_windows import WINDOW_SIZES, hash_windows, sample_window_hashes
from postprob.runtime.index.run_index import RunIndex
from postprob.schema.errors import InputError
from postprob.sources import Chunk
from postprob_primitives.jit import Array

_MIN_WINDOW_BITS = 36
"""A window is evidence only if its rows are this improbable, by their frequencies in the chunk."""
_MIN_BOUNDARY_BITS = 12
"""The same for a few rows at the start of a source, which are compared only with the last rows before it."""
_MAX_SAME_CALL_ROWS = 1 << 14
"""The rows at the start of each file that are compared with the other files of one call, to bound the cost."""


class OverlapDetector:
    """Compares sources with the rows in `index`, if it is given, and with the earlier sources of the same call."""

    def __init__(self, index: RunIndex | None, compare_sources: bool) -> None:
        self._index, self._compare_sources = index, compare_sources
        self._last_logged_segment = index.segment_number if index else 0
        self._last_row_digests = index.last_row_digests if index else np.empty(0, np.uint64)
        self._call_windows = HashIndex(None, "")
        self._source_names: list[str] = []

    def check_chunk(self, name: str, chunk: Chunk, offset: int, is_first_chunk: bool) -> None:
        """Raise `InputError` if `chunk`, which has the rows of source `name` from `offset`, overlaps earlier rows."""
        if is_first_chunk:
            self._source_names.append(name)
        if not chunk.inputs.num_columns or name in self._source_names[:-1]:  # A file that is listed twice is meant so.
            return
        has_earlier_source = self._compare_sources and len(self._source_names) > 1 and is_first_chunk
        if self._index or has_earlier_source:
            inputs = chunk.inputs if self._index else chunk.inputs.slice(0, _MAX_SAME_CALL_ROWS)
            row = self._find_overlapping_row(compute_digests(inputs, inputs.num_rows), is_first_chunk)
            if row is not None:
                raise InputError(
                    f"{name} overlaps rows that the run already has, at row {offset + row + 1}",
                    "Remove the rows that are not new. If files overlap regularly, start a run with --id COLUMN.",
                )
        if self._compare_sources:
            self._call_windows.add_hashes(sample_window_hashes(chunk.inputs), len(self._source_names))
        last_rows = chunk.inputs.slice(max(chunk.row_count - WINDOW_SIZES[0] + 1, 0))
        self._last_row_digests = compute_digests(last_rows, last_rows.num_rows)

    def _find_overlapping_row(self, digests: Array, is_first_chunk: bool) -> int | None:
        if is_first_chunk and self._starts_with_last_rows(digests):
            return 0
        for size in (size for size in WINDOW_SIZES if size <= len(digests)):
            hashes = hash_windows(digests, size)
            matches, source_numbers = self._call_windows.find_segments(hashes)
            rows = matches[source_numbers < len(self._source_names)]
            if self._index:
                matches, segment_numbers = self._index.find_window_segments(hashes)
                rows = np.append(rows, matches[segment_numbers <= self._last_logged_segment])
            if len(rows) and len(rows := _select_improbable_windows(rows, digests, hashes, size)):
                return int(rows.min())
        return None

    def _starts_with_last_rows(self, digests: Array) -> bool:
        last_rows = self._last_row_digests
        for count in range(1, min(len(last_rows), len(digests)) + 1):
            if (digests[:count] == last_rows[-count:]).all():
                # If all n rows differ, the table probably has over n**2 / 2 possible rows.
                bits = count * np.log2(len(digests) ** 2 / 2)
                return bool(bits >= _MIN_BOUNDARY_BITS and len(np.unique(digests)) == len(digests))
        return False


def _select_improbable_windows(rows: Array, digests: Array, hashes: Array, size: int) -> Array:
    """Keep the windows at `rows` that are unique in the chunk, so not periodic, and whose rows are rare in it."""
    _, row_groups, row_counts = np.unique(digests, return_inverse=True, return_counts=True)
    _, window_groups, window_counts = np.unique(hashes, return_inverse=True, return_counts=True)
    cumulative_bits = np.append(0, np.log2(len(digests) / row_counts[row_groups]).cumsum())
    is_improbable = cumulative_bits[rows + size] - cumulative_bits[rows] >= _MIN_WINDOW_BITS
    return np.asarray(rows[is_improbable & (window_counts[window_groups[rows]] == 1)])
