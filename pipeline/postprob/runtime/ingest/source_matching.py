"""Recognize, by its values, a file without ids that the run has already ingested in whole or in part.

A file that equals a logged source row for row is skipped as far as that source goes. A file that is mostly the same,
or that has the name of the source in which the run stopped, was edited and is rejected. Any other file is new.

Rows are compared by fingerprint: a matrix with a column for each row, holding its input digest and its label hash.
"""

import zlib
from collections.abc import Iterator

import numpy as np

from postprob.log.reader import LogReader
from postprob.runtime.index.digests import compute_fingerprints, compute_input_fingerprints
from postprob.runtime.index.provenance import SIGNATURE_ROW_COUNT, LoggedSource
from postprob.schema.errors import InputError
from postprob.sources import STANDARD_INPUT_NAME, Chunk
from postprob_primitives import buffers
from postprob_primitives.jit import Array

_FIRST_SLICE_ROWS = 4096
_MIN_COMPRESSED_LABEL_BYTES = 64
_MIN_MATCH_ROW_COUNT = 8
"""Fewer rows can be equal by chance."""


class SourceMatch:
    """Compares a file, chunk by chunk, with the logged source that it repeats."""

    def __init__(self, log: LogReader, source: LoggedSource) -> None:
        self.source = source
        self.matched_row_count = 0
        self._unread_fingerprints = _read_logged_fingerprints(log, source)
        self._lookahead = np.empty((2, 0), np.uint64)
        last_t = max(span.stop for span in source.spans if span) - 1
        self._logged_columns = log.read_position(log.find_segment_number(last_t)).columns

    def fingerprint_chunk(self, chunk: Chunk) -> Array:
        """Ignore the columns that the run lacked when it logged the source: with those, the rows are still not new."""
        names = [name for name in chunk.inputs.schema.names if name in self._logged_columns]
        return compute_fingerprints(chunk.inputs.select(names), chunk.labels, chunk.row_count)

    def peek_fingerprints(self, row_count: int) -> Array:
        """Return the fingerprints of the next `row_count` logged rows, or of as many as remain."""
        while self._lookahead.shape[1] < row_count and (more := next(self._unread_fingerprints, None)) is not None:
            self._lookahead = np.concatenate([self._lookahead, more], axis=1)
        return self._lookahead[:, :row_count]

    def consume_logged_rows(self, name: str, chunk_offset: int, chunk: Chunk) -> int:
        """Return the number of leading rows of `chunk` that are logged. Raise `InputError` if one of them differs."""
        logged = self.peek_fingerprints(chunk.row_count)
        row_count: int = logged.shape[1]
        differs = (self.fingerprint_chunk(chunk.slice(0, row_count)) != logged).any(axis=0)
        if (row := buffers.find_first_true(differs)) is not None:
            raise InputError(
                f"{name} differs from what was logged of {self.source.name}, first at row {chunk_offset + row + 1}",
                "Resume with the file as it was, give only rows that are new, or start another run with --out.",
            )
        self.matched_row_count += row_count
        self._lookahead = self._lookahead[:, row_count:]
        return row_count


