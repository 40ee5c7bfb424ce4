"""Pass a stream of event batches through the actors and into the log.

    source (a thread)  ->  actors (the engine)  ->  log (a thread)

Each stage works on a different batch, with bounded lookahead: the source is one batch ahead, the actors have the
engine's limit of batches in flight, and the log has one commit in progress.
"""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, wait
from contextlib import closing
from dataclasses import dataclass, replace

from postprob.engines import ActorLostError
from postprob.engines.graph import PendingDecisions
from postprob.engines.pipeline import ActorPipeline
from postprob.model.rules import Rule
from postprob.runtime.run_log import RunLog
from postprob.runtime.snapshots import PendingSnapshot
from postprob.runtime.summary import DecisionCollector
from postprob.runtime.supervisor import PipelineSupervisor
from postprob.schema.changes import ColumnsChange, SourceEnd
from postprob.schema.events import DecisionBatch, EventBatch
from postprob.schema.prefetch import PrefetchIterator
from postprob.schema.threads import ThreadExecutor

_MAX_SEGMENT_COST = 250_000_000
"""In the units of `ActorPipeline.event_cost`, about a nanosecond."""
_MAX_SEGMENT_POSTERIOR_BYTES = 64 << 20
_POLL_SECONDS = 0.002


@dataclass
class _SubmittedBatch:
    events: EventBatch
    pending_decisions: PendingDecisions
    rule: Rule
    snapshot: PendingSnapshot | None
    """The snapshot that the actors take after this batch."""


class StreamWriter:
    """Keeps each batch until it is logged, so that it can be submitted again if an actor is lost.

    With `prefer_journal`, small batches are committed through the journal instead of as a segment each.
    """

    def __init__(
        self, supervisor: PipelineSupervisor, log: RunLog, collector: DecisionCollector | None, prefer_journal: bool
    ) -> None:
        self._supervisor, self._log = supervisor, log
        self._collector, self._prefer_journal = collector, prefer_journal
        self._unsubmitted: deque[EventBatch] = deque()
        self._submitted: deque[_SubmittedBatch] = deque()
        self._commit_executor = ThreadExecutor(1, "postprob-log")
        self._pending_commit: Future[None] | None = None
        self._source_error: Exception | None = None

    def write_batches(self, batches: Iterable[EventBatch]) -> Exception | None:
        """Decide and log all of `batches`. If the iterator raises, log the earlier batches and return its error."""
        supervisor = self._supervisor
        with closing(PrefetchIterator(self._read_until_error(batches))) as source, self._commit_executor:
            for events in source:
                max_events = supervisor.snapshot_schedule.event_interval
                self._unsubmitted += _split_into_segments(events, supervisor.pipeline, max_events)
                self._advance_stages()
                self._drain_stages(should_stop=lambda: source.has_item)  # A slow source must not delay a commit.
            self._drain_stages(should_stop=lambda: False)
        return self._source_error

    def _read_until_error(self, batches: Iterable[EventBatch]) -> Iterator[EventBatch]:
        try:
            yield from batches
        except Exception as error:
            self._source_error = error

    def _drain_stages(self, should_stop: Callable[[], bool]) -> None:
        """Wait until every batch that has been read is logged, or until `should_stop()`."""
        while self._submitted and not should_stop():
            self._advance_stages(wait_for_actors=True)
        while self._pending_commit and not should_stop():
            if wait([self._pending_commit], _POLL_SECONDS).done:
                self._wait_for_commit()

    def _advance_stages(self, wait_for_actors: bool = False) -> None:
        """Submit the unsubmitted batches, and start to commit those that are decided."""
        while True:
            try:
                if wait_for_actors and self._submitted:
                    self._supervisor.pipeline.graph.wait_for_batch()
                while self._unsubmitted:
                    self._submitted.append(self._submit_batch(self._unsubmitted[0]))
                    self._unsubmitted.popleft()
                    self._commit_decided_batches()
                self._commit_decided_batches()
                return
            except ActorLostError as error:
                self._wait_for_commit()
                self._supervisor.recover_actors(error)
                while self._submitted:
                    self._unsubmitted.appendleft(self._submitted.pop().events)

    def _submit_batch(self, events: EventBatch) -> _SubmittedBatch:
        pipeline, schedule = self._supervisor.pipeline, self._supervisor.snapshot_schedule
        pending_decisions = pipeline.submit_events(events)
        self._log.open_writer(pipeline)  # Submitting has shown that the model fits the data, so the run may be created.
        schedule.add_work(len(events), pipeline.event_cost, segment_count=0 if self._prefer_journal else 1)
        snapshot = self._supervisor.start_snapshot() if self._log.writer and schedule.is_due() else None
        return _SubmittedBatch(events, pending_decisions, pipeline.plan.rule, snapshot)

    def _commit_decided_batches(self) -> None:
        while self._submitted and not self._submitted[0].pending_decisions.replies:
            batch = self._submitted[0]
            decisions = self._supervisor.pipeline.wait_for_decisions(batch.pending_decisions)
            if batch.snapshot:
                self._supervisor.snapshot_schedule.state_bytes = batch.snapshot.wait_for_actors()
            self._wait_for_commit()  # No commit may follow one that failed.
            self._pending_commit = self._commit_executor.submit(self._commit_batch, batch, decisions)
            self._submitted.popleft()

    def _wait_for_commit(self) -> None:
        if self._pending_commit:
            self._pending_commit.result()
            self._pending_commit = None

    def _commit_batch(self, batch: _SubmittedBatch, decisions: DecisionBatch) -> None:
        events, collector = batch.events, self._collector
        outcomes, tally = (
            collector.score_batch(events, decisions, batch.rule) if collector and events.input_count else (None, None)
        )
        if self._log.writer:
            self._log.append_events(events, decisions, self._prefer_journal, tally)
            self._supervisor.reset_consecutive_recovery_count()
            if batch.snapshot:
                self._supervisor.publish_snapshot(batch.snapshot)
        if collector and outcomes:
            collector.publish_batch(outcomes, events)


def _split_into_segments(events: EventBatch, pipeline: ActorPipeline, max_events: int | None) -> Iterator[EventBatch]:
    """Split `events` into equal batches that each take under a second to decide, and whose posteriors fit in memory."""
    pattern_count = max(len(pipeline.patterns), len(events.labels.dictionary), 1)
    added_count = sum(len(change.characteristics) for change in events.changes if isinstance(change, ColumnsChange))
    # `event_cost` is for the model before this batch, so scale it by the batch's new patterns and characteristics.
    event_cost = pipeline.estimate_event_cost(pattern_count) * max(added_count // 8, 1)
    limits = _MAX_SEGMENT_COST // event_cost, _MAX_SEGMENT_POSTERIOR_BYTES // (8 * pattern_count)
    max_size = max(min(*limits, max_events or len(events)), 1)
    segment_count = max(-(-len(events) // max_size), 1)
    size = max(-(-len(events) // segment_count), 1)
    source_ends = [change for change in events.changes if isinstance(change, SourceEnd)]
    events = replace(events, changes=[change for change in events.changes if not isinstance(change, SourceEnd)])
    for start in range(0, max(len(events), 1), size):
        segment = events.slice(start, start + size)
        is_last = start + size >= len(events)
        yield replace(segment, changes=[*segment.changes, *source_ends]) if is_last else segment
