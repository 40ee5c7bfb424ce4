"""The hash tables that store #(c_jk, X_i): the number of labels of pattern i for code k of characteristic j.

Each partition is a hash table with linear probing, in a region of one arena that is reserved at the size of the
partition's budget. A slot holds a code, the code's total, and a count for each pattern, all as float64, which counts
exactly up to 2^53. A table doubles until it fills its region. After that, each new code evicts the code with the lowest
total among a few candidates.
"""

from typing import Annotated, Any

import numpy as np

from postprob_actors import budget
from postprob_actors.messages import NO_CODE, State, StateItems
from postprob_actors.plan import CountedCharacteristic, Plan
from postprob_primitives import allocation
from postprob_primitives.jit import Array, Floats, Matrix, Out, copy_memory, inline, kernel, prefetch_element
from postprob_primitives.numerics import bits_to_float, float_to_bits, reduce_to_range

# The layout of a slot.
CODE, TOTAL, FIRST_COUNT = range(3)

_INITIAL_SLOT_COUNT = 32
_EVICTION_CANDIDATE_COUNT = 8
_FLOATS_PER_CACHE_LINE = 8

# The maximum load factor of a table. Small tables are kept sparse, because that shortens the probe sequences.
_SMALL_TABLE_LOAD = 0.25
_LARGE_TABLE_LOAD = 0.5
_FULL_REGION_LOAD = 0.75
"""The load factor at which a table that cannot grow starts to evict."""
_MAX_SMALL_TABLE_LENGTH = 1 << 17

_PARTITION = np.dtype(
    [
        ("local_index", np.int64),  # The local index of the characteristic.
        ("number", np.int64),  # Which of the characteristic's partitions this is.
        ("partition_count", np.int64),  # The number of partitions of the characteristic, in all shards.
        ("start", np.int64),  # The offset of the region in the arena.
        ("slot_count", np.int64),
        ("slot_limit", np.int64),  # The number of slots that fit in the region.
        ("code_count", np.int64),
        ("code_capacity", np.int64),  # The code count at which the table must grow or evict.
        ("eviction_count", np.int64),
        ("smoothing", np.float64),
        ("memory", np.float64),
    ],
    align=True,
)
Partitions = Annotated[Array, _PARTITION, 1]


