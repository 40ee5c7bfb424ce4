"""The minimax rule: estimate the least favourable prior from recent likelihoods and labels.

Under that prior the conditional risks of all patterns are equal, so the overall risk does not depend on the true
prior. The search raises the prior of each pattern whose risk is above the mean, in decreasing steps, and keeps the
prior with the lowest maximum risk.
"""

from typing import NamedTuple

import numpy as np

from postprob_actors.messages import AWAITS_LABEL, DECIDES, LEARNS, RowMetadata, State, StateItems
from postprob_primitives import allocation
from postprob_primitives.jit import Array, Bytes, Floats, Indices, Integers, Matrix, Out, inline, kernel
from postprob_primitives.numerics import exp, normalize_weights

_MAX_SAMPLE_SIZE = 8192
_SEARCH_ITERATION_COUNT = 48
_FIRST_SEARCH_LABEL_COUNT = 16

# The elements of `counters`: the number of labels sampled so far, and the number at which the next search is due.
_LABEL_COUNT, _NEXT_SEARCH = range(2)


class _MinimaxState(NamedTuple):
    counters: Array
    prior: Array
    sample_likelihoods: Array
    """A ring buffer with the likelihoods of the latest labelled inputs."""
    sample_labels: Array
    pending_likelihoods: Array
    """The likelihoods of each pending input, by slot index."""


_STATE_KEYS = "rule/counters", "rule/prior", "rule/past", "rule/labels", "rule/kept"
"""The snapshot key of each field of `_MinimaxState`."""


