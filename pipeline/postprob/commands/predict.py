"""`predict`: compute decisions from a run's state, without learning or logging."""

import os
from collections.abc import Callable, Mapping, Sequence
from contextlib import closing
from itertools import chain
from typing import Any, Unpack

import pyarrow as pa

from postprob.commands.input_paths import list_logged_source_paths, list_source_paths
from postprob.commands.table_writer import DecisionFile
from postprob.engines.pipeline import ActorPipeline
from postprob.log.reader import LogReader
from postprob.log.storage import Location
from postprob.runtime.arithmetic_detection import run_with_logged_model
from postprob.runtime.prediction import PredictionStream
from postprob.runtime.replay import rebuild_state
from postprob.schema.options import FileOptions, ReadOptions, select_options, validate_options
from postprob.sources import Source, open_sources


def predict(
    run: Location,
    data: object,
    out: str | os.PathLike[str] | None = None,
    *,
    id: str | None = None,
    head: str | None = None,
    **options: Unpack[ReadOptions],
) -> Any:
    """Return a table with a row for each row of `data`. With `out`, write it to that file and return its length.

    `id` names a column to copy into the result. With `head`, the state is the one that the run had then.
    """
    if not out:
        tables: list[pa.Table] = []
        stream_predictions(run, data, tables.append, id=id, head=head, **options)
        return pa.concat_tables(tables)
    validate_options(options, ReadOptions)
    log, sources = LogReader(run, head), open_sources(data, use_thread=False)
    input_paths = chain(list_source_paths(source.name for source in sources), list_logged_source_paths(log, out))
    decision_file = DecisionFile(out, input_paths)
    with decision_file.open_writer() as write_table:
        _predict_sources(log, sources, write_table, id, options)
    return decision_file.row_count


def stream_predictions(
    run: Location,
    data: object,
    consume_table: Callable[[pa.Table], None],
    *,
    id: str | None = None,
    head: str | None = None,
    **options: Unpack[ReadOptions],
) -> None:
    """Pass each table of decisions to `consume_table` as soon as it is computed. There is at least one table."""
    validate_options(options, ReadOptions)
    _predict_sources(LogReader(run, head), open_sources(data, use_thread=False), consume_table, id, options)


def _predict_sources(
    log: LogReader,
    sources: Sequence[Source],
    consume_table: Callable[[pa.Table], None],
    id_column: str | None,
    options: Mapping[str, Any],
) -> None:
    file_options = {**log.end_position.configuration.read_options, **select_options(options, FileOptions)}
    stream = PredictionStream(sources, file_options, id_column)

    def predict_remaining_rows(pipeline: ActorPipeline) -> None:
        rebuild_state(pipeline, log)
        for table in stream.generate_tables(pipeline):
            consume_table(table)

    with closing(stream):
        run_with_logged_model(log, options, predict_remaining_rows)
