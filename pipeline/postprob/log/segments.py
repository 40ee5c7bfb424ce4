"""A segment: the changes, events and decisions of one commit, whose data files are read on demand."""

import json
import secrets
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate
from typing import Any

import numpy as np
import pyarrow as pa

from postprob.log import journal
from postprob.log.column_encoding import INPUT_PREFIX, is_personal_column, widen_indices
from postprob.log.files import encode_ipc_file
from postprob.log.layout import DECISION_DIRECTORY, INPUT_DIRECTORY
from postprob.log.position import NO_EVENTS, EventCounts, LogPosition
from postprob.schema.changes import Change
from postprob.schema.events import EVENT_KINDS, INPUT, DecisionBatch, EventBatch, create_change_batch, encode_names
from postprob_primitives import buffers
from postprob_primitives.buffers import Array

METADATA_KEY = b"postprob"


class DataFile:
    """An Arrow IPC file with one record batch. `load` must verify the file's hash, and is called on first use."""

    def __init__(self, load: Callable[[], pa.Buffer]) -> None:
        self._load = load
        self._data: pa.Buffer | None = None
        self._schema: pa.Schema | None = None

    # These are not `cached_property`, whose lock in Python 3.11 would serialize the reads of all files.
    @property
    def data(self) -> pa.Buffer:
        if self._data is None:
            self._data = self._load()
        return self._data

    @property
    def schema(self) -> pa.Schema:
        if self._schema is None:
            self._schema = pa.ipc.open_file(self.data).schema
        return self._schema

    def read_metadata(self) -> dict[str, Any]:
        return dict(json.loads(self.schema.metadata[METADATA_KEY]))

    def read_columns(self, names: Sequence[str]) -> dict[str, pa.Array]:
        """Decompress the columns in `names`, omitting any that the file lacks."""
        requested_names = set(names)
        field_indices = [index for index, name in enumerate(self.schema.names) if name in requested_names]
        if not field_indices:
            return {}
        options = pa.ipc.IpcReadOptions(included_fields=field_indices, use_threads=False)
        batch = pa.ipc.open_file(self.data, options=options).get_batch(0)
        batch.validate(full=True)  # The hash proves that the bytes are unchanged, not that their writer is trusted.
        return dict(zip(batch.schema.names, batch.columns, strict=True))


def encode_data_files(columns: Mapping[str, pa.Array], patterns: Sequence[str]) -> dict[str, pa.Buffer]:
    """Encode the permanent and the personal columns as one file each, and return them by directory.

    The personal file has a random salt, so that its hash, which stays in the commit, reveals nothing about it.
    """
    personal = {name: column for name, column in columns.items() if is_personal_column(name)}
    permanent = {name: column for name, column in columns.items() if name not in personal}
    contents = {
        DECISION_DIRECTORY: (permanent, {"patterns": patterns}),
        INPUT_DIRECTORY: (personal, {"salt": secrets.token_hex(16)}),
    }
    return {
        directory: encode_ipc_file(pa.record_batch(file_columns, metadata={METADATA_KEY: json.dumps(metadata)}))
        for directory, (file_columns, metadata) in contents.items()
        if file_columns
    }


def count_events(event_column: pa.DictionaryArray) -> EventCounts:
    kinds = buffers.to_numpy(event_column.indices, np.uint8)
    if not kinds.any():
        return len(kinds), *NO_EVENTS[1:]
    return tuple(np.bincount(kinds, minlength=len(EVENT_KINDS)).tolist())


