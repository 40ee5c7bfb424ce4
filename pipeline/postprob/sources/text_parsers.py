"""Parse missing-value markers, numbers and times from text.

Some strings are ambiguous: 1,234 depends on the decimal mark, and 01/02/2024 on the date order. The `interpret_*`
functions return every valid interpretation of a string. The `parse_*` functions select one or raise `CellError`.
"""

import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from datetime import UTC, datetime, timedelta, tzinfo
from typing import TypeVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from postprob.schema.columns import ARROW_TYPES
from postprob.schema.scalars import to_naive_datetime
from postprob.sources.errors import WRONG_KIND_REMEDY, CellError, create_wrong_kind_error
from postprob_primitives import buffers

T = TypeVar("T")


def parse_distinct_strings(strings: pa.Array, parse_string: Callable[[str], T]) -> tuple[list[T], pa.Array]:
    """Call `parse_string` once for each distinct string. Return the results, and each row's index into them."""
    encoded = strings.dictionary_encode()
    results: list[T] = []
    try:
        for text in encoded.dictionary.to_pylist():
            results.append(parse_string(text))
    except CellError as error:
        has_invalid_string = buffers.to_numpy(encoded.indices, np.int32) == len(results)
        error.row_index = int((has_invalid_string & buffers.get_validity_mask(strings)).argmax())
        raise
    return results, encoded.indices


# Missing values

_MISSING_WORDS = ("na", "n/a", "n.a.", "#n/a", "#na", "<na>", "nan", "-nan", "nat", "null", "none", "nil", "missing")
_MISSING_SYMBOLS = ("", "?", ".", "-", "--", "\u2013", "\u2014", "\\n")
_SPREADSHEET_ERRORS = ("#div/0!", "#value!", "#num!", "#ref!", "#null!")
_ZERO_DATES = tuple(
    date + time
    for date in ("0000-00-00", "0000/00/00", "00/00/0000", "00.00.0000")
    for time in ("", " 00:00", " 00:00:00", "t00:00:00", "t00:00:00z", " 00:00:00.000", " 00:00:00.000000")
)
_MISSING_MARKERS = frozenset(_MISSING_WORDS + _MISSING_SYMBOLS + _SPREADSHEET_ERRORS + _ZERO_DATES)
_MISSING_MARKER_ARRAY = buffers.from_strings(sorted(_MISSING_MARKERS))


def is_missing_marker(text: str) -> bool:
    """Return whether `text` is a conventional marker for a missing number, time or array."""
    return text.strip().lower() in _MISSING_MARKERS


def nullify_missing_markers(strings: pa.Array) -> pa.Array:
    """Return `strings` with each missing-value marker replaced by null."""
    data = np.frombuffer(buffers.get_string_bytes(strings), np.uint8)
    if not len(data):
        return pa.nulls(len(strings), strings.type)
    offsets = buffers.get_offsets(strings)
    last_bytes = data[offsets[1:] - offsets[0] - 1]
    # Only a zero date ends in a digit, so few numbers need the comparison.
    is_marker = last_bytes - np.uint8(ord("0")) > 9
    is_marker |= (last_bytes == ord("0")) & (np.diff(offsets) >= len(_ZERO_DATES[0]))
    candidates = pc.ascii_lower(strings.filter(buffers.from_numpy(is_marker)))
    is_marker[is_marker] = buffers.to_mask(pc.is_in(candidates, _MISSING_MARKER_ARRAY))
    return buffers.set_null_unless(strings, ~is_marker)


# Numbers

MAX_EXACT_INTEGER = 2**53
"""float64 represents every integer up to this magnitude exactly."""


def _compile_number_regex(decimal_mark: str, group_separator: str) -> re.Pattern[str]:
    """Compile the syntax of an unsigned number. The groups are its integer part, its fraction and its exponent."""
    thousands_grouping = rf"[1-9]\d{{0,2}}(?:[{group_separator} ']\d{{3}})+"
    indian_grouping = rf"[1-9]\d?(?:{group_separator}\d\d)+{group_separator}\d{{3}}"
    integer_part = rf"{thousands_grouping}|{indian_grouping}|\d*"
    return re.compile(rf"(?={decimal_mark}?\d)({integer_part})(?:{decimal_mark}(\d*))?([eE][-+]?\d+)?", re.ASCII)


_NUMBER_REGEX_BY_DECIMAL_MARK = {".": _compile_number_regex(r"\.", ","), ",": _compile_number_regex(",", r"\.")}
_CURRENCY_CHARACTERS = "$€£¥₹ "
_FULL_WIDTH_TO_ASCII = {code_point + 0xFEE0: chr(code_point) for code_point in b"0123456789+-.,%"}
_UNICODE_TO_ASCII = _FULL_WIDTH_TO_ASCII | {
    ord("\N{MINUS SIGN}"): "-",
    ord("\N{RIGHT SINGLE QUOTATION MARK}"): "'",
    ord("\N{NO-BREAK SPACE}"): " ",
    ord("\N{THIN SPACE}"): " ",
    ord("\N{NARROW NO-BREAK SPACE}"): " ",
}
_INFINITY_STRINGS = ("inf", "infinity", "∞")
_NUMBER_BY_BOOLEAN_STRING = {"true": 1.0, "false": 0.0}


