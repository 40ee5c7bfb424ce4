"""Split a log into a search sample and a holdout, and score a model on either."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from postprob.engines.pipeline import ActorPipeline
from postprob.log.reader import LogReader
from postprob.metrics.batch_means import MAX_BATCH_COUNT
from postprob.metrics.scoring import (
    append_no_decision_row,
    compute_log_losses,
    compute_losses,
    select_predicted_patterns,
)
from postprob.model.schema import Model
from postprob.runtime.alternative_model import redeclare_columns
from postprob.runtime.outcomes import LateLabelIndex, OutcomeBuilder, read_outcomes
from postprob.runtime.replay import decide_batches, read_logged_events, run_with_pipeline
from postprob.schema.changes import ColumnsChange
from postprob.schema.columns import Column
from postprob.schema.errors import InputError
from postprob.schema.events import EventBatch
from postprob.schema.outcomes import Outcomes
from postprob_primitives import allocation, buffers
from postprob_primitives.jit import Array

_MIN_LABEL_COUNT = MAX_BATCH_COUNT // 2
"""In the search sample, and in the holdout. Fewer labels give no confidence interval."""
_PROBABILITY_OFFSET = 1e-4
"""Bounds the log loss of one input, so that no single input decides a comparison."""


@dataclass(frozen=True)
class Scores:
    """Each array has an entry for each labelled input."""

    is_correct: Array
    loss: Array
    """By the model's loss table, or 0-1 loss if it has none."""
    log_loss: Array


@dataclass(frozen=True)
class Experiment:
    """A model's results on the search sample.

    In `label_indices` and `posteriors`, the patterns that have the same optimal action are merged into one.
    """

    scores: Scores
    label_indices: Array
    """The pattern index of each input, or -1 for an input without a label."""
    posteriors: Array
    loss_ranges: Array
    """For each labelled input, the loss of the worst action minus that of the best."""

    @property
    def bounded_log_losses(self) -> Array:
        """-log(P(label) + `_PROBABILITY_OFFSET`) for each labelled input."""
        is_labelled = self.label_indices >= 0
        return np.asarray(-np.log(self.posteriors[is_labelled, self.label_indices[is_labelled]] + _PROBABILITY_OFFSET))


class SearchSample:
    """The first `input_count` inputs of a log, held in memory. The search has no access to the rest."""

    def __init__(self, log: LogReader, input_count: int) -> None:
        self.batches = [events for _, events in read_logged_events(log, 0, input_count)]
        self._late_labels = LateLabelIndex(log)
        if sum(map(_count_learned_labels, self.batches)) < _MIN_LABEL_COUNT:
            raise InputError(
                f"fewer than {_MIN_LABEL_COUNT} labels arrive during the first {input_count:,} inputs",
                "Increase --sample, or use data that are labelled from the start.",
            )
        self.columns: dict[str, Column] = {}
        for events in self.batches:
            for change in events.changes:
                if isinstance(change, ColumnsChange):
                    self.columns |= change.columns

    def compute_outcomes(self, model: Model) -> list[Outcomes]:
        return run_with_pipeline(
            model, {}, lambda pipeline: list(_generate_outcomes(pipeline, self.batches, self._late_labels))
        )

    def run_experiment(self, model: Model) -> Experiment:
        batches = self.compute_outcomes(model)
        pattern_count = len(batches[-1].patterns)
        label_indices = np.concatenate([outcomes.label for outcomes in batches])
        posteriors = np.concatenate(
            [allocation.resize_array(outcomes.posterior, (len(outcomes.label), pattern_count)) for outcomes in batches]
        )
        scores = _compute_scores(batches)
        loss_matrix = batches[-1].loss
        if loss_matrix is None:
            return Experiment(scores, label_indices, posteriors, np.ones(len(scores.loss)))

        optimal_actions, group_by_pattern = np.unique(loss_matrix.argmin(axis=0), return_inverse=True)
        group_posteriors = [posteriors[:, group_by_pattern == k].sum(axis=1) for k in range(len(optimal_actions))]
        return Experiment(
            scores=scores,
            label_indices=np.where(label_indices >= 0, group_by_pattern[label_indices], -1),
            posteriors=np.stack(group_posteriors, axis=1),
            loss_ranges=np.ptp(loss_matrix, axis=0)[label_indices[label_indices >= 0]],
        )


def find_holdout_start(log: LogReader, holdout_fraction: float) -> int:
    """Return the index of the first input of the holdout, which has the last `holdout_fraction` of the labels."""
    label_masks = [outcomes.label >= 0 for outcomes in read_outcomes(log)]
    labelled_indices = np.flatnonzero(np.concatenate([np.empty(0, bool), *label_masks]))
    label_count = len(labelled_indices)
    holdout_count = round(holdout_fraction * label_count)
    if min(holdout_count, label_count - holdout_count) < _MIN_LABEL_COUNT:
        raise InputError(
            f"{label_count:,} labelled inputs are too few for a search sample and holdout={holdout_fraction:g}",
            f"Each part needs at least {_MIN_LABEL_COUNT} labels. Use more data, or change --holdout.",
        )
    return int(labelled_indices[-holdout_count])


def compute_holdout_scores(log: LogReader, model: Model, holdout_start: int) -> Scores:
    """Run `model` over the whole log, as in production, and score the inputs from `holdout_start` on."""
    batches = (events for _, events in read_logged_events(log, 0))

    def score_pipeline(pipeline: ActorPipeline) -> Scores:
        return _compute_scores(_generate_outcomes(pipeline, batches, LateLabelIndex(log)), holdout_start)

    return run_with_pipeline(model, {}, score_pipeline)


def _count_learned_labels(events: EventBatch) -> int:
    return int(np.count_nonzero(events.learning_mask & buffers.get_validity_mask(events.labels)))


def _generate_outcomes(
    pipeline: ActorPipeline, batches: Iterable[EventBatch], late_labels: LateLabelIndex
) -> Iterator[Outcomes]:
    outcome_builder = OutcomeBuilder(late_labels)
    redeclared = ((None, redeclare_columns(events, pipeline.configuration)) for events in batches)
    for _, events, decisions in decide_batches(pipeline, redeclared):
        if events.input_count:
            yield outcome_builder.build_outcomes(events, decisions, pipeline.plan.rule)


def _compute_scores(batches: Iterable[Outcomes], first_input: int = 0) -> Scores:
    """Score the labelled inputs whose index is at least `first_input`."""
    correct_masks, losses, log_losses = [], [], []
    for outcomes in batches:
        is_correct = select_predicted_patterns(outcomes) == outcomes.label
        if outcomes.loss is None:
            loss = 1.0 - is_correct
        else:
            loss = compute_losses(append_no_decision_row(outcomes.loss), outcomes.action, outcomes.label)
        is_scored = outcomes.label >= 0
        is_scored[: max(first_input - outcomes.first, 0)] = False
        correct_masks.append(is_correct[is_scored])
        losses.append(loss[is_scored])
        log_losses.append(compute_log_losses(outcomes)[0][is_scored])
    return Scores(np.concatenate(correct_masks), np.concatenate(losses), np.concatenate(log_losses))
