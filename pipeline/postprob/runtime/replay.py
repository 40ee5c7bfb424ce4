"""Recompute a log's decisions on a pipeline, starting from the nearest valid snapshot."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import closing
from itertools import groupby, islice
from logging import WARNING
from typing import Any, TypeVar

import numpy as np

from postprob.engines import ActorLostError, Deployment
from postprob.engines.graph import PendingDecisions
from postprob.engines.pipeline import ActorPipeline
from postprob.log import snapshots
from postprob.log.reader import LogReader
from postprob.log.segments import Segment
from postprob.model.arithmetic import CURRENT_ARITHMETIC, Arithmetic
from postprob.model.configuration import check_plugin_versions
from postprob.model.schema import Model
from postprob.runtime.alternative_model import add_missing_columns
from postprob.runtime.history import read_retracted_inputs, train_on_history
from postprob.runtime.logged_model import load_logged_model, read_model_record, read_retrain_change, select_arithmetic
from postprob.runtime.unicode_dependence import describe_unicode_dependence
from postprob.schema.changes import RetrainChange
from postprob.schema.diagnostics import log_diagnostic
from postprob.schema.errors import DamageError, EngineError, ModelError, PostprobError
from postprob.schema.events import INPUT, DecisionBatch, EventBatch
from postprob.schema.options import EngineOptions, select_options
from postprob.schema.prefetch import map_with_prefetch
from postprob_primitives.jit import Array

T = TypeVar("T")
_MAX_ATTEMPTS = 3
_PLUGIN_CHECK_INPUT_COUNT = 256


def run_with_pipeline(
    model: Model,
    options: Mapping[str, Any],
    function: Callable[[ActorPipeline], T],
    arithmetic: Arithmetic = CURRENT_ARITHMETIC,
) -> T:
    """Call `function` on an untrained pipeline, and again on a new one if an actor is lost."""
    deployment = Deployment(**select_options(options, EngineOptions))
    with closing(deployment.start_engine()) as engine:
        for _ in range(_MAX_ATTEMPTS):
            try:
                return function(ActorPipeline(model, engine, deployment.batch_size, arithmetic))
            except ActorLostError as error:
                last_error = error
                engine.stop_actors()
    raise EngineError(f"the actors were lost {_MAX_ATTEMPTS} times: {last_error}", "See Ray's logs, and try again.")


def restore_nearest_state(
    pipeline: ActorPipeline, log: LogReader, t: int | None = None, max_snapshot_inputs: int | None = None
) -> tuple[int, int]:
    """Bring `pipeline`, which has the model in force at input `t`, as near to it as is possible without replaying.

    That is the latest valid snapshot of that model, or else its initial state. `t=None` means the end of the log.
    Return the numbers of segments and of inputs that the state covers.
    """
    is_at_end = t is None or t >= log.end_position.input_count
    position = log.end_position if is_at_end else log.read_position(log.find_segment_number(t or 0))
    max_input_count = min(count for count in (position.input_count, t, max_snapshot_inputs) if count is not None)
    retrain_number = position.configuration.retrain_number
    check_plugin_versions(read_model_record(log, position).plugins)
    for name in snapshots.list_manifests(log.storage):
        is_usable = name.input_count <= max_input_count or name.segment == retrain_number
        if is_usable and retrain_number <= name.segment <= min(position.number, log.last_number):
            try:
                manifest = snapshots.read_log_manifest(log.chain, name.file_name)
                pipeline.load_snapshot(log.storage, manifest)
                return manifest.segment, manifest.inputs
            except DamageError as error:
                log_diagnostic(WARNING, "rebuilding from the log", log.storage.name, "snapshot", reason=error.problem)
    if retrain_number:
        _repeat_retraining(pipeline, log, retrain_number)
        return retrain_number, log.read_position(retrain_number).input_count
    pipeline.reset_state()
    return 0, 0


def _repeat_retraining(pipeline: ActorPipeline, log: LogReader, retrain_number: int) -> None:
    change, position = read_retrain_change(log, retrain_number), log.read_position(retrain_number)
    check_plugin_versions(change.plugins)
    pipeline.replace_model(load_logged_model(log, position), select_arithmetic(log, position))
    retracted_t = read_retracted_inputs(log, retrain_number)
    changes = change.changes_by_segment
    train_on_history(pipeline, log, retrain_number - 1, lambda segment: changes.get(segment.number, ()), retracted_t)


def replay_segments(
    pipeline: ActorPipeline, log: LogReader, after_segment: int, stop_t: int | None = None
) -> Iterator[tuple[Segment, EventBatch, DecisionBatch]]:
    """Decide the events after a segment and before input `stop_t`. At each `RetrainChange`, retrain the pipeline."""
    batches = read_logged_events(log, after_segment, stop_t)
    for is_retraining, group in groupby(batches, lambda batch: _has_retrain_change(batch[0])):
        if is_retraining:
            for segment, _ in group:
                _repeat_retraining(pipeline, log, segment.number)
        else:
            yield from decide_batches(pipeline, group)


def _has_retrain_change(segment: Segment) -> bool:
    return any(isinstance(change, RetrainChange) for change in segment.changes)


def decide_batches(
    pipeline: ActorPipeline, tagged_batches: Iterable[tuple[T, EventBatch]], as_queries: bool = False
) -> Iterator[tuple[T, EventBatch, DecisionBatch]]:
    """Decide each batch in order. The next is submitted before one is yielded, so that the stages overlap."""
    submitted: deque[tuple[T, EventBatch, PendingDecisions]] = deque()

    def wait_for_oldest() -> tuple[T, EventBatch, DecisionBatch]:
        tag, events, pending = submitted.popleft()
        return tag, events, pipeline.wait_for_decisions(pending)

    for tag, events in tagged_batches:
        submitted.append((tag, events, pipeline.submit_events(events, as_queries)))
        if len(submitted) > 1:
            yield wait_for_oldest()
    if submitted:
        yield wait_for_oldest()


def read_logged_events(
    log: LogReader, after_segment: int, stop_t: int | None = None
) -> Iterator[tuple[Segment, EventBatch]]:
    """Yield the events after a segment and before input `stop_t`, with the changes that precede that input."""
    segments = log.read_segments(after_segment)
    if stop_t is not None and stop_t < log.end_position.input_count:
        segments = islice(segments, max(log.find_segment_number(stop_t) - after_segment, 0))
    for segment, events in map_with_prefetch(lambda each: (each, each.read_events(include_ids=False)), segments, 1):
        yield segment, events if stop_t is None else events.slice(0, events.find_input_row(stop_t))


def find_first_difference(segment: Segment, replayed: DecisionBatch) -> tuple[int, DecisionBatch] | None:
    """Return the index of the first input whose action or posterior differs in any bit, and the logged decisions."""
    logged = segment.read_decisions(replayed.actions)
    input_count, pattern_count = len(replayed.action), len(replayed.patterns)
    logged_action_indices = np.array([*map(logged.actions.index, replayed.actions), -1])
    differs = logged.action[:input_count] != logged_action_indices[replayed.action]
    shared, extra = logged.posterior[:input_count, :pattern_count], logged.posterior[:input_count, pattern_count:]
    if logged.patterns[:pattern_count] != replayed.patterns:
        differs[:] = True
    elif not np.array_equal(shared, replayed.posterior) or extra.any():
        differs |= (shared != replayed.posterior).any(axis=1) | extra.any(axis=1)
    return (int(differs.argmax()), logged) if differs.any() else None


def rebuild_state(pipeline: ActorPipeline, log: LogReader, stop_t: int | None = None) -> tuple[int, int]:
    """Bring `pipeline` to just before input `stop_t`, or to the end. Return the replayed event and segment counts."""
    after_segment, input_count = restore_nearest_state(pipeline, log, stop_t)
    counts = _replay_and_compare(pipeline, log, after_segment, stop_t)
    first_checked_t = max(log.end_position.input_count - _PLUGIN_CHECK_INPUT_COUNT, 0)
    if stop_t is None and input_count > first_checked_t and _uses_plugins(log):
        _check_plugins_are_unchanged(pipeline, log, first_checked_t)
    return counts


def _replay_and_compare(
    pipeline: ActorPipeline, log: LogReader, after_segment: int, stop_t: int | None
) -> tuple[int, int]:
    event_count = segment_count = 0
    for segment, events, decisions in replay_segments(pipeline, log, after_segment, stop_t):
        if difference := find_first_difference(segment, decisions):
            raise create_mismatch_error(pipeline, log, int(events.t[events.kind == INPUT][difference[0]]))
        event_count += len(events)
        segment_count += 1
    return event_count, segment_count


def _check_plugins_are_unchanged(pipeline: ActorPipeline, log: LogReader, first_t: int) -> None:
    """Recompute the decisions from input `first_t` on, which the snapshot that `pipeline` was built from had skipped.

    An edit that only renames a plug-in's codes changes no decision, but makes the snapshot's counts wrong. So the
    snapshot's state must also predict what the recomputed state does.
    """
    from_snapshot = _predict_logged_inputs(pipeline, log, first_t)
    after_segment, _ = restore_nearest_state(pipeline, log, max_snapshot_inputs=first_t)
    _replay_and_compare(pipeline, log, after_segment, None)
    if not all(map(np.array_equal, from_snapshot, _predict_logged_inputs(pipeline, log, first_t))):
        raise _create_plugin_error(f"{log.storage.name}: the latest snapshot differs from the recomputed state")


def _predict_logged_inputs(pipeline: ActorPipeline, log: LogReader, first_t: int) -> list[Array]:
    posteriors = []
    for _, events in read_logged_events(log, log.find_segment_number(first_t) - 1):
        latest_events = events.slice(events.find_input_row(first_t), len(events))
        if queries := add_missing_columns(latest_events.select_inputs(), pipeline.configuration):
            posteriors.append(pipeline.wait_for_decisions(pipeline.submit_events(queries, as_queries=True)).posterior)
    return posteriors


def _uses_plugins(log: LogReader) -> bool:
    rule_change = log.end_position.configuration.rule_change
    return bool(read_model_record(log).plugins or (rule_change and rule_change.plugins))


def _create_plugin_error(problem: str) -> ModelError:
    return ModelError(
        f"{problem}: a plug-in was edited without a new version, or is not deterministic",
        "Load the code that the run used, or give the new code a new version and use `postprob retrain`.",
    )


def create_mismatch_error(pipeline: ActorPipeline, log: LogReader, t: int) -> PostprobError:
    problem = f"{log.storage.name}: input {t} does not replay as it was logged"
    if remedy := describe_unicode_dependence(pipeline, log, t):
        return DamageError(problem, remedy)
    if pipeline.has_plugins:
        return _create_plugin_error(problem)
    return DamageError(problem, "`postprob replay` shows the difference, and `postprob retrain` rebuilds the state.")
