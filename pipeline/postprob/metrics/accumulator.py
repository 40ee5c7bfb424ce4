"""The mergeable counts behind the `Scores` of one set of inputs: a whole run, a window or a group."""

import math
from dataclasses import dataclass
from typing import TypedDict

import numpy as np

from postprob.metrics.arrays import (
    BoolArray,
    CountArray,
    FloatArray,
    IndexArray,
    add_with_padding,
    divide_or_none,
    pad_to_shape,
)
from postprob.metrics.auc import AucAccumulator, AucEstimate
from postprob.metrics.results import ActionScores, CalibrationBin, PatternScores, Scores
from postprob.metrics.scored_batch import ScoredBatch, Vocabulary

CALIBRATION_BIN_COUNT = 10


@dataclass(frozen=True)
class SizeLimits:
    """Bounds on the memory of a `ScoreAccumulator` and on the size of its `Scores`."""

    max_listed_names: float
    """With more patterns than this `Scores.patterns` is None, and with more actions `Scores.actions` is."""
    max_confusion_patterns: int
    """With more patterns than this `Scores.confusion` is None."""
    auc_bin_budget: int


# A run has one overall accumulator but many windows and groups, so only the former can afford high limits.
OVERALL_LIMITS = SizeLimits(max_listed_names=math.inf, max_confusion_patterns=2048, auc_bin_budget=1 << 22)
SUBSET_LIMITS = SizeLimits(max_listed_names=32, max_confusion_patterns=32, auc_bin_budget=1 << 15)


class ScoreAccumulator:
    """Accumulates batches, or other accumulators, and computes their `Scores`."""

    def __init__(self, limits: SizeLimits = SUBSET_LIMITS) -> None:
        self.input_count = 0
        self._labelled_count = 0
        self._rejected_count = 0
        self._repeated_label_count = 0
        self._log_loss_count = 0
        self._log_loss_sum = 0.0
        self._max_listed_names = limits.max_listed_names
        self._confusion = _ConfusionAccumulator(limits.max_confusion_patterns)
        self._actions = _ActionAccumulator()
        self._auc = AucAccumulator(limits.auc_bin_budget)
        self._calibration = _CalibrationAccumulator()

    def add_batch(self, batch: ScoredBatch) -> None:
        labelled = batch.filter_rows(batch.label >= 0)
        with_posterior = labelled.filter_rows(labelled.has_label_and_posterior)
        self.input_count += len(batch)
        self._labelled_count += len(labelled)
        self._rejected_count += int(batch.is_rejected.sum())
        self._repeated_label_count += int(labelled.repeats_previous_label.sum())
        self._log_loss_count += len(with_posterior)
        self._log_loss_sum += float(with_posterior.log_loss.sum())
        self._confusion.add_inputs(labelled.label, labelled.prediction, len(batch.vocabulary.patterns))
        self._actions.add_batch(batch, labelled)
        self._auc.add_inputs(with_posterior.label, with_posterior.quantized_posterior)
        self._calibration.add_inputs(with_posterior.confidence, with_posterior.is_most_probable_correct)

    def merge_from(self, other: "ScoreAccumulator") -> None:
        self.input_count += other.input_count
        self._labelled_count += other._labelled_count
        self._rejected_count += other._rejected_count
        self._repeated_label_count += other._repeated_label_count
        self._log_loss_count += other._log_loss_count
        self._log_loss_sum += other._log_loss_sum
        self._confusion.merge_from(other._confusion)
        self._actions.merge_from(other._actions)
        self._auc.merge_from(other._auc)
        self._calibration.merge_from(other._calibration)

    def compute_scores(self, vocabulary: Vocabulary) -> Scores:
        """Compute the metrics of the inputs added so far, with the pattern and action names of `vocabulary`."""
        auc_by_pattern = self._auc.compute_estimates()
        auc_estimates = auc_by_pattern.values()
        pattern_scores = None
        if len(vocabulary.patterns) <= self._max_listed_names:
            pattern_scores = self._confusion.compute_pattern_scores(vocabulary.patterns, auc_by_pattern)
        action_scores = None
        if len(vocabulary.actions) <= self._max_listed_names:
            action_scores = self._actions.compute_action_scores(vocabulary.actions)
        return Scores(
            events=self.input_count,
            labelled=self._labelled_count,
            priced=self._actions.loss_count,
            **self._confusion.compute_metrics(),
            log_loss=divide_or_none(self._log_loss_sum, self._log_loss_count),
            auc=divide_or_none(sum(estimate.value for estimate in auc_estimates), len(auc_estimates)),
            auc_error=divide_or_none(sum(estimate.error_bound for estimate in auc_estimates), len(auc_estimates)),
            kappa_temporal=self._confusion.compute_kappa(self._repeated_label_count),
            mean_loss=self._actions.mean_loss,
            reject_rate=divide_or_none(self._rejected_count, self.input_count),
            undecided_rate=divide_or_none(self.input_count - self._actions.decided_count, self.input_count),
            calibration_error=self._calibration.compute_error(),
            calibration=self._calibration.compute_bins(),
            patterns=pattern_scores,
            actions=action_scores,
            confusion=self._confusion.export_matrix(vocabulary.patterns),
        )


