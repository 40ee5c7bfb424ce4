"""The base class of the kinds that depend on earlier events: `earlier`, `difference` and `run`."""

from typing import TYPE_CHECKING

from postprob.model.characteristics.base import BinnedKind
from postprob.model.planning_context import Part, PlanningContext
from postprob_actors.plan import NO_KEY, Value


class HistoryKind(BinnedKind):
    """Tracks `of`, or the label if `of` is None. With a `key`, it keeps a separate history for each key value."""

    accepts_characteristics = True

    if TYPE_CHECKING:  # Each subclass declares these fields itself, which fixes their positions among the stored keys.
        of: str | None
        key: str | None

    def list_dependencies(self) -> list[str]:
        return [name for name in (self.of, self.key) if name is not None]

    def _format_default_name(self, lag: int = 1) -> str:
        name = f"{self.kind} {self.of or 'label'}"
        if lag > 1:
            name += f" {lag}"
        if self.key:
            name += f" by {self.key}"
        return name

    def _resolve_key(self, context: PlanningContext) -> int:
        return NO_KEY if self.key is None else context.resolve_single_value(self.key)

    def _format_value_name(self, part: Part, source: Value) -> str:
        """Return the name of the value that is derived from `source`, which is one of the values of `part`."""
        return self.get_name() + part.suffix if len(part.terms) == 1 else f"earlier {source.name}"
