"""Gaussian likelihoods, learned online: log P(x | i) = -(|L^-1 (x - mean_i)|^2 + log det(L L')) / 2.

Means and scatter matrices use Welford's update, relative to the first value of each column, which avoids cancellation.
A pattern's covariance is shrunk toward the pooled covariance, and that toward the columns' variances, so it stays
nonsingular with few labels and with collinear columns. The Cholesky factor L is recomputed on a schedule counted in
labels. A column that is missing, infinite or constant is excluded. `covariance.py` describes the matrix layout.
"""

from typing import NamedTuple

import numpy as np

from postprob_actors.messages import DECIDES, LEARNS, RowMetadata, State, StateItems
from postprob_actors.plan import GaussianCharacteristic
from postprob_actors.store.covariance import (
    COLUMN_COUNT,
    COLUMN_MEAN,
    COLUMN_SCATTER,
    DEGREES_OF_FREEDOM,
    INVERSE_DIAGONAL,
    MIN_VARIANCE,
    ORIGIN,
    factorize_cholesky,
    fill_pattern_covariance,
    fill_pooled_covariance,
    update_scatter,
    whiten_vector,
)
from postprob_actors.store.indicators import VOCABULARY_WIDTH, count_indicators, fill_indicators
from postprob_primitives import allocation
from postprob_primitives.jit import (
    Array,
    Bytes,
    Float32Matrix,
    Float32Vector,
    Floats,
    Indices,
    Matrix,
    Out,
    Tensor,
    inline,
    kernel,
)
from postprob_primitives.numerics import softmax

# The rows of a pattern's `pattern_statistics`, which have an element for each dimension.
_COUNT, _MEAN, _WHITENED_MEAN = range(3)
# The columns of `counters`: the decayed label count, the label count, and the label count at the next factorization.
_DECAYED_COUNT, _LABEL_COUNT, _NEXT_FACTORIZATION = range(3)

_MAX_MAGNITUDE = 1e100
"""A value of this magnitude or more is treated as missing."""
_MIN_LOG_LIKELIHOOD = -1e300
_DECLARED_LABEL_COUNT = 1e30
"""The label count of a Gaussian whose parameters the model declares."""


class _GaussianState(NamedTuple):
    column_statistics: Array
    counters: Array
    """Row 0 is for all patterns, and row 1 + i for pattern i."""
    pattern_statistics: Array
    diagonals: Array
    scatter: Array
    factors: Array
    """The Cholesky factor of each group."""
    pooled_covariance: Array
    vocabularies: Array
    """The values of each categorical column, as `indicators.py` describes."""


_STATE_KEYS = "columns", "tallies", "patterns", "diagonals", "scatter", "factor", "pooled", "known"
"""The last component of the snapshot key of each field of `_GaussianState`."""


class GaussianModel:
    """The state of one Gaussian characteristic: a normal distribution for each pattern."""

    def __init__(self, characteristic_index: int, characteristic: GaussianCharacteristic) -> None:
        self._characteristic = characteristic
        self._state_keys = [f"gaussian/{characteristic_index}/{key}" for key in _STATE_KEYS]
        self._state = _GaussianState(*map(np.zeros, self._compute_state_shapes(0)))
        self._numeric_indices = np.array(characteristic.values, np.int32)
        self._category_indices = np.array(characteristic.categories, np.int32)
        self._is_trainable = not characteristic.given
        self._is_spherical = characteristic.covariance == "spherical"
        self._memory = characteristic.memory or np.inf
        self._scratch = np.empty((4, characteristic.dimensions))
        self._row_scores = np.empty(0)
        if characteristic.given:
            self._set_declared_parameters(*characteristic.given)

    def _set_declared_parameters(self, means: Array, covariances: Array) -> None:
        self._resize_state(len(means))
        state = self._state
        state.counters[:, [_DECAYED_COUNT, _LABEL_COUNT]] = _DECLARED_LABEL_COUNT
        state.pattern_statistics[:, _MEAN] = means
        state.factors[1:] = covariances
        _factorize_declared_covariances(state.factors, state.diagonals)

    def _compute_state_shapes(self, pattern_capacity: int) -> list[tuple[int, ...]]:
        dimension_count = self._characteristic.dimensions
        group_count, matrix_width = self._characteristic.get_covariance_shape(pattern_capacity)
        return [
            (4, dimension_count),  # column_statistics
            (1 + pattern_capacity, 3),  # counters
            (pattern_capacity, 3, dimension_count),  # pattern_statistics
            (group_count, 3, dimension_count),  # diagonals
            (group_count, dimension_count, matrix_width),  # scatter
            (group_count, dimension_count, matrix_width),  # factors
            (dimension_count, matrix_width),  # pooled_covariance
            (len(self._characteristic.categories), VOCABULARY_WIDTH),  # vocabularies
        ]

    def _resize_state(self, pattern_capacity: int) -> None:
        shapes = self._compute_state_shapes(pattern_capacity)
        self._state = _GaussianState(*map(allocation.resize_array, self._state, shapes))

    def score_and_learn(
        self, rows: RowMetadata, values: Array, pattern_capacity: int, scores: Array, totals: Array
    ) -> None:
        """Fill `scores` with each row's log likelihoods minus their maximum, and then learn the row's label."""
        if pattern_capacity > len(self._state.pattern_statistics) and self._is_trainable:
            self._resize_state(pattern_capacity)
        if len(self._row_scores) != scores.shape[1]:
            self._row_scores = np.empty(scores.shape[1])
        _score_and_learn(
            rows.flags,
            rows.label,
            values,
            self._numeric_indices,
            self._category_indices,
            self._is_trainable,
            self._is_spherical,
            self._characteristic.shrinkage,
            self._memory,
            self._characteristic.clip,
            *self._state,
            self._scratch,
            self._row_scores,
            scores,
            totals,
        )

    def get_used_bytes(self) -> int:
        return sum(array.nbytes for array in self._state)

    def export_state(self) -> StateItems:
        yield from zip(self._state_keys, self._state, strict=True)

    def restore_state(self, state: State) -> None:
        if self._state_keys[0] in state:
            self._state = _GaussianState(*(state[key].copy() for key in self._state_keys))


