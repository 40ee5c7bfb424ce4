"""`report`: compute a run's metrics, and write them as one HTML file."""

import os
from collections.abc import Sequence
from functools import partial
from itertools import chain
from pathlib import Path

import pyarrow as pa

from postprob.commands.input_paths import list_logged_source_paths
from postprob.engines.pipeline import ActorPipeline
from postprob.log.reader import LogReader
from postprob.log.storage import Location
from postprob.metrics import Metrics, measure
from postprob.metrics.report_kinds import RUN_REPORT
from postprob.model.explanation import compute_importance
from postprob.runtime.arithmetic_detection import run_with_logged_model
from postprob.runtime.outcomes import read_outcomes
from postprob.runtime.prediction import list_used_columns, predict_batch
from postprob.runtime.replay import rebuild_state
from postprob.runtime.summary import describe_label_delay
from postprob.schema.changes import RuleChange
from postprob.schema.column_names import normalize_column_name
from postprob.schema.errors import InputError, suggest_names
from postprob.schema.events import build_dictionary_array
from postprob.schema.output_file import OutputFile
from postprob_primitives import buffers
from postprob_primitives.jit import Array

_IMPORTANCE_SAMPLE_SIZE = 500


def report(
    run: Location,
    path: str | os.PathLike[str] | None = None,
    *,
    by: str | None = None,
    window: int | None = None,
    head: str | None = None,
) -> Metrics:
    """Measure a run overall, in windows of `window` inputs, and grouped `by` a column. With `path`, write the page.

    With `head`, later inputs and labels are ignored.
    """
    log = LogReader(run, head)
    by = None if by is None else _find_logged_column(log, by)
    if path is None:
        return measure(read_outcomes(log, [by] if by else []), window=window, by=by)
    output = OutputFile(path, RUN_REPORT, list_logged_source_paths(log, path), create_directory=True)
    return run_with_logged_model(log, {}, lambda pipeline: _write_report(pipeline, log, output, by, window))


def _find_logged_column(log: LogReader, name: str) -> str:
    columns = {normalize_column_name(column): column for column in log.end_position.columns}
    if normalize_column_name(name) not in columns:
        raise InputError(f'the log has no column "{name}"', suggest_names(name, columns.values()))
    return columns[normalize_column_name(name)]


def _write_report(
    pipeline: ActorPipeline, log: LogReader, output: OutputFile, by: str | None, window: int | None
) -> Metrics:
    from postprob.metrics.reports import Regions, write_run_report

    importance = _measure_importance(pipeline, log)
    rebuild_state(pipeline, log)
    input_columns, regions = [by] if by else [], None
    used_columns = list_used_columns(pipeline)
    if [pipeline.configuration.columns[name].kind for name in used_columns] == ["number", "number"]:
        regions = Regions(used_columns[0], used_columns[1], partial(_decide_points, pipeline, used_columns))
        input_columns += used_columns
    return write_run_report(
        output,
        title=Path(log.storage.name).name,
        facts=_describe_run(pipeline, log),
        stretches=read_outcomes(log, input_columns),
        importance=importance,
        regions=regions,
        by=by,
        window=window,
    )


def _describe_run(pipeline: ActorPipeline, log: LogReader) -> dict[str, str]:
    model, count = pipeline.configuration.model, len(pipeline.plan.characteristics)
    noun = "characteristic" if count == 1 else "characteristics"
    rule_changes = [change for change in pipeline.configuration.changes if isinstance(change, RuleChange)]
    return {
        "Model": f"{model.preset or 'its own'}: {count:,} {noun}, {model.combiner.kind}",
        "Labels": describe_label_delay(model),
        **{f"Rule changed at input {change.t:,}": change.reason for change in rule_changes},
        "Head": log.head,
    }


def _decide_points(pipeline: ActorPipeline, columns: Sequence[str], x: Array, y: Array) -> Sequence[str | None]:
    points = pa.table([buffers.from_numpy(x), buffers.from_numpy(y)], names=list(columns))
    decisions = predict_batch(pipeline, points)
    return list(build_dictionary_array(decisions.action, decisions.actions).to_pylist())


def _measure_importance(pipeline: ActorPipeline, log: LogReader) -> list[tuple[str, float]]:
    """Return each characteristic's share of the evidence on the last inputs, before those inputs were learned."""
    input_count = log.end_position.input_count
    start = input_count - min(_IMPORTANCE_SAMPLE_SIZE, input_count // 5)
    rebuild_state(pipeline, log, stop_t=start)
    if not pipeline.patterns or start == input_count:
        return []
    batches = (segment.read_events() for segment in log.read_segments(log.find_segment_number(start) - 1))
    sample = (events.slice(events.find_input_row(start), len(events)) for events in batches)
    inspections = chain.from_iterable(pipeline.inspect_inputs(events.inputs, events.input_count) for events in sample)
    return compute_importance(pipeline.plan, inspections)
