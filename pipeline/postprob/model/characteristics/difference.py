"""The `difference` kind: the code is the bin of a number minus its value `lag` inputs earlier."""

from typing import Literal

from postprob.model.characteristics.history import HistoryKind
from postprob.model.fields import SmallCount
from postprob.model.planning_context import Part, PlanningContext, join_parts
from postprob.schema.errors import ModelError


class Difference(HistoryKind):
    example = [{"kind": "difference", "of": "length", "key": "colour", "levels": 4}]

    kind: Literal["difference"]
    of: str
    lag: SmallCount = 1
    key: str | None = None

    def get_default_name(self) -> str:
        return self._format_default_name(self.lag)

    def plan_parts(self, context: PlanningContext) -> list[Part]:
        key_index = self._resolve_key(context)
        source_parts = context.resolve_parts(self.of, self.bins)
        return [self._plan_difference_part(context, part, key_index) for part in source_parts]

    def _plan_difference_part(self, context: PlanningContext, part: Part, key_index: int) -> Part:
        """Return `part` with each value replaced by its difference, which uses this table's bins."""
        difference_parts = []
        for term in part.terms:
            source_index = context.values.get_raw_index(term)
            source = context.values[source_index]
            if source.value_type != "number":
                raise ModelError(f'needs numbers, and "{source.name}" is not numeric', 'Use the kind "earlier".')
            value_index = context.add_difference(
                self._format_value_name(part, source), source_index, self.lag, key_index
            )
            difference_parts.append(context.create_binned_part(value_index, self.bins))
        return join_parts(difference_parts, part.suffix)
