"""The rank of a number in a reservoir sample of its column's earlier values.

    rank = (count below + count equal / 2 + 1 / 2) / (sample size + 1)

The sample takes every finite value until it is full. After that, the k-th value replaces a random element with
probability capacity / k. The sample is stored as its sorted distinct values and their cumulative counts, so the search
is short when few values are distinct.
"""

from typing import Annotated, Any

import numpy as np

from postprob_actors.messages import ADVANCES_HISTORY
from postprob_primitives import allocation
from postprob_primitives.jit import Array, Bytes, Floats, Indices, copy_memory, inline
from postprob_primitives.numerics import mix_bits

MAX_SAMPLE_SIZE = 1024
MAX_CHUNK_SIZE = 128
"""The maximum number of rows that are searched together."""
_MAX_LINEAR_SEARCH_SIZE = 32

Tallies = Annotated[Array, np.uint16, 1]
"""For a sample of d distinct values: tallies[k] is the number of elements below distinct value k, tallies[d] is the
sample size, and tallies[-1] is d."""


def allocate_tallies(sample_count: int, capacity: int) -> Array:
    """Return a row of `Tallies` for each of `sample_count` empty samples."""
    return allocation.allocate_lazy_zeros(sample_count * (capacity + 2), np.uint16).reshape(sample_count, capacity + 2)


def get_sample(distinct_values: Array, tallies: Array) -> Array:
    """Return the sample as a sorted array, with repetitions."""
    distinct_count = tallies[-1]
    return np.repeat(distinct_values[:distinct_count], np.diff(tallies[: distinct_count + 1]))


def set_sample(sorted_sample: Array, distinct_values: Array, tallies: Array) -> None:
    """Store `sorted_sample` in `distinct_values` and `tallies`."""
    values, first_indices = np.unique(sorted_sample, return_index=True)
    distinct_count = len(values)
    distinct_values[:distinct_count] = values
    tallies[:distinct_count] = first_indices
    tallies[distinct_count] = len(sorted_sample)
    tallies[-1] = distinct_count


@inline
def _find_lower_bound(value: Any, sorted_values: Array) -> int:
    """Return the number of elements below `value`, by a branchless binary search."""
    index = 0
    size = len(sorted_values)
    while size:
        half = size >> 1
        index += (size - half) * (sorted_values[np.uint64(index + half)] < value)
        size = half
    return index


@inline
def _find_lower_bounds(sorted_values: Floats, values: Floats, out: Indices) -> None:
    """Fill `out[k]` with the number of `sorted_values` below `values[k]`.

    A short array is scanned linearly. Otherwise the binary searches are interleaved, so that their loads overlap.
    """
    out[:] = 0
    size = len(sorted_values)
    if len(values) <= 2:
        for k in range(len(values)):
            out[k] = _find_lower_bound(values[k], sorted_values)
    elif size <= _MAX_LINEAR_SEARCH_SIZE:
        for element in sorted_values:
            for k in range(len(values)):
                out[k] += element < values[k]
    else:
        while size:
            half = size >> 1
            pivots = sorted_values[half:]
            step = np.int32(size - half)
            for k in range(len(values)):
                out[k] += step & -np.int32(pivots[np.uint32(out[k])] < values[k])
            size = half


@inline
def _draw_replacement_index(seed: int, k: int) -> Any:
    """Return a uniform index below k. The k-th value replaces that element of the sorted sample, if it exists."""
    return np.int64(np.int64(mix_bits(seed + k) >> np.uint64(11)) * 2.0**-53 * k)


@inline
def _remove_element(sample_index: int, distinct_values: Floats, tallies: Tallies) -> Any:
    """Remove one element of the sorted sample.

    Return the index of its distinct value if that has no element left, and otherwise the number of distinct values.
    """
    distinct_count = np.int64(tallies[-1])
    cumulative_counts = tallies[1 : distinct_count + 1]
    index = _find_lower_bound(sample_index + 1, cumulative_counts)
    affected_counts = cumulative_counts[index:]
    for k in range(len(affected_counts)):
        affected_counts[k] -= 1
    if tallies[index] < cumulative_counts[index]:
        return distinct_count
    copy_memory(distinct_values[index : distinct_count - 1], distinct_values[index + 1 : distinct_count])
    copy_memory(tallies[index:distinct_count], cumulative_counts[index:])
    tallies[-1] = distinct_count - 1
    return index


