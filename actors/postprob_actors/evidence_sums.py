"""Sum evidence over characteristics in fixed point, so that every order of summation gives the same bits."""

import numpy as np

from postprob_actors.messages import Evidence, EvidenceSums
from postprob_primitives.jit import Float32Matrix, Integers, Out, kernel

FIXED_POINT_SCALE = float(1 << 24)
"""The integer that represents 1.0."""
LOG_ZERO = -float(1 << 21)
"""The finite score that represents log 0. No sum of finite evidence reaches half of it."""


def sum_evidence(evidence: Evidence) -> EvidenceSums:
    characteristic_count, row_count, pattern_count = evidence.scores.shape
    sums = np.zeros(row_count * pattern_count, np.int64)
    _add_in_fixed_point(evidence.scores.reshape(characteristic_count, len(sums)), LOG_ZERO, FIXED_POINT_SCALE, sums)
    return EvidenceSums(evidence.rows, sums.reshape(row_count, pattern_count))


@kernel
def _add_in_fixed_point(scores: Float32Matrix, min_score: float, scale: float, sums: Out[Integers]) -> None:
    """Add sum_j trunc(max(scores[j, k], min_score) * scale) to `sums[k]`."""
    for j in range(len(scores)):
        for k in range(len(sums)):
            sums[k] += np.int64(max(np.float64(scores[j, k]), min_score) * scale)
