"""The `category` kind: the code is the column's value."""

from collections.abc import Sequence
from typing import Annotated, Literal

from pydantic import Field

from postprob.model.characteristics.base import CountedKind
from postprob.model.knowledge import CellValue
from postprob.model.limits import limit_magnitude
from postprob.model.planning_context import Part, PlanningContext, create_exact_part


class Category(CountedKind):
    example = [{"kind": "category", "column": "colour"}]
    column_kind = "category"

    kind: Literal["category"]
    column: str
    values: (
        Annotated[int, Field(ge=1), limit_magnitude(1, 1 << 62)]
        | Annotated[list[CellValue], Field(min_length=1)]
        | None
    ) = None
    """The possible values, or their count. Either declares Richards' V."""

    def get_default_name(self) -> str:
        return self.column

    def list_dependencies(self) -> list[str]:
        return [self.column]

    def list_declared_values(self) -> Sequence[CellValue]:
        return self.values if isinstance(self.values, list) else ()

    def plan_parts(self, context: PlanningContext) -> list[Part]:
        value_index = context.add_column_value(self.column, "category", "number", "text")
        variety = len(self.values) if isinstance(self.values, list) else self.values
        return [create_exact_part(value_index, variety)]
