"""All that a writer needs to know about earlier segments, saved so that opening a run does not read them.

The index is a cache, computed from the log alone. A manifest names the segment that it covers, and its other files.
"""

import json
import re
import secrets
from collections.abc import Mapping
from logging import WARNING
from typing import Any

import numpy as np

from postprob.log.chain import CommitChain
from postprob.log.files import remove_cache_files
from postprob.log.hash_index import HashIndex
from postprob.log.index_files import create_index_damage_error, read_index_file, write_index_file
from postprob.log.label_table import LabelTable
from postprob.log.layout import INDEX_DIRECTORY
from postprob.log.reader import LogReader
from postprob.log.segments import Segment
from postprob.metrics import Tally
from postprob.runtime.index.delayed_labels import DelayedLabelQueue
from postprob.runtime.index.digests import compute_digests, compute_input_fingerprints
from postprob.runtime.index.provenance import SIGNATURE_ROW_COUNT, Provenance
from postprob.runtime.index.row_windows import WINDOW_SIZES, sample_window_hashes
from postprob.runtime.index.score_cache import ScoreCache
from postprob.schema.changes import SourceMark, SourceStart
from postprob.schema.diagnostics import log_diagnostic
from postprob.schema.errors import DamageError
from postprob.schema.events import INPUT, EventBatch
from postprob.schema.prefetch import map_with_prefetch
from postprob_primitives.hashing import hash_strings
from postprob_primitives.jit import Array

_MANIFEST_NAME_REGEX = re.compile(r"manifest-v1-(?P<segment>\d{12})-[0-9a-f]{64}\.json")
_MAX_UNSAVED_ENTRIES = 1 << 21
_ID_HASH_MASK = np.uint64((1 << 64) - (1 << 17))
"""With 47 bits an id takes about 4 bytes. Among 100 million, one new id in a million is checked against the log."""
_KEY_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)


