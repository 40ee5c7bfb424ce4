"""The changes that the search can propose: joins, multivariate components, and a step in one setting."""

import random
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

from pydantic import BaseModel

from postprob.commands.adapt.candidate_features import CandidateFeature
from postprob.commands.adapt.model_draft import Component, ModelDraft, Table
from postprob.commands.adapt.screening import Join
from postprob.model.characteristics import KINDS, PluginCharacteristic
from postprob.model.loading import parse_model
from postprob.model.presets import generate_preset_characteristics
from postprob.model.schema import CombinerSettings
from postprob.schema.columns import Column

SettingGrid = Mapping[str, Sequence[Any]]
"""The ordered values of each setting. A step moves one setting to an adjacent value."""

_SHORT_MEMORY = 8
_MAX_GAUSSIAN_COLUMNS = 64
_SMOOTHING_VALUES = 0.125, 0.5, 2, 8, 32
_COUNTED_GRID: SettingGrid = {"memory": (2, 4, 8, 32, 128, 512, 0), "smoothing": _SMOOTHING_VALUES}
_GRIDS_BY_KIND: dict[str, SettingGrid] = {
    "gaussian": {
        "covariance": ("diagonal", "shared", "per-pattern"),
        "memory": (16, 32, 64, 256, 1024, 0),
        "shrinkage": (0.25, 1, 4, 16, 64, 256),
        "clip": (3, 10, 30, 100),
    },
    "trees": {
        "copies": (1, 2, 3, 4, 6, 8, 12, 16, 24, 32, 64),
        "leaves": (8, 32, 128, 512, 2048, 8192),
        "least": (2, 8, 32),
        "window": (128, 512, 2048, 8192, 16384),
        "lifetime": (256, 1024, 4096, 32768),
        "tries": (2, 4, 8, 16, 32),
        "oblique": (False, True),
        "smoothing": _SMOOTHING_VALUES,
        "memory": (8, 32, 0),
    },
}
_COMBINER_GRID: SettingGrid = {"smoothing": _SMOOTHING_VALUES, "rate": (0.25, 1, 2, 4, 16)}
_COMBINER_KINDS = "learned", "product", "homogeneity"


def build_join_component(join: Join, features: Sequence[CandidateFeature]) -> Component:
    """Return the component for `join`. The recency feature, the last of `features`, becomes a short `memory`."""
    recency_index = len(features) - 1
    has_recency = recency_index in join
    tables = [features[index].table for index in join if index != recency_index]
    if len(tables) == 1 and not has_recency:
        return Component(tables[0])
    names = [table["name"] for table in tables]
    # A join can name a plain column directly, so that needs no table of its own.
    dependencies = tuple(table for table in tables if table["name"] != table.get("column"))
    component = Component({"name": " & ".join(names) or "patterns", "kind": "joint", "of": names}, dependencies)
    if has_recency:
        return component.replace_settings(name=f"{component.name}, lately", memory=_SHORT_MEMORY)
    return component


