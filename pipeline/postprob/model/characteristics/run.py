"""The `run` kind: the code is the bin of the number of consecutive equal values, or of consecutive equal labels."""

from typing import Literal

from postprob.model.characteristics.base import Edges
from postprob.model.characteristics.history import HistoryKind
from postprob.model.planning_context import Part, PlanningContext
from postprob_actors.plan import LABEL, Value


class Run(HistoryKind):
    example = [{"kind": "run", "of": "colour", "key": "customer"}]

    kind: Literal["run"]
    of: str | None = None
    key: str | None = None
    edges: Edges = [1, 2, 3, 4, 6, 8, 12, 16, 32, 64]

    def get_default_name(self) -> str:
        return self._format_default_name()

    def plan_parts(self, context: PlanningContext) -> list[Part]:
        key_index = self._resolve_key(context)
        source_index = LABEL if self.of is None else context.resolve_single_value(self.of)
        value_index = context.values.add_tracked(Value(self.get_name(), "number", "run", source_index, key=key_index))
        return [context.create_binned_part(value_index, self.bins)]
