"""Feed a run's logged events to another model than the one that it was run with."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

import pyarrow as pa

from postprob.log.reader import LogReader
from postprob.model.configuration import ModelConfiguration, create_columns_change
from postprob.model.planner import Planner
from postprob.model.probabilities import order_by_patterns
from postprob.model.schema import Model
from postprob.schema.changes import Change, ColumnsChange
from postprob.schema.columns import ARROW_TYPES
from postprob.schema.errors import ModelError, suggest_names
from postprob.schema.events import EventBatch


def fit_model_to_log(log: LogReader, model: Model, check_patterns: bool = True) -> Model:
    """Return `model` with the logged kinds of its columns. Raise `ModelError` if the log cannot feed it."""
    columns, planner = log.end_position.columns, Planner(model)
    for name in planner.required_columns:
        if name not in columns:
            raise ModelError(f'the column "{name}" is not in the log', suggest_names(name, columns))
    patterns = list(dict.fromkeys([*model.patterns, *log.end_position.configuration.all_patterns]))
    for table in (*model.list_pattern_tables(), *model.decision.list_pattern_tables()) if check_patterns else ():
        order_by_patterns(table, patterns, "a table of the model")
    implied_columns = planner.get_implied_columns()
    kinds = {name: columns[name].kind for name in implied_columns if name in columns}
    if all(implied_columns[name].kind == kind for name, kind in kinds.items()):
        return model
    return model.model_copy(update={"columns": kinds})


def redeclare_columns(events: EventBatch, configuration: ModelConfiguration) -> EventBatch:
    """Replace the logged changes by `declare_logged_columns`, and add the columns that the model lacks."""
    changes: list[Change] = [*declare_logged_columns(events.changes, configuration)]
    return add_missing_columns(replace(events, changes=changes), configuration)


def declare_logged_columns(changes: Iterable[Change], configuration: ModelConfiguration) -> Iterator[ColumnsChange]:
    """Declare the columns of `changes` again, with the characteristics that the configuration's own preset picks."""
    model = configuration.model
    declared = configuration.columns if configuration.has_declared_columns else None
    for change in changes:
        if isinstance(change, ColumnsChange):
            new_columns = {name: column for name, column in change.columns.items() if name not in model.ignore}
            yield create_columns_change(model, new_columns, declared, change.t)


def add_missing_columns(events: EventBatch, configuration: ModelConfiguration) -> EventBatch:
    """A column that the model declares is null until the log has it."""
    missing_names = configuration.columns.keys() - events.inputs.schema.names
    if not events.input_count or not missing_names:
        return events
    inputs = dict(zip(events.inputs.schema.names, events.inputs.columns, strict=True))
    for name in missing_names:
        inputs[name] = pa.nulls(events.input_count, ARROW_TYPES[configuration.columns[name].kind])
    return replace(events, inputs=pa.record_batch(inputs))
