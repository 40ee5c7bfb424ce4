"""Read JSON Lines, with one object on each line. A small file may instead be a single JSON array of objects."""

import json
import re
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from postprob.schema.errors import InputError
from postprob.sources.cells import CellBlock, create_row_locator
from postprob.sources.column_layout import ColumnLayout
from postprob.sources.errors import abbreviate_text
from postprob.sources.formats.dict_blocks import DictBlockBuilder
from postprob.sources.formats.row_blocks import batch_numbered_rows
from postprob.sources.formats.text_stream import TextSegment, TextStream
from postprob.sources.limits import MAX_BLOCK_ROW_COUNT, MAX_LINE_BYTES, PYTHON_SEGMENT_BYTES
from postprob.sources.text_parsers import interpret_time

_DECIMAL_REGEX = re.compile(r"-?[0-9]+\.[0-9]+")
_JSON_LINES_REMEDY = 'Write each event as one object on a separate line, such as {"size": 3, "label": "a"}.'


def read_text(stream: TextStream, layout: ColumnLayout) -> Iterator[CellBlock]:
    """Yield one row for each JSON object."""
    builder = DictBlockBuilder(layout)
    head = stream.peek_lines(until=lambda head: bool(head.strip()))
    if head.lstrip().startswith(b"["):
        blocks = builder.build_blocks(_read_json_array(stream), create_row_locator("object", 0), progress=1.0)
        yield from map(_mark_parsable_columns_untyped, blocks)
    for segment in stream.read_segments(PYTHON_SEGMENT_BYTES):
        for rows, locate_row in batch_numbered_rows(_parse_lines(stream, segment), MAX_BLOCK_ROW_COUNT, "line"):
            yield from map(_mark_parsable_columns_untyped, builder.build_blocks(rows, locate_row, segment.progress))
    builder.check_required_columns()


def _parse_lines(stream: TextStream, segment: TextSegment) -> Iterator[tuple[int, dict[str, Any]]]:
    """Yield the number of each nonblank line, and its object."""
    for line_number, line in stream.decode_lines(segment):
        if line.isspace():
            continue
        row = _parse_json(stream.name, line.rstrip(), line_number)
        if not isinstance(row, dict):
            problem = f"{stream.name}: line {line_number} is not an object: {abbreviate_text(line.strip())}"
            raise InputError(problem, _JSON_LINES_REMEDY)
        yield line_number, row


def _read_json_array(stream: TextStream) -> list[dict[str, Any]]:
    """Consume the whole stream as one JSON array of objects."""
    while not stream.is_at_eof:
        if len(stream.buffer) > MAX_LINE_BYTES:
            raise InputError(f"{stream.name} is too large to read as one JSON array", _JSON_LINES_REMEDY)
        stream.fill_buffer(PYTHON_SEGMENT_BYTES)
    numbered_lines = stream.decode_lines(stream.consume_bytes(len(stream.buffer)))
    rows: list[Any] = _parse_json(stream.name, "".join(line for _, line in numbered_lines), first_line_number=1)
    if not all(isinstance(row, dict) for row in rows):
        raise InputError(f"{stream.name} is an array with an element that is not an object", _JSON_LINES_REMEDY)
    return rows


def _parse_json(source_name: str, document: str, first_line_number: int) -> Any:
    try:
        return json.loads(document)
    except json.JSONDecodeError as error:
        location = f"line {first_line_number + error.lineno - 1}, character {error.colno}"
        raise InputError(f"{source_name}: {location} is not JSON ({error.msg})", _JSON_LINES_REMEDY) from None


def _mark_parsable_columns_untyped(block: CellBlock) -> CellBlock:
    """Let kind inference parse a string column that starts with a time or a decimal, as JSON has neither type."""
    cells_by_name = dict(block.cells)
    for name, cells in block.cells.items():
        if cells.has_strings and any(map(_is_time_or_decimal, cells.values.drop_null()[:1].to_pylist())):
            cells_by_name[name] = replace(cells, is_untyped=True)
    return replace(block, cells=cells_by_name)


def _is_time_or_decimal(text: str) -> bool:
    return bool(_DECIMAL_REGEX.fullmatch(text) or interpret_time(text))
