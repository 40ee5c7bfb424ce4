"""Convert values to the kind of their column.

`BlockConverter` converts whole columns to Arrow arrays. `convert_row` converts one dict to Python values, for calls
that pass a single input. The two must return equal values for equal data.
"""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from datetime import date, datetime
from functools import lru_cache, partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from postprob.schema.column_names import flatten_row, normalize_column_name
from postprob.schema.columns import ARROW_TYPES, Column, ColumnKind
from postprob.schema.errors import InputError
from postprob.schema.floats import widen_float_array
from postprob.schema.names import (
    ROUNDED_ID_PROBLEM,
    ROUNDED_ID_REGEX,
    ROUNDED_ID_REMEDY,
    canonicalize_name,
    canonicalize_names,
    decode_dictionary,
    encode_dictionary,
    format_value,
    get_exact_integer_limit,
    replace_dictionary,
)
from postprob.schema.scalars import to_builtin, to_naive_datetime
from postprob.sources import arrays, text_parsers
from postprob.sources.cells import CellBlock, Cells
from postprob.sources.errors import CellError, create_wrong_kind_error
from postprob.sources.format_inference import FormatSetting, infer_day_first, infer_decimal_mark
from postprob.sources.kind_inference import find_first_value, has_time_format
from postprob.sources.mixed_cells import MixedCells, get_text_values
from postprob.sources.request import ReadRequest
from postprob.sources.sparse_values import canonicalize_sparse
from postprob.sources.time_conversion import convert_epoch_numbers, convert_to_wall_clock
from postprob_primitives import buffers

_DEFAULT_REQUEST = ReadRequest()
_NUMERIC_LABEL_REGEX = r"^([-+]?\d*[.,]?\d+|true|false)$"


