"""Convert a sparse column to a fixed number of values by hashing its keys into buckets. No vocabulary is stored.

A cell is a JSON object. The hash of an entry combines its key with the level of its value. A number's level is its sign
and its power of two, so 1, 2 to 3, and 4 to 7 are three levels. A string's level is its hash as a category. An entry
whose value is 0 is ignored, because sparse formats omit it.
"""

import json
from collections.abc import Sequence
from itertools import accumulate
from typing import Any

import numpy as np
import pyarrow as pa

from postprob_actors.messages import ABSENT
from postprob_actors.text.categories import hash_packed_categories
from postprob_actors.text.normalization import decompose_strings
from postprob_actors.text.packed_strings import PackedStrings
from postprob_primitives.hashing import convert_to_finite_float, hash_bytes
from postprob_primitives.jit import Array, Bytes, Floats, Integers, Matrix, Out, kernel
from postprob_primitives.numerics import float_to_bits, mix_bits, reduce_to_range

_SIGN_AND_EXPONENT_MASK = np.uint64(0xFFF << 52)
_MAX_PARSED_ROW_COUNT = 256
"""Bounds the memory of the Python objects that exist at one time."""
_MAX_RANKED_KEY_LENGTH = 1 << 20
_JSON_DECODER = json.JSONDecoder(parse_int=float)


def fill_sparse_buckets(cells: pa.Array, seed: int, out: Array) -> None:
    """Fill `out[bucket, row]` with the hash of one of the row's entries whose key is in that bucket, or with ABSENT.

    In a collision the longest key wins, because it is usually the rarest, and then the key with the highest hash.
    """
    out[:] = ABSENT
    for first_row in range(0, len(cells), _MAX_PARSED_ROW_COUNT):
        texts = cells.slice(first_row, _MAX_PARSED_ROW_COUNT).to_pylist()
        _hash_objects(list(map(_parse_cell, texts)), seed, first_row, out)


def index_sparse_entries(cell: str, seed: int) -> dict[float, tuple[str, Any]]:
    """Return the key and the value of each entry of `cell`, by the entry's hash."""
    entries = _parse_cell(cell)
    hashes = _hash_objects([entries], seed, 0, np.empty((1, 1)))
    return dict(zip(hashes.tolist(), entries.items(), strict=True))


def _parse_cell(cell: str | None) -> dict[str, Any]:
    """Return the entries of `cell`. Text that is not a JSON object is a single key, so that no input stops an actor."""
    if not cell:
        return {}
    try:
        entries = _JSON_DECODER.decode(cell)
    except (ValueError, RecursionError):
        entries = None
    return entries if isinstance(entries, dict) else {cell: 1.0}


def _hash_objects(objects: Sequence[dict[str, Any]], seed: int, first_row: int, out: Array) -> Array:
    """Overwrite the buckets of the rows from `first_row` on, and return the hashes of all entries."""
    keys = decompose_strings(PackedStrings.from_python([key for entries in objects for key in entries]))
    levels = _compute_levels([value for entries in objects for value in entries.values()], seed)
    row_offsets = np.array([0, *accumulate(map(len, objects))], np.int64)
    priorities = np.empty(len(out), np.int64)
    hashes = np.empty(len(levels))
    _hash_entries(keys.get_byte_array(), keys.offsets, levels, row_offsets, seed, first_row, priorities, hashes, out)
    return hashes


def _compute_levels(values: list[Any], seed: int) -> Array:
    """Return the level of each value, which is 0 for zero, false and null. A nested value counts as its JSON text."""
    numbers = np.array([value if type(value) is float else float(value is True) for value in values], np.float64)
    category_indices = [index for index in np.flatnonzero(numbers == 0) if isinstance(values[index], str | list | dict)]
    levels = (numbers.view(np.uint64) & _SIGN_AND_EXPONENT_MASK).view(np.float64)
    if category_indices:
        categories = (values[index] for index in category_indices)
        texts = (value if isinstance(value, str) else json.dumps(value, sort_keys=True) for value in categories)
        levels[category_indices] = hash_packed_categories(PackedStrings.from_python(texts), seed)
    return levels


@kernel
def _hash_entries(
    key_data: Bytes,
    key_offsets: Integers,
    levels: Floats,
    row_offsets: Integers,
    seed: int,
    first_row: int,
    max_priorities: Out[Integers],
    hashes: Out[Floats],
    out: Out[Matrix],
) -> None:
    """Fill `hashes[k]` for each entry k, and overwrite the buckets that have a key. `max_priorities` is scratch space.

    The entries of row `first_row` + r are those from row_offsets[r] to row_offsets[r + 1].
    """
    for r in range(len(row_offsets) - 1):
        max_priorities[:] = -1
        for k in range(row_offsets[r], row_offsets[r + 1]):
            key = key_data[key_offsets[k] : key_offsets[k + 1]]
            key_bits = mix_bits(float_to_bits(hash_bytes(key, seed)))
            hashes[k] = convert_to_finite_float(mix_bits(key_bits ^ float_to_bits(levels[k])))
            bucket = reduce_to_range(key_bits, len(out))
            priority = min(len(key), _MAX_RANKED_KEY_LENGTH) << 32 | np.int64(key_bits & np.uint64(0xFFFFFFFF))
            if levels[k] and priority > max_priorities[bucket]:
                max_priorities[bucket] = priority
                out[bucket, first_row + r] = hashes[k]
