"""The running metrics that every run updates as it decides inputs."""

import math
from collections import Counter
from typing import Any

import numpy as np

from postprob.metrics.arrays import FloatArray, divide_or_none
from postprob.metrics.scoring import (
    append_no_decision_row,
    compute_log_losses,
    select_predicted_patterns,
    split_into_chunks,
)
from postprob.schema.outcomes import Outcomes

FIXED_POINT_SCALE = 2.0**40


class Tally:
    """Running accuracy, log loss and mean loss. Each is None while it is undefined.

    All sums are integers (log losses are summed in fixed point), so no result depends on the batch boundaries.
    """

    def __init__(self) -> None:
        self.events = 0
        self.labelled = 0
        self._correct_count = 0
        self._log_loss_count = 0
        self._fixed_point_log_loss_sum = 0
        self._count_by_loss: Counter[float] = Counter()

    def add(self, outcomes: Outcomes) -> None:
        """Update the metrics with one batch."""
        for chunk in split_into_chunks(outcomes):
            has_label = chunk.label >= 0
            is_correct = (select_predicted_patterns(chunk) == chunk.label) & has_label
            log_loss, has_log_loss = compute_log_losses(chunk)
            log_loss *= FIXED_POINT_SCALE
            self.events += len(has_label)
            self.labelled += int(np.count_nonzero(has_label))
            self._correct_count += int(np.count_nonzero(is_correct))
            self._log_loss_count += int(np.count_nonzero(has_log_loss))
            self._fixed_point_log_loss_sum += int(log_loss.astype(np.int64).sum())
        if outcomes.loss is not None:
            self._count_losses(outcomes, append_no_decision_row(outcomes.loss))

    def add_tally(self, other: "Tally") -> None:
        """Add the counts of `other`, which scored other inputs."""
        for name, count in vars(other).items():
            setattr(self, name, getattr(self, name) + count)

    def encode_counts(self) -> dict[str, Any]:
        """Return the state as JSON values."""
        return vars(self) | {"_count_by_loss": list(self._count_by_loss.items())}

    @classmethod
    def decode_counts(cls, counts: dict[str, Any]) -> "Tally":
        tally = cls()
        vars(tally).update(counts, _count_by_loss=Counter(dict(counts["_count_by_loss"])))
        return tally

    @property
    def accuracy(self) -> float | None:
        """The fraction of labelled inputs whose predicted pattern is the label."""
        return divide_or_none(self._correct_count, self.labelled)

    @property
    def log_loss(self) -> float | None:
        """The mean of -ln P(label) over the labelled inputs that have a posterior."""
        return divide_or_none(self._fixed_point_log_loss_sum / FIXED_POINT_SCALE, self._log_loss_count)

    @property
    def mean_loss(self) -> float | None:
        """The mean loss of the labelled inputs that were decided under a loss table."""
        loss_sum = math.fsum(loss * count for loss, count in self._count_by_loss.items())
        return divide_or_none(loss_sum, self._count_by_loss.total())

    def _count_losses(self, outcomes: Outcomes, loss_table: FloatArray) -> None:
        """Count how many labelled inputs incur each value of `loss_table`."""
        # Each input is counted at [action + 1, label + 1], so row 0 is "no decision" and column 0 is "no label".
        row_count = loss_table.shape[0]
        column_count = loss_table.shape[1] + 1
        flat_indices = outcomes.action * column_count
        flat_indices += outcomes.label
        flat_indices += column_count + 1
        counts = np.bincount(flat_indices, minlength=row_count * column_count).reshape(row_count, column_count)
        labelled_counts = counts[:, 1:]
        for row, label in zip(*labelled_counts.nonzero(), strict=True):
            self._count_by_loss[float(loss_table[row - 1, label])] += int(labelled_counts[row, label])
