"""The table of a sweep's results. Nothing in it depends on the engine or the time of execution."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from postprob.commands.sweep.trials import Trial, TrialResult, format_setting_value
from postprob.commands.table_writer import open_parquet_writer, read_written_column_names
from postprob.schema.output_file import OutputFile, OutputKind
from postprob_primitives import buffers

_NUMERIC_RESULT_DTYPES: dict[str, type[np.number[Any]]] = {
    "events": np.int64,
    "labelled": np.int64,
    "accuracy": np.float64,
    "log_loss": np.float64,
    "mean_loss": np.float64,
    "characteristics": np.int64,
    "memory_used": np.int64,
}
_STRING_RESULT_FIELDS = "error", "decisions"


def build_results_table(results: Sequence[tuple[Trial, TrialResult]]) -> pa.Table:
    """Return a table with a row for each trial, in the order of `results`."""
    trials = [trial for trial, _ in results]
    columns = {
        "data": buffers.from_strings([trial.dataset.name for trial in trials]),
        "model": buffers.from_strings([trial.model_name for trial in trials]),
    }
    for key in trials[0].settings:
        columns[f"setting.{key}"] = _build_setting_column([trial.settings[key] for trial in trials])
    columns["seed"] = buffers.from_optional([trial.seed for trial in trials], np.int64)
    for name, dtype in _NUMERIC_RESULT_DTYPES.items():
        columns[name] = buffers.from_optional([getattr(result, name) for _, result in results], dtype)
    for name in _STRING_RESULT_FIELDS:
        columns[name] = buffers.from_strings([getattr(result, name) for _, result in results])
    columns["run"] = buffers.from_strings([trial.run_directory for trial in trials])
    return pa.table(columns)


def write_results_table(output: OutputFile, table: pa.Table) -> None:
    with output.open() as file, open_parquet_writer(file, table.schema) as writer:
        writer.write_table(table)


def _is_results_table(path: Path) -> bool:
    names = read_written_column_names(path)
    return names[:2] == ["data", "model"] and names[-2:] == ["decisions", "run"]


RESULTS_TABLE_KIND = OutputKind("table of sweep results", _is_results_table)


def _build_setting_column(values: list[Any]) -> pa.Array:
    value_types = {type(value) for value in values}
    if value_types <= {int, float}:
        return buffers.from_optional(values, np.int64 if value_types == {int} else np.float64)
    return buffers.from_strings([format_setting_value(value) for value in values])
