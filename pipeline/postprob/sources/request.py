"""The parameters of one pass over a source."""

import codecs
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import UTC, datetime, tzinfo

from postprob.schema.columns import Column
from postprob.schema.errors import InputError

QUOTING_STYLES = ("double", "backslash", "none")
TIME_UNITS = ("s", "ms", "us", "ns")

_SEPARATOR_BY_NAME = {"tab": "\t", "\\t": "\t", "space": " "}


@dataclass(frozen=True)
class ReadRequest:
    """The columns to read, their roles, and the options that resolve what a file leaves ambiguous.

    Every reader and the converter receive the whole request, so a new read option needs only a field here.
    """

    # The names of the label, id and time columns.
    label: str | None = None
    require_label: bool = True
    """If false, the label column may be absent, unless the name of another column is a likely misspelling of it."""
    id: str | None = None
    require_id: bool = True
    time: str | None = None
    known_at: str | None = None

    # The selection of input columns.
    ignore: tuple[str, ...] = ()
    check_ignored: bool = True
    """Whether every name in `ignore` must exist in the source."""
    columns: Mapping[str, Column] = field(default_factory=dict)
    """The input columns that are already declared. One that the source lacks is null in every row."""
    required: tuple[str, ...] = ()
    """The input columns that must exist in the source."""
    skip_undeclared: bool = False
    """Whether to read only the input columns in `columns` and `required`."""

    # The read options. Each is a key of `postprob.schema.options.FileOptions`.
    encoding: str = "utf-8"
    header: bool = True
    """Whether the source has a header row. Without one, the columns are named 1, 2, 3 and so on."""
    day_first: bool | None = None
    """Whether the day precedes the month in a date such as 01/02/2024. By default it is inferred."""
    decimal: str | None = None
    """The decimal mark, "." or ",". By default it is inferred."""
    sheet: str | None = None
    """The sheet of a workbook. The default is the first sheet that has the label column."""
    separator: str | None = None
    """The character between the cells of delimited text, or "tab" or "space". By default it is inferred."""
    quoting: str | None = None
    """How a quoted cell escapes a quote: one of `QUOTING_STYLES`. With "none", a quote is an ordinary character."""
    time_format: str | None = None
    """The `strptime` format of times that are written as text."""
    time_unit: str | None = None
    """The unit of the numbers in a time column, which count from 1970-01-01 UTC: one of `TIME_UNITS`."""
    time_zone: str | None = None
    """The IANA zone in whose wall-clock time inputs are logged, and in which times without an offset are written."""

    def __post_init__(self) -> None:
        if self.decimal not in (None, ".", ","):
            raise InputError(f'"{self.decimal}" is not a decimal mark', "Give --decimal . or --decimal ,")
        if self.quoting not in (None, *QUOTING_STYLES):
            raise InputError(f'"{self.quoting}" is not a quoting style', "Give --quoting double, backslash or none.")
        if self.time_unit not in (None, *TIME_UNITS):
            raise InputError(f'"{self.time_unit}" is not a time unit', "Give --time-unit s, ms, us or ns.")
        _validate_encoding(self.encoding)
        if self.separator is not None:
            object.__setattr__(self, "separator", _resolve_separator(self.separator))
        if self.time_format is not None:
            _validate_time_format(self.time_format)
        if self.time_zone is not None:
            _load_time_zone(self.time_zone)

    @property
    def zone(self) -> tzinfo | None:
        """The zone that `time_zone` names."""
        return None if self.time_zone is None else _load_time_zone(self.time_zone)


def _validate_encoding(encoding: str) -> None:
    try:
        # Encoding a string also rejects codecs that are not text encodings, such as "hex".
        "a".encode(codecs.lookup(encoding).name)
    except (LookupError, TypeError, ValueError):
        raise InputError(
            f'there is no encoding called "{encoding}"', "Common encodings are utf-8, cp1252 and utf-16."
        ) from None


def _resolve_separator(separator: str) -> str:
    """Return the character that `separator` is or names."""
    character = _SEPARATOR_BY_NAME.get(str(separator), str(separator))
    if len(character) != 1 or not character.isascii() or character.isalnum() or character in '"\\\r\n\0':
        raise InputError(
            f"{separator!r} is not a separator",
            "Give --separator one ASCII character other than a letter, a digit, a quote or a backslash, "
            "or tab or space.",
        )
    return character


def _validate_time_format(time_format: str) -> None:
    """Raise `InputError` unless `time_format` has a field, and parses a time that it has formatted."""
    try:
        example = datetime(2001, 2, 3, tzinfo=UTC).strftime(time_format)
        datetime.strptime(example, time_format)
        is_valid = example != time_format
    except (TypeError, ValueError, re.error):
        is_valid = False
    if not is_valid:
        raise InputError(
            f'"{time_format}" is not a time format', "Give a strptime format, as in --time-format '%d/%m/%Y %H:%M'."
        )


def _load_time_zone(time_zone: str) -> tzinfo:
    from zoneinfo import ZoneInfo

    try:
        return ZoneInfo(time_zone)
    except (LookupError, OSError, TypeError, ValueError):
        raise InputError(
            f'there is no time zone called "{time_zone}"', "Give an IANA name, as in --time-zone Europe/Berlin."
        ) from None
