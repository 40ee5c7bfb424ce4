"""The state machine of a run that is open for writing. `OpenRun.execute` is its only entry point.

    request -> Ingestor -> RowBuffer (single calls) or StreamWriter (sources) -> ActorPipeline -> LogWriter

                 a write starts                                close()
        READY ----------------------> DIRTY        any state -----------> CLOSED
              <----------------------
      the write completes, or the next request recovers from the log

Whatever can be rejected is rejected in READY, before anything changes. An exception in DIRTY, such as Ctrl-C,
leaves the state as it is, so no handler has to run for the next request to notice the interrupted write.
"""

import os
import threading
import time
from collections.abc import Iterable
from contextlib import ExitStack, closing
from enum import Enum, auto
from typing import Any

import numpy as np
import pyarrow as pa

from postprob.engines import Deployment
from postprob.engines.pipeline import PipelineState
from postprob.metrics import Tally
from postprob.model.arithmetic import Arithmetic
from postprob.model.configuration import create_rule_change
from postprob.model.schema import Model
from postprob.runtime import requests
from postprob.runtime.decision import Decision
from postprob.runtime.group_commit import GroupCommit
from postprob.runtime.ingest.ingestor import Ingestor, IngestorState
from postprob.runtime.ingest.row_converter import Row
from postprob.runtime.ingest.row_event import RowEvent
from postprob.runtime.ingest.statistics import IngestStatistics
from postprob.runtime.prediction import predict_batch, predict_tables
from postprob.runtime.requests import JournaledRequest, Request, Result
from postprob.runtime.row_buffer import RowBuffer
from postprob.runtime.run_log import RunLog
from postprob.runtime.stream_writer import StreamWriter
from postprob.runtime.summary import DecisionCollector, Summary, build_summary
from postprob.runtime.supervisor import PipelineSupervisor
from postprob.schema.errors import InputError, ModelError, StorageError
from postprob.schema.events import INPUT, EventBatch, create_change_batch
from postprob.schema.names import canonicalize_id, canonicalize_name
from postprob.sources.notices import find_spelling_variants


class RunState(Enum):
    READY = auto()
    """The ingestor has accepted exactly the events that are in the row buffer or have reached actors and log."""
    DIRTY = auto()
    """The ingestor or the actors may be ahead of the log."""
    CLOSED = auto()


READY, DIRTY, CLOSED = RunState  # A global is faster to read than an enum attribute.


