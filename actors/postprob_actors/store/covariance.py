"""The covariance matrices of a Gaussian characteristic: scatter updates, shrinkage and Cholesky factorization.

Matrices are indexed by group. Group 0 pools all patterns, and group 1 + i belongs to pattern i if each pattern has its
own covariance. Only the upper triangle is used. A diagonal matrix is stored as a single column, so the diagonal element
of row k is `matrix[k, k * is_full]` in both layouts. `dimension_count` is the number of dimensions in use.
"""

from typing import Any

import numpy as np

from postprob_primitives.jit import Floats, Matrix, inline
from postprob_primitives.numerics import log

# The rows of `column_statistics`, which describe each dimension over all patterns. ORIGIN is its first value, which is
# subtracted from all values.
ORIGIN, COLUMN_COUNT, COLUMN_MEAN, COLUMN_SCATTER = range(4)
# The rows of a group's `diagonals`: the degrees of freedom of each dimension, 1 / L_kk, and log L_kk.
DEGREES_OF_FREEDOM, INVERSE_DIAGONAL, LOG_DIAGONAL = range(3)

MIN_VARIANCE = 1e-300
"""A dimension whose variance does not exceed this is constant, and is excluded."""
_REGULARIZATION = 1e-9
_INDICATOR_VARIANCE = 0.2
"""The shrinkage target of an indicator. Its observed variance would give a rare category too much influence."""


@inline
def factorize_cholesky(dimension_count: int, matrix: Matrix, diagonals: Matrix) -> None:
    """Factorize `matrix` = L L' in place: row k becomes column k of L, and the diagonal of L goes to `diagonals`."""
    is_full = matrix.shape[1] > 1
    for k in range(dimension_count):
        pivot = matrix[k, k * is_full]
        scale = 1.0 / np.sqrt(pivot) if pivot > MIN_VARIANCE else 0.0
        diagonals[INVERSE_DIAGONAL, k] = scale
        diagonals[LOG_DIAGONAL, k] = 0.5 * log(pivot) if scale else 0.0
        pivot_row = matrix[k, k + 1 : dimension_count]
        for a in range(len(pivot_row)):
            pivot_row[a] *= scale
        for a in range(len(pivot_row)):
            target_row = matrix[k + 1 + a, k + 1 + a : dimension_count]
            pivot_tail = pivot_row[a:]
            multiplier = pivot_row[a]
            for b in range(len(target_row)):
                target_row[b] -= multiplier * pivot_tail[b]


@inline
def whiten_vector(x: Floats, factor: Matrix, diagonals: Matrix) -> Any:
    """Replace x by z = L^-1 x, with z_k = 0 where x_k is NaN.

    Return the log density up to a constant: the sum of -(z_k^2 / 2 + log L_kk) over the dimensions that are present.
    """
    log_density = 0.0
    stop = np.uint64(min(len(x), factor.shape[1]))
    for k in range(len(x)):
        is_present = x[k] == x[k]
        z = x[k] * diagonals[INVERSE_DIAGONAL, k] if is_present else 0.0
        x[k] = z
        log_density -= 0.5 * z * z + diagonals[LOG_DIAGONAL, k] * is_present
        for a in range(np.uint64(k + 1), stop):
            x[a] -= z * factor[k, a]
    return log_density


@inline
def fill_pooled_covariance(
    dimension_count: int,
    is_spherical: bool,
    numeric_count: int,
    shrinkage: float,
    column_statistics: Matrix,
    scatter: Matrix,
    degrees_of_freedom: Floats,
    out: Matrix,
) -> None:
    """Fill `out` with the pooled covariance, shrunk toward the variance of each column.

    out[k, a] = (scatter[k, a] + shrinkage * variance_k * [k = a]) / sqrt(n_k n_a), with n = degrees_of_freedom +
    shrinkage. If `is_spherical`, every variance is then replaced by their mean.
    """
    is_full = out.shape[1] > 1
    mean_variance = 0.0
    for k in range(dimension_count):
        weight = degrees_of_freedom[k] + shrinkage
        for a in range(k + 1, min(dimension_count, out.shape[1])):
            out[k, a] = scatter[k, a] / np.sqrt(weight * (degrees_of_freedom[a] + shrinkage))
        if k < numeric_count:
            variance = column_statistics[COLUMN_SCATTER, k] / max(column_statistics[COLUMN_COUNT, k], 1.0)
        else:
            variance = _INDICATOR_VARIANCE
        out[k, k * is_full] = (scatter[k, k * is_full] + shrinkage * variance) / weight + _REGULARIZATION * variance
        mean_variance += out[k, k * is_full] / dimension_count
    if is_spherical:
        out[:dimension_count] = mean_variance


@inline
def fill_pattern_covariance(
    dimension_count: int, scatter: Matrix, degrees_of_freedom: Floats, shrinkage: float, pooled: Matrix, out: Matrix
) -> None:
    """Fill `out` with one pattern's covariance, shrunk toward the `pooled` covariance.

    out[k, a] = (scatter[k, a] + shrinkage * pooled[k, a]) / sqrt(n_k n_a), with n = degrees_of_freedom + shrinkage.
    """
    is_full = out.shape[1] > 1
    for k in range(dimension_count):
        for a in range(k * is_full, min(dimension_count, out.shape[1])):
            other = a if is_full else k
            weight = np.sqrt((degrees_of_freedom[k] + shrinkage) * (degrees_of_freedom[other] + shrinkage))
            out[k, a] = (scatter[k, a] + shrinkage * pooled[k, a]) / weight
        out[k, k * is_full] *= 1.0 + _REGULARIZATION


@inline
def update_scatter(
    deviations: Floats, is_counted: Floats, decay: float, scatter: Matrix, degrees_of_freedom: Floats
) -> None:
    """Add one observation to a group.

    scatter = decay * scatter + outer(deviations, deviations)
    degrees_of_freedom = decay * degrees_of_freedom + is_counted
    """
    for k in range(len(deviations)):
        deviation = deviations[k]
        degrees_of_freedom[k] = decay * degrees_of_freedom[k] + is_counted[k]
        if scatter.shape[1] == 1:
            scatter[k, 0] = decay * scatter[k, 0] + deviation * deviation
        elif deviation or decay < 1.0:
            for a in range(np.uint64(k), np.uint64(len(deviations))):
                scatter[k, a] = decay * scatter[k, a] + deviation * deviations[a]
