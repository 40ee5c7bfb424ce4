"""The quoting of delimited text: where records end, and which records cannot be read without the `quoting` option.

By default a file is read as RFC 4180 specifies, and a record that only another style explains is refused.
"""

import re
from dataclasses import replace

import numpy as np

from postprob.schema.errors import InputError
from postprob.sources.formats.text_stream import TextSegment, TextStream, count_byte, find_last_line_end

_DOUBLE_QUOTED_CONTENT = r'(?:[^"]++|"")*+'
_BACKSLASH_QUOTED_CONTENT = r'(?:[^"\\]++|\\[\s\S]|"")*+'
_QUOTE_CHECK_WINDOW_BYTES = 2**20


def build_quoted_cell_pattern(delimiters: str, quoting: str | None) -> str:
    """Return the regular expression of a quoted cell after any of `delimiters`. Its group is the content."""
    if quoting == "none":
        return "(?!)()"
    content = _BACKSLASH_QUOTED_CONTENT if quoting == "backslash" else _DOUBLE_QUOTED_CONTENT
    return rf'(?<![^{re.escape(delimiters)}\r\n]) *+"({content})"'


class RecordSyntax:
    """The syntax of the records of one table."""

    def __init__(self, delimiter: str, quoting: str | None, column_count: int) -> None:
        self._delimiter = delimiter
        self._quoting = quoting
        self._complete_records_pattern = _build_lenient_pattern(delimiter, quoting).encode()
        is_strict = quoting is None
        valid_pattern = (
            _build_strict_pattern(delimiter, column_count) if is_strict else _build_lenient_pattern(delimiter)
        )
        self._valid_records_pattern = valid_pattern.encode()

    def find_last_record_end(self, data: bytearray) -> int:
        """Return the offset after the last complete record. A line break between quotes does not end a record."""
        line_end = find_last_line_end(data)
        if self._quoting == "none" or b'"' not in data:
            return line_end
        # Avoid a full scan if the quotes are balanced and the last line is a complete record.
        line_start = max(data.rfind(b"\n", 0, line_end - 1), data.rfind(b"\r", 0, max(line_end - 2, 0))) + 1
        quote_count = count_byte(data, b'"') - data.count(b'"', line_end)
        is_balanced = self._quoting != "backslash" and quote_count % 2 == 0
        if is_balanced and re.fullmatch(self._complete_records_pattern, data[line_start:line_end]):
            return line_end
        return _measure_prefix(self._complete_records_pattern, data)

    def unescape_backslashes(self, segment: TextSegment) -> TextSegment:
        """If the style is "backslash", rewrite `segment` with doubled quotes.

        Arrow's and the `csv` module's escape character would also remove the backslashes of unquoted cells.
        """
        if self._quoting != "backslash" or b"\\" not in segment.data:
            return segment

        def rewrite_cell(match: re.Match[bytes]) -> bytes:
            content = match[1] or match[2] or b""
            return b'"%b"' % re.sub(rb'\\(\\)|\\"|""?', lambda escape: escape[1] or b'""', content)

        delimiter = re.escape(self._delimiter)
        unquoted_cell = rf'(?<![^{delimiter}\r\n])([^{delimiter}\r\n]*\\"[^{delimiter}\r\n]*)'
        cell_pattern = f"{build_quoted_cell_pattern(self._delimiter, self._quoting)}|{unquoted_cell}".encode()
        return replace(segment, data=bytearray(re.sub(cell_pattern, rewrite_cell, segment.data)))

    def find_invalid_record(self, data: bytearray, is_one_record_per_line: bool) -> int | None:
        """Return the offset of the first record whose quotes are unmatched or ambiguous, if there is one."""
        if self._quoting == "none" or b'"' not in data:
            return None
        if is_one_record_per_line and (self._quoting is not None or self._has_only_enclosing_quotes(data)):
            return None
        valid_length = _measure_prefix(self._valid_records_pattern, data)
        return valid_length if valid_length < len(data) else None

    def create_quoting_error(self, stream: TextStream, line_number: int, records: bytearray) -> InputError:
        """Return the error for the first of `records`, which `find_invalid_record` has found."""
        if self._quoting is None and re.match(rb'[^\r\n]*\\"', records):
            return InputError(
                f"{stream.name}: line {line_number} has a quote after a backslash",
                "If backslashes escape quotes, as in Spark's files, give --quoting backslash. "
                "Otherwise give --quoting double, or --quoting none.",
            )
        if self._quoting is None and _measure_prefix(self._complete_records_pattern, records):
            return InputError(
                f"{stream.name}: line {line_number} has a cell that starts with a quote, but may not be a quoted cell",
                "If quotes are ordinary characters in this file, give --quoting none. Otherwise give --quoting double.",
            )
        return stream.create_unclosed_quote_error(line_number)

    def _has_only_enclosing_quotes(self, data: bytearray) -> bool:
        """Return whether each quote is at an end of its cell, or is doubled. This is much faster than a full scan."""
        view = np.frombuffer(data, np.uint8)
        is_boundary = np.zeros(256, np.bool_)
        is_boundary[list(f'{self._delimiter}"\r\n'.encode())] = True
        quote_count = 0
        for start in range(0, len(view), _QUOTE_CHECK_WINDOW_BYTES):
            offsets = start + np.flatnonzero(view[start : start + _QUOTE_CHECK_WINDOW_BYTES] == ord('"'))
            opening_offsets, closing_offsets = offsets[quote_count % 2 :: 2], offsets[1 - quote_count % 2 :: 2]
            # The last byte is a line terminator, so it also stands for the byte before offset 0.
            if not is_boundary[view[np.concatenate([opening_offsets - 1, closing_offsets + 1])]].all():
                return False
            quote_count += len(offsets)
        return quote_count % 2 == 0


