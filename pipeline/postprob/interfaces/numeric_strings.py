"""Read the strings of River's dicts as numbers where they spell numbers, as `river.stream.iter_csv` yields them."""

import re
from collections.abc import Iterable
from typing import Any

from postprob.schema.column_names import normalize_column_name
from postprob.sources.limits import MAX_COLUMN_COUNT
from postprob.sources.text_parsers import is_missing_marker

_NUMBER_REGEX = re.compile(r"\s*[-+]?(?:(?:0|[1-9][0-9]{0,14})(?:\.[0-9]*)?|\.[0-9]+)(?:[eE][-+]?[0-9]{1,2})?\s*")
"""It excludes identifiers: 007, and integers that a float would round."""


class NumericStringConverter:
    """A key is numeric if its first value is. Another string under a numeric key moves to the key `KEY (text)`.

    One value cannot show that "2" will be followed by "5more", so that must neither fail nor lose the value.
    """

    def __init__(self, declared_names: Iterable[str]) -> None:
        """The values of `declared_names`, whose kinds the model sets, are never converted."""
        self._declared_names = set(map(normalize_column_name, declared_names))
        self._numeric_keys: set[Any] = set()
        self._unconverted_keys: set[Any] = set()

    def convert_row(self, row: dict[Any, Any]) -> dict[Any, Any]:
        if row.keys() <= self._unconverted_keys:
            return row
        converted_row = dict(row)
        for key, value in row.items():
            if not isinstance(value, str) or key in self._unconverted_keys or self._is_declared(key):
                continue
            if _NUMBER_REGEX.fullmatch(value):
                converted_row[key] = float(value)
            elif not value.strip() or is_missing_marker(value):
                converted_row[key] = None
            elif key in self._numeric_keys:
                converted_row |= {key: None, f"{key} (text)": value}
        return converted_row

    def learn_row(self, row: dict[Any, Any]) -> dict[Any, Any]:
        """Return `convert_row(row)`, and remember which of the keys that have their first value are numeric."""
        converted_row = self.convert_row(row)
        if converted_row is not row:
            for key in row.keys() - self._unconverted_keys - self._numeric_keys:
                keys = self._unconverted_keys if converted_row[key] is row[key] else self._numeric_keys
                if converted_row[key] is not None and len(keys) < MAX_COLUMN_COUNT:
                    keys.add(key)
        return converted_row

    def _is_declared(self, key: object) -> bool:
        return bool(self._declared_names) and normalize_column_name(str(key)) in self._declared_names
