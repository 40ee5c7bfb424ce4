"""Expand the generated tables of `unicode_data.py` into the arrays that kernels read."""

from collections.abc import Iterator
from functools import cache
from typing import NamedTuple

import numpy as np

from postprob_primitives.jit import Array

MAX_CODE_POINT = 0x10FFFF

# The fields of a character's properties, from the lowest bits to the highest.
COMBINING_CLASS_MASK = 0xFF
WORD_CLASS_MASK = 7 << 8
HAS_DECOMPOSITION = 1 << 11
"""The character's mapping is its canonical decomposition. Without this bit, a mapping is its folding."""
MAPPING_INDEX_SHIFT = 12

# The word classes. An unspaced letter belongs to a script that is written without spaces between words.
LETTER, SEPARATOR, MARK, UNSPACED_LETTER, PICTOGRAPH = (index << 8 for index in range(5))


class UnicodeTables(NamedTuple):
    properties: Array
    """Indexed by code point."""
    mappings: Array
    """At each mapping index, a length and then that many code points. Index 0 means that there is no mapping."""


@cache
def load_unicode_tables() -> UnicodeTables:
    from postprob_actors.text import unicode_data  # Imported lazily, because ASCII text does not need it.

    properties = np.zeros(MAX_CODE_POINT + 1, np.int32)
    for word_class, table in (
        (SEPARATOR, unicode_data.SEPARATORS),
        (MARK, unicode_data.MARKS),
        (UNSPACED_LETTER, unicode_data.UNSPACED_LETTERS),
        (PICTOGRAPH, unicode_data.PICTOGRAPHS),
    ):
        for start, stop, _ in _parse_entries(table):
            properties[start:stop] = word_class
    for start, stop, [combining_class] in _parse_entries(unicode_data.COMBINING_CLASSES):
        properties[start:stop] |= combining_class

    mappings = [0]
    mapping_fields = {}
    for flag, table in ((HAS_DECOMPOSITION, unicode_data.DECOMPOSITIONS), (0, unicode_data.FOLDINGS)):
        for start, stop, targets in _parse_entries(table):
            for offset in range(stop - start):
                mapping_fields[start + offset] = len(mappings) << MAPPING_INDEX_SHIFT | flag
                mappings += len(targets), *(target + offset for target in targets)
    properties[list(mapping_fields)] |= np.array(list(mapping_fields.values()), np.int32)
    return UnicodeTables(properties, np.array(mappings, np.int32))


def _parse_entries(table: str) -> Iterator[tuple[int, int, list[int]]]:
    """Yield the first code point of each entry, the code point after its last, and its values."""
    for entry in table.split():
        code_points, _, values = entry.partition(":")
        first, _, last = code_points.partition("-")
        yield int(first, 16), int(last or first, 16) + 1, [int(value, 16) for value in values.split(",") if value]
