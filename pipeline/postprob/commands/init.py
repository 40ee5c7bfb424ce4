"""`init`: generate a commented model file from the columns and labels at the start of a data source."""

from collections.abc import Mapping, Sequence
from typing import Any, Unpack

from postprob.commands.toml_writer import format_toml_table as format_toml_table
from postprob.model import presets
from postprob.model.loading import parse_model
from postprob.schema.errors import InputError
from postprob.schema.options import FileOptions
from postprob.sources import ReadRequest, open_sources

_MAX_LOSS_TABLE_PATTERNS = 8


def init(
    data: object,
    label: str = "label",
    *,
    id: str | None = None,
    ignore: tuple[str, ...] = (),
    **options: Unpack[FileOptions],
) -> str:
    """Return the text of a model file for `data`. Unedited, it is the `auto` preset; its comments show the options."""
    sources = open_sources(data)
    request = ReadRequest(label, id=id, ignore=tuple(ignore), **options)
    chunk = next((chunk for source in sources for chunk in source.read_chunks(request) if chunk.row_count), None)
    if chunk is None or chunk.labels is None:
        raise InputError(f"{sources[0].name} has no rows", "Pass a file that contains labelled rows.")

    patterns = chunk.labels.dictionary_decode().drop_null().unique().to_pylist()
    characteristics = presets.generate_preset_characteristics(parse_model({"preset": "bayes"}), chunk.columns, None)
    kind_by_column = {name: column.kind for name, column in chunk.columns.items() if column.kind != "array"}
    lines = [
        "# A model for postprob. docs/model-files.md describes every key.",
        *format_toml_table({"label": label, "id": id, "ignore": list(ignore) or None}),
        'preset = "auto"   # or "bayes" or "richards". It supplies what this file leaves out',
        "# audit = []      # columns that are logged, for `report --by`, but that no characteristic reads",
        "# extend = true   # add the characteristics below to the preset's, instead of using them alone",
        "",
        "# How each column was read: number, category, text, time or array. Correct any that is wrong.",
        "[columns]",
        *format_toml_table(kind_by_column),
        "",
        *_format_characteristics_section(characteristics),
        "",
        "# How their evidence is combined: learned, product, homogeneity or sum.",
        *_comment_out_lines(format_toml_table({"kind": "learned"}, "[combiner]")),
        "",
        *_format_loss_section(patterns),
    ]
    return "\n".join(lines) + "\n"


def _format_characteristics_section(characteristics: Sequence[Mapping[str, Any]]) -> list[str]:
    lines = ["# To choose the characteristics yourself, start from these."]
    for characteristic in characteristics:
        lines += _comment_out_lines(format_toml_table(characteristic, "[[characteristic]]"))
    return lines


def _format_loss_section(patterns: list[str]) -> list[str]:
    """Format a commented-out zero-one loss table for the first `_MAX_LOSS_TABLE_PATTERNS` patterns."""
    lines = ["# What each action costs when each pattern is true. An action need not be a pattern."]
    if len(patterns) > _MAX_LOSS_TABLE_PATTERNS:
        lines.append("# Add the other patterns: the table must have them all.")
        patterns = patterns[:_MAX_LOSS_TABLE_PATTERNS]
    loss_table = {action: {pattern: int(pattern != action) for pattern in patterns} for action in patterns}
    return lines + _comment_out_lines(format_toml_table(loss_table, "[decision.loss]"))


def _comment_out_lines(lines: list[str]) -> list[str]:
    return [f"# {line}".rstrip() for line in lines]
