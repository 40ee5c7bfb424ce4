"""The rules for repeated ids and repeated labels. Sources and single calls both use them: a call is a batch of one.

A row with a known id and the same values is not a new input. With other values it is an error.
A label for an input is new, a duplicate, a correction, or a conflict.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from postprob.runtime.index.digests import compute_digests
from postprob.runtime.ingest.id_index import UNKNOWN_INPUT, IdIndex
from postprob.runtime.ingest.rejection import RejectedRow
from postprob_primitives import buffers
from postprob_primitives.jit import Array, Bytes, Indices, Integers, Out, kernel

UNIQUE_ID_REMEDY = "Give each input a unique id."
NO_LABEL, UNKNOWN_ID, NEW_LABEL, DUPLICATE_LABEL, CORRECTED_LABEL, CONFLICTING_LABEL = range(6)


@dataclass(frozen=True)
class IdMatches:
    """Masks over the rows of a batch. Each row is in exactly one."""

    is_new: Array
    is_logged: Array
    """The id belongs to an earlier batch."""
    is_repeated_in_batch: Array
    digests: Array
    conflict: RejectedRow | None
    """The first row whose id is known with other values."""


def match_ids(
    ids: pa.Array, inputs: pa.RecordBatch, index: IdIndex, load_digests: Callable[[Array], Array]
) -> IdMatches:
    """Classify each row by its id. `load_digests` returns the digests of earlier inputs, given their `t`."""
    logged_t, first_rows = index.find_input_indices(ids), _find_first_occurrences(ids)
    is_logged = logged_t != UNKNOWN_INPUT
    is_repeated_in_batch = ~is_logged & (first_rows != np.arange(len(ids)))
    digests = compute_digests(inputs, len(ids))
    expected_digests = digests[first_rows]
    expected_digests[is_logged] = load_digests(logged_t[is_logged])
    conflict = None
    if (row := buffers.find_first_true(expected_digests != digests)) is not None:
        conflict = RejectedRow(row, f'the id "{ids[row]}" has come before, with another input', UNIQUE_ID_REMEDY)
    return IdMatches(~(is_logged | is_repeated_in_batch), is_logged, is_repeated_in_batch, digests, conflict)


def classify_labels(t: Array, labels: Array, current_labels: Array, allow_correction: bool) -> Array:
    """Return each row's class, such as `NEW_LABEL`. The labels of earlier rows count as applied.

    `labels` and `current_labels` hold a label index for each row, or a negative number for none.
    """
    first_rows = np.zeros(1, np.int64)
    if len(t) != 1:
        _, first_rows_by_input, input_indices = np.unique(t, return_index=True, return_inverse=True)
        first_rows = first_rows_by_input[input_indices]
    classes = np.empty(len(t), np.uint8)
    _classify_labels(t, first_rows, labels, allow_correction, current_labels.copy(), classes)
    return classes


@kernel
def _classify_labels(
    t: Integers,
    first_rows: Integers,
    labels: Indices,
    allow_correction: bool,
    current_labels: Out[Indices],
    classes: Out[Bytes],
) -> None:
    """An input's current label is kept at `first_rows[row]`, the first row that has its `t`."""
    for row in range(len(t)):
        current = current_labels[first_rows[row]]
        if labels[row] < 0:
            classes[row] = NO_LABEL
        elif t[row] == UNKNOWN_INPUT:
            classes[row] = UNKNOWN_ID
        elif labels[row] == current:
            classes[row] = DUPLICATE_LABEL
        elif current >= 0 and not allow_correction:
            classes[row] = CONFLICTING_LABEL
        else:
            classes[row] = NEW_LABEL if current < 0 else CORRECTED_LABEL
            current_labels[first_rows[row]] = labels[row]


def _find_first_occurrences(ids: pa.Array) -> Array:
    """Return, for each row, the index of the first row that has the same id."""
    codes = buffers.to_numpy(ids.dictionary_encode().indices, np.int32)
    first_row_by_code = np.empty(len(ids), np.int64)
    first_row_by_code[codes[::-1]] = np.arange(len(ids))[::-1]
    return first_row_by_code.take(codes)
