"""A persistent multimap from 64-bit hashes to segment numbers, as sorted runs that are merged in levels.

An entry is the hash, with its lowest bits replaced by the segment number relative to the run's first. A match can
therefore be false. A run on storage is split by hash into files, so a lookup reads one block of each run.
"""

import threading
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any

import numpy as np

from postprob.log.sorted_entries import EntryFile, EntryFileInfo, write_entry_file
from postprob.log.storage import Storage
from postprob_primitives.buffers import Array

_FILE_ENTRIES = 1 << 19
_LEVEL_RATIO = 4
"""Each run has over this many times the entries of all newer runs together, which bounds the number of runs."""
_MAX_ENTRY = (1 << 64) - 1


@dataclass
class _Run:
    """The entries of consecutive segments, either in `files` or, until the index is saved, in `entries`."""

    first_segment: int
    last_segment: int
    files: list[EntryFile] = field(default_factory=list)
    entries: Array | None = None

    @property
    def segment_mask(self) -> int:
        return (1 << (self.last_segment - self.first_segment).bit_length()) - 1

    @property
    def entry_count(self) -> int:
        return sum(file.info.entry_count for file in self.files) if self.entries is None else len(self.entries)

    def read_around(self, lows: Array, highs: Array) -> Iterator[tuple[slice, Array]]:
        """Yield slices of the ascending inclusive ranges, each with sorted entries that include those in the ranges."""
        if self.entries is not None:
            yield slice(0, len(lows)), self.entries
            return
        start = bisect_left(self.files, int(lows[0]), key=lambda file: file.info.last_entry)
        stop = bisect_right(self.files, int(highs[-1]), key=lambda file: file.info.first_entry)
        for file in self.files[start:stop]:
            rows = slice(
                highs.searchsorted(np.uint64(file.info.first_entry)),
                lows.searchsorted(np.uint64(file.info.last_entry), "right"),
            )
            if rows.start < rows.stop:
                yield rows, file.read_around(lows[rows], highs[rows])


