"""Read delimited text: CSV, TSV and their variants.

Arrow parses each segment into string columns. An irregular segment (a row with the wrong cell count, a blank row, or
a space before a quote) is parsed by the `csv` module instead, which is slower but reports each row's line number.
"""

import csv
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import chain, islice

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from postprob.schema.errors import InputError
from postprob.sources.cells import CellBlock, Cells
from postprob.sources.column_layout import ColumnLayout
from postprob.sources.formats.arrow_blocks import combine_chunks
from postprob.sources.formats.delimiter_detection import LeadingRecords, peek_leading_records
from postprob.sources.formats.header_detection import count_nonblank_cells, extract_column_names
from postprob.sources.formats.non_data_rows import remove_non_data_rows
from postprob.sources.formats.quoting import RecordSyntax
from postprob.sources.formats.row_blocks import TextRow, build_text_row_blocks, create_cell_count_error
from postprob.sources.formats.text_stream import TextSegment, TextStream, count_lines
from postprob.sources.limits import ARROW_SEGMENT_BYTES, MAX_LINE_BYTES, check_column_count
from postprob_primitives import buffers

_MIN_ARROW_BLOCK_BYTES = 2**20
_ARROW_BLOCK_BYTES_PER_COLUMN = 2**14
_MIN_KERNEL_ROW_COUNT = 50_000
"""A shorter column does not repay the cost of loading the dictionary-encoding kernel."""


def read_text(stream: TextStream, layout: ColumnLayout) -> Iterator[CellBlock]:
    """Skip the records before the table, detect its delimiter, and yield its rows."""
    leading = peek_leading_records(stream, layout.request)
    if not leading.list_table_records():
        raise InputError(f"{stream.name} is empty", "Give a file with a header row and a row for each event.")
    stream.consume_bytes(len(_restore_bytes("".join(leading.records[: leading.table_start]))))
    yield from _DelimitedParser(stream, layout, leading).read_blocks()


def _restore_bytes(records: str) -> bytes:
    """Return the original bytes of text from `LeadingRecords`."""
    return records.encode(errors="surrogateescape")


