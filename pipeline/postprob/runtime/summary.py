"""The summary of a call that ingested sources: scores, counters and memory use."""

import time
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field, fields
from typing import Any

import pyarrow as pa

from postprob.metrics import Tally
from postprob.model.rules import Rule
from postprob.model.schema import Model
from postprob.runtime.decision_table import build_decision_table
from postprob.runtime.ingest.statistics import IngestStatistics
from postprob.runtime.outcomes import OutcomeBuilder
from postprob.runtime.run_log import RunLog
from postprob.runtime.supervisor import PipelineSupervisor
from postprob.schema.events import DecisionBatch, EventBatch
from postprob.schema.outcomes import Outcomes

Watcher = Callable[[Outcomes, EventBatch, float], None]
"""Receives each batch of decisions once it is durable, with the fraction of the data that has been read."""


@dataclass(frozen=True)
class Summary:
    run: str | None
    events: int
    """The number of inputs."""
    labelled: int
    accuracy: float | None
    log_loss: float | None
    mean_loss: float | None
    head: str | None
    """The hash of the whole log. If it is stored elsewhere, `verify` can later prove that nothing changed."""
    added: dict[str, int]
    """The numbers of inputs, labels and corrections that this call logged."""
    skipped: dict[str, int]
    """The number of rows that this call skipped, by reason."""
    skipped_ids: dict[str, list[str]]
    """The first few skipped ids, by reason."""
    delay: str
    waiting: int
    """The number of pending inputs, whose label can still be learned."""
    unlearned: int
    """The number of labels that arrived after their input stopped being pending. They are scored, but not learned."""
    patterns: list[str]
    columns: dict[str, str]
    characteristics: int
    memory: dict[str, Any]
    recoveries: int
    notices: list[str]
    seconds: float
    decisions: pa.Table | None = field(default=None, repr=False, compare=False)
    """For data in memory, the table that `export` writes, without the input columns."""

    def as_dict(self) -> dict[str, Any]:
        return {item.name: getattr(self, item.name) for item in fields(self) if item.name != "decisions"}


class DecisionCollector:
    """Scores the batches that one call commits, passes them to its watcher, and optionally keeps them."""

    def __init__(self, statistics: IngestStatistics, keep_decisions: bool, watcher: Watcher | None) -> None:
        self.tally = Tally()
        self._statistics, self._keep_decisions, self._watcher = statistics, keep_decisions, watcher
        self._builder = OutcomeBuilder()
        self._kept_batches: list[tuple[Outcomes, EventBatch]] = []

    def score_batch(self, events: EventBatch, decisions: DecisionBatch, rule: Rule) -> tuple[Outcomes, Tally]:
        """Add the batch to `tally`, and return its outcomes and its own scores."""
        outcomes, batch_tally = self._builder.build_outcomes(events, decisions, rule), Tally()
        batch_tally.add(outcomes)
        self.tally.add_tally(batch_tally)
        return outcomes, batch_tally

    def publish_batch(self, outcomes: Outcomes, events: EventBatch) -> None:
        """Call this once the batch is durable."""
        if self._keep_decisions:
            self._kept_batches.append((outcomes, events))
        if self._watcher:
            self._watcher(outcomes, events, self._statistics.progress)

    def build_table(self) -> pa.Table | None:
        patterns = list(self._builder.pattern_indices)
        tables = [build_decision_table(outcomes, events, patterns) for outcomes, events in self._kept_batches]
        return pa.concat_tables(tables) if tables else None


def build_summary(
    supervisor: PipelineSupervisor,
    log: RunLog,
    statistics: IngestStatistics,
    tally: Tally,
    start_time: float,
    decisions: pa.Table | None = None,
) -> Summary:
    """`start_time` is the value of `time.perf_counter()` when the call began."""
    seconds = time.perf_counter() - start_time
    usage_by_actor = supervisor.call_with_recovery(lambda pipeline: pipeline.graph.get_usage())
    _, *usage_by_shard, _ = usage_by_actor
    usage: Counter[str] = sum(usage_by_actor, Counter())
    pipeline = supervisor.pipeline
    model = pipeline.configuration.model
    return Summary(
        run=log.name,
        events=tally.events,
        labelled=tally.labelled,
        accuracy=tally.accuracy,
        log_loss=tally.log_loss,
        mean_loss=tally.mean_loss,
        head=log.head,
        added={
            "inputs": statistics.input_count,
            "labels": statistics.label_count,
            "corrections": statistics.correction_count,
        },
        skipped={reason: count for reason, count in statistics.skipped_counts.items() if count},
        skipped_ids=statistics.skipped_ids,
        delay=describe_label_delay(model),
        waiting=usage["waiting"],
        unlearned=usage["unlearned"],
        patterns=list(pipeline.patterns),
        columns={name: column.kind for name, column in pipeline.configuration.columns.items()},
        characteristics=len(pipeline.plan.characteristics),
        memory={
            "limit": model.memory,
            "used": usage["bytes"],
            **{key: usage[key] for key in ("codes", "codes_forgotten", "keys_forgotten", "gaussians_dropped")},
            "codes_by_shard": [shard_usage["codes"] for shard_usage in usage_by_shard],
        },
        recoveries=supervisor.recovery_count,
        notices=statistics.notices,
        seconds=seconds,
        decisions=decisions,
    )


def describe_label_delay(model: Model) -> str:
    if model.known_at:
        return f"a label is learned once {model.time} reaches its {model.known_at}"
    if model.delay:
        return f"a label is learned {model.delay:,} inputs after its own"
    if model.id:
        return "a label is learned straight after its decision, or when it comes by id"
    return "a label is learned straight after its decision"
