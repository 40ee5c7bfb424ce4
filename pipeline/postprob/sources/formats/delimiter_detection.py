"""Find where the table of a delimited text file starts, and its delimiter, from the leading records."""

import csv
import re
from functools import partial
from itertools import islice

from postprob.sources.formats.header_detection import count_nonblank_cells, find_header_by_names, find_table_start
from postprob.sources.formats.quoting import build_quoted_cell_pattern
from postprob.sources.formats.text_stream import TextStream
from postprob.sources.limits import HEADER_SEARCH_ROW_COUNT
from postprob.sources.request import ReadRequest
from postprob.sources.text_parsers import interpret_number, interpret_time, is_missing_marker

_DELIMITERS = ";\t|,"
"""The usual delimiters, in order of preference. The comma is last because values most often contain it."""
_HEADER_SEARCH_CHARACTER_COUNT = 2**18


class LeadingRecords:
    """The first records of a file, each split at whichever of `delimiters` it has most often outside quotes."""

    def __init__(self, head: bytearray, delimiters: str, request: ReadRequest) -> None:
        self._delimiters = delimiters
        self._quoted_cell_regex = re.compile(build_quoted_cell_pattern(delimiters, request.quoting))
        self.records = self._split_records(head)
        """The records with their terminators. Invalid UTF-8 is escaped here, and reported when it is parsed."""
        self.rows = [self.split_cells(record) for record in self.records]
        self.has_named_header = request.header and find_header_by_names(self.rows, request) is not None
        self.table_start = find_table_start(self.rows, request)
        """The index of the header or, for a file without one, of the first data record."""

    def list_table_records(self) -> list[str]:
        """Return the nonblank records from `table_start` on."""
        records = zip(self.records[self.table_start :], self.rows[self.table_start :], strict=True)
        return [record for record, row in records if count_nonblank_cells(row)]

    def split_cells(self, record: str, delimiter: str | None = None) -> list[str]:
        separator = delimiter or max(self._delimiters, key=self._quoted_cell_regex.sub("", record).count)
        masked_record = self._quoted_cell_regex.sub(lambda match: match[1].replace(separator, "\0") or "\0", record)
        cells = re.split(" +", masked_record.strip()) if separator == " " else masked_record.split(separator)
        return [cell.replace("\0", separator) if cell.strip() != "\0" else "" for cell in cells]

    def detect_delimiter(self) -> str:
        """Return the delimiter of the table's first record that is most consistent with its other records."""
        if len(self._delimiters) == 1:
            return self._delimiters
        unquoted_records = [
            re.sub(r"[\"'\r\n]", "", self._quoted_cell_regex.sub("x", record))
            for record in self.records[self.table_start :]
            if record.strip()
        ]
        first_record = unquoted_records[0]
        candidates = [delimiter for delimiter in _DELIMITERS if delimiter in first_record]
        candidates.sort(key=first_record.count, reverse=True)
        if not candidates:  # The table has one column, so a comma in a later record is part of a value.
            return ";" if "," in "".join(unquoted_records) else ","
        if len(candidates) == 1:
            return candidates[0]
        sniffer = csv.Sniffer()
        sniffer.preferred = list(_DELIMITERS)
        try:
            return sniffer.sniff("\n".join(unquoted_records), "".join(candidates)).delimiter
        except csv.Error:
            return candidates[0]

    def has_usual_delimiter(self, record: str) -> bool:
        return not set(_DELIMITERS).isdisjoint(self._quoted_cell_regex.sub("", record))

    def _split_records(self, head: bytearray) -> list[str]:
        record_regex = re.compile(rf"(?:{self._quoted_cell_regex.pattern}|[^\r\n])*+(?:\r\n?|\n|\Z)")
        records = []
        character_count = 0
        for match in islice(record_regex.finditer(head.decode(errors="surrogateescape")), HEADER_SEARCH_ROW_COUNT):
            record = match[0]
            if not record or character_count > _HEADER_SEARCH_CHARACTER_COUNT:
                break
            records.append(record)
            character_count += len(record)
        return records


def peek_leading_records(stream: TextStream, request: ReadRequest) -> LeadingRecords:
    """Read until the header and a data record have arrived, without consuming them."""
    return _split_head(stream.peek_lines(until=partial(_has_first_data_record, request)), request)


def _has_first_data_record(request: ReadRequest, head: bytearray) -> bool:
    leading = _split_head(head, request)
    if len(leading.records) == HEADER_SEARCH_ROW_COUNT or len(head) > _HEADER_SEARCH_CHARACTER_COUNT:
        return True
    if request.header and request.require_label and request.label and not leading.has_named_header:
        return False
    return len(leading.list_table_records()) > request.header


def _split_head(head: bytearray, request: ReadRequest) -> LeadingRecords:
    leading = LeadingRecords(head, request.separator or _DELIMITERS, request)
    if request.separator or leading.has_named_header:
        return leading
    space_separated = LeadingRecords(head, " ", request)
    return space_separated if _is_space_separated_table(space_separated) else leading


def _is_space_separated_table(leading: LeadingRecords) -> bool:
    """Return whether spaces separate cells, as opposed to the words of a single column."""
    records = leading.list_table_records()
    rows = [leading.split_cells(record) for record in records]
    if not rows or len(rows[0]) < 2 or leading.has_usual_delimiter(records[0]):
        return False
    if leading.has_named_header:  # A data record may start with a row name.
        return all(len(row) - len(rows[0]) in (0, 1) for row in rows[1:2])
    if any(len(row) != len(rows[0]) for row in rows) or interpret_number(records[-1]) or interpret_time(records[-1]):
        return False
    columns = zip(*(rows[1:] or rows), strict=True)
    return any(all(interpret_number(cell) or is_missing_marker(cell) for cell in column) for column in columns)
