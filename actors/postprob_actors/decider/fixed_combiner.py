"""Combiners with fixed weights: `homogeneity`, `product`, and the user's weights in either form.

    sum:      P(i | x) proportional to  sum_j w_ji a_ji
    product:  P(i | x) proportional to  P(i) prod_j (a_ji / P(i)) ^ w_ji

Each shard has already summed over its characteristics. Richards' constant M cancels, and is never computed.
"""

import numpy as np

from postprob_actors.evidence_sums import FIXED_POINT_SCALE, LOG_ZERO
from postprob_actors.messages import EvidenceSums
from postprob_primitives.jit import Array, IntegerMatrix, Matrix, Out, kernel
from postprob_primitives.numerics import normalize_weights, softmax


def compute_fixed_posterior(parts: list[EvidenceSums], prior: Array, is_product: bool) -> Array:
    """Add the sums of all shards, and convert them to a posterior for each row."""
    sums = parts[0].sums
    for part in parts[1:]:
        sums = sums + part.sums
    posterior = np.empty(sums.shape)
    _convert_sums_to_posterior(sums, prior, is_product, 1 / FIXED_POINT_SCALE, LOG_ZERO / 2, posterior)
    return posterior


@kernel
def _convert_sums_to_posterior(
    sums: IntegerMatrix, prior: Matrix, is_product: bool, scale: float, min_score: float, out: Out[Matrix]
) -> None:
    """With score = sums * scale, fill `out` in proportion to prior * e^score if `is_product`, otherwise to score.

    A score of `min_score` or less represents log 0.
    """
    flat_sums = sums.reshape(-1)
    scores = out.reshape(-1)
    for k in range(len(scores)):
        score = flat_sums[k] * scale
        scores[k] = score if score > min_score else -np.inf
    if is_product:
        softmax(scores, prior.reshape(-1), out.shape[1])
        return
    for row in range(len(out)):
        if not normalize_weights(out[row]):  # All characteristics abstain.
            for i in range(out.shape[1]):
                out[row, i] = prior[row, i]
