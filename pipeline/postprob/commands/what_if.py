"""`what-if`: compute what another model would have decided on a run's inputs, and what that would have cost."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Unpack

from postprob.engines.pipeline import ActorPipeline
from postprob.engines.rule_replay import RuleReplay
from postprob.log.reader import LogReader
from postprob.log.storage import Location
from postprob.metrics import Comparison, compare
from postprob.model.loading import ModelSource, prefix_model_errors
from postprob.model.rules import Rule
from postprob.model.schema import Model
from postprob.runtime.alternative_model import fit_model_to_log, redeclare_columns
from postprob.runtime.logged_model import load_logged_model, select_arithmetic
from postprob.runtime.model_resolution import list_model_differences, resolve_model
from postprob.runtime.outcomes import DecidedEvents, LateLabelIndex, OutcomeBuilder, read_decided_events
from postprob.runtime.replay import decide_batches, run_with_pipeline
from postprob.schema.errors import ModelError
from postprob.schema.events import DecisionBatch
from postprob.schema.options import EngineOptions, validate_options
from postprob.schema.prefetch import PrefetchIterator

_Alternatives = Iterator[tuple[DecidedEvents, DecisionBatch, Rule]]
"""Each logged batch, with the other model's decisions on it and the other model's rule."""


@dataclass(frozen=True)
class WhatIf:
    run: str
    reused_posteriors: bool
    comparison: Comparison

    def as_dict(self) -> dict[str, Any]:
        return {"run": self.run, "reused_posteriors": self.reused_posteriors, **self.comparison.as_dict()}


def what_if(run: Location, model: ModelSource, **options: Unpack[EngineOptions]) -> WhatIf:
    """Compare the logged decisions with those of `model`, given the same inputs and the same labels at the same times.

    If only the decision rule differs, or `model` has only a rule, the logged posteriors are reused.
    """
    validate_options(options, EngineOptions)
    log = LogReader(run)
    logged_model = load_logged_model(log)
    with prefix_model_errors(model):
        other_model = resolve_model(model, {}, logged_model, select_arithmetic(log))
        differences = list_model_differences(logged_model, other_model, model)
        for difference in differences:
            if difference.split()[0] in ("delay", "time", "known_at"):
                raise ModelError(difference, "Labels arrive as they were logged. For another delay, start another run.")
        if differences:
            comparison = run_with_pipeline(
                fit_model_to_log(log, resolve_model(model, {}, logged_model)),
                options,
                lambda pipeline: _compare_decisions(log, _rerun_model(log, pipeline)),
            )
        else:
            comparison = _compare_decisions(log, _rerun_rule(log, logged_model, other_model))
    return WhatIf(log.storage.name, not differences, comparison)


def _compare_decisions(log: LogReader, alternatives: _Alternatives) -> Comparison:
    late_labels = LateLabelIndex(log)
    logged_builder, other_builder = OutcomeBuilder(late_labels), OutcomeBuilder(late_labels)
    pairs = (
        (logged_builder.build_outcomes(events, logged, logged_rule), other_builder.build_outcomes(events, other, rule))
        for (events, logged, logged_rule), other, rule in alternatives
        if events.input_count
    )
    return compare(PrefetchIterator(pairs))


def _rerun_rule(log: LogReader, logged_model: Model, other_model: Model) -> _Alternatives:
    rule_replay = RuleReplay(logged_model, other_model.decision, log.end_position.configuration.all_patterns)
    for events, decisions, rule in read_decided_events(log):
        yield (events, decisions, rule), rule_replay.redecide_events(events, decisions), rule_replay.rule


def _rerun_model(log: LogReader, pipeline: ActorPipeline) -> _Alternatives:
    logged_batches = read_decided_events(log, input_columns=None)
    tagged_batches = ((logged, redeclare_columns(logged[0], pipeline.configuration)) for logged in logged_batches)
    return (
        (logged, decisions, pipeline.plan.rule) for logged, _, decisions in decide_batches(pipeline, tagged_batches)
    )
