"""Build chunks from cell blocks: declare each column when its first value appears, and convert the cells."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import TypeVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from postprob.schema.columns import Column
from postprob.schema.errors import InputError
from postprob.schema.names import MAX_PATTERN_COUNT, decode_dictionary
from postprob.sources.cells import CellBlock, Cells
from postprob.sources.chunk import Chunk
from postprob.sources.column_layout import ColumnLayout
from postprob.sources.conversion import BlockConverter, convert_ids, get_null_array, reject_nulls
from postprob.sources.errors import CellError
from postprob.sources.kind_inference import (
    find_first_identifier,
    find_first_value,
    has_integer_sample,
    infer_column,
    infer_time_key_column,
    is_continuous,
)
from postprob.sources.limits import SAMPLE_ROWS, check_column_count
from postprob.sources.time_conversion import compute_time_keys
from postprob_primitives import buffers

T = TypeVar("T")


class _LocatedCellError(Exception):
    """A `CellError` with the name of its column and the index of its row in the block."""

    def __init__(self, cell_error: CellError, column_name: str, row_index: int) -> None:
        self.cell_error = cell_error
        self.column_name = column_name
        self.row_index = row_index


class ChunkBuilder:
    """Builds the chunks of one pass over a source, and adds the columns that it declares to `layout.columns`."""

    def __init__(self, layout: ColumnLayout) -> None:
        self._layout = layout
        self._converter = BlockConverter(layout.request, layout.columns)
        self._integer_column_names: set[str] = set()
        """The columns inferred to be numbers from integers alone. A later identifier, such as 007, is an error."""
        self._time_key_column: Column | None = None
        """The kind shared by the `time` and `known_at` columns. The first value in either one determines it."""
        self._is_label_check_complete = False
        self._is_first_chunk = True
        self._previous_block_progress = 0.0

    def build_chunks(self, block: CellBlock) -> Iterator[Chunk]:
        """Yield the rows of `block`, starting a new chunk at the first value of an undeclared column.

        All columns whose first value is in the next `SAMPLE_ROWS` rows are declared together.
        """
        self._reject_continuous_labels(block)
        first_row_by_name = self._find_undeclared_columns(block)
        start = 0
        while start < block.row_count:
            if self._is_first_chunk or start in first_row_by_name.values():
                for name, first_row in list(first_row_by_name.items()):
                    if first_row < start + SAMPLE_ROWS:
                        self._declare_column(name, block.cells[name][first_row:])
                        del first_row_by_name[name]
                self._is_first_chunk = False
            stop = min(first_row_by_name.values(), default=block.row_count)
            yield from self._build_chunk_until_error(block, start, stop)
            start = stop
        self._previous_block_progress = block.progress or 0.0

    def _find_undeclared_columns(self, block: CellBlock) -> dict[str, int]:
        """Return the row index of the first value of each undeclared input column that has a value in `block`."""
        first_row_by_name = {}
        for name, cells in block.cells.items():
            if name not in self._layout.columns and self._layout.is_input(name):
                first_row = find_first_value(cells)
                if first_row is not None:
                    first_row_by_name[name] = first_row
        return first_row_by_name

    def _declare_column(self, name: str, cells: Cells) -> None:
        column = infer_column(cells, self._layout.request, name)
        self._layout.columns[name] = column
        check_column_count(self._layout.source_name, len(self._layout.columns))
        if column.kind == "number" and not cells.declared_kind and has_integer_sample(cells):
            self._integer_column_names.add(name)

    def _reject_continuous_labels(self, block: CellBlock) -> None:
        """Check the labels of each block, until one block has `SAMPLE_ROWS` rows from its first label on."""
        name = self._layout.label_name
        if self._is_label_check_complete or name not in block.cells:
            return
        labels = block.cells[name]
        first_row = find_first_value(labels)
        if first_row is None:
            return
        self._is_label_check_complete = block.row_count - first_row >= SAMPLE_ROWS
        if labels.declared_kind != "category" and is_continuous(labels[first_row:]):
            raise InputError(
                f'{self._layout.source_name}: the label column "{name}" holds continuous numbers, not patterns',
                "postprob predicts discrete patterns. Group the numbers into ranges, or choose another label column.",
            )

    def _build_chunk_until_error(self, block: CellBlock, start: int, stop: int) -> Iterator[Chunk]:
        """Yield the rows in [`start`, `stop`) as one chunk. If a cell is invalid, yield the rows before it and raise.

        Columns are converted one at a time, so a retry may find an earlier invalid cell in another column.
        """
        earliest_error = None
        while start < stop:
            try:
                chunk = self._build_chunk(block, slice(start, stop))
            except _LocatedCellError as error:
                earliest_error = error
                stop = error.row_index
            else:
                yield chunk
                break
        if earliest_error is not None:
            raise self._create_input_error(block, earliest_error)

    def _create_input_error(self, block: CellBlock, error: _LocatedCellError) -> InputError:
        cells = block.cells.get(error.column_name)
        value = None if cells is None else cells.values[error.row_index].as_py()
        problem, remedy = error.cell_error.format_message(error.column_name, value)
        return InputError(f"{self._layout.source_name}: {block.locate_row(error.row_index)}, {problem}", remedy)

    def _build_chunk(self, block: CellBlock, rows: slice) -> Chunk:
        layout = self._layout
        row_count = rows.stop - rows.start

        def convert_column(name: str | None, convert_cells: Callable[[CellBlock, str, slice], T]) -> T | None:
            """Call `convert_cells` unless `name` is None. A column that `block` lacks is treated as all null."""
            if name is None:
                return None
            is_present = name in block.cells
            column_block = block if is_present else replace(block, cells={name: Cells(pa.nulls(block.row_count))})
            try:
                return convert_cells(column_block, name, rows)
            except CellError as error:
                raise _LocatedCellError(error, name, rows.start + error.row_index) from None

        input_arrays = [convert_column(name, self._convert_input) for name in layout.columns]
        has_labels = layout.request.require_label or layout.label_name in block.cells
        chunk = Chunk(
            row_count=row_count,
            columns=dict(layout.columns),
            inputs=_build_input_batch(input_arrays, list(layout.columns), row_count),
            labels=convert_column(layout.label_name, self._convert_labels) if has_labels else None,
            ids=convert_column(layout.id_name, self._convert_ids),
            time=convert_column(layout.time_name, self._convert_time_keys),
            known_at=convert_column(layout.known_at_name, self._convert_time_keys),
            progress=self._interpolate_progress(block, rows.stop),
        )
        self._reject_early_labels(chunk, rows.start)
        return chunk

    def _reject_early_labels(self, chunk: Chunk, first_row: int) -> None:
        if chunk.time is None or chunk.known_at is None:
            return
        if (row_index := buffers.find_first_true(chunk.known_at < chunk.time)) is not None:
            error = CellError(
                f'is earlier than the row\'s "{self._layout.time_name}", so the label would leak',
                "A label cannot be known before its input. Give both columns the same unit, zone and precision.",
            )
            raise _LocatedCellError(error, str(self._layout.known_at_name), first_row + row_index)

    def _interpolate_progress(self, block: CellBlock, stop: int) -> float | None:
        """Return the fraction of the source that precedes row `stop` of `block`."""
        if not block.progress:
            return block.progress
        remaining_fraction = 1 - stop / block.row_count
        return block.progress - (block.progress - self._previous_block_progress) * remaining_fraction

    def _convert_input(self, block: CellBlock, name: str, rows: slice) -> pa.Array:
        column = self._layout.columns[name]
        if not self._layout.is_input(name):  # The column is declared, but is now ignored, or the label, id or known_at.
            return get_null_array(rows.stop - rows.start, column.kind)
        if name in self._integer_column_names:
            row_index = find_first_identifier(decode_dictionary(block.cells[name].values[rows]))
            if row_index is not None:
                problem = "looks like an identifier, but the preceding rows were read as numbers"
                raise CellError(problem, "Give --kind COLUMN=category, or --kind COLUMN=number.", row_index)
        return self._converter.convert_column(block, name, rows, column)

    def _convert_ids(self, block: CellBlock, name: str, rows: slice) -> pa.Array:
        return convert_ids(block.cells[name][rows])

    def _convert_labels(self, block: CellBlock, name: str, rows: slice) -> pa.DictionaryArray:
        """Convert the labels, and refuse too many distinct ones before any is learned."""
        labels = self._converter.convert_labels(block, name, rows)
        if len(labels.dictionary) > MAX_PATTERN_COUNT and (
            (label_count := pc.count_distinct(labels.indices).as_py()) > MAX_PATTERN_COUNT
        ):
            raise InputError(
                f'{self._layout.source_name}: the label column "{name}" has at least {label_count:,} distinct values, '
                f"which is over the limit of {MAX_PATTERN_COUNT:,} patterns",
                "Check that the label column holds classes, not ids or measurements.",
            )
        return labels

    def _convert_time_keys(self, block: CellBlock, name: str, rows: slice) -> NDArray[np.int64]:
        """Convert the `time` or the `known_at` column."""
        request = self._layout.request
        self._time_key_column = self._time_key_column or infer_time_key_column(block.cells[name], request)
        try:
            if self._time_key_column == Column("number"):
                values = self._converter.convert_column(block, name, rows, self._time_key_column)
            else:
                values = self._converter.convert_times(block, name, rows)
        except CellError as error:
            if "--kind" in error.remedy or error.problem.startswith("is a number"):  # --kind does not apply here.
                error.remedy = (
                    "--time and --known-at need dates and times throughout, or numbers throughout. "
                    "Give --time-unit for epoch times, or --time-format for another notation."
                )
            raise
        is_time_column = name == self._layout.time_name
        if is_time_column:
            reject_nulls(values, "cannot be a time", "Give every row a time, or omit --time.")
        # In a repeated hour, an input takes the earlier instant and a label the later, so that no label leaks.
        return compute_time_keys(values, request.zone, fold=0 if is_time_column else 1)


def _build_input_batch(arrays: list[pa.Array], names: list[str], row_count: int) -> pa.RecordBatch:
    if not arrays:  # A batch without columns has a row count only if its last column was removed.
        return pa.RecordBatch.from_arrays([pa.nulls(row_count)], names=[""]).select([])
    return pa.RecordBatch.from_arrays(arrays, names=names)