@kernel
def convert_to_probabilities(
    prior: Matrix, totals: Float32Vector, row_scores: Out[Floats], scores: Out[Float32Matrix]
) -> None:
    """Replace log likelihoods by a_ji, proportional to prior * e^score, for a combiner of the form "sum".

    A row that abstains gets zeros. `row_scores` is scratch space.
    """
    for row in range(len(scores)):
        for i in range(len(row_scores)):
            row_scores[i] = scores[row, i]
        softmax(row_scores, prior[row], len(row_scores))
        for i in range(len(row_scores)):
            scores[row, i] = row_scores[i] if totals[row] else 0.0


@kernel
def _factorize_declared_covariances(factors: Out[Tensor], diagonals: Out[Tensor]) -> None:
    """Replace the covariance matrix of each pattern in `factors` by its Cholesky factor."""
    for group in range(1, len(factors)):
        factorize_cholesky(factors.shape[1], factors[group], diagonals[group])


@inline
def _update_means(
    x: Floats, memory: float, column_statistics: Matrix, statistics: Matrix, deviations: Floats, is_counted: Floats
) -> None:
    """Add x to the statistics of the columns and to the `statistics` of its pattern, by Welford's update.

    With n earlier values of the pattern, limited to `memory`, fill `deviations` with (x - mean) * sqrt(n / (n + 1)) and
    `is_counted` with n > 0. A dimension that the pattern has never had takes the mean of the column.
    """
    for k in range(len(x)):
        deviations[k] = 0.0
        is_counted[k] = 0.0
        if x[k] == x[k]:
            column_delta = x[k] - column_statistics[COLUMN_MEAN, k]
            column_statistics[COLUMN_COUNT, k] += 1.0
            column_statistics[COLUMN_MEAN, k] += column_delta / column_statistics[COLUMN_COUNT, k]
            column_statistics[COLUMN_SCATTER, k] += column_delta * (x[k] - column_statistics[COLUMN_MEAN, k])
            delta = x[k] - statistics[_MEAN, k]
            count = min(statistics[_COUNT, k], memory)
            statistics[_COUNT, k] = count + 1.0
            statistics[_MEAN, k] += delta / (count + 1.0)
            deviations[k] = delta * np.sqrt(count / (count + 1.0))
            is_counted[k] = count > 0.0
        elif not statistics[_COUNT, k]:
            statistics[_MEAN, k] = column_statistics[COLUMN_MEAN, k]


@inline
def _count_label(counters: Floats, memory: float) -> tuple[float, bool]:
    """Count a label in one group. Return the decay of its scatter matrix, and whether a factorization is due."""
    decay = min(memory / counters[_DECAYED_COUNT], 1.0)
    counters[_DECAYED_COUNT] = decay * counters[_DECAYED_COUNT] + 1.0
    counters[_LABEL_COUNT] += 1.0
    is_due = counters[_LABEL_COUNT] >= counters[_NEXT_FACTORIZATION]
    if is_due:
        counters[_NEXT_FACTORIZATION] = counters[_LABEL_COUNT] + min(counters[_DECAYED_COUNT] / 12, 512.0)
    return decay, is_due


