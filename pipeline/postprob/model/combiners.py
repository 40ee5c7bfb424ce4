"""Convert a model's `[combiner]` table to the form that the actors use."""

from collections.abc import Collection, Sequence
from functools import partial

import numpy as np

from postprob.model.characteristics import Characteristic
from postprob.model.plugin_registry import find_plugin
from postprob.model.probabilities import order_by_patterns
from postprob.model.schema import BUILT_IN_COMBINERS, Model
from postprob.schema.errors import ModelError, suggest_names
from postprob_actors.plan import Combiner
from postprob_primitives.jit import Array


def build_combiner(model: Model, source_tables: Sequence[Characteristic]) -> Combiner:
    """Build the combiner. `source_tables` has, for each characteristic of the plan, the table that planned it."""
    combiner = model.combiner
    if combiner.weights and combiner.kind not in ("product", "sum"):
        raise ModelError(f'combiner.weights cannot be used with the kind "{combiner.kind}"', "Use product or sum.")
    if combiner.settings and combiner.kind in BUILT_IN_COMBINERS:
        remedy = "They are for a combiner of your own."
        raise ModelError(f'combiner.settings cannot be used with the kind "{combiner.kind}"', remedy)
    match combiner.kind:
        case "homogeneity":
            return Combiner("fixed", "sum", variety_cap=combiner.cap)
        case "product":
            return Combiner("fixed", "product", _build_weight_matrix(model, source_tables))
        case "sum":
            return Combiner("fixed", "sum", _build_weight_matrix(model, source_tables))
        case "learned":
            return Combiner("learned", rate=combiner.rate)
    plugin = find_plugin("combiner", combiner.kind, BUILT_IN_COMBINERS)
    return Combiner("own", "sum", plugin=partial(plugin.implementation, **combiner.settings))


def check_weight_names(model: Model, evidence_names: Collection[str]) -> None:
    """Raise `ModelError` if a key of `combiner.weights` is not the name of a characteristic that gives evidence."""
    for name in model.combiner.weights:
        if name not in evidence_names:
            problem = f"combiner.weights.{name} names no characteristic that is counted"
            raise ModelError(problem, suggest_names(name, evidence_names))


def _build_weight_matrix(model: Model, source_tables: Sequence[Characteristic]) -> Array | None:
    """Return a row for each planned characteristic, with one column or, if any weight is a table, one per pattern."""
    weights = model.combiner.weights
    if not weights:
        return None
    has_pattern_weights = any(isinstance(weight, dict) for weight in weights.values())
    matrix = np.ones((len(source_tables), len(model.patterns) if has_pattern_weights else 1), np.float32)
    source_names = [table.get_name() for table in source_tables]
    for name, weight in weights.items():
        row_mask = [source_name == name for source_name in source_names]
        if isinstance(weight, dict):
            matrix[row_mask] = order_by_patterns(weight, model.patterns, f"combiner.weights.{name}")
        else:
            matrix[row_mask] = weight
    return matrix
