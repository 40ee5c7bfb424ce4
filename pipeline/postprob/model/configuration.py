"""A run's current configuration: the model in its header, with the logged changes applied."""

from collections.abc import Iterable, Mapping, Sequence
from functools import cache
from typing import cast

from pydantic import TypeAdapter

from postprob.model.characteristics import AnyCharacteristic, Characteristic
from postprob.model.combiners import check_weight_names
from postprob.model.planner import Planner
from postprob.model.plugin_registry import PluginRole, find_plugin
from postprob.model.presets import generate_preset_characteristics
from postprob.model.rules import build_rule
from postprob.model.schema import BUILT_IN_COMBINERS, DecisionSettings, Model
from postprob.schema.changes import Change, ColumnsChange, RuleChange
from postprob.schema.columns import Column
from postprob.schema.errors import ModelError
from postprob_actors.plan import Plan


class ModelConfiguration:
    def __init__(self, model: Model, changes: Iterable[Change] = ()) -> None:
        self.model = model
        self.planner = Planner(model)
        self.columns = self.planner.columns
        self.planner.declare_columns(self.planner.get_implied_columns(), [])
        self.changes: list[Change] = []
        self.decision = model.decision
        self.rule = build_rule(model.decision, model.patterns)
        self.has_declared_columns = False
        """Whether a `ColumnsChange` has been applied. Columns that the model implies do not count."""
        if not model.uses_preset_characteristics:
            check_weight_names(model, _list_evidence_names(model.characteristic))
        for change in changes:
            self.apply_change(change)

    @property
    def allowed_patterns(self) -> tuple[str, ...] | None:
        """The only valid labels if the rule or a table of the model fixes the patterns, and otherwise None."""
        if self.decision.has_fixed_patterns or any(self.model.list_pattern_tables()):
            return self.rule.patterns
        return None

    def apply_change(self, change: Change) -> bool:
        """Apply `change`, and return whether it affects the plan."""
        if isinstance(change, ColumnsChange):
            preset_characteristics = _get_characteristics_adapter().validate_python(change.characteristics)
            self.planner.declare_columns(change.columns, preset_characteristics)
            self.has_declared_columns = True
        elif isinstance(change, RuleChange):
            check_plugin_versions(change.plugins)
            self.decision = DecisionSettings.model_validate(change.decision)
            self.rule = build_rule(self.decision, change.patterns)
        self.changes.append(change)
        return isinstance(change, ColumnsChange | RuleChange)

    def build_plan(self) -> Plan:
        return self.planner.build_plan(self.rule)


def create_columns_change(
    model: Model, new_columns: Mapping[str, Column], earlier_columns: Mapping[str, Column] | None, t: int = 0
) -> ColumnsChange:
    """Create the change that declares `new_columns`, with the preset's characteristics for them written in full.

    `earlier_columns` is None at the start of a run.
    """
    adapter = _get_characteristics_adapter()
    generated = adapter.validate_python(generate_preset_characteristics(model, new_columns, earlier_columns))
    file_names = _list_evidence_names(model.characteristic)
    # The model file's characteristic replaces the preset's of the same name, or its evidence would count twice.
    preset_characteristics = [
        characteristic.copy_without_evidence() if characteristic.get_name() in file_names else characteristic
        for characteristic in generated
    ]
    if earlier_columns is None:
        check_weight_names(model, file_names + _list_evidence_names(preset_characteristics))
    return ColumnsChange(t, dict(new_columns), adapter.dump_python(preset_characteristics, mode="json"))


def create_rule_change(decision: DecisionSettings, patterns: Sequence[str], reason: str, t: int) -> RuleChange:
    """Create the change to another decision rule, whose tables must cover the `patterns` that are known so far."""
    all_patterns = list_rule_patterns(decision, patterns)
    decision.check_minimax_size(len(all_patterns))
    build_rule(decision, all_patterns)  # Validates the rule before it is logged.
    return RuleChange(t, decision.model_dump(mode="json"), all_patterns, _get_rule_plugin_versions(decision), reason)


def list_rule_patterns(decision: DecisionSettings, patterns: Sequence[str]) -> tuple[str, ...]:
    """Return `patterns`, followed by the others that the rule's tables name."""
    return tuple(
        dict.fromkeys([*patterns, *(pattern for table in decision.list_pattern_tables() for pattern in table)])
    )


def list_plugin_versions(model: Model) -> dict[str, str]:
    """Return the version of each plug-in that `model` uses, keyed by "ROLE KIND"."""
    versions = {
        f"characteristic {kind}": version
        for characteristic in model.characteristic
        for kind, version in characteristic.get_plugin_versions().items()
    }
    combiner_kind = model.combiner.kind
    if combiner_kind not in BUILT_IN_COMBINERS:
        versions[f"combiner {combiner_kind}"] = find_plugin("combiner", combiner_kind, BUILT_IN_COMBINERS).version
    return versions | _get_rule_plugin_versions(model.decision)


def check_plugin_versions(logged_versions: Mapping[str, str]) -> None:
    """Raise `ModelError` unless each plug-in is registered with the version that was logged."""
    for key, logged_version in logged_versions.items():
        role, _, kind = key.partition(" ")
        loaded_version = find_plugin(cast(PluginRole, role), kind).version
        if loaded_version != logged_version:
            problem = f"the run used version {logged_version} of the {key}, not {loaded_version}"
            raise ModelError(problem, "Load that version.")


def _get_rule_plugin_versions(decision: DecisionSettings) -> dict[str, str]:
    return {f"rule {decision.kind}": find_plugin("rule", decision.kind).version} if decision.kind else {}


def _list_evidence_names(characteristics: Iterable[Characteristic]) -> list[str]:
    return [characteristic.get_name() for characteristic in characteristics if characteristic.gives_evidence]


@cache
def _get_characteristics_adapter() -> TypeAdapter[list[Characteristic]]:
    return TypeAdapter(list[AnyCharacteristic])
