"""Read ARFF, the format of Weka and MOA: attribute declarations, followed by dense or sparse rows."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import zip_longest

from postprob.schema.columns import ColumnKind
from postprob.schema.errors import InputError
from postprob.sources.cells import CellBlock
from postprob.sources.column_layout import ColumnLayout
from postprob.sources.errors import CellError, abbreviate_text
from postprob.sources.formats.row_blocks import build_text_row_blocks, create_cell_count_error
from postprob.sources.formats.text_stream import TextSegment, TextStream
from postprob.sources.limits import PYTHON_SEGMENT_BYTES, check_column_count
from postprob.sources.text_parsers import check_century, interpret_formatted_time, is_missing_marker

_QUOTED_STRING = r"""'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+\""""
_ATTRIBUTE_REGEX = re.compile(
    rf"@attribute\s+(?P<name>{_QUOTED_STRING}|[^\s{{]+)\s*(?P<type>\{{.*\}}|[a-z]+)"
    rf"(?:\s+(?P<date_format>{_QUOTED_STRING}|[^\s%]+))?",
    re.IGNORECASE,
)
_DENSE_VALUE_REGEX = re.compile(rf"\s*+(?P<value>{_QUOTED_STRING}|[^,%]*+)\s*+(?P<terminator>,|%.*|$)")
_TOKEN_REGEX = re.compile(rf"(?P<token>{_QUOTED_STRING}|[^\s,%]+)|%.*")
"""A value as Weka splits them, at commas and whitespace alike, or a comment."""
_INSTANCE_WEIGHT_REGEX = re.compile(r",\s*+\{[0-9.eE+-]+\}$")
_CHARACTER_BY_ESCAPE = {"n": "\n", "r": "\r", "t": "\t"}
_KIND_BY_ATTRIBUTE_TYPE: dict[str, ColumnKind | None] = {
    "numeric": "number",
    "real": "number",
    "integer": "number",
    "date": "time",
    "string": None,
}
_STRPTIME_DIRECTIVE_BY_JAVA_FIELD = {
    "yy": "%y",
    "y": "%Y",
    "MMMM": "%B",
    "MMM": "%b",
    "M": "%m",
    "d": "%d",
    "D": "%j",
    "EEEE": "%A",
    "E": "%a",
    "H": "%H",
    "h": "%I",
    "a": "%p",
    "m": "%M",
    "s": "%S",
    "S": "%f",
    "Z": "%z",
    "X": "%z",
}
"""A field of `SimpleDateFormat` that is not listed with its length has the directive of its letter."""


@dataclass(frozen=True)
class _Attribute:
    name: str
    kind: ColumnKind | None
    """The declared kind, or None for a string attribute, whose kind is inferred."""
    sparse_default: str
    """The value of the attribute in a sparse row that omits it."""
    time_format: str | None = None
    """The declared format of a date attribute, translated for `strptime`."""


def read_text(stream: TextStream, layout: ColumnLayout) -> Iterator[CellBlock]:
    """Yield the data rows, with the kinds that the attributes declare."""
    attributes: list[_Attribute] = []
    index_by_name = None
    for segment in stream.read_segments(PYTHON_SEGMENT_BYTES):
        lines = _read_content_lines(stream, segment)
        if index_by_name is None:
            is_header_complete = _parse_header_lines(stream.name, lines, attributes)
            if not is_header_complete:
                continue
            index_by_name = layout.select_columns([attribute.name for attribute in attributes])
        rows: Iterator[tuple[int, list[str]]] = (
            (line_number, _parse_row(stream.name, line_number, line, attributes)) for line_number, line in lines
        )
        if not layout.request.time_format:
            rows = _apply_date_formats(stream.name, rows, attributes, index_by_name)
        for block in build_text_row_blocks(rows, index_by_name, len(attributes)):
            typed_cells = {
                name: replace(cells, is_untyped=False, declared_kind=attributes[index_by_name[name]].kind)
                for name, cells in block.cells.items()
            }
            yield replace(block, cells=typed_cells, progress=segment.progress)
    if index_by_name is None:
        raise InputError(f"{stream.name} has no @data line", "Check that it is a complete ARFF file.")


def _read_content_lines(stream: TextStream, segment: TextSegment) -> Iterator[tuple[int, str]]:
    """Yield the number and the stripped text of each line that is neither blank nor a comment."""
    for line_number, raw_line in stream.decode_lines(segment):
        line = raw_line.strip()
        if line and not line.startswith("%"):
            yield line_number, line


def _parse_header_lines(source_name: str, lines: Iterator[tuple[int, str]], attributes: list[_Attribute]) -> bool:
    """Consume `lines` up to @data, and append their declarations to `attributes`. Return whether @data was found."""
    for line_number, line in lines:
        if line.lower().startswith("@data"):
            return True
        if not line.lower().startswith("@relation"):
            attributes.append(_parse_attribute(source_name, line_number, line))
            check_column_count(source_name, len(attributes))
    return False


