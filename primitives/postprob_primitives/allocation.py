"""Allocate and resize NumPy arrays."""

import math
import mmap
import sys
from collections.abc import Sequence
from typing import Any

import numpy as np

from postprob_primitives.jit import Array

# Without MAP_NORESERVE, Linux refuses a mapping that is larger than the machine's memory, although few of its pages
# are ever written. Python has the constant only from version 3.13.
_MAP_NORESERVE = getattr(mmap, "MAP_NORESERVE", 0x4000 if sys.platform == "linux" else 0)


def allocate_lazy_zeros(count: int, dtype: Any = np.float64) -> Array:
    """Return `count` zeros in an anonymous memory map, whose pages take no memory until they are written."""
    size_bytes = max(count, 1) * np.dtype(dtype).itemsize
    if _MAP_NORESERVE:
        pages = mmap.mmap(-1, size_bytes, flags=mmap.MAP_PRIVATE | _MAP_NORESERVE)
    else:
        pages = mmap.mmap(-1, size_bytes, access=mmap.ACCESS_COPY)
    return np.frombuffer(pages, dtype)[:count]


def resize_array(array: Array, shape: Sequence[int], fill: float = 0) -> Array:
    """Return a copy of `array` that is truncated, or padded with `fill`, to `shape`. Elements keep their indices."""
    return _copy_overlap(array, np.full(shape, fill, array.dtype))


def resize_lazily(array: Array, shape: Sequence[int]) -> Array:
    """Resize as `resize_array` does, but pad with zeros that take no memory until they are written."""
    return _copy_overlap(array, allocate_lazy_zeros(math.prod(shape), array.dtype).reshape(shape))


def _copy_overlap(array: Array, out: Array) -> Array:
    """Copy the elements whose indices exist in both arrays to `out`, and return `out`."""
    overlap = tuple(slice(min(old_size, new_size)) for old_size, new_size in zip(array.shape, out.shape, strict=True))
    out[overlap] = array[overlap]
    return out
