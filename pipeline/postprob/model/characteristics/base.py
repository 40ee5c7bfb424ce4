"""The base classes of the kinds of characteristic.

An instance is one validated `[[characteristic]]` table. Its class holds all that is specific to the kind: the keys and
their validation, the default name, the dependencies, the planning, and the description in explanations.

To add a kind, create a module in this package, such as a copy of `time.py`. Its class:

- derives from `CountedKind` if its codes are counted against the patterns, from `BinnedKind` if it also puts numbers
  into bins, from `HistoryKind` (`history.py`) if it also depends on earlier inputs, and otherwise from
  `Characteristic`;
- declares `kind: Literal["its name"]`, which registers it, and a field for each of its other keys;
- sets `example`, and implements `list_dependencies` and `plan_parts` (`plan_characteristics` for a `Characteristic`);
- sets `accepts_characteristics` if a dependency may name an earlier characteristic, as well as a column;
- overrides `get_default_name` if two of its tables can read the same columns. Names must be unique, so the default name
  must include the keys that distinguish such tables;
- overrides `describe_input` if its values and their bins do not explain its code. A `Characteristic` always must.

A run's header stores every field in the order of declaration, so the fields of a released kind cannot change.
"""

import math
from abc import abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from itertools import pairwise
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Self, get_args

from pydantic import field_validator

from postprob.model.fields import MemoryLength, PseudoCount, SmallCount, StrictModel
from postprob.model.knowledge import CellValue, KnownValue, build_prior_knowledge
from postprob.model.limits import limit_length
from postprob.model.planning_context import DEFAULT_LEVEL_COUNT, Bins, Part, PlanningContext
from postprob.model.value_descriptions import Description, ExplanationContext
from postprob.schema.columns import Column, ColumnKind
from postprob.schema.errors import ModelError
from postprob_actors import budget
from postprob_actors.plan import Characteristic as PlannedCharacteristic
from postprob_actors.plan import CountedCharacteristic

KINDS: dict[str, type["Characteristic"]] = {}
"""The class of each built-in kind."""

Edges = Annotated[list[float], limit_length(4096)]

_MAX_VARIETY = 1 << 40
# Estimates of the fixed memory of a counted characteristic, in the planner and in the actors together.
_BYTES_PER_PARTITION = 256
_BYTES_PER_TERM = 256
_BYTES_PER_EDGE = 16
_BYTES_PER_KNOWN_VALUE = 256
_BYTES_PER_PATTERN = 64
"""For the evidence of the smallest batch, and for each known value's table."""


class Characteristic(StrictModel):
    """The interface through which the schema, the planner and explanations use every kind."""

    example: ClassVar[Sequence[Mapping[str, Any]]] = ()
    """A table of this kind, after the tables that it depends on. The tests pass it to `check_characteristic`.

    It may read the categories `colour` and `customer`, the numbers `length` and `width`, the time `when`, the text
    `note`, the sparse column `bag`, the 16-element array `picture`, and the variable-length array `sound`.
    """
    column_kind: ClassVar[ColumnKind | None] = None
    """The kind that it implies for its columns, if it implies one."""
    accepts_characteristics: ClassVar[bool] = False
    """Whether a dependency may be an earlier characteristic, as well as a column."""
    can_be_dependency: ClassVar[bool] = False
    """Whether later characteristics may depend on it."""
    provides_tree_features: ClassVar[bool] = True
    """Whether trees can test the values that it reads."""
    uses_tree_features: ClassVar[bool] = False

    name: str = ""
    if TYPE_CHECKING:  # Each subclass declares this field itself, which fixes its position among the stored keys.
        kind: str

    @classmethod
    def __pydantic_init_subclass__(cls, **kwargs: Any) -> None:
        """Register a subclass in `KINDS` if its `kind` field is a `Literal`."""
        super().__pydantic_init_subclass__(**kwargs)
        kind_field = cls.model_fields.get("kind")
        for kind in get_args(kind_field.annotation) if kind_field else ():
            if kind in KINDS:
                raise TypeError(f'{cls.__name__} and {KINDS[kind].__name__} both declare the kind "{kind}"')
            KINDS[kind] = cls

    @property
    def gives_evidence(self) -> bool:
        return True

    def get_name(self) -> str:
        return self.name or self.get_default_name()

    def get_default_name(self) -> str:
        dependencies = self.list_dependencies()
        if 1 <= len(dependencies) <= 3:
            return f"{self.kind} of {', '.join(dependencies)}"
        return self.kind

    @abstractmethod
    def list_dependencies(self) -> list[str]:
        """Return the names of the columns and characteristics that it reads directly."""

    def list_pattern_tables(self) -> Iterator[Mapping[str, Any]]:
        """Yield each of its tables that must have an entry for every pattern."""
        yield from ()

    def get_plugin_versions(self) -> dict[str, str]:
        """Return the version of each plug-in that it uses, by kind. Raise `ModelError` if one is not registered."""
        return {}

    def get_implied_columns(self, column_names: Sequence[str]) -> dict[str, Column]:
        """Return the declarations that it implies for `column_names`, those of its dependencies that are columns."""
        return dict.fromkeys(column_names, Column(self.column_kind)) if self.column_kind else {}

    def validate_in_model(self, characteristics: Sequence["Characteristic"], extends_preset: bool) -> None:
        """Raise `ModelError` if it cannot be used in a model file with these `characteristics`."""

    def copy_without_evidence(self) -> Self:
        """Return a copy that serves only as a dependency. A kind that cannot be a dependency is returned unchanged."""
        return self

    @abstractmethod
    def plan_characteristics(self, context: PlanningContext) -> Sequence[PlannedCharacteristic]:
        """Add the values that it needs to `context`, and return the characteristics that the actors run for it.

        This is called once, when all its columns are declared. The planner puts `characteristic "NAME"` before the
        message of any `ModelError`.
        """

    @abstractmethod
    def describe_input(self, index: int, context: ExplanationContext) -> Description:
        """Describe the explained input's value of `context.plan.characteristics[index]`, which this table planned."""


