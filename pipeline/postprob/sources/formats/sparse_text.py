"""What the libsvm and Vowpal Wabbit readers share: each line is a label and the features that are not 0."""

from collections.abc import Callable, Iterator
from dataclasses import replace

from postprob.schema.errors import InputError
from postprob.sources.cells import CellBlock
from postprob.sources.column_layout import ColumnLayout
from postprob.sources.errors import abbreviate_text
from postprob.sources.formats.dict_blocks import DictBlockBuilder
from postprob.sources.formats.row_blocks import batch_numbered_rows
from postprob.sources.formats.text_stream import TextSegment, TextStream
from postprob.sources.key_routing import FlatRow
from postprob.sources.limits import MAX_BLOCK_ROW_COUNT, PYTHON_SEGMENT_BYTES

LineParser = Callable[[str], FlatRow | None]
"""Returns the row of a line, or None for a comment."""


class LineError(Exception):
    """A line that cannot be parsed. `problem` completes a sentence whose subject is `token`."""

    def __init__(self, token: str, problem: str, remedy: str) -> None:
        self.problem = f'"{abbreviate_text(token)}" {problem}'
        self.remedy = remedy


def get_label_name(layout: ColumnLayout) -> str:
    """The formats do not name their label, so it has whatever name the request uses."""
    return layout.label_name or "label"


def read_sparse_lines(stream: TextStream, layout: ColumnLayout, parse_line: LineParser) -> Iterator[CellBlock]:
    builder = DictBlockBuilder(layout)
    label_name = get_label_name(layout)
    for segment in stream.read_segments(PYTHON_SEGMENT_BYTES):
        numbered_rows = _parse_lines(stream, segment, parse_line)
        for rows, locate_row in batch_numbered_rows(numbered_rows, MAX_BLOCK_ROW_COUNT, "line"):
            for block in builder.build_numeric_blocks(rows, locate_row, segment.progress):
                if label_name in block.cells:
                    block.cells[label_name] = replace(block.cells[label_name], is_untyped=True)
                yield block
    builder.check_required_columns()


def _parse_lines(stream: TextStream, segment: TextSegment, parse_line: LineParser) -> Iterator[tuple[int, FlatRow]]:
    for line_number, line in stream.decode_lines(segment):
        try:
            row = None if line.isspace() else parse_line(line)
        except LineError as error:
            raise InputError(f"{stream.name}: line {line_number}, {error.problem}", error.remedy) from None
        if row is not None:
            yield line_number, row
