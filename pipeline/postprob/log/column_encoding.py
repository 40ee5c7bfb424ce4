"""Convert events and decisions to the Arrow columns that data files store, with one row for each event."""

from typing import Any

import numpy as np
import pyarrow as pa

from postprob.schema.columns import DICTIONARY_TYPE
from postprob.schema.events import (
    EVENT_KINDS,
    INPUT,
    DecisionBatch,
    EventBatch,
    build_dictionary_array,
    build_input_row_indices,
)
from postprob_primitives import buffers
from postprob_primitives.jit import Array, Bytes, Indices, Out, kernel

INPUT_PREFIX = "input."
"""The prefix of the columns that hold the inputs' values."""
_MAX_BUFFER_PADDING_BYTES = 64


def is_personal_column(name: str) -> bool:
    """Return whether the column is stored apart from the decisions, because it may identify a person."""
    return name in ("id", "personal_record") or name.startswith(INPUT_PREFIX)


def encode_columns(events: EventBatch, decisions: DecisionBatch, logged_at: Array | int) -> dict[str, pa.Array]:
    """`logged_at` is in microseconds, either for each event or for all of them."""
    event_count = len(events)
    has_label_events = events.input_count < event_count
    action_indices = decisions.action
    posteriors = decisions.posterior
    inputs = events.inputs

    # `decisions` and `inputs` have one row per input, so they are spread over the rows of the events.
    if has_label_events or not decisions.patterns:
        is_input = events.kind == INPUT
        action_indices = np.full(event_count, -1, np.int32)
        action_indices[is_input] = decisions.action
        posteriors = np.zeros((event_count, max(len(decisions.patterns), 1)))
        posteriors[is_input, : len(decisions.patterns)] = decisions.posterior
    if has_label_events and inputs.num_columns:
        inputs = inputs.take(build_input_row_indices(events.kind))

    kind_indices = buffers.from_numpy(events.kind.view(np.int8))
    columns = {
        "event": pa.DictionaryArray.from_arrays(kind_indices, buffers.from_strings(EVENT_KINDS), safe=False),
        "t": buffers.from_numpy(events.t),
        "id": events.ids,
        "label": events.labels,
        "waits": buffers.from_numpy(events.awaits_label),
        "due": events.due,
        "decision": build_dictionary_array(action_indices, decisions.actions),
        "posterior": pa.FixedSizeListArray.from_arrays(buffers.from_numpy(posteriors.ravel()), posteriors.shape[1]),
        "logged_at": buffers.from_numpy(np.broadcast_to(logged_at, event_count)).view(pa.timestamp("us", "UTC")),
    }
    columns |= {INPUT_PREFIX + name: column for name, column in zip(inputs.schema.names, inputs.columns, strict=True)}
    return {name: _compact_column(column) for name, column in columns.items() if column is not None}


def _compact_column(column: pa.Array) -> pa.Array:
    """Drop the values of other rows, which the buffers of a slice or a shared dictionary would otherwise store."""
    if column.type == DICTIONARY_TYPE:
        return _compact_dictionary(column)
    is_compact = column.offset == 0 and column.nbytes + _MAX_BUFFER_PADDING_BYTES >= column.get_total_buffer_size()
    return column if is_compact else pa.concat_arrays([column])


def _compact_dictionary(column: pa.DictionaryArray) -> pa.DictionaryArray:
    """Remove the unused dictionary entries, and store the indices in the narrowest sufficient type."""
    null_index = len(column.dictionary)
    indices = buffers.to_numpy(column.indices, np.int32)
    validity_mask = None
    if column.null_count:
        validity_mask = buffers.get_validity_mask(column)
        indices = np.where(validity_mask, indices, np.int32(null_index))

    is_used = np.zeros(null_index + 1, np.uint8)
    _mark_used_entries(indices, is_used)
    is_used[null_index] = 0
    used_count = int(np.count_nonzero(is_used))
    if used_count < len(column.dictionary) or validity_mask is not None:
        index_map = (np.cumsum(is_used, dtype=np.int32) - 1) * is_used
        remapped_indices = np.empty_like(indices)
        _remap_indices(indices, index_map, remapped_indices)
        indices = remapped_indices

    narrow_indices = indices.astype(_select_index_type(used_count))
    dictionary = column.dictionary.filter(buffers.from_numpy(is_used[:null_index].view(bool)))
    return pa.DictionaryArray.from_arrays(buffers.from_numpy(narrow_indices, validity_mask), dictionary, safe=False)


def _select_index_type(dictionary_size: int) -> type[np.integer[Any]]:
    if dictionary_size <= 1 << 8:
        return np.uint8
    if dictionary_size <= 1 << 16:
        return np.uint16
    return np.int32


def widen_indices(column: pa.Array) -> pa.Array:
    """Cast a stored dictionary column back to int32 indices. Any other column is returned unchanged."""
    if not pa.types.is_dictionary(column.type) or column.type == DICTIONARY_TYPE:
        return column
    return pa.DictionaryArray.from_arrays(column.indices.cast(pa.int32()), column.dictionary, safe=False)


@kernel
def _mark_used_entries(indices: Indices, is_used: Out[Bytes]) -> None:
    for row in range(len(indices)):
        is_used[np.uint32(indices[row])] = 1


@kernel
def _remap_indices(indices: Indices, index_map: Indices, out: Out[Indices]) -> None:
    for row in range(len(indices)):
        out[row] = index_map[np.uint32(indices[row])]
