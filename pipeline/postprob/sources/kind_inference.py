"""Infer the kind of a column from its first values."""

import re
from collections import Counter
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from postprob.schema.column_names import flatten_row, normalize_column_name
from postprob.schema.columns import Column
from postprob.schema.floats import widen_float_array
from postprob.schema.names import decode_dictionary, format_value
from postprob.sources import arrays
from postprob.sources.cells import Cells
from postprob.sources.errors import CellError
from postprob.sources.limits import SAMPLE_ROWS, check_column_count
from postprob.sources.request import ReadRequest
from postprob.sources.text_parsers import (
    MAX_EXACT_INTEGER,
    find_decimal_marks,
    interpret_duration,
    interpret_formatted_time,
    interpret_number,
    interpret_time,
    is_missing_marker,
    may_have_year_first,
    nullify_missing_markers,
)
from postprob_primitives import buffers

_MAX_INVALID_FRACTION = 0.02
"""A column with up to this fraction of invalid strings is still a number or a time. Conversion then reports them."""
_LOW_CARDINALITY = 10
"""A sample with more distinct strings than this may always contain one invalid string."""
_MIN_MEAN_TEXT_WORD_COUNT = 5
_MIN_MEAN_TITLE_WORD_COUNT = 2.75
"""Names of people and places mostly have fewer words, and capitalize them all."""
_MIN_MEAN_UNCAPITALIZED_TITLE_WORD_COUNT = 1.75
_MIN_TITLE_SAMPLE_SIZE = 20
_MIN_TITLE_DISTINCT_FRACTION = 0.75
_MAX_INSPECTED_CHARACTER_COUNT = 100
_CHARACTERS_PER_WORD_BY_UNSPACED_SCRIPT = {
    "[\u3400-\u9fff\uf900-\ufaff\U00020000-\U0003ffff]": 2,  # Han
    "[\u3040-\u30ff\uff66-\uff9f]": 3,  # Hiragana and Katakana
    "[\u0e00-\u109f\u1780-\u17ff]": 5,  # Thai, Lao, Tibetan, Myanmar and Khmer
}
_TIME_OF_DAY_REGEX = r"^([01]?\d|2[0-4]):"
_PLAIN_NUMBER_REGEX = r"^-?\d+([.,]\d+)?$"
_MAX_INTEGER_STRING_LENGTH = 20


def infer_column(cells: Cells, request: ReadRequest | None = None, name: str | None = None) -> Column:
    """Return the declaration for `cells`, which must have a value in their first `SAMPLE_ROWS` rows."""
    sample = _take_sample(cells).drop_null()
    if request is not None:
        is_time_column = name and request.time and normalize_column_name(name) == normalize_column_name(request.time)
        if is_time_column and infer_time_key_column(cells, request) == Column("time"):
            return Column("time")
        if cells.has_strings and not cells.declared_kind and has_time_format(cells, request.time_format):
            return Column("time")
    if cells.declared_kind:
        return Column(cells.declared_kind)
    if cells.has_strings:
        parsed_column = _infer_parsed_column(sample, cells) if cells.is_untyped else None
        return parsed_column or Column("text" if _is_free_text(sample) else "category")
    if arrays.is_array_type(sample.type):
        return Column("array", arrays.infer_shape(sample))
    if pa.types.is_timestamp(sample.type):
        return Column("time")
    if pa.types.is_boolean(sample.type) or find_first_identifier(cells.values) is not None:
        return Column("category")
    return Column("number")


def infer_time_key_column(cells: Cells, request: ReadRequest) -> Column | None:
    """Return the kind of a `time` or `known_at` column, or None if its first value is neither a time nor a number."""
    first_row = find_first_value(cells)
    value = None if first_row is None else cells.values[first_row : first_row + 1]
    if value is None or pa.types.is_timestamp(value.type):
        return None if value is None else Column("time")
    text = format_value(widen_float_array(value)[0].as_py()) or ""
    if _spells_time(text) or interpret_formatted_time(text, request.time_format):
        return Column("time")
    if interpret_number(text):
        return Column("time" if request.time_unit else "number")
    return None if interpret_duration(text) is None else Column("number")