class OpenRun:
    """Owns the ingestor, the actors and the log of one run, and keeps them consistent. It is thread-safe."""

    def __init__(
        self,
        arithmetic: Arithmetic,
        model: Model,
        log: RunLog,
        deployment: Deployment,
        snapshot_every: int | None = None,
        copied_state: tuple[PipelineState, IngestorState] | None = None,
    ) -> None:
        """Start the actors, and bring them to the end of `log` or to `copied_state`. `close` also closes `log`."""
        self.arithmetic, self.model, self.log = arithmetic, model, log
        self._state = READY
        self._lock = threading.Lock()
        self._process_id = os.getpid()
        self._deployment = deployment
        self._group_commit = GroupCommit()
        self._rule_change_notices: list[str] = []
        with ExitStack() as resources:
            resources.enter_context(closing(log))
            self._supervisor = PipelineSupervisor(arithmetic, model, log, deployment, snapshot_every)
            resources.enter_context(closing(self._supervisor))
            if copied_state:
                self._supervisor.pipeline.restore_state(copied_state[0])
            self._ingestor = Ingestor(self._supervisor.pipeline, log, copied_state[1] if copied_state else None)
            self._buffer = RowBuffer(self._supervisor, log)
            self._resources = resources.pop_all()

    @property
    def input_count(self) -> int:
        return self._ingestor.input_count

    @property
    def patterns(self) -> tuple[str, ...]:
        return self._supervisor.pipeline.patterns

    @property
    def characteristic_count(self) -> int:
        return len(self._supervisor.pipeline.plan.characteristics)

    @property
    def has_declared_columns(self) -> bool:
        return self._supervisor.pipeline.configuration.has_declared_columns

    @property
    def matrix_columns(self) -> list[str] | None:
        """The declared columns, if a matrix of numbers can stand for a table: no column needs conversion or a role."""
        pipeline, model = self._supervisor.pipeline, self.model
        if not pipeline.row_layout or pipeline.row_layout.category_indices or model.id or model.delay or model.time:
            return None
        return list(pipeline.configuration.columns)

    def execute(self, request: Request[Result]) -> Result:
        """Carry out `request`. With a log, return only once the events that it added or read are durable."""
        if os.getpid() != self._process_id:
            self._detach_from_parent()
        with self._lock:
            if self._state is not READY:
                self._recover_from_log()
            result: Result = self._dispatch_request(request)
            if self.log.writer is None or not isinstance(request, JournaledRequest):
                return result
            last_event = self._buffer.get_last_event()
        self._group_commit.wait_for_commit(self._commit_buffer)
        if last_event and not last_event.is_journaled:
            problem = "the event was not logged: a call in another thread was interrupted, or closed the recognizer"
            raise StorageError(problem, "Repeat the call.")
        return result

    def close(self) -> None:
        """Seal the journal and release the run. After an interrupted write or a takeover, the next writer seals it."""
        if os.getpid() != self._process_id:  # The run and the actors' threads belong to the parent.
            return
        with self._lock, self._resources:
            was_ready, self._state = self._state is READY, CLOSED
            if was_ready and self.log.writer and not self.log.writer.is_fenced:
                self.log.save_index()
                self._supervisor.save_closing_snapshot()

    def _dispatch_request(self, request: Request[Any]) -> Any:
        match request:
            case requests.PredictRow():
                return self._predict_row(request.row)
            case requests.LearnRow():
                return self._learn_row(request.row, request.label)
            case requests.DecideRow():
                return self._decide_row(request.row, request.id)
            case requests.LabelInput():
                return self._label_input(request.target, request.label, request.allow_correction)
        self._flush_buffer()  # The other requests bypass the buffer, and must follow the events in it.
        supervisor = self._supervisor
        match request:
            case requests.PredictBatch(inputs):
                return predict_batch(supervisor.pipeline, inputs)
            case requests.LearnMatrix():
                return self._learn_matrix(request)
            case requests.PredictTable(sources, options):
                return supervisor.call_with_recovery(
                    lambda pipeline: pa.concat_tables(
                        predict_tables(pipeline, sources, {**self._ingestor.read_options, **options})
                    )
                )
            case requests.IngestSources():
                return self._ingest_sources(request)
            case requests.IngestLabels():
                return self._ingest_labels(request)
            case requests.ChangeRule():
                return self._change_rule(request)
            case requests.SaveSnapshot():
                return supervisor.save_snapshot()
            case requests.ExportState():
                return supervisor.pipeline.export_state(), self._ingestor.export_state()
        raise TypeError(f"unknown request type {type(request).__name__}")

    # Single calls: each adds at most one event to the row buffer.

    def _decide_row(self, row: Row, id: object) -> Decision:
        """Return the input's `Decision`. With a log it is filled in by `_commit_buffer`, before `execute` returns."""
        id = row.get(self.model.id) if id is None else id
        input_id = None if id is None else canonicalize_id(id)
        if input_id is not None and (t := self._ingestor.id_index.find_input_index(input_id)) is not None:
            self._flush_buffer()
            return self._ingestor.find_repeated_decision(row, input_id, t)
        cells, t = self._admit_row(row), self._ingestor.input_count
        decision = Decision(None, {}, t, input_id)
        self._append_event(RowEvent(INPUT, t, input_id, None, True, cells, decision))
        return decision

    def _learn_row(self, row: Row, label: object) -> None:
        pattern = canonicalize_name(label)
        if pattern is not None:
            pattern = self._ingestor.patterns.respell_label(pattern)
            self._ingestor.patterns.register_label(pattern)
        if self.model.id and row.get(self.model.id) is not None:
            self._label_input(self._decide_row(row, None), label, allow_correction=False)
            return
        cells = self._admit_row(row)
        decision = Decision(None, {}) if self.log.writer else None
        self._append_event(RowEvent(INPUT, self._ingestor.input_count, None, pattern, False, cells, decision))

    def _label_input(self, target: object, label: object, allow_correction: bool) -> None:
        pattern = canonicalize_name(label)
        pattern = pattern and self._ingestor.patterns.respell_label(pattern)
        if event := self._ingestor.create_label_event(target, pattern, allow_correction):
            self._append_event(event)

    def _predict_row(self, row: Row) -> Decision:
        """Decide on `row` as the last row of the buffer's batch, which saves a pass through the actors."""
        cells, decision = self._ingestor.convert_query(row), Decision(None, {})
        self._state = DIRTY if self._buffer.events else READY
        self._buffer.flush_events(cells, decision)
        self._state = READY
        return decision

    def _admit_row(self, row: Row) -> list[Any]:
        """Return the row's cells. First commit any change that must precede it, such as a new column or the header."""
        cells, columns = self._ingestor.convert_input(row)
        if columns is not None:
            self._flush_buffer()
            self._state = DIRTY
            if changes := self._ingestor.start_single_calls(row, columns):
                self._append_batches([create_change_batch(changes)])
            self._state = READY
        return cells

    def _append_event(self, event: RowEvent) -> None:
        self._state = DIRTY
        try:
            self._buffer.append_event(event)
        except ModelError:
            if not self._supervisor.pipeline.is_inconsistent:  # A plug-in failed before any actor changed.
                self._state = READY
            raise
        self._ingestor.record_event(event)
        self._state = READY

    def _flush_buffer(self) -> None:
        if self._buffer.events:
            self._state = DIRTY
            self._buffer.flush_events()
            self._state = READY

    def _commit_buffer(self) -> None:
        """Decide the buffered events of all threads and sync the journal. Other threads may run during the sync."""
        writer = self.log.writer
        assert writer
        with self._lock:
            if self._state is READY:
                self._flush_buffer()
            record_count = writer.record_count
        try:
            writer.sync_records(record_count)
        except BaseException:
            with self._lock:
                self._state = CLOSED if self._state is CLOSED else DIRTY
            raise

    # Sources and matrices: whole batches of events.

    def _ingest_sources(self, request: requests.IngestSources) -> Summary:
        start_time, start_count = time.perf_counter(), self.input_count
        statistics = IngestStatistics(notices=list(self._rule_change_notices) if request.resume else [])
        collector = DecisionCollector(statistics, request.keep_decisions, request.watcher)
        skip_logged_rows = request.resume and start_count > 0
        batches = self._ingestor.read_inputs(request.sources, request.file_options, skip_logged_rows, statistics)
        self._append_batches(batches, collector, any(source.is_stream for source in request.sources))
        self.log.open_writer(self._supervisor.pipeline)  # Even an empty source leaves a valid run.
        self.log.seal_and_index()
        statistics.input_count = self.input_count - start_count
        statistics.notices += find_spelling_variants("patterns", self.patterns)
        tally = collector.tally
        if request.resume and (start_count or statistics.label_count):
            tally = self.log.compute_tally() or tally
        return build_summary(self._supervisor, self.log, statistics, tally, start_time, collector.build_table())

    def _ingest_labels(self, request: requests.IngestLabels) -> Summary:
        start_time, statistics = time.perf_counter(), IngestStatistics()
        if not self._ingestor.id_index.has_ids:
            problem = f"the inputs of {self.log.name} have no ids"
            raise InputError(problem, "Labels are matched to inputs by id: run with --id COLUMN.")
        self._append_batches(
            self._ingestor.read_labels(request.sources, request.read_request, request.allow_correction, statistics)
        )
        return build_summary(self._supervisor, self.log, statistics, self.log.compute_tally() or Tally(), start_time)

    def _learn_matrix(self, request: requests.LearnMatrix) -> None:
        pipeline = self._supervisor.pipeline
        pattern_indices = np.array([pipeline.pattern_indices[pattern] for pattern in request.patterns], np.int32)
        self._state = DIRTY
        pipeline.process_matrix(request.matrix, request.row_order, pattern_indices[request.labels[request.row_order]])
        self._ingestor.record_matrix(len(request.row_order))
        self._state = READY

    def _change_rule(self, request: requests.ChangeRule) -> None:
        if request.decision.model_dump() != self._supervisor.pipeline.configuration.decision.model_dump():
            patterns = [*self.patterns, *self._ingestor.delayed_patterns]
            change = create_rule_change(request.decision, patterns, request.reason, self.input_count)
            self._append_batches([create_change_batch([change])])
            self._ingestor.patterns.allowed = self._supervisor.pipeline.configuration.allowed_patterns
            self._rule_change_notices.append(f"The decision rule was changed. Reason: {request.reason}")

    def _append_batches(
        self, batches: Iterable[EventBatch], collector: DecisionCollector | None = None, prefer_journal: bool = False
    ) -> None:
        """Decide and log `batches`. If the iterator raises, all earlier batches are logged before its error."""
        self.log.wait_for_maintenance()
        self._state = DIRTY
        source_error = StreamWriter(self._supervisor, self.log, collector, prefer_journal).write_batches(batches)
        self._state = READY
        if source_error:
            raise source_error

    def _detach_from_parent(self) -> None:
        """Make a forked child's copy usable, which only works without a log and with actors in this process."""
        if self.log.storage or self._deployment.engine != "local" or self._lock.locked():
            problem = "this recognizer was opened before the process was forked, and belongs to the parent"
            raise StorageError(problem, "Open it after the fork, in the one process that writes the run.")
        state = self._supervisor.pipeline.export_state()
        self._supervisor.restart_engine(self._deployment, state)
        self._process_id = os.getpid()

    def _recover_from_log(self) -> None:
        """Discard the effects of an interrupted write, by rebuilding the actors and the ingestor from the log."""
        if self._state is CLOSED:
            raise InputError("this recognizer is closed", "Open it again.")
        self._buffer = RowBuffer(self._supervisor, self.log)
        if not self.log.storage and self.input_count:
            problem = "this recognizer was stopped halfway through an event by an error"
            raise InputError(problem, "Only a recognizer with a log can recover. Create a new one.")
        self.log.seal_and_index()
        self._supervisor.rebuild_pipeline()
        self._ingestor = Ingestor(self._supervisor.pipeline, self.log)
        self._state = READY
