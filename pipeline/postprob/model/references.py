"""Resolve and check the names of the columns and characteristics that a model refers to."""

import warnings
from collections.abc import Iterable, Mapping, Sequence
from difflib import get_close_matches
from typing import Any

from postprob.model.schema import Model
from postprob.schema.column_names import flatten_row, normalize_column_name
from postprob.schema.columns import Column
from postprob.schema.errors import ModelError

_NON_INPUT_ROLES = ("label", "id", "known_at", "ignore", "audit")
_MIN_MISSPELLING_SIMILARITY = 0.7


def resolve_required_columns(model: Model) -> dict[str, list[str]]:
    """Return the columns that each of the model file's characteristics reads, directly or through others."""
    non_column_names = _find_non_column_names(model)
    columns_by_name: dict[str, list[str]] = {}
    available_dependencies: dict[str, list[str]] = {}
    for characteristic in model.characteristic:
        name = characteristic.get_name()
        if name in columns_by_name:
            raise ModelError(f'two characteristics are called "{name}"', "Give each a unique name.")
        characteristic.get_plugin_versions()  # Reports an unregistered kind now, and not when its columns arrive.
        columns: list[str] = []
        for dependency in characteristic.list_dependencies():
            if characteristic.accepts_characteristics and dependency in available_dependencies:
                columns += available_dependencies[dependency]
            elif dependency in non_column_names:
                raise ModelError(
                    f'characteristic "{name}" cannot depend on "{dependency}"',
                    "Name a column, or a characteristic that is defined above it and is neither a Gaussian nor trees.",
                )
            else:
                columns.append(dependency)
        columns_by_name[name] = list(dict.fromkeys(columns))
        if characteristic.can_be_dependency:
            available_dependencies[name] = columns_by_name[name]
    for characteristic in model.characteristic:
        characteristic.validate_in_model(model.characteristic, extends_preset=model.extend)
    return columns_by_name


def _find_non_column_names(model: Model) -> set[str]:
    """Return the names of the characteristics, except those that the model also uses for a column."""
    characteristic_names: set[str] = set()
    column_names = set(model.columns)
    for characteristic in model.characteristic:
        name = characteristic.get_name()
        dependencies = characteristic.list_dependencies()
        if name not in dependencies:
            characteristic_names.add(name)
        if not characteristic.accepts_characteristics:
            column_names.update(dependencies)
    return characteristic_names - column_names


def check_column_roles(model: Model, required_columns: Sequence[str]) -> None:
    """Raise `ModelError` if a characteristic reads a column that is not an input, such as the label."""
    for role in _NON_INPUT_ROLES:
        setting = getattr(model, role)
        role_columns = setting if isinstance(setting, list) else [setting]
        forbidden_columns = {normalize_column_name(name) for name in role_columns if name}
        remedy = 'For earlier labels, use the kind "earlier" without `of`.' if role == "label" else "Leave it out."
        for column in required_columns:
            if normalize_column_name(column) in forbidden_columns:
                raise ModelError(f'a characteristic reads "{column}", which is named under {role}', remedy)


def infer_implied_columns(model: Model, required_columns: Sequence[str]) -> dict[str, Column]:
    """Return the columns whose kinds follow from the model's characteristics and its `[columns]` table."""
    implied: dict[str, Column] = {}
    for characteristic in model.characteristic:
        column_names = [name for name in characteristic.list_dependencies() if name in required_columns]
        for name, column in characteristic.get_implied_columns(column_names).items():
            # Any other kind overrides "category", because numbers and text can also be counted as categories.
            if name not in implied or implied[name].kind == "category":
                implied[name] = column
    for name, kind in model.columns.items():
        if name not in implied or implied[name].kind != kind:  # An equal kind keeps its implied shape.
            implied[name] = Column(kind)
    return implied


def check_first_input(model: Model, required_columns: Iterable[str], row: Mapping[Any, Any]) -> None:
    """Check `row` for the columns that the model names.

    Unlike a file, a dict may omit a column. So an absent column is an error only if `row` has a similar key, which
    suggests a misspelling, and is otherwise a warning.
    """
    row_keys = {normalize_column_name(key): key for key in flatten_row(row)}
    input_columns = dict.fromkeys([*required_columns, *model.columns, *model.audit])
    named_columns = (*input_columns, *model.ignore, model.label, model.id, model.time)
    unmatched_keys = row_keys.keys() - {normalize_column_name(name) for name in named_columns if name}
    for name in (*input_columns, *model.ignore):
        normalized_name = normalize_column_name(name)
        if normalized_name in row_keys:
            continue
        problem = f'the model names the column "{name}", which the first input does not have'
        remedy = f'If only its value is missing, give "{name}" as None.'
        similar_keys = get_close_matches(normalized_name, unmatched_keys, n=1, cutoff=_MIN_MISSPELLING_SIMILARITY)
        if similar_keys:
            raise ModelError(problem, f'Did you mean "{row_keys[similar_keys[0]]}"? {remedy}')
        if name in input_columns:
            warnings.warn(f"{problem}. {remedy}", stacklevel=2)