class _DelimitedParser:
    """Parses the segments of one table. The constructor consumes the header."""

    def __init__(self, stream: TextStream, layout: ColumnLayout, leading: LeadingRecords) -> None:
        self._stream = stream
        self._layout = layout
        self._delimiter = delimiter = leading.detect_delimiter()
        self._has_quoting = layout.request.quoting != "none"
        self._default_decimal_mark = None if delimiter == ";" else "."  # Locales with a decimal comma use ";".
        csv.field_size_limit(max(csv.field_size_limit(), MAX_LINE_BYTES))
        first_record = leading.records[leading.table_start]
        cell_count = len(leading.split_cells(first_record, delimiter))
        check_column_count(stream.name, cell_count)
        self._syntax = RecordSyntax(delimiter, layout.request.quoting, cell_count)
        header = self._read_header(_restore_bytes(first_record))
        self._index_by_name = layout.select_columns(header)

        records = leading.list_table_records()
        rows = [leading.split_cells(record, delimiter) for record in records[1:]]
        self._may_have_row_names = layout.request.header and _has_unnamed_unique_cells(rows, len(header))
        if self._may_have_row_names and all(record.startswith('"') for record in records):
            # R's write.table quotes the row names, and gives them no header cell. They are not an input.
            header = ["", *header]
            self._index_by_name = {name: index + 1 for name, index in self._index_by_name.items()}
            self._syntax = RecordSyntax(delimiter, layout.request.quoting, len(header))
            self._may_have_row_names = False
        self._header = header
        self._column_count = len(header)
        self._min_cell_count = max((number for number, name in enumerate(header, 1) if name.strip()), default=0)
        """The number of columns up to the last one that has a name."""

    def _read_header(self, first_record: bytes) -> list[str]:
        if self._layout.request.header:
            segment = self._stream.consume_bytes(len(first_record))
        else:
            segment = TextSegment(bytearray(first_record), self._stream.line_number, line_count=1, progress=None)
        rows = self._parse_with_csv_module(self._syntax.unescape_backslashes(segment))
        first_row = next((row for _, row in rows), [""])
        if self._delimiter == " " and len(first_row) > 1 and not first_row[-1]:  # The line ends in spaces.
            first_row.pop()
        return extract_column_names(first_row, self._layout.request)

    def read_blocks(self) -> Iterator[CellBlock]:
        """Yield the data rows. If a record is invalid, yield the rows before it and raise `InputError`."""
        segments = self._stream.read_segments(ARROW_SEGMENT_BYTES, self._syntax.find_last_record_end)
        blocks = chain.from_iterable(map(self._parse_segment, map(self._syntax.unescape_backslashes, segments)))
        return remove_non_data_rows(blocks, self._layout, self._header, self._index_by_name)

    def _parse_segment(self, segment: TextSegment) -> Iterator[CellBlock]:
        block = self._parse_with_arrow(segment)
        is_one_record_per_line = block is not None and block.row_count == segment.line_count
        invalid_offset = self._syntax.find_invalid_record(segment.data, is_one_record_per_line)
        if invalid_offset is not None:
            valid_data = segment.data[:invalid_offset]
            valid_line_count = count_lines(valid_data)
            yield from self._parse_segment(replace(segment, data=valid_data, line_count=valid_line_count))
            line_number = segment.first_line_number + valid_line_count
            raise self._syntax.create_quoting_error(self._stream, line_number, segment.data[invalid_offset:])
        if block is not None:
            yield block
        else:
            for block in build_text_row_blocks(self._parse_data_rows(segment), self._index_by_name, self._column_count):
                yield replace(block, progress=segment.progress, default_decimal_mark=self._default_decimal_mark)

    def _parse_with_arrow(self, segment: TextSegment) -> CellBlock | None:
        """Return `segment` as one block, or None if it is irregular."""
        if not self._index_by_name:
            return None
        try:
            table = self._read_arrow_table(segment.data)
            string_columns = [_convert_to_strings(combine_chunks(column)) for column in table.columns]
        except pa.ArrowInvalid:
            return None
        if not table.num_rows or (self._has_quoting and any(map(_has_space_before_quote, string_columns))):
            return None
        cells = dict(zip(self._index_by_name, map(Cells.from_text, string_columns), strict=True))
        if _has_blank_row(cells):
            return None
        locate_row = partial(self._locate_row, segment)
        return CellBlock(table.num_rows, cells, locate_row, segment.progress, self._default_decimal_mark)

    def _read_arrow_table(self, data: bytearray) -> pa.Table:
        """Read the selected columns: categorical ones as binary, to defer UTF-8 validation, and others as strings."""
        column_types = {
            str(index): pa.binary() if self._layout.is_categorical(name) else pa.string()
            for name, index in self._index_by_name.items()
        }
        # Arrow traverses a block once for each column, so a block should fit in the CPU cache.
        block_bytes = max(_MIN_ARROW_BLOCK_BYTES, _ARROW_BLOCK_BYTES_PER_COLUMN * self._column_count)
        return pyarrow.csv.read_csv(
            pa.BufferReader(data),
            pyarrow.csv.ReadOptions(column_names=list(map(str, range(self._column_count))), block_size=block_bytes),
            pyarrow.csv.ParseOptions(
                delimiter=self._delimiter,
                quote_char='"' if self._has_quoting else False,
                newlines_in_values=b'"' in data,
            ),
            pyarrow.csv.ConvertOptions(column_types=column_types, include_columns=list(column_types)),
        )

    def _locate_row(self, segment: TextSegment, row_index: int) -> str:
        """Find a row's line number by parsing `segment` again, because Arrow does not report line numbers."""
        line_numbers = (line_number for line_number, _ in self._parse_data_rows(segment))
        line_number = next(islice(line_numbers, row_index, None), segment.first_line_number + row_index)
        return f"line {line_number}"

    def _parse_with_csv_module(self, segment: TextSegment) -> Iterator[tuple[int, list[str]]]:
        """Yield the number of the first line of each record, and its cells."""
        lines = (line for _, line in self._stream.decode_lines(segment))
        reader = csv.reader(
            lines,
            delimiter=self._delimiter,
            skipinitialspace=True,
            quoting=csv.QUOTE_MINIMAL if self._has_quoting else csv.QUOTE_NONE,
        )
        line_number = segment.first_line_number
        try:
            for row in reader:
                yield line_number, row
                line_number = segment.first_line_number + reader.line_num
        except csv.Error:
            raise self._stream.create_line_too_long_error(line_number) from None

    def _parse_data_rows(self, segment: TextSegment) -> Iterator[tuple[int, TextRow]]:
        """Yield the nonblank rows with their line numbers. Blank cells after the last named column are optional."""
        for line_number, row in self._parse_with_csv_module(segment):
            if not "".join(row).strip():
                continue
            if len(row) != self._column_count:
                if len(row) < self._min_cell_count or count_nonblank_cells(row[self._column_count :]):
                    raise self._create_cell_count_error(line_number, row)
                row += [""] * (self._column_count - len(row))
            yield line_number, row

    def _create_cell_count_error(self, line_number: int, row: TextRow) -> InputError:
        error = create_cell_count_error(self._stream.name, line_number, len(row), self._column_count)
        remedy = error.remedy
        if self._may_have_row_names:
            remedy += " If the first cells are row names, as R writes them, add a name for them to the header."
        elif self._has_quoting and any(self._delimiter in cell for cell in row):
            remedy += " If quotes are ordinary characters in this file, give --quoting none."
        return InputError(error.problem, remedy)


def _has_unnamed_unique_cells(rows: list[list[str]], header_cell_count: int) -> bool:
    """Return whether all `rows` have one cell more than the header, and their first cells differ."""
    has_extra_cell = all(len(row) == header_cell_count + 1 for row in rows) and any(row[-1].strip() for row in rows)
    return has_extra_cell and len({row[0] for row in rows}) == len(rows)


def _convert_to_strings(values: pa.Array) -> pa.Array:
    """Dictionary-encode a binary column, so that each distinct value is validated as UTF-8 only once."""
    if values.type != pa.binary():
        return values
    if len(values) < _MIN_KERNEL_ROW_COUNT:
        encoded = values.dictionary_encode()
    else:
        from postprob.sources.formats.dictionary_encoding import dictionary_encode_strings

        encoded = dictionary_encode_strings(values)
    return pa.DictionaryArray.from_arrays(encoded.indices, encoded.dictionary.cast(pa.string()), safe=False)


def _has_space_before_quote(strings: pa.Array) -> bool:
    """Return whether a cell starts with spaces and a quote. Arrow keeps such a quote as part of the value."""
    strings = getattr(strings, "dictionary", strings)
    if b'"' not in buffers.get_string_bytes(strings):
        return False
    return bool(pc.any(pc.match_substring_regex(strings, '^ +"')).as_py())


def _has_blank_row(cells_by_name: dict[str, Cells]) -> bool:
    if not all(cells.values.null_count for cells in cells_by_name.values()):
        return False
    validity_masks = [buffers.get_validity_mask(cells.values) for cells in cells_by_name.values()]
    return not np.logical_or.reduce(validity_masks).all()