class _PredictionMetrics(TypedDict):
    """The fields of `Scores` that depend only on labels and predictions."""

    accuracy: float | None
    balanced_accuracy: float | None
    precision: float | None
    recall: float | None
    f1: float | None
    kappa: float | None
    majority_accuracy: float | None


class _ConfusionAccumulator:
    """The confusion matrix, with its marginals and its diagonal.

    The matrix is quadratic in the number of patterns, so beyond `max_patterns` only the marginals and the diagonal
    are updated.
    """

    def __init__(self, max_patterns: int) -> None:
        self._max_patterns = max_patterns
        # For each pattern, the three rows count labels, predictions and correct predictions.
        self._pattern_counts: CountArray = np.zeros((3, 0), np.int64)
        # The matrix is indexed by [label, prediction + 1], so column 0 is "no prediction".
        self._matrix: CountArray = np.zeros((0, 0), np.int64)

    def add_inputs(self, label: IndexArray, prediction: IndexArray, pattern_count: int) -> None:
        """Count labelled inputs. A `prediction` of -1 means that there is none."""
        # This is a branch-free `np.where(label == prediction, label, -1)`.
        correct_label = (label + 1) * (label == prediction) - 1
        counts = [_count_indices(indices, pattern_count) for indices in (label, prediction, correct_label)]
        self._pattern_counts = add_with_padding(self._pattern_counts, np.array(counts))
        if pattern_count <= self._max_patterns:
            self._matrix = pad_to_shape(self._matrix, (pattern_count, pattern_count + 1))
            np.add.at(self._matrix.reshape(-1), label * (pattern_count + 1) + prediction + 1, 1)

    def merge_from(self, other: "_ConfusionAccumulator") -> None:
        self._pattern_counts = add_with_padding(self._pattern_counts, other._pattern_counts)
        self._matrix = add_with_padding(self._matrix, other._matrix)

    def export_matrix(self, patterns: tuple[str, ...]) -> dict[str, dict[str, int]] | None:
        """Return the non-zero counts by label and prediction, or None if there are too many patterns."""
        if len(patterns) > self._max_patterns:
            return None
        return {
            label: {patterns[prediction]: int(row[prediction]) for prediction in np.flatnonzero(row)}
            for label, row in zip(patterns, self._matrix[:, 1:], strict=False)
            if row.any()
        }

    def compute_metrics(self) -> _PredictionMetrics:
        """Compute the metrics of the predictions.

        As in scikit-learn, macro averages are over the patterns that occur as a label or a prediction, and 0 / 0
        counts as 0.
        """
        label_counts, prediction_counts, correct_counts = self._pattern_counts.astype(float)
        input_count = label_counts.sum()
        occurring_pattern_count = np.count_nonzero(label_counts + prediction_counts)
        precision_sum = (correct_counts / np.maximum(prediction_counts, 1)).sum()
        recall_sum = (correct_counts / np.maximum(label_counts, 1)).sum()
        f1_sum = (2 * correct_counts / np.maximum(label_counts + prediction_counts, 1)).sum()
        chance_correct_count = (label_counts * prediction_counts).sum() / max(input_count, 1)
        return {
            "accuracy": divide_or_none(correct_counts.sum(), input_count),
            "balanced_accuracy": divide_or_none(recall_sum, np.count_nonzero(label_counts)),
            "precision": divide_or_none(precision_sum, occurring_pattern_count),
            "recall": divide_or_none(recall_sum, occurring_pattern_count),
            "f1": divide_or_none(f1_sum, occurring_pattern_count),
            "kappa": self.compute_kappa(chance_correct_count),
            "majority_accuracy": divide_or_none(label_counts.max(initial=0), input_count),
        }

    def compute_kappa(self, baseline_correct_count: float) -> float | None:
        """Return the fraction of a baseline's errors that the predictions avoid."""
        input_count, _, correct_count = self._pattern_counts.sum(axis=1)
        return divide_or_none(correct_count - baseline_correct_count, input_count - baseline_correct_count)

    def compute_pattern_scores(
        self, patterns: tuple[str, ...], auc_by_pattern: dict[int, AucEstimate]
    ) -> dict[str, PatternScores]:
        counts_by_pattern = pad_to_shape(self._pattern_counts, (3, len(patterns))).T.tolist()
        return {
            patterns[index]: PatternScores(
                labelled=label_count,
                guessed=prediction_count,
                precision=divide_or_none(correct_count, prediction_count),
                recall=divide_or_none(correct_count, label_count),
                f1=divide_or_none(2 * correct_count, label_count + prediction_count),
                auc=float(auc_by_pattern[index].value) if index in auc_by_pattern else None,
            )
            for index, (label_count, prediction_count, correct_count) in enumerate(counts_by_pattern)
        }


