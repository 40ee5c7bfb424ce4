"""Compute posteriors with a user's combiner function, whose weights are normalized by their sum."""

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from postprob_actors.messages import DECIDES, Evidence
from postprob_actors.plugin_errors import wrap_plugin_errors
from postprob_primitives.jit import Array


def compute_plugin_posterior(
    plugin: Callable[..., Any],
    evidence: Evidence,
    prior: Array,
    patterns: tuple[str, ...],
    sum_weights: Callable[[Iterable[float]], float],
) -> Array:
    """Normalize `plugin(a, prior)` for each row that decides, or the prior itself if all characteristics abstain.

    The plug-in is called for one row at a time, so that its arithmetic cannot depend on the batch size.
    """
    posterior = np.zeros(prior.shape)
    if not patterns:
        return posterior
    with wrap_plugin_errors("the combiner"):
        for row in np.flatnonzero(evidence.rows.flags & DECIDES):
            has_evidence = evidence.totals[:, row] > 0
            probabilities = evidence.scores[has_evidence, row].astype(np.float64)
            result = plugin(probabilities, prior[row].copy()) if len(probabilities) else prior[row]
            weights = np.asarray(result, np.float64)
            if weights.shape != prior[row].shape or not (np.isfinite(weights) & (weights >= 0)).all():
                raise ValueError(f"it returned {weights}, expected a finite weight of 0 or more for each of {patterns}")
            try:
                posterior[row] = weights / (sum_weights(weights.tolist()) or 1)
            except OverflowError:
                raise ValueError(f"it returned {weights}, expected weights whose sum is finite") from None
    return posterior
