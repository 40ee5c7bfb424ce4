"""The per-input definitions that all metrics share: predicted pattern, log loss and loss."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from postprob.metrics.arrays import BoolArray, FloatArray, IndexArray, map_name_indices
from postprob.schema.outcomes import Outcomes

MIN_PROBABILITY = 1e-15
MAX_CHUNK_INPUTS = 1 << 15
MAX_CHUNK_ELEMENTS = 1 << 21
MAX_PATTERNS_FOR_COLUMN_SCAN = 4


def split_into_chunks(outcomes: Outcomes, pattern_count: int | None = None) -> Iterator[Outcomes]:
    """Yield consecutive views of `outcomes`, to bound the size of temporary arrays of shape (inputs, patterns).

    `pattern_count` is the width of those arrays, by default the number of patterns in `outcomes`.
    """
    if pattern_count is None:
        pattern_count = len(outcomes.patterns)
    chunk_size = min(MAX_CHUNK_INPUTS, MAX_CHUNK_ELEMENTS // (pattern_count + 1) + 1)
    for start in range(0, len(outcomes.label), chunk_size):
        rows = slice(start, start + chunk_size)
        yield replace(
            outcomes,
            first=outcomes.first + start,
            label=outcomes.label[rows],
            action=outcomes.action[rows],
            posterior=outcomes.posterior[rows],
            inputs=None if outcomes.inputs is None else outcomes.inputs[rows],
        )


def find_most_probable(posterior: FloatArray) -> tuple[IndexArray, FloatArray]:
    """Return each row's argmax and maximum. Ties go to the lowest index, and a row without a posterior gives -1."""
    row_count, pattern_count = posterior.shape
    if pattern_count > MAX_PATTERNS_FOR_COLUMN_SCAN:
        argmax = posterior.argmax(axis=1)
        max_probability = posterior[np.arange(row_count), argmax]
        return np.where(max_probability > 0, argmax, -1), max_probability
    # NumPy's argmax is slow along a short axis, so the columns are scanned one at a time.
    running_argmax = np.full(row_count, -1, dtype=np.int8)
    max_probability = np.zeros(row_count)
    for pattern_index, column in enumerate(posterior.T):
        # This is a branch-free `running_argmax[column > max_probability] = pattern_index`.
        running_argmax += (column > max_probability) * (pattern_index - running_argmax)
        np.maximum(max_probability, column, out=max_probability)
    return running_argmax.astype(np.int32), max_probability


def select_predicted_patterns(outcomes: Outcomes) -> IndexArray:
    """Return the index of each input's predicted pattern (its "guess" in the output), or -1 if it has none.

    The prediction is the pattern that the action names. If no action of the rule names a pattern, as with "accept"
    and "decline", it is the most probable pattern.
    """
    pattern_by_action = map_name_indices(outcomes.actions, outcomes.patterns).copy()
    pattern_by_action[outcomes.reject] = -1
    if pattern_by_action.max() < 0:
        return find_most_probable(outcomes.posterior)[0]
    return pattern_by_action.take(outcomes.action)


def compute_log_losses(outcomes: Outcomes) -> tuple[FloatArray, BoolArray]:
    """Return -ln P(label) for each input, and a mask of the inputs that have both a label and a posterior.

    The log loss is 0 outside the mask. Probabilities are clipped at `MIN_PROBABILITY`.
    """
    label = outcomes.label
    posterior = outcomes.posterior
    mask = label >= 0
    if not mask.any():
        return np.zeros(len(label)), mask
    flat_indices = np.arange(0, posterior.size, posterior.shape[1])
    flat_indices += label
    probability = posterior.take(flat_indices)
    # Only a row in which the label has probability 0 can lack a posterior.
    zero_rows = np.flatnonzero(probability == 0)
    mask[zero_rows] &= posterior[zero_rows].any(axis=1)
    np.maximum(probability, MIN_PROBABILITY, out=probability)
    log_loss = np.log(probability, out=probability)
    log_loss *= -mask.view(np.int8)
    return log_loss, mask


def append_no_decision_row(loss_table: FloatArray) -> FloatArray:
    """Return `loss_table` with a last row for the action -1: no decision costs the maximum loss for each label."""
    return np.vstack([loss_table, loss_table.max(axis=0)])


def compute_losses(loss_table: FloatArray, row_indices: IndexArray, label: IndexArray) -> FloatArray:
    """Return `loss_table[row_indices, label]` for each input, or 0 where it has no label."""
    if not loss_table.size:
        return np.zeros(len(label))
    losses: FloatArray = loss_table.take(row_indices * loss_table.shape[1] + label, mode="wrap")
    losses *= label >= 0
    return losses
