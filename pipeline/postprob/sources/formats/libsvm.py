"""Read the text format of libsvm and SVMlight: `LABEL [qid:N] INDEX:VALUE ... [# comment]`."""

from collections.abc import Iterator
from functools import partial

from postprob.sources.cells import CellBlock
from postprob.sources.column_layout import ColumnLayout
from postprob.sources.formats.sparse_text import LineError, get_label_name, read_sparse_lines
from postprob.sources.formats.text_stream import TextStream
from postprob.sources.key_routing import FlatRow
from postprob.sources.source_layout import get_key_roles

_QUERY_ID = "qid"
_SYNTAX_REMEDY = "Write each line as a label and its features, as in: 1 3:0.5 7:2"


def read_text(stream: TextStream, layout: ColumnLayout) -> Iterator[CellBlock]:
    """Yield one row for each line. Feature 3 is the column x3, as in a matrix."""
    roles = get_key_roles(layout)
    keeps_query_id = _QUERY_ID in (*roles.non_inputs, *roles.required, *roles.ignored)
    return read_sparse_lines(stream, layout, partial(_parse_line, get_label_name(layout), keeps_query_id))


def _parse_line(label_name: str, keeps_query_id: bool, line: str) -> FlatRow | None:
    tokens = line.partition("#")[0].split()
    if not tokens:
        return None
    label = None if ":" in tokens[0] else tokens.pop(0)
    if label and "," in label:
        raise LineError(label, "is a list of libsvm labels", "Give each line one label.")
    row: FlatRow = {label_name: label}
    for token in tokens:
        index, _, text = token.partition(":")
        if index == _QUERY_ID:
            row |= {_QUERY_ID: text} if keeps_query_id else {}
            continue
        try:
            name, value = f"x{int(index)}", float(text)
        except ValueError:
            raise LineError(token, "is not a libsvm feature", _SYNTAX_REMEDY) from None
        if name in row:
            raise LineError(token, "repeats a libsvm feature", "Give each index once on a line.")
        row[name] = value
    return row
