"""Apply another decision rule to logged posteriors, which needs no extractors, shards or combiner."""

from collections.abc import Sequence

import numpy as np

from postprob.engines.graph import translate_plugin_errors
from postprob.engines.pipeline import encode_steps
from postprob.model.configuration import list_rule_patterns
from postprob.model.probabilities import order_by_patterns
from postprob.model.rules import build_rule
from postprob.model.schema import DecisionSettings, Model
from postprob.schema.events import DecisionBatch, EventBatch
from postprob_actors.messages import Steps
from postprob_actors.rule_evaluator import RuleEvaluator


class RuleReplay:
    """Must receive every batch of a run in order. `model` computed the posteriors, and `patterns` are the run's."""

    def __init__(self, model: Model, decision: DecisionSettings, patterns: Sequence[str]) -> None:
        self.rule = build_rule(decision, list_rule_patterns(decision, patterns))
        self._pattern_indices = {pattern: index for index, pattern in enumerate(model.patterns)}
        self._evaluator = RuleEvaluator(
            self.rule,
            declared_patterns=tuple(model.patterns),
            priors=order_by_patterns(model.priors, model.patterns, "priors") if model.priors else None,
            memory=model.memory,
            horizon=model.horizon,
        )

    def redecide_events(self, events: EventBatch, logged: DecisionBatch) -> DecisionBatch:
        patterns = self.rule.patterns
        posteriors = np.zeros((events.input_count, len(patterns)))
        posteriors[:, list(map(patterns.index, logged.patterns))] = logged.posterior
        steps = Steps(*encode_steps(events, self._pattern_indices), events.t, tuple(self._pattern_indices))
        with translate_plugin_errors():
            action_indices = self._evaluator.select_actions(steps, posteriors)
        return DecisionBatch(patterns, self.rule.list_actions(patterns), posteriors, action_indices)
