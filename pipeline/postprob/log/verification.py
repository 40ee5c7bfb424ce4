"""Check that each segment's files have their hashes, and agree with its commit and with its receipts."""

import re
from collections.abc import Iterator

import pyarrow as pa

from postprob.log.files import create_damage_error
from postprob.log.layout import COMMIT_DIRECTORY, format_commit_path
from postprob.log.position import NO_EVENTS, LogPosition
from postprob.log.reader import LogReader
from postprob.log.segments import Segment, count_events
from postprob.log.storage import Storage
from postprob.schema.names import decode_dictionary
from postprob.schema.prefetch import map_with_prefetch

_COMMIT_NAME_REGEX = re.compile(r"(?P<number>\d{12})\.txt")


def find_last_commit_number(storage: Storage) -> int:
    """List the commits, which finds one that follows a missing commit. Return 0 if there is none."""
    matches = filter(None, map(_COMMIT_NAME_REGEX.fullmatch, storage.list_names(COMMIT_DIRECTORY)))
    return max((int(match["number"]) for match in matches), default=0)


def verify_segments(log: LogReader, listed_number: int) -> Iterator[tuple[Segment, list[str], LogPosition]]:
    """Yield each segment with its receipts and the position after it. `listed_number` is a commit that must exist."""
    if listed_number > log.last_number:
        raise create_damage_error(log.storage, format_commit_path(log.last_number + 1), "is missing")
    position = log.start_position
    for segment, has_stated_size in map_with_prefetch(_load_data_files, log.read_segments()):
        try:
            entries = segment.read_journal_entries()
        except (ValueError, KeyError, TypeError, AttributeError):
            raise create_damage_error(log.storage, segment.name, "has records that are not journal entries") from None
        is_sealed = segment.number <= log.last_number
        if entries and is_sealed and not _matches_entries(log, segment, entries, position):
            raise create_damage_error(log.storage, segment.name, "has rows that are not its records")
        position = segment.advance_position(position)
        has_totals = is_sealed and log.chain.is_commit(segment.number)
        if has_totals and (not has_stated_size or position != log.read_position(segment.number)):
            raise create_damage_error(log.storage, segment.name, "has totals that are not those of its files")
        yield segment, segment.compute_receipts(entries), position


def _load_data_files(segment: Segment) -> tuple[Segment, bool]:
    """Reading a file verifies its hash. Return whether the files have the events and bytes that the segment states."""
    data_bytes = sum(file.data.size for file in {segment.decision_file, segment.input_file} if file)
    event_counts = count_events(segment.read_columns("event")["event"]) if segment.decision_file else NO_EVENTS
    return segment, (data_bytes, event_counts) == (segment.data_bytes, segment.event_counts)


def _matches_entries(log: LogReader, segment: Segment, entries: list[str], start: LogPosition) -> bool:
    """Return whether a sealed journal's rows are those that its receipts cover, and follow what those chain from."""
    base_hash = start.hash
    if log.chain.is_commit(start.number) and log.chain.read_commit(start.number).journal == "adopting":
        base_hash = log.chain.read_hash(start.number - 1)
    try:
        expected = segment.rebuild_from_entries(entries, start)
    except (ValueError, KeyError, TypeError, pa.ArrowException):
        return False
    names = sorted(expected.column_names)
    expected_metadata = (base_hash, names, expected.patterns)
    if (
        segment.changes
        or (segment.first_receipt_base, sorted(segment.column_names), segment.patterns) != expected_metadata
    ):
        return False
    expected_columns, columns = expected.read_columns(*names), segment.read_columns(*names)
    return all(
        _has_same_values(decode_dictionary(expected_columns[name]), decode_dictionary(columns[name])) for name in names
    )


def _has_same_values(expected: pa.Array, actual: pa.Array) -> bool:
    """`equals` treats NaN as different from itself, so unequal arrays are compared again as text."""
    return bool(expected.equals(actual) or repr(expected.to_pylist()) == repr(actual.to_pylist()))
