"""Logarithm, exponential, softmax and bit mixing from IEEE operations alone, so that every CPU gives the same bits."""

from typing import Any

import numpy as np

from postprob_primitives.jit import inline

_LN2 = 0.6931471805599453
_SQRT_HALF_BITS = 0x3FE6A09E667F3BCD
_SPLITMIX_INCREMENT = np.uint64(0x9E3779B97F4A7C15)


@inline
def float_to_bits(x: float) -> Any:
    return np.float64(x).view(np.uint64)


@inline
def bits_to_float(bits: Any) -> Any:
    return np.uint64(bits).view(np.float64)


@inline
def log(x: float) -> Any:
    """Return ln x with an absolute error below 1e-9, or -inf unless x > 0.

    With x = 2^k f and s = (f - 1) / (f + 1), ln x = k ln 2 + 2 artanh s, which is summed as a series in z = s^2.
    """
    bits = np.int64(float_to_bits(x))
    k = (bits - _SQRT_HALF_BITS) >> 52
    f = bits_to_float(bits - (k << 52))
    s = (f - 1.0) / (f + 1.0)
    z = s * s
    series = s * (2.0 + z * (2.0 / 3 + z * (2.0 / 5 + z * (2.0 / 7 + z * (2.0 / 9)))))
    return np.int32(k) * _LN2 + series if x > 0.0 else -np.inf


@inline
def exp(x: float) -> Any:
    """Return e^x with a relative error below 1e-11, or 0 unless x > -700.

    With x = k ln 2 + r, e^x = 2^k e^r, and e^r is summed as a Taylor series.
    """
    clamped = min(max(x, -700.0), 700.0)
    k = np.floor(clamped * (1 / _LN2) + 0.5)
    r = clamped - k * _LN2
    tail = 1 / 120 + r * (1 / 720 + r * (1 / 5040 + r * (1 / 40320 + r * (1 / 362880))))
    series = 1.0 + r * (1.0 + r * (1 / 2 + r * (1 / 6 + r * (1 / 24 + r * tail))))
    return series * bits_to_float((np.int64(k) + 1023) << 52) if x > -700.0 else 0.0


@inline
def mix_bits(bits: Any) -> Any:
    """Apply a bijective 64-bit hash, with the constants of SplitMix64 (Steele, Lea and Flood)."""
    state = np.uint64(bits) + _SPLITMIX_INCREMENT
    state = (state ^ (state >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    state = (state ^ (state >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return state ^ (state >> np.uint64(31))


@inline
def reduce_to_range(hash_value: Any, bound: int) -> Any:
    """Map a 64-bit hash uniformly onto 0 .. bound - 1, using only its upper 32 bits."""
    return np.int64(((hash_value >> np.uint64(32)) * np.uint64(bound)) >> np.uint64(32))


@inline
def normalize_weights(weights: Any) -> Any:
    """Scale `weights` in place to sum to 1, unless all are 0. Return their sum before scaling."""
    total = 0.0
    for i in range(len(weights)):
        total += weights[i]
    if total > 0.0:
        for i in range(len(weights)):
            weights[i] /= total
    return total


@inline
def softmax(scores: Any, prior: Any, pattern_count: int) -> None:
    """Replace each row of `scores` by probabilities proportional to prior * e^score, or by zeros if all are 0.

    Both arrays are flattened rows of `pattern_count` elements. The exponentials have a separate loop, which the
    compiler vectorizes.
    """
    for start in range(0, len(scores), max(pattern_count, 1)):
        row_scores = scores[start : start + pattern_count]
        max_score = -np.inf
        for i in range(pattern_count):
            max_score = max(max_score, row_scores[i] if prior[np.uint64(start + i)] > 0.0 else -np.inf)
        for i in range(pattern_count):
            row_scores[i] = row_scores[i] - max_score if max_score > -np.inf else -np.inf
    for k in range(len(scores)):
        scores[k] = prior[k] * exp(scores[k])
    for start in range(0, len(scores), max(pattern_count, 1)):
        normalize_weights(scores[start : start + pattern_count])
