"""Join decisions with their labels, including late labels and corrections, as the metrics take them."""

from collections.abc import Iterator, Sequence

import numpy as np

from postprob.log.label_table import NO_LABEL, NOT_RECORDED, LabelTable
from postprob.log.position import LogPosition
from postprob.log.reader import LogReader
from postprob.log.segments import Segment
from postprob.metrics import Tally
from postprob.model.rules import Rule, build_rule
from postprob.model.schema import DecisionSettings
from postprob.runtime.logged_model import load_logged_model
from postprob.schema.changes import RuleChange
from postprob.schema.events import INPUT, DecisionBatch, EventBatch, encode_names
from postprob.schema.outcomes import Outcomes
from postprob.schema.prefetch import map_with_prefetch
from postprob_primitives.jit import Array

DecidedEvents = tuple[EventBatch, DecisionBatch, Rule]


class LateLabelIndex:
    """The final label of each input that has a label, a correction or a retraction event."""

    def __init__(self, log: LogReader, table: LabelTable | None = None, after_segment: int = 0) -> None:
        """Read the label events of `log`. If `table` is given, it already has those up to `after_segment`."""
        self._table = table or LabelTable()
        segments = (segment for segment in log.read_segments(after_segment) if segment.has_label_events)
        for events in map_with_prefetch(lambda segment: segment.read_events((), include_ids=False), segments):
            self._table.record_events(events, include_inputs=False)

    def find_label(self, t: int, own_label: str | None) -> str | None:
        """Return the final label of input `t`, which was logged with `own_label`."""
        index = self._table.get_label(t)
        return own_label if index == NOT_RECORDED else [*self._table.label_indices, None][index]

    def overwrite_labels(self, t: Array, labels: Array, pattern_indices: dict[str, int]) -> None:
        """Write the final labels of the inputs `t` into `labels`, and add new ones to `pattern_indices`."""
        if self._table.is_empty:
            return
        recorded = self._table.get_labels(t)
        is_recorded = recorded != NOT_RECORDED
        names = list(self._table.label_indices)
        mapping = np.full(len(names) + 1, NO_LABEL, np.int32)  # The extra last element maps `NO_LABEL` to itself.
        for index in np.flatnonzero(np.bincount(recorded[recorded >= 0])):
            mapping[index] = pattern_indices.setdefault(names[index], len(pattern_indices))
        labels[is_recorded] = mapping[recorded[is_recorded]]


class OutcomeBuilder:
    """Indexes patterns in order of appearance. A label that is not learned yet may name one before the actors do."""

    def __init__(self, late_labels: LateLabelIndex | None = None) -> None:
        self.pattern_indices: dict[str, int] = {}
        self._late_labels = late_labels

    def build_outcomes(self, events: EventBatch, decisions: DecisionBatch, rule: Rule) -> Outcomes:
        indices = self.pattern_indices
        input_rows = events.kind == INPUT if events.kind.any() else slice(None)
        posterior_columns = [indices.setdefault(pattern, len(indices)) for pattern in decisions.patterns]
        t, labels = events.t[input_rows], encode_names(events.labels, indices)[input_rows]
        if self._late_labels:
            self._late_labels.overwrite_labels(t, labels, indices)
        posterior = decisions.posterior
        if posterior_columns != list(range(len(indices))):
            posterior = np.zeros((len(t), len(indices)))
            posterior[:, posterior_columns] = decisions.posterior
        actions, action_indices = tuple(dict.fromkeys(decisions.actions)), decisions.action
        if len(actions) < len(decisions.actions):
            action_indices = np.array([*map(actions.index, decisions.actions), -1], np.int32)[action_indices]
        return Outcomes(
            first=int(t[0]) if len(t) else 0,
            patterns=tuple(indices),
            actions=actions,
            label=labels,
            action=action_indices,
            posterior=posterior,
            loss=rule.align_to_patterns(tuple(indices)).loss,  # A pattern that only a later rule names costs 0.
            reject=rule.reject,
            inputs=events.inputs if events.inputs.num_columns else None,
        )


def build_logged_rule(log: LogReader, position: LogPosition) -> Rule:
    """Build the rule in force at `position`, without its plug-in: scoring needs only the rule's tables."""
    if change := position.configuration.rule_change:
        settings, patterns = DecisionSettings.model_validate(change.decision), change.patterns
    else:
        model = load_logged_model(log, position)
        settings, patterns = model.decision, tuple(model.patterns)
    return build_rule(settings.model_copy(update={"kind": None}), patterns)


def read_decided_events(
    log: LogReader, input_columns: Sequence[str] | None = (), numbers: range | None = None
) -> Iterator[DecidedEvents]:
    """Yield the events, without ids, the decisions and the rule of the segments `numbers`, by default all of them.

    With `input_columns=None`, every input column is read.
    """

    def decode_segment(segment_with_rule: tuple[Segment, Rule]) -> DecidedEvents:
        segment, rule = segment_with_rule
        return (
            segment.read_events(input_columns, include_ids=False),
            segment.read_decisions(rule.list_actions(segment.patterns)),
            rule,
        )

    return map_with_prefetch(decode_segment, _read_segments_with_rules(log, numbers))


def read_outcomes(log: LogReader, input_columns: Sequence[str] | None = ()) -> Iterator[Outcomes]:
    """Yield the outcomes of the whole run, with late labels and corrections applied."""
    builder = OutcomeBuilder(LateLabelIndex(log))
    batches = read_decided_events(log, input_columns)
    return (
        builder.build_outcomes(events, decisions, rule) for events, decisions, rule in batches if events.input_count
    )


def score_segments(log: LogReader, numbers: range, labels: LabelTable) -> Tally:
    """Score the inputs of some segments. `labels` must have every label event of `log`."""
    builder, tally = OutcomeBuilder(LateLabelIndex(log, labels, log.end_position.number)), Tally()
    for events, decisions, rule in read_decided_events(log, numbers=numbers):
        if events.input_count:
            tally.add(builder.build_outcomes(events, decisions, rule))
    return tally


def _get_rule_origin(position: LogPosition) -> tuple[RuleChange | None, int]:
    return position.configuration.rule_change, position.configuration.retrain_number


def _read_segments_with_rules(log: LogReader, numbers: range | None) -> Iterator[tuple[Segment, Rule]]:
    position = log.read_position(numbers.start - 1) if numbers else log.start_position
    rule = build_logged_rule(log, position)
    for segment in map(log.read_segment, numbers) if numbers else log.read_segments():
        previous, position = position, segment.advance_position(position)
        if _get_rule_origin(position) != _get_rule_origin(previous):
            rule = build_logged_rule(log, position)
        yield segment, rule
