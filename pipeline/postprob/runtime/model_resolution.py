"""Merge a model file, keyword options and a run's logged model into one model, and compare two models."""

from collections.abc import Mapping
from typing import Any

from postprob.model.arithmetic import CURRENT_ARITHMETIC, Arithmetic
from postprob.model.loading import ModelSource, list_differences, read_model_source
from postprob.model.schema import Model
from postprob.schema.column_names import normalize_column_name
from postprob.schema.options import ModelOptions, select_options


def resolve_model(
    source: ModelSource | None,
    options: Mapping[str, Any],
    logged_model: Model | None = None,
    arithmetic: Arithmetic = CURRENT_ARITHMETIC,
) -> Model:
    """Build the model in which `options` override `source`, and `source` overrides the options of `logged_model`.

    A `source` that has only a decision rule and options stands for `logged_model` with that rule.
    """
    tables = {} if source is None else read_model_source(source)
    overrides = select_options(options, ModelOptions)
    if "ignore" in overrides:
        from_options = [overrides["ignore"]] if isinstance(overrides["ignore"], str) else overrides["ignore"]
        from_file = tables["ignore"] if isinstance(tables.get("ignore"), list) else []
        overrides["ignore"] = [*from_file, *(name for name in from_options if name not in from_file)]
    if "columns" in overrides and isinstance(tables.get("columns"), dict):
        overrides["columns"] = {**tables["columns"], **overrides["columns"]}
    inherited: dict[str, Any] = {}
    if logged_model:
        option_names = set(ModelOptions.__annotations__)
        has_only_rule = tables.keys() <= {"decision", *option_names}
        inherited = logged_model.model_dump(include=None if has_only_rule else option_names)
    return arithmetic.parse_model(inherited | tables | overrides)


def list_model_differences(logged_model: Model, model: Model, source: ModelSource | None) -> list[str]:
    """Describe each difference between two models, except in the decision rule. `model` was read from `source`."""
    old, new = _normalize_model(logged_model), _normalize_model(model)
    if source is None or "patterns" not in read_model_source(source):
        new["patterns"] = old["patterns"]  # Undeclared patterns are derived from the tables, the rule's included.
    return list(list_differences(old, new))


def _normalize_model(model: Model) -> dict[str, Any]:
    tables = model.model_dump(mode="json", exclude={"decision"})
    for role in ("label", "id", "time", "known_at"):
        tables[role] = tables[role] and normalize_column_name(tables[role])
    tables["ignore"] = sorted(map(normalize_column_name, tables["ignore"]))
    return tables
