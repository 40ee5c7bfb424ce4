"""Read and validate a sweep's plan, and expand it into trials."""

import json
import os
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import pairwise, product
from math import prod
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import Field, ValidationError

from postprob.commands.sweep.trials import Dataset, Trial, collect_versions, fingerprint_dataset
from postprob.model.characteristics import StrictModel
from postprob.model.configuration import ModelConfiguration
from postprob.model.loading import PRESETS, read_model_source
from postprob.model.schema import Model
from postprob.runtime.model_resolution import resolve_model
from postprob.schema.errors import InputError, PostprobError, suggest_names
from postprob.schema.options import FileOptions, ModelOptions, select_options, validate_options

Metric = Literal["accuracy", "log_loss", "mean_loss"]
PlanSource = str | os.PathLike[str] | Mapping[str, Any]

MAX_TRIALS = 100_000
_DOCUMENTATION_HINT = "docs/experiments.md describes each key."


class _DatasetOptions(ModelOptions, FileOptions, total=False):
    path: str


class _PlanSchema(StrictModel):
    data: Annotated[dict[str, str | dict[str, Any]], Field(min_length=1)]
    models: Annotated[dict[str, str | dict[str, Any]], Field(min_length=1)] = {"auto": "auto"}
    settings: dict[str, Any] = {}
    seeds: list[int] = []
    label: str | None = None
    rank_by: Metric = "accuracy"


@dataclass(frozen=True)
class SweepPlan:
    name: str
    rank_by: Metric
    trials: list[Trial]


def read_plan(source: PlanSource) -> SweepPlan:
    """Read a plan, and raise every error that is detectable without running a trial.

    Relative paths are resolved against the directory of the plan's file, or the working directory for a dict.
    """
    if isinstance(source, Mapping):
        return _build_plan(read_model_source(source), "sweep", Path.cwd())
    path = Path(source)
    if not path.is_file():
        raise InputError(f"{path}: there is no such file", f"Pass the path of a TOML plan. {_DOCUMENTATION_HINT}")
    tables = read_model_source(path)
    try:
        return _build_plan(tables, path.stem, path.parent.absolute())
    except PostprobError as error:
        raise type(error)(f"{path}: {error.problem}", error.remedy) from None


def _build_plan(tables: Mapping[str, Any], name: str, base_directory: Path) -> SweepPlan:
    schema = _validate_plan(tables)
    trials = list(_generate_trials(schema, base_directory))
    if schema.rank_by == "mean_loss":
        _check_single_loss_table(trials)
    return SweepPlan(name, schema.rank_by, trials)


def _check_single_loss_table(trials: list[Trial]) -> None:
    """Raise `InputError` unless the mean losses are comparable. A model without a table has none, and is not ranked."""
    priced_trials = [trial for trial in trials if any(_get_loss_tables(trial))]
    for first, second in pairwise(priced_trials):
        if _get_loss_tables(first) != _get_loss_tables(second):
            raise InputError(
                f'rank_by = "mean_loss" needs one loss table, but those of {first.candidate_name} and '
                f"{second.candidate_name} differ",
                "Give every model the same decision.loss or decision.value, or rank by accuracy or log_loss.",
            )


def _get_loss_tables(trial: Trial) -> tuple[Any, Any]:
    return trial.model["decision"]["loss"], trial.model["decision"]["value"]


def _validate_plan(tables: Mapping[str, Any]) -> _PlanSchema:
    for key in tables:
        if key not in _PlanSchema.model_fields:
            raise InputError(f"{key} is not a key of a plan", suggest_names(key, _PlanSchema.model_fields))
    try:
        return _PlanSchema.model_validate(tables)
    except ValidationError as error:
        first_error = error.errors()[0]
        raise InputError(f"{first_error['loc'][0]}: {first_error['msg'].lower()}", _DOCUMENTATION_HINT) from None