class BlockConverter:
    """Converts the blocks of one source, and remembers the notation of each column, such as its decimal mark."""

    def __init__(self, request: ReadRequest, columns: Mapping[str, Column]) -> None:
        self._request = request
        self._columns = columns
        self._decimal_mark = FormatSetting(request.decimal, infer_decimal_mark)
        self._day_first = FormatSetting(request.day_first, infer_day_first)
        self._first_text_by_name: dict[str, str] = {}
        self._time_format_column_names: set[str] = set()
        self._has_numeric_labels: bool | None = None
        """Whether all labels so far, other than missing-value markers, are numbers. None if there has been none."""

    def convert_column(self, block: CellBlock, name: str, rows: slice, column: Column) -> pa.Array:
        """Convert `rows` of the column `name` to `column.kind`. All rows of `block` are used to infer their format."""
        cells = block.cells[name][rows]
        values = cells.values
        if values.null_count == len(values):
            return get_null_array(len(values), column.kind)
        if column.kind == "category":
            return _convert_to_categories(cells)
        if column.kind in ("text", "sparse"):
            strings = decode_dictionary(values if cells.has_strings else _convert_to_categories(cells))
            if column.kind == "text" or cells.declared_kind == "sparse":
                return strings
            canonical_strings, indices = text_parsers.parse_distinct_strings(strings, canonicalize_sparse)
            return buffers.from_strings(canonical_strings).take(indices)
        if column.kind == "time":
            return convert_to_wall_clock(self.convert_times(block, name, rows), self._request.zone)
        if column.kind == "array" and cells.has_strings:
            return arrays.flatten_arrays(arrays.parse_arrays(decode_dictionary(values)), column.shape)
        if column.kind == "array" and arrays.is_array_type(values.type):
            return arrays.flatten_arrays(values, column.shape)
        if column.kind == "number" and cells.has_strings:
            return self._parse_numbers(block, name, cells)
        if column.kind == "number" and arrays.is_numeric_type(values.type):
            return widen_float_array(values).cast(pa.float64(), safe=False)
        raise create_wrong_kind_error(column.kind, int(buffers.get_validity_mask(values).argmax()))

    def convert_times(self, block: CellBlock, name: str, rows: slice) -> pa.Array:
        """Convert `rows` of the column `name` to instants if the source gives them, and else to wall-clock times."""
        cells = block.cells[name][rows]
        values = cells.values
        if values.null_count == len(values):
            return get_null_array(len(values), "time")
        if pa.types.is_timestamp(values.type):
            return values
        if cells.has_strings:
            return self._parse_times(block, name, cells)
        if not (pa.types.is_integer(values.type) or pa.types.is_floating(values.type)):
            raise create_wrong_kind_error("time", int(buffers.get_validity_mask(values).argmax()))
        if self._request.time_format and not self._request.time_unit:  # The numbers are digits such as 20240314.
            parse_string = partial(text_parsers.parse_formatted_time, time_format=self._request.time_format)
            return text_parsers.parse_times(decode_dictionary(_convert_to_categories(cells)), parse_string, None)
        return convert_epoch_numbers(widen_float_array(values), self._request.time_unit)

    def convert_labels(self, block: CellBlock, name: str, rows: slice) -> pa.DictionaryArray:
        """Convert labels to pattern names. A label with a decimal comma, such as 1,0, gets the same name as 1.0.

        Among numbers or booleans, a marker such as NA is a missing label.
        """
        labels = self.convert_column(block, name, rows, Column("category"))
        if not block.cells[name].is_untyped:
            return labels
        names = labels.dictionary
        if (self._request.decimal or block.default_decimal_mark) != ".":
            names = canonicalize_names(pc.replace_substring_regex(names, r"^(-?\d+),(\d+)$", r"\1.\2"))
        if self._has_numeric_labels is not False:
            unmarked_names = text_parsers.nullify_missing_markers(names)
            if unmarked_names.null_count < len(names):
                is_numeric = pc.match_substring_regex(unmarked_names, _NUMERIC_LABEL_REGEX)
                self._has_numeric_labels = not is_numeric.false_count
            if self._has_numeric_labels:
                names = unmarked_names
        return labels if names is labels.dictionary else replace_dictionary(labels, names)

    def _parse_numbers(self, block: CellBlock, name: str, cells: Cells) -> pa.Array:
        strings = decode_dictionary(get_text_values(cells))
        if text_parsers.interpret_duration(self._get_first_text(block, name)) is not None:
            numbers = text_parsers.parse_durations(strings)
        else:
            present_marks = text_parsers.find_decimal_marks(strings)
            fallback_names = self._find_string_columns(block, Column("number"))
            decimal_mark = self._decimal_mark.resolve_value(block, name, fallback_names) if present_marks else None
            if decimal_mark is None and "," not in present_marks:
                decimal_mark = block.default_decimal_mark
            numbers = text_parsers.parse_numbers(strings, decimal_mark)
        return pc.coalesce(cells.numbers, numbers) if isinstance(cells, MixedCells) else numbers

    def _parse_times(self, block: CellBlock, name: str, cells: Cells) -> pa.Array:
        request = self._request
        strings = decode_dictionary(cells.values)
        if name in self._time_format_column_names or has_time_format(block.cells[name], request.time_format):
            self._time_format_column_names.add(name)
            parse_string = partial(text_parsers.parse_formatted_time, time_format=request.time_format or "")
            return text_parsers.parse_times(strings, parse_string, request.zone)
        if text_parsers.interpret_number(self._get_first_text(block, name)):
            try:  # float64 would round nanoseconds.
                numbers = text_parsers.nullify_missing_markers(strings).cast(pa.int64())
            except pa.ArrowInvalid:
                numbers = self._parse_numbers(block, name, cells)
            if numbers.null_count < len(numbers):
                return convert_epoch_numbers(numbers, request.time_unit)
        iso_times = text_parsers.parse_iso_times(strings)
        if iso_times is not None:
            return iso_times
        day_first = self._day_first.resolve_value(block, name, self._find_string_columns(block, Column("time")))
        return text_parsers.parse_times(strings, partial(text_parsers.parse_time, day_first=day_first), request.zone)

    def _get_first_text(self, block: CellBlock, name: str) -> str:
        """Return the first value of a column of strings in the source, or "" if it has had none."""
        if name not in self._first_text_by_name:
            cells = block.cells[name]
            first_row = find_first_value(replace(cells, is_untyped=True, declared_kind=None))
            if first_row is None:
                return ""
            self._first_text_by_name[name] = cells.values[first_row].as_py()
        return self._first_text_by_name[name]

    def _find_string_columns(self, block: CellBlock, column: Column) -> Iterator[str]:
        """Yield the names of the columns of `block` that hold strings and are declared as `column`."""
        for name, cells in block.cells.items():
            if cells.has_strings and self._columns.get(name) == column:
                yield name


