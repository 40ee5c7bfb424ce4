"""The logged changes that take effect between events, and their JSON form (see docs/log.md)."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, assert_never

from postprob.schema.columns import Column

JsonObject = Mapping[str, Any]


@dataclass(frozen=True)
class ColumnsChange:
    """Declares new columns from input `t` on."""

    t: int
    columns: Mapping[str, Column]
    characteristics: Sequence[JsonObject]
    """The `[[characteristic]]` tables that the preset generated for `columns`, with every default written out."""


@dataclass(frozen=True)
class RuleChange:
    """Replaces the decision rule from input `t` on."""

    t: int
    decision: JsonObject
    """The new `[decision]` table."""
    patterns: tuple[str, ...]
    plugins: Mapping[str, str]
    """The version of each plug-in that the rule uses."""
    reason: str


ModelChange = ColumnsChange | RuleChange


@dataclass(frozen=True)
class RetrainChange:
    """Replaces the learned state, from input `t` on, by that of `model` after it has processed all earlier events."""

    t: int
    arithmetic: int
    plugins: Mapping[str, str]
    model: JsonObject
    changes_by_segment: Mapping[int, Sequence[ModelChange]]
    """The changes that `model` applies before each earlier segment, instead of those that the segment has."""
    reason: str


@dataclass(frozen=True)
class SourceStart:
    """The inputs from `t` on come from the source with this `number`."""

    t: int
    number: int
    name: str
    clock: int | None = None
    """With delayed labels, the time of the input before `t`."""


@dataclass(frozen=True)
class SourceEnd:
    """The source with this `number` was read to its end."""

    t: int
    number: int


@dataclass(frozen=True)
class SingleCallsStart:
    """The inputs from `t` on come from single calls such as `Recognizer.decide`, and belong to no source."""

    t: int


@dataclass(frozen=True)
class ReadOptionsChange:
    """Replaces the options with which later sources are read, unless a command overrides them."""

    t: int
    options: JsonObject


@dataclass(frozen=True)
class ForkChange:
    """The events before input `t` were copied from another run, which had the head `parent` at the time."""

    t: int
    parent: str


SourceMark = SourceStart | SourceEnd | SingleCallsStart
Change = ModelChange | RetrainChange | SourceMark | ReadOptionsChange | ForkChange


def encode_columns(columns: Mapping[str, Column]) -> dict[str, Any]:
    return {name: {"kind": column.kind, "shape": column.shape} for name, column in columns.items()}


def decode_columns(fields: JsonObject) -> dict[str, Column]:
    return {name: Column(column["kind"], column["shape"] and tuple(column["shape"])) for name, column in fields.items()}


def encode_change(change: Change) -> dict[str, Any]:
    match change:
        case ColumnsChange():
            return {"kind": "columns", **vars(change), "columns": encode_columns(change.columns)}
        case RuleChange():
            return {"kind": "rule", **vars(change)}
        case RetrainChange():
            encoded = {number: list(map(encode_change, each)) for number, each in change.changes_by_segment.items()}
            return {"kind": "retrain", **vars(change), "changes_by_segment": encoded}
        case SourceStart():
            return {"kind": "source", **vars(change)}
        case SourceEnd():
            return {"kind": "end", **vars(change)}
        case SingleCallsStart():
            return {"kind": "source", "t": change.t, "number": None}
        case ReadOptionsChange():
            return {"kind": "options", **vars(change)}
        case ForkChange():
            return {"kind": "fork", **vars(change)}
    assert_never(change)


def decode_change(fields: JsonObject) -> Change:
    """Invert `encode_change`. Raises `KeyError` or `ValueError` if `fields` is not an encoded change."""
    t = fields["t"]
    match fields["kind"]:
        case "columns" | "rule":
            return decode_model_change(fields)
        case "retrain":
            encoded = fields["changes_by_segment"]
            changes = {int(number): list(map(decode_model_change, each)) for number, each in encoded.items()}
            return RetrainChange(t, fields["arithmetic"], fields["plugins"], fields["model"], changes, fields["reason"])
        case "source" if fields["number"] is None:
            return SingleCallsStart(t)
        case "source":  # Format 1 has the clock under `held`.
            return SourceStart(t, fields["number"], fields["name"], fields.get("held", fields).get("clock"))
        case "end":
            return SourceEnd(t, fields["number"])
        case "options":
            return ReadOptionsChange(t, fields["options"])
        case "fork":
            return ForkChange(t, fields["parent"])
    raise ValueError(f"unknown change kind={fields['kind']!r}")


def decode_model_change(fields: JsonObject) -> ModelChange:
    if fields["kind"] == "columns":
        return ColumnsChange(fields["t"], decode_columns(fields["columns"]), fields["characteristics"])
    return RuleChange(fields["t"], fields["decision"], tuple(fields["patterns"]), fields["plugins"], fields["reason"])