# These are the row indices of `_ActionAccumulator._totals`.
_TOTALS_ROW_COUNT = 5
_TAKEN_COUNT, _LABELLED_COUNT, _LOSS_COUNT, _CONSTANT_LOSS_SUM, _RULE_LOSS_SUM = range(_TOTALS_ROW_COUNT)


class _ActionAccumulator:
    """The frequency of each action, the loss incurred, and the loss that each constant action would have incurred.

    The rule may change during a run, so each action has its own count of the inputs whose loss table included it.
    """

    def __init__(self) -> None:
        self.loss_count = 0
        self._loss_sum = 0.0
        self._totals: FloatArray = np.zeros((_TOTALS_ROW_COUNT, 0))

    @property
    def decided_count(self) -> int:
        """The number of inputs that have an action."""
        return int(self._totals[_TAKEN_COUNT].sum())

    @property
    def mean_loss(self) -> float | None:
        """The mean loss of the labelled inputs that were decided under a loss table."""
        return divide_or_none(self._loss_sum, self.loss_count)

    def add_batch(self, batch: ScoredBatch, labelled: ScoredBatch) -> None:
        """Count the inputs of `batch`. `labelled` is the subset of them that has a label."""
        action_count = len(batch.vocabulary.actions)
        self._totals = pad_to_shape(self._totals, (_TOTALS_ROW_COUNT, action_count))
        self._totals[_TAKEN_COUNT] += _count_indices(batch.action, action_count)
        self._totals[_LABELLED_COUNT] += _count_indices(labelled.action, action_count)
        if batch.loss_table is None:
            return
        loss_sum = float(labelled.loss.sum())
        label_counts = np.bincount(labelled.label, minlength=batch.loss_table.shape[1])
        self._totals[_LOSS_COUNT, batch.rule_actions] += len(labelled)
        self._totals[_CONSTANT_LOSS_SUM, batch.rule_actions] += batch.loss_table @ label_counts
        self._totals[_RULE_LOSS_SUM, batch.rule_actions] += loss_sum
        self.loss_count += len(labelled)
        self._loss_sum += loss_sum

    def merge_from(self, other: "_ActionAccumulator") -> None:
        self.loss_count += other.loss_count
        self._loss_sum += other._loss_sum
        self._totals = add_with_padding(self._totals, other._totals)

    def compute_action_scores(self, actions: tuple[str, ...]) -> dict[str, ActionScores]:
        totals_by_action = pad_to_shape(self._totals, (_TOTALS_ROW_COUNT, len(actions))).T
        return {
            action: ActionScores(
                taken=int(totals[_TAKEN_COUNT]),
                labelled_share=divide_or_none(totals[_LABELLED_COUNT], totals[_TAKEN_COUNT]),
                priced=int(totals[_LOSS_COUNT]),
                constant_loss=divide_or_none(totals[_CONSTANT_LOSS_SUM], totals[_LOSS_COUNT]),
                rule_loss=divide_or_none(totals[_RULE_LOSS_SUM], totals[_LOSS_COUNT]),
            )
            for action, totals in zip(actions, totals_by_action, strict=True)
        }


class _CalibrationAccumulator:
    """The accuracy of the most probable pattern, in equal-width bins of its probability (the confidence)."""

    def __init__(self) -> None:
        # For each bin, the three rows are the input count, the confidence sum and the correct count.
        self._totals = np.zeros((3, CALIBRATION_BIN_COUNT))

    def add_inputs(self, confidence: FloatArray, is_correct: BoolArray) -> None:
        """Count inputs that all have a label and a posterior."""
        bin_numbers = np.ceil(confidence * CALIBRATION_BIN_COUNT).astype(np.intp)
        bin_indices = np.minimum(bin_numbers, CALIBRATION_BIN_COUNT) - 1
        self._totals += [
            np.bincount(bin_indices, weights, minlength=CALIBRATION_BIN_COUNT)
            for weights in (None, confidence, is_correct)
        ]

    def merge_from(self, other: "_CalibrationAccumulator") -> None:
        self._totals += other._totals

    def compute_bins(self) -> list[CalibrationBin]:
        """Return the non-empty bins."""
        return [
            CalibrationBin(
                low=index / CALIBRATION_BIN_COUNT,
                high=(index + 1) / CALIBRATION_BIN_COUNT,
                labelled=int(input_count),
                confidence=confidence_sum / input_count,
                accuracy=correct_count / input_count,
            )
            for index, (input_count, confidence_sum, correct_count) in enumerate(self._totals.T.tolist())
            if input_count
        ]

    def compute_error(self) -> float | None:
        """Return the expected calibration error: the mean of |confidence - accuracy| over bins, weighted by size."""
        input_counts, confidence_sums, correct_counts = self._totals
        return divide_or_none(np.abs(confidence_sums - correct_counts).sum(), input_counts.sum())


def _count_indices(indices: IndexArray, size: int) -> CountArray:
    """Count the occurrences of each index in `range(size)`, ignoring -1."""
    return np.bincount(indices + 1, minlength=size + 1)[1:]
