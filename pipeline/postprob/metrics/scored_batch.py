"""Per-input scores, computed once and shared by the overall, window and group accumulators."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from postprob.metrics.arrays import BoolArray, FloatArray, IndexArray, map_name_indices, merge_names
from postprob.metrics.auc import quantize_probabilities
from postprob.metrics.scoring import (
    append_no_decision_row,
    compute_log_losses,
    compute_losses,
    find_most_probable,
    select_predicted_patterns,
    split_into_chunks,
)
from postprob.schema.outcomes import Outcomes

_BATCH_LEVEL_FIELDS = ("vocabulary", "rule_actions", "loss_table")


@dataclass(frozen=True)
class Vocabulary:
    """The patterns seen so far, and the actions of every rule seen so far. Both are append-only."""

    patterns: tuple[str, ...] = ()
    actions: tuple[str, ...] = ()


@dataclass(frozen=True)
class ScoredBatch:
    """The scores of inputs that were decided under one rule. Patterns and actions are indices into `vocabulary`."""

    vocabulary: Vocabulary
    rule_actions: IndexArray
    """The actions of the rule, in the order of the rows of `loss_table`."""
    loss_table: FloatArray | None

    # Each remaining field has one row for each input.
    label: IndexArray
    prediction: IndexArray
    action: IndexArray
    is_rejected: BoolArray
    repeats_previous_label: BoolArray
    """Whether the label equals that of the previous labelled input."""
    loss: FloatArray
    log_loss: FloatArray
    has_label_and_posterior: BoolArray
    confidence: FloatArray
    """The maximum posterior probability."""
    is_most_probable_correct: BoolArray
    """Whether the most probable pattern is the label."""
    quantized_posterior: IndexArray

    def __len__(self) -> int:
        return len(self.label)

    def __getitem__(self, rows: slice | IndexArray) -> "ScoredBatch":
        columns = {
            name: array[rows] if isinstance(rows, slice) else array.take(rows, axis=0)
            for name, array in vars(self).items()
            if name not in _BATCH_LEVEL_FIELDS
        }
        return ScoredBatch(self.vocabulary, self.rule_actions, self.loss_table, **columns)

    def filter_rows(self, mask: BoolArray) -> "ScoredBatch":
        """Return the inputs for which `mask` is true."""
        return self if mask.all() else self[np.flatnonzero(mask)]

    def split_by_group(self, group_indices: IndexArray) -> Iterator[tuple[int, "ScoredBatch"]]:
        """Yield the index and the inputs of each non-empty group. `group_indices` must fit in a uint16."""
        sorted_batch = self[np.argsort(group_indices.astype(np.uint16), kind="stable")]
        sizes = np.bincount(group_indices)
        ends = sizes.cumsum()
        for index in np.flatnonzero(sizes):
            yield int(index), sorted_batch[ends[index] - sizes[index] : ends[index]]


def score_batches(batches: Iterable[Outcomes]) -> Iterator[tuple[int, ScoredBatch, pa.RecordBatch | None]]:
    """Score `batches` in chunks. Yield each chunk's first input index, its scores and its input columns."""
    vocabulary = Vocabulary()
    previous_label = -1
    for outcomes in batches:
        vocabulary = Vocabulary(outcomes.patterns, merge_names(vocabulary.actions, outcomes.actions))
        extended_loss_table = None if outcomes.loss is None else append_no_decision_row(outcomes.loss)
        for chunk in split_into_chunks(outcomes):
            repeats_previous_label, previous_label = _find_repeated_labels(chunk.label, previous_label)
            scored_batch = _score_chunk(chunk, vocabulary, extended_loss_table, repeats_previous_label)
            yield chunk.first, scored_batch, chunk.inputs


def _find_repeated_labels(label: IndexArray, previous_label: int) -> tuple[BoolArray, int]:
    """Return a mask of the inputs that repeat the previous label, and the `previous_label` for the next chunk."""
    labelled_rows = np.flatnonzero(label >= 0)
    label_sequence = np.concatenate([[previous_label], label[labelled_rows]])
    is_repeat = np.zeros(len(label), bool)
    is_repeat[labelled_rows] = label_sequence[1:] == label_sequence[:-1]
    return is_repeat, int(label_sequence[-1])


def _score_chunk(
    chunk: Outcomes, vocabulary: Vocabulary, extended_loss_table: FloatArray | None, repeats_previous_label: BoolArray
) -> ScoredBatch:
    """Score each input of `chunk`. `extended_loss_table` is `chunk.loss` with the row for no decision."""
    action_indices = map_name_indices(chunk.actions, vocabulary.actions)
    most_probable, confidence = find_most_probable(chunk.posterior)
    log_loss, has_label_and_posterior = compute_log_losses(chunk)
    if extended_loss_table is None:
        loss = np.zeros(len(chunk.label))
    else:
        loss = compute_losses(extended_loss_table, chunk.action, chunk.label)
    return ScoredBatch(
        vocabulary,
        rule_actions=action_indices[:-1],
        loss_table=chunk.loss,
        label=chunk.label,
        prediction=select_predicted_patterns(chunk),
        action=action_indices.take(chunk.action),
        is_rejected=(chunk.action == chunk.reject) & (chunk.reject >= 0),
        repeats_previous_label=repeats_previous_label,
        loss=loss,
        log_loss=log_loss,
        has_label_and_posterior=has_label_and_posterior,
        confidence=confidence,
        is_most_probable_correct=most_probable == chunk.label,
        quantized_posterior=quantize_probabilities(chunk.posterior),
    )