def _measure_prefix(records_pattern: bytes, data: bytearray) -> int:
    """Return the length of the longest prefix of `data` that consists of complete records of `records_pattern`."""
    match = re.compile(records_pattern).match(data, 0, find_last_line_end(data))
    return match.end() if match else 0


def _build_lenient_pattern(delimiter: str, quoting: str | None = "double") -> str:
    """Match any number of records. Text may follow a closing quote, unless the quoted cell spans lines."""
    padding = "" if delimiter == " " else " *+"
    unquoted_text = rf"[^{re.escape(delimiter)}\r\n]*+"
    if quoting == "backslash":
        quoted_cell = f'"{_BACKSLASH_QUOTED_CONTENT}"{padding}'
    else:
        quoted_cell = rf'"(?:[^"\r\n]++|"")*+"{unquoted_text}|"{_DOUBLE_QUOTED_CONTENT}"{padding}'
    cell = f'{padding}(?:(?!"){unquoted_text}|{quoted_cell})'
    return rf"(?:{cell}(?:{re.escape(delimiter)}{cell})*+[\r\n])*+"


def _build_strict_pattern(delimiter: str, column_count: int) -> str:
    """Match any number of records that have no text after a closing quote, and no escaped quote in an unquoted cell.

    A quoted cell must also not span lines that each have `column_count` cells, since it may be two unrelated quotes.
    """
    escaped = re.escape(delimiter)
    padding = "" if delimiter == " " else " *+"
    unquoted_cell = rf'(?!")(?:[^{escaped}\\\r\n]++|\\(?!"))*+'

    def build_record_pattern(quoted_content: str) -> str:
        cell = f'{padding}(?:{unquoted_cell}|"{quoted_content}"{padding})'
        return rf"{cell}(?:{escaped}{cell})*+[\r\n]"

    # In prose, a comma or a semicolon is followed by whitespace.
    separator = rf"{escaped}(?!\s)" if delimiter in ",;" else escaped
    row = rf"(?:[^{escaped}\r\n]*+{separator}){{{column_count - 1}}}[^{escaped}\r\n]*+[\r\n]++"
    merged_rows = rf'{row}(?:(?![^\r\n"]*+"){row})*+{row}' if column_count > 1 else "(?!)"
    single_line_record = build_record_pattern(r'(?:[^"\r\n]++|"")*+')
    return f"(?:{single_line_record}|(?!{merged_rows}){build_record_pattern(_DOUBLE_QUOTED_CONTENT)})*+"