def has_time_format(cells: Cells, time_format: str | None) -> bool:
    """Return whether most of the first strings of `cells` have the `strptime` format `time_format`."""
    if time_format is None:
        return False
    texts = nullify_missing_markers(_take_sample(cells[find_first_value(cells) :])).drop_null().to_pylist()
    return 2 * sum(interpret_formatted_time(text, time_format) is not None for text in texts) > len(texts)


def infer_row_columns(
    row: Mapping[Any, Any], columns: Mapping[str, Column], request: ReadRequest | None = None
) -> dict[str, Column]:
    """Return a declaration for each key of `row` that has a value and does not match a name in `columns`."""
    if row.keys() <= columns.keys():
        return {}
    flat_row = flatten_row(row)
    undeclared_values = {name: value for name, value in flat_row.items() if name not in columns and value is not None}
    if not undeclared_values:
        return {}
    absent_normalized_names = {normalize_column_name(name) for name in columns if name not in flat_row}
    new_columns = {}
    for name, value in undeclared_values.items():
        if normalize_column_name(name) in absent_normalized_names:
            continue  # The key is another spelling of a declared column.
        cells = Cells.from_python([value])
        if find_first_value(cells) is not None:
            new_columns[name] = infer_column(cells, request, name)
            check_column_count("the input", len(columns) + len(new_columns))
    return new_columns


def find_first_value(cells: Cells) -> int | None:
    """Return the index of the first cell that is neither null nor, in an untyped column, a missing-value marker."""
    values = cells.values
    if values.null_count == len(values):
        return None
    if not cells.is_untyped or cells.declared_kind:
        return buffers.find_first_true(buffers.get_validity_mask(values))
    if values[0].is_valid and not is_missing_marker(values[0].as_py()):
        return 0
    return buffers.find_first_true(buffers.get_validity_mask(nullify_missing_markers(decode_dictionary(values))))


def find_first_identifier(values: pa.Array) -> int | None:
    """Return the index of the first integer that float64 would merge with another: 007, or one beyond 2**53."""
    if pa.types.is_integer(values.type):
        if values.type.bit_width < 64:
            return None
        integers = buffers.to_numpy(values, np.int64 if values.type == pa.int64() else np.uint64)
        is_inexact = (integers > MAX_EXACT_INTEGER) | (integers < -MAX_EXACT_INTEGER)
        return buffers.find_first_true(is_inexact & buffers.get_validity_mask(values))
    if not pa.types.is_string(values.type):
        return None
    data = buffers.get_string_bytes(values)
    if not data:
        return None
    offsets = buffers.get_offsets(values)
    lengths = np.diff(offsets)
    first_bytes = np.frombuffer(data, np.uint8).take(offsets[:-1] - offsets[0], mode="clip")
    has_leading_zero = (first_bytes == ord("0")) & (lengths > 1)
    candidate_indices = np.flatnonzero(has_leading_zero | (lengths >= len(str(MAX_EXACT_INTEGER))))
    is_integer = pc.match_substring_regex(values.take(buffers.from_numpy(candidate_indices)), r"^-?\d+$")
    for row_index in candidate_indices[buffers.to_mask(is_integer)]:
        text = values[int(row_index)].as_py()
        if text.startswith("0") or len(text) > _MAX_INTEGER_STRING_LENGTH or abs(int(text)) > MAX_EXACT_INTEGER:
            return int(row_index)
    return None


def has_integer_sample(cells: Cells) -> bool:
    """Return whether a numeric column starts with integers only, as a column of identifiers would."""
    if not cells.has_strings:
        return bool(pa.types.is_integer(cells.values.type))
    return not find_decimal_marks(nullify_missing_markers(_take_sample(cells)))


def is_continuous(labels: Cells) -> bool:
    """Return whether `labels` are measurements: fractional numbers with too many distinct values to be ratings."""
    sample = widen_float_array(_take_sample(labels)).drop_null()
    if not (labels.has_strings or pa.types.is_floating(sample.type)):
        return False
    distinct_labels = sample.unique()
    max_rating_count = min(20, max(7, 0.8 * len(sample)))
    if len(distinct_labels) <= max_rating_count:
        return False
    if labels.has_strings:
        strings = nullify_missing_markers(distinct_labels).drop_null().to_pylist()
        candidate_numbers = [interpret_number(text).values() for text in strings]
        return all(candidate_numbers) and any(number % 1 for numbers in candidate_numbers for number in numbers)
    numbers = buffers.to_numpy(distinct_labels, np.float64)
    return bool((numbers != np.floor(numbers)).any())