def interpret_number(text: str) -> dict[str, float]:
    """Return the value of `text` for each decimal mark with which it is a valid number."""
    text = text.translate(_UNICODE_TO_ASCII).strip().strip(_CURRENCY_CHARACTERS)
    sign = "-" if text.startswith("-") else ""
    if text.startswith("(") and text.endswith(")"):  # This is the accounting notation for a negative amount.
        sign = "-"
        text = text[1:-1]
    elif text.startswith(("-", "+")):
        text = text[1:]
    elif text.endswith("-"):
        sign = "-"
        text = text[:-1]
    percent_exponent = "e-2" if text.endswith("%") else ""
    text = text.removesuffix("%").strip(_CURRENCY_CHARACTERS)
    if text.lower() in _INFINITY_STRINGS:
        return dict.fromkeys(_NUMBER_REGEX_BY_DECIMAL_MARK, float(f"{sign}inf"))
    value_by_decimal_mark = {}
    for decimal_mark, regex in _NUMBER_REGEX_BY_DECIMAL_MARK.items():
        match = regex.fullmatch(text)
        if match is None:
            continue
        integer_part, fraction, exponent = match.groups()
        if exponent and percent_exponent:
            continue
        digits = "".join(filter(str.isdigit, integer_part))
        value_by_decimal_mark[decimal_mark] = float(f"{sign}{digits}.{fraction or 0}{exponent or percent_exponent}")
    return value_by_decimal_mark


def parse_number(text: str, decimal_mark: str | None) -> float | None:
    """Return the number in `text`, or None for a missing-value marker. `decimal_mark` disambiguates 1,234."""
    if is_missing_marker(text):
        return None
    interpretations = interpret_number(text)
    if decimal_mark in interpretations:
        return interpretations[decimal_mark]
    distinct_values = set(interpretations.values())
    if len(distinct_values) == 1:
        return distinct_values.pop()
    if interpretations:
        raise CellError(
            f"may be {interpretations['.']:g} or {interpretations[',']:g}",
            "Specify the file's decimal mark: --decimal . or --decimal ,",
        )
    if text.lower() in _NUMBER_BY_BOOLEAN_STRING:
        return _NUMBER_BY_BOOLEAN_STRING[text.lower()]
    raise create_wrong_kind_error("number")


def parse_numbers(strings: pa.Array, decimal_mark: str | None) -> pa.Array:
    """Apply `parse_number` to each string. Use Arrow's faster cast if all strings are in plain notation."""
    present_marks = find_decimal_marks(strings)
    if present_marks <= {decimal_mark}:
        with_decimal_points = pc.replace_substring(strings, ",", ".") if "," in present_marks else strings
        with suppress(pa.ArrowInvalid):
            numbers = nullify_missing_markers(with_decimal_points).cast(pa.float64())
            return buffers.set_null_unless(numbers, ~np.isnan(buffers.to_numpy(numbers, np.float64)))
    distinct_numbers, indices = parse_distinct_strings(strings, lambda text: parse_number(text, decimal_mark))
    return buffers.from_optional(distinct_numbers, np.float64).take(indices)


def find_decimal_marks(strings: pa.Array) -> set[str]:
    """Return those of "." and "," that occur in `strings`."""
    data = buffers.get_string_bytes(strings)
    return {decimal_mark for decimal_mark in _NUMBER_REGEX_BY_DECIMAL_MARK if decimal_mark.encode() in data}


# Durations

_CLOCK_DURATION_PATTERN = (
    r"(?:(?P<days>-?\d+) days?,? )?(?P<sign>[-+])?(?P<hours>\d+):(?P<minutes>\d\d):(?P<seconds>\d\d(?:\.\d+)?)"
)
_ISO_DURATION_PATTERN = (
    r"(?P<sign>-)?P(?:(?P<days>\d+)D)?T(?=\d)(?:(?P<hours>\d+)H)?(?:(?P<minutes>\d+)M)?(?:(?P<seconds>\d+(?:\.\d+)?)S)?"
)


