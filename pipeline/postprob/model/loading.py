"""Read a model from a preset's name, a TOML file or a dict, and fill in its defaults."""

import os
import tomllib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, get_args

from pydantic import ValidationError

from postprob.model.limits import ENFORCE_LIMITS
from postprob.model.schema import Model, Preset
from postprob.model.validation_errors import translate_validation_error
from postprob.schema.errors import ModelError

ModelSource = str | os.PathLike[str] | Mapping[str, Any]
PRESETS: tuple[str, ...] = get_args(Preset)
_COMBINER_BY_PRESET = {"auto": "learned", "bayes": "product", "richards": "homogeneity"}
_MAX_FILE_BYTES = 16 << 20


def read_model_source(source: ModelSource) -> dict[str, Any]:
    """Return the tables of `source`, without validating them."""
    if isinstance(source, Mapping):
        return dict(source)
    if isinstance(source, str) and source.lower() in PRESETS:
        return {"preset": source.lower()}
    remedy = f"Give a TOML file, a dict, or a preset: {', '.join(PRESETS)}."
    if not isinstance(source, str | os.PathLike):
        raise ModelError(f"a model cannot be of the type {type(source).__name__}", remedy)
    try:
        with Path(source).open("rb") as file:
            content = file.read(_MAX_FILE_BYTES + 1)
        if len(content) > _MAX_FILE_BYTES:
            raise ValueError(f"it is larger than {_MAX_FILE_BYTES >> 20} MB")
        return tomllib.loads(content.decode("utf-8-sig"))
    except OSError as error:
        raise ModelError(f"{source}: {error.strerror}", remedy) from None
    except (ValueError, RecursionError) as error:
        raise ModelError(f"{source} is not TOML in UTF-8: {error}", "Correct the file's syntax or encoding.") from None


@contextmanager
def prefix_model_errors(source: ModelSource | None) -> Iterator[None]:
    """If `source` is a file, put its path before the message of any `ModelError`."""
    try:
        yield
    except ModelError as error:
        is_file = not (source is None or isinstance(source, Mapping) or source in PRESETS)
        if not is_file or error.problem.startswith(str(source)):
            raise
        raise ModelError(f"{source}: {error.problem}", error.remedy) from None


def parse_model(tables: Mapping[str, Any], model_class: type[Model] = Model) -> Model:
    """Validate `tables`, and fill in the preset, the combiner's kind and the patterns if they are omitted."""
    combiner_table = tables.get("combiner", {})
    omits_combiner_kind = isinstance(combiner_table, Mapping) and "kind" not in combiner_table
    # The default kind depends on the validated model, so a placeholder stands for it during validation.
    complete_tables = {**tables, "combiner": {**combiner_table, "kind": ""}} if omits_combiner_kind else tables
    try:
        model = model_class.model_validate(complete_tables, context=ENFORCE_LIMITS if model_class.has_limits else None)
    except ValidationError as error:
        raise translate_validation_error(error, tables) from None
    defaults: dict[str, Any] = {}
    if not model.preset and model.uses_preset_characteristics:
        defaults["preset"] = "auto"
    if omits_combiner_kind:
        defaults["combiner"] = model.combiner.model_copy(update={"kind": _get_default_combiner_kind(model)})
    if not model.patterns:
        pattern_tables = (*model.list_pattern_tables(), *model.decision.list_pattern_tables())
        defaults["patterns"] = list(dict.fromkeys(pattern for table in pattern_tables for pattern in table))
    model = model.model_copy(update=defaults)
    if model.has_limits:
        model.decision.check_minimax_size(len(model.patterns))
    return model


def _get_default_combiner_kind(model: Model) -> str:
    if model.preset:
        return _COMBINER_BY_PRESET[model.preset]
    # Bayes' rule uses given weights and probabilities exactly, whereas the learned combiner would reweight them.
    return "product" if model.combiner.weights or any(model.list_pattern_tables()) else "learned"


def list_differences(old: Any, new: Any, key: str = "") -> Iterator[str]:
    """Describe each difference between two models that are given as plain data. `key` is the path of both values."""
    if isinstance(old, dict) and isinstance(new, dict):
        for name in old | new:
            yield from list_differences(old.get(name), new.get(name), f"{key}.{name}".lstrip("."))
    elif key == "characteristic" and len(old) == len(new):
        for number, (old_table, new_table) in enumerate(zip(old, new, strict=True), 1):
            yield from list_differences(old_table, new_table, f"{key}[{number}]")
    elif key == "characteristic":
        yield f"there were {len(old)} characteristics and are now {len(new)}"
    elif old != new:
        yield f"{key} was {old!r} and is now {new!r}"
