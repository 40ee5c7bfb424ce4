"""The `words` kind: a text's words are hashed into buckets, and each bucket's code is its longest word."""

from typing import Literal

from postprob.model.characteristics.base import CountedKind
from postprob.model.fields import SmallCount
from postprob.model.planning_context import Part, PlanningContext, create_exact_part


class Words(CountedKind):
    example = [{"kind": "words", "column": "note", "buckets": 8}]
    column_kind = "text"
    provides_tree_features = False

    kind: Literal["words"]
    column: str
    buckets: SmallCount = 128

    def list_dependencies(self) -> list[str]:
        return [self.column]

    def plan_parts(self, context: PlanningContext) -> list[Part]:
        context.check_column_kind(self.column, "text")
        value_indices = context.values.add_extracted("words", [self.column], [self.column] * self.buckets, "word")
        return [create_exact_part(index, suffix=f" {bucket}") for bucket, index in enumerate(value_indices, 1)]