@lru_cache(maxsize=len(ARROW_TYPES))
def get_null_array(row_count: int, kind: ColumnKind) -> pa.Array:
    """Return an all-null column. It is cached, because a source may lack thousands of declared columns."""
    return pa.nulls(row_count, ARROW_TYPES[kind])


def convert_ids(cells: Cells) -> pa.Array:
    """Return `canonicalize_id` of each cell. Ids seldom repeat, so the result is not dictionary-encoded."""
    reject_nulls(cells.values, "cannot be an id", "Give every row an id, or omit --id.")
    values = decode_dictionary(cells.values)
    if (row_index := _find_rounded_id(values)) is not None:
        raise CellError(ROUNDED_ID_PROBLEM, ROUNDED_ID_REMEDY, row_index)
    if cells.has_strings:
        return canonicalize_names(values)
    if pa.types.is_integer(values.type):
        return values.cast(pa.string())
    return decode_dictionary(_convert_to_categories(cells))


def _find_rounded_id(ids: pa.Array) -> int | None:
    if pa.types.is_floating(ids.type):
        magnitudes = np.abs(buffers.to_numpy(ids.cast(pa.float64()), np.float64))
        return buffers.find_first_true(magnitudes >= get_exact_integer_limit(f"float{ids.type.bit_width}"))
    if pa.types.is_string(ids.type) and (b"." in (data := buffers.get_string_bytes(ids)) or b"+" in data):
        return buffers.find_first_true(buffers.to_mask(pc.match_substring_regex(ids, ROUNDED_ID_REGEX)))
    return None


def _convert_to_categories(cells: Cells) -> pa.DictionaryArray:
    """Return `canonicalize_name` of each cell, computed once for each distinct value."""
    values = widen_float_array(cells.values)
    if pa.types.is_timestamp(values.type):
        values = values.view(text_parsers.TIMESTAMP_TYPE)
    if arrays.is_array_type(values.type):
        values = buffers.from_strings([canonicalize_name(value) for value in values.to_pylist()])
    encoded = encode_dictionary(values)
    dictionary = encoded.dictionary
    if pa.types.is_string(dictionary.type):
        canonical_names = canonicalize_names(dictionary)
        return encoded if canonical_names is dictionary else replace_dictionary(encoded, canonical_names)
    if pa.types.is_integer(dictionary.type):
        return pa.DictionaryArray.from_arrays(encoded.indices, dictionary.cast(pa.string()), safe=False)
    names = [format_value(to_builtin(value)) for value in dictionary.to_pylist()]
    return replace_dictionary(encoded, buffers.from_strings(names))


def reject_nulls(values: pa.Array, problem: str, remedy: str) -> None:
    """Raise `CellError` for the first null in `values`."""
    if values.null_count:
        raise CellError(problem, remedy, int(buffers.get_validity_mask(values).argmin()))


