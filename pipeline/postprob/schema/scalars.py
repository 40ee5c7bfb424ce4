"""Convert single values from NumPy, pandas and other libraries to built-in Python types."""

from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from enum import Enum
from typing import Any

import numpy as np

from postprob.schema.floats import widen_floats

_UNCONVERTED_TYPES = frozenset({int, bool, list, dict, datetime, type(None)})


def to_builtin(value: Any) -> Any:
    """Convert `value` to the equivalent built-in type, if there is one. Convert NaN, NaT and `pandas.NA` to None."""
    if type(value) in _UNCONVERTED_TYPES:
        return value
    if isinstance(value, str) and not isinstance(value, Enum):
        # A lone surrogate cannot be stored as UTF-8. Its escape sequence keeps different strings distinct.
        return value if value.isascii() and type(value) is str else value.encode(errors="backslashreplace").decode()
    match value:
        case float():
            return float(value) if value == value else None
        case np.datetime64() | np.timedelta64():
            return to_builtin(value.astype(f"{value.dtype.char}8[us]").item())
        case np.floating():
            return to_builtin(float(str(value)))  # The shortest decimal, as in `widen_floats`.
        case np.ndarray() if value.dtype.kind == "f" and not np.ma.is_masked(value):
            return to_builtin(widen_floats(np.asarray(value)).tolist())
        case np.generic() | np.ndarray():
            return to_builtin(value.tolist())
        case Enum():
            return to_builtin(value.value)
        case Decimal():
            return int(value) if value.is_finite() and value == int(value) else to_builtin(float(value))
        case timedelta():
            return value.total_seconds()
        case tuple():
            return list(value)
        case bytes():
            return value.decode(errors="backslashreplace")
    # The missing values of pandas are recognized by type name, to avoid importing pandas.
    return None if type(value).__name__ in ("NAType", "NaTType") else value


def to_naive_datetime(value: date) -> datetime:
    """Convert a date or a datetime to a naive `datetime`. A value with a time zone is first converted to UTC."""
    if not isinstance(value, datetime):
        return datetime(value.year, value.month, value.day)
    if value.tzinfo is not None:
        value = value.astimezone(UTC)
    return datetime.combine(value.date(), value.time())
