"""Turn sources and single calls into events. It assigns each input its `t`, and so owns the run's input count.

The ingestor runs ahead of the actors and the log. `OpenRun` replaces it if a write is interrupted.
"""

import copy
from collections import OrderedDict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa

from postprob.engines.pipeline import ActorPipeline
from postprob.model.configuration import create_columns_change
from postprob.runtime.decision import Decision
from postprob.runtime.index.delayed_labels import DelayedLabelQueue
from postprob.runtime.index.digests import compute_digests
from postprob.runtime.ingest import deduplication
from postprob.runtime.ingest.deduplication import IdMatches, classify_labels, match_ids
from postprob.runtime.ingest.id_index import IdIndex, read_logged_digests
from postprob.runtime.ingest.overlap import OverlapDetector
from postprob.runtime.ingest.patterns import PatternRegistry
from postprob.runtime.ingest.rejection import RejectedRow
from postprob.runtime.ingest.row_converter import Row, RowConverter
from postprob.runtime.ingest.row_event import RowEvent
from postprob.runtime.ingest.source_cursor import SourceCursor
from postprob.runtime.ingest.source_matching import SourceMatcher
from postprob.runtime.ingest.statistics import IngestStatistics
from postprob.runtime.input_lookup import read_logged_input
from postprob.runtime.run_log import RunLog
from postprob.schema.changes import Change, ColumnsChange, JsonObject, ReadOptionsChange, SingleCallsStart
from postprob.schema.columns import Column
from postprob.schema.errors import InputError
from postprob.schema.events import CORRECTION, INPUT, LABEL, EventBatch, create_change_batch, encode_names
from postprob.schema.names import canonicalize_id
from postprob.schema.python_values import build_record_batch
from postprob.sources import Chunk, ReadRequest, Source, collect_notices, convert_row
from postprob.sources.chunk import convert_chunk_to_events
from postprob_primitives import buffers
from postprob_primitives.jit import Array

_MAX_RECENT_INPUTS = 4096
"""The number of single inputs with ids that stay in memory, to answer a repeated id without reading the log."""


@dataclass(frozen=True)
class IngestorState:
    """What a copy of a run needs if there is no log to read it from."""

    input_count: int
    id_index: IdIndex
    delayed_labels: DelayedLabelQueue