def interpret_duration(text: str) -> float | None:
    """Return the seconds in a duration as pandas, Python, a spreadsheet or ISO 8601 writes it, and otherwise None.

    >>> [interpret_duration(text) for text in ("1 days 00:00:30", "-1 day, 23:59:00", "25:00:00", "PT1M", "1:30")]
    [86430.0, -60.0, 90000.0, 60.0, None]
    """
    match = re.fullmatch(_CLOCK_DURATION_PATTERN, text) or re.fullmatch(_ISO_DURATION_PATTERN, text)
    if not match:
        return None
    days, hours, minutes, seconds = (float(match[group] or 0) for group in ("days", "hours", "minutes", "seconds"))
    total_seconds = round(((days * 24 + hours) * 60 + minutes) * 60 + seconds, 6)
    return -total_seconds if match["sign"] == "-" else total_seconds


def parse_durations(strings: pa.Array) -> pa.Array:
    """Convert durations to seconds. A plain number is refused, because its unit is unknown."""

    def parse_duration(text: str) -> float | None:
        seconds = interpret_duration(text)
        if seconds is None and not is_missing_marker(text):
            raise CellError("is not a duration", WRONG_KIND_REMEDY)
        return seconds

    distinct_seconds, indices = parse_distinct_strings(strings, parse_duration)
    return buffers.from_optional(distinct_seconds, np.float64).take(indices)


# Dates and times

TIMESTAMP_TYPE = ARROW_TYPES["time"]
INSTANT_TYPE = pa.timestamp("us", "UTC")
"""The type of times that were given with a zone or an offset."""
EPOCH = datetime(1970, 1, 1)

_AMBIGUOUS_TWO_DIGIT_YEARS = range(2040, 2069)
"""POSIX reads 40 to 68 as these years, but in data they are as likely to be years of birth."""
_YEAR_FIRST_REGEX = re.compile(r"(\d\d)([-/.])(\d\d)\2(\d\d)(?:[ T,]|$)", re.ASCII)
_MONTH_NAMES = "january february march april may june july august september october november december"
_MONTH_BY_NAME = {
    variant: month for month, name in enumerate(_MONTH_NAMES.split(), 1) for variant in (name, name[:3], name[:4])
}
_DATETIME_REGEX = re.compile(
    r"""(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,?\ )?
    (?P<first_field>\d{1,4}|[a-z]{3,9})(?:st|nd|rd|th)?(?P<separator>[-/.\ ])\ ?
    (?P<second_field>\d{1,2}|[a-z]{3,9})(?:st|nd|rd|th)?[.,]?(?P=separator)\ ?
    (?P<third_field>\d{1,4})
    (?:(?:t|,?\ +)(?P<hours>\d\d?)(?::(?P<minutes>\d\d)(?::(?P<seconds>\d\d)(?:[.,](?P<fraction>\d+))?)?)?
        \ ?(?P<am_pm>[ap]m)?
        \ ?(?P<utc>z|utc|gmt)?(?:(?P<offset_sign>[-+])(?P<offset_hours>\d\d):?(?P<offset_minutes>\d\d)?)?
    )?""",
    re.ASCII | re.VERBOSE,
)


def interpret_time(text: str) -> dict[bool, datetime]:
    """Return the value of `text` for each setting of `day_first` with which it is a valid date or time.

    A time with a UTC offset is returned as an aware `datetime`.
    """
    match = _DATETIME_REGEX.fullmatch(" ".join(text.lower().split()))
    if not match:
        return {}
    value_by_day_first = {}
    for day_first in (True, False):
        with suppress(KeyError, OverflowError, ValueError):
            time = _extract_date(match, day_first) + _extract_utc_time_of_day(match)
            value_by_day_first[day_first] = time.replace(tzinfo=UTC) if match["utc"] or match["offset_sign"] else time
    return value_by_day_first


def may_have_year_first(text: str) -> bool:
    """Return whether `text` starts with a valid date of the form yy-mm-dd, with any of the usual separators."""
    match = _YEAR_FIRST_REGEX.match(text)
    return bool(match and interpret_time(f"20{text}"))


def interpret_formatted_time(text: str, time_format: str | None) -> datetime | None:
    """Return the value of `text` if it has the `strptime` format `time_format`, and otherwise None."""
    if time_format is None:
        return None
    try:
        time = datetime.strptime(text, time_format)
    except ValueError:
        return None
    # strptime makes leading zeros optional, so %Y%m%d would match any number such as 123456.
    return None if text.isdigit() and len(text) != len(time.strftime(time_format)) else time


def _extract_date(match: re.Match[str], day_first: bool) -> datetime:
    first_field, second_field, third_field = match.group("first_field", "second_field", "third_field")
    if first_field.isdigit() and len(first_field) == 4:
        year, month, day = first_field, second_field, third_field
    elif second_field.isalpha() or (day_first and first_field.isdigit()):
        day, month, year = first_field, second_field, third_field
    else:
        month, day, year = first_field, second_field, third_field
    if month.isdigit() and match["separator"] == " ":
        raise ValueError("three numbers separated by spaces are not a date")
    may_be_version_number = match["separator"] == "." and not len(day) == len(month) == 2  # An example is 1.2.10.
    if len(year) == 2 and not may_be_version_number:
        year = ("20" if year < "69" else "19") + year
    if len(year) != 4:
        raise ValueError("the date has no valid year")
    return datetime(int(year), int(month) if month.isdigit() else _MONTH_BY_NAME[month], int(day))


