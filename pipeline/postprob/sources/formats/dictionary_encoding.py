"""Dictionary-encode short strings with a hash table. Arrow's encoder would take most of the time to read a CSV file.

This module imports Numba, so it is imported only for a large column.
"""

from typing import Annotated, Any

import numpy as np
import pyarrow as pa

from postprob_primitives import buffers
from postprob_primitives.jit import Array, Bytes, Indices, Out, inline, kernel
from postprob_primitives.numerics import mix_bits, reduce_to_range

Keys = Annotated[Array, np.uint64, 1]

_INITIAL_SLOT_COUNT = 4096
_FIBONACCI_HASH_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)


def dictionary_encode_strings(strings: pa.Array) -> pa.DictionaryArray:
    """Return the same result as `strings.dictionary_encode()`, for a binary or string array without nulls."""
    row_count = len(strings)
    data = np.frombuffer(strings.buffers()[2] or b"", np.uint8)
    slots = np.empty(max(2 << row_count.bit_length(), _INITIAL_SLOT_COUNT), np.int32)
    entry_keys = np.empty(row_count + 1, np.uint64)
    entry_rows = np.empty(row_count + 1, np.int32)
    indices = np.empty(row_count, np.int32)
    entry_count = _assign_dictionary_indices(data, buffers.get_offsets(strings), slots, entry_keys, entry_rows, indices)
    dictionary = strings.take(buffers.from_numpy(entry_rows[1 : entry_count + 1]))
    return pa.DictionaryArray.from_arrays(buffers.from_numpy(indices), dictionary, safe=False)


@inline
def _compute_key(data: Bytes, start: Any, length: Any) -> Any:
    """Return the 64-bit key of a string.

    The key of a string shorter than 8 bytes is unique: its bytes, with its length in the most significant byte.
    The key of a longer string is a hash with the most significant bit set.
    """
    word = np.uint64(0)
    if length < 8 and start + np.uint64(8) <= np.uint64(len(data)):
        for i in range(8):  # This loop compiles to a single 8-byte load.
            word |= np.uint64(data[start + np.uint64(i)]) << np.uint64(8 * i)
        length_mask = (np.uint64(1) << (np.uint64(8) * length)) - np.uint64(1)
        return (word & length_mask) | (length << np.uint64(56))
    for i in range(length):
        byte_index = i & np.uint64(7)
        if i and not byte_index:
            word = mix_bits(word)
        word ^= np.uint64(data[start + i]) << (np.uint64(8) * byte_index)
    if length < 8:
        return word | (length << np.uint64(56))
    return word | np.uint64(1 << 63)


@inline
def _compute_first_slot(key: Any, slot_count: int) -> Any:
    return np.uint64(reduce_to_range(key * _FIBONACCI_HASH_MULTIPLIER, slot_count))


@inline
def _is_same_string(data: Bytes, offsets: Indices, left_row: Any, right_row: Any) -> bool:
    left = data[offsets[left_row] : offsets[left_row + 1]]
    right = data[offsets[right_row] : offsets[right_row + 1]]
    is_different = len(left) != len(right)
    for i in range(0 if is_different else len(left)):
        is_different |= left[i] != right[i]
    return not is_different


@kernel
def _assign_dictionary_indices(
    data: Bytes,
    offsets: Indices,
    slots: Out[Indices],
    entry_keys: Out[Keys],
    entry_rows: Out[Indices],
    out: Out[Indices],
) -> int:
    """Fill `out[row]` with the dictionary index of each string, and return the number of distinct strings.

    `slots` is a hash table with linear probing. A slot holds an entry number, from 1, or 0 if it is empty. `entry_keys`
    and `entry_rows` hold each entry's key and first row. To stay in the CPU cache, the table uses only a prefix of
    `slots`, which grows fourfold when its load factor exceeds 1/8.
    """
    entry_count = 0
    slot_count = _INITIAL_SLOT_COUNT
    slots[:slot_count] = 0
    for row in range(np.uint64(len(out))):
        start = np.uint64(offsets[row])
        length = np.uint64(offsets[row + np.uint64(1)]) - start
        key = _compute_key(data, start, length)
        slot = _compute_first_slot(key, slot_count)
        while slots[slot]:
            entry = np.uint32(slots[slot])
            if entry_keys[entry] == key and (
                length < 8 or _is_same_string(data, offsets, np.int64(row), entry_rows[entry])
            ):
                break
            slot = (slot + np.uint64(1)) & np.uint64(slot_count - 1)
        if slots[slot]:
            out[row] = slots[slot] - 1
            continue
        out[row] = entry_count
        entry_count += 1
        slots[slot] = entry_count
        entry_keys[entry_count] = key
        entry_rows[entry_count] = row
        if 8 * entry_count > slot_count and slot_count < len(slots):
            slot_count = min(4 * slot_count, len(slots))
            slots[:slot_count] = 0
            for rehashed_entry in range(1, entry_count + 1):
                slot = _compute_first_slot(entry_keys[rehashed_entry], slot_count)
                while slots[slot]:
                    slot = (slot + np.uint64(1)) & np.uint64(slot_count - 1)
                slots[slot] = rehashed_entry
    return entry_count