class Ingestor:
    def __init__(self, pipeline: ActorPipeline, log: RunLog, state: IngestorState | None = None) -> None:
        """`pipeline` must be at the end of `log`, or in the state that was exported with `state`."""
        configuration, run_index = pipeline.configuration, log.seal_and_index()
        self._model, self._log = configuration.model, log
        self._has_delay = bool(self._model.delay or self._model.known_at)
        self._required_columns = configuration.planner.required_columns
        self._declaration_count = sum(isinstance(change, ColumnsChange) for change in configuration.changes)
        self._columns = dict(configuration.columns)
        """The declared columns or, before the first input, those that the model implies."""
        self._source_count = len(run_index.provenance.signatures) if run_index else 0
        self._is_in_source = run_index is not None and run_index.provenance.current_source is not None
        """Whether the log would attribute the next input to a source."""
        self.read_options = log.writer.position.configuration.read_options if log.writer else {}
        """The read options that the run remembers."""
        self._row_converter = RowConverter(configuration, self.read_options)
        self._accepts_single_calls = False
        """Whether a single input with known keys needs no change logged before it."""
        self._recent_inputs: OrderedDict[int, RowEvent] = OrderedDict()
        state = state or IngestorState(
            input_count=run_index.input_count if run_index else 0,
            id_index=IdIndex(log),
            delayed_labels=copy.deepcopy(run_index.delayed_labels) if run_index else DelayedLabelQueue(),
        )
        self.input_count, self.id_index, self._delayed_labels = state.input_count, state.id_index, state.delayed_labels
        self.patterns = PatternRegistry([*pipeline.patterns, *self.delayed_patterns], configuration.allowed_patterns)

    def export_state(self) -> IngestorState:
        return IngestorState(self.input_count, self.id_index, self._delayed_labels)

    @property
    def delayed_patterns(self) -> list[str]:
        """The patterns of labels that were held back, which the actors may not know yet."""
        return list(self._delayed_labels.label_indices)

    # Sources.

    def read_inputs(
        self,
        sources: Sequence[Source],
        file_options: Mapping[str, Any],
        skip_logged_rows: bool,
        statistics: IngestStatistics,
    ) -> Iterator[EventBatch]:
        """Yield the events of `sources`. Rows with known ids are skipped even without `skip_logged_rows`."""
        self._accepts_single_calls = False
        read_options = {**self.read_options, **file_options}
        run_index = self._log.seal_and_index() if skip_logged_rows and not self._model.id else None
        reader, matcher = self._log.open_reader() if run_index else None, None
        if run_index and reader:
            matcher = SourceMatcher(reader, run_index.provenance.list_sources(self.input_count))
        are_files = all(source.size_bytes or "://" in source.name for source in sources)
        overlap_detector = OverlapDetector(run_index, compare_sources=are_files and len(sources) > 1)
        for source_index, source in enumerate(sources):
            cursor = SourceCursor(source.name, self._source_count, matcher)
            for chunk in self._read_chunks(source, self._create_read_request(read_options)):
                statistics.progress = (source_index + (chunk.progress or 0)) / len(sources)
                if source_index == 0 and cursor.row_count == 0:
                    statistics.notices += collect_notices(chunk)
                if cursor.row_count == 0 and chunk.labels is None:
                    statistics.notices.append(f'{source.name} has no column "{self._model.label}", so no labels.')
                remaining = cursor.skip_logged_rows(chunk)
                statistics.skipped_counts["repeated"] += chunk.row_count - remaining.row_count
                if not remaining.row_count:
                    continue
                if not self._model.id:
                    offset = cursor.row_count - remaining.row_count
                    overlap_detector.check_chunk(source.name, remaining, offset, cursor.source_number is None)
                yield from self._ingest_chunk(cursor, remaining, read_options, statistics)
            if end_mark := cursor.create_end_mark(self.input_count):
                yield create_change_batch([end_mark])

    def read_labels(
        self, sources: Sequence[Source], request: ReadRequest, allow_correction: bool, statistics: IngestStatistics
    ) -> Iterator[EventBatch]:
        """Yield a label or correction event for each row of `sources` that changes the label of its id."""
        for source in sources:
            chunk_offset = 0
            for chunk in self._read_chunks(source, request):
                rejected = self.patterns.register_labels(chunk.labels)
                accepted = chunk.slice(0, rejected.row_index) if rejected else chunk
                yield from self._create_label_batch(accepted, statistics, allow_correction)
                if rejected:
                    raise rejected.create_error(source.name, chunk_offset)
                chunk_offset += chunk.row_count

    def record_matrix(self, row_count: int) -> None:
        """Count inputs that went to the actors as a matrix, without events."""
        self.input_count += row_count

    def _read_chunks(self, source: Source, request: ReadRequest) -> Iterator[Chunk]:
        """Yield the source's chunks, with each label in the run's own spelling."""
        earlier_labels = self.patterns.list_labels()
        for chunk in source.read_chunks(request):
            labels = chunk.labels and self.patterns.respell_labels(chunk.labels, earlier_labels)
            yield chunk if labels is chunk.labels else replace(chunk, labels=labels)

    def _create_read_request(self, file_options: Mapping[str, Any]) -> ReadRequest:
        model, is_first_source = self._model, not self._declaration_count
        named_columns = (*model.audit, *model.columns) if is_first_source else ()
        return ReadRequest(
            label=model.label,
            require_label=is_first_source and not model.id,
            id=model.id,
            time=model.time,
            known_at=model.known_at,
            ignore=tuple(model.ignore),
            check_ignored=is_first_source,
            columns=dict(self._columns),
            required=(*self._required_columns, *named_columns),
            **file_options,
        )

    def _ingest_chunk(
        self, cursor: SourceCursor, chunk: Chunk, read_options: JsonObject, statistics: IngestStatistics
    ) -> Iterator[EventBatch]:
        """Yield the chunk's events up to its first rejected row, and then raise that row's error."""
        matches = None if chunk.ids is None else match_ids(chunk.ids, chunk.inputs, self.id_index, self._load_digests)
        rejected = self._find_rejected_row(chunk, matches)
        accepted = chunk.slice(0, rejected.row_index) if rejected else chunk
        is_last_chunk = chunk.progress == 1 and not rejected
        if matches:
            # A row with a known id is not a new input, but it may supply that input's label.
            rows = slice(accepted.row_count)
            is_new = matches.is_new[rows]
            statistics.skipped_counts["repeated"] += accepted.row_count - int(is_new.sum())
            yield from self._create_label_batch(accepted.filter(matches.is_logged[rows]), statistics)
            yield from self._create_input_batch(
                cursor, accepted.filter(is_new), is_last_chunk, read_options, matches.digests[rows][is_new]
            )
            yield from self._create_label_batch(accepted.filter(matches.is_repeated_in_batch[rows]), statistics)
            del statistics.skipped_counts["same label"]  # Those rows are already counted as repeated.
        else:
            yield from self._create_input_batch(cursor, accepted, is_last_chunk, read_options, None)
        if rejected:
            raise rejected.create_error(cursor.name, cursor.row_count - chunk.row_count)

    def _find_rejected_row(self, chunk: Chunk, matches: IdMatches | None) -> RejectedRow | None:
        rejected_rows = [matches.conflict if matches else None, self.patterns.register_labels(chunk.labels)]
        if chunk.time is not None:
            new_rows = np.flatnonzero(matches.is_new) if matches else np.arange(chunk.row_count)
            if (index := self._delayed_labels.find_first_out_of_order(chunk.time[new_rows])) is not None:
                problem = f'"{self._model.time}" is earlier than in the input before'
                remedy = "Sort the inputs by that column: otherwise one would learn from labels that came after it."
                rejected_rows.append(RejectedRow(int(new_rows[index]), problem, remedy))
        return min(filter(None, rejected_rows), default=None)

    def _create_input_batch(
        self, cursor: SourceCursor, chunk: Chunk, is_last_chunk: bool, read_options: JsonObject, digests: Array | None
    ) -> Iterator[EventBatch]:
        """Yield the chunk's inputs as one batch, unless it is empty."""
        if not chunk.row_count:
            return
        changes = self._declare_columns(chunk.columns)
        if read_options != self.read_options:
            self.read_options = read_options
            self._row_converter.request = ReadRequest(time=self._model.time, **read_options)
            changes.append(ReadOptionsChange(self.input_count, read_options))
        changes += cursor.create_marks(
            self.input_count, is_last_chunk, self._delayed_labels.clock if self._has_delay else None
        )
        self._source_count, self._is_in_source = max(self._source_count, (cursor.source_number or 0) + 1), True
        events = replace(convert_chunk_to_events(chunk, self.input_count), changes=changes)
        self.input_count += chunk.row_count
        if events.ids is not None:
            self.id_index.add_events(events, digests)
        if chunk.time is not None and chunk.known_at is not None:
            events = self._delayed_labels.interleave_labels(events, chunk.time, chunk.known_at)
        elif self._model.delay:
            events = self._delayed_labels.interleave_labels(events, events.t, events.t + self._model.delay + 1)
        yield events

    def _create_label_batch(
        self, chunk: Chunk, statistics: IngestStatistics, allow_correction: bool = False
    ) -> Iterator[EventBatch]:
        """Yield the chunk's new labels and corrections as one batch, if it has any, and count the other rows."""
        ids, labels, index = chunk.ids, chunk.labels, self.id_index
        if ids is None or labels is None or not chunk.row_count:
            return
        t = index.find_input_indices(ids)
        label_indices, current_labels = encode_names(labels, index.labels.label_indices), index.labels.get_labels(t)
        classes = classify_labels(t, label_indices, current_labels, allow_correction)
        is_new, is_correction = classes == deduplication.NEW_LABEL, classes == deduplication.CORRECTED_LABEL
        statistics.record_skipped_ids("unknown id", ids, np.flatnonzero(classes == deduplication.UNKNOWN_ID))
        statistics.skipped_counts["same label"] += int((classes == deduplication.DUPLICATE_LABEL).sum())
        statistics.record_skipped_ids("another label", ids, np.flatnonzero(classes == deduplication.CONFLICTING_LABEL))
        statistics.label_count += int(is_new.sum())
        statistics.correction_count += int(is_correction.sum())
        rows = np.flatnonzero(is_new | is_correction)
        if len(rows):
            kinds, indices = np.where(is_new[rows], LABEL, CORRECTION).astype(np.uint8), buffers.from_numpy(rows)
            awaits_label, no_inputs = np.zeros(len(rows), bool), pa.record_batch({})
            events = EventBatch(kinds, t[rows], labels.take(indices), awaits_label, no_inputs, ids.take(indices))
            index.add_events(events)
            yield events

    # Single calls. Only `start_single_calls` and `record_event` change the ingestor.

    def convert_input(self, row: Row) -> tuple[list[Any], dict[str, Column] | None]:
        """Return the row's cells and, if `start_single_calls` must come first, the columns to pass to it."""
        if self._accepts_single_calls and self._row_converter.has_only_known_keys(row, self._columns):
            return convert_row(row, self._columns, self._row_converter.request), None
        if not self._declaration_count:
            self._row_converter.check_first_row(row)
        cells, columns = self._row_converter.convert_with_new_columns(row, self._columns, self._declaration_count)
        if self._accepts_single_calls and len(columns) == len(self._columns):
            self._row_converter.remember_keys(row, columns)
            return cells, None
        return cells, columns

    def convert_query(self, row: Row) -> list[Any]:
        """Return the cells of the declared columns. A query declares no column."""
        if not self._declaration_count:
            self._row_converter.check_first_row(row)
        return self._row_converter.convert_declared_columns(row, self._columns)

    def start_single_calls(self, row: Row, columns: dict[str, Column]) -> list[Change]:
        """Return the changes to log before `row`, which has these columns."""
        changes = self._declare_columns(columns)
        if self._is_in_source:
            self._is_in_source = False
            changes.append(SingleCallsStart(self.input_count))
        self._row_converter.remember_keys(row, columns)
        self._accepts_single_calls = True
        return changes

    def find_repeated_decision(self, row: Row, input_id: str, t: int) -> Decision:
        """Return the decision on input `t`, whose id `row` repeats. Raise `InputError` if their values differ."""
        if recent := self._recent_inputs.get(t):
            decision = recent.decision
        else:
            reader = self._log.open_reader()
            decision = read_logged_input(reader, t).decision if reader else None
        if decision is None:
            raise InputError(f'the id "{input_id}" has come before', deduplication.UNIQUE_ID_REMEDY)
        cells, columns = self._row_converter.convert_with_new_columns(row, self._columns, self._declaration_count)
        ids, inputs = buffers.from_strings([input_id]), build_record_batch([cells], columns)
        if conflict := match_ids(ids, inputs, self.id_index, self._load_digests).conflict:
            raise InputError(conflict.problem, conflict.remedy)
        return decision

    def create_label_event(self, target: object, label: str | None, allow_correction: bool) -> RowEvent | None:
        """Return the event that gives `label` to `target`, an id or a `Decision`, or None if it changes nothing."""
        table, (t, input_id) = self.id_index.labels, self._resolve_label_target(target)
        current_label = table.get_label(t)
        labels = np.array([-1 if label is None else table.encode_label(label), current_label], np.int32)
        label_class = classify_labels(np.array([t]), labels[:1], labels[1:], allow_correction).item()
        if label is None or label_class == deduplication.DUPLICATE_LABEL:
            return None
        if label_class == deduplication.CONFLICTING_LABEL:
            subject = f"input {t}" if input_id is None else f'the id "{input_id}"'
            previous_label = list(table.label_indices)[current_label]
            problem = f'{subject} already has the label "{previous_label}", not "{label}"'
            raise InputError(problem, "To correct it, pass correct=True.")
        self.patterns.register_label(label)
        return RowEvent(LABEL if label_class == deduplication.NEW_LABEL else CORRECTION, t, input_id, label)

    def record_event(self, event: RowEvent) -> None:
        is_input = event.kind == INPUT
        self.input_count += is_input
        if event.id is not None or not is_input:
            self.id_index.add_event(event.t, event.id if is_input else None, event.label)
        if is_input and event.id is not None:
            self._recent_inputs[event.t] = event
            if len(self._recent_inputs) > _MAX_RECENT_INPUTS:
                self._recent_inputs.popitem(last=False)

    def _resolve_label_target(self, target: object) -> tuple[int, str | None]:
        input_id, t = (target.id, target.t) if isinstance(target, Decision) else (canonicalize_id(target), None)
        remedy = "Give an id that `decide` was given, or a Decision that it returned."
        if input_id is not None and (t := self.id_index.find_input_index(input_id)) is None:
            raise InputError(f'no input has the id "{input_id}"', remedy)
        if t is None or not 0 <= t < self.input_count:
            raise InputError("the label is for no input of this run", remedy)
        return t, input_id

    # Both.

    def _declare_columns(self, columns: dict[str, Column]) -> list[Change]:
        """Return the change that declares those of `columns` that are new, if there are any."""
        declared = self._columns if self._declaration_count else None
        new_columns = {name: column for name, column in columns.items() if name not in (declared or {})}
        if self._declaration_count and not new_columns:
            return []
        change = create_columns_change(self._model, new_columns, declared, self.input_count)
        self._columns = (declared or {}) | new_columns
        self._declaration_count += 1
        return [change]

    def _load_digests(self, t: Array) -> Array:
        """Return the digests of earlier inputs. Missing ones are computed from the recent inputs, or from the log."""
        digests = self.id_index.get_recent_digests(t)
        if recent_t := sorted(self._recent_inputs.keys() & t[digests == 0].tolist()):
            # A recent input lacks the cells of the columns that were declared after it.
            rows = [[*(self._recent_inputs[key].cells or ()), *[None] * len(self._columns)] for key in recent_t]
            recent_digests = compute_digests(build_record_batch(rows, self._columns), len(rows))
            self.id_index.set_digests(np.array(recent_t), recent_digests)
            digests = self.id_index.get_recent_digests(t)
        if not digests.all() and (reader := self._log.open_reader()):
            digests[digests == 0] = read_logged_digests(reader, t[digests == 0])
        return digests