class MinimaxPrior:
    """An online estimate of the least favourable prior over `patterns`, which are the columns of `loss`."""

    def __init__(self, patterns: tuple[str, ...], loss: Array, budget_bytes: int) -> None:
        self._patterns = patterns
        self._loss = loss
        pattern_count = len(patterns)
        sample_size = max(min(_MAX_SAMPLE_SIZE, budget_bytes // (8 * pattern_count + 4)), 1)
        self._state = _MinimaxState(
            counters=np.array([0, _FIRST_SEARCH_LABEL_COUNT]),
            prior=np.full(pattern_count, 1 / pattern_count),
            sample_likelihoods=np.zeros((sample_size, pattern_count)),
            sample_labels=np.zeros(sample_size, np.int32),
            pending_likelihoods=np.zeros((0, pattern_count)),
        )

    def predict_and_learn(self, rows: RowMetadata, likelihoods: Array, patterns: tuple[str, ...]) -> Array:
        """Return each row's posterior under the current estimate, and then learn from the row's label.

        `patterns` are the columns of `likelihoods` and of the result. They are the patterns seen so far, which can be
        a subset of the rule's patterns, in another order.
        """
        pattern_count = len(self._patterns)
        if rows.slot_count > len(self._state.pending_likelihoods):
            resized = allocation.resize_array(self._state.pending_likelihoods, (rows.slot_count, pattern_count))
            self._state = self._state._replace(pending_likelihoods=resized)
        rule_indices = np.array([self._patterns.index(pattern) for pattern in patterns], np.int32)
        # The label of a row that does not learn is arbitrary, so it is clipped.
        labels = np.append(rule_indices, np.int32(-1)).take(rows.label, mode="clip")
        rule_likelihoods = np.zeros((len(likelihoods), pattern_count))
        rule_likelihoods[:, rule_indices] = likelihoods
        scratch = np.empty((3, pattern_count))
        posterior = np.empty(rule_likelihoods.shape)
        _predict_and_learn(
            rows.flags, labels, rows.slot_index, rule_likelihoods, self._loss, scratch, *self._state, posterior
        )
        return posterior.take(rule_indices, axis=1)

    def export_state(self) -> StateItems:
        yield from zip(_STATE_KEYS, self._state, strict=True)

    def restore_state(self, state: State) -> None:
        if "rule/prior" in state:
            self._state = _MinimaxState(*(state[key].copy() for key in _STATE_KEYS))


@inline
def _search_least_favourable_prior(
    likelihoods: Matrix, labels: Indices, loss: Matrix, scratch: Matrix, best_prior: Floats
) -> None:
    """Replace `best_prior` by the prior with the lowest maximum conditional risk on the sample.

    Iteration n multiplies P(i) by exp(e^(-0.12 n) (risk_i - mean risk) / (max risk - min risk)).
    """
    prior, risks, label_counts = scratch[0], scratch[1], scratch[2]
    best_max_risk = np.inf
    for i in range(len(prior)):
        prior[i] = 0.9 * best_prior[i] + 0.1 / len(prior)
    for iteration in range(_SEARCH_ITERATION_COUNT):
        risks[:] = 0.0
        label_counts[:] = 0.0
        for k in range(len(likelihoods)):
            best_action = 0
            min_expected_loss = np.inf
            for action in range(len(loss)):
                expected_loss = 0.0
                for i in range(len(prior)):
                    expected_loss += loss[action, i] * likelihoods[k, i] * prior[i]
                if expected_loss < min_expected_loss:
                    best_action = action
                    min_expected_loss = expected_loss
            risks[labels[k]] += loss[best_action, labels[k]]
            label_counts[labels[k]] += 1.0

        max_risk, min_risk = -np.inf, np.inf
        weighted_risk = 0.0
        prior_mass = 0.0
        for i in range(len(prior)):
            if label_counts[i]:
                risks[i] /= label_counts[i]
                max_risk = max(max_risk, risks[i])
                min_risk = min(min_risk, risks[i])
                weighted_risk += prior[i] * risks[i]
                prior_mass += prior[i]
        if max_risk < best_max_risk:
            best_max_risk = max_risk
            for i in range(len(prior)):
                best_prior[i] = prior[i]
        if max_risk == min_risk:
            return

        for i in range(len(prior)):
            if label_counts[i]:
                excess_risk = risks[i] - weighted_risk / prior_mass
                prior[i] *= exp(exp(-0.12 * iteration) * excess_risk / (max_risk - min_risk))
        normalize_weights(prior)


@kernel
def _predict_and_learn(
    flags: Bytes,
    labels: Indices,
    slot_indices: Indices,
    likelihoods: Matrix,
    loss: Matrix,
    scratch: Out[Matrix],
    counters: Out[Integers],
    prior: Out[Floats],
    sample_likelihoods: Out[Matrix],
    sample_labels: Out[Indices],
    pending_likelihoods: Out[Matrix],
    out: Out[Matrix],
) -> None:
    """Fill `out[row]` in proportion to likelihoods[row] * prior, and then add the row's label to the sample.

    The search is repeated whenever the label count has grown by a quarter, or by `_MAX_SAMPLE_SIZE` / 2.
    """
    for row in range(len(flags)):
        slot = slot_indices[row]
        for i in range(len(prior)):
            out[row, i] = likelihoods[row, i] * prior[i]
            if flags[row] & AWAITS_LABEL:
                pending_likelihoods[slot, i] = likelihoods[row, i]
        normalize_weights(out[row])
        if not flags[row] & LEARNS:
            continue

        input_likelihoods = likelihoods[row] if flags[row] & DECIDES else pending_likelihoods[slot]
        likelihood_sum = 0.0
        for i in range(len(prior)):
            likelihood_sum += input_likelihoods[i]
        if likelihood_sum:  # It is 0 if the input had no posterior, or was decided before this rule was set.
            sample_index = counters[_LABEL_COUNT] % len(sample_likelihoods)
            for i in range(len(prior)):
                sample_likelihoods[sample_index, i] = input_likelihoods[i]
            sample_labels[sample_index] = labels[row]
            counters[_LABEL_COUNT] += 1
        label_count = counters[_LABEL_COUNT]
        if label_count >= counters[_NEXT_SEARCH]:
            _search_least_favourable_prior(sample_likelihoods[:label_count], sample_labels, loss, scratch, prior)
            counters[_NEXT_SEARCH] += min(label_count // 4, _MAX_SAMPLE_SIZE // 2)
