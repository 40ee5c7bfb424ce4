"""Convert a model's `[decision]` table to the form that the decider uses."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from postprob.model.plugin_registry import find_plugin
from postprob.model.probabilities import order_by_patterns
from postprob.model.schema import DecisionSettings
from postprob.schema.errors import ModelError
from postprob.schema.names import canonicalize_name
from postprob_actors.plan import Rule
from postprob_primitives.jit import Array

__all__ = ["Rule", "build_rule"]

_NO_ACTION = -1


def build_rule(decision: DecisionSettings, patterns: Sequence[str]) -> Rule:
    loss_table = decision.value or decision.loss
    loss_matrix = _build_loss_matrix(decision, patterns)
    actions = list(loss_table or dict.fromkeys(canonicalize_name(action) or action for action in decision.actions))

    def register_action(action: str, key: str) -> int:
        """Return the index of `action`, appending it to `actions` if it is new and there is no loss table."""
        action = canonicalize_name(action) or action
        if action not in actions:
            if loss_table:
                raise ModelError(f'decision.{key} is "{action}", which has no loss', "Add a row for it to the table.")
            actions.append(action)
        return actions.index(action)

    reject_index = _NO_ACTION
    if decision.reject_below or decision.reject in actions:
        reject_index = register_action(decision.reject, "reject")
    elif decision.reject != "reject":
        remedy = "Give reject_below, or name an action of the loss table."
        raise ModelError(f'decision.reject is "{decision.reject}", which is never chosen', remedy)
    warmup = None
    if decision.first:
        warmup = (decision.first.labels, register_action(decision.first.action, "first.action"))
    if (decision.minimax or decision.likelihood_ratio) and len(patterns) < 2:
        raise ModelError("decision: this rule needs the patterns in advance", 'List them: patterns = ["a", "b"].')
    threshold = _build_likelihood_ratio_threshold(decision, patterns)
    priors = order_by_patterns(decision.priors, patterns, "decision.priors") if decision.priors else None
    plugin = partial(find_plugin("rule", decision.kind).implementation, **decision.settings) if decision.kind else None
    return Rule(
        actions=tuple(actions),
        patterns=tuple(patterns),
        loss=loss_matrix,
        reject=reject_index,
        reject_below=decision.reject_below,
        priors=priors,
        minimax=decision.minimax,
        threshold=threshold,
        warmup=warmup,
        plugin=plugin,
    )


def _build_loss_matrix(decision: DecisionSettings, patterns: Sequence[str]) -> Array | None:
    """Return the losses with the axes (action, pattern). A `value` table gives its negation."""
    table = decision.value or decision.loss
    if not table:
        return None
    key = "value" if decision.value else "loss"
    sign = -1 if decision.value else 1
    rows = [order_by_patterns(row, patterns, f"decision.{key}.{action}") for action, row in table.items()]
    return np.array(rows, np.float64) * sign + 0.0  # Adding 0.0 turns -0.0 into 0.0.


def _build_likelihood_ratio_threshold(decision: DecisionSettings, patterns: Sequence[str]) -> tuple[int, float] | None:
    """Return the index of the pattern that `likelihood_ratio` names, and its threshold."""
    settings = decision.likelihood_ratio
    if settings is None:
        return None
    pattern = canonicalize_name(settings.pattern)
    if len(patterns) != 2 or pattern not in patterns:
        remedy = f"Name one of exactly two patterns. There are: {', '.join(patterns)}."
        raise ModelError(f'decision.likelihood_ratio.pattern cannot be "{settings.pattern}"', remedy)
    return patterns.index(pattern), settings.threshold
