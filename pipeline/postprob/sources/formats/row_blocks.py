"""Batch numbered rows, and transpose lists of strings under a header into cell blocks."""

from collections.abc import Iterator, Sequence
from functools import partial
from itertools import islice
from typing import TypeVar

from postprob.schema.errors import InputError
from postprob.sources.cells import CellBlock, Cells, RowLocator
from postprob.sources.limits import compute_python_block_row_count
from postprob_primitives import buffers

T = TypeVar("T")
TextRow = Sequence[str]


def batch_numbered_rows(
    numbered_rows: Iterator[tuple[int, T]], batch_size: int, unit: str
) -> Iterator[tuple[list[T], RowLocator]]:
    """Yield up to `batch_size` rows at a time, with a locator that formats a row's number after the word `unit`.

    If `numbered_rows` raises, yield the preceding rows before re-raising the exception.
    """
    while True:
        row_numbers = []
        rows = []
        deferred_error = None
        try:
            for row_number, row in islice(numbered_rows, batch_size):
                row_numbers.append(row_number)
                rows.append(row)
        except Exception as error:
            deferred_error = error
        if rows:
            yield rows, partial(_locate_numbered_row, unit, row_numbers)
        if deferred_error:
            raise deferred_error
        if len(rows) < batch_size:
            return


def build_text_row_blocks(
    numbered_rows: Iterator[tuple[int, TextRow]], index_by_name: dict[str, int], column_count: int, unit: str = "line"
) -> Iterator[CellBlock]:
    """Yield blocks of the columns in `index_by_name`, from rows that each have `column_count` strings."""
    for rows, locate_row in batch_numbered_rows(numbered_rows, compute_python_block_row_count(column_count), unit):
        cells = {
            name: Cells.from_text(buffers.from_strings([row[index] for row in rows]))
            for name, index in index_by_name.items()
        }
        yield CellBlock(len(rows), cells, locate_row)


def create_cell_count_error(source_name: str, line_number: int, actual_count: int, expected_count: int) -> InputError:
    noun = "cell" if actual_count == 1 else "cells"
    return InputError(
        f"{source_name}: line {line_number} has {actual_count} {noun}, not {expected_count}",
        "Give every row one cell for each column, and quote any cell that contains the delimiter.",
    )


def _locate_numbered_row(unit: str, row_numbers: list[int], row_index: int) -> str:
    return f"{unit} {row_numbers[row_index]}"
