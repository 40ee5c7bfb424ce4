"""Divide a model's memory limit among its components. Every budget depends only on the plan and the pattern count."""

from typing import Literal

import numpy as np

from postprob_actors.plan import CountedCharacteristic, GaussianCharacteristic, Plan

Component = Literal[
    "counts", "trees", "gaussians", "window", "history", "weights", "pending_values", "pending_evidence"
]

_MEMORY_FRACTIONS: dict[Component, float] = {
    "counts": 3 / 8,
    "trees": 1 / 8,
    "gaussians": 1 / 8,
    "window": 1 / 8,
    "history": 1 / 16,
    "weights": 1 / 16,
    "pending_values": 1 / 16,
    "pending_evidence": 1 / 16,
}
_MIN_SLOT_COUNT = 4
_PARTITION_LIMIT_BYTES = 32 << 20
"""A partition takes at most this, or 1/16 of the budget for counts if that is larger."""
_UNBOUNDED_SLOT_COUNT = 1 << 62


def get_budget_bytes(plan: Plan, component: Component) -> int:
    return compute_component_bytes(plan.memory, component)


def compute_pattern_capacity(pattern_count: int) -> int:
    """Round `pattern_count` up, so that a new pattern seldom forces the tables to be reallocated."""
    granularity = 1 << max(pattern_count.bit_length() - 2, 1)
    return max((pattern_count + granularity - 1) // granularity * granularity, 2)


def compute_slot_limits(plan: Plan, slot_bytes: int) -> dict[int, int]:
    """Return the maximum slot count of one partition of each counted characteristic, by characteristic index.

    A characteristic with few possible codes gets only the slots that it can use. The others share the rest evenly.
    """
    counted = {
        j: characteristic
        for j, characteristic in enumerate(plan.characteristics)
        if isinstance(characteristic, CountedCharacteristic)
    }
    budget_bytes = get_budget_bytes(plan, "counts")
    max_slot_count = max(_PARTITION_LIMIT_BYTES, budget_bytes // 16) // slot_bytes
    demands = {j: min(_estimate_slot_demand(characteristic), max_slot_count) for j, characteristic in counted.items()}
    remaining_slot_count = budget_bytes // slot_bytes
    remaining_partition_count = sum(characteristic.partitions for characteristic in counted.values())
    limits = {}
    for j in sorted(demands, key=demands.__getitem__):
        limits[j] = max(min(demands[j], remaining_slot_count // remaining_partition_count), _MIN_SLOT_COUNT)
        remaining_slot_count -= limits[j] * counted[j].partitions
        remaining_partition_count -= counted[j].partitions
    return limits


def compute_min_partition_bytes(pattern_count: int) -> int:
    """Return the size of the slots that a partition keeps however small the budget is."""
    return _MIN_SLOT_COUNT * 8 * (2 + compute_pattern_capacity(pattern_count))


def compute_component_bytes(memory: int, component: Component) -> int:
    return int(memory * _MEMORY_FRACTIONS[component])


def _estimate_slot_demand(characteristic: CountedCharacteristic) -> int:
    """Return four slots for each code that the characteristic can produce."""
    if characteristic.tree:
        return 4 * characteristic.tree.max_leaves
    if characteristic.variety:
        # Each term can also be missing, which at most doubles the number of codes.
        return 4 * characteristic.variety << min(len(characteristic.terms), 16)
    return _UNBOUNDED_SLOT_COUNT


def select_gaussians_within_budget(plan: Plan, pattern_capacity: int) -> set[int]:
    """Return the indices of the Gaussian characteristics that fit in their budget, smallest first. The rest abstain."""
    sizes = {
        j: estimate_gaussian_bytes(characteristic, pattern_capacity)
        for j, characteristic in enumerate(plan.characteristics)
        if isinstance(characteristic, GaussianCharacteristic)
    }
    indices_by_size = sorted(sizes, key=sizes.__getitem__)
    cumulative_sizes = np.cumsum([sizes[j] for j in indices_by_size])
    budget_bytes = get_budget_bytes(plan, "gaussians")
    return {j for j, total in zip(indices_by_size, cumulative_sizes, strict=True) if total <= budget_bytes}


def estimate_gaussian_bytes(gaussian: GaussianCharacteristic, pattern_capacity: int) -> int:
    matrix_count, matrix_width = gaussian.get_covariance_shape(pattern_capacity)
    return 8 * gaussian.dimensions * (3 * pattern_capacity + (2 * matrix_count + 1) * matrix_width + 8)