def _extract_utc_time_of_day(match: re.Match[str]) -> timedelta:
    """Return the time since midnight, minus the UTC offset if there is one."""
    hours, minutes, seconds, offset_hours, offset_minutes = (
        int(match[group] or 0) for group in ("hours", "minutes", "seconds", "offset_hours", "offset_minutes")
    )
    if hours > (12 if match["am_pm"] else 24) or minutes > 59 or seconds > 60:
        raise ValueError("the time of day is out of range")
    if match["am_pm"]:
        hours = hours % 12 + (12 if match["am_pm"] == "pm" else 0)
    microseconds = int((match["fraction"] or "")[:6].ljust(6, "0"))
    utc_offset = timedelta(hours=offset_hours, minutes=offset_minutes)
    if match["offset_sign"] == "-":
        utc_offset = -utc_offset
    return timedelta(hours=hours, minutes=minutes, seconds=seconds, microseconds=microseconds) - utc_offset


def parse_time(text: str, day_first: bool | None) -> datetime | None:
    """Return the time in `text`, or None for a missing-value marker. `day_first` disambiguates 01/02/2024."""
    if is_missing_marker(text):
        return None
    interpretations = interpret_time(text)
    if day_first not in interpretations and may_have_year_first(text):
        raise CellError(
            "may have the year first or last",
            "Give --day-first or --month-first, or a year-first format, as in --time-format %y-%m-%d.",
        )
    if not interpretations:
        remedy = "Correct the value, or give --time-format, --kind COLUMN=category or --ignore COLUMN."
        raise CellError("is not a date or a time", remedy)
    if day_first is not None and day_first not in interpretations:
        expected_field = "day" if day_first else "month"
        raise CellError(f"does not have the {expected_field} first", "Write all of a column's dates in one order.")
    # A date whose fields are separated by points always has the day first.
    if day_first is None and len(set(interpretations.values())) > 1 and not re.match(r"\d+\.", text):
        raise CellError("may have the day or the month first", "Give --day-first or --month-first.")
    time = next(iter(interpretations.values())) if day_first is None else interpretations[day_first]
    check_century(text, time)
    return time


def check_century(text: str, time: datetime) -> None:
    """Raise `CellError` if `time` was parsed from a two-digit year that could be in either century."""
    if time.year in _AMBIGUOUS_TWO_DIGIT_YEARS and not re.search(r"20[3-6]\d", text):
        raise CellError(
            f"may be in the year {time.year - 100} or {time.year}",
            "Write the years with four digits, or give a --time-format with %y, which reads 00 to 68 as 2000 to 2068.",
        )


def parse_formatted_time(text: str, time_format: str) -> datetime | None:
    """Return the time in `text`, which must have the format `time_format`, or None for a missing-value marker."""
    time = interpret_formatted_time(text, time_format)
    if time is None and not is_missing_marker(text):
        raise CellError(f"does not have the format {time_format}", "Correct the value, or --time-format.")
    return time


def parse_times(strings: pa.Array, parse_string: Callable[[str], datetime | None], zone: tzinfo | None) -> pa.Array:
    """Apply `parse_string` to each string. If any time has an offset, return instants, with the others in `zone`."""
    times, indices = parse_distinct_strings(strings, parse_string)
    if not any(time and time.tzinfo for time in times):
        return build_timestamp_array(times).take(indices)
    utc_times = [time and to_naive_datetime(time.replace(tzinfo=time.tzinfo or zone)) for time in times]
    return build_timestamp_array(utc_times).take(indices).view(INSTANT_TYPE)


def parse_iso_times(strings: pa.Array) -> pa.Array | None:
    """Parse ISO 8601 strings with Arrow. Return None if any is in another format, or if only some have an offset."""
    strings = nullify_missing_markers(strings)
    for time_zone in (None, "UTC"):
        with suppress(pa.ArrowInvalid):
            strings[:8].cast(pa.timestamp("us", time_zone))  # A failing cast is slow, so try a few rows first.
            return strings.cast(pa.timestamp("us", time_zone))
    return None


def build_timestamp_array(times: Sequence[datetime | None]) -> pa.Array:
    """Convert naive datetimes to an Arrow array of `TIMESTAMP_TYPE`."""
    microseconds = [None if time is None else (time - EPOCH) // timedelta.resolution for time in times]
    return buffers.from_optional(microseconds, np.int64).view(TIMESTAMP_TYPE)
