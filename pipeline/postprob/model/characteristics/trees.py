"""The `trees` kind: randomized decision trees over the other characteristics' values. A tree's code is its leaf."""

import math
from collections import defaultdict
from collections.abc import Sequence
from typing import Annotated, Any, Literal, Self

from pydantic import Field, ValidationInfo, model_validator

from postprob.model.characteristics.base import Characteristic, reserve_count_tables
from postprob.model.fields import MemoryLength, PseudoCount, SmallCount
from postprob.model.limits import ENFORCE_LIMITS
from postprob.model.planning_context import PlanningContext
from postprob.model.value_descriptions import Condition, Description, ExplanationContext
from postprob.schema.errors import ModelError
from postprob_actors.plan import CountedCharacteristic, TreeSettings

_BYTES_PER_TREE = 4096
"""The nodes of each tree start on their own memory page."""


class Trees(Characteristic):
    example = [{"kind": "number", "column": "length"}, {"kind": "category", "column": "colour"}, {"kind": "trees"}]
    provides_tree_features = False
    uses_tree_features = True

    kind: Literal["trees"]
    copies: SmallCount = 16
    leaves: Annotated[int, Field(ge=2, le=1 << 16)] = 4096
    least: Annotated[int, Field(ge=2)] = 2
    """The minimum number of inputs in a node that is split."""
    window: Annotated[int, Field(ge=2, le=1 << 22)] = 16384
    lifetime: Annotated[int, Field(ge=1, le=1 << 40)] = 32768
    oblique: bool = False
    tries: SmallCount = 8
    """The number of candidate splits at a node."""
    smoothing: PseudoCount | None = None
    memory: MemoryLength = 0

    @model_validator(mode="after")
    def _check_root_can_split(self, info: ValidationInfo) -> Self:
        if info.context == ENFORCE_LIMITS and self.least > self.window:
            problem = f"has least = {self.least!r:.60}, which exceeds window = {self.window}, so no node can be split"
            raise ModelError(problem, "Reduce least, or raise window.")
        return self

    def list_dependencies(self) -> list[str]:
        return []

    def validate_in_model(self, characteristics: Sequence[Characteristic], extends_preset: bool) -> None:
        if not extends_preset and not any(other.can_be_dependency for other in characteristics):
            remedy = "Add a characteristic for each column that they may test. It may have count = false."
            raise ModelError("trees test the values of other characteristics, and there are none", remedy)

    def plan_characteristics(self, context: PlanningContext) -> list[CountedCharacteristic]:
        if not context.has_tree_feature_source:
            remedy = "Trees test the values that other characteristics read. Add some; they may have count = false."
            raise ModelError("has no values to test", remedy)
        context.reserve_bytes(_BYTES_PER_TREE * self.copies, "copies")
        reserve_count_tables(context, self.copies, 1, "copies")
        settings = TreeSettings(
            max_leaves=self.leaves,
            min_split_size=self.least,
            window=self.window,
            lifetime=self.lifetime,
            oblique=self.oblique,
            candidate_count=self.tries,
        )
        name = self.get_name()
        smoothing = self.smoothing or context.default_smoothing
        return [
            CountedCharacteristic(
                f"{name} {index + 1}", tree=settings, smoothing=smoothing, memory=self.memory, family=name
            )
            for index in range(self.copies)
        ]

    def describe_input(self, index: int, context: ExplanationContext) -> Description:
        """Describe the path from the root to the input's leaf, with all the splits on one value merged."""
        name = context.plan.characteristics[index].name
        grown_at_label, nodes, outcomes = context.tree_paths[index]
        conditions: defaultdict[str, Condition] = defaultdict(Condition)
        for node, passed in zip(nodes, outcomes.tolist(), strict=True):
            _add_split(conditions, node, passed, context)
        path = " and ".join(condition.describe_subject(subject) for subject, condition in conditions.items())
        if grown_at_label:
            return Description(f"{name}, grown at label {grown_at_label:,}", path or "any input")
        return Description(name, path or "not grown yet")


def _add_split(conditions: defaultdict[str, Condition], node: Any, passed: bool, context: ExplanationContext) -> None:
    """Add to `conditions` the outcome of the test in `node`, which is low <= sum(weight * value) <= high."""
    value_indices = [context.plan.tree_features[feature] for feature in node["feature"][: node["terms"]]]
    names = [context.plan.values[index].name for index in value_indices]
    weights = node["weight"][: len(names)].tolist()
    low, high = node["low"], node["high"]
    missing_names = [context.plan.values[index].name for index in value_indices if math.isnan(context.values[index])]
    if missing_names and not passed:
        conditions[missing_names[0]].predicate = "is missing"
    elif low == high and passed:
        conditions[names[0]].predicate = f"= {context.format_value(value_indices[0], low)}"
    elif low == high:
        conditions[names[0]].excluded_values.append(context.format_value(value_indices[0], low))
    elif low > -math.inf:  # The node tests whether the value is a finite number.
        conditions[names[0]].predicate = "" if passed else "is infinite"
    elif len(names) == 1:
        conditions[names[0]].add_bound(high / weights[0], above=passed != (weights[0] > 0))
    else:
        weighted_sum = " ".join(f"{weight:+.3g}·{name}" for weight, name in zip(weights, names, strict=True))
        conditions[weighted_sum.lstrip("+")].add_bound(high, above=not passed)
