"""The `sparse` kind: a sparse column's keys are hashed into buckets, and a bucket's code is a key with its level."""

from typing import Literal

from postprob.model.characteristics.base import CountedKind
from postprob.model.fields import SmallCount
from postprob.model.planning_context import Part, PlanningContext, create_exact_part

DEFAULT_BUCKET_COUNT = 512


class Sparse(CountedKind):
    example = [{"kind": "sparse", "column": "bag", "buckets": 8}]
    column_kind = "sparse"
    provides_tree_features = False

    kind: Literal["sparse"]
    column: str
    buckets: SmallCount = DEFAULT_BUCKET_COUNT

    def get_default_name(self) -> str:
        return f"keys of {self.column}"

    def list_dependencies(self) -> list[str]:
        return [self.column]

    def plan_parts(self, context: PlanningContext) -> list[Part]:
        context.check_column_kind(self.column, "sparse")
        value_indices = context.values.add_extracted("sparse", [self.column], [self.column] * self.buckets, "key")
        return [create_exact_part(index, suffix=f" {bucket}") for bucket, index in enumerate(value_indices, 1)]
