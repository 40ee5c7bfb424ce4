"""Compute each row's probabilities from the counts of its code, and then count its label.

a_ji = (count_i + smoothing * P(i)) / (total + smoothing)
"""

from typing import Any

import numpy as np

from postprob_actors.messages import DECIDES, LATE_LABEL, LEARNS, NO_CODE, RowMetadata
from postprob_actors.store.count_tables import (
    FIRST_COUNT,
    TOTAL,
    CountTables,
    Partitions,
    find_partition_number,
    find_slot,
    insert_code,
    prefetch_slot,
)
from postprob_primitives.jit import (
    Array,
    Bytes,
    Codes,
    Float32Matrix,
    Float32Tensor,
    Floats,
    Indices,
    Matrix,
    Out,
    inline,
    kernel,
)
from postprob_primitives.numerics import float_to_bits, reduce_to_range

_MAX_CACHED_TABLE_LENGTH = 1024
"""In a table with more floats than this, the slot of the row that is `_PREFETCH_DISTANCE` ahead is prefetched."""
_PREFETCH_DISTANCE = np.uint64(128)
_MAX_SMALL_BLOCK_ROWS = 16
"""For a block with at most this many rows, the slots of all partitions are prefetched before any is read."""


def score_and_count(
    tables: CountTables, rows: RowMetadata, codes: Array, divide_by_prior: bool, scores: Array, totals: Array
) -> None:
    """Fill `scores` with a_ji, or with a_ji / P(i) if `divide_by_prior`, and count each label before the next row.

    A row that only learns gets the scores of a code without counts. A code in another shard's partition is skipped, so
    the caller must initialize its scores and total.
    """
    prior_factors = np.reciprocal(rows.frequencies) if divide_by_prior else np.ones(rows.frequencies.shape)
    _process_with_growth(tables, tables.partitions, 0, 0, rows.flags, rows.label, codes, prior_factors, scores, totals)


def replace_counts(
    tables: CountTables, local_index: int, codes: Array, labels: Array, distinct_code_count: int, pattern_count: int
) -> None:
    """Replace the counts of a characteristic that has one partition by those of `codes[0]` and `labels`."""
    partition_index = int(np.searchsorted(tables.partitions["local_index"], local_index))
    tables.ensure_pattern_capacity(pattern_count)
    tables.clear_partition(partition_index, distinct_code_count)
    flags = np.full(len(labels), LATE_LABEL, np.uint8)
    # These two arrays have no columns for patterns, so no scores are computed.
    prior_factors = np.empty((len(labels), 0))
    scores = np.empty((1, len(labels), 0), np.float32)
    totals = np.empty(codes.shape, np.float32)
    partitions = tables.partitions[: partition_index + 1]
    _process_with_growth(
        tables, partitions, partition_index, local_index, flags, labels, codes, prior_factors, scores, totals
    )


def _process_with_growth(
    tables: CountTables, partitions: Array, partition_index: int, first_local_index: int, *block_arrays: Array
) -> None:
    """Run `_process_partitions` from `partition_index` on, and grow each table that it reports as full."""
    row = 0
    while True:
        partition_index, row = _process_partitions(
            partitions, tables.arena, tables.slot_width, first_local_index, partition_index, row, *block_arrays
        )
        if partition_index == len(partitions):
            return
        tables.grow_partition(partition_index)


