"""The output of a reader: cells normalized to a few Arrow types, but not yet converted to their column's kind."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from datetime import date
from types import NoneType
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from postprob.schema.columns import ColumnKind
from postprob.schema.names import format_value, replace_dictionary
from postprob.schema.scalars import to_builtin, to_naive_datetime
from postprob.sources import arrays
from postprob.sources.sparse_values import SparseText
from postprob.sources.text_parsers import INSTANT_TYPE, MAX_EXACT_INTEGER, TIMESTAMP_TYPE, build_timestamp_array
from postprob_primitives import buffers

RowLocator = Callable[[int], str]
"""A function from a row's index in a block to its location in the source, such as "line 12"."""

_NULL_STRINGS = buffers.from_strings(["", "NaN", "nan"])
"""The untyped strings that are null in a column of any kind."""


@dataclass(frozen=True)
class Cells:
    """Consecutive cells of one column. Every missing value, including NaN and the empty string, is null."""

    values: pa.Array
    """Strings (plain or dictionary-encoded), integers, floats, booleans, timestamps in microseconds, or arrays."""
    is_untyped: bool = False
    """Whether the format has no types, so that the strings may represent numbers, times or arrays."""
    declared_kind: ColumnKind | None = None
    """The kind that the source declares for the column, if it declares one."""

    def __getitem__(self, rows: slice) -> "Cells":
        return replace(self, values=self.values[rows])

    @property
    def has_strings(self) -> bool:
        return bool(pa.types.is_string(self.values.type) or pa.types.is_dictionary(self.values.type))

    @classmethod
    def from_arrow(cls, values: pa.Array) -> "Cells":
        """Normalize an Arrow array of any type."""
        data_type = values.type
        if pa.types.is_dictionary(data_type):
            return cls._from_dictionary(values)
        if pa.types.is_string(data_type) or pa.types.is_large_string(data_type) or pa.types.is_string_view(data_type):
            values = values.cast(pa.string())
            values.validate(full=True)  # No reader checks that its strings are valid UTF-8.
            return cls(buffers.set_null_unless(values, np.diff(buffers.get_offsets(values)) > 0))
        if pa.types.is_floating(data_type):
            numbers = buffers.to_numpy(values, np.dtype(f"f{data_type.byte_width}").type)
            is_not_nan = numbers == numbers
            return cls(buffers.set_null_unless(values, is_not_nan))
        if arrays.is_numeric_type(data_type) or arrays.is_array_type(data_type):
            return cls(values)
        timestamp_type = INSTANT_TYPE if getattr(data_type, "tz", None) else TIMESTAMP_TYPE
        if pa.types.is_timestamp(data_type) and data_type.unit == "ns":
            microseconds = buffers.to_numpy(values, np.int64) // 1000  # A cast would round times before 1970 up.
            return cls(buffers.from_numpy(microseconds, buffers.get_validity_mask(values)).view(timestamp_type))
        if pa.types.is_timestamp(data_type) or pa.types.is_date(data_type):
            return cls(values.cast(timestamp_type))
        if pa.types.is_duration(data_type):
            values = values.cast(pa.duration("us"), safe=False)
        return cls.from_python(values.to_pylist())

    @classmethod
    def _from_dictionary(cls, values: pa.DictionaryArray) -> "Cells":
        dictionary = cls.from_arrow(values.dictionary)
        if not dictionary.has_strings:
            return cls(dictionary.values.take(values.indices), declared_kind="category")
        encoded = pa.DictionaryArray.from_arrays(values.indices.cast(pa.int32()), dictionary.values, safe=False)
        return cls(replace_dictionary(encoded, dictionary.values) if dictionary.values.null_count else encoded)

    @classmethod
    def from_text(cls, strings: pa.Array) -> "Cells":
        """Normalize the strings of a format without types: trim their whitespace, and mark them as untyped."""
        if not pa.types.is_dictionary(strings.type):
            return cls(_trim_strings(strings), is_untyped=True)
        dictionary = _trim_strings(strings.dictionary)
        if not dictionary.equals(strings.dictionary):
            strings = replace_dictionary(strings, dictionary)
        return cls(strings, is_untyped=True)

    @classmethod
    def from_python(cls, values: Sequence[Any]) -> "Cells":
        """Normalize Python values. Values of mixed types become untyped strings, as they are in a CSV file."""
        value_types = set(map(type, values)) - {NoneType}
        if SparseText in value_types and value_types <= {SparseText, str}:
            return replace(cls.from_arrow(buffers.from_strings(values)), declared_kind="sparse")
        if value_types in ({np.float32}, {np.float16}):
            return cls.from_arrow(buffers.from_numpy(np.array(values, value_types.pop())))
        if not (value_types <= {int, float} or value_types == {str}):
            values = [None if value == "" else value for value in map(to_builtin, values)]
            value_types = set(map(type, values)) - {NoneType}
        if not value_types:
            return cls(pa.nulls(len(values)))
        if value_types == {str}:
            return cls.from_arrow(buffers.from_strings(values))
        if value_types == {bool}:
            return cls(buffers.from_optional(values, np.int8).cast(pa.bool_()))
        if value_types <= {int, float} and (int not in value_types or _is_exact_as_float64(values)):
            return cls.from_arrow(buffers.from_numpy(np.array(values, np.float64)))
        if all(issubclass(value_type, date) for value_type in value_types):
            return cls._from_times(values)
        if value_types == {list} and (list_array := arrays.convert_nested_lists(values)) is not None:
            return cls(list_array)
        return cls(buffers.from_strings([format_value(to_builtin(value)) for value in values]), is_untyped=True)

    @classmethod
    def _from_times(cls, times: Sequence[Any]) -> "Cells":
        has_zone = {getattr(time, "tzinfo", None) is not None for time in times if time is not None}
        if len(has_zone) > 1:  # Only text can hold times both with and without a zone.
            return cls(buffers.from_strings([time and time.isoformat() for time in times]), is_untyped=True)
        timestamps = build_timestamp_array([None if time is None else to_naive_datetime(time) for time in times])
        return cls(timestamps.view(INSTANT_TYPE) if True in has_zone else timestamps)


