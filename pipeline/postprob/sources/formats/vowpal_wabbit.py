"""Read Vowpal Wabbit's text format: `[LABEL [IMPORTANCE]] ['TAG]|NAMESPACE[:SCALE] FEATURE[:VALUE] ... |...`."""

from collections.abc import Iterator

from postprob.sources.cells import CellBlock
from postprob.sources.column_layout import ColumnLayout
from postprob.sources.formats.sparse_text import LineError, get_label_name, read_sparse_lines
from postprob.sources.formats.text_stream import TextStream
from postprob.sources.key_routing import FlatRow
from postprob.sources.source_layout import get_key_roles

_TAG = "tag"
_IMPORTANCE = "importance"
_SYNTAX_REMEDY = "Write each line as one label and its features, as in: 1 |item size:0.5 red"


def read_text(stream: TextStream, layout: ColumnLayout) -> Iterator[CellBlock]:
    """Yield one row for each line. The feature `size` of the namespace `item` is the column `item^size`."""
    return read_sparse_lines(stream, layout, _LineParser(layout).parse_line)


class _LineParser:
    def __init__(self, layout: ColumnLayout) -> None:
        roles = get_key_roles(layout)
        self._label_name = get_label_name(layout)
        self._keeps_tag = _TAG in (*roles.non_inputs, *roles.required)
        self._ignores_importance = roles.is_ignored(_IMPORTANCE)

    def parse_line(self, line: str) -> FlatRow:
        header, *namespaces = line.split("|")
        if not namespaces:
            raise LineError(line.strip(), 'has no "|", so it is not a Vowpal Wabbit example', _SYNTAX_REMEDY)
        fields = self._parse_header(header)
        features: dict[str, float] = {}
        for namespace in namespaces:
            tokens = namespace.split()
            prefix, scale = "", 1.0
            if tokens and not namespace[0].isspace():
                namespace_name, scale = _parse_feature(tokens.pop(0))
                prefix = f"{namespace_name}^"
            for token in tokens:
                name, value = _parse_feature(token)
                key = f"^{name}" if not prefix and name in fields else prefix + name
                features[key] = features.get(key, 0.0) + scale * value  # Vowpal Wabbit also adds repeated features.
        return fields | features

    def _parse_header(self, header: str) -> FlatRow:
        tokens = header.split()
        has_tag = bool(tokens) and (tokens[-1].startswith("'") or not header[-1].isspace())
        # Vowpal Wabbit takes the 1 of "1|f" for a tag, but a writer who gives nothing else means the label.
        is_lone_label = len(tokens) == 1 and tokens[0].lstrip("+-").replace(".", "").isdigit()
        tag = tokens.pop().removeprefix("'") if has_tag and not is_lone_label else None
        if len(tokens) > 2 or any(":" in token or "," in token for token in tokens) or tokens[:1] == ["shared"]:
            raise LineError(header.strip(), "is not a single Vowpal Wabbit class label", _SYNTAX_REMEDY)
        fields: FlatRow = {self._label_name: tokens[0] if tokens else None}
        if self._ignores_importance:
            fields[_IMPORTANCE] = None
        elif len(tokens) == 2 and _parse_number(tokens[1]) != 1:
            remedy = f"Rows cannot be weighted. To count every row once, give --ignore {_IMPORTANCE}."
            raise LineError(tokens[1], "is a Vowpal Wabbit importance other than 1", remedy)
        return fields | {_TAG: tag} if self._keeps_tag else fields


def _parse_feature(token: str) -> tuple[str, float]:
    """Return the name and the value. A value that is not a number is part of the name, as in `colour^red`."""
    name, _, text = token.partition(":")
    if not text:
        return name, 1.0
    value = _parse_number(text)
    return (f"{name}^{text}", 1.0) if value is None else (name, value)


def _parse_number(text: str) -> float | None:
    try:
        return float(text)
    except ValueError:
        return None
