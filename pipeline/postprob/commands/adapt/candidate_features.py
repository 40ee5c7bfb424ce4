"""The candidate features that joins are built from: columns, binned numbers, parts of times, lags and differences.

This module only declares them, as `[[characteristic]]` tables. Their values come from the planner and the actors.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from postprob.commands.adapt.bin_edges import Edges, find_gini_edges, find_quantile_edges
from postprob.commands.adapt.model_draft import Table
from postprob.engines.pipeline import encode_steps
from postprob.model.feature_values import EncodedBatch, FeatureValues, compute_feature_values
from postprob.model.loading import parse_model
from postprob.model.schema import Model
from postprob.schema.columns import Column
from postprob.schema.events import EventBatch
from postprob_primitives.jit import Array

_LABEL_LAGS = 1, 2, 3
_TIME_PARTS = "hour", "weekday", "month"
_MAX_CATEGORICAL_VALUE_COUNT = 256
"""A number with at most this many distinct values is also a candidate as a category."""
_MAX_UNBINNED_VALUE_COUNT = 3
"""A number with at most this many distinct values is not binned."""
_RECENCY_WINDOW = 64
"""The approximate number of inputs that a short `memory` spans."""
_INHERITED_SETTINGS = {"label", "horizon", "memory", "seed"}


@dataclass(frozen=True)
class CandidateFeature:
    table: Table
    source: str
    """The quantity that the feature is derived from. A join has at most one feature of each source."""
    levels: Array
    """The ordinal encoding, from 0, of the feature's code on each labelled input."""
    is_primary: bool = False
    """Whether this is the simplest form of its column. Primary features are screened in all pairs and triples."""


@dataclass(frozen=True)
class _Declaration:
    """A `CandidateFeature` whose levels are not computed yet."""

    table: Table
    source: str
    is_primary: bool = False


