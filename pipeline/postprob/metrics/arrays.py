"""Array types, and helpers for counters that grow as new patterns and actions appear."""

from functools import lru_cache
from typing import SupportsFloat, TypeVar

import numpy as np
from numpy.typing import NDArray

FloatArray = NDArray[np.float64]
CountArray = NDArray[np.int64]
IndexArray = NDArray[np.signedinteger]
BoolArray = NDArray[np.bool_]

ScalarType = TypeVar("ScalarType", np.int64, np.float64)


def divide_or_none(numerator: SupportsFloat, denominator: SupportsFloat) -> float | None:
    """Return `numerator / denominator`, or None if `denominator` is 0."""
    return float(numerator) / float(denominator) if denominator else None


def pad_to_shape(array: NDArray[ScalarType], min_shape: tuple[int, ...]) -> NDArray[ScalarType]:
    """Append zeros to each axis that is shorter than in `min_shape`. Return `array` itself if none is."""
    padding = [max(0, min_size - size) for size, min_size in zip(array.shape, min_shape, strict=True)]
    return np.pad(array, [(0, size) for size in padding]) if any(padding) else array


def add_with_padding(total: NDArray[ScalarType], increment: NDArray[ScalarType]) -> NDArray[ScalarType]:
    """Return `total + increment`, with missing elements taken as 0. Update `total` in place unless it must grow."""
    total = pad_to_shape(total, increment.shape)
    total[tuple(slice(size) for size in increment.shape)] += increment
    return total


@lru_cache(maxsize=32)
def map_name_indices(names: tuple[str, ...], target_names: tuple[str, ...]) -> IndexArray:
    """Return the index of each of `names` in `target_names`, or -1 where it is absent.

    The result has one extra element, -1, so that it maps the index -1 to itself. It is cached, and so read-only.
    """
    index_by_name = {name: index for index, name in enumerate(target_names)}
    indices = np.array([*(index_by_name.get(name, -1) for name in names), -1], dtype=np.int32)
    indices.flags.writeable = False
    return indices


def merge_names(names: tuple[str, ...], other_names: tuple[str, ...]) -> tuple[str, ...]:
    """Return `names`, followed by those of `other_names` that it does not contain."""
    return names if names == other_names else tuple(dict.fromkeys(names + other_names))
