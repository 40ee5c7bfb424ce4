"""Count inputs and labels, and assign a slot to each input whose label is pending.

Later stages store what they need to learn a late label under the input's slot index. An input expires after `horizon`
further inputs, or earlier if it is the oldest when all slots are in use. The label of an expired input is not learned.
"""

from typing import Annotated, Any

import numpy as np

from postprob_actors import budget
from postprob_actors.messages import ADVANCES_HISTORY, AWAITS_LABEL, LATE_LABEL, LEARNS, RowMetadata, State, StateItems
from postprob_actors.plan import Plan
from postprob_primitives import allocation
from postprob_primitives.jit import Array, Bytes, Floats, Indices, Integers, Matrix, Out, inline, kernel

_BYTES_PER_FLOAT = 8

# The fields of the counters record, which snapshots store.
_INPUT_COUNT = "inputs"
_LABEL_COUNT = "labelled"
_UNLEARNED_COUNT = "unlearned"  # The number of labels whose input had no slot.
_MIN_PENDING_INPUT_INDEX = "oldest"  # No input before this index is pending.
_PENDING_COUNT = "waiting"
_SLOT_COUNT = "seats"  # The number of slots that have ever been assigned.
_MAX_SLOT_COUNT = "most"
_FIELDS = (
    _INPUT_COUNT,
    _LABEL_COUNT,
    _UNLEARNED_COUNT,
    _MIN_PENDING_INPUT_INDEX,
    _PENDING_COUNT,
    _SLOT_COUNT,
    _MAX_SLOT_COUNT,
)
_COUNTERS = np.dtype([(field, np.int64) for field in _FIELDS], align=True)
Counters = Annotated[Array, _COUNTERS, 1]