@inline
def _fill_log_likelihoods(
    x: Floats, counters: Matrix, pattern_statistics: Tensor, diagonals: Tensor, factors: Tensor, z: Floats, out: Floats
) -> None:
    """Fill `out[i]` with log P(x | i) minus the maximum over i. A pattern without labels gets the minimum.

    `z` is scratch space.
    """
    is_per_pattern = len(factors) > 1
    # With a single covariance matrix and no missing value, x is whitened once for all patterns.
    is_whitened_once = not is_per_pattern
    for k in range(len(x)):
        z[k] = x[k]
        is_whitened_once &= x[k] == x[k]
    if is_whitened_once:
        whiten_vector(z, factors[0], diagonals[0])
    max_score, min_score = -np.inf, np.inf
    for i in range(len(out)):
        if not counters[1 + i, _LABEL_COUNT]:
            continue
        score = 0.0
        if is_whitened_once:
            for k in range(len(x)):
                difference = z[k] - pattern_statistics[i, _WHITENED_MEAN, k]
                score -= 0.5 * difference * difference
        else:
            for k in range(len(x)):
                z[k] = x[k] - pattern_statistics[i, _MEAN, k]
            group = 1 + i if is_per_pattern else 0
            score = whiten_vector(z, factors[group], diagonals[group])
        out[i] = score if score > _MIN_LOG_LIKELIHOOD else _MIN_LOG_LIKELIHOOD
        max_score = max(max_score, out[i])
        min_score = min(min_score, out[i])
    for i in range(len(out)):
        out[i] = (out[i] if counters[1 + i, _LABEL_COUNT] else min_score) - max_score


@inline
def _initialize_indicator(
    k: int, memory: float, column_statistics: Matrix, counters: Matrix, pattern_statistics: Tensor, diagonals: Tensor
) -> None:
    """Set the counts of the new indicator dimension k as if it had been 0 in every earlier label."""
    column_statistics[COLUMN_COUNT, k] = counters[0, _LABEL_COUNT]
    for i in range(len(pattern_statistics)):
        pattern_statistics[i, _COUNT, k] = min(counters[1 + i, _LABEL_COUNT], memory)
    for group in range(len(diagonals)):
        diagonals[group, DEGREES_OF_FREEDOM, k] = counters[group, _DECAYED_COUNT]


@inline
def _factorize_pooled_covariance(
    dimension_count: int, pooled_covariance: Matrix, factor: Matrix, diagonals: Matrix
) -> bool:
    """Recompute the pooled `factor`, and return whether it includes a dimension that it excluded before."""
    is_full = pooled_covariance.shape[1] > 1
    has_new_dimension = False
    for k in range(dimension_count):
        has_new_dimension |= not diagonals[INVERSE_DIAGONAL, k] and pooled_covariance[k, k * is_full] > MIN_VARIANCE
        for a in range(pooled_covariance.shape[1]):
            factor[k, a] = pooled_covariance[k, a]
    factorize_cholesky(dimension_count, factor, diagonals)
    return has_new_dimension


@inline
def _factorize_pattern_covariance(
    group: int,
    dimension_count: int,
    shrinkage: float,
    scatter: Tensor,
    pooled_covariance: Matrix,
    factors: Tensor,
    diagonals: Tensor,
) -> None:
    """Recompute the factor of one pattern's `group`, over the dimensions that the pooled factor includes."""
    is_full = pooled_covariance.shape[1] > 1
    factor = factors[group]
    degrees_of_freedom = diagonals[group, DEGREES_OF_FREEDOM]
    fill_pattern_covariance(dimension_count, scatter[group], degrees_of_freedom, shrinkage, pooled_covariance, factor)
    for k in range(dimension_count):
        factor[k, k * is_full] *= diagonals[0, INVERSE_DIAGONAL, k] > 0.0
    factorize_cholesky(dimension_count, factor, diagonals[group])


