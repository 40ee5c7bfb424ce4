"""The driver's side of the actors: it turns events into batches, and tracks the configuration and the patterns."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from postprob.engines.base import Engine
from postprob.engines.graph import (
    ActorGraph,
    BlockInspection,
    PendingDecisions,
    convert_plugin_error,
    translate_plugin_errors,
)
from postprob.engines.messages import ApplyPlan, ExtractColumns, ExtractMatrix, ExtractRows, LoadSnapshot, StartActor
from postprob.log.snapshots import SnapshotManifest
from postprob.log.storage import Storage
from postprob.model.arithmetic import CURRENT_ARITHMETIC, Arithmetic
from postprob.model.configuration import ModelConfiguration
from postprob.model.schema import Model
from postprob.schema.changes import Change, ModelChange, RuleChange
from postprob.schema.columns import Column, build_arrow_schema
from postprob.schema.events import CORRECTION, EVENT_KINDS, INPUT, DecisionBatch, EventBatch, encode_names
from postprob.schema.python_values import build_record_batch
from postprob_actors.messages import (
    AWAITS_LABEL,
    DECIDES,
    LABELLED,
    LATE_LABEL,
    LEARNS,
    QUERY,
    UNLABELLED,
    Decisions,
    RowLayout,
    State,
    Steps,
)
from postprob_actors.plan import Plan
from postprob_actors.plugin_errors import PluginError
from postprob_primitives.jit import Array

_FLAGS_BY_EVENT_KIND = np.array([UNLABELLED, LATE_LABEL, 0, 0, QUERY], np.uint8)
"""Corrections and retractions have no effect on the actors."""
_MIN_BATCH_SIZE = 16
_BATCH_BYTES_PER_EXTRACTION = 32 << 10
_MAX_WIDE_BATCH_BYTES = 64 << 20
_MAX_CACHED_STEPS = 256
_MIN_ASYNC_BATCH_COST = 300_000
"""The cost, in the unit of `ActorPipeline.event_cost`, below which a batch does not repay the use of threads."""
_MAX_MATRIX_SPLIT_COUNT = 4

RowStep = tuple[int, bool, str | None, int]
"""One event for `process_rows`: its kind, `awaits_label`, its label, and its input's `t` (0 if it is an input)."""
_QUERY_KIND = len(EVENT_KINDS)
QUERY_STEP: RowStep = (_QUERY_KIND, False, None, 0)
"""An input that is decided, but is neither learned nor counted."""


@dataclass(frozen=True)
class PipelineState:
    """All that a pipeline has learned, in memory."""

    changes: Sequence[Change]
    patterns: Sequence[str]
    arrays: State


