"""A minimal TOML serializer for model files and sweep plans. Entries whose value is None are omitted."""

import json
import re
from collections.abc import Mapping
from typing import Any

from postprob.schema.terminal_text import escape_control_characters

_BARE_KEY = re.compile(r"[A-Za-z0-9_-]+")


def format_toml_table(table: Mapping[str, Any], header: str = "") -> list[str]:
    """Return a `key = value` line for each entry of `table`, after an empty line and `header` if one is given."""
    lines = _format_entries(table)
    return ["", header, *lines] if header else lines


def format_toml_value(value: Any) -> str:
    """Format `value` on one line, with mappings as inline tables."""
    if isinstance(value, Mapping):
        return "{ " + ", ".join(_format_entries(value)) + " }"
    if isinstance(value, list | tuple):
        return "[" + ", ".join(map(format_toml_value, value)) + "]"
    # JSON strings are valid TOML strings once DEL is escaped. The other escapes make the text safe to print.
    return escape_control_characters(json.dumps(value, ensure_ascii=False), "\\u{:04x}")


def _format_entries(table: Mapping[str, Any]) -> list[str]:
    return [f"{_format_key(key)} = {format_toml_value(value)}" for key, value in table.items() if value is not None]


def _format_key(key: str) -> str:
    return key if _BARE_KEY.fullmatch(key) else format_toml_value(key)
