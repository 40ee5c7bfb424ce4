"""Infer the decimal mark and the date order, which 1,234 and 01/02/2024 leave ambiguous, from other values."""

from collections.abc import Callable, Collection, Iterable
from typing import Generic, TypeVar

import pyarrow as pa
import pyarrow.compute as pc

from postprob.schema.names import decode_dictionary
from postprob.sources.cells import CellBlock
from postprob.sources.limits import SAMPLE_ROWS
from postprob.sources.mixed_cells import get_text_values
from postprob.sources.text_parsers import find_decimal_marks, interpret_number, interpret_time, may_have_year_first

T = TypeVar("T")

_VALID_WITH_BOTH_MARKS_REGEX = r"^-?(\d+|[1-9]\d{0,2}[.,]\d{3})$"
_STARTS_WITH_DAY_AND_MONTH_REGEX = r"^\D*\d\d?[-/.] ?\d\d?[-/.]"
_FIRST_SAMPLE_ROW_COUNT = 16


class FormatSetting(Generic[T]):
    """One setting, such as the decimal mark, for each column of a source.

    In order of precedence, a column uses `explicit_value`, the value that `infer_value` infers from its own strings,
    or the first value that was inferred for another column.
    """

    def __init__(self, explicit_value: T | None, infer_value: Callable[[pa.Array], T | None]) -> None:
        self._explicit_value = explicit_value
        self._infer_value = infer_value
        self._value_by_column: dict[str, T] = {}
        self._last_searched_block: CellBlock | None = None

    def resolve_value(self, block: CellBlock, column_name: str, fallback_names: Iterable[str]) -> T | None:
        """Return the setting for a column, or None if neither it nor any of `fallback_names` has determined it yet."""
        if self._explicit_value is not None:
            return self._explicit_value
        if column_name in self._value_by_column or self._infer_from_column(block, column_name):
            return self._value_by_column[column_name]
        if not self._value_by_column and block is not self._last_searched_block:
            self._last_searched_block = block
            for fallback_name in fallback_names:
                if self._infer_from_column(block, fallback_name):
                    break
        return next(iter(self._value_by_column.values()), None)

    def _infer_from_column(self, block: CellBlock, column_name: str) -> bool:
        """Record the setting if the column's cells in `block` determine it, and return whether they do."""
        values = get_text_values(block.cells[column_name])
        # The first few values are usually sufficient, so search samples of increasing size.
        samples = (values[:_FIRST_SAMPLE_ROW_COUNT], values[_FIRST_SAMPLE_ROW_COUNT:SAMPLE_ROWS], values[SAMPLE_ROWS:])
        for sample in samples:
            inferred_value = self._infer_value(decode_dictionary(sample))
            if inferred_value is not None:
                self._value_by_column[column_name] = inferred_value
                return True
        return False


def infer_decimal_mark(strings: pa.Array) -> str | None:
    """Return the decimal mark of the first string that is a number with only one of the two marks."""
    if not find_decimal_marks(strings):
        return None
    candidates = strings.filter(pc.invert(pc.match_substring_regex(strings, _VALID_WITH_BOTH_MARKS_REGEX)))
    return _find_unambiguous_setting(candidates, interpret_number)


def infer_day_first(strings: pa.Array) -> bool | None:
    """Return whether the day precedes the month in the first string that is a date in only one order."""
    candidates = strings.filter(pc.match_substring_regex(strings, _STARTS_WITH_DAY_AND_MONTH_REGEX))
    return _find_unambiguous_setting(candidates, lambda text: {} if may_have_year_first(text) else interpret_time(text))


def _find_unambiguous_setting(strings: pa.Array, list_valid_settings: Callable[[str], Collection[T]]) -> T | None:
    for text in strings.unique().drop_null().to_pylist():
        valid_settings = list_valid_settings(text)
        if len(valid_settings) == 1:
            return next(iter(valid_settings))
    return None
