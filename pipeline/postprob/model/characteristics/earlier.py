"""The `earlier` kind: the code of an earlier input's value, or an earlier label."""

from dataclasses import replace
from typing import Literal

from postprob.model.characteristics.history import HistoryKind
from postprob.model.fields import SmallCount
from postprob.model.planning_context import Part, PlanningContext, create_exact_part, join_parts
from postprob_actors.plan import LABEL


class Earlier(HistoryKind):
    example = [{"kind": "earlier", "key": "customer", "lag": 2}]

    kind: Literal["earlier"]
    of: str | None = None
    lag: SmallCount = 1
    key: str | None = None

    def get_default_name(self) -> str:
        return self._format_default_name(self.lag)

    def plan_parts(self, context: PlanningContext) -> list[Part]:
        key_index = self._resolve_key(context)
        if self.of is None:
            return [create_exact_part(context.add_earlier_value(self.get_name(), LABEL, self.lag, key_index))]
        return [self._plan_lagged_part(context, part, key_index) for part in context.resolve_parts(self.of, self.bins)]

    def _plan_lagged_part(self, context: PlanningContext, part: Part, key_index: int) -> Part:
        """Return `part` with each value replaced by its earlier value, which is binned in the same way."""
        lagged_parts = []
        for term, variety in zip(part.terms, part.varieties, strict=True):
            source_index = context.values.get_raw_index(term)
            name = self._format_value_name(part, context.values[source_index])
            value_index = context.add_earlier_value(name, source_index, self.lag, key_index)
            if term.levels:
                value_index = context.values.add_rank(value_index)
            lagged_parts.append(Part((replace(term, value=value_index),), (variety,)))
        return join_parts(lagged_parts, part.suffix)