def _parse_attribute(source_name: str, line_number: int, line: str) -> _Attribute:
    if match := _ATTRIBUTE_REGEX.match(line):
        name = _unquote_token(match["name"])
        attribute_type = match["type"]
        if attribute_type.startswith("{"):
            nominal_values = (_split_values if "," in attribute_type else _split_tokens)(attribute_type[1:-1]) or [""]
            return _Attribute(name, "category", sparse_default=nominal_values[0])
        if attribute_type.lower() in _KIND_BY_ATTRIBUTE_TYPE:
            kind = _KIND_BY_ATTRIBUTE_TYPE[attribute_type.lower()]
            date_format = _unquote_token(match["date_format"] or "") if kind == "time" else ""
            time_format = _translate_date_format(date_format) or None
            return _Attribute(name, kind, "0" if kind == "number" else "", time_format)
    raise InputError(
        f"{source_name}: line {line_number} is not a supported attribute declaration: {abbreviate_text(line)}",
        "Write @attribute NAME, then numeric, string, date or {a list, of values}.",
    )


def _translate_date_format(java_format: str) -> str:
    """Translate a `SimpleDateFormat` pattern for `strptime`. An unsupported field remains, and matches no value."""

    def translate_field(match: re.Match[str]) -> str:
        if not match["letter"]:
            return (match["literal"] or "'").replace("%", "%%")
        directives = _STRPTIME_DIRECTIVE_BY_JAVA_FIELD
        return directives.get(match[0][:4]) or directives.get(match["letter"], match[0])

    return re.sub(r"'(?P<literal>[^']*)'|(?P<letter>[a-zA-Z])(?P=letter)*", translate_field, java_format)


def _apply_date_formats(
    source_name: str, rows: Iterator[tuple[int, list[str]]], attributes: list[_Attribute], index_by_name: dict[str, int]
) -> Iterator[tuple[int, list[str]]]:
    """Rewrite the values of the selected attributes that declare a date format in ISO 8601."""
    formats = [
        (name, index, declared) for name, index in index_by_name.items() if (declared := attributes[index].time_format)
    ]
    for line_number, row in rows:
        for name, index, time_format in formats:
            try:
                row[index] = _convert_to_iso_time(row[index].strip(), time_format)
            except CellError as error:
                problem, remedy = error.format_message(name, row[index])
                raise InputError(f"{source_name}: line {line_number}, {problem}", remedy) from None
        yield line_number, row


def _convert_to_iso_time(text: str, time_format: str) -> str:
    if is_missing_marker(text):
        return ""
    time = interpret_formatted_time(text, time_format)
    if time is None:
        raise CellError("does not have the declared date format", "Correct the value, or give --time-format.")
    check_century(text, time)
    return time.isoformat()


def _parse_row(source_name: str, line_number: int, line: str, attributes: list[_Attribute]) -> list[str]:
    if line.endswith("}"):
        line = _INSTANCE_WEIGHT_REGEX.sub("", line)
    if line.startswith("{") and line.endswith("}"):
        return _parse_sparse_row(source_name, line_number, line[1:-1].strip(), attributes)
    row = _split_values(line)
    if len(row) == len(attributes) + 1 and line.endswith(","):  # MOA ends each row with a comma.
        row.pop()
    if len(row) != len(attributes) and len(tokens := _split_tokens(line)) == len(attributes):
        return tokens
    if len(row) != len(attributes):
        raise create_cell_count_error(source_name, line_number, len(row if "," in line else tokens), len(attributes))
    return row


def _parse_sparse_row(source_name: str, line_number: int, text: str, attributes: list[_Attribute]) -> list[str]:
    """Expand the "index value" pairs in `text` to a dense row."""
    row = [attribute.sparse_default for attribute in attributes]
    tokens = _split_tokens(text)
    for index, value in zip_longest(tokens[::2], tokens[1::2]):
        if value is None or not index.isdecimal() or int(index) >= len(row):
            raise InputError(
                f'{source_name}: line {line_number} cannot be parsed at "{abbreviate_text(index)}"',
                f"Write a sparse row as {{index value, ...}}, with indices from 0 to {len(row) - 1}.",
            )
        row[int(index)] = value
    return row


def _split_tokens(text: str) -> list[str]:
    return [_unquote_token(token) for token in _TOKEN_REGEX.findall(text) if token]


def _split_values(text: str) -> list[str]:
    """Split comma-separated values, which may be quoted, missing or followed by a comment."""
    if not any(character in text for character in "'\"%?"):
        return text.split(",")
    values = []
    for match in _DENSE_VALUE_REGEX.finditer(text):
        values.append(_unquote_token(match["value"]))
        if match["terminator"] != ",":
            break
    return values


def _unquote_token(token: str) -> str:
    """Remove quotes and escapes from `token`. An unquoted "?" is a missing value, and becomes the empty string."""
    token = token.strip()
    if len(token) > 1 and token[0] == token[-1] and token[0] in "'\"":
        return re.sub(r"\\(.)", lambda match: _CHARACTER_BY_ESCAPE.get(match[1], match[1]), token[1:-1])
    return "" if token == "?" else token
