"""Decision rules: select the action with the minimum conditional risk, unless the rule specifies another criterion."""

from collections.abc import Callable
from typing import Any

import numpy as np

from postprob_actors import budget
from postprob_actors.decider.minimax import MinimaxPrior
from postprob_actors.messages import DECIDES, LEARNS, Decisions, RowMetadata, State, StateItems
from postprob_actors.plan import Plan
from postprob_actors.plugin_errors import wrap_plugin_errors
from postprob_primitives.jit import Array, Indices, Matrix, Out, kernel
from postprob_primitives.numerics import normalize_weights

_EMPTY_LOSS_MATRIX = np.empty((0, 0))


class ActionSelector:
    """Applies the plan's decision rule. It never modifies a posterior that it receives."""

    def __init__(self, plan: Plan) -> None:
        self._plan = plan
        self._minimax_prior = None
        rule = plan.rule
        if rule.minimax:
            loss = 1 - np.eye(len(rule.patterns)) if rule.loss is None else rule.loss
            budget_bytes = budget.get_budget_bytes(plan, "pending_evidence") // 4
            self._minimax_prior = MinimaxPrior(rule.patterns, loss, budget_bytes)

    def select_actions(self, rows: RowMetadata, posterior: Array, patterns: tuple[str, ...]) -> Decisions:
        """Return a decision for every row of the block, including the rows that only learn."""
        patterns = patterns[: posterior.shape[1]]
        rule = self._plan.rule.align_to_patterns(patterns)
        adjusted_posterior = posterior
        if self._minimax_prior:
            likelihoods = self._replace_prior(rows, posterior, 1.0)
            adjusted_posterior = self._minimax_prior.predict_and_learn(rows, likelihoods, patterns)
        elif rule.priors:
            adjusted_posterior = self._replace_prior(rows, posterior, np.array(rule.priors))

        actions = np.empty(len(posterior), np.int32)
        loss = _EMPTY_LOSS_MATRIX if rule.loss is None else rule.loss
        _select_min_risk_actions(adjusted_posterior, loss, len(rule.actions), rule.reject_below, rule.reject, actions)

        if rule.threshold or rule.plugin:
            confidence = adjusted_posterior.max(axis=1, initial=0)
            is_accepted = (confidence > 0) & (confidence >= rule.reject_below) & (rows.flags & DECIDES > 0)
            accepted_rows = np.flatnonzero(is_accepted)
            if rule.threshold:
                likelihoods = self._replace_prior(rows, posterior, 1.0)[accepted_rows]
                actions[accepted_rows] = len(rule.actions) + _select_by_likelihood_ratio(likelihoods, *rule.threshold)
            elif rule.plugin:
                actions[accepted_rows] = _select_by_plugin(
                    rule.plugin, adjusted_posterior[accepted_rows], patterns, rule.list_actions(patterns)
                )

        if rule.warmup:
            warmup_label_count, warmup_action = rule.warmup
            if rows.label_count < warmup_label_count:
                is_learning = rows.flags & LEARNS > 0
                earlier_label_counts = rows.label_count + np.cumsum(is_learning) - is_learning
                actions[earlier_label_counts < warmup_label_count] = warmup_action
        return Decisions(posterior, actions, adjusted_posterior)

    def _replace_prior(self, rows: RowMetadata, posterior: Array, new_prior: Array | float) -> Array:
        """Return posterior / P(i) * new_prior, normalized. A constant `new_prior` gives normalized likelihoods."""
        model_prior = self._plan.get_prior(rows.frequencies)
        adjusted_posterior: Array = posterior / np.where(model_prior > 0, model_prior, 1) * new_prior
        _normalize_rows(adjusted_posterior)
        return adjusted_posterior

    def export_state(self) -> StateItems:
        if self._minimax_prior:
            yield from self._minimax_prior.export_state()

    def restore_state(self, state: State) -> None:
        if self._minimax_prior:
            self._minimax_prior.restore_state(state)


def _select_by_likelihood_ratio(likelihoods: Array, pattern_index: int, threshold: float) -> Array:
    """Return `pattern_index` where its likelihood ratio to the other pattern exceeds `threshold`, else the other."""
    other_index = 1 - pattern_index
    is_above_threshold = likelihoods[:, pattern_index] > threshold * likelihoods[:, other_index]
    return np.where(is_above_threshold, pattern_index, other_index)


def _select_by_plugin(
    plugin: Callable[..., Any], posteriors: Array, patterns: tuple[str, ...], actions: tuple[str, ...]
) -> list[int]:
    """Return the index of the action that `plugin` names for each posterior, or -1 where it returns None."""
    index_by_action = {action: index for index, action in enumerate(actions)}
    with wrap_plugin_errors("the decision rule"):
        selected_actions = [plugin(dict(zip(patterns, posterior, strict=True))) for posterior in posteriors.tolist()]
        for action in selected_actions:
            if action is not None and action not in index_by_action:
                raise ValueError(f"{action!r} is not among its actions: {', '.join(index_by_action)}")
    return [index_by_action.get(action, -1) for action in selected_actions]


@kernel
def _normalize_rows(weights: Out[Matrix]) -> None:
    """Scale each row to sum to 1, unless it is all zeros."""
    for row in range(len(weights)):
        normalize_weights(weights[row])


@kernel
def _select_min_risk_actions(
    posteriors: Matrix,
    loss: Matrix,
    first_pattern_action: int,
    reject_below: float,
    reject_action: int,
    out: Out[Indices],
) -> None:
    """Fill `out[row]` with argmin_a sum_i loss[a, i] * posteriors[row, i]. Ties go to the lowest index.

    If `loss` is empty, select action `first_pattern_action` + i for the most probable pattern i. A row whose maximum
    posterior is below `reject_below` gets `reject_action`. Otherwise a row without a posterior gets -1.
    """
    for row in range(len(out)):
        best_action = -1
        confidence = 0.0
        for i in range(posteriors.shape[1]):
            best_action = first_pattern_action + i if posteriors[row, i] > confidence else best_action
            confidence = max(confidence, posteriors[row, i])
        if confidence:
            min_risk = np.inf
            for action in range(len(loss)):
                risk = 0.0
                for i in range(posteriors.shape[1]):
                    risk += loss[action, i] * posteriors[row, i]
                if risk < min_risk:
                    best_action = action
                    min_risk = risk
        out[row] = reject_action if confidence < reject_below else best_action
