"""Estimate a model's time per event from its plan alone, so that the estimate is the same on every machine.

The unit is about one nanosecond, as measured on long runs. Only the ratio of two estimates is meaningful.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass

from postprob.model.configuration import ModelConfiguration, create_columns_change
from postprob.model.schema import Model
from postprob.schema.columns import Column
from postprob_actors.plan import GaussianCharacteristic, Plan, TreeSettings

_TYPICAL_REGROWTH_INTERVAL = 16_384
"""In labels. Early in a run, a tree is regrown more often than its `lifetime` implies."""


@dataclass(frozen=True)
class CostEstimate:
    characteristic_count: int
    """Each tree, word bucket or image zone counts as one."""
    event_cost: float


def estimate_model_cost(model: Model, columns: Mapping[str, Column], pattern_count: int) -> CostEstimate:
    """Estimate the size and the time per event of `model` on a stream with `columns` and `pattern_count` patterns."""
    plan = ModelConfiguration(model, [create_columns_change(model, columns, None)]).build_plan()
    return CostEstimate(len(plan.characteristics), _estimate_event_cost(plan, pattern_count))


def _estimate_event_cost(plan: Plan, pattern_count: int) -> float:
    cost = 400.0 + 10 * pattern_count
    if plan.combiner.kind == "learned":
        family_count = len({characteristic.family for characteristic in plan.characteristics})
        cost += 30 * family_count**2
    cost += sum(110 if value.history_kind == "rank" else 20 for value in plan.values)
    for characteristic in plan.characteristics:
        cost += 20 + 1.6 * pattern_count
        if isinstance(characteristic, GaussianCharacteristic):
            cost += _estimate_gaussian_cost(characteristic, pattern_count)
        elif characteristic.tree:
            cost += _estimate_tree_cost(characteristic.tree, len(plan.tree_features), pattern_count)
        else:
            cost += 3 * len(characteristic.terms)
    return cost


def _estimate_tree_cost(tree: TreeSettings, feature_count: int, pattern_count: int) -> float:
    """Return the cost of one traversal plus the amortized cost of regrowing the tree."""
    depth = math.log2(min(tree.max_leaves, tree.window))
    oblique_factor = 1.4 if tree.oblique else 1
    node_cost = 12 + 0.7 * min(feature_count, 64) + min(pattern_count, 32)  # More features cause more cache misses.
    scored_row_count = min(tree.window * depth / 4, 150 * tree.max_leaves)
    regrowth_cost = 60_000 + 4 * scored_row_count * tree.candidate_count * oblique_factor
    return depth * oblique_factor * node_cost + regrowth_cost / min(tree.lifetime, _TYPICAL_REGROWTH_INTERVAL)


def _estimate_gaussian_cost(gaussian: GaussianCharacteristic, pattern_count: int) -> float:
    matrix_count, matrix_width = gaussian.get_covariance_shape(pattern_count)
    return pattern_count * (20 + gaussian.dimensions / 4) + 0.16 * matrix_count * matrix_width * gaussian.dimensions
