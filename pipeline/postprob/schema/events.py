"""Batches of events and of decisions, in columnar form."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa

from postprob.schema.changes import Change
from postprob_primitives import buffers
from postprob_primitives.buffers import Array

EVENT_KINDS = "input", "label", "correction", "retraction"
INPUT, LABEL, CORRECTION, RETRACTION = range(4)
"""A retraction withdraws all earlier labels of its input. Only `retrain` logs one."""


@dataclass(frozen=True)
class EventBatch:
    """Consecutive events of the log, and the changes that precede them."""

    kind: Array
    """An index into `EVENT_KINDS`."""
    t: Array
    """The input's index in the run, from 0. A label or a correction has the index of its input."""
    labels: pa.DictionaryArray
    awaits_label: Array
    """True for an input whose label is not learned with it, but may be learned from a later event."""
    inputs: pa.RecordBatch
    """One row for each input, and none for the other events."""
    ids: pa.Array | None = None
    due: pa.Array | None = None
    """The time at which a delayed label counts as known."""
    changes: list[Change] = field(default_factory=list)

    def __len__(self) -> int:
        return len(self.kind)

    @property
    def input_count(self) -> int:
        return _count_inputs(self.kind)

    @property
    def learning_mask(self) -> Array:
        """True for the events whose label, if they have one, is learned immediately."""
        return np.asarray((self.kind == LABEL) | ((self.kind == INPUT) & ~self.awaits_label))

    def slice(self, start: int, stop: int) -> "EventBatch":
        """Return the events from `start` up to `stop`. Only a slice from 0 has the changes."""
        rows = slice(start, stop)
        return EventBatch(
            self.kind[rows],
            self.t[rows],
            self.labels[rows],
            self.awaits_label[rows],
            self.inputs.slice(_count_inputs(self.kind[:start]), _count_inputs(self.kind[rows])),
            None if self.ids is None else self.ids[rows],
            None if self.due is None else self.due[rows],
            [] if start else self.changes,
        )

    def select_inputs(self) -> "EventBatch":
        """Return the inputs alone: without the other events, the changes, the ids and the due times."""
        is_input = self.kind == INPUT
        labels = self.labels.filter(buffers.from_numpy(is_input))
        return EventBatch(self.kind[is_input], self.t[is_input], labels, self.awaits_label[is_input], self.inputs)

    def find_input_row(self, t: int) -> int:
        """Return the row of the first input whose index is at least `t`, or the number of rows."""
        row = buffers.find_first_true((self.kind == INPUT) & (self.t >= t))
        return len(self) if row is None else row

    def get_input_cells(self, input_row: int) -> dict[str, Any]:
        """Return one row of `inputs` as Python values. A record batch without columns has no rows."""
        rows = self.inputs.slice(input_row, 1).to_pylist()
        return dict(rows[0]) if rows else {}


def _count_inputs(kinds: Array) -> int:
    return len(kinds) - int(np.count_nonzero(kinds))


def create_change_batch(changes: list[Change]) -> EventBatch:
    """Create a batch that has changes and no events."""
    return EventBatch(
        kind=np.empty(0, np.uint8),
        t=np.empty(0, np.int64),
        labels=build_dictionary_array(np.empty(0, np.int32), []),
        awaits_label=np.empty(0, bool),
        inputs=pa.record_batch({}),
        changes=changes,
    )


@dataclass(frozen=True)
class DecisionBatch:
    """The decisions on an `EventBatch`, with one row for each of its inputs."""

    patterns: tuple[str, ...]
    """All the patterns that are known after those events."""
    actions: tuple[str, ...]
    posterior: Array
    """A row of zeros means no posterior."""
    action: Array
    """An index into `actions`, or -1 for no decision."""

    def get_action(self, row: int) -> str | None:
        return self.actions[self.action[row]] if self.action[row] >= 0 else None


def create_empty_decisions() -> DecisionBatch:
    return DecisionBatch((), (), np.empty((0, 0)), np.empty(0, np.int32))


def concatenate_decision_batches(batches: Sequence[DecisionBatch]) -> DecisionBatch:
    """The batches must have the same patterns and actions."""
    posteriors, actions = [batch.posterior for batch in batches], [batch.action for batch in batches]
    return DecisionBatch(batches[0].patterns, batches[0].actions, np.concatenate(posteriors), np.concatenate(actions))


def build_input_row_indices(kinds: Array) -> pa.Array:
    """Build the `take` indices that expand one row for each input to one row for each event, with nulls between."""
    return buffers.from_numpy(np.maximum(np.cumsum(kinds == INPUT) - 1, 0), kinds == INPUT)


def build_dictionary_array(indices: Array, names: Sequence[str]) -> pa.DictionaryArray:
    """Build an array of `names[index]`, which is null where the index is negative."""
    is_valid = indices >= 0
    arrow_indices = buffers.from_numpy(indices.astype(np.int32, copy=False), None if is_valid.all() else is_valid)
    return pa.DictionaryArray.from_arrays(arrow_indices, buffers.from_strings(names), safe=False)


def encode_names(names: pa.DictionaryArray, index_by_name: dict[str, int], mask: Array | None = None) -> Array:
    """Return `index_by_name[name]` for each row, or -1 where it is null or outside `mask`.

    New names are added to `index_by_name` in order of first occurrence.
    """
    dictionary = names.dictionary.to_pylist()
    indices = buffers.to_numpy(names.indices, np.int32)
    if names.null_count:
        indices = np.where(buffers.get_validity_mask(names), indices, -1)
    if mask is not None:
        indices = np.where(mask, indices, -1)
    if any(name not in index_by_name for name in dictionary):
        first_rows = np.full(len(dictionary) + 1, len(indices))  # The extra last element absorbs the index -1.
        first_rows[indices[::-1]] = np.arange(len(indices))[::-1]
        used_count = np.count_nonzero(first_rows[:-1] < len(indices))
        for index in np.argsort(first_rows[:-1])[:used_count]:
            index_by_name.setdefault(dictionary[index], len(index_by_name))
    mapping = np.array([*(index_by_name.get(name, -1) for name in dictionary), -1], np.int32)
    return mapping.take(indices, mode="wrap")
