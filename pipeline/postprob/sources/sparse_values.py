"""The cells of a `sparse` column. Each is a JSON object with sorted keys, whose values are numbers or strings."""

import json
import math
from collections.abc import Mapping
from typing import Any

from postprob.schema.column_names import flatten_row
from postprob.schema.names import canonicalize_name
from postprob.schema.scalars import to_builtin
from postprob.sources.errors import CellError
from postprob.sources.text_parsers import MAX_EXACT_INTEGER

_ENCODER = json.JSONEncoder(ensure_ascii=False, sort_keys=True, separators=(",", ":"), check_circular=False)


class SparseText(str):
    """An encoded cell. Its type tells kind inference that the column is `sparse`."""

    __slots__ = ()


def encode_sparse(value_by_key: Mapping[str, Any]) -> SparseText | None:
    """Encode a flat dict, so that equal values give equal text. Omit missing values, and return None if all are."""
    entries = {key: entry for key, value in value_by_key.items() if (entry := _convert_value(value)) is not None}
    return SparseText(_ENCODER.encode(entries)) if entries else None


def decode_sparse(cell: Any) -> Mapping[str, Any] | None:
    """Return the entries of an encoded cell or of a dict, or None if `cell` is neither."""
    if isinstance(cell, str):
        try:
            cell = json.loads(cell)
        except (ValueError, RecursionError):
            return None
    return cell if isinstance(cell, dict) else None


def canonicalize_sparse(cell: Any) -> SparseText | None:
    """Encode a dict or the text of a JSON object. Raise `CellError` for any other value."""
    entries = decode_sparse(cell)
    if entries is None:
        raise CellError("is not a JSON object", "Correct the value, or give --kind COLUMN=text or --ignore COLUMN.")
    return encode_sparse(flatten_row(entries))


def _convert_value(value: Any) -> float | str | None:
    value = value if type(value) is float else to_builtin(value)
    if isinstance(value, float) and math.isfinite(value):
        return int(value) if value.is_integer() and abs(value) <= MAX_EXACT_INTEGER else value
    if isinstance(value, int) and abs(value) <= MAX_EXACT_INTEGER:
        return int(value)  # This also converts a boolean.
    name = canonicalize_name(value)
    return int(name == "true") if name in ("true", "false") else name
