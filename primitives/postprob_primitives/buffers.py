"""Convert between Arrow arrays and NumPy or Python values through the Arrow buffers.

`pa.array`, `pa.scalar` and `Array.to_numpy` import pandas if it is installed, and so does any compute function
that receives a Python value. That import takes longer than most runs.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

Array = NDArray[Any]
Mask = NDArray[np.bool_]


def from_numpy(values: NDArray[Any], valid: Mask | None = None) -> pa.Array:
    """Convert numbers or booleans to an Arrow array that is null where `valid` is false."""
    values = np.ascontiguousarray(values, values.dtype.newbyteorder("="))
    data = _pack_bitmap(values) if values.dtype == np.bool_ else pa.py_buffer(values)
    return pa.Array.from_buffers(pa.from_numpy_dtype(values.dtype), len(values), [_pack_bitmap(valid), data])


def from_optional(values: Sequence[float | None], dtype: type[np.number[Any]]) -> pa.Array:
    """Convert Python numbers to an Arrow array of `dtype`, with a null for each None."""
    filled = np.array([0 if value is None else value for value in values], dtype)
    return from_numpy(filled, np.array([value is not None for value in values], np.bool_))


def from_strings(texts: Sequence[str | None]) -> pa.Array:
    """Convert Python strings to an Arrow string array, with a null for each None."""
    encoded = [text.encode(errors="backslashreplace") if text else b"" for text in texts]
    offsets = np.cumsum([0, *map(len, encoded)], dtype=np.int32)
    valid = np.array([text is not None for text in texts], np.bool_) if None in texts else None
    buffers = [_pack_bitmap(valid), pa.py_buffer(offsets), pa.py_buffer(b"".join(encoded))]
    return pa.Array.from_buffers(pa.string(), len(texts), buffers)


def to_numpy(array: pa.Array, dtype: type[np.number[Any]]) -> NDArray[Any]:
    """Return a zero-copy view of the array's data as `dtype`. The element at the index of a null is undefined."""
    if not len(array):
        return np.empty(0, dtype)
    return np.frombuffer(array.buffers()[1], dtype, array.offset + len(array))[array.offset :]


def to_mask(array: pa.Array) -> Mask:
    """Convert a boolean array to a mask, in which a null is false."""
    if not len(array):
        return np.empty(0, np.bool_)
    return _unpack_bitmap(array.buffers()[1], array) & get_validity_mask(array)


def get_validity_mask(array: pa.Array) -> Mask:
    """Return a mask that is true where `array` is not null."""
    if array.null_count in (0, len(array)):
        return np.full(len(array), array.null_count == 0)
    return _unpack_bitmap(array.buffers()[0], array)


def get_offsets(array: pa.Array) -> NDArray[np.int32]:
    """Return the start offset of each string or list, followed by the end offset of the last."""
    if not len(array):
        return np.zeros(1, np.int32)
    return np.frombuffer(array.buffers()[1], np.int32, array.offset + len(array) + 1)[array.offset :]


def get_string_bytes(texts: pa.Array) -> bytes:
    """Return the concatenated bytes of all strings in `texts`."""
    offsets = get_offsets(texts)
    return bytes(memoryview(texts.buffers()[2] or b"")[offsets[0] : offsets[-1]])


def set_null_unless(array: pa.Array, mask: Mask) -> pa.Array:
    """Return `array` with a null wherever `mask` is false."""
    return array if mask.all() else array.take(from_numpy(np.arange(len(array)), mask))


def find_first_true(mask: Mask) -> int | None:
    """Return the index of the first true element of `mask`, or None if there is none."""
    return int(mask.argmax()) if mask.any() else None


def _pack_bitmap(mask: Mask | None) -> pa.Buffer | None:
    return None if mask is None else pa.py_buffer(np.packbits(mask, bitorder="little"))


def _unpack_bitmap(bitmap: pa.Buffer, array: pa.Array) -> Mask:
    """Unpack only the bits of `bitmap` that belong to `array`, which may be a slice."""
    byte_offset, bit_offset = divmod(array.offset, 8)
    packed = np.frombuffer(bitmap, np.uint8)[byte_offset:]
    bits = np.unpackbits(packed, count=bit_offset + len(array), bitorder="little")
    return bits[bit_offset:].view(np.bool_)
