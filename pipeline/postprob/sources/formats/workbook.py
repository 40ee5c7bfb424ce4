"""Read one sheet of a workbook. The cells of a column need not share a type, so they are read as `MixedCells`."""

import io
import zlib
from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import datetime, timedelta
from itertools import islice
from typing import Any
from xml.etree.ElementTree import ParseError
from zipfile import BadZipFile

import pyarrow.compute as pc
from python_calamine import CalamineError, CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

from postprob.schema.column_names import normalize_column_name
from postprob.schema.columns import Column
from postprob.schema.errors import InputError, suggest_names
from postprob.schema.names import format_value
from postprob.schema.scalars import to_builtin
from postprob.sources.cells import CellBlock, Cells
from postprob.sources.column_layout import ColumnLayout
from postprob.sources.files import SourceFile
from postprob.sources.formats.header_detection import extract_column_names, find_header_by_names, find_table_start
from postprob.sources.formats.non_data_rows import remove_non_data_rows
from postprob.sources.formats.row_blocks import TextRow, batch_numbered_rows
from postprob.sources.formats.xlsx_preprocessing import UNEVALUATED_FORMULA, preprocess_workbook
from postprob.sources.limits import HEADER_SEARCH_ROW_COUNT, compute_python_block_row_count
from postprob.sources.mixed_cells import MixedCells, get_text_values
from postprob.sources.request import ReadRequest
from postprob.sources.text_parsers import nullify_missing_markers
from postprob_primitives import buffers

_EPOCH_BY_1904_FLAG = {False: datetime(1899, 12, 30), True: datetime(1904, 1, 1)}
_MIN_DATE_SERIAL, _MAX_DATE_SERIAL = 367, 110_000
"""The range of the numbers that are read as dates in a column of dates: about the years 1901 to 2200."""
_MIN_ROUNDED_MAGNITUDE = 1e15
"""Spreadsheet applications keep 15 significant digits of a number."""
_DECODING_ERRORS = (CalamineError, BadZipFile, ParseError, zlib.error, EOFError, LookupError, RuntimeError)

NumberedRows = Iterator[tuple[int, Sequence[Any]]]


def read_file(file: SourceFile, layout: ColumnLayout) -> Iterator[CellBlock]:
    """Select a sheet, skip the rows before its table, and yield the table's rows."""
    request = layout.request
    try:
        with file.open() as stream:
            workbook = preprocess_workbook(stream.read())
        sheet = _select_sheet(file.name, CalamineWorkbook.from_filelike(io.BytesIO(workbook.content)), request)
    except _DECODING_ERRORS as error:
        raise ValueError(str(error)) from None

    leading_rows = _read_leading_rows(sheet)
    if not leading_rows:
        raise InputError(f"{file.name} is empty", "Give a sheet with a header row and a row for each event.")
    start = find_table_start(leading_rows, request)
    header = extract_column_names(leading_rows[start], request)
    index_by_name = layout.select_columns(header)

    rows: NumberedRows = islice(_read_nonblank_rows(sheet), start + 1 if request.header else start, None)
    if row_numbers := workbook.row_numbers_by_sheet.get(sheet.name):
        rows = ((row_numbers[row_number - 1], row) for row_number, row in rows)
    blocks = _build_blocks(
        _select_table_rows(file.name, rows, header, index_by_name), index_by_name, layout, sheet.height
    )
    epoch = None if workbook.uses_1904_epoch is None else _EPOCH_BY_1904_FLAG[workbook.uses_1904_epoch]
    for block in remove_non_data_rows(blocks, layout, header, index_by_name):
        cells = {name: _resolve_date_serials(cells, name, layout, epoch) for name, cells in block.cells.items()}
        yield replace(block, cells=cells)


def _select_table_rows(
    source_name: str, rows: NumberedRows, header: TextRow, index_by_name: dict[str, int]
) -> NumberedRows:
    """Skip the rows that have cells only to the right of the header. Refuse a formula without a saved value."""
    table_width = max(number for number, name in enumerate(header, 1) if name.strip())
    for row_number, row in rows:
        if UNEVALUATED_FORMULA in row:
            for name, index in index_by_name.items():
                if row[index] == UNEVALUATED_FORMULA:
                    raise InputError(
                        f'{source_name}: row {row_number}, column "{name}" has a formula with no saved value',
                        "Recalculate and save the file in a spreadsheet application, or give --ignore for the column.",
                    )
        if _has_value(row[:table_width]):
            yield row_number, row