@dataclass(frozen=True)
class Segment:
    number: int
    name: str
    """The path of its commit, or of the journal."""
    hash: str
    previous_hash: str
    changes: list[Change]
    """They take effect before the first event."""
    patterns: tuple[str, ...]
    """The patterns that are known at the end of this segment."""
    event_counts: EventCounts
    data_bytes: int
    decision_file: DataFile | None = None
    input_file: DataFile | None = None
    first_receipt_base: str | None = None
    """If the events came through a journal, the hash that its first receipt chains from."""

    @property
    def has_label_events(self) -> bool:
        return sum(self.event_counts) > self.event_counts[INPUT]

    @property
    def column_names(self) -> list[str]:
        files = filter(None, (self.decision_file, self.input_file))
        return list(dict.fromkeys(name for file in files for name in file.schema.names))

    @cached_property
    def event_kinds(self) -> Array:
        """Each event's index into `EVENT_KINDS`."""
        if not self.has_label_events:
            return np.full(self.event_counts[INPUT], INPUT, np.uint8)
        return buffers.to_numpy(self.read_columns("event")["event"].indices, np.uint8)

    def advance_position(self, position: LogPosition) -> LogPosition:
        """Return the position after this segment, given the position before it."""
        return position.add_segment(self.hash, self.event_counts, self.data_bytes, self.changes, self.patterns)

    def read_columns(self, *names: str) -> dict[str, pa.Array]:
        """Decompress the columns in `names`, omitting any that the segment lacks."""
        personal_names = [name for name in names if is_personal_column(name)]
        permanent_names = [name for name in names if not is_personal_column(name)]
        columns: dict[str, pa.Array] = {}
        for file, file_names in ((self.decision_file, permanent_names), (self.input_file, personal_names)):
            if file and file_names:
                columns |= file.read_columns(file_names)
        return columns

    def read_events(self, input_names: Sequence[str] | None = None, include_ids: bool = True) -> EventBatch:
        """Decode the events, with the input columns in `input_names` or, if it is None, with all of them."""
        if not any(self.event_counts):
            return create_change_batch(self.changes)
        if input_names is None:
            stored_names = [name for name in self.column_names if name.startswith(INPUT_PREFIX)]
        else:
            stored_names = [INPUT_PREFIX + name for name in input_names]
        columns = self.read_columns("t", "label", "waits", "due", *stored_names, *(["id"] if include_ids else []))
        inputs = pa.record_batch(
            {name.removeprefix(INPUT_PREFIX): widen_indices(columns[name]) for name in stored_names if name in columns}
        )
        if inputs.num_columns and self.has_label_events:
            inputs = inputs.filter(buffers.from_numpy(self.event_kinds == INPUT))
        return EventBatch(
            kind=self.event_kinds,
            t=buffers.to_numpy(columns["t"], np.int64),
            labels=widen_indices(columns["label"]),
            awaits_label=buffers.to_mask(columns["waits"]),
            inputs=inputs,
            ids=columns.get("id"),
            due=columns.get("due"),
            changes=self.changes,
        )

    def read_decisions(self, actions: Sequence[str] = ()) -> DecisionBatch:
        """Decode the inputs' decisions. Actions are indexed as in `actions`, and any others follow those."""
        index_by_action = {action: index for index, action in enumerate(dict.fromkeys(actions))}
        if not self.event_counts[INPUT]:
            no_posteriors = np.empty((0, len(self.patterns)))
            return DecisionBatch(self.patterns, tuple(index_by_action), no_posteriors, np.empty(0, np.int32))
        columns = self.read_columns("decision", "posterior")
        input_rows = self.event_kinds == INPUT if self.has_label_events else slice(None)
        action_indices = encode_names(widen_indices(columns["decision"]), index_by_action)
        stored_posteriors = buffers.to_numpy(columns["posterior"].values, np.float64).reshape(len(action_indices), -1)
        posteriors = stored_posteriors[input_rows, : len(self.patterns)]
        return DecisionBatch(self.patterns, tuple(index_by_action), posteriors, action_indices[input_rows])

    def read_journal_entries(self) -> list[str]:
        """Return the journal entries that were sealed into this segment, if it came from a journal."""
        if self.first_receipt_base is None:
            return []
        return journal.restore_entries(self.read_columns("record", "personal_record", "posterior"))

    def compute_receipts(self, entries: Sequence[str]) -> list[str]:
        """Return the receipt of each of `entries`, which are this segment's first ones."""
        return list(accumulate(entries, self._chain_entry, initial=self.first_receipt_base or ""))[1:]

    def rebuild_from_entries(self, entries: Sequence[str], start: LogPosition) -> "Segment":
        """Build the segment that holds only `entries`, which are this segment's first ones. `start` precedes it."""
        assert self.first_receipt_base
        return build_journal_segment(entries, start, self.name, self.first_receipt_base)

    @staticmethod
    def _chain_entry(previous_receipt: str, entry: str) -> str:
        return journal.compute_receipt(previous_receipt, entry)


def build_journal_segment(entries: Sequence[str], start: LogPosition, name: str, first_receipt_base: str) -> Segment:
    """Present journal `entries` as the segment after `start`. Its hash is the last receipt."""
    columns, patterns = journal.convert_entries(entries, start)
    files = encode_data_files(columns, patterns)
    *_, last_receipt = accumulate(entries, journal.compute_receipt, initial=first_receipt_base)
    return Segment(
        number=start.number + 1,
        name=name,
        hash=last_receipt,
        previous_hash=start.hash,
        changes=[],
        patterns=patterns,
        event_counts=count_events(columns["event"]),
        data_bytes=0,
        decision_file=DataFile(lambda: files[DECISION_DIRECTORY]),
        input_file=DataFile(lambda: files[INPUT_DIRECTORY]),
        first_receipt_base=first_receipt_base,
    )
