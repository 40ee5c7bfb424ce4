"""Normalization of column names, so that the spellings of one name compare equal."""

import unicodedata
from collections.abc import Mapping
from typing import Any

from postprob.schema.scalars import to_builtin


def normalize_column_name(name: str) -> str:
    """Apply Unicode NFKC normalization and case folding to `name`, and collapse its whitespace."""
    return " ".join(unicodedata.normalize("NFKC", name).casefold().split())


def flatten_row(row: Mapping[Any, Any], prefix: str = "") -> dict[str, Any]:
    """Flatten nested dicts and convert the keys to stripped strings: `{"a": {"b": 1}}` becomes `{"a.b": 1}`."""
    flat_row = {}
    for key, value in row.items():
        if isinstance(value, dict):
            flat_row.update(flatten_row(value, f"{prefix}{key}."))
        else:
            flat_row[to_builtin(f"{prefix}{key}".strip())] = value
    return flat_row