def build_single_column_draft(
    ranked_sources: Sequence[str], columns: Mapping[str, Column], max_characteristics: int
) -> ModelDraft:
    """Return a draft that counts each of the best columns separately, in at most three quarters of the size limit.

    The worst column is listed first, because the first of equally important components is the first to be removed.
    """
    names = [name for name in ranked_sources if name in columns][: max_characteristics - max_characteristics // 4]
    components = (Component({"name": name, "kind": columns[name].kind, "column": name}) for name in reversed(names))
    return ModelDraft(tuple(components), {"kind": "learned"})


def build_tree_inputs(columns: Mapping[str, Column]) -> list[Table]:
    """Return tables that make the columns available to trees. Their `edges` avoid the cost of computing ranks."""
    tables: list[Table] = []
    if scalar_names := _list_column_names(columns, "number", "category"):
        tables.append({"name": "what trees test", "kind": "image", "columns": scalar_names, "edges": [0]})
    tables += _generate_default_tables(columns, "time")
    tables += ({**table, "edges": [0]} for table in _generate_default_tables(columns, "array"))
    return tables


def propose_multivariate_components(columns: Mapping[str, Column], max_characteristics: int) -> Iterator[Component]:
    """Yield the Gaussians, forests and bags of words. They read too many values for the screening of joins to find."""
    yield from _propose_gaussians(columns)
    yield from _propose_forests(columns, max_characteristics)
    for table in _generate_default_tables(columns, "text"):
        yield Component({**table, "buckets": max(max_characteristics // 2, 1)})


def propose_setting_changes(component: Component, rng: random.Random) -> Iterator[tuple[str, Component]]:
    """Yield a description and the changed component for each step in one setting, in random order."""
    kind = component.table["kind"]
    grid = _GRIDS_BY_KIND.get(kind, _COUNTED_GRID)
    steps = list(_generate_grid_steps(component.table, grid, KINDS.get(kind, PluginCharacteristic)))
    for key, value in rng.sample(steps, len(steps)):
        yield f"set {key} of {component.name} to {value}", component.replace_settings(**{key: value})


def propose_combiner_changes(draft: ModelDraft) -> Iterator[tuple[str, ModelDraft]]:
    """Yield a description and the changed draft for each step in a combiner setting, then for each other kind."""
    for key, value in _generate_grid_steps(draft.combiner, _COMBINER_GRID, CombinerSettings):
        if key != "rate" or draft.combiner["kind"] == "learned":
            yield f"set the combiner's {key} to {value}", replace(draft, combiner={**draft.combiner, key: value})
    shared_settings = {key: value for key, value in draft.combiner.items() if key == "smoothing"}
    for kind in _COMBINER_KINDS:
        if kind != draft.combiner["kind"]:
            yield f"combine by {kind}", replace(draft, combiner={"kind": kind, **shared_settings})


def _propose_gaussians(columns: Mapping[str, Column]) -> Iterator[Component]:
    number_names = _list_column_names(columns, "number")
    if number_names:
        yield from _propose_gaussian_variants("numbers", number_names[:_MAX_GAUSSIAN_COLUMNS])
    for table in _generate_default_tables(columns, "array"):
        yield from _propose_gaussian_variants(table["column"], [table["name"]], ({**table, "edges": [0]},))
    if category_names := _list_column_names(columns, "category"):
        names = [*number_names, *category_names][:_MAX_GAUSSIAN_COLUMNS]
        settings = {"covariance": "shared", "indicators": 128, "clip": 10}
        yield Component({"name": "Gaussian of all columns", "kind": "gaussian", "columns": names, **settings})


def _propose_gaussian_variants(
    group_name: str, input_names: list[str], dependencies: tuple[Table, ...] = ()
) -> Iterator[Component]:
    table = {"name": f"Gaussian of {group_name}", "kind": "gaussian", "columns": input_names}
    for covariance in ("shared", "per-pattern", "diagonal"):
        gaussian = Component({**table, "shrinkage": 4, "clip": 10, "covariance": covariance}, dependencies)
        yield gaussian
        yield gaussian.replace_settings(name=f"{gaussian.name}, lately", memory=64)


def _propose_forests(columns: Mapping[str, Column], max_characteristics: int) -> Iterator[Component]:
    tree_inputs = tuple(build_tree_inputs(columns))
    if not tree_inputs:
        return
    settings = {"copies": max(max_characteristics // 2, 1), "leaves": 512, "window": 16384, "tries": 16}
    forest = Component({"name": "trees", "kind": "trees", **settings}, tree_inputs)
    yield forest
    yield forest.replace_settings(leaves=32, tries=32, least=8)
    if _list_column_names(columns, "number", "array"):
        yield forest.replace_settings(oblique=True, leaves=2048)
    yield forest.replace_settings(
        name="trees, lately", copies=max(max_characteristics // 6, 1), leaves=32, window=512, lifetime=256
    )


def _list_column_names(columns: Mapping[str, Column], *kinds: str) -> list[str]:
    return [name for name, column in columns.items() if column.kind in kinds]


def _generate_default_tables(columns: Mapping[str, Column], kind: str) -> Iterator[Table]:
    """Yield the characteristics that the `bayes` preset gives to the columns of `kind`, each with a name."""
    selected_columns = {name: columns[name] for name in _list_column_names(columns, kind)}
    for table in generate_preset_characteristics(parse_model({"preset": "bayes"}), selected_columns, None):
        yield {"name": f"{table.get('part', table['kind'])} of {table['column']}", **table}


def _generate_grid_steps(table: Table, grid: SettingGrid, schema: type[BaseModel]) -> Iterator[tuple[str, Any]]:
    """Yield each setting with its adjacent grid values, or with every second one if its value is not on the grid."""
    for key, grid_values in grid.items():
        value = table.get(key, schema.model_fields[key].default)
        if value in grid_values:
            index = grid_values.index(value)
            yield from ((key, grid_values[k]) for k in (index - 1, index + 1) if 0 <= k < len(grid_values))
        else:
            yield from ((key, grid_value) for grid_value in grid_values[1::2])
