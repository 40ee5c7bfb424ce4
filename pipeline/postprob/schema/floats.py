"""Widen float16 and float32 values to the float64 of their shortest decimal, so that float32(0.7) becomes 0.7."""

from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from postprob_primitives import buffers

_WINDOW_SIZE = 2**14
"""The number of values that are processed at a time, so that the temporary arrays stay in the CPU cache."""
_POWERS_OF_TEN = np.array([float(10**exponent) for exponent in range(23)])
"""The powers of ten that float64 represents exactly."""
_MIN_SCALABLE_MAGNITUDE = 1e-13
_MAX_SCALABLE_MAGNITUDE = 2**24


def widen_floats(values: NDArray[Any]) -> NDArray[np.float64]:
    """Return `float(str(value))` for each element of a floating-point array of any shape.

    >>> widen_floats(np.array([0.7, 1 / 3, 3e10], np.float32)).tolist()
    [0.7, 0.33333334, 30000000000.0]
    """
    if values.dtype.itemsize >= 8:
        return values.astype(np.float64, copy=False)
    flat_values = values.ravel()
    if values.dtype.itemsize == 2:
        distinct_values, indices = np.unique(flat_values, return_inverse=True)
        return distinct_values.astype(str).astype(np.float64)[indices].reshape(values.shape)
    result = np.empty(values.size)
    with np.errstate(all="ignore"):
        for start in range(0, values.size, _WINDOW_SIZE):
            window = slice(start, start + _WINDOW_SIZE)
            result[window] = _widen_float32(flat_values[window])
    return result.reshape(values.shape)


def widen_float_array(values: pa.Array) -> pa.Array:
    """Apply `widen_floats` to an Arrow array of float16 or float32. Return any other array unchanged."""
    if not pa.types.is_floating(values.type) or values.type.bit_width == 64:
        return values
    dtype = np.float32 if values.type.bit_width == 32 else np.float16
    return buffers.from_numpy(widen_floats(buffers.to_numpy(values, dtype)), buffers.get_validity_mask(values))


def _widen_float32(values: NDArray[np.float32]) -> NDArray[np.float64]:
    """Round each value to the fewest significant digits, from 6 to 9, that still identify its float32.

    This takes a fraction of the time of a cast through strings, which is left for extreme magnitudes.
    """
    exact_values = values.astype(np.float64)
    magnitudes = np.abs(values)
    is_extreme = (magnitudes >= _MAX_SCALABLE_MAGNITUDE) | ((magnitudes < _MIN_SCALABLE_MAGNITUDE) & (magnitudes > 0))
    result = exact_values.copy()
    pending = np.flatnonzero((values != np.rint(values)) & ~is_extreme & (values == values))
    exponents = np.floor(np.log10(np.abs(exact_values[pending]))).astype(np.intp)
    for digit_count in range(6, 10):
        scales = _POWERS_OF_TEN.take(digit_count - 1 - exponents, mode="clip")
        rounded_values = np.rint(exact_values[pending] * scales) / scales
        result[pending] = rounded_values
        unresolved = np.flatnonzero(rounded_values.astype(np.float32) != values[pending])
        pending, exponents = pending[unresolved], exponents[unresolved]
    if is_extreme.any():
        strings = buffers.from_numpy(values[is_extreme]).cast(pa.string())
        result[is_extreme] = buffers.to_numpy(strings.cast(pa.float64()), np.float64)
    return result