def _take_sample(cells: Cells) -> pa.Array:
    return decode_dictionary(cells.values[:SAMPLE_ROWS])


def _infer_parsed_column(sample: pa.Array, cells: Cells) -> Column | None:
    """Return the declaration for untyped strings that parse as numbers, times or arrays, and otherwise None."""
    strings = nullify_missing_markers(sample).drop_null()
    max_invalid_count = int(len(strings) * _MAX_INVALID_FRACTION)
    if len(strings.unique()) > _LOW_CARDINALITY:
        max_invalid_count = max(max_invalid_count, 1)
    non_plain_strings = strings.filter(pc.invert(pc.match_substring_regex(strings, _PLAIN_NUMBER_REGEX)))
    if _is_parsable(non_plain_strings, interpret_number, max_invalid_count):
        if has_integer_sample(cells) and find_first_identifier(decode_dictionary(cells.values)) is not None:
            return Column("category")
        return Column("number")
    if _is_parsable(strings, _spells_time, max_invalid_count):
        return Column("time")
    has_only_durations = _is_parsable(strings, lambda text: interpret_duration(text) is not None, max_invalid_count=0)
    if has_only_durations and pc.match_substring_regex(strings, _TIME_OF_DAY_REGEX).false_count:
        return Column("number")
    if pc.all(pc.starts_with(strings, "[")).as_py():
        with suppress(CellError):
            return Column("array", arrays.infer_shape(arrays.parse_arrays(strings)))
    return None


def _is_parsable(strings: pa.Array, interpret_string: Callable[[str], object], max_invalid_count: int) -> bool:
    """Return whether at most `max_invalid_count` of `strings` have no interpretation."""
    invalid_count = 0
    for text, occurrence_count in Counter(strings.to_pylist()).items():
        if not interpret_string(text):
            invalid_count += occurrence_count
            if invalid_count > max_invalid_count:
                return False
    return True


def _spells_time(text: str) -> bool:
    return bool(interpret_time(text)) or may_have_year_first(text)


def _is_free_text(sample: pa.Array) -> bool:
    """Return whether the strings are sentences that mostly differ, or short titles that nearly all differ."""
    distinct_fraction = len(sample.unique()) / len(sample)
    if distinct_fraction <= 0.5:
        return False
    space_count = buffers.get_string_bytes(sample).count(b" ")
    if space_count + len(sample) >= _MIN_MEAN_TEXT_WORD_COUNT * len(sample):
        return True
    text = " ".join(value[:_MAX_INSPECTED_CHARACTER_COUNT] for value in sample.to_pylist())
    if text.isascii() and not space_count:
        return False
    unspaced_word_count = 0.0
    if not text.isascii():
        for script, characters_per_word in _CHARACTERS_PER_WORD_BY_UNSPACED_SCRIPT.items():
            text, character_count = re.subn(script, " ", text)
            unspaced_word_count += character_count / characters_per_word
    words = [token for token in text.split() if _is_word(token)]
    mean_word_count = (len(words) + unspaced_word_count) / len(sample)
    if len(sample) < _MIN_TITLE_SAMPLE_SIZE or distinct_fraction < _MIN_TITLE_DISTINCT_FRACTION:
        return mean_word_count >= _MIN_MEAN_TEXT_WORD_COUNT
    is_uncapitalized = 2 * sum(map(str.islower, words)) >= len(sample)
    min_word_count = _MIN_MEAN_UNCAPITALIZED_TITLE_WORD_COUNT if is_uncapitalized else _MIN_MEAN_TITLE_WORD_COUNT
    return mean_word_count >= min_word_count


def _is_word(token: str) -> bool:
    """Return whether `token` is a word, as opposed to a number, an initial or a part of a code."""
    is_abbreviation = token.isupper() and len(token.strip(".,")) <= 3
    return not is_abbreviation and any(map(str.isalpha, token)) and not any(map(str.isdigit, token))