class RunIndex:
    """One thread at a time may add segments and save. Others may look up ids, windows and labels meanwhile."""

    def __init__(self, chain: CommitChain, saved: Mapping[str, Any] | None = None) -> None:
        saved, storage = saved or {}, chain.storage
        self.chain = chain
        self.segment_number: int = saved.get("segment", 0)
        """The last segment that the index covers."""
        self.input_count: int = saved.get("inputs", 0)
        self._key = np.uint64(saved.get("key", secrets.randbits(64)))
        self._ids = HashIndex(storage, "ids", saved.get("ids", ()))
        self._windows = HashIndex(storage, "windows", saved.get("windows", ()))
        self.last_row_digests = np.array(saved.get("last_rows", ()), np.uint64)
        """The digests of the latest rows that came from a source, fewer than the shortest window."""
        self.labels = LabelTable(storage, saved.get("labels"))
        self.provenance = Provenance(saved.get("provenance"))
        self.scores = ScoreCache(saved.get("scores", ()))
        self._delay_file: str | None = saved.get("delay_file")
        self._saved_delay = saved.get("delay")
        self._delayed_labels: DelayedLabelQueue | None = None
        self._stored_names: set[str] | None = None
        self.has_unsaved_changes = False

    @classmethod
    def load_latest(cls, log: LogReader) -> "RunIndex":
        """Load the newest valid index that `log` covers, or else return an empty one."""
        chain, names = log.chain, log.storage.list_names(INDEX_DIRECTORY)
        for match in filter(None, map(_MANIFEST_NAME_REGEX.fullmatch, reversed(names))):
            if int(match["segment"]) <= log.last_number:
                try:
                    return cls._load_manifest(chain, match.string, names)
                except DamageError as error:
                    log_diagnostic(WARNING, "rebuilding from the log", log.storage.name, "index", reason=error.problem)
        return cls(chain)

    @classmethod
    def _load_manifest(cls, chain: CommitChain, name: str, stored_names: list[str]) -> "RunIndex":
        saved = json.loads(bytes(read_index_file(chain.storage, name)))
        if saved["head"] != chain.read_hash(saved["segment"]):
            raise create_index_damage_error(chain.storage, name)
        index = cls(chain, saved)
        for missing_name in index._list_file_names().difference(stored_names):
            raise create_index_damage_error(chain.storage, missing_name)
        index._stored_names = set(stored_names)
        return index

    @property
    def id_count(self) -> int:
        return self._ids.entry_count

    @property
    def delayed_labels(self) -> DelayedLabelQueue:
        if self._delayed_labels is None:
            data = read_index_file(self.chain.storage, self._delay_file) if self._delay_file else b""
            self._delayed_labels = DelayedLabelQueue(self._saved_delay, data)
        return self._delayed_labels

    def find_id_segments(self, id_hashes: Array) -> tuple[Array, Array]:
        """Return pairs of an index into `id_hashes`, which have seed 0, and a segment that may hold that id."""
        return self._ids.find_segments(self._convert_id_hashes(id_hashes))

    def find_window_segments(self, window_hashes: Array) -> tuple[Array, Array]:
        return self._windows.find_segments(self._apply_key(window_hashes))

    def add_missing_segments(self, last_number: int) -> None:
        """Read and add the segments up to `last_number` that the index lacks."""

        def read_segment_events(number: int) -> tuple[Segment, EventBatch]:
            segment = self.chain.read_segment(number)
            return segment, segment.read_events(() if segment.first_receipt_base else None)

        for segment, events in map_with_prefetch(read_segment_events, range(self.segment_number + 1, last_number + 1)):
            self.add_segment(segment, events)

    def add_segment(self, segment: Segment, events: EventBatch, tally: Tally | None = None) -> None:
        """Add the next segment, whose `events` the caller has. `tally` scores its inputs by their own labels."""
        assert segment.number == self.segment_number + 1
        stop_t = self.input_count + events.input_count
        relabelled_t = self.labels.record_events(events, include_inputs=events.ids is not None)
        self.delayed_labels.apply_logged_events(events)
        if events.ids is not None:
            id_hashes = hash_strings(events.ids, 0)[events.kind == INPUT]
            self._ids.add_hashes(self._convert_id_hashes(id_hashes[id_hashes == id_hashes]), segment.number)
        for change in events.changes:
            if isinstance(change, SourceMark):
                self.provenance.add_mark(change)
        if events.input_count:
            if events.ids is None and not segment.first_receipt_base:
                self._add_source_rows(segment.number, events)
            self.scores.add_segment(segment.number, self.input_count, stop_t, tally)
        self.scores.invalidate_inputs(relabelled_t)
        self.input_count, self.segment_number, self.has_unsaved_changes = stop_t, segment.number, True
        if self._ids.unsaved_count + self._windows.unsaved_count > _MAX_UNSAVED_ENTRIES:
            self.save_files()

    def save_files(self) -> None:
        """Write the changed files and then a manifest, and remove the files that only earlier manifests need."""
        storage = self.chain.storage
        if self._stored_names is None:
            self._stored_names = set(storage.list_names(INDEX_DIRECTORY))
        delay_fields, held_labels = self.delayed_labels.encode_state()
        self._delay_file = write_index_file(storage, "delayed", "zst", held_labels) if held_labels else None
        manifest = {
            "segment": self.segment_number,
            "head": self.chain.read_hash(self.segment_number),
            "inputs": self.input_count,
            "key": int(self._key),
            "ids": self._ids.save_runs(),
            "windows": self._windows.save_runs(),
            "last_rows": self.last_row_digests.tolist(),
            "labels": self.labels.save_pages(),
            "provenance": self.provenance.encode_fields(),
            "scores": self.scores.encode_blocks(),
            "delay": delay_fields,
            "delay_file": self._delay_file,
        }
        name = write_index_file(
            storage, f"manifest-v1-{self.segment_number:012d}", "json", json.dumps(manifest).encode()
        )
        current_names = {name, *self._list_file_names()}
        obsolete_names, self._stored_names = self._stored_names - current_names, current_names
        self.has_unsaved_changes = False
        manifest_names = set(filter(_MANIFEST_NAME_REGEX.fullmatch, obsolete_names))
        remove_cache_files(storage, INDEX_DIRECTORY, manifest_names, obsolete_names - manifest_names)

    def estimate_stored_bytes(self) -> int:
        return self._ids.stored_bytes + self._windows.stored_bytes

    def _add_source_rows(self, segment_number: int, events: EventBatch) -> None:
        """Record what identifies the rows of a source that has no ids."""
        source_number = self.provenance.current_source
        if source_number is None:
            return
        starts_source = any(isinstance(change, SourceStart) for change in events.changes)
        if starts_source and not self.provenance.signatures[source_number]:
            head = events.slice(0, events.find_input_row(self.input_count + SIGNATURE_ROW_COUNT))
            self.provenance.signatures[source_number] = compute_input_fingerprints(head)[0].tobytes()
        if events.inputs.num_columns:
            self._windows.add_hashes(self._apply_key(sample_window_hashes(events.inputs)), segment_number)
            last_rows = events.inputs.slice(max(events.input_count - WINDOW_SIZES[0] + 1, 0))
            self.last_row_digests = compute_digests(last_rows, last_rows.num_rows)

    def _list_file_names(self) -> set[str]:
        names = {*self._ids.list_file_names(), *self._windows.list_file_names(), *self.labels.list_file_names()}
        return names | {self._delay_file} if self._delay_file else names

    def _convert_id_hashes(self, id_hashes: Array) -> Array:
        return self._apply_key(id_hashes.view(np.uint64)) & _ID_HASH_MASK

    def _apply_key(self, hashes: Array) -> Array:
        """Key the hashes, so that the files hold no hash that anyone could compute from an id alone."""
        return (hashes ^ self._key) * _KEY_MULTIPLIER


def verify_index_manifest(log: LogReader, name: str) -> None:
    """Raise `DamageError` if `name` is a manifest that belongs to another log or lacks a file."""
    match = _MANIFEST_NAME_REGEX.fullmatch(name)
    if match and int(match["segment"]) <= log.last_number:
        RunIndex._load_manifest(log.chain, name, log.storage.list_names(INDEX_DIRECTORY))