class PendingInputTable:
    """Maps each pending input to its slot, and counts the labels of each pattern."""

    def __init__(self, plan: Plan) -> None:
        # Half of the budget is for the slots' values. The other half is for the ring and the stack below, which have
        # two int32 elements, the size of one float, for each input.
        half_budget_bytes = budget.get_budget_bytes(plan, "pending_values") // 2
        float_capacity = half_budget_bytes // _BYTES_PER_FLOAT
        ring_size = min(plan.horizon, float_capacity) + 1
        self._counters = np.zeros(1, _COUNTERS)
        self._counters[_MAX_SLOT_COUNT] = max(min(float_capacity // max(len(plan.values), 1), ring_size), 1)
        self._slot_ring = allocation.allocate_lazy_zeros(ring_size, np.int32)
        """Element t % ring_size is 1 + the slot index of input t, or 0 if that input is not pending."""
        self._free_slots = allocation.allocate_lazy_zeros(ring_size, np.int32)
        """A stack of the slot indices that have been released."""
        self._pattern_counts = np.zeros(len(plan.patterns))
        self.label_count = 0

    @property
    def input_count(self) -> int:
        return int(self._counters[_INPUT_COUNT][0])

    def add_pattern(self) -> None:
        self._pattern_counts = np.append(self._pattern_counts, 0.0)

    def register_rows(self, flags: Array, labels: Array, t: Array, max_label_count: int) -> RowMetadata:
        """Register a prefix of the rows, and return its metadata.

        The prefix ends before a row whose label is a new pattern, or when `label_count` reaches `max_label_count`.
        """
        accepted_flags = np.empty(len(flags), np.uint8)
        slot_indices = np.empty(len(flags), np.int32)
        frequencies = np.empty((len(flags), len(self._pattern_counts)))
        initial_label_count = self.label_count
        row_count, self.label_count, slot_count = _register_rows(
            flags,
            labels,
            t,
            max_label_count,
            self._counters,
            self._slot_ring,
            self._free_slots,
            self._pattern_counts,
            accepted_flags,
            slot_indices,
            frequencies,
        )
        if row_count < len(flags):
            accepted_flags = accepted_flags[:row_count]
            labels = labels[:row_count]
            slot_indices = slot_indices[:row_count]
            frequencies = frequencies[:row_count]
        return RowMetadata(accepted_flags, labels, slot_indices, frequencies, initial_label_count, slot_count)

    def get_usage(self) -> dict[str, int]:
        counters = self._counters[0]
        return {"waiting": int(counters[_PENDING_COUNT]), "unlearned": int(counters[_UNLEARNED_COUNT])}

    def export_state(self) -> StateItems:
        yield "admission/counters", self._counters.view(np.int64)
        yield "admission/counts", self._pattern_counts
        ring_indices, free_slot_count = self._get_ring_indices_and_free_slot_count()
        yield "admission/seats", np.append(self._slot_ring[ring_indices], self._free_slots[:free_slot_count])

    def restore_state(self, state: State) -> None:
        max_slot_count = self._counters[_MAX_SLOT_COUNT].copy()  # It depends on the current plan.
        self._counters = state["admission/counters"].copy().view(_COUNTERS)
        self._counters[_MAX_SLOT_COUNT] = max_slot_count
        self._pattern_counts = state["admission/counts"].copy()
        self.label_count = int(self._counters[_LABEL_COUNT][0])
        ring_indices, free_slot_count = self._get_ring_indices_and_free_slot_count()
        ring_entries, free_slots = np.split(state["admission/seats"], [len(ring_indices)])
        self._slot_ring[ring_indices] = ring_entries
        self._free_slots[:free_slot_count] = free_slots

    def _get_ring_indices_and_free_slot_count(self) -> tuple[Array, int]:
        """Return the ring indices of the inputs that can be pending, oldest first, and the number of free slots."""
        counters = self._counters[0]
        first_t = counters[_MIN_PENDING_INPUT_INDEX] if counters[_PENDING_COUNT] else counters[_INPUT_COUNT]
        ring_indices = np.arange(first_t, counters[_INPUT_COUNT]) % len(self._slot_ring)
        return ring_indices, counters[_SLOT_COUNT] - counters[_PENDING_COUNT]


@inline
def _acquire_slot(counters: Any, slot_ring: Indices, free_slots: Indices) -> Any:
    """Assign a free slot, or else a new one, to the next input, and return the slot's index."""
    free_slot_count = counters[_SLOT_COUNT] - counters[_PENDING_COUNT]
    if free_slot_count:
        slot = np.int64(free_slots[free_slot_count - 1])
    else:
        slot = counters[_SLOT_COUNT]
        counters[_SLOT_COUNT] += 1
    counters[_PENDING_COUNT] += 1
    slot_ring[counters[_INPUT_COUNT] % len(slot_ring)] = slot + 1
    return slot


@inline
def _release_slot(t: int, counters: Any, slot_ring: Indices, free_slots: Indices) -> Any:
    """Free the slot of input `t` and return its index, or return -1 if that input is not pending."""
    slot = slot_ring[t % len(slot_ring)] - 1
    if slot >= 0:
        slot_ring[t % len(slot_ring)] = 0
        free_slots[counters[_SLOT_COUNT] - counters[_PENDING_COUNT]] = slot
        counters[_PENDING_COUNT] -= 1
    return slot


@inline
def _expire_inputs(counters: Any, slot_ring: Indices, free_slots: Indices) -> None:
    """Release the oldest inputs until a slot and a ring element are available for the next input."""
    while counters[_PENDING_COUNT] and (
        counters[_PENDING_COUNT] >= counters[_MAX_SLOT_COUNT]
        or counters[_INPUT_COUNT] - counters[_MIN_PENDING_INPUT_INDEX] >= len(slot_ring)
    ):
        _release_slot(counters[_MIN_PENDING_INPUT_INDEX], counters, slot_ring, free_slots)
        counters[_MIN_PENDING_INPUT_INDEX] += 1
    if not counters[_PENDING_COUNT]:
        counters[_MIN_PENDING_INPUT_INDEX] = counters[_INPUT_COUNT]


@inline
def _round_up_slot_count(counters: Any) -> Any:
    """Round the slot count up to a power of two, within its limit, so that arrays indexed by slot grow by doubling."""
    if not counters[_SLOT_COUNT]:
        return 0
    capacity = 1
    while capacity < counters[_SLOT_COUNT]:
        capacity *= 2
    return max(min(capacity, counters[_MAX_SLOT_COUNT]), counters[_SLOT_COUNT])


@kernel
def _register_rows(
    flags: Bytes,
    labels: Indices,
    t: Integers,
    max_label_count: int,
    counters_array: Out[Counters],
    slot_ring: Out[Indices],
    free_slots: Out[Indices],
    pattern_counts: Out[Floats],
    accepted_flags: Out[Bytes],
    slot_indices: Out[Indices],
    frequencies: Out[Matrix],
) -> tuple[int, int, int]:
    """Fill `accepted_flags`, `slot_indices` and `frequencies` for a prefix of the rows.

    Return the prefix length, the label count and the slot count.

    With m patterns, and n_i of the N earlier labels for pattern i, frequencies[row, i] = (n_i + 1 / m) / (N + 1).
    `accepted_flags` equals `flags`, except that it is 0 for a late label whose input is not pending.
    """
    counters = counters_array[0]
    pattern_count = len(pattern_counts)
    pseudocount = 1.0 / pattern_count
    row = 0
    while row < len(flags) and counters[_LABEL_COUNT] < max_label_count:
        if flags[row] & LEARNS and labels[row] >= pattern_count:
            break
        accepted_flags[row] = flags[row]
        slot_indices[row] = -1
        scale = 1.0 / (counters[_LABEL_COUNT] + 1)
        for i in range(pattern_count):
            frequencies[row, i] = (pattern_counts[i] + pseudocount) * scale
        if flags[row] & ADVANCES_HISTORY:
            _expire_inputs(counters, slot_ring, free_slots)
            if flags[row] & AWAITS_LABEL:
                slot_indices[row] = _acquire_slot(counters, slot_ring, free_slots)
            counters[_INPUT_COUNT] += 1
        elif flags[row] == LATE_LABEL:
            if t[row] >= counters[_MIN_PENDING_INPUT_INDEX]:
                slot_indices[row] = _release_slot(t[row], counters, slot_ring, free_slots)
            if slot_indices[row] < 0:
                accepted_flags[row] = 0
                counters[_UNLEARNED_COUNT] += 1
        if accepted_flags[row] & LEARNS:
            pattern_counts[labels[row]] += 1
            counters[_LABEL_COUNT] += 1
        row += 1
    return row, counters[_LABEL_COUNT], _round_up_slot_count(counters)