@dataclass(frozen=True)
class CellBlock:
    """Consecutive rows of the selected columns."""

    row_count: int
    cells: dict[str, Cells]
    """The cells of each column, under the name that `ColumnLayout` resolved for it."""
    locate_row: RowLocator
    progress: float | None = None
    """The fraction of the source that has been read, including this block, or None if its size is unknown."""
    default_decimal_mark: str | None = "."
    """The decimal mark assumed for 1.234 when no other value determines it, or None if the format has no default."""


def create_row_locator(unit: str, preceding_row_count: int) -> RowLocator:
    """Return the locator for consecutively numbered rows. `unit` is the word before the number, such as "row"."""
    return lambda row_index: f"{unit} {preceding_row_count + row_index + 1}"


def _trim_strings(strings: pa.Array) -> pa.Array:
    """Trim the whitespace around each string, and replace `_NULL_STRINGS` with null."""
    signed_bytes = np.frombuffer(buffers.get_string_bytes(strings), np.int8)
    if (signed_bytes <= ord(" ")).any():  # Non-ASCII bytes are negative, so this also covers Unicode whitespace.
        strings = pc.utf8_trim_whitespace(strings)
    is_null = np.diff(buffers.get_offsets(strings)) <= len("NaN")  # Only short strings need the comparison.
    is_null[is_null] = buffers.to_mask(pc.is_in(strings.filter(buffers.from_numpy(is_null)), _NULL_STRINGS))
    return buffers.set_null_unless(strings, ~is_null)


def _is_exact_as_float64(numbers: Sequence[Any]) -> bool:
    return all(abs(number) < MAX_EXACT_INTEGER for number in numbers if type(number) is int)