class ActorPipeline:
    """A model that runs on an engine's actors. It writes no log, and is not thread-safe.

    There is an entry point for each form of input, and all of them give identical results:
    - `submit_events` takes Arrow columns, and is asynchronous.
    - `process_rows` takes a few rows of Python values, and has the lowest latency.
    - `process_matrix` takes a matrix of numbers.
    """

    configuration: ModelConfiguration
    plan: Plan
    schema: pa.Schema
    """The Arrow schema of the declared columns."""
    row_layout: RowLayout | None
    """Set if the plan can read rows directly, without their conversion to Arrow."""
    has_plugins: bool
    pattern_indices: dict[str, int]
    """Patterns are indexed in the order in which they were declared or first learned."""
    patterns: tuple[str, ...]
    actions: tuple[str, ...]

    def __init__(
        self, model: Model, engine: Engine, batch_size: int | None = None, arithmetic: Arithmetic = CURRENT_ARITHMETIC
    ) -> None:
        self.arithmetic = arithmetic
        self.graph = ActorGraph(engine)
        self.is_inconsistent = False
        """Whether `process_rows` failed after it may have updated some of the actors."""
        self._model = model
        self._batch_size = batch_size
        self.reset_state()

    @property
    def event_cost(self) -> int:
        """The estimated CPU time of one event, in units of about a nanosecond."""
        return self.estimate_event_cost(len(self.patterns))

    def estimate_event_cost(self, pattern_count: int) -> int:
        combiner_factor = 3 if self.plan.combiner.kind == "learned" else 1
        return (pattern_count + 6) * combiner_factor * max(len(self.plan.characteristics), 16)

    def replace_model(self, model: Model, arithmetic: Arithmetic) -> None:
        """Recreate the actors untrained, for another model."""
        self._model, self.arithmetic = model, arithmetic
        self.reset_state()

    def reset_state(self) -> None:
        """Recreate the actors untrained."""
        self._reset_configuration([], self._model.patterns)
        self.graph.broadcast_message(StartActor(self.arithmetic, self.plan))

    def export_state(self) -> PipelineState:
        return PipelineState(self.configuration.changes, self.patterns, self.graph.export_state())

    def restore_state(self, state: PipelineState) -> None:
        self._reset_configuration(state.changes, state.patterns)
        self.graph.broadcast_message(StartActor(self.arithmetic, self.plan, state.arrays))

    def load_snapshot(self, storage: Storage, manifest: SnapshotManifest) -> None:
        """Recreate the actors from a snapshot. Each actor reads its own arrays from `storage`."""
        self._reset_configuration(manifest.changes, manifest.patterns)
        self.graph.broadcast_message(LoadSnapshot(self.arithmetic, self.plan, storage, manifest.files))

    def apply_changes(self, changes: Sequence[Change]) -> None:
        """Apply `changes` at a barrier: all events that were submitted earlier are decided under the old plan."""
        needs_new_plan = False
        for change in changes:
            if isinstance(change, ModelChange) and self.configuration.apply_change(change):
                needs_new_plan = True
        if needs_new_plan:
            self._rebuild_plan()
            has_new_rule = any(isinstance(change, RuleChange) for change in changes)
            self.graph.broadcast_message(ApplyPlan(self.plan, has_new_rule))

    def submit_events(self, events: EventBatch, as_queries: bool = False) -> PendingDecisions:
        """Send `events` to the actors, blocking only while too many batches are in flight.

        With `as_queries`, every event is a query: it is decided, but it is neither learned nor counted.
        """
        self.apply_changes(events.changes)
        if as_queries:
            flags = np.full(len(events), QUERY, np.uint8)
            label_indices = np.full(len(events), -1, np.int32)
        else:
            flags, label_indices = encode_steps(events, self.pattern_indices)
            self._refresh_patterns()
        pending = PendingDecisions(self.patterns, self.actions)
        batch_size = self._batch_size or self._compute_default_batch_size(len(events))
        input_offset = 0
        for start in range(0, len(events), batch_size):
            rows = slice(start, start + batch_size)
            steps = Steps(flags[rows], label_indices[rows], events.t[rows], self.patterns)
            input_count = int(np.count_nonzero(steps.flags & DECIDES))
            extraction = ExtractColumns(events.inputs.slice(input_offset, input_count), input_count)
            self.graph.submit_batch(pending, steps, extraction)
            input_offset += input_count
        return pending

    def wait_for_decisions(self, pending: PendingDecisions) -> DecisionBatch:
        """Wait for all batches of `pending`, and concatenate their decisions."""
        while pending.replies:
            self.graph.wait_for_batch()
        posteriors = [np.empty((0, len(pending.patterns))), *(batch.posterior for batch in pending.completed)]
        actions = [np.empty(0, np.int32), *(batch.action for batch in pending.completed)]
        return DecisionBatch(pending.patterns, pending.actions, np.concatenate(posteriors), np.concatenate(actions))

    def process_rows(self, events: Sequence[RowStep], inputs: Sequence[Sequence[object]]) -> Decisions:
        """Process a few `events` synchronously.

        `inputs` has a row for each event that is decided, with a value for each declared column.
        """
        graph = self.graph
        try:  # The context manager `translate_plugin_errors` would add 5% to the time of an event.
            if self.row_layout:
                values = graph.extract_values(ExtractRows(inputs, self.row_layout))
            else:
                columns = build_record_batch(inputs, self.configuration.columns)
                values = graph.extract_values(ExtractColumns(columns, len(inputs)))
            self.is_inconsistent = True
            steps = self._steps_cache.get(tuple(events)) or self._build_steps(events)
            decisions = graph.decide_batch(steps, values)
        except PluginError as error:
            raise convert_plugin_error(error) from error
        self.is_inconsistent = False
        return decisions

    def process_matrix(
        self, matrix: Array, row_order: Array | None = None, label_indices: Array | None = None
    ) -> DecisionBatch:
        """Decide the rows of `matrix` that `row_order` lists, or all of them. This requires a `row_layout`.

        `label_indices` has a known pattern's index for each of those rows, which are then learned. Without it, the
        rows are queries.
        """
        layout = self.row_layout
        assert layout is not None
        pending = PendingDecisions(self.patterns, self.actions)
        row_count = len(matrix if row_order is None else row_order)
        batch_size = self._compute_matrix_batch_size(row_count)
        for start in range(0, row_count, batch_size):
            rows = slice(start, start + batch_size)
            batch = matrix[rows] if row_order is None else matrix.take(row_order[rows], axis=0)
            steps = self._build_uniform_steps(len(batch), None if label_indices is None else label_indices[rows])
            extraction = ExtractMatrix(batch, layout)
            if batch_size < row_count:
                self.graph.submit_batch(pending, steps, extraction)
            else:
                with translate_plugin_errors():
                    pending.completed.append(self.graph.decide_batch(steps, self.graph.extract_values(extraction)))
        return self.wait_for_decisions(pending)

    def inspect_inputs(self, inputs: pa.RecordBatch, input_count: int) -> Iterator[BlockInspection]:
        """Query `inputs`, and yield each block with the diagnostics of every shard and of the decider."""
        with translate_plugin_errors():
            values = self.graph.extract_values(ExtractColumns(inputs, input_count))
            yield from self.graph.inspect_batch(self._build_uniform_steps(input_count, None), values)

    def _reset_configuration(self, changes: Sequence[Change], patterns: Sequence[str]) -> None:
        self.configuration = ModelConfiguration(self._model, changes)
        self.pattern_indices = {pattern: index for index, pattern in enumerate(patterns)}
        self._rebuild_plan()

    def _rebuild_plan(self) -> None:
        """Recompute every attribute that derives from `configuration`."""
        columns = self.configuration.columns
        self.plan = plan = self.arithmetic.build_plan(self.configuration)
        self.schema = build_arrow_schema(columns)
        self.row_layout = _build_row_layout(plan, columns)
        has_plugin_extraction = any(extraction.kind.startswith("own") for extraction in plan.extractions)
        self.has_plugins = bool(has_plugin_extraction or plan.combiner.plugin or plan.rule.plugin)
        self._refresh_patterns()

    def _refresh_patterns(self) -> None:
        """Recompute every attribute that derives from `pattern_indices`."""
        self.patterns = tuple(self.pattern_indices)
        self.actions = self.plan.rule.list_actions(self.patterns)
        self._steps_cache: dict[tuple[RowStep, ...], Steps] = {}

    def _build_steps(self, events: Sequence[RowStep]) -> Steps:
        """Encode `events` as arrays, register any new pattern, and cache the result if it can recur."""
        pattern_indices = self.pattern_indices
        flags, label_indices = [], []
        for kind, awaits_label, label, _ in events:
            is_learned = label is not None and kind != CORRECTION and not awaits_label
            label_indices.append(pattern_indices.setdefault(label or "", len(pattern_indices)) if is_learned else -1)
            flags.append(_FLAGS_BY_EVENT_KIND.item(kind) | is_learned * LEARNS | awaits_label * AWAITS_LABEL)
        if len(pattern_indices) > len(self.patterns):
            self._refresh_patterns()
        t = [event[-1] for event in events]
        steps = Steps(
            np.array(flags, np.uint8), np.array(label_indices, np.int32), np.array(t, np.int64), self.patterns
        )
        if not any(t) and len(self._steps_cache) < _MAX_CACHED_STEPS:  # A late label's `t` never recurs.
            self._steps_cache[tuple(events)] = steps
        return steps

    def _build_uniform_steps(self, row_count: int, label_indices: Array | None) -> Steps:
        """Return the steps of `row_count` labelled inputs, or of queries if `label_indices` is None."""
        flags = np.full(row_count, QUERY if label_indices is None else LABELLED, np.uint8)
        if label_indices is None:
            label_indices = np.full(row_count, -1, np.int32)
        return Steps(flags, label_indices, np.zeros(row_count, np.int64), self.patterns)

    def _compute_default_batch_size(self, event_count: int) -> int:
        """Return the number of rows whose values and evidence fit the engine's target size."""
        plan = self.plan
        engine = self.graph.engine
        pattern_count = len(self.patterns)
        evidence_bytes = 0 if plan.combiner.kind == "fixed" else len(plan.characteristics) * 4 * (pattern_count + 1)
        row_bytes = 8 * len(plan.values) + 32 * pattern_count + evidence_bytes + 16
        # Each extraction has a fixed cost for each batch, so inputs with many columns get larger batches.
        wide_batch_bytes = min(len(plan.extractions) * _BATCH_BYTES_PER_EXTRACTION, _MAX_WIDE_BATCH_BYTES)
        batch_size = max(engine.target_batch_bytes, wide_batch_bytes) // row_bytes
        if self.has_plugins and any(extraction.kind == "own" for extraction in plan.extractions):
            # The cost of a plug-in is unknown, so its work is spread over all extractors.
            batch_size = min(batch_size, _divide_rounding_up(event_count, engine.extractor_count))
        return max(batch_size, _MIN_BATCH_SIZE)

    def _compute_matrix_batch_size(self, row_count: int) -> int:
        """Return a size that splits a costly matrix into several batches, so that the stages overlap."""
        batch_count = max(min(row_count * self.event_cost // _MIN_ASYNC_BATCH_COST, _MAX_MATRIX_SPLIT_COUNT), 1)
        return max(min(self._compute_default_batch_size(row_count), _divide_rounding_up(row_count, batch_count)), 1)


def encode_steps(events: EventBatch, pattern_indices: dict[str, int]) -> tuple[Array, Array]:
    """Return each event's step flags, and the index of the pattern that is learned at it, or -1.

    New patterns are added to `pattern_indices`.
    """
    learning_mask = events.learning_mask
    label_indices = encode_names(events.labels, pattern_indices, None if learning_mask.all() else learning_mask)
    has_label_events = events.kind.any()
    flags = _FLAGS_BY_EVENT_KIND[events.kind] if has_label_events else np.full(len(events), _FLAGS_BY_EVENT_KIND[INPUT])
    flags |= (label_indices >= 0).view(np.uint8) * np.uint8(LEARNS)
    flags |= events.awaits_label.view(np.uint8) * np.uint8(AWAITS_LABEL)
    return flags, label_indices


def _build_row_layout(plan: Plan, columns: Mapping[str, Column]) -> RowLayout | None:
    """Return the layout for `Extractor.extract_rows`, or None unless there are only numbers and categories."""
    column_kinds = [column.kind for column in columns.values()]
    all_kinds = {*column_kinds, *(extraction.kind for extraction in plan.extractions)}
    if not columns or not all_kinds <= {"number", "category"}:
        return None
    index_by_column_name = {name: index for index, name in enumerate(columns)}
    column_indices = np.zeros(len(plan.values), np.int64)
    for extraction in plan.extractions:
        column_indices[extraction.first_value_index] = index_by_column_name[extraction.columns[0]]
    category_indices = [index for index, kind in enumerate(column_kinds) if kind == "category"]
    return RowLayout(column_indices, category_indices)


def _divide_rounding_up(dividend: int, divisor: int) -> int:
    return (dividend + divisor - 1) // divisor
