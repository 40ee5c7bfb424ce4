"""Buffer the events of single calls, then pass them through the actors as one batch and into the journal.

The batch holds Python values and is processed in the caller's thread: building Arrow arrays and switching threads
would each take several times as long as deciding on one input.
"""

from typing import Any

from postprob.engines import ActorLostError
from postprob.engines.pipeline import QUERY_STEP, RowStep
from postprob.log import journal
from postprob.log.writer import LogWriter
from postprob.runtime.decision import Decision, build_posterior
from postprob.runtime.ingest.row_event import RowEvent
from postprob.runtime.run_log import RunLog
from postprob.runtime.supervisor import PipelineSupervisor

_MAX_BUFFERED_EVENTS = 256


class RowBuffer:
    """All buffered inputs have the same columns, and only the last event may introduce a pattern."""

    def __init__(self, supervisor: PipelineSupervisor, log: RunLog) -> None:
        self._supervisor, self._log = supervisor, log
        self.events: list[RowEvent] = []

    def get_last_event(self) -> RowEvent | None:
        return self.events[-1] if self.events else None

    def append_event(self, event: RowEvent) -> None:
        """Buffer `event` until the next commit or query, unless one of these conditions requires a flush now."""
        pipeline = self._supervisor.pipeline
        self.events.append(event)
        if (
            pipeline.has_plugins  # A plug-in's error must reach the call that caused it.
            or (event.label is not None and event.label not in pipeline.pattern_indices)
            or (event.decision and not self._log.writer)  # No commit follows that would fill the decision in.
            or len(self.events) >= _MAX_BUFFERED_EVENTS
        ):
            self.flush_events()

    def flush_events(self, query_cells: list[Any] | None = None, query_decision: Decision | None = None) -> None:
        """Decide the events and the optional query, fill in their decisions, and append the events to the journal."""
        events, self.events = self.events, []
        steps: list[RowStep] = []
        inputs: list[list[Any]] = []
        decisions_with_rows: list[tuple[Decision, int]] = []
        for event in events:
            if event.cells is None:
                steps.append((event.kind, False, event.label, event.t))
                continue
            steps.append((event.kind, event.awaits_label, event.label, 0))
            if event.decision:
                decisions_with_rows.append((event.decision, len(inputs)))
            inputs.append(event.cells)
        if query_decision and query_cells is not None:
            steps.append(QUERY_STEP)
            decisions_with_rows.append((query_decision, len(inputs)))
            inputs.append(query_cells)
        self._compute_decisions(steps, inputs, decisions_with_rows)
        if events and self._log.writer:
            self._append_to_journal(self._log.writer, events)

    def _compute_decisions(
        self, steps: list[RowStep], inputs: list[list[Any]], decisions_with_rows: list[tuple[Decision, int]]
    ) -> None:
        while True:
            pipeline = self._supervisor.pipeline
            patterns = pipeline.patterns  # No decision in the batch knows a pattern that its last event introduces.
            try:
                results = pipeline.process_rows(steps, inputs)
                break
            except ActorLostError as error:
                self._supervisor.recover_actors(error)
        for decision, row in decisions_with_rows:
            action_index = results.action.item(row)
            decision.action = pipeline.actions[action_index] if action_index >= 0 else None
            decision.posterior = build_posterior(patterns, results.posterior[row].tolist())
            decision._rule = pipeline.plan.rule
            if results.adjusted_posterior is not results.posterior:
                decision._adjusted_posterior = results.adjusted_posterior[row, : len(patterns)].tolist()

    def _append_to_journal(self, writer: LogWriter, events: list[RowEvent]) -> None:
        supervisor, segment_number = self._supervisor, writer.position.number
        for event in events:
            receipt = writer.append_record(self._create_record(event))
            if event.decision:
                event.decision.receipt = receipt
            event.is_journaled = True
        supervisor.reset_consecutive_recovery_count()
        new_segment_count = writer.position.number - segment_number + (not writer.storage.supports_append)
        supervisor.snapshot_schedule.add_work(len(events), supervisor.pipeline.event_cost, new_segment_count)
        if new_segment_count or supervisor.snapshot_schedule.event_interval:
            supervisor.maintain_caches()

    def _create_record(self, event: RowEvent) -> journal.Record:
        if event.cells is None or event.decision is None:
            return journal.Record(event.kind, event.t, event.id, event.label)
        row = dict(zip(self._supervisor.pipeline.configuration.columns, event.cells, strict=True))
        action, posterior = event.decision.action, list(event.decision.posterior.values())
        return journal.Record(event.kind, event.t, event.id, event.label, event.awaits_label, row, action, posterior)