class HashIndex:
    """One thread may add and save entries while others look them up. Hashes must be uniformly distributed."""

    def __init__(self, storage: Storage | None, name: str, saved_runs: Sequence[dict[str, Any]] = ()) -> None:
        self._storage, self._name = storage, name
        self._lock = threading.Lock()
        self._runs: list[_Run] = []
        for run in saved_runs:
            assert storage
            files = [EntryFile(storage, EntryFileInfo(*fields)) for fields in run["files"]]
            self._runs.append(_Run(run["first"], run["last"], files))

    @property
    def entry_count(self) -> int:
        return sum(run.entry_count for run in self._runs)

    @property
    def unsaved_count(self) -> int:
        return sum(len(run.entries) for run in self._runs if run.entries is not None)

    @property
    def stored_bytes(self) -> int:
        """An estimate, which counts an unsaved entry as 4 bytes."""
        files = [file.info for run in self._runs for file in run.files]
        return sum(info.entry_count * info.entry_bytes for info in files) + 4 * self.unsaved_count

    def list_file_names(self) -> list[str]:
        return [file.info.name for run in self._runs for file in run.files]

    def add_hashes(self, hashes: Array, segment_number: int) -> None:
        """`segment_number` must not be lower than in any earlier call."""
        if len(hashes):
            runs = [*self._runs, _Run(segment_number, segment_number, entries=np.sort(hashes))]
            start = _find_merge_start(runs, lambda run: run.entries is not None)
            merged = _Run(runs[start].first_segment, segment_number)
            merged.entries = self._merge_range(runs[start:], merged, 0, _MAX_ENTRY)
            self._runs = [*runs[:start], merged]

    def find_segments(self, hashes: Array) -> tuple[Array, Array]:
        """Return the index into `hashes` and the segment number of each match, with repetitions."""
        indices, segment_numbers = [np.empty(0, np.int64)], [np.empty(0, np.int64)]
        if not self._runs or not len(hashes):
            return indices[0], segment_numbers[0]
        order = hashes.argsort()
        sorted_hashes = hashes[order]
        with self._lock:
            for run in self._runs:
                mask = np.uint64(run.segment_mask)
                lows, highs = sorted_hashes & ~mask, sorted_hashes | mask
                for rows, entries in run.read_around(lows, highs):
                    for match_rows, matches in _find_entries_in_ranges(entries, lows[rows], highs[rows]):
                        indices.append(order[rows][match_rows])
                        segment_numbers.append((matches & mask).astype(np.int64) + run.first_segment)
        return np.concatenate(indices), np.concatenate(segment_numbers)

    def save_runs(self) -> list[dict[str, Any]]:
        """Write the unsaved entries, merged with the saved runs that are not much larger. Return `saved_runs`."""
        runs = self._runs
        if unsaved_count := sum(run.entries is not None for run in runs):
            start = _find_merge_start(runs, lambda _: True, unsaved_count)
            merged = _Run(runs[start].first_segment, runs[-1].last_segment)
            merged.files = list(self._write_merged_files(runs[start:], merged))
            with self._lock:  # Afterwards no lookup reads the replaced files, so the caller may remove them.
                self._runs = runs = [*runs[:start], merged]
        return [
            {
                "first": run.first_segment,
                "last": run.last_segment,
                "files": [list(vars(file.info).values()) for file in run.files],
            }
            for run in runs
        ]

    def _write_merged_files(self, runs: Sequence[_Run], merged: _Run) -> Iterator[EntryFile]:
        """Merge one range of hashes at a time, so that memory does not grow with the index."""
        assert self._storage
        file_count = -(-sum(run.entry_count for run in runs) // _FILE_ENTRIES)
        bounds = [(index << 64) // file_count & ~merged.segment_mask for index in range(file_count + 1)]
        for low, next_low in pairwise(bounds):
            if len(entries := self._merge_range(runs, merged, low, next_low - 1)):
                yield write_entry_file(self._storage, self._name, entries, merged.segment_mask.bit_length())

    def _merge_range(self, runs: Sequence[_Run], merged: _Run, low: int, high: int) -> Array:
        """Return the entries of `runs` from `low` to `high` inclusive, sorted and with the segment bits of `merged`."""
        lows, highs = np.array([low], np.uint64), np.array([high], np.uint64)
        parts = [np.empty(0, np.uint64)]
        for run in runs:
            for _, entries in run.read_around(lows, highs):
                entries = entries[entries.searchsorted(lows[0]) : entries.searchsorted(highs[0], "right")]
                offsets = (entries & np.uint64(run.segment_mask)) + np.uint64(run.first_segment - merged.first_segment)
                parts.append(entries & ~np.uint64(merged.segment_mask) | offsets)
        return np.sort(np.concatenate(parts))


def _find_entries_in_ranges(entries: Array, lows: Array, highs: Array) -> Iterator[tuple[Array, Array]]:
    """Yield the rows of the inclusive ranges that have a k-th entry, and those entries, for each k in turn."""
    positions = entries.searchsorted(lows)
    rows = ((entries.take(positions, mode="clip") <= highs) & (positions < len(entries))).nonzero()[0]
    while len(rows):
        yield rows, entries[positions[rows]]
        positions[rows] += 1
        rows = rows[(entries.take(positions[rows], mode="clip") <= highs[rows]) & (positions[rows] < len(entries))]


def _find_merge_start(runs: Sequence[_Run], can_merge: Callable[[_Run], bool], merged_count: int = 1) -> int:
    """Return the index of the oldest run that should be merged with the newest `merged_count`."""
    start = len(runs) - merged_count
    entry_count = sum(run.entry_count for run in runs[start:])
    while start and can_merge(runs[start - 1]) and runs[start - 1].entry_count <= _LEVEL_RATIO * entry_count:
        start -= 1
        entry_count += runs[start].entry_count
    return start
