"""Choose the edges at which a number is binned: by quantiles, or by Gini impurity. Non-finite values are ignored."""

from collections.abc import Iterator

import numpy as np

from postprob_primitives.jit import Array

Edges = tuple[float, ...]

_GINI_QUANTILE_COUNT = 64
"""The edges of this many quantile bins are the candidates for a split by Gini impurity."""
_GINI_EDGE_COUNTS = 1, 3
"""The numbers of edges at which the greedy search by Gini impurity proposes a binning."""


def find_quantile_edges(values: Array, bin_count: int) -> Edges:
    """Return the edges of at most `bin_count` bins of about equal frequency. Constant `values` have no edges."""
    sorted_values = np.sort(values[np.isfinite(values)])
    distinct_values = np.unique(sorted_values)
    if len(distinct_values) < 2:
        return ()
    quantiles = sorted_values[np.arange(1, bin_count) * len(sorted_values) // bin_count]
    upper_indices = np.unique(np.maximum(np.searchsorted(distinct_values, quantiles), 1))
    return tuple(_find_shortest_decimal(distinct_values[k - 1], distinct_values[k]) for k in upper_indices)


def find_gini_edges(values: Array, label_indices: Array) -> Iterator[Edges]:
    """Yield the one edge that most reduces the Gini impurity of the labels, then three edges chosen greedily.

    `label_indices` has the pattern index of each input, or -1 for an input without a label.
    """
    candidate_edges = find_quantile_edges(values, _GINI_QUANTILE_COUNT)
    bin_count = len(candidate_edges) + 1
    is_usable = (label_indices >= 0) & np.isfinite(values)
    bin_indices = np.searchsorted(candidate_edges, values[is_usable], "right")
    counts = np.zeros((bin_count + 1, label_indices.max() + 1))
    np.add.at(counts, (bin_indices + 1, label_indices[is_usable]), 1)
    cumulative_counts = counts.cumsum(axis=0)

    def compute_purity(start: Array, stop: Array) -> Array:
        """Return sum_i n_i^2 / sum_i n_i, where n_i counts pattern i in the bins from `start` to `stop` - 1."""
        pattern_counts = cumulative_counts[stop] - cumulative_counts[start]
        return np.asarray((pattern_counts**2).sum(axis=-1) / np.maximum(pattern_counts.sum(axis=-1), 1))

    boundaries = np.array([0, bin_count])
    for edge_count in range(1, min(len(candidate_edges), max(_GINI_EDGE_COUNTS)) + 1):
        splits = np.setdiff1d(np.arange(bin_count), boundaries)
        next_boundary_indices = np.searchsorted(boundaries, splits)
        starts = boundaries[next_boundary_indices - 1]
        stops = boundaries[next_boundary_indices]
        gains = compute_purity(starts, splits) + compute_purity(splits, stops) - compute_purity(starts, stops)
        boundaries = np.sort(np.append(boundaries, splits[gains.argmax()]))
        if edge_count in _GINI_EDGE_COUNTS:
            yield tuple(candidate_edges[k - 1] for k in boundaries[1:-1])


def _find_shortest_decimal(low: float, high: float) -> float:
    """Round the midpoint of the interval (`low`, `high`] to the fewest digits that keep it in the interval."""
    midpoint = low / 2 + high / 2  # The sum of `low` and `high` could overflow.
    for digit_count in range(1, 17):
        rounded = float(f"{midpoint:.{digit_count}g}")
        if low < rounded <= high:
            return rounded
    return float(high)
