"""Compile a model into a plan, incrementally. A characteristic is planned once all its columns are declared."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace

from postprob.model import references
from postprob.model.characteristics import Characteristic
from postprob.model.combiners import build_combiner
from postprob.model.limits import FixedMemoryBudget
from postprob.model.planning_context import PlanningContext
from postprob.model.probabilities import order_by_patterns
from postprob.model.schema import Model
from postprob.model.value_table import MAX_PLAN_SIZE, ValueTable
from postprob.schema.columns import Column
from postprob.schema.errors import ModelError
from postprob_actors.plan import Characteristic as PlannedCharacteristic
from postprob_actors.plan import Plan, Rule


class Planner:
    def __init__(self, model: Model) -> None:
        self._model = model
        self._columns_by_characteristic = references.resolve_required_columns(model)
        self.required_columns = tuple(
            dict.fromkeys(column for columns in self._columns_by_characteristic.values() for column in columns)
        )
        """The columns that the model file's characteristics read."""
        self._priors = _normalize_priors(model)
        references.check_column_roles(model, self.required_columns)

        self.columns: dict[str, Column] = {}
        """The columns that are declared so far."""
        self.source_tables: list[Characteristic] = []
        """For each characteristic of the plan, the table that planned it."""
        self._planned: list[PlannedCharacteristic] = []
        self._pending = {characteristic.get_name(): characteristic for characteristic in model.characteristic}
        self._values = ValueTable()
        self._file_context = PlanningContext(
            columns=self.columns,
            values=self._values,
            patterns=model.patterns,
            seed=model.seed,
            text_functions=model.text_functions,
            fixed_memory=FixedMemoryBudget(model.memory) if model.has_limits else None,
            default_smoothing=model.combiner.smoothing,
            has_tree_feature_source=model.uses_preset_characteristics
            or any(characteristic.provides_tree_features for characteristic in model.characteristic),
        )
        # The model file and the preset share their values, but each has its own namespace of characteristics.
        self._preset_context = replace(self._file_context, parts_by_name={}, fixed_memory=None)

    def get_implied_columns(self) -> dict[str, Column]:
        return references.infer_implied_columns(self._model, self.required_columns)

    def declare_columns(self, columns: Mapping[str, Column], preset_characteristics: Sequence[Characteristic]) -> None:
        """Add `columns`, then plan the model file's characteristics that they complete, and then the preset's."""
        self.columns |= columns
        for name, characteristic in list(self._pending.items()):
            if all(column in self.columns for column in self._columns_by_characteristic[name]):
                self._add_characteristic(characteristic, self._file_context)
                del self._pending[name]
        for characteristic in preset_characteristics:
            self._add_characteristic(characteristic, self._preset_context)

    def build_plan(self, rule: Rule) -> Plan:
        model = self._model
        uses_tree_features = any(table.uses_tree_features for table in self.source_tables)
        return Plan(
            values=tuple(self._values),
            extractions=tuple(self._values.extractions),
            characteristics=tuple(self._planned),
            tree_features=self._values.tree_features if uses_tree_features else (),
            combiner=build_combiner(model, self.source_tables),
            rule=rule,
            patterns=tuple(model.patterns),
            priors=self._priors,
            memory=model.memory,
            horizon=model.horizon,
            seed=model.seed,
            text_functions=model.text_functions,
        )

    def _add_characteristic(self, characteristic: Characteristic, context: PlanningContext) -> None:
        try:
            planned = characteristic.plan_characteristics(context)
        except ModelError as error:
            raise ModelError(f'characteristic "{characteristic.get_name()}" {error.problem}', error.remedy) from None
        self._planned += planned
        self.source_tables += [characteristic] * len(planned)
        if max(len(self._planned), len(self._values)) > MAX_PLAN_SIZE:
            raise ModelError(f"the model has over {MAX_PLAN_SIZE:,} characteristics or values", "Use fewer.")


def _normalize_priors(model: Model) -> tuple[float, ...] | None:
    if not model.priors:
        return None
    priors = order_by_patterns(model.priors, model.patterns, "priors")
    total = math.fsum(priors)
    return tuple(prior / total for prior in priors)