@inline
def _process_rows(
    partition: Any,
    table: Floats,
    slot_width: int,
    pattern_count: int,
    partition_count: int,
    first_row: int,
    flags: Bytes,
    labels: Indices,
    codes: Array,
    prior_factors: Matrix,
    scores: Array,
    totals: Array,
) -> Any:
    """Score and count the rows from `first_row` on, in one partition.

    Return the first row whose code must be inserted before it can be counted, or len(flags) if there is none.
    """
    slot_count = partition["slot_count"]
    partition_number = partition["number"]
    smoothing = partition["smoothing"]
    max_total = partition["memory"] or np.inf
    last_row = np.uint64(len(flags) - 1)
    for row in range(np.uint64(first_row), np.uint64(len(flags))):
        code = codes[row]
        if slot_count * slot_width > _MAX_CACHED_TABLE_LENGTH:
            prefetch_slot(table, slot_count, slot_width, codes[min(row + _PREFETCH_DISTANCE, last_row)])
        if partition_count > 1 and find_partition_number(code, partition_count) != partition_number:
            continue
        offset = np.uint64(reduce_to_range(code, slot_count) * slot_width)
        if float_to_bits(table[offset]) != code:
            offset = find_slot(table, slot_count, slot_width, code)
            if float_to_bits(table[offset]) != code and flags[row] & LEARNS:
                return np.int64(row)

        counts_offset = offset + np.uint64(FIRST_COUNT)
        total = table[offset + np.uint64(TOTAL)]
        if flags[row] & DECIDES and total > 0.0:
            totals[row] = total
            scale = 1.0 / (total + smoothing)
            for i in range(pattern_count):
                scores[row, i] = (table[counts_offset + np.uint64(i)] * prior_factors[row, i] + smoothing) * scale
        else:
            # Abstain: the neutral score is 1 in a product, which is always smoothed, and 0 in a sum, which never is.
            totals[row] = 0.0
            for i in range(pattern_count):
                scores[row, i] = smoothing > 0.0

        if flags[row] & LEARNS and code != NO_CODE:
            if total > max_total:
                for k in range(TOTAL, slot_width):
                    table[offset + np.uint64(k)] *= max_total / total
            table[offset + np.uint64(TOTAL)] += 1.0
            table[counts_offset + np.uint64(labels[row])] += 1.0
    return len(flags)


@kernel
def _process_partitions(
    partitions: Out[Partitions],
    arena: Out[Floats],
    slot_width: int,
    first_local_index: int,
    partition_index: int,
    row: int,
    flags: Bytes,
    labels: Indices,
    codes: Codes,
    prior_factors: Matrix,
    scores: Out[Float32Tensor],
    totals: Out[Float32Matrix],
) -> tuple[int, int]:
    """Score and count a block in each partition, starting at `partition_index` and `row`.

    If a table must grow, return the partition index and the row at which to resume. Otherwise return
    (len(partitions), 0). Index 0 of `codes`, `scores` and `totals` is the characteristic `first_local_index`.
    """
    pattern_count = prior_factors.shape[1]
    is_small_block = len(flags) <= _MAX_SMALL_BLOCK_ROWS
    if is_small_block and partition_index == 0 and row == 0:
        for partition in partitions:
            for code in codes[partition["local_index"] - first_local_index]:
                prefetch_slot(arena[partition["start"] :], partition["slot_count"], slot_width, code)
    while partition_index < len(partitions):
        partition = partitions[partition_index]
        table = arena[partition["start"] :]
        j = partition["local_index"] - first_local_index
        partition_count = partition["partition_count"]
        if not is_small_block and row == 0:
            for code in codes[j, :_PREFETCH_DISTANCE]:
                prefetch_slot(table, partition["slot_count"], slot_width, code)
        row_arrays = flags, labels, codes[j], prior_factors, scores[j], totals[j]
        if pattern_count == 2 and slot_width == 4 and partition_count == 1:
            # Literal arguments make the compiler specialize the loop for the most common case.
            row = _process_rows(partition, table, 4, 2, 1, row, *row_arrays)
        else:
            row = _process_rows(partition, table, slot_width, pattern_count, partition_count, row, *row_arrays)
        if row == len(flags):
            partition_index += 1
            row = 0
        elif partition["code_count"] < partition["code_capacity"] or partition["slot_count"] == partition["slot_limit"]:
            insert_code(partition, table, slot_width, codes[j, row])
        else:
            break
    return partition_index, row
