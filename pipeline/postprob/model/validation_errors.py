"""Translate Pydantic's validation errors into a `ModelError` that gives the key, the problem and the remedy."""

from collections.abc import Mapping
from typing import Any, get_args

from pydantic import ValidationError

from postprob.model.characteristics import KINDS, PLUGIN_TAG, PluginCharacteristic
from postprob.model.fields import StrictModel
from postprob.model.plugin_registry import find_plugin
from postprob.model.schema import Model
from postprob.schema.errors import ModelError, suggest_names

KeyPath = list[str | int]
"""The keys and list indices that lead to a value in a model file."""
ErrorLocation = tuple[str | int, ...]
"""Pydantic's `loc`: a key path that also has the tag or the type name of each member of a union."""

_KIND_TAG_DEPTH = 2
"""The position of the tag in a location such as ("characteristic", 0, "category", "column")."""


def translate_validation_error(error: ValidationError, tables: Mapping[str, Any]) -> ModelError:
    """Return a `ModelError` for the most informative of the failures that validating `tables` gave."""
    failure = _select_failure(error, tables)
    location = failure["loc"]
    path = _get_key_path(location, tables)
    key = _format_key_path(path)
    if _get_kind_tag(location) == PLUGIN_TAG:
        _check_kind_exists(tables["characteristic"][path[1]], _format_key_path(path[:2]))
    match failure["type"]:
        case "extra_forbidden":
            return _create_unknown_key_error(path, location)
        case "missing":
            missing_key = _format_key_path([*path, location[-1]])
            return ModelError(f"{missing_key} is missing", "Add it: see docs/model-files.md.")
        case "value_error" if isinstance(cause := failure["ctx"]["error"], ModelError):
            return ModelError(f"{key} {cause.problem}", cause.remedy)
        case "list_type" if path[-1] in ("characteristic", "known") and isinstance(failure["input"], Mapping):
            return ModelError(f"{key} is one table, not a list", "Put its header in double brackets: [[...]].")
        case "int_parsing_size":
            remedy = "It is too large: see the limits in docs/model-files.md."
        case "model_type" | "dict_type":
            remedy = "It should be a table."
        case _:
            remedy = failure["msg"].replace("Input", "It").replace(" after validation", "") + "."
    return ModelError(f"{key} cannot be {failure['input']!r:.60}", remedy)


def _select_failure(error: ValidationError, tables: Mapping[str, Any]) -> Mapping[str, Any]:
    """Select the first unknown key, which often causes the other failures, or else a failure of the first bad key."""
    failures = error.errors(include_url=False)
    for failure in failures:
        if failure["type"] == "extra_forbidden":
            return failure
    # A key with a union type fails once for each member. Prefer the member whose validation got furthest.
    path = _get_key_path(failures[0]["loc"], tables)
    alternatives = [failure for failure in failures if _get_key_path(failure["loc"], tables)[: len(path)] == path]
    return min(alternatives, key=lambda failure: (failure["type"].endswith("_type"), -len(failure["loc"])))


def _get_kind_tag(location: ErrorLocation) -> str | None:
    if len(location) > _KIND_TAG_DEPTH and location[0] == "characteristic":
        return str(location[_KIND_TAG_DEPTH])
    return None


def _get_key_path(location: ErrorLocation, tables: Mapping[str, Any]) -> KeyPath:
    """Return the elements of `location` that are keys or indices in `tables`."""
    path: KeyPath = []
    node: Any = tables
    for depth, element in enumerate(location):
        is_kind_tag = depth == _KIND_TAG_DEPTH and location[0] == "characteristic"
        keys = range(len(node)) if isinstance(node, list | tuple) else node
        if not is_kind_tag and isinstance(keys, Mapping | range) and element in keys:
            path.append(element)
            node = node[element]
    return path


def _format_key_path(path: KeyPath) -> str:
    """Format `path` with its indices counted from 1, as in "characteristic[1].column"."""
    return "".join(f"[{key + 1}]" if isinstance(key, int) else f".{key}" for key in path)[1:] or "the model"


def _check_kind_exists(table: Any, key: str) -> None:
    if not isinstance(table, Mapping):
        return
    if not isinstance(table.get("kind"), str):
        raise ModelError(f"{key}.kind is missing", f"Give one of: {', '.join(sorted(KINDS))}.") from None
    try:
        find_plugin("characteristic", table["kind"], built_in_kinds=KINDS)
    except ModelError as error:
        raise ModelError(f"{key}.kind: {error.problem}", error.remedy) from None


def _create_unknown_key_error(path: KeyPath, location: ErrorLocation) -> ModelError:
    table_class = _find_table_class(path[:-1], _get_kind_tag(location))
    name = str(path[-1])
    remedy = suggest_names(name, table_class.model_fields)
    if name in Model.model_fields:
        remedy = f"Move it above the first [table], if it is the model's own {name}. {remedy}"
    elif table_class is PluginCharacteristic:
        remedy = f"A kind of your own takes its options in `settings`. {remedy}"
    return ModelError(f"{_format_key_path(path)} is not a key that belongs here", remedy)


def _find_table_class(path: KeyPath, kind_tag: str | None) -> type[StrictModel]:
    """Return the class that validates the table at `path`. `kind_tag` is given if that is inside a characteristic."""
    table_class: type[StrictModel] = Model
    if kind_tag is not None:
        table_class = KINDS.get(kind_tag, PluginCharacteristic)
        path = path[_KIND_TAG_DEPTH:]
    for key in path:
        if key in table_class.model_fields:
            table_class = _find_nested_class(table_class.model_fields[key].annotation) or table_class
    return table_class


def _find_nested_class(annotation: Any) -> type[StrictModel] | None:
    """Return the table class inside a type such as `list[Table] | None`, if there is one."""
    if isinstance(annotation, type) and issubclass(annotation, StrictModel):
        return annotation
    return next(filter(None, map(_find_nested_class, get_args(annotation))), None)
