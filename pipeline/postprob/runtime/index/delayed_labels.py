"""Hold each label back until the time at which it would have been known.

A delayed label is logged twice: with its input, together with its due time, and as a label event just before the first
input whose time has reached that. So the labels that are still held at the end of a file survive a resume.
"""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa

from postprob.schema.changes import SourceStart
from postprob.schema.events import (
    INPUT,
    LABEL,
    RETRACTION,
    EventBatch,
    build_dictionary_array,
    build_input_row_indices,
    encode_names,
)
from postprob.sources.chunk import NEVER
from postprob_primitives import buffers
from postprob_primitives.jit import Array

_DUE, _T, _LABEL = range(3)


class DelayedLabelQueue:
    def __init__(self, saved: Mapping[str, Any] | None = None, held_labels: bytes | pa.Buffer = b"") -> None:
        """The arguments are the results of `encode_state`."""
        self.label_indices = {name: index for index, name in enumerate(saved["labels"] if saved else ())}
        self.clock: int = saved["clock"] if saved else np.iinfo(np.int64).min
        self._held = np.empty((3, 0), np.int64)  # A column for each label, with the rows _DUE, _T and _LABEL.
        if saved and saved["count"]:
            data = pa.decompress(held_labels, 3 * 8 * saved["count"], "zstd")
            self._held = np.frombuffer(data, np.int64).reshape(3, -1)

    def encode_state(self) -> tuple[dict[str, Any], bytes]:
        """Return JSON values, and the compressed held labels."""
        fields = {"labels": list(self.label_indices), "clock": self.clock, "count": self._held.shape[1]}
        return fields, pa.compress(self._held.tobytes(), "zstd", asbytes=True) if self._held.size else b""

    def apply_logged_events(self, events: EventBatch) -> None:
        """Update the queue as the writer of `events` did."""
        for change in events.changes:
            if isinstance(change, SourceStart) and change.clock is not None:
                self.clock = max(self.clock, change.clock)
        if events.due is not None:
            due_times, has_due_time = buffers.to_numpy(events.due, np.int64), buffers.get_validity_mask(events.due)
            labels = encode_names(events.labels, self.label_indices)
            self._hold_labels(events, labels, due_times, has_due_time & (events.kind == INPUT))
            self.clock = int(due_times[has_due_time & (events.kind == LABEL)].max(initial=self.clock))
        if self._held.size:
            is_removal = (events.kind == LABEL) | (events.kind == RETRACTION)
            self._held = self._held[:, ~np.isin(self._held[_T], events.t[is_removal])]

    def list_held_labels(self, excluded_t: Array) -> list[str]:
        """List the distinct labels that are held for inputs other than `excluded_t`."""
        names = list(self.label_indices)
        return [names[index] for index in np.unique(self._held[_LABEL, ~np.isin(self._held[_T], excluded_t)])]

    def find_first_out_of_order(self, times: Array) -> int | None:
        """Return the first row whose time is before the previous one. It would see labels from its own future."""
        return buffers.find_first_true(times < np.append(self.clock, times)[:-1])

    def interleave_labels(self, inputs: EventBatch, times: Array, due_times: Array) -> EventBatch:
        """Hold back the labels of `inputs`, and insert a label event for each held label that falls due among them."""
        labels = encode_names(inputs.labels, self.label_indices)
        self._hold_labels(inputs, labels, due_times, labels >= 0)
        self.clock = int(times[-1])
        # A label is released before the first input that has reached its due time and follows its own input.
        insert_rows = np.maximum(np.searchsorted(times, self._held[_DUE]), self._held[_T] + 1 - inputs.t[0])
        is_due = insert_rows < len(times)
        released, insert_rows = self._held[:, is_due], insert_rows[is_due]
        self._held = self._held[:, ~is_due]
        order = np.lexsort((released[_T], released[_DUE], insert_rows))
        released, insert_rows = released[:, order], insert_rows[order]
        kinds = np.insert(inputs.kind, insert_rows, LABEL)
        labels = np.insert(labels, insert_rows, released[_LABEL])
        has_label = labels >= 0
        return replace(
            inputs,
            kind=kinds,
            t=np.insert(inputs.t, insert_rows, released[_T]),
            labels=build_dictionary_array(labels, list(self.label_indices)),
            awaits_label=(kinds == INPUT) & (np.insert(inputs.awaits_label, insert_rows, False) | has_label),
            ids=None if inputs.ids is None else inputs.ids.take(build_input_row_indices(kinds)),
            due=buffers.from_numpy(np.insert(due_times, insert_rows, released[_DUE]) * has_label, has_label),
        )

    def _hold_labels(self, events: EventBatch, labels: Array, due_times: Array, mask: Array) -> None:
        mask = mask & (due_times != NEVER)
        self._held = np.concatenate([self._held, [due_times[mask], events.t[mask], labels[mask]]], axis=1)