def _generate_trials(plan: _PlanSchema, base_directory: Path) -> Iterator[Trial]:
    grid = dict(_flatten_settings(plan.settings))
    seeds: list[int | None] = [*dict.fromkeys(plan.seeds)] or [None]
    trial_count = prod(map(len, [plan.data, plan.models, seeds, *grid.values()]))
    if trial_count > MAX_TRIALS:
        remedy = f"Remove data sets, models, settings or seeds: the maximum is {MAX_TRIALS:,} trials."
        raise InputError(f"the plan expands to {trial_count:,} trials", remedy)
    tables_by_model = {name: _read_model_entry(entry, base_directory) for name, entry in plan.models.items()}
    for dataset_name, entry in plan.data.items():
        options = {"label": plan.label} | ({"path": entry} if isinstance(entry, str) else entry)
        dataset = _build_dataset(dataset_name, options, base_directory)
        for model_name, values, seed in product(tables_by_model, product(*grid.values()), seeds):
            settings = dict(zip(grid, values, strict=True))
            model = _resolve_trial_model(model_name, tables_by_model[model_name], settings, options, seed)
            yield Trial(dataset, model_name, settings, model.model_dump(mode="json"), collect_versions(model))


def _build_dataset(name: str, options: Mapping[str, Any], base_directory: Path) -> Dataset:
    validate_options(options, _DatasetOptions)
    location = options.get("path")
    if not isinstance(location, str):
        raise InputError(f"data.{name} has no path", 'Add path = "FILE".')
    return fingerprint_dataset(name, _resolve_location(location, base_directory), select_options(options, FileOptions))


def _resolve_trial_model(
    model_name: str,
    tables: Mapping[str, Any],
    settings: Mapping[str, Any],
    dataset_options: Mapping[str, Any],
    seed: int | None,
) -> Model:
    """Build and validate one trial's model. `settings` override `dataset_options`, which override `tables`."""
    for key, value in settings.items():
        tables = _replace_nested_value(tables, key, value)
    options = {key: value for key, value in dataset_options.items() if key not in settings}
    if seed is not None:
        options["seed"] = seed
    try:
        model = resolve_model(tables, options)
        ModelConfiguration(model).build_plan()
    except PostprobError as error:
        raise type(error)(f"model {model_name}: {error.problem}", error.remedy) from None
    return model


def _flatten_settings(settings: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, list[Any]]]:
    """Yield each dotted key with its distinct values."""
    for key, values in settings.items():
        dotted_key = prefix + key
        if isinstance(values, Mapping):
            yield from _flatten_settings(values, f"{dotted_key}.")
        elif dotted_key == "seed":
            raise InputError("seed is not a setting", "List the seeds at the top of the plan: seeds = [0, 1, 2].")
        elif isinstance(values, list) and values:
            values_by_json = {json.dumps(value, default=str): value for value in values}
            yield dotted_key, list(values_by_json.values())
        else:
            raise InputError(f"settings.{dotted_key} lists no values", "Write the values as a list, such as [1, 2].")


def _replace_nested_value(tables: Any, dotted_key: str, value: Any) -> dict[str, Any]:
    """Return a copy of `tables` in which `dotted_key` has `value`."""
    if not isinstance(tables, Mapping):
        problem = f'a setting cannot reach "{dotted_key}", because its parent is not a table'
        raise InputError(problem, "List a separate model for each value.")
    key, _, nested_key = dotted_key.partition(".")
    if nested_key:
        value = _replace_nested_value(tables.get(key, {}), nested_key, value)
    return {**tables, key: value}


def _read_model_entry(entry: str | dict[str, Any], base_directory: Path) -> Mapping[str, Any]:
    """Return the tables of a preset, a model file or an inline model."""
    if isinstance(entry, str) and entry.lower() not in PRESETS:
        return read_model_source(_resolve_location(entry, base_directory))
    return read_model_source(entry)


def _resolve_location(location: str, base_directory: Path) -> str:
    return location if "://" in location else os.path.normpath(base_directory / Path(location).expanduser())
