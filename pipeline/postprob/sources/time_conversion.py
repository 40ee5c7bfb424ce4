"""Convert epoch numbers to timestamps, and timestamps between a zone's wall clock and the absolute scale.

A timestamp of `INSTANT_TYPE` is absolute. One without a zone is a wall-clock time of the `time_zone` option, or of UTC.
"""

from collections.abc import Callable
from datetime import UTC, datetime, timedelta, tzinfo

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from postprob.sources.chunk import NEVER
from postprob.sources.errors import CellError
from postprob.sources.text_parsers import EPOCH, INSTANT_TYPE, TIMESTAMP_TYPE
from postprob_primitives import buffers

_NANOSECONDS_BY_UNIT = {"s": 10**9, "ms": 10**6, "us": 10**3, "ns": 1}
_MICROSECONDS_PER_DAY = 86_400 * 10**6
_MIN_MICROSECONDS = (datetime.min - EPOCH) // timedelta.resolution
_MAX_MICROSECONDS = (datetime.max - EPOCH) // timedelta.resolution
_TIME_KEYS_PER_UNIT = 1e6
_MAX_SCALED_MAGNITUDE = 4e12
"""Numbers up to this magnitude are scaled to time keys. That leaves one int64 value for each larger float."""


def convert_epoch_numbers(numbers: pa.Array, time_unit: str | None) -> pa.Array:
    """Convert integers or float64 values that count `time_unit` from 1970-01-01 UTC to instants."""
    validity_mask = buffers.get_validity_mask(numbers)
    if time_unit is None:
        raise CellError(
            "is a number, not a date or a time",
            "For epoch times, give --time-unit s, ms, us or ns. For digits such as 20240314, give --time-format.",
            int(validity_mask.argmax()),
        )
    unit_nanoseconds = _NANOSECONDS_BY_UNIT[time_unit]
    counts = np.where(validity_mask, buffers.to_numpy(numbers.cast(pa.float64(), safe=False), np.float64), 0)
    with np.errstate(over="ignore"):
        estimates = counts * (unit_nanoseconds / 1000)
    row_index = buffers.find_first_true((estimates < _MIN_MICROSECONDS) | (estimates >= _MAX_MICROSECONDS))
    if row_index is not None:
        problem = f"is outside the years 1 to 9999 as an epoch time in {time_unit}"
        raise CellError(problem, "Correct the value, or --time-unit.", row_index)
    if pa.types.is_integer(numbers.type):
        integers = buffers.to_numpy(numbers.cast(pa.int64()), np.int64)
        microseconds = integers // 1000 if time_unit == "ns" else integers * (unit_nanoseconds // 1000)
    else:
        microseconds = np.rint(estimates).astype(np.int64)
    return buffers.from_numpy(microseconds, validity_mask).view(INSTANT_TYPE)


def convert_to_wall_clock(times: pa.Array, zone: tzinfo | None) -> pa.Array:
    """Return `times` as the wall-clock times of `zone`, in `TIMESTAMP_TYPE`."""
    if times.type.tz is None:
        return times
    if zone is None:
        return times.view(TIMESTAMP_TYPE)
    microseconds = _get_microseconds(times)
    microseconds += _compute_utc_offsets(microseconds, lambda time: time.replace(tzinfo=UTC).astimezone(zone))
    microseconds = microseconds.clip(_MIN_MICROSECONDS, _MAX_MICROSECONDS)
    return buffers.from_numpy(microseconds, buffers.get_validity_mask(times)).view(TIMESTAMP_TYPE)


def compute_time_keys(values: pa.Array, zone: tzinfo | None, fold: int) -> NDArray[np.int64]:
    """Map timestamps or numbers to integers in chronological order, and null to `NEVER`.

    A wall-clock time that occurs twice in `zone` is its first occurrence if `fold` is 0, and its second if it is 1.
    """
    validity_mask = buffers.get_validity_mask(values)
    if pa.types.is_timestamp(values.type):
        keys = _get_microseconds(values)
        if zone is not None and values.type.tz is None:
            keys -= _compute_utc_offsets(keys, lambda time: time.replace(tzinfo=zone, fold=fold))
        return np.where(validity_mask, keys, NEVER)
    numbers = np.where(validity_mask, buffers.to_numpy(values, np.float64), 0.0)
    magnitudes = np.abs(numbers)
    clamped_magnitudes = np.minimum(magnitudes, _MAX_SCALED_MAGNITUDE)
    # Positive floats sort like their bit patterns, so this counts the floats between the clamp and the magnitude.
    excess_float_counts = magnitudes.view(np.int64) - clamped_magnitudes.view(np.int64)
    keys = np.rint(clamped_magnitudes * _TIME_KEYS_PER_UNIT).astype(np.int64) + excess_float_counts
    return np.where(validity_mask, np.where(numbers < 0, -keys, keys), NEVER)


def _get_microseconds(times: pa.Array) -> NDArray[np.int64]:
    """Return a writable copy of the values, with 0 for null."""
    return np.where(buffers.get_validity_mask(times), buffers.to_numpy(times, np.int64), 0)


def _compute_utc_offsets(
    microseconds: NDArray[np.int64], localize: Callable[[datetime], datetime]
) -> NDArray[np.int64]:
    """Return the UTC offset, in microseconds, of `localize(time)` for each time.

    Arrow's zone kernels apply no daylight saving time after 2037, so this uses `zoneinfo`: for the start and the end of
    each distinct day, and for each time only on a day when the offset changes.
    """

    def look_up_offsets(times: NDArray[np.int64]) -> NDArray[np.int64]:
        times = times.clip(_MIN_MICROSECONDS + _MICROSECONDS_PER_DAY, _MAX_MICROSECONDS - _MICROSECONDS_PER_DAY)
        offsets = [localize(time).utcoffset() for time in times.view("M8[us]").tolist()]
        return np.array(offsets, "m8[us]").view(np.int64)

    days, day_indices = np.unique(microseconds // _MICROSECONDS_PER_DAY, return_inverse=True)
    offsets = look_up_offsets(days * _MICROSECONDS_PER_DAY)[day_indices]
    is_transition_day = offsets != look_up_offsets((days + 1) * _MICROSECONDS_PER_DAY)[day_indices]
    offsets[is_transition_day] = look_up_offsets(microseconds[is_transition_day])
    return offsets
