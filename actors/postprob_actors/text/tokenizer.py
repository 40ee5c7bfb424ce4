"""Split text in any script into folded words.

A word is a run of letters, digits and underscores, with their combining marks. A run of letters of a script without
spaces, such as Chinese, Japanese or Thai, gives each pair of adjacent letters as a word, or its only letter. A
pictograph is a word by itself.
"""

import string
import unicodedata

from postprob_actors.text.normalization import append_utf8, fill_decomposition, fill_folding, transform_strings
from postprob_actors.text.packed_strings import PackedStrings
from postprob_actors.text.unicode_tables import LETTER, MARK, PICTOGRAPH, UNSPACED_LETTER, WORD_CLASS_MASK
from postprob_primitives.jit import Bytes, Indices, Integers, Out, inline, kernel

SPACE = ord(" ")
_SMALL_I = ord("i")
_COMBINING_DOT_ABOVE = 0x307
_ASCII_WORD_BYTES = (string.ascii_letters + string.digits + "_").encode()
_ASCII_TRANSLATION = bytes(byte if byte in _ASCII_WORD_BYTES else SPACE for byte in range(256)).lower()


def separate_words(texts: PackedStrings) -> PackedStrings:
    """Replace each text by its words, with one or more spaces between them."""
    if texts.data.isascii():
        return PackedStrings(texts.data.translate(_ASCII_TRANSLATION), texts.offsets)
    return transform_strings(_separate_words, texts)


def compose_word(word: str) -> str:
    """Compose a word's accents, for display only: this uses the interpreter's Unicode tables."""
    return unicodedata.normalize("NFC", word)


@inline
def _skip_class(text: Indices, index: int, word_class: int, properties: Indices) -> int:
    """Return the first index from `index` on whose code point is neither a mark nor of `word_class`."""
    while index < len(text) and properties[text[index]] & WORD_CLASS_MASK in (MARK, word_class):
        index += 1
    return index


@inline
def _append_word(word: Indices, out: Bytes, byte_count: int) -> int:
    """Append `word` and a space to `out`, and return the new byte count."""
    for k in range(len(word)):
        # The Turkish capital İ folds to an i with a second dot, which is dropped.
        if not (word[k] == _COMBINING_DOT_ABOVE and word[k - 1] == _SMALL_I):
            byte_count = append_utf8(word[k], out, byte_count)
    return append_utf8(SPACE, out, byte_count)


@inline
def _append_bigrams(letters: Indices, properties: Indices, out: Bytes, byte_count: int) -> int:
    """Append each pair of adjacent `letters` with their marks, or else the only letter. Return the new byte count."""
    first = 0
    second = _skip_class(letters, 1, MARK, properties)
    while True:
        stop = _skip_class(letters, second + 1, MARK, properties)
        byte_count = _append_word(letters[first:stop], out, byte_count)
        if stop >= len(letters):
            return byte_count
        first, second = second, stop


@kernel
def _separate_words(
    data: Bytes,
    offsets: Integers,
    properties: Indices,
    mappings: Indices,
    scratch: Out[Indices],
    out_offsets: Out[Integers],
    out: Out[Bytes],
) -> int:
    """Fill `out` with the space-separated words of each text, as `transform_strings` requires."""
    decomposed, folded = scratch[: len(scratch) // 2], scratch[len(scratch) // 2 :]
    byte_count = 0
    for row in range(len(offsets) - 1):
        count = fill_decomposition(data[offsets[row] : offsets[row + 1]], properties, mappings, decomposed)
        text = folded[: fill_folding(decomposed[:count], properties, mappings, folded)]
        start = 0
        while start < len(text):
            word_class = properties[text[start]] & WORD_CLASS_MASK
            stop = start + 1
            if word_class in (LETTER, UNSPACED_LETTER):
                stop = _skip_class(text, stop, word_class, properties)
            if word_class == UNSPACED_LETTER:
                byte_count = _append_bigrams(text[start:stop], properties, out, byte_count)
            elif word_class in (LETTER, PICTOGRAPH):
                byte_count = _append_word(text[start:stop], out, byte_count)
            start = stop
        out_offsets[row + 1] = byte_count
    return byte_count