@inline
def _insert_element(value: float, index: int, distinct_values: Floats, tallies: Tallies) -> None:
    """Add `value` to the sample. `index` is the number of distinct values below it."""
    distinct_count = np.int64(tallies[-1])
    if index == distinct_count or distinct_values[index] != value:
        copy_memory(distinct_values[index + 1 : distinct_count + 1], distinct_values[index:distinct_count])
        copy_memory(tallies[index + 1 : distinct_count + 2], tallies[index : distinct_count + 1])
        distinct_count += 1
        distinct_values[index] = value
        tallies[-1] = distinct_count
    affected_counts = tallies[index + 1 : distinct_count + 1]
    for k in range(len(affected_counts)):
        affected_counts[k] += 1


@inline
def _find_next_insertion(
    flags: Bytes, column: Floats, seen_count: int, seed: int, capacity: int
) -> tuple[int, int, bool]:
    """Find the first row whose value enters the sample. The candidates are the finite values of new inputs.

    Return the number of rows up to and including it, the number of candidates among them, and True. If no value
    enters, return both numbers for all rows, and False.
    """
    candidate_count = 0
    for row in range(len(flags)):
        candidate_count += (flags[row] & ADVANCES_HISTORY > 0) & np.isfinite(column[row])
    first_inserted = candidate_count if seen_count >= capacity else 0
    for k in range(first_inserted):
        is_inserted = _draw_replacement_index(seed, seen_count + 1 + k) < capacity
        first_inserted = min(first_inserted, k if is_inserted else candidate_count)
    if first_inserted == candidate_count:
        return len(flags), candidate_count, False
    row_count = 0
    candidate_count = 0
    while candidate_count <= first_inserted:
        candidate_count += (flags[row_count] & ADVANCES_HISTORY > 0) & np.isfinite(column[row_count])
        row_count += 1
    return row_count, candidate_count, True


@inline
def _normalize_rank(value: float, doubled_midrank: float, sample_size: int) -> float:
    """Return the rank in [0, 1), given 2 * count below + count equal. NaN stays NaN, and infinities get the ends."""
    rank = (doubled_midrank + 1) / (2 * sample_size + 2)
    rank = 1.0 - 1e-9 if value == np.inf else rank
    rank = 0.0 if value == -np.inf else rank
    return value if value != value else rank


@inline
def fill_ranks(
    flags: Bytes,
    column: Floats,
    seen_count: int,
    seed: int,
    distinct_values: Floats,
    tallies: Tallies,
    lower_bounds: Indices,
    out: Floats,
) -> int:
    """Fill `out` with the rank of each value of `column`, update the sample, and return the new `seen_count`.

    `seen_count` is the number of candidates for the sample so far. The rows are processed in chunks that end where the
    sample changes. `lower_bounds` is scratch space for `MAX_CHUNK_SIZE` elements.
    """
    capacity = len(distinct_values)
    stop = 0
    while stop < len(flags):
        start = stop
        distinct_count = np.int64(tallies[-1])
        sample_size = min(seen_count, capacity)
        # On average, one value in seen_count / capacity enters the sample.
        lookahead = slice(start, start + min(MAX_CHUNK_SIZE, 1 + 2 * seen_count // capacity))
        row_count, candidate_count, has_insertion = _find_next_insertion(
            flags[lookahead], column[lookahead], seen_count, seed, capacity
        )
        stop = start + row_count
        seen_count += candidate_count

        values = column[start:stop]
        ranks = out[start:stop]
        _find_lower_bounds(distinct_values[:distinct_count], values, lower_bounds[:row_count])
        for k in range(row_count):
            index = np.uint32(lower_bounds[k])
            next_value = distinct_values[min(index, np.uint32(capacity - 1))]
            is_in_sample = (index < distinct_count) & (next_value == values[k])
            ranks[k] = np.int32(tallies[index] + tallies[index + np.uint32(is_in_sample)])
        for k in range(row_count):  # This is a separate loop so that the compiler vectorizes it.
            ranks[k] = _normalize_rank(values[k], ranks[k], sample_size)

        if has_insertion:
            removed_index = distinct_count
            if sample_size == capacity:
                removed_index = _remove_element(_draw_replacement_index(seed, seen_count), distinct_values, tallies)
            lower_bound = lower_bounds[row_count - 1]
            _insert_element(values[-1], lower_bound - (removed_index < lower_bound), distinct_values, tallies)
    return seen_count