def _build_blocks(
    rows: NumberedRows, index_by_name: dict[str, int], layout: ColumnLayout, sheet_height: int
) -> Iterator[CellBlock]:
    batch_size = compute_python_block_row_count(len(index_by_name))
    read_row_count = 0
    for batch, locate_row in batch_numbered_rows(rows, batch_size, "row"):
        cells = {
            name: _build_cells([row[index] for row in batch], is_id=name == layout.id_name)
            for name, index in index_by_name.items()
        }
        read_row_count += len(batch)
        yield CellBlock(
            len(batch), cells, locate_row, read_row_count / sheet_height if len(batch) == batch_size else 1.0
        )


def _build_cells(values: list[Any], is_id: bool) -> Cells:
    """Format `values`. An id that may have been rounded gets an exponent, so that its conversion refuses it."""
    numbers = [value if type(value) in (int, float) else None for value in values]
    if is_id:
        values = [
            f"{number:.14E}" if number and abs(number) >= _MIN_ROUNDED_MAGNITUDE else value
            for value, number in zip(values, numbers, strict=True)
        ]
    return MixedCells.from_values(_format_row(values), numbers)


def _resolve_date_serials(cells: Cells, name: str, layout: ColumnLayout, epoch: datetime | None) -> Cells:
    """Convert the numbers in a column of dates, which are dates that have lost their format.

    A column of only dates and numbers is declared as the more frequent of the two, so that the others are reported.
    """
    if not isinstance(cells, MixedCells) or not (number_count := len(cells.numbers) - cells.numbers.null_count):
        return cells
    request, column = layout.request, layout.columns.get(name)
    if column is None:
        is_date = pc.match_substring_regex(nullify_missing_markers(get_text_values(cells)), r"^\d{4}-\d\d-\d\d( |$)")
        if not is_date.true_count or is_date.false_count:
            return cells
        column = Column("time" if is_date.true_count >= number_count else "number")
        cells = replace(cells, declared_kind=column.kind)
    if column.kind != "time" or epoch is None or request.time_unit:
        return cells
    texts = cells.values.to_pylist()
    for row_index, serial in enumerate(cells.numbers.to_pylist()):
        if serial and _MIN_DATE_SERIAL <= serial <= _MAX_DATE_SERIAL:
            texts[row_index] = format_value(epoch + timedelta(milliseconds=round(serial * 86_400_000)))
    return Cells(buffers.from_strings(texts), is_untyped=True, declared_kind=cells.declared_kind)


def _select_sheet(source_name: str, workbook: CalamineWorkbook, request: ReadRequest) -> Any:
    """Return `request.sheet`, or else the first visible sheet with a requested column, or else with any content."""
    if request.sheet is not None:
        for name in workbook.sheet_names:
            if normalize_column_name(name) == normalize_column_name(request.sheet):
                return workbook.get_sheet_by_name(name, load_merged_cells=False)
        raise InputError(
            f'{source_name}: there is no sheet "{request.sheet}"', suggest_names(request.sheet, workbook.sheet_names)
        )
    fallback_sheet = None
    for metadata in workbook.sheets_metadata:
        if metadata.typ == SheetTypeEnum.WorkSheet and metadata.visible == SheetVisibleEnum.Visible:
            sheet = workbook.get_sheet_by_name(metadata.name, load_merged_cells=False)
            if find_header_by_names(_read_leading_rows(sheet), request) is not None:
                return sheet
            if fallback_sheet is None or not _read_leading_rows(fallback_sheet):
                fallback_sheet = sheet
    if fallback_sheet is None:
        raise ValueError("the workbook has no visible sheet")
    return fallback_sheet


def _read_nonblank_rows(sheet: Any) -> NumberedRows:
    """Yield each nonblank row with the number that a spreadsheet application shows for it."""
    if not sheet.end:  # The sheet has no cells.
        return
    for row_number, row in enumerate(sheet.iter_rows(), 1):
        if _has_value(row):
            yield row_number, row


def _has_value(row: Sequence[Any]) -> bool:
    return any(not isinstance(cell, str) or cell.strip() for cell in row)


def _read_leading_rows(sheet: Any) -> list[TextRow]:
    return [_format_row(row) for _, row in islice(_read_nonblank_rows(sheet), HEADER_SEARCH_ROW_COUNT)]


def _format_row(row: Sequence[Any]) -> TextRow:
    return [format_value(to_builtin(cell)) or "" for cell in row]