@kernel
def _score_and_learn(
    flags: Bytes,
    labels: Indices,
    values: Matrix,
    numeric_indices: Indices,
    category_indices: Indices,
    is_trainable: bool,
    is_spherical: bool,
    shrinkage: float,
    memory: float,
    clip: float,
    column_statistics: Out[Matrix],
    counters: Out[Matrix],
    pattern_statistics: Out[Tensor],
    diagonals: Out[Tensor],
    scatter: Out[Tensor],
    factors: Out[Tensor],
    pooled_covariance: Out[Matrix],
    vocabularies: Out[Matrix],
    scratch: Out[Matrix],
    row_scores: Out[Floats],
    scores: Out[Float32Matrix],
    totals: Out[Float32Vector],
) -> None:
    """For each row in order, fill `scores[row]` and `totals[row]`, and then learn the row's label if it has one.

    The scores are log P(x | i) minus the maximum over i, and at least -clip. The dimensions of x are the numeric values
    followed by the indicators. A label can add indicators, which are not used to score its own row.
    """
    is_per_pattern = len(factors) > 1
    pattern_count = len(row_scores)
    numeric_count = len(numeric_indices)
    dimension_count = numeric_count + count_indicators(vocabularies)
    raw_x = scratch[3]
    for row in range(len(flags)):
        # Build x, with NaN for each dimension that cannot be scored.
        is_learning = flags[row] & LEARNS > 0
        scored_count = dimension_count
        for k in range(numeric_count):
            raw_x[k] = values[numeric_indices[k], row]
        raw_x[numeric_count:scored_count] = 0.0
        dimension_count = fill_indicators(values, row, category_indices, vocabularies, scored_count, is_learning, raw_x)
        x = scratch[0, :dimension_count]
        deviations = scratch[1, :dimension_count]
        is_counted = scratch[2, :dimension_count]
        present_count = 0
        for k in range(scored_count):
            has_parameters = (column_statistics[COLUMN_COUNT, k] > 0) | (not is_trainable)
            is_present = (abs(raw_x[k]) < _MAX_MAGNITUDE) & has_parameters
            x[k] = raw_x[k] - column_statistics[ORIGIN, k] if is_present else np.nan
            present_count += is_present

        # Score the row.
        totals[row] = counters[0, _LABEL_COUNT] if present_count and flags[row] & DECIDES else 0.0
        if totals[row]:
            z = scratch[1, :scored_count]
            _fill_log_likelihoods(x[:scored_count], counters, pattern_statistics, diagonals, factors, z, row_scores)
        for i in range(pattern_count):
            scores[row, i] = max(row_scores[i], -clip) if totals[row] else 0.0
        if not (is_trainable and is_learning):
            continue

        # Fill in the dimensions that can be learned although they could not be scored.
        for k in range(scored_count, dimension_count):
            x[k] = 1.0
            _initialize_indicator(k, memory, column_statistics, counters, pattern_statistics, diagonals)
        if present_count < dimension_count:
            for k in range(scored_count):
                if k >= numeric_count:  # A new category is 0 in the indicators of all earlier categories.
                    x[k] = x[k] if x[k] == x[k] else 0.0
                elif not column_statistics[COLUMN_COUNT, k] and abs(raw_x[k]) < _MAX_MAGNITUDE:
                    column_statistics[ORIGIN, k] = raw_x[k]
                    x[k] = 0.0

        # Update the statistics. A covariance matrix has more parameters than a mean, so its memory is longer.
        label = labels[row]
        _update_means(x, memory, column_statistics, pattern_statistics[label], deviations, is_counted)
        pooled_freedom = diagonals[0, DEGREES_OF_FREEDOM]
        decay, is_pooled_due = _count_label(counters[0], 4 * memory * pattern_count)
        update_scatter(deviations, is_counted, decay, scatter[0], pooled_freedom)
        decay, is_pattern_due = _count_label(counters[1 + label], 4 * memory)
        if is_per_pattern:
            update_scatter(deviations, is_counted, decay, scatter[1 + label], diagonals[1 + label, DEGREES_OF_FREEDOM])

        # Recompute the factors that are due. Densities are comparable only over the same dimensions, so a new
        # dimension enters all factors at once.
        has_new_dimension = False
        if is_pooled_due:
            fill_pooled_covariance(
                dimension_count,
                is_spherical,
                numeric_count,
                shrinkage,
                column_statistics,
                scatter[0],
                pooled_freedom,
                pooled_covariance,
            )
            has_new_dimension = _factorize_pooled_covariance(
                dimension_count, pooled_covariance, factors[0], diagonals[0]
            )
        for i in range(pattern_count):
            if is_per_pattern:
                if counters[1 + i, _LABEL_COUNT] and (has_new_dimension or (is_pattern_due and i == label)):
                    _factorize_pattern_covariance(
                        1 + i, dimension_count, shrinkage, scatter, pooled_covariance, factors, diagonals
                    )
            elif is_pooled_due or i == label:
                for k in range(dimension_count):
                    pattern_statistics[i, _WHITENED_MEAN, k] = pattern_statistics[i, _MEAN, k]
                whiten_vector(pattern_statistics[i, _WHITENED_MEAN, :dimension_count], factors[0], diagonals[0])