def build_candidate_features(
    model: Model, batches: Sequence[EventBatch], columns: Mapping[str, Column], label_indices: Array
) -> list[CandidateFeature]:
    """Return the features that are not constant on the labelled inputs of `batches`, and then the recency feature.

    The recency feature is always last. It numbers consecutive windows of inputs, and a join that includes it becomes
    a characteristic with a short `memory`. `label_indices` has the pattern index of each input, or -1.
    """
    builder = _FeatureBuilder(model, batches, label_indices)
    features = builder.build_label_features()
    for name, column in columns.items():
        features += builder.build_column_features(name, column)
    recency_levels = _encode_ordinal(np.flatnonzero(label_indices >= 0) // _RECENCY_WINDOW)
    return [*features, CandidateFeature({"name": "lately"}, "", recency_levels)]


class _FeatureBuilder:
    """Plans a separate model for each column, which bounds the memory use and keeps names from colliding."""

    def __init__(self, model: Model, batches: Sequence[EventBatch], label_indices: Array) -> None:
        self._settings = model.model_dump(mode="json", include=_INHERITED_SETTINGS)
        self._label_indices = label_indices
        self._batches: list[EncodedBatch] = []
        pattern_indices: dict[str, int] = {}
        for events in batches:
            flags, batch_label_indices = encode_steps(events, pattern_indices)
            self._batches.append(EncodedBatch(events, flags, batch_label_indices, tuple(pattern_indices)))

    def build_label_features(self) -> list[CandidateFeature]:
        return self._build_features(list(_declare_label_features()), {})

    def build_column_features(self, name: str, column: Column) -> list[CandidateFeature]:
        column_kinds = {name: column.kind}
        match column.kind:
            case "category":
                declarations = _declare_category_features(name)
            case "time":
                declarations = _declare_time_features(name)
            case "number":
                tables = [{"kind": "number", "column": name}, {"kind": "difference", "of": name}]
                # Any edge will do: without one, the values would be ranks.
                number, difference = self._compute_values([table | {"edges": [0]} for table in tables], column_kinds)
                declarations = _declare_number_features(name, number.values, difference.values, self._label_indices)
            case _:
                return []
        return self._build_features(list(declarations), column_kinds)

    def _build_features(
        self, declarations: Sequence[_Declaration], column_kinds: Mapping[str, str]
    ) -> list[CandidateFeature]:
        computed = self._compute_values([declaration.table for declaration in declarations], column_kinds)
        features = []
        for declaration, feature_values in zip(declarations, computed, strict=True):
            levels = _encode_ordinal(_compute_sort_keys(feature_values)[self._label_indices >= 0])
            if levels.any():
                features.append(CandidateFeature(declaration.table, declaration.source, levels, declaration.is_primary))
        return features

    def _compute_values(self, tables: Iterable[Table], column_kinds: Mapping[str, str]) -> list[FeatureValues]:
        model = parse_model(self._settings | {"columns": column_kinds, "characteristic": list(tables)})
        return compute_feature_values(model, self._batches)


def _declare_label_features() -> Iterator[_Declaration]:
    for lag in _LABEL_LAGS:
        table: Table = {"name": "last label", "kind": "earlier"}
        if lag > 1:
            table = {**table, "name": f"label {lag} back", "lag": lag}
        yield _Declaration(table, table["name"])


def _declare_category_features(name: str) -> Iterator[_Declaration]:
    yield _Declaration({"name": name, "kind": "category", "column": name}, name, is_primary=True)
    yield _Declaration({"name": f"last {name}", "kind": "earlier", "of": name}, f"last {name}")


def _declare_time_features(name: str) -> Iterator[_Declaration]:
    for part in _TIME_PARTS:
        source = f"{part} of {name}"
        yield _Declaration({"name": source, "kind": "time", "column": name, "part": part}, source, is_primary=True)


def _declare_number_features(
    name: str, values: Array, differences: Array, label_indices: Array
) -> Iterator[_Declaration]:
    distinct_count = len(np.unique(values[np.isfinite(values)]))
    needs_bins = distinct_count > _MAX_UNBINNED_VALUE_COUNT
    if distinct_count <= _MAX_CATEGORICAL_VALUE_COUNT:
        table = {"name": f"{name}, exactly", "kind": "category", "column": name}
        yield _Declaration(table, name, is_primary=not needs_bins)
    if needs_bins:
        binnings = [
            find_quantile_edges(values, 2),
            *find_gini_edges(values, label_indices),
            find_quantile_edges(values, 6),
            find_quantile_edges(values, 16),
        ]
        edges_by_name = {_format_binned_name(name, edges): edges for edges in binnings}
        for index, edges in enumerate(edges_by_name.values()):
            yield _declare_binned_feature(name, {"kind": "number", "column": name}, edges, is_primary=index == 0)
    if edges := find_quantile_edges(values, 4):
        yield _declare_binned_feature(f"last {name}", {"kind": "earlier", "of": name}, edges)
    # Single precision merges differences that are equal but for rounding errors, so that no edge separates them.
    with np.errstate(over="ignore"):
        rounded_differences = differences.astype(np.float32).astype(np.float64)
    if edges := find_quantile_edges(rounded_differences, 4):
        yield _declare_binned_feature(f"change in {name}", {"kind": "difference", "of": name}, edges)


def _declare_binned_feature(source: str, table: Table, edges: Edges, is_primary: bool = False) -> _Declaration:
    return _Declaration({"name": _format_binned_name(source, edges), **table, "edges": list(edges)}, source, is_primary)


def _format_binned_name(source: str, edges: Edges) -> str:
    return f"{source} at {edges[0]}" if len(edges) == 1 else f"{source} in {len(edges) + 1} ranges"


def _compute_sort_keys(feature: FeatureValues) -> Array:
    """Replace each code with a sort key that does not depend on a hash.

    The key of a number's code is its first value, and that of a category's is its first position. NaN stays NaN.
    """
    _, first_positions, code_indices = np.unique(feature.codes, return_index=True, return_inverse=True)
    first_values = feature.values[first_positions]
    sort_keys = first_values if feature.is_numeric else np.where(np.isnan(first_values), np.nan, first_positions)
    return np.asarray(sort_keys[code_indices])


def _encode_ordinal(values: Array) -> Array:
    """Number the distinct values in ascending order, modulo 2^15, as int16."""
    return (np.unique(values, return_inverse=True)[1] & 0x7FFF).astype(np.int16)
