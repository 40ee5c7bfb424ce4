"""The `joint` kind: the code is the combination of the codes of several columns or characteristics."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Literal

from postprob.model.characteristics.base import CountedKind
from postprob.model.fields import SmallCount
from postprob.model.planning_context import Part, PlanningContext, join_parts
from postprob.schema.columns import Column


class Joint(CountedKind):
    example = [{"kind": "joint", "of": ["colour", "length"], "levels": 3, "shifted": True}]
    accepts_characteristics = True

    kind: Literal["joint"]
    of: list[str]
    levels: SmallCount | None = None
    """Replaces the level count of every number that is binned by rank."""
    shifted: bool = False
    """Whether those bins start at a random offset, which adds one bin."""

    def get_default_name(self) -> str:
        if len(self.of) == 1:  # The dependency already has the bare name.
            return super().get_default_name()
        return " & ".join(self.of) or "nothing"

    def list_dependencies(self) -> list[str]:
        return list(self.of)

    def get_implied_columns(self, column_names: Sequence[str]) -> dict[str, Column]:
        """Read the columns as categories if `known` names their values, and not their levels."""
        return dict.fromkeys(column_names, Column("category")) if self.known and not self.levels else {}

    def plan_parts(self, context: PlanningContext) -> list[Part]:
        joined = join_parts(part for name in self.of for part in context.resolve_parts(name))
        rng = context.create_rng(self.get_name())
        terms = list(joined.terms)
        varieties = list(joined.varieties)
        for index, term in enumerate(joined.terms):
            if term.levels:
                level_count = self.levels or int(term.levels)
                terms[index] = replace(term, levels=level_count, offset=rng.random() if self.shifted else 0.0)
                varieties[index] = level_count + 1 if self.shifted else level_count
        return [Part(tuple(terms), tuple(varieties))]