def convert_row(row: Mapping[Any, Any], columns: Mapping[str, Column], request: ReadRequest | None = None) -> list[Any]:
    """Return the values of `row` in the order of `columns`, with None for a missing value or an absent key.

    Only the read options of `request` apply. This runs once for each input, so common types are converted inline.
    """
    values: list[Any] = []
    unmatched_values = None
    for name, column in columns.items():
        value = row.get(name)
        if type(value) is float and column.kind == "number" and value == value:  # NaN is not equal to itself.
            values.append(value)
            continue
        if value is None and name not in row:
            if unmatched_values is None:
                unmatched_values = _collect_unmatched_values(row, columns)
            if name in unmatched_values:
                value = unmatched_values[name]
            elif unmatched_values:
                value = unmatched_values.get(normalize_column_name(name))
        if value is None or (type(value) is str and column.kind == "category"):
            values.append(canonicalize_name(value) if value else None)
        elif type(value) is int and column.kind == "number" and abs(value) <= text_parsers.MAX_EXACT_INTEGER:
            values.append(float(value))
        else:
            values.append(_convert_row_value(name, value, column, request or _DEFAULT_REQUEST))
    return values


def _collect_unmatched_values(row: Mapping[Any, Any], columns: Mapping[str, Column]) -> dict[str, Any]:
    """Flatten the entries of `row` whose key is not in `columns`. Normalize each key that is still not in it."""
    flat_row = flatten_row({key: value for key, value in row.items() if key not in columns})
    return {name if name in columns else normalize_column_name(name): value for name, value in flat_row.items()}


def _convert_row_value(name: str, value: Any, column: Column, request: ReadRequest) -> Any:
    """Convert a value of any type, and raise `InputError` with the column's `name` if it is invalid."""
    try:
        return _convert_builtin_value(to_builtin(value), column, request)
    except CellError as error:
        raise InputError(*error.format_message(name, format_value(to_builtin(value)))) from None
    except (OverflowError, RecursionError):
        raise InputError(f'column "{name}": the value is out of range', "Correct the value.") from None


def _convert_builtin_value(value: Any, column: Column, request: ReadRequest) -> Any:
    match column.kind, value:
        case _, None:
            return None
        case "number", int() | float():
            return float(value)
        case "category", _:
            return canonicalize_name(value)
        case "sparse", _:
            return None if value == "" else canonicalize_sparse(value)
        case "text", _:
            return format_value(value)
        case "number", str():
            if ("T" in value or ":" in value) and (seconds := text_parsers.interpret_duration(value)) is not None:
                return seconds
            return text_parsers.parse_number(value, request.decimal or (None if "," in value else "."))
        case "time", str() | date() | int() | float() if not isinstance(value, bool):
            return _convert_time_value(value, request)
        case "array", str():
            return _convert_builtin_value(arrays.parse_array(value), column, request)
        case "array", list() if (lists := arrays.convert_nested_lists([value])) is not None:
            return arrays.flatten_arrays(lists, column.shape).values.to_pylist()
    raise create_wrong_kind_error(column.kind)


def _convert_time_value(value: str | date | float, request: ReadRequest) -> datetime | None:
    """Return the wall-clock time of `value` in `request.zone`."""
    time: date | None
    if isinstance(value, date):
        time = value
    else:
        text = format_value(value) or ""
        time = text_parsers.interpret_formatted_time(text, request.time_format)
        if time is None and text_parsers.interpret_number(text):
            epoch_number = buffers.from_optional([text_parsers.parse_number(text, request.decimal or ".")], np.float64)
            with suppress(ValueError, OverflowError):  # float64 would round nanoseconds.
                epoch_number = buffers.from_optional([int(text)], np.int64)
            instant = convert_epoch_numbers(epoch_number, request.time_unit)
            wall_clock_times: list[datetime | None] = convert_to_wall_clock(instant, request.zone).to_pylist()
            return wall_clock_times[0]
        time = time or text_parsers.parse_time(text, request.day_first)
    if isinstance(time, datetime) and time.tzinfo and request.time_zone:
        time = time.astimezone(request.zone).replace(tzinfo=None)
    return None if time is None else to_naive_datetime(time)
