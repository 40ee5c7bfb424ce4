"""The `time` kind: the code is one calendar field of a timestamp."""

from typing import Literal

from postprob.model.characteristics.base import CountedKind
from postprob.model.planning_context import Part, PlanningContext, create_exact_part

_VARIETY_BY_FIELD = {"minute": 60, "hour": 24, "weekday": 7, "day": 31, "month": 12}


class Time(CountedKind):
    example = [{"kind": "time", "column": "when", "part": "hour"}]
    column_kind = "time"

    kind: Literal["time"]
    column: str
    part: Literal["minute", "hour", "weekday", "day", "month", "year", "date"]

    def get_default_name(self) -> str:
        return f"{self.part} of {self.column}"

    def list_dependencies(self) -> list[str]:
        return [self.column]

    def plan_parts(self, context: PlanningContext) -> list[Part]:
        context.check_column_kind(self.column, "time")
        [value_index] = context.values.add_extracted("time", [self.column], [self.get_name()], "number", part=self.part)
        return [create_exact_part(value_index, _VARIETY_BY_FIELD.get(self.part))]
