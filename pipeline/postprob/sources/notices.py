"""Detect likely data problems that are not errors, and describe them as notices for the user."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from postprob.schema.column_names import normalize_column_name
from postprob.schema.names import decode_dictionary
from postprob.sources.chunk import Chunk
from postprob.sources.errors import abbreviate_text
from postprob.sources.text_parsers import interpret_number, is_missing_marker
from postprob_primitives import buffers

_MIN_SAMPLE_ROW_COUNT = 200
_MAX_SAMPLE_ROW_COUNT = 4_000
_SAMPLE_CELL_COUNT = 200_000
_MAX_INSPECTED_STRING_COUNT = 200
_MIN_VALUE_COUNT = 30
"""A column with fewer non-null values in the sample is not checked."""
_MIN_MINORITY_LABEL_COUNT = 10
"""With fewer labels outside the most frequent pattern, a column could predict the label by chance."""
_MIN_ROWS_PER_DISTINCT_VALUE = 4
"""With fewer rows per distinct value, each value could have a single pattern by chance."""
_MIN_DISTINCT_NUMBER_COUNT = 10


def collect_notices(chunk: Chunk) -> list[str]:
    """Report the columns that look like ids, leak the label, look like numbers, or contain spelling variants."""
    sample_row_count = max(_MIN_SAMPLE_ROW_COUNT, _SAMPLE_CELL_COUNT // (len(chunk.columns) + 1))
    sample = chunk.slice(0, min(_MAX_SAMPLE_ROW_COUNT, sample_row_count))
    notices = []
    for (name, column), values in zip(sample.columns.items(), sample.inputs.columns, strict=True):
        if column.kind not in ("number", "category") or len(values) - values.null_count < _MIN_VALUE_COUNT:
            continue
        value_indices = _factorize_values(values)
        if _is_likely_id(values, value_indices):
            notices.append(f'"{name}" has a new value on every row, like an id. If it is one, give --id or --ignore.')
        elif sample.labels is not None and _is_label_leak(values, value_indices, sample.labels):
            notices.append(f'"{name}" determines the label. If it is not known before the label, give --ignore.')
        elif column.kind == "category" and (reason := _explain_numeric_category(values)):
            notices.append(f'"{name}" looks like numbers, but is read as a category: {reason}.')
        elif column.kind == "category":
            distinct_strings = decode_dictionary(values).unique().drop_null()[:_MAX_INSPECTED_STRING_COUNT]
            notices += find_spelling_variants(f'values of "{name}"', distinct_strings.to_pylist())
    return notices


def find_spelling_variants(description: str, names: Sequence[str]) -> list[str]:
    """Return a notice for the first two `names` that differ only in case, whitespace or a final period, if any.

    `description` is a plural noun for the names. Variants are never merged: some, such as a and A, are intentional.
    """
    first_name_by_normalized_name: dict[str, str] = {}
    for name in names:
        first_name = first_name_by_normalized_name.setdefault(normalize_column_name(name).removesuffix("."), name)
        if first_name != name and len(name) > 1:
            variants = f'"{abbreviate_text(first_name)}" and "{abbreviate_text(name)}"'
            return [f"{variants} are different {description}. If they are the same, use one spelling."]
    return []


def _factorize_values(values: pa.Array) -> NDArray[np.int32]:
    """Return each row's index among the distinct values, in which null counts as a value."""
    if pa.types.is_dictionary(values.type):
        values = values.indices
    return buffers.to_numpy(values.dictionary_encode(null_encoding="encode").indices, np.int32)


def _is_likely_id(values: pa.Array, value_indices: NDArray[np.int32]) -> bool:
    """Return whether all values are distinct, and are categories or integers that increase or leave few gaps."""
    distinct_count = value_indices.max() + 1
    if values.null_count or distinct_count < len(value_indices):
        return False
    if pa.types.is_dictionary(values.type):
        return True
    numbers = buffers.to_numpy(values, np.float64)
    if not (np.isfinite(numbers).all() and (numbers == np.floor(numbers)).all()):
        return False
    return bool((numbers[1:] > numbers[:-1]).all() or numbers.max() < numbers.min() + 2 * len(numbers))


def _is_label_leak(values: pa.Array, value_indices: NDArray[np.int32], labels: pa.DictionaryArray) -> bool:
    """Return whether each distinct value has a single pattern, or one threshold separates exactly two patterns."""
    has_label = buffers.get_validity_mask(labels)
    pattern_indices = _factorize_values(labels)[has_label]
    value_indices = value_indices[has_label]
    minority_label_count = len(pattern_indices) - np.bincount(pattern_indices, minlength=1).max()
    if minority_label_count < _MIN_MINORITY_LABEL_COUNT:
        return False

    pattern_by_value = np.zeros(len(values), np.int32)
    pattern_by_value[value_indices] = pattern_indices
    has_repeated_values = _MIN_ROWS_PER_DISTINCT_VALUE * len(np.unique(value_indices)) <= len(value_indices)
    if has_repeated_values and (pattern_by_value[value_indices] == pattern_indices).all():
        return True

    if pa.types.is_dictionary(values.type) or values.null_count:
        return False
    numbers = buffers.to_numpy(values, np.float64)[has_label]
    has_first_pattern = pattern_indices == pattern_indices[0]
    first_numbers = numbers[has_first_pattern]
    other_numbers = numbers[~has_first_pattern]
    is_separable = first_numbers.max() < other_numbers.min() or other_numbers.max() < first_numbers.min()
    return bool(is_separable) and len(np.unique(pattern_indices)) == 2


def _explain_numeric_category(values: pa.DictionaryArray) -> str | None:
    """If at least four fifths of the distinct values are numbers, return why the column is a category."""
    strings: list[str] = decode_dictionary(values[:_MAX_INSPECTED_STRING_COUNT]).unique().drop_null().to_pylist()
    if len(strings) < _MIN_DISTINCT_NUMBER_COUNT:
        return None
    non_numeric_strings = []
    for text in strings:
        if not (interpret_number(text) or is_missing_marker(text)):
            non_numeric_strings.append(text)
        if 5 * len(non_numeric_strings) > len(strings):
            return None
    if non_numeric_strings:
        return f'it contains "{abbreviate_text(non_numeric_strings[0])}"'
    return "they are stored as text" if any("." in text for text in strings) else None
