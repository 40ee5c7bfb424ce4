"""Write tables as Parquet or CSV, with protection against CSV formula injection, and recognize such files."""

import os
import re
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any, BinaryIO

import pyarrow as pa
import pyarrow.compute as pc

from postprob.schema.errors import InputError
from postprob.schema.names import format_value
from postprob.schema.output_file import OutputFile, OutputKind
from postprob.schema.threads import ThreadExecutor
from postprob_primitives import buffers

_FORMULA_PREFIX_REGEX = r"^[\t\r]|^\s*[=+\-@]"
_SIGNED_NUMBER_REGEX = r"^[+\-](\d+\.?\d*|\.\d+)([eE][+\-]?\d+)?$"
_DECISION_HEADER_REGEX = re.compile(rb'"t","label","decision",(?:"p_(?:[^"]|"")*+",)*"id"[,\n]')
_MAX_HEADER_BYTES = 1 << 22


class DecisionFile:
    """The output of `export` or `predict`. The extension of `path` selects Parquet or CSV."""

    def __init__(self, path: str | os.PathLike[str], input_paths: Iterable[Path]) -> None:
        extension = Path(path).suffix.lower()
        if extension not in (".parquet", ".csv"):
            raise InputError(f"{path}: unsupported file extension", "Use a file name that ends in .parquet or .csv.")
        self._is_csv = extension == ".csv"
        kind = OutputKind("table of decisions", _is_decision_csv if self._is_csv else _is_decision_parquet)
        self._output = OutputFile(path, kind, input_paths, create_directory=True)
        self.row_count = 0

    @contextmanager
    def open_writer(self) -> Iterator[Callable[[pa.Table], None]]:
        """Yield a function that appends a table. Call it at least once, and always with the same schema.

        A table is encoded and written in a thread, while the caller computes the next one.
        """
        with self._output.open() as file, ExitStack() as writer_stack, ThreadExecutor(1, "postprob-write") as executor:
            open_writer = _open_csv_writer if self._is_csv else open_parquet_writer
            writer = None
            pending_write: Future[None] | None = None

            def write_table(table: pa.Table) -> None:
                nonlocal writer, pending_write
                if self._is_csv:
                    table = escape_spreadsheet_formulas(table)
                if writer is None:
                    writer = writer_stack.enter_context(open_writer(file, table.schema))
                if pending_write:
                    pending_write.result()
                pending_write = executor.submit(writer.write_table, table)
                self.row_count += len(table)

            yield write_table
            assert pending_write, "no table was written"
            pending_write.result()


def encode_csv(table: pa.Table, include_header: bool) -> memoryview:
    from pyarrow import csv

    sink = pa.BufferOutputStream()
    csv.write_csv(escape_spreadsheet_formulas(table), sink, csv.WriteOptions(include_header=include_header))
    return memoryview(sink.getvalue())


def _open_csv_writer(file: BinaryIO, schema: pa.Schema) -> Any:
    from pyarrow import csv

    return csv.CSVWriter(file, schema)


def open_parquet_writer(file: BinaryIO, schema: pa.Schema) -> Any:
    from pyarrow import parquet

    # Dictionary-encoding the numeric columns would dominate the write time.
    string_column_names = [field.name for field in schema if field.type == pa.string()]
    return parquet.ParquetWriter(file, schema, use_dictionary=string_column_names)


def read_written_column_names(path: Path) -> list[str]:
    """Return the column names of a file that `open_parquet_writer` wrote, and an empty list for any other file.

    A copy that another program has saved differs in its creator, its metadata or the encoding of its integers.
    """
    from pyarrow import parquet

    try:
        metadata = parquet.read_metadata(str(path))
    except (pa.ArrowException, OSError):
        return []
    if not metadata.created_by.startswith("parquet-cpp-arrow") or set(metadata.metadata or ()) != {b"ARROW:schema"}:
        return []
    if metadata.num_row_groups:
        columns = map(metadata.row_group(metadata.num_row_groups - 1).column, range(metadata.num_columns))
        if any(column.physical_type == "INT64" and column.has_dictionary_page for column in columns):
            return []
    return list(metadata.schema.to_arrow_schema().names)


def _is_decision_parquet(path: Path) -> bool:
    names = [name for name in read_written_column_names(path) if not name.startswith("p_")]
    return names[:4] == ["t", "label", "decision", "id"]


def _is_decision_csv(path: Path) -> bool:
    with path.open("rb") as file:
        return _DECISION_HEADER_REGEX.match(file.read(_MAX_HEADER_BYTES)) is not None


def escape_spreadsheet_formulas(table: pa.Table) -> pa.Table:
    """Prepare `table` for CSV: convert list columns to text, and escape formulas in cells and column names."""
    columns = []
    for chunked_column in table.columns:
        column = chunked_column.combine_chunks()
        if pa.types.is_list(column.type):
            column = buffers.from_strings([format_value(cell) for cell in column.to_pylist()])
        if pa.types.is_string(column.type):
            column = _escape_strings(column)
        columns.append(column)
    column_names = _escape_strings(buffers.from_strings(table.column_names)).to_pylist()
    return pa.table(columns, names=column_names)


def _escape_strings(strings: pa.Array) -> pa.Array:
    """Prefix an apostrophe to each string that a spreadsheet would evaluate as a formula."""
    has_formula_prefix = pc.match_substring_regex(strings, _FORMULA_PREFIX_REGEX)
    is_signed_number = pc.match_substring_regex(strings, _SIGNED_NUMBER_REGEX)
    is_formula = pc.and_not(has_formula_prefix, is_signed_number)
    return pc.if_else(is_formula, pc.utf8_replace_slice(strings, 0, 0, "'"), strings)
