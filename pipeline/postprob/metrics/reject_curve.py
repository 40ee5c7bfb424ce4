"""The error-reject curve: the error rate that remains after rejecting the least confident inputs."""

import numpy as np

from postprob.metrics.auc import QUANTIZATION_BITS, dequantize_probabilities, quantize_probabilities
from postprob.metrics.results import RejectPoint
from postprob.metrics.scored_batch import ScoredBatch

HISTOGRAM_BITS = 14
MAX_POINT_COUNT = 100


class RejectCurveAccumulator:
    """Histograms, by confidence, of the inputs that have a label and a posterior, and of the errors among them."""

    def __init__(self) -> None:
        self._input_counts = np.zeros(1 << HISTOGRAM_BITS, np.int64)
        self._error_counts = np.zeros(1 << HISTOGRAM_BITS, np.int64)

    def add_batch(self, batch: ScoredBatch) -> None:
        bin_indices = quantize_probabilities(batch.confidence) >> (QUANTIZATION_BITS - HISTOGRAM_BITS)
        is_error = batch.has_label_and_posterior & ~batch.is_most_probable_correct
        np.add.at(self._input_counts, bin_indices[batch.has_label_and_posterior], 1)
        np.add.at(self._error_counts, bin_indices[is_error], 1)

    def compute_points(self) -> list[RejectPoint]:
        """Return points about 1% of the inputs apart. Each is exact, because its threshold is a bin edge."""
        occupied_bins = np.flatnonzero(self._input_counts)
        if not len(occupied_bins):
            return []
        thresholds = dequantize_probabilities(occupied_bins << (QUANTIZATION_BITS - HISTOGRAM_BITS))
        # Suffix sums give the counts at or above each threshold.
        accepted_counts = self._input_counts[occupied_bins][::-1].cumsum()[::-1]
        error_counts = self._error_counts[occupied_bins][::-1].cumsum()[::-1]
        input_count = accepted_counts[0]
        rejected_counts = input_count - accepted_counts
        _, point_indices = np.unique(rejected_counts * MAX_POINT_COUNT // input_count, return_index=True)
        return [
            RejectPoint(
                threshold=float(thresholds[i]),
                reject_rate=float(rejected_counts[i] / input_count),
                error=float(error_counts[i] / accepted_counts[i]),
            )
            for i in point_indices
        ]
