"""Hash categories, so that the spellings that different formats give to one value have one hash.

`true` is `1` and `false` is `0`, in any case. A decimal number loses a plus sign and a fraction of zeros, unless it has
a leading zero, which marks an identifier. Accents are decomposed. Any other text is hashed as it is.
"""

from functools import lru_cache

import numpy as np
import pyarrow as pa

from postprob_actors.text.normalization import decompose_strings
from postprob_actors.text.packed_strings import PackedStrings
from postprob_primitives import buffers
from postprob_primitives.hashing import hash_bytes
from postprob_primitives.jit import Array, Bytes, Floats, Integers, Out, inline, kernel

_TRUE, _FALSE, _TRUE_DIGIT, _FALSE_DIGIT = (np.array(list(text), np.uint8) for text in (b"true", b"false", b"1", b"0"))
_PLUS, _MINUS, _POINT, _ZERO, _NINE = b"+-.09"
_ASCII_LOWERCASE_BIT = 0x20


def hash_categories(categories: pa.Array, seed: int) -> Array:
    """Return the hash of each string as a finite float, and NaN for each null."""
    hashes = hash_packed_categories(PackedStrings.from_arrow(categories), seed)
    if categories.null_count:
        hashes[~buffers.get_validity_mask(categories)] = np.nan
    return hashes


@lru_cache(maxsize=1 << 16)
def hash_category(category: str | None, seed: int) -> float:
    """Return the hash that `hash_categories` computes for `category`, or NaN for None."""
    if category is None:
        return np.nan
    return float(hash_packed_categories(PackedStrings.from_python([category]), seed)[0])


def hash_packed_categories(categories: PackedStrings, seed: int) -> Array:
    decomposed = decompose_strings(categories)
    hashes = np.empty(len(decomposed.offsets) - 1)
    _fill_category_hashes(decomposed.get_byte_array(), decomposed.offsets, seed, hashes)
    return hashes


@inline
def _equals_ignoring_case(text: Bytes, lowercase_word: Bytes) -> bool:
    is_equal = len(text) == len(lowercase_word)
    k = 0
    while is_equal and k < len(text):
        is_equal = text[k] | _ASCII_LOWERCASE_BIT == lowercase_word[k]
        k += 1
    return is_equal


@inline
def _skip_digits(text: Bytes, index: int, max_digit: int) -> int:
    while index < len(text) and _ZERO <= text[index] <= max_digit:
        index += 1
    return index


@inline
def _find_canonical_span(text: Bytes) -> tuple[int, int]:
    """Return the start and the stop of `text`, without the plus sign and the fraction of zeros of a number.

    A number matches [+-]?(0|[1-9][0-9]*)([.][0-9]+)?.
    """
    length = len(text)
    if not length or (text[0] != _PLUS and text[-1] != _ZERO):
        return 0, length
    first_digit = 1 if text[0] == _PLUS or text[0] == _MINUS else 0
    point = _skip_digits(text, first_digit, _NINE)
    if point == first_digit or (text[first_digit] == _ZERO and point > first_digit + 1):
        return 0, length
    start = 1 if text[0] == _PLUS else 0
    if point == length:
        return start, length
    if text[point] != _POINT or point + 1 == length or _skip_digits(text, point + 1, _NINE) < length:
        return 0, length
    return start, point if _skip_digits(text, point + 1, _ZERO) == length else length


@kernel
def _fill_category_hashes(data: Bytes, offsets: Integers, seed: int, out: Out[Floats]) -> None:
    """Fill `out[k]` with the hash of the canonical spelling of data[offsets[k] : offsets[k + 1]]."""
    for k in range(len(out)):
        text = data[offsets[k] : offsets[k + 1]]
        if _equals_ignoring_case(text, _TRUE):
            out[k] = hash_bytes(_TRUE_DIGIT, seed)
        elif _equals_ignoring_case(text, _FALSE):
            out[k] = hash_bytes(_FALSE_DIGIT, seed)
        else:
            start, stop = _find_canonical_span(text)
            out[k] = hash_bytes(text[start:stop], seed)