class CountTables:
    """The partitions of one shard. Each of `partition_keys` is a characteristic index and a partition number."""

    def __init__(
        self, plan: Plan, characteristics: dict[int, CountedCharacteristic], partition_keys: list[tuple[int, int]]
    ) -> None:
        self._plan = plan
        self._partition_keys = partition_keys
        local_indices = {j: local_index for local_index, j in enumerate(characteristics)}
        self.partitions = np.zeros(len(partition_keys), _PARTITION)
        self.partitions["local_index"] = [local_indices[j] for j, _ in partition_keys]
        self.partitions["number"] = [number for _, number in partition_keys]
        self.partitions["partition_count"] = [characteristics[j].partitions for j, _ in partition_keys]
        self.partitions["memory"] = [characteristics[j].memory for j, _ in partition_keys]
        if plan.combiner.form == "product":
            self.partitions["smoothing"] = [characteristics[j].smoothing for j, _ in partition_keys]
        self._allocate_tables(2)

    def ensure_pattern_capacity(self, pattern_count: int) -> None:
        """Rebuild the tables with wider slots if a slot has fewer than `pattern_count` counts."""
        if pattern_count > self.slot_width - FIRST_COUNT:
            previous_tables = [self._get_table(partition) for partition in self.partitions]
            self._allocate_tables(pattern_count)
            for partition_index, table in enumerate(previous_tables):
                self._rebuild_partition(partition_index, table, len(table))

    def grow_partition(self, partition_index: int) -> None:
        """Double the slot count of a partition, up to its limit."""
        previous_table = self._get_table(self.partitions[partition_index]).copy()
        self._rebuild_partition(partition_index, previous_table, 2 * len(previous_table))

    def clear_partition(self, partition_index: int, expected_code_count: int) -> None:
        """Remove all codes of a partition, and size it for `expected_code_count` codes."""
        slot_count = max(_INITIAL_SLOT_COUNT, 1 << int(4 * expected_code_count).bit_length())
        self._rebuild_partition(partition_index, np.empty((0, FIRST_COUNT)), slot_count)

    def get_counts(self, local_index: int, code: Any, pattern_count: int) -> Array:
        """Return the count of each pattern for one code of a characteristic, or zeros if this shard lacks the code."""
        for partition in self.partitions[self.partitions["local_index"] == local_index]:
            table = self._get_table(partition)
            matching_slots = np.flatnonzero(table[:, CODE].view(np.uint64) == code)
            if len(matching_slots):
                return allocation.resize_array(table[matching_slots[0], FIRST_COUNT:], [pattern_count])
        return np.zeros(pattern_count)

    def get_usage(self) -> dict[str, int]:
        return {
            "bytes": 8 * self.slot_width * int(self.partitions["slot_count"].sum()),
            "codes": int(self.partitions["code_count"].sum()),
            "codes_forgotten": int(self.partitions["eviction_count"].sum()),
        }

    def export_state(self) -> StateItems:
        """Yield each partition's used slots, and its layout: slot count, eviction count and delta-coded slot indices.

        The slot indices are saved because they determine which codes are evicted later.
        """
        for (j, number), partition in zip(self._partition_keys, self.partitions, strict=True):
            table = self._get_table(partition)
            used_slots = np.flatnonzero(table[:, CODE].view(np.uint64))
            layout = np.append([len(table), partition["eviction_count"]], np.diff(used_slots, prepend=0))
            yield f"counts/{j}/{number}", table[used_slots]
            yield f"counts/{j}/{number}/places", layout

    def restore_state(self, state: State, pattern_count: int) -> None:
        """Restore the saved slots at their indices, or rehash them if the slot limit or width no longer permits it."""
        self._allocate_tables(pattern_count)
        for partition_index, (j, number) in enumerate(self._partition_keys):
            key = f"counts/{j}/{number}"
            if key not in state:
                continue
            entries, layout = state[key], state[f"{key}/places"]
            slot_count, eviction_count = layout[:2]
            partition = self.partitions[partition_index]
            partition["eviction_count"] = eviction_count
            if slot_count <= partition["slot_limit"] and entries.shape[1] == self.slot_width:
                self._rebuild_partition(partition_index, entries[:0], slot_count)
                self._get_table(partition)[np.cumsum(layout[2:])] = entries
                partition["code_count"] = len(entries)
            else:
                self._rebuild_partition(partition_index, entries, slot_count)

    def adopt_state(self, previous: "CountTables", pattern_count: int) -> None:
        """Restore the state of an earlier plan's tables. They are copied without rehashing if all of them fit."""
        if pattern_count > self.slot_width - FIRST_COUNT:
            self._allocate_tables(pattern_count)
        slot_limits = self.partitions["slot_limit"][: len(previous.partitions)]
        if previous.slot_width == self.slot_width and (previous.partitions["slot_count"] <= slot_limits).all():
            _copy_partitions(previous.partitions, previous.arena, self.slot_width, self.partitions, self.arena)
        else:
            self.restore_state(dict(previous.export_state()), pattern_count)

    def _get_table(self, partition: Any) -> Array:
        """Return a view of the partition's table, with shape (slots, slot width)."""
        start = partition["start"]
        return self.arena[start : start + partition["slot_count"] * self.slot_width].reshape(-1, self.slot_width)

    def _rebuild_partition(self, partition_index: int, entries: Array, slot_count: int) -> None:
        partitions = self.partitions[partition_index : partition_index + 1]
        _rebuild_partitions(partitions, self.arena, self.slot_width, slot_count, entries)

    def _allocate_tables(self, pattern_count: int) -> None:
        """Replace the arena by one with empty tables. Each region starts at a cache line."""
        self.slot_width = FIRST_COUNT + budget.compute_pattern_capacity(pattern_count)
        slot_limits = budget.compute_slot_limits(self._plan, 8 * self.slot_width)
        partitions = self.partitions
        partitions["slot_limit"] = [slot_limits[j] for j, _ in self._partition_keys]
        max_table_lengths = partitions["slot_limit"] * self.slot_width
        cache_line_counts = (max_table_lengths + _FLOATS_PER_CACHE_LINE - 1) // _FLOATS_PER_CACHE_LINE
        region_lengths = cache_line_counts * _FLOATS_PER_CACHE_LINE
        partitions["start"] = np.cumsum(region_lengths) - region_lengths
        self.arena = allocation.allocate_lazy_zeros(int(region_lengths.sum()))
        _rebuild_partitions(partitions, self.arena, self.slot_width, _INITIAL_SLOT_COUNT, np.empty((0, FIRST_COUNT)))


@inline
def find_partition_number(code: Any, partition_count: int) -> Any:
    """Map a code to a partition by its lower 32 bits, which are independent of the upper 32 that select its slot."""
    return reduce_to_range(code << np.uint64(32), partition_count)


@inline
def find_slot(table: Floats, slot_count: int, slot_width: int, code: Any) -> Any:
    """Return the offset in `table` of the code's slot, or of the empty slot that ends its probe sequence."""
    offset = np.uint64(reduce_to_range(code, slot_count) * slot_width)
    table_length = np.uint64(slot_count * slot_width)
    while float_to_bits(table[offset]) != code and float_to_bits(table[offset]) != NO_CODE:
        offset += np.uint64(slot_width)
        offset = offset if offset < table_length else np.uint64(0)
    return offset


