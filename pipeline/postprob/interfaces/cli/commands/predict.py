"""`postprob predict`."""

import sys
from collections.abc import Callable, Iterator
from functools import partial
from typing import TYPE_CHECKING, Annotated, Any, Unpack

from typer import Option

import postprob
from postprob.interfaces.cli import options
from postprob.interfaces.cli.failures import build_error_fields, translate_exception
from postprob.interfaces.cli.process import configure_process
from postprob.interfaces.cli.terminal import (
    format_json,
    print_error,
    print_json,
    print_line,
    print_table,
    print_written_decisions,
    write_output,
)
from postprob.schema.options import ReadOptions

if TYPE_CHECKING:
    import pyarrow as pa

_PredictionStream = Callable[[Callable[["pa.Table"], None]], None]
"""Calls its argument with each table of decisions, and at least once."""

_MAX_PREVIEW_ROWS = 50
_MAX_SLICE_CELLS = 50_000
"""The maximum number of cells that are converted to text at once."""


@options.add_shared_options
def handle_predict(
    run: options.Run,
    data: options.Data,
    out: Annotated[str | None, Option(metavar="FILE", help="A Parquet or CSV file. Default: print CSV.")] = None,
    id: options.Id = None,
    head: options.Head = None,
    plugins: options.Plugins = None,
    as_json: options.Json = False,
    **shared_options: Unpack[ReadOptions],
) -> int:
    """Decide on each input with a run's current state, without learning or logging."""
    from postprob.commands.predict import stream_predictions

    configure_process(plugins)
    stream = partial(stream_predictions, run, data, id=id, head=head, **shared_options)
    if out:
        print_written_decisions(out, postprob.predict(run, data, out, id=id, head=head, **shared_options), as_json)
    elif as_json:
        return _print_json_object(stream)
    elif not (sys.stdout and sys.stdout.isatty()):
        _print_csv(stream)
    elif data == ["-"]:
        stream(_print_json_lines)
    else:
        _print_preview(stream)
    return 0


def _print_json_object(stream: _PredictionStream) -> int:
    """Print one object, with a line for each decision, and return the exit status. An error ends the same object."""
    row_count = 0

    def print_rows(decisions: "pa.Table") -> None:
        nonlocal row_count
        for table in _slice_table(decisions):
            # A separator starts its line, so that a line is complete before the next row is known.
            prefix = "," if row_count else '{"decisions": [\n'
            write_output(prefix + "\n,".join(map(format_json, table.to_pylist())) + "\n")
            row_count += len(table)

    error_fields: dict[str, Any] = {}
    exit_status = 0
    try:
        stream(print_rows)
    except (Exception, SystemExit) as exception:
        if not row_count:
            raise
        error = translate_exception(exception)
        print_error(error)
        error_fields, exit_status = build_error_fields(error), error.exit_status
    if row_count:
        write_output("], " + format_json({"events": row_count, **error_fields}).removeprefix("{") + "\n")
    else:
        print_json({"decisions": [], "events": 0})
    return exit_status


def _print_json_lines(decisions: "pa.Table") -> None:
    for table in _slice_table(decisions):
        for row in table.to_pylist():
            print_json(row)


def _print_preview(stream: _PredictionStream) -> None:
    rows: list[list[object]] = []
    column_names: list[str] = []
    row_count = 0

    def collect_rows(decisions: "pa.Table") -> None:
        nonlocal column_names, row_count
        rows.extend(list(row.values()) for row in decisions[: _MAX_PREVIEW_ROWS - len(rows)].to_pylist())
        column_names = decisions.column_names
        row_count += len(decisions)

    stream(collect_rows)
    print_table(rows, column_names)
    print_line(f"{len(rows)} of {row_count:,} rows. --out FILE writes them all.")


def _print_csv(stream: _PredictionStream) -> None:
    from postprob.commands.table_writer import encode_csv

    is_first_table = True

    def print_rows(decisions: "pa.Table") -> None:
        nonlocal is_first_table
        if is_first_table:
            write_output(encode_csv(decisions[:0], include_header=True))
            is_first_table = False
        for table in _slice_table(decisions):
            write_output(encode_csv(table, include_header=False))

    stream(print_rows)


def _slice_table(table: "pa.Table") -> Iterator["pa.Table"]:
    slice_length = max(_MAX_SLICE_CELLS // table.num_columns, 1)
    return (table.slice(start, slice_length) for start in range(0, len(table), slice_length))
