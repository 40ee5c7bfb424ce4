"""Builders of `Outcomes` for tests, from explicit rows or from a seeded random generator."""

from dataclasses import replace
from itertools import pairwise

import numpy as np
import pyarrow as pa

from postprob.schema.outcomes import Outcomes

# Each action's loss for the patterns "good" and "bad".
LOAN_LOSSES = {"accept": [0, 5], "decline": [1, 0], "review": [0.3, 0.3]}
UNIFORM_POSTERIOR = [0.5, 0.5]


def build_outcomes(rows, *, patterns=("good", "bad"), actions=None, loss=None, reject=None, first=0):
    """Build outcomes from rows of (label, action, posterior), in which any element may be None."""
    actions = tuple(loss or actions or patterns)
    label_indices = [-1 if label is None else patterns.index(label) for label, _, _ in rows]
    action_indices = [-1 if action is None else actions.index(action) for _, action, _ in rows]
    posteriors = [posterior or [0] * len(patterns) for _, _, posterior in rows]
    return Outcomes(
        first=first,
        patterns=tuple(patterns),
        actions=actions,
        label=np.array(label_indices, np.int32),
        action=np.array(action_indices, np.int32),
        posterior=np.array(posteriors, float).reshape(len(rows), len(patterns)),
        loss=np.array(list(loss.values()), float) if loss else None,
        reject=actions.index(reject) if reject else -1,
    )


def generate_outcomes(
    input_count, patterns=("good", "bad"), *, labelled_fraction=1.0, loss=None, logit_scale=2.0, seed=0, **columns
):
    """Generate random posteriors, and sample each label from its posterior.

    The action minimizes the risk under `loss`. Without `loss`, it is the most probable pattern.
    """
    rng = np.random.default_rng(seed)
    posterior = np.exp(logit_scale * rng.normal(size=(input_count, len(patterns))))
    posterior /= posterior.sum(axis=1, keepdims=True)
    label = (posterior.cumsum(axis=1) > rng.random((input_count, 1))).argmax(axis=1)
    label[rng.random(input_count) >= labelled_fraction] = -1
    loss_table = np.array(list(loss.values()), float) if loss else None
    action = (posterior @ loss_table.T).argmin(axis=1) if loss else posterior.argmax(axis=1)
    return Outcomes(
        first=0,
        patterns=tuple(patterns),
        actions=tuple(loss or patterns),
        label=label.astype(np.int32),
        action=action.astype(np.int32),
        posterior=posterior,
        loss=loss_table,
        inputs=pa.record_batch(columns) if columns else None,
    )


def generate_pattern_names(count):
    return tuple(f"p{index}" for index in range(count))


def split_outcomes(outcomes, *split_indices):
    """Split `outcomes` into consecutive batches at the row indices `split_indices`."""
    return [
        replace(
            outcomes,
            first=outcomes.first + start,
            label=outcomes.label[start:stop],
            action=outcomes.action[start:stop],
            posterior=outcomes.posterior[start:stop],
            inputs=None if outcomes.inputs is None else outcomes.inputs[start:stop],
        )
        for start, stop in pairwise([0, *split_indices, len(outcomes.label)])
    ]
