"""Canonical names: the single string that represents a label, a category or an id, whatever its type or format."""

import json
import re
import unicodedata
from datetime import date
from decimal import Decimal
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from postprob.schema.errors import InputError
from postprob.schema.scalars import to_builtin, to_naive_datetime
from postprob_primitives import buffers

MAX_PATTERN_COUNT = 4096
"""The maximum number of distinct labels in a run."""

ROUNDED_ID_REGEX = r"^-?(?:[0-9](?:[.,][0-9]+)?[eE]\+[0-9]+|[1-9][0-9]{15,}\.0+)$"
"""A float as programs print it when it has more digits than it stores: 1.23457E+15, or 1152921504606846976.0."""
ROUNDED_ID_PROBLEM = "is a float that may have been rounded, so it cannot be an id"
ROUNDED_ID_REMEDY = "Store the ids as integers or as text, from the system that created them onwards."

_INTEGRAL_FLOAT_REGEX = re.compile(r"(0|-?[1-9][0-9]*)\.0+")
_MAYBE_NON_CANONICAL_REGEX = rf"^(?:{_INTEGRAL_FLOAT_REGEX.pattern}|(?i:true|false)|)$"
_NON_CANONICAL_LAST_CHARACTERS = "0eE"
"""An ASCII string that ends in any other character is already canonical."""
_ASCII_LOWERCASE_BIT = 0x20
_PLAIN_DECIMAL_REGEX = re.compile(r"(?:\+|(?P<minus>-))?(?P<integer>0|[1-9][0-9]*)(?:\.(?P<fraction>[0-9]+))?")
_KEY_BY_BOOLEAN_NAME = {"true": "1", "false": "0"}


def canonicalize_name(value: object) -> str | None:
    """Return the canonical name of `value`, or None if it is a missing value.

    >>> [canonicalize_name(value) for value in (1, 1.0, "1.0", "007", True, "TRUE", "NA", "")]
    ['1', '1', '1', '007', 'true', 'true', 'NA', None]
    """
    if type(value) is str and value[-1:] not in _NON_CANONICAL_LAST_CHARACTERS and value.isascii():
        return value
    value = to_builtin(value)
    if not isinstance(value, str):
        return format_value(value)
    if match := _INTEGRAL_FLOAT_REGEX.fullmatch(value):
        return match[1]
    lowercase_value = value.lower()
    if lowercase_value in ("true", "false"):
        return lowercase_value
    return value or None


def canonicalize_names(strings: pa.Array) -> pa.Array:
    """Apply `canonicalize_name` to each string. Return the same array object if no string can change.

    The candidates are narrowed by length and last byte, then by regular expression, so few strings reach Python.
    """
    offsets = buffers.get_offsets(strings)
    data = buffers.get_string_bytes(strings)
    lengths = np.diff(offsets)
    is_candidate = lengths == 0
    if data:
        last_bytes = np.frombuffer(data, np.uint8)[offsets[1:] - offsets[0] - 1]
        is_candidate |= ((last_bytes | _ASCII_LOWERCASE_BIT) == ord("e")) & (lengths <= len("false"))
        if b"." in data:
            is_candidate |= last_bytes == ord("0")
    if not is_candidate.any():
        return strings
    candidates = strings.filter(buffers.from_numpy(is_candidate))
    is_candidate[is_candidate] = buffers.to_mask(pc.match_substring_regex(candidates, _MAYBE_NON_CANONICAL_REGEX))
    if not is_candidate.any():
        return strings
    mask = buffers.from_numpy(is_candidate)
    canonical_names = [canonicalize_name(text) for text in strings.filter(mask).to_pylist()]
    return pc.replace_with_mask(strings, mask, buffers.from_strings(canonical_names))


def canonicalize_id(value: object) -> str | None:
    """Return `canonicalize_name(value)`. Raise `InputError` if a float type may have rounded another id to `value`."""
    if type(value) is int and abs(value) < 1 << 64:
        return str(value)
    if isinstance(value, float | np.floating):
        is_rounded = abs(float(value)) >= get_exact_integer_limit(type(value))
    else:
        is_rounded = (
            isinstance(value, str) and ("." in value or "+" in value) and bool(re.match(ROUNDED_ID_REGEX, value))
        )
    if is_rounded:
        raise InputError(f"the value {value} {ROUNDED_ID_PROBLEM}", ROUNDED_ID_REMEDY)
    return canonicalize_name(value)


def get_exact_integer_limit(float_type: Any) -> int:
    """Return the smallest magnitude to which `float_type` rounds two different integers."""
    return 1 << (int(np.finfo(float_type).nmant) + 1)


def get_label_equivalence_key(name: str) -> str:
    """Return a key that is equal for the canonical names that different formats give to one label.

    A number with a leading zero is an identifier, so it is equivalent only to itself.

    >>> [get_label_equivalence_key(name) for name in ("true", "+1", "1.50", "-0.00", "007")]
    ['1', '1', '1.5', '0', '007']
    """
    if match := _PLAIN_DECIMAL_REGEX.fullmatch(name):
        magnitude = f"{match['integer']}.{match['fraction'] or ''}".rstrip("0").removesuffix(".")
        return f"-{magnitude}" if match["minus"] and magnitude != "0" else magnitude
    return _KEY_BY_BOOLEAN_NAME.get(name) or unicodedata.normalize("NFC", name)


def format_value(value: Any) -> str | None:
    """Format a built-in value as a string that parses back to the same value. Return None for None and for ""."""
    match value:
        case None | str():
            return value or None
        case bool():
            return str(value).lower()
        case float() if value.is_integer() and abs(value) < 2**63:
            return str(int(value))
        case int():
            return str(Decimal(value))  # str(value) raises ValueError for an integer with very many digits.
        case date():
            return to_naive_datetime(value).isoformat(" ").removesuffix(" 00:00:00")
        case list():
            items = ", ".join(map(_format_list_item, value))
            return str(to_builtin(f"[{items}]"))  # to_builtin escapes lone surrogates.
        case dict():
            return json.dumps(value, ensure_ascii=False, skipkeys=True, default=lambda item: str(to_builtin(item)))
    return str(value)


def _format_list_item(item: Any) -> str:
    item = to_builtin(item)
    if isinstance(item, str):
        return json.dumps(item, ensure_ascii=False)
    return format_value(item) or "null"


def encode_dictionary(values: pa.Array) -> pa.DictionaryArray:
    """Dictionary-encode `values`, unless they are already encoded."""
    return values if pa.types.is_dictionary(values.type) else values.dictionary_encode()


def decode_dictionary(values: pa.Array) -> pa.Array:
    """Decode `values` to a plain array if they are dictionary-encoded."""
    return values.dictionary_decode() if pa.types.is_dictionary(values.type) else values


def replace_dictionary(encoded: pa.DictionaryArray, names: pa.Array) -> pa.DictionaryArray:
    """Replace entry i of the dictionary with `names[i]`. Equal names are merged. A null name makes its rows null."""
    encoded_names = names.dictionary_encode()
    is_one_to_one = len(encoded_names.dictionary) == len(names)
    indices = encoded.indices if is_one_to_one else encoded_names.indices.take(encoded.indices)
    return pa.DictionaryArray.from_arrays(indices, encoded_names.dictionary, safe=False)