class CountedKind(Characteristic):
    """A kind whose codes are counted against the patterns."""

    can_be_dependency = True

    count: bool = True
    """If false, it gives no evidence and serves only as a dependency."""
    smoothing: PseudoCount | None = None
    memory: MemoryLength = 0
    family: str = ""
    partitions: SmallCount = 1
    known: list[KnownValue] = []

    @property
    def gives_evidence(self) -> bool:
        return self.count

    @abstractmethod
    def plan_parts(self, context: PlanningContext) -> list[Part]:
        """Add the values that it needs to `context`, and return a part for each code that it gives to an input."""

    def list_declared_values(self) -> Sequence[CellValue]:
        """Return the only values that `known` may name, or an empty sequence if it may name any."""
        return ()

    def list_pattern_tables(self) -> Iterator[Mapping[str, Any]]:
        for entry in self.known:
            yield entry.pattern_table

    def copy_without_evidence(self) -> Self:
        return self.model_copy(update={"count": False})

    def plan_characteristics(self, context: PlanningContext) -> Sequence[PlannedCharacteristic]:
        parts = self.plan_parts(context)
        context.register_parts(self.get_name(), parts)
        self._reserve_memory(parts, context)
        return [self._build_planned_characteristic(part, context) for part in parts] if self.count else []

    def describe_input(self, index: int, context: ExplanationContext) -> Description:
        planned = context.plan.characteristics[index]
        assert isinstance(planned, CountedCharacteristic)
        return Description(planned.name, " and ".join(map(context.describe_term, planned.terms)) or "any input")

    def _reserve_memory(self, parts: Sequence[Part], context: PlanningContext) -> None:
        terms = [term for part in parts for term in part.terms]
        context.reserve_bytes(_BYTES_PER_TERM * len(terms), "the number of its buckets, cells or joined values")
        if not self.count:
            return
        context.reserve_bytes(_BYTES_PER_EDGE * sum(len(term.edges) for term in terms), "edges")
        known_value_bytes = _BYTES_PER_KNOWN_VALUE + _BYTES_PER_PATTERN * len(context.patterns)
        context.reserve_bytes(known_value_bytes * len(self.known) * len(parts), "known")
        reserve_count_tables(context, len(parts), self.partitions, "partitions, the number of its buckets or cells")

    def _build_planned_characteristic(self, part: Part, context: PlanningContext) -> CountedCharacteristic:
        varieties = [variety for variety in part.varieties if variety]
        return CountedCharacteristic(
            self.get_name() + part.suffix,
            part.terms,
            variety=min(math.prod(varieties), _MAX_VARIETY) if len(varieties) == len(part.terms) else None,
            smoothing=self.smoothing or context.default_smoothing,
            memory=self.memory,
            partitions=self.partitions,
            known=build_prior_knowledge(self.known, self.list_declared_values(), part.terms, context),
            family=self._get_family(part),
        )

    def _get_family(self, part: Part) -> str:
        if part.suffix:
            return self.get_name()
        if self.family:
            return self.family
        if self.memory:
            return "recent"
        return "joints" if len(part.terms) > 1 else "columns"


def reserve_count_tables(context: PlanningContext, characteristic_count: int, partitions: int, keys: str) -> None:
    """Account for the smallest tables of `characteristic_count` counted characteristics, each with `partitions`."""
    if context.fixed_memory:
        context.fixed_memory.reserve_partitions(characteristic_count * partitions)
    pattern_count = len(context.patterns)
    partition_bytes = _BYTES_PER_PARTITION + budget.compute_min_partition_bytes(pattern_count)
    characteristic_bytes = partitions * partition_bytes + _BYTES_PER_PATTERN * pattern_count
    context.reserve_bytes(characteristic_count * characteristic_bytes, f"{keys} or the patterns")


class BinnedKind(CountedKind):
    """A counted kind that bins numbers at `edges` or, without edges, into `levels` by rank among earlier values."""

    edges: Edges = []
    levels: SmallCount = DEFAULT_LEVEL_COUNT

    @field_validator("edges")
    @classmethod
    def _check_edges_increase(cls, edges: list[float]) -> list[float]:
        if any(lower >= upper for lower, upper in pairwise(edges)):
            raise ModelError("are not strictly increasing", "List each edge once, from the lowest to the highest.")
        return edges

    @property
    def bins(self) -> Bins:
        return Bins(tuple(self.edges), self.levels)
