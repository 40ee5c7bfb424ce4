"""`export`: write a run's decisions as one Parquet or CSV file. It needs no arithmetic, so it reads any version."""

import os
from collections.abc import Iterator

import pyarrow as pa

from postprob.commands.input_paths import list_logged_source_paths
from postprob.commands.table_writer import DecisionFile
from postprob.log.reader import LogReader
from postprob.log.storage import Location
from postprob.model.rules import Rule
from postprob.runtime.decision_table import build_decision_table, build_empty_decision_table
from postprob.runtime.outcomes import LateLabelIndex, OutcomeBuilder
from postprob.schema.columns import build_arrow_schema
from postprob.schema.prefetch import map_with_prefetch


def export(run: Location, path: str | os.PathLike[str], *, head: str | None = None) -> int:
    """Write a row for each decision, with its latest label up to `head`, and return the number of rows."""
    log = LogReader(run, head)
    decision_file = DecisionFile(path, list_logged_source_paths(log, path))
    with decision_file.open_writer() as write_table:
        for table in _read_decision_tables(log):
            write_table(table)
    return decision_file.row_count


def _read_decision_tables(log: LogReader) -> Iterator[pa.Table]:
    """Yield at least one table. All have the same schema."""
    patterns, input_schema = log.end_position.configuration.all_patterns, build_arrow_schema(log.end_position.columns)
    builder = OutcomeBuilder(LateLabelIndex(log))
    yield build_empty_decision_table(patterns, input_schema)
    segments = log.read_segments()
    for events, decisions in map_with_prefetch(
        lambda segment: (segment.read_events(), segment.read_decisions()), segments
    ):
        if events.input_count:
            yield build_decision_table(
                builder.build_outcomes(events, decisions, Rule()), events, patterns, input_schema
            )
