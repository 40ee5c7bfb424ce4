"""The one-vs-rest area under the ROC curve in bounded memory, from histograms of quantized probabilities."""

from typing import NamedTuple

import numpy as np

from postprob.metrics.arrays import CountArray, FloatArray, IndexArray, add_with_padding, pad_to_shape

QUANTIZATION_BITS = 20
MIN_HISTOGRAM_BITS = 7
LOG_ODDS_SCALE = 6.0


def quantize_probabilities(probabilities: FloatArray) -> IndexArray:
    """Map probabilities monotonically to integers below 2^QUANTIZATION_BITS.

    The integers are linear in z / (LOG_ODDS_SCALE + |z|), where z is the log odds. The resolution is highest around
    a probability of 0.5, but still separates 1e-200 from 1e-100, which an overconfident model requires.
    """
    with np.errstate(divide="ignore"):
        z = np.log(probabilities / np.maximum(1 - probabilities, 0))
    np.clip(z, -1e3, 1e3, out=z)
    z /= LOG_ODDS_SCALE + np.abs(z)
    z += 1
    z *= 1 << (QUANTIZATION_BITS - 1)
    return z.astype(np.int32)


def dequantize_probabilities(quantized: IndexArray) -> FloatArray:
    """Invert `quantize_probabilities`: return the lowest probability that maps to each integer."""
    squashed_log_odds = quantized / (1 << (QUANTIZATION_BITS - 1)) - 1
    with np.errstate(divide="ignore", over="ignore"):
        inverse_odds: FloatArray = np.exp(-LOG_ODDS_SCALE * squashed_log_odds / (1 - np.abs(squashed_log_odds)))
    return 1 / (1 + inverse_odds)


class AucEstimate(NamedTuple):
    """An AUC, and an upper bound on its distance from the exact value."""

    value: float
    error_bound: float


class AucAccumulator:
    """Two histograms of each pattern's probability: over all inputs, and over those labelled with the pattern.

    The patterns share about `bin_budget` bins, so adjacent bins are merged as more patterns appear.
    """

    def __init__(self, bin_budget: int) -> None:
        self._bin_budget = bin_budget
        self._histogram_bits = QUANTIZATION_BITS
        self._input_count = 0
        self._total_counts: CountArray = np.zeros((0, 1 << QUANTIZATION_BITS), np.int64)
        self._positive_counts: CountArray = self._total_counts.copy()

    def add_inputs(self, label: IndexArray, quantized_posterior: IndexArray) -> None:
        """Count inputs that all have a label and a posterior."""
        input_count, pattern_count = quantized_posterior.shape
        self._ensure_capacity(pattern_count)
        flat_indices = quantized_posterior >> (QUANTIZATION_BITS - self._histogram_bits)
        flat_indices += np.arange(pattern_count, dtype=np.int32) << self._histogram_bits
        positive_indices = flat_indices.take(np.arange(input_count) * pattern_count + label)
        np.add.at(self._total_counts.reshape(-1), flat_indices.reshape(-1), 1)
        np.add.at(self._positive_counts.reshape(-1), positive_indices, 1)
        self._input_count += input_count

    def merge_from(self, other: "AucAccumulator") -> None:
        """Add the counts of `other`, after resizing both to the same patterns and bins."""
        self._ensure_capacity(len(other._total_counts))
        other._ensure_capacity(len(self._total_counts))
        if other._input_count:
            self._total_counts = add_with_padding(self._total_counts, other._total_counts)
            self._positive_counts = add_with_padding(self._positive_counts, other._positive_counts)
            self._input_count += other._input_count

    def compute_estimates(self) -> dict[int, AucEstimate]:
        """Return the AUC, by pattern index, of each pattern that has both positive and negative inputs.

        A positive and a negative input in the same bin count as a tie, so each such pair is off by at most 1/2.
        """
        positives = self._positive_counts
        negatives = self._total_counts - positives
        pair_counts = positives.sum(axis=1, dtype=float) * negatives.sum(axis=1)
        half_tie_counts = np.einsum("pb,pb->p", positives, negatives, dtype=float) / 2
        u_statistics = np.einsum("pb,pb->p", positives, negatives.cumsum(axis=1), dtype=float) - half_tie_counts
        return {
            int(i): AucEstimate(u_statistics[i] / pair_counts[i], half_tie_counts[i] / pair_counts[i])
            for i in np.flatnonzero(pair_counts)
        }

    def _ensure_capacity(self, pattern_count: int) -> None:
        """Add histograms until there are `pattern_count`, and merge bins to stay within the budget."""
        previous_count = len(self._total_counts)
        if pattern_count <= previous_count:
            return
        bits_within_budget = (self._bin_budget // pattern_count).bit_length() - 1
        bits = min(self._histogram_bits, max(MIN_HISTOGRAM_BITS, bits_within_budget))
        grouped_shape = (previous_count, 1 << bits, 1 << (self._histogram_bits - bits))

        def resize_histograms(counts: CountArray) -> CountArray:
            return pad_to_shape(counts.reshape(grouped_shape).sum(axis=2), (pattern_count, 0))

        self._total_counts = resize_histograms(self._total_counts)
        self._positive_counts = resize_histograms(self._positive_counts)
        # A new pattern had probability 0 for every earlier input.
        self._total_counts[previous_count:, 0] = self._input_count
        self._histogram_bits = bits