@inline
def prefetch_slot(table: Floats, slot_count: int, slot_width: int, code: Any) -> None:
    """Prefetch up to two cache lines of the code's home slot, which is the first of its probe sequence."""
    offset = reduce_to_range(code, slot_count) * slot_width
    prefetch_element(table, offset)
    if slot_width > 4:
        prefetch_element(table, offset + min(slot_width - 1, _FLOATS_PER_CACHE_LINE))


@inline
def _evict_entry(table: Floats, slot_count: int, slot_width: int, code: Any) -> None:
    """Delete the entry with the lowest total among the first few used slots from the home slot of `code`.

    Later entries are shifted backward into the vacated slot, so that their probe sequences stay unbroken.
    """
    slot = reduce_to_range(code, slot_count)
    vacated_slot = -1
    candidate_count = 0
    while candidate_count < _EVICTION_CANDIDATE_COUNT:
        if float_to_bits(table[slot * slot_width]) != NO_CODE:
            candidate_count += 1
            if vacated_slot < 0 or table[slot * slot_width + TOTAL] < table[vacated_slot * slot_width + TOTAL]:
                vacated_slot = slot
        slot = slot + 1 if slot + 1 < slot_count else 0
    slot = vacated_slot + 1 if vacated_slot + 1 < slot_count else 0
    while float_to_bits(table[slot * slot_width]) != NO_CODE:
        home_slot = reduce_to_range(float_to_bits(table[slot * slot_width]), slot_count)
        # Exactly two of these comparisons hold if `vacated_slot` is in the cyclic interval [home_slot, slot).
        if (home_slot <= vacated_slot) + (vacated_slot < slot) + (slot < home_slot) == 2:
            for k in range(slot_width):
                table[vacated_slot * slot_width + k] = table[slot * slot_width + k]
            vacated_slot = slot
        slot = slot + 1 if slot + 1 < slot_count else 0
    table[vacated_slot * slot_width : (vacated_slot + 1) * slot_width] = 0.0


@inline
def insert_code(partition: Any, table: Floats, slot_width: int, code: Any) -> Any:
    """Insert a code that is not in the table, after an eviction if the table is full. Return its slot's offset."""
    if partition["code_count"] >= partition["code_capacity"]:
        _evict_entry(table, partition["slot_count"], slot_width, code)
        partition["eviction_count"] += 1
    else:
        partition["code_count"] += 1
    offset = find_slot(table, partition["slot_count"], slot_width, code)
    table[offset] = bits_to_float(code)
    return offset


@inline
def _reset_partition(partition: Any, slot_width: int, requested_slot_count: int) -> Any:
    """Set the record of an empty table with the requested slot count, up to the limit. Return the table's length."""
    slot_count = min(requested_slot_count, partition["slot_limit"])
    table_length = slot_count * slot_width
    if slot_count == partition["slot_limit"]:
        max_load = _FULL_REGION_LOAD
    elif table_length > _MAX_SMALL_TABLE_LENGTH:
        max_load = _LARGE_TABLE_LOAD
    else:
        max_load = _SMALL_TABLE_LOAD
    partition["slot_count"] = slot_count
    partition["code_count"] = 0
    partition["code_capacity"] = int(max_load * slot_count)
    return table_length


@kernel
def _copy_partitions(
    source_partitions: Partitions,
    source_arena: Floats,
    slot_width: int,
    partitions: Out[Partitions],
    arena: Out[Floats],
) -> None:
    """Copy each source table, slot for slot, to the partition with the same index."""
    for k in range(len(source_partitions)):
        source, target = source_partitions[k], partitions[k]
        table_length = _reset_partition(target, slot_width, source["slot_count"])
        copy_memory(arena[target["start"] :][:table_length], source_arena[source["start"] :])
        target["code_count"] = source["code_count"]
        target["eviction_count"] = source["eviction_count"]


@kernel
def _rebuild_partitions(
    partitions: Out[Partitions], arena: Out[Floats], slot_width: int, slot_count: int, entries: Matrix
) -> None:
    """Resize each partition to `slot_count` slots, up to its limit, and replace its contents by `entries`."""
    for partition in partitions:
        table_length = _reset_partition(partition, slot_width, slot_count)
        table = arena[partition["start"] :][:table_length]
        table[:] = 0.0  # Write even to new pages, because reading one before writing it causes two page faults.
        for entry in entries:
            if float_to_bits(entry[CODE]) != NO_CODE:
                offset = np.int64(insert_code(partition, table, slot_width, float_to_bits(entry[CODE])))
                for k in range(TOTAL, min(len(entry), slot_width)):
                    table[offset + k] = entry[k]
