"""Replace a run's state by that of a model trained on the log's own history, as one commit."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from postprob.engines.pipeline import ActorPipeline
from postprob.log.reader import LogReader
from postprob.log.segments import Segment
from postprob.model.configuration import list_plugin_versions
from postprob.model.loading import ModelSource, read_model_source
from postprob.model.schema import Model
from postprob.runtime.alternative_model import declare_logged_columns, fit_model_to_log
from postprob.runtime.history import train_on_history
from postprob.runtime.logged_model import load_logged_model, read_retrain_change
from postprob.runtime.model_resolution import list_model_differences, resolve_model
from postprob.runtime.replay import run_with_pipeline
from postprob.runtime.run_log import RunLog
from postprob.runtime.snapshots import PendingSnapshot
from postprob.schema.changes import Change, ModelChange, RetrainChange, RuleChange
from postprob.schema.errors import ModelError
from postprob.schema.events import RETRACTION, DecisionBatch, EventBatch, build_dictionary_array
from postprob_primitives.jit import Array

_INGESTION_KEYS = "label", "id", "ignore", "delay", "time", "known_at"
"""These keys determined what was logged, so no retraining can change them."""


def retrain_run(
    log: RunLog,
    source: ModelSource | None,
    excluded_t: Array,
    excluded_ids: pa.Array,
    reason: str,
    options: Mapping[str, Any],
) -> None:
    """Train `source`, by default the model in force, without the labels of the inputs `excluded_t`.

    The earlier state is not needed, so this also works if it can no longer be computed.
    """
    index, reader = log.seal_and_index(), log.open_reader()
    assert index
    assert reader
    tables = {} if source is None else read_model_source(source)
    model = _resolve_new_model(reader, tables)
    rule_changes = {} if "decision" in tables else _list_rule_changes(reader)

    def train_pipeline(pipeline: ActorPipeline) -> tuple[RetrainChange, tuple[str, ...], PendingSnapshot]:
        changes_by_segment: dict[int, Sequence[ModelChange]] = {}

        def get_changes(segment: Segment) -> Sequence[Change]:
            columns_changes = declare_logged_columns(segment.changes, pipeline.configuration)
            if changes := [*columns_changes, *rule_changes.get(segment.number, ())]:
                changes_by_segment[segment.number] = changes
            return changes

        train_on_history(pipeline, reader, reader.last_number, get_changes, excluded_t)
        _check_patterns_are_allowed(pipeline, index.delayed_labels.list_held_labels(excluded_t))
        snapshot = PendingSnapshot(pipeline, reader.storage)
        snapshot.wait_for_actors()
        change = RetrainChange(
            t=index.input_count,
            arithmetic=pipeline.arithmetic.version,
            plugins=list_plugin_versions(model),
            model=model.model_dump(mode="json"),
            changes_by_segment=changes_by_segment,
            reason=reason,
        )
        return change, pipeline.patterns, snapshot

    change, patterns, snapshot = run_with_pipeline(model, options, train_pipeline)
    no_decisions = DecisionBatch(patterns, (), np.empty((0, len(patterns))), np.empty(0, np.int32))
    log.append_events(_create_retractions(change, excluded_t, excluded_ids), no_decisions)
    assert log.writer
    snapshot.publish_manifest(log.writer.position)
    log.save_index()


def _resolve_new_model(log: LogReader, tables: Mapping[str, Any]) -> Model:
    """A model without a `[decision]` table keeps the run's."""
    logged_model = load_logged_model(log)
    model = resolve_model({"decision": logged_model.decision.model_dump(), **tables}, {}, logged_model)
    remedy = "Retraining uses the inputs and labels as they were logged. To change that, start another run."
    for difference in list_model_differences(logged_model, model, tables):
        if difference.startswith(_INGESTION_KEYS):
            raise ModelError(difference, remedy)
    for name, column in log.end_position.columns.items():
        if name not in logged_model.columns and model.columns.get(name, column.kind) != column.kind:
            raise ModelError(f'the column "{name}" was logged as {column.kind}, not {model.columns[name]}', remedy)
    return fit_model_to_log(log, model, check_patterns=False)


def _list_rule_changes(log: LogReader) -> dict[int, list[RuleChange]]:
    """Return the changes of the rule that the model in force has applied, by segment."""
    retrain_number = log.end_position.configuration.retrain_number
    changes: dict[int, Sequence[Change]] = {}
    if retrain_number:
        changes.update(read_retrain_change(log, retrain_number).changes_by_segment)
    changes.update((segment.number, segment.changes) for segment in log.read_segments(retrain_number))
    return {number: [change for change in each if isinstance(change, RuleChange)] for number, each in changes.items()}


def _check_patterns_are_allowed(pipeline: ActorPipeline, held_labels: Sequence[str]) -> None:
    allowed = pipeline.configuration.allowed_patterns
    for pattern in (*pipeline.patterns, *held_labels):
        if allowed is not None and pattern not in allowed:
            problem = f'the model\'s tables have no entry for the logged label "{pattern}"'
            raise ModelError(problem, "Add it to the tables, or exclude the inputs that have it.")


def _create_retractions(change: RetrainChange, t: Array, ids: pa.Array) -> EventBatch:
    return EventBatch(
        kind=np.full(len(t), RETRACTION, np.uint8),
        t=t,
        labels=build_dictionary_array(np.full(len(t), -1), []),
        awaits_label=np.zeros(len(t), bool),
        inputs=pa.record_batch({}),
        ids=ids,
        changes=[change],
    )
