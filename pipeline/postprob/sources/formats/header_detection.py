"""Find the header row of delimited text or a spreadsheet, which may follow titles and blank rows."""

from collections.abc import Iterable, Sequence
from statistics import median_high

from postprob.schema.column_names import normalize_column_name
from postprob.sources.formats.row_blocks import TextRow
from postprob.sources.request import ReadRequest


def find_table_start(rows: Sequence[TextRow], request: ReadRequest) -> int:
    """Return the index of the header row or, for a source without a header, of the first data row.

    Unless a row names a requested column, this is the first row that has more than half of the median cell count.
    """
    if request.header and (header_index := find_header_by_names(rows, request)) is not None:
        return header_index
    cell_counts = [count_nonblank_cells(row) for row in rows]
    if not request.header:  # A data row may have missing values, so count its blank cells too.
        cell_counts = [len(row) if count else 0 for row, count in zip(rows, cell_counts, strict=True)]
    median_cell_count = median_high([count for count in cell_counts if count] or [0])
    return next((index for index, count in enumerate(cell_counts) if 2 * count > median_cell_count), 0)


def find_header_by_names(rows: Sequence[TextRow], request: ReadRequest) -> int | None:
    """Return the index of the header row that names the label column or, failing that, another requested column."""
    other_names = (request.id, request.time, *request.required, *request.columns)
    for column_names in ((request.label,), other_names):
        index = _find_row_with_any_name(rows, column_names)
        if index is not None and not _is_data_row(rows, index):
            return index
    return None


def extract_column_names(first_row: TextRow, request: ReadRequest) -> list[str]:
    """Return the cells of the table's first row or, for a source without a header, the column numbers from 1."""
    return list(first_row) if request.header else [str(index + 1) for index in range(len(first_row))]


def count_nonblank_cells(row: TextRow) -> int:
    return sum(1 for cell in row if cell.strip())


def _find_row_with_any_name(rows: Sequence[TextRow], column_names: Iterable[str | None]) -> int | None:
    normalized_names = {normalize_column_name(name) for name in column_names if name}
    if not normalized_names:
        return None
    matching_indices = (
        index for index, row in enumerate(rows) if not normalized_names.isdisjoint(map(normalize_column_name, row))
    )
    first_index = next(matching_indices, None)
    if first_index is not None and count_nonblank_cells(rows[first_index]) == 1:
        # The row may be a title that equals a column name, so prefer a later match with several cells.
        return next((index for index in matching_indices if count_nonblank_cells(rows[index]) > 1), first_index)
    return first_index


def _is_data_row(rows: Sequence[TextRow], index: int) -> bool:
    """Return whether the previous row has the same length and at least as many nonblank cells, unlike a title."""
    row = rows[index]
    previous_row = rows[index - 1] if index else ()
    return len(previous_row) == len(row) and count_nonblank_cells(previous_row) >= count_nonblank_cells(row)