class SourceMatcher:
    """Matches files against the sources that the log held when the call began. Each source is matched at most once."""

    def __init__(self, log: LogReader, sources: list[LoggedSource]) -> None:
        self._log = log
        self._unmatched = {source.number: source for source in sources if source.row_count}
        self._latest_source = max(sources, key=lambda source: source.spans[-1].start, default=None)

    def find_match(self, name: str, first_chunk: Chunk) -> SourceMatch | None:
        """Return the source that the file repeats, or else the source of which it is an edited copy."""
        first_rows = first_chunk.slice(0, SIGNATURE_ROW_COUNT)
        signature = set(compute_fingerprints(first_rows.inputs, first_rows.labels, first_rows.row_count)[0].tolist())
        sources = self._list_candidates(name, signature)
        if not sources:
            return None
        candidates = [SourceMatch(self._log, source) for source in sources]
        for is_match in (self._is_repetition, self._is_edited_copy):
            for candidate in candidates:
                logged = candidate.peek_fingerprints(first_chunk.row_count)
                if is_match(name, candidate.fingerprint_chunk(first_chunk), candidate.source, logged):
                    del self._unmatched[candidate.source.number]
                    return candidate
        return None

    def find_next_match(self, previous: LoggedSource, remaining: Chunk) -> SourceMatch | None:
        """Return the source after `previous` if the file continues with it, as a concatenation of logged files does."""
        source = self._unmatched.get(previous.number + 1)
        if source is None:
            return None
        match = SourceMatch(self._log, source)
        logged = match.peek_fingerprints(remaining.row_count)
        row_count = logged.shape[1]
        if row_count < _MIN_MATCH_ROW_COUNT or (match.fingerprint_chunk(remaining.slice(0, row_count)) != logged).any():
            return None
        del self._unmatched[source.number]
        return match

    def _list_candidates(self, name: str, signature: set[int]) -> list[LoggedSource]:
        """List the sources that share half of the signature, and the latest one called `name`; that name first."""
        same_name = [source for source in self._unmatched.values() if _has_file_name(source, name)]
        candidates = [
            source
            for source in self._unmatched.values()
            if source in same_name[-1:] or _shares_half(signature, set(memoryview(source.signature).cast("Q")))
        ]
        return sorted(candidates, key=lambda source: source.name != name)

    @staticmethod
    def _is_repetition(name: str, fingerprints: Array, source: LoggedSource, logged: Array) -> bool:
        row_count = logged.shape[1]
        is_same_file = name != STANDARD_INPUT_NAME and (
            name == source.name or fingerprints.shape[1] == source.row_count
        )
        is_significant = row_count >= _MIN_MATCH_ROW_COUNT or is_same_file
        return is_significant and bool((fingerprints[:, :row_count] == logged).all())

    def _is_edited_copy(self, name: str, fingerprints: Array, source: LoggedSource, logged: Array) -> bool:
        row_count, has_same_name = logged.shape[1], _has_file_name(source, name)
        if has_same_name and source is self._latest_source and not source.is_finished:
            return True
        if has_same_name and _are_improbably_equal(fingerprints[1, :row_count], logged[1]):
            return True  # The labels identify the rows, although the values are now written or read differently.
        digests, logged_digests = fingerprints[0], logged[0]
        has_distinct_rows = 2 * len(np.unique(logged_digests)) > row_count
        if row_count >= _MIN_MATCH_ROW_COUNT and has_distinct_rows:
            is_kept = np.isin(logged_digests, digests) if has_same_name else logged_digests == digests[:row_count]
            return bool(is_kept.mean() >= 0.5)
        # Rows with few distinct values are often equal by chance, so nearly all of them must be equal.
        return row_count >= 50 and bool((fingerprints[:, :row_count] == logged).all(axis=0).mean() >= 0.98)


def _are_improbably_equal(labels: Array, logged_labels: Array) -> bool:
    """Measure the evidence by the compressed size, because sorted or alternating labels are equal in any two files."""
    if not np.array_equal(labels, logged_labels):
        return False
    label_indices = np.unique(labels, return_inverse=True)[1].astype(np.uint8)
    return len(zlib.compress(label_indices[:_FIRST_SLICE_ROWS].tobytes())) >= _MIN_COMPRESSED_LABEL_BYTES


def _shares_half(first: set[int], second: set[int]) -> bool:
    return 2 * len(first & second) >= min(len(first), len(second))


def _has_file_name(source: LoggedSource, name: str) -> bool:
    return source.name == name and name != STANDARD_INPUT_NAME


def _read_logged_fingerprints(log: LogReader, source: LoggedSource) -> Iterator[Array]:
    """Yield the source's rows in slices of growing size, since most comparisons end within the first rows."""
    slice_size = _FIRST_SLICE_ROWS
    for span in filter(None, source.spans):
        for number in range(log.find_segment_number(span[0]), log.find_segment_number(span[-1]) + 1):
            events = log.read_segment(number).read_events(include_ids=False)
            start, stop = events.find_input_row(span.start), events.find_input_row(span.stop)
            while start < stop:
                yield compute_input_fingerprints(events.slice(start, min(start + slice_size, stop)))
                start, slice_size = start + slice_size, min(8 * slice_size, 1 << 24)
