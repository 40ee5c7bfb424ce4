"""The arithmetic version: every constant and planning rule behind a run's decisions, behind one interface."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal, NamedTuple, Protocol

import pyarrow as pa

from postprob.model import explanation, input_texts, loading
from postprob.model.configuration import ModelConfiguration
from postprob.model.explanation import EvidenceBreakdown, Inspection, TextLookup
from postprob.model.schema import Model
from postprob_actors.decider.decider import Decider
from postprob_actors.extractor.extractor import Extractor
from postprob_actors.extractor.tracker import Tracker
from postprob_actors.plan import Plan
from postprob_actors.shard import Shard
from postprob_primitives.jit import Array

Role = Literal["extractor", "tracker", "shard", "decider"]
Actor = Extractor | Tracker | Shard | Decider


class ActorAddress(NamedTuple):
    role: Role
    replica_index: int
    """Distinguishes the actors that have the same role, from 0."""


class Arithmetic(Protocol):
    """A change to any bit of any posterior needs a new implementation, with a new `version`."""

    @property
    def version(self) -> int:
        """The number that a run's header records."""

    def parse_model(self, tables: Mapping[str, Any]) -> Model:
        """Validate the tables of a model file or of a header, and fill in the defaults."""

    def build_plan(self, configuration: ModelConfiguration) -> Plan:
        """Compile the model, with its declared columns and current decision rule, into the actors' configuration.

        `configuration.model` must be a result of this version's `parse_model`.
        """

    def create_actors(self, plan: Plan, addresses: Sequence[ActorAddress], shard_count: int) -> list[Actor]:
        """Create an untrained actor for each address."""

    def index_input_texts(self, configuration: ModelConfiguration, cells: Mapping[str, Any]) -> dict[float, str]:
        """Return each category, word and sparse entry of one input's `cells`, by the hash that the actors use."""

    def hash_categories(self, configuration: ModelConfiguration, categories: pa.Array) -> Array:
        """Return the hash that the actors use for each string of `categories`."""

    def explain_decision(
        self,
        configuration: ModelConfiguration,
        patterns: tuple[str, ...],
        inspection: Inspection,
        posterior: Array,
        find_text: TextLookup,
    ) -> EvidenceBreakdown:
        """Split the `posterior` of the one inspected input into a share for each characteristic."""


class _SharedArithmetic:
    """The parts that both versions have in common. The actors receive every difference through the plan."""

    def create_actors(self, plan: Plan, addresses: Sequence[ActorAddress], shard_count: int) -> list[Actor]:
        return [_create_actor(plan, address, shard_count) for address in addresses]

    def index_input_texts(self, configuration: ModelConfiguration, cells: Mapping[str, Any]) -> dict[float, str]:
        return input_texts.index_input_texts(configuration, cells)

    def hash_categories(self, configuration: ModelConfiguration, categories: pa.Array) -> Array:
        return configuration.model.text_functions.hash_categories(categories, configuration.model.seed)

    def explain_decision(
        self,
        configuration: ModelConfiguration,
        patterns: tuple[str, ...],
        inspection: Inspection,
        posterior: Array,
        find_text: TextLookup,
    ) -> EvidenceBreakdown:
        return explanation.explain_decision(configuration, patterns, inspection, posterior, find_text)


@dataclass(frozen=True)
class Arithmetic2(_SharedArithmetic):
    """The arithmetic of every new run."""

    version = 2

    def parse_model(self, tables: Mapping[str, Any]) -> Model:
        return loading.parse_model(tables)

    def build_plan(self, configuration: ModelConfiguration) -> Plan:
        return configuration.build_plan()


@dataclass(frozen=True)
class Arithmetic1(_SharedArithmetic):
    """The arithmetic of release 0.1.0, for its stored runs only. It imports the package `arithmetic1` on first use."""

    version = 1
    compensated_sum: bool = False
    """Whether the weights of a plug-in combiner are summed as Python 3.12 and later do."""

    def parse_model(self, tables: Mapping[str, Any]) -> Model:
        from postprob.model.arithmetic1.schema import Model1

        return loading.parse_model(tables, Model1)

    def build_plan(self, configuration: ModelConfiguration) -> Plan:
        from postprob.model.arithmetic1.summation import sum_left_to_right, sum_with_compensation

        plan = configuration.build_plan()
        sum_weights = sum_with_compensation if self.compensated_sum else sum_left_to_right
        return replace(plan, combiner=replace(plan.combiner, sum_weights=sum_weights), max_plugin_magnitude=math.inf)


def _create_actor(plan: Plan, address: ActorAddress, shard_count: int) -> Actor:
    match address.role:
        case "extractor":
            return Extractor(plan)
        case "tracker":
            return Tracker(plan)
        case "shard":
            return Shard(plan, address.replica_index, shard_count)
        case "decider":
            return Decider(plan)


CURRENT_ARITHMETIC: Arithmetic = Arithmetic2()
"""Used for every new run."""
ARITHMETICS: dict[int, Arithmetic] = {
    arithmetic.version: arithmetic for arithmetic in (Arithmetic1(), CURRENT_ARITHMETIC)
}
