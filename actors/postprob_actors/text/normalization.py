"""Unicode normalization: canonical decomposition (NFD), and folding (NFKC_Casefold) that stays decomposed.

Only hashes of the results are used, so nothing is composed again. A code point that the tables do not assign is
unchanged.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from postprob_actors.text.packed_strings import PackedStrings
from postprob_actors.text.unicode_tables import (
    COMBINING_CLASS_MASK,
    HAS_DECOMPOSITION,
    MAPPING_INDEX_SHIFT,
    MAX_CODE_POINT,
    load_unicode_tables,
)
from postprob_primitives.jit import Bytes, Indices, Integers, Out, inline, kernel

MAX_CODE_POINTS_PER_BYTE = 6
"""The largest expansion by decomposition and folding: the 3 bytes of U+FDFA fold to 18 code points."""
_MAX_REORDERING_DISTANCE = 32
"""Keeps the time linear in a run of combining marks. Stream-safe text (UAX #15) has at most 30 in a row."""

# Hangul syllables are decomposed by formula (The Unicode Standard, section 3.12).
_FIRST_SYLLABLE, _SYLLABLE_COUNT = 0xAC00, 11172
_LEADING_BASE, _VOWEL_BASE, _TRAILING_BASE = 0x1100, 0x1161, 0x11A7
_VOWEL_COUNT, _TRAILING_COUNT = 21, 28


def decompose_strings(strings: PackedStrings) -> PackedStrings:
    """Return the canonical decomposition of each string."""
    return strings if strings.data.isascii() else transform_strings(_decompose_strings, strings)


def transform_strings(transform: Callable[..., int], strings: PackedStrings) -> PackedStrings:
    """Apply a kernel that has the parameters and the result of `_decompose_strings`."""
    max_code_point_count = MAX_CODE_POINTS_PER_BYTE * int(np.diff(strings.offsets).max())
    scratch = np.empty(2 * max_code_point_count, np.int32)
    offsets = np.zeros(len(strings.offsets), np.int64)
    byte_count = 3 * len(strings.data)
    while True:
        out = np.empty(byte_count, np.uint8)
        byte_count = transform(strings.get_byte_array(), strings.offsets, *load_unicode_tables(), scratch, offsets, out)
        if byte_count <= len(out):
            return PackedStrings(out[:byte_count].tobytes(), offsets)


@inline
def _decode_utf8(data: Bytes, position: int) -> tuple[int, int]:
    """Return the code point at `position`, and the position after it. Invalid UTF-8 causes no invalid access."""
    code_point = np.int64(data[position])
    continuation_count = int((code_point >= 0xC0) + (code_point >= 0xE0) + (code_point >= 0xF0))
    stop = min(position + 1 + continuation_count, len(data))
    if continuation_count:
        code_point &= 0x3F >> continuation_count
        for k in range(position + 1, stop):
            code_point = code_point << 6 | data[k] & 0x3F
    is_valid = code_point <= MAX_CODE_POINT and stop - position == 1 + continuation_count
    return int(code_point) if is_valid else 0xFFFD, stop


@inline
def append_utf8(code_point: int, out: Bytes, byte_count: int) -> int:
    """Encode `code_point` at out[byte_count:] if it fits, and return the new byte count in either case."""
    continuation_count = (code_point >= 0x80) + (code_point >= 0x800) + (code_point >= 0x10000)
    if byte_count + continuation_count < len(out):
        prefix = 0xFF80 >> continuation_count & 0xFF if continuation_count else 0
        out[byte_count] = prefix | code_point >> 6 * continuation_count
        for k in range(1, continuation_count + 1):
            out[byte_count + k] = 0x80 | code_point >> 6 * (continuation_count - k) & 0x3F
    return byte_count + 1 + continuation_count


@inline
def _append_in_canonical_order(code_point: Any, properties: Indices, out: Indices, count: int) -> int:
    """Append `code_point` to out[:count], before any final marks of a higher combining class. Return the new count."""
    combining_class = properties[code_point] & COMBINING_CLASS_MASK
    index = count
    if combining_class:
        min_index = max(count - _MAX_REORDERING_DISTANCE, 0)
        while index > min_index and properties[out[index - 1]] & COMBINING_CLASS_MASK > combining_class:
            out[index] = out[index - 1]
            index -= 1
    out[index] = code_point
    return count + 1


@inline
def _append_mapping(code_point: Any, properties: Indices, mappings: Indices, out: Indices, count: int) -> int:
    """Append the mapping of `code_point`, or the code point itself if it has none. Return the new count."""
    mapping_index = properties[code_point] >> MAPPING_INDEX_SHIFT
    if not mapping_index:
        return _append_in_canonical_order(code_point, properties, out, count)
    for k in range(mappings[mapping_index]):
        count = _append_in_canonical_order(mappings[mapping_index + 1 + k], properties, out, count)
    return count


@inline
def fill_decomposition(data: Bytes, properties: Indices, mappings: Indices, out: Indices) -> int:
    """Fill `out` with the code points of the canonical decomposition of UTF-8 `data`, and return their count."""
    count = 0
    position = 0
    while position < len(data):
        code_point, position = _decode_utf8(data, position)
        syllable_index = code_point - _FIRST_SYLLABLE
        if 0 <= syllable_index < _SYLLABLE_COUNT:
            out[count] = _LEADING_BASE + syllable_index // (_VOWEL_COUNT * _TRAILING_COUNT)
            out[count + 1] = _VOWEL_BASE + syllable_index // _TRAILING_COUNT % _VOWEL_COUNT
            out[count + 2] = _TRAILING_BASE + syllable_index % _TRAILING_COUNT
            count += 3 if syllable_index % _TRAILING_COUNT else 2
        elif properties[code_point] & HAS_DECOMPOSITION:
            count = _append_mapping(code_point, properties, mappings, out, count)
        else:
            count = _append_in_canonical_order(code_point, properties, out, count)
    return count


@inline
def fill_folding(decomposed: Indices, properties: Indices, mappings: Indices, out: Indices) -> int:
    """Fill `out` with the folded code points of `decomposed`, and return their count."""
    count = 0
    for code_point in decomposed:
        count = _append_mapping(code_point, properties, mappings, out, count)
    return count


@kernel
def _decompose_strings(
    data: Bytes,
    offsets: Integers,
    properties: Indices,
    mappings: Indices,
    scratch: Out[Indices],
    out_offsets: Out[Integers],
    out: Out[Bytes],
) -> int:
    """Fill `out` and `out_offsets[1:]` with the transformed strings.

    Return their total byte count. If that exceeds len(out), then `out` is incomplete.
    """
    byte_count = 0
    for row in range(len(offsets) - 1):
        count = fill_decomposition(data[offsets[row] : offsets[row + 1]], properties, mappings, scratch)
        for code_point in scratch[:count]:
            byte_count = append_utf8(code_point, out, byte_count)
        out_offsets[row + 1] = byte_count
    return byte_count
