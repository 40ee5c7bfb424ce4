"""The `number` kind: the code is the bin of the column's value."""

from typing import Literal

from postprob.model.characteristics.base import BinnedKind
from postprob.model.planning_context import Part, PlanningContext


class Number(BinnedKind):
    example = [{"kind": "number", "column": "length"}]
    column_kind = "number"

    kind: Literal["number"]
    column: str

    def get_default_name(self) -> str:
        return self.column

    def list_dependencies(self) -> list[str]:
        return [self.column]

    def plan_parts(self, context: PlanningContext) -> list[Part]:
        value_index = context.add_column_value(self.column, "number")
        return [context.create_binned_part(value_index, self.bins)]
