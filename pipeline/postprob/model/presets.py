"""The characteristics that a preset generates for newly declared columns, as the tables of a model file.

They are written to the log, so a later change here cannot change a replay.
"""

from collections.abc import Iterator, Mapping

from postprob.model import auto
from postprob.model.auto import Table
from postprob.model.schema import Model
from postprob.schema.columns import Column


def generate_preset_characteristics(
    model: Model, new_columns: Mapping[str, Column], earlier_columns: Mapping[str, Column] | None
) -> list[Table]:
    """Return the tables for `new_columns`, whatever their order. `earlier_columns` is None at the start of a run."""
    if not model.uses_preset_characteristics:
        return []
    columns = {name: new_columns[name] for name in sorted(new_columns) if name not in model.audit}
    if model.preset == "auto":
        return list(auto.generate_characteristics(model, columns, earlier_columns))
    return [table for name, column in columns.items() for table in _generate_column_tables(name, column, model.memory)]


def _generate_column_tables(name: str, column: Column, memory: int) -> Iterator[Table]:
    """Yield the tables of the `bayes` and `richards` presets for one column."""
    match column.kind:
        case "number" | "category":
            yield {"kind": column.kind, "column": name}
        case "text":
            yield {"kind": "words", "column": name}
        case "sparse":
            yield auto.create_sparse_table(name, memory)
        case "time":
            yield from ({"kind": "time", "column": name, "part": part} for part in ("hour", "weekday", "month"))
        case "array":
            yield auto.create_array_table(name, column)
