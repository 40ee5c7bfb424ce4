"""Copy a log up to a point. The copy keeps the original's hashes, so earlier heads and receipts verify in both."""

from contextlib import suppress
from dataclasses import replace

import numpy as np

from postprob.log import format1, journal, layout, snapshots
from postprob.log.chain import CommitChain
from postprob.log.column_encoding import encode_columns
from postprob.log.committer import Committer, create_fenced_error
from postprob.log.files import read_verified_file
from postprob.log.reader import LogReader
from postprob.log.segments import Segment
from postprob.log.storage import Storage
from postprob.schema.changes import ForkChange, SourceEnd
from postprob.schema.errors import DamageError, InputError
from postprob.schema.events import encode_names
from postprob.schema.prefetch import map_with_prefetch
from postprob_primitives import buffers

_COPIED_DIRECTORIES = (
    layout.COMMIT_DIRECTORY,
    layout.DECISION_DIRECTORY,
    layout.INPUT_DIRECTORY,
    layout.FORMAT_1_DIRECTORY,
    layout.SNAPSHOT_DIRECTORY,
)


def copy_log(log: LogReader, stop_t: int, destination: Storage) -> None:
    """Copy the events before input `stop_t`. The header is written last, so an interrupted copy is not a run."""
    is_whole_log = stop_t == log.end_position.input_count
    last_number = log.last_number if is_whole_log else log.find_segment_number(stop_t) - 1
    partial_segment = log.unsealed_segment if is_whole_log else log.read_segment(last_number + 1)
    _prepare_destination(destination)
    for _ in map_with_prefetch(lambda number: _copy_segment(log, number, destination), range(1, last_number + 1)):
        pass
    _copy_snapshots(log, last_number, destination)
    committer = Committer(CommitChain(destination, log.chain.header_bytes), last_number)
    if partial_segment:
        _commit_first_events(committer, partial_segment, stop_t)
    committer.write_commit(changes=[ForkChange(stop_t, log.head)])
    if not destination.create_file(layout.HEADER_FILE, log.chain.header_bytes):
        raise create_fenced_error(destination)
    destination.remove_file(layout.FORK_MARKER_FILE)


def _prepare_destination(destination: Storage) -> None:
    """Mark an empty directory as an unfinished fork, or empty one that is already marked."""
    names = destination.list_names()
    if names and (layout.HEADER_FILE in names or layout.FORK_MARKER_FILE not in names):
        raise InputError(f"{destination.name} is not empty", "Give a new or empty directory for the fork.")
    destination.write_file(layout.FORK_MARKER_FILE, b"Repeat `postprob fork`, or delete this directory.\n")
    for directory in _COPIED_DIRECTORIES if names else ():
        for name in destination.list_names(directory):
            destination.remove_file(f"{directory}/{name}")


def _copy_segment(log: LogReader, number: int, destination: Storage) -> None:
    segment = log.read_segment(number)  # This verifies the segment's link to the one before it.
    if not log.chain.is_commit(number):
        destination.write_file(segment.name, read_verified_file(log.storage, segment.name))
        return
    for directory, file_hash in log.chain.read_commit(number).file_hashes.items():
        path = layout.format_data_path(directory, file_hash)
        destination.write_file(path, read_verified_file(log.storage, path))
    destination.write_file(segment.name, log.storage.read_file(segment.name))


def _copy_snapshots(log: LogReader, last_number: int, destination: Storage) -> None:
    for name in snapshots.list_manifests(log.storage):
        if name.segment <= last_number:
            with suppress(DamageError):  # A snapshot is a cache, which a live writer may remove at any time.
                for file_name in (*snapshots.read_log_manifest(log.chain, name.file_name).files, name.file_name):
                    data = snapshots.read_snapshot_file(log.storage, file_name)
                    destination.write_file(f"{layout.SNAPSHOT_DIRECTORY}/{file_name}", data)


def _commit_first_events(committer: Committer, segment: Segment, stop_t: int) -> None:
    """Commit the events of `segment` that precede input `stop_t`."""
    events, start = segment.read_events(), committer.position
    events = events.slice(0, events.find_input_row(stop_t))
    if not len(events):
        return
    if segment.first_receipt_base and not isinstance(segment, format1.Format1Segment):
        columns, patterns = journal.convert_entries(segment.read_journal_entries()[: len(events)], start)
        committer.write_commit(columns, patterns, first_receipt_base=segment.first_receipt_base)
        return
    pattern_indices = {pattern: index for index, pattern in enumerate(start.patterns)}
    encode_names(events.labels, pattern_indices, events.learning_mask)
    decisions, input_count = segment.read_decisions(), events.input_count
    decisions = replace(
        decisions,
        patterns=tuple(pattern_indices),
        posterior=decisions.posterior[:input_count, : len(pattern_indices)],
        action=decisions.action[:input_count],
    )
    logged_at = buffers.to_numpy(segment.read_columns("logged_at")["logged_at"], np.int64)[: len(events)]
    changes = [change for change in events.changes if not isinstance(change, SourceEnd)]
    committer.write_commit(encode_columns(events, decisions, logged_at), decisions.patterns, changes)
