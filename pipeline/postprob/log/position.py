"""The cumulative state of a log after one of its segments."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from postprob.schema.changes import (
    Change,
    ColumnsChange,
    JsonObject,
    ReadOptionsChange,
    RetrainChange,
    RuleChange,
    decode_columns,
    decode_model_change,
    encode_change,
    encode_columns,
)
from postprob.schema.columns import Column
from postprob.schema.events import EVENT_KINDS, INPUT

EventCounts = tuple[int, ...]
"""A count for each of `EVENT_KINDS`."""
NO_EVENTS: EventCounts = (0,) * len(EVENT_KINDS)


@dataclass(frozen=True)
class LogConfiguration:
    """The part of a position that rarely changes. A commit stores it only if it did."""

    patterns: tuple[str, ...]
    """The patterns that the model knows, in the order of its posteriors."""
    all_patterns: tuple[str, ...]
    """Every pattern that a posterior has had. It differs from `patterns` only after `retrain`."""
    columns: dict[str, Column] = field(default_factory=dict)
    rule_change: RuleChange | None = None
    """The change that set the decision rule in force, or None if the model's own rule is."""
    retrain_number: int = 0
    """The segment of the latest `RetrainChange`, or 0 if the header's model is in force."""
    read_options: JsonObject = field(default_factory=dict)

    def apply_segment(self, number: int, changes: Iterable[Change], patterns: tuple[str, ...]) -> "LogConfiguration":
        """Return the configuration after segment `number`, which is this object if nothing changed."""
        result = self
        if patterns != self.patterns:
            result = replace(result, patterns=patterns, all_patterns=tuple(dict.fromkeys(self.all_patterns + patterns)))
        for change in changes:
            match change:
                case ColumnsChange():
                    result = replace(result, columns={**result.columns, **change.columns})
                case RuleChange():
                    result = replace(result, rule_change=change)
                case ReadOptionsChange():
                    result = replace(result, read_options=change.options)
                case RetrainChange():
                    history = [each for changes in change.changes_by_segment.values() for each in changes]
                    rule_change = next((each for each in reversed(history) if isinstance(each, RuleChange)), None)
                    result = replace(result, rule_change=rule_change, retrain_number=number)
        return result

    def encode_fields(self) -> dict[str, Any]:
        return {
            "patterns": self.patterns,
            "all_patterns": None if self.all_patterns == self.patterns else self.all_patterns,
            "columns": encode_columns(self.columns),
            "rule": self.rule_change and encode_change(self.rule_change),
            "retrain": self.retrain_number,
            "options": self.read_options,
        }

    @classmethod
    def decode_fields(cls, fields: Mapping[str, Any]) -> "LogConfiguration":
        rule_change = fields["rule"] and decode_model_change(fields["rule"])
        return cls(
            patterns=tuple(fields["patterns"]),
            all_patterns=tuple(fields["all_patterns"] or fields["patterns"]),
            columns=decode_columns(fields["columns"]),
            rule_change=rule_change if isinstance(rule_change, RuleChange) else None,
            retrain_number=fields["retrain"],
            read_options=fields["options"],
        )


@dataclass(frozen=True)
class LogPosition:
    number: int
    """The number of the last segment, or 0 after the header."""
    hash: str
    """The hash of that segment's commit, or of the header."""
    event_counts: EventCounts
    data_bytes: int
    """The total size of the data files."""
    configuration: LogConfiguration

    @property
    def input_count(self) -> int:
        return self.event_counts[INPUT]

    @property
    def patterns(self) -> tuple[str, ...]:
        return self.configuration.patterns

    @property
    def columns(self) -> dict[str, Column]:
        return self.configuration.columns

    def add_segment(
        self,
        segment_hash: str,
        event_counts: EventCounts,
        data_bytes: int,
        changes: Sequence[Change],
        patterns: tuple[str, ...],
    ) -> "LogPosition":
        """Return the position after the next segment."""
        return LogPosition(
            number=self.number + 1,
            hash=segment_hash,
            event_counts=tuple(map(sum, zip(self.event_counts, event_counts, strict=True))),
            data_bytes=self.data_bytes + data_bytes,
            configuration=self.configuration.apply_segment(self.number + 1, changes, patterns),
        )
