"""The keyword arguments that several public functions share."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, Literal, TypedDict

from postprob.schema.errors import InputError, suggest_names

if TYPE_CHECKING:
    from postprob.schema.columns import ColumnKind


class ModelOptions(TypedDict, total=False):
    """Keys of a model file, which override the file's own values. They are stored with the run."""

    label: str | None
    id: str | None
    ignore: str | Sequence[str] | None
    delay: int | None
    time: str | None
    known_at: str | None
    columns: Mapping[str, "ColumnKind"] | None
    memory: int | str | None
    horizon: int | None
    seed: int | None


class EngineOptions(TypedDict, total=False):
    """The deployment. None of these options changes a result."""

    engine: Literal["local", "ray"] | str
    address: str | None
    shards: int | None
    extractors: int | None
    batch_size: int | None


class FileOptions(TypedDict, total=False):
    """How to read a file whose format is ambiguous."""

    encoding: str
    header: bool
    day_first: bool | None
    decimal: str | None
    sheet: str | None
    separator: str | None
    quoting: Literal["double", "backslash", "none"] | str | None
    time_format: str | None
    time_unit: Literal["s", "ms", "us", "ns"] | str | None
    time_zone: str | None


class RecognizerOptions(ModelOptions, EngineOptions, total=False):
    reason: str | None
    """The reason to log with a change of the decision rule."""
    take_over: bool
    """Whether to replace a writer that still holds the run's lock. That writer can then acknowledge nothing."""
    snapshot_every: int | None
    """The number of events between snapshots. By default it follows the cost of replaying them."""


class RunOptions(RecognizerOptions, FileOptions, total=False):
    pass


class ReadOptions(EngineOptions, FileOptions, total=False):
    pass


def select_options(options: Mapping[str, Any], group: type) -> dict[str, Any]:
    """Return the options that belong to `group` and are not None."""
    return {key: value for key, value in options.items() if key in group.__annotations__ and value is not None}


def validate_options(options: Mapping[str, Any], group: type) -> None:
    for key in options.keys() - group.__annotations__:
        raise InputError(f'there is no option "{key}"', suggest_names(key, group.__annotations__))
