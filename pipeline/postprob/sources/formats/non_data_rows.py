"""Remove the rows of delimited text or a spreadsheet that are not events: repeated headers, units and totals.

A row is removed only if its content proves what it is. A row that merely resembles one of these is refused.
"""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from postprob.schema.errors import InputError
from postprob.schema.names import decode_dictionary
from postprob.sources.cells import CellBlock
from postprob.sources.column_layout import ColumnLayout
from postprob.sources.errors import CellError
from postprob.sources.format_inference import infer_decimal_mark
from postprob.sources.limits import SAMPLE_ROWS
from postprob.sources.mixed_cells import filter_cells
from postprob.sources.text_parsers import interpret_number, is_missing_marker, parse_numbers
from postprob_primitives import buffers

_TOTAL_WORDS = "(sub-?)?total(s|e|es)?|totaal|sum|summe|gesamt(summe)?|somme|suma|итого|всего|合计|合計|总计"
_MEAN_WORDS = "average|mean"
_CAPTION_REGEX = rf"(?i)^({_TOTAL_WORDS}|{_MEAN_WORDS})([ :(].*)?$|^.* (sub)?totals?:?$"
_CAPTION_COLUMN_COUNT = 3
"""The number of leading columns that are searched for the caption of a row of totals."""
_MIN_CAPTIONED_ADDEND_COUNT = 2
_MIN_UNCAPTIONED_ADDEND_COUNT = 4
"""With fewer nonzero numbers above it, a row could equal their sum by chance."""


class _Finding(NamedTuple):
    removed_rows: Sequence[int] = ()
    refused_row: int | None = None
    problem: str = ""
    remedy: str = ""


def remove_non_data_rows(
    blocks: Iterable[CellBlock], layout: ColumnLayout, header: Sequence[str], index_by_name: dict[str, int]
) -> Iterator[CellBlock]:
    """Yield `blocks` without their non-data rows. If a row is refused, yield the rows before it and raise."""
    has_header = layout.request.header
    heading_by_name = {name: header[index].strip() for name, index in index_by_name.items() if header[index].strip()}
    is_first_block = True
    for block in blocks:
        error = None
        finders = [_find_totals]
        if has_header and heading_by_name:
            finders = [lambda block, layout: _find_headers(block, layout, heading_by_name, header), *finders]
        if has_header and is_first_block:
            finders.insert(-1, _find_units)
        for find_rows in finders:
            if not (block.row_count and block.cells):
                break
            finding = find_rows(block, layout)
            if finding.refused_row is not None:
                location = f"{layout.source_name}: {block.locate_row(finding.refused_row)}"
                error = InputError(f"{location} {finding.problem}", finding.remedy)
            block = _remove_rows(block, finding)
        is_first_block = False
        if block.row_count:
            yield block
        if error:
            raise error


def _remove_rows(block: CellBlock, finding: _Finding) -> CellBlock:
    if not finding.removed_rows and finding.refused_row is None:
        return block
    is_kept = np.arange(block.row_count) < (block.row_count if finding.refused_row is None else finding.refused_row)
    is_kept[list(finding.removed_rows)] = False
    kept_rows, mask = np.flatnonzero(is_kept), buffers.from_numpy(is_kept)
    return replace(
        block,
        row_count=len(kept_rows),
        cells={name: filter_cells(cells, mask) for name, cells in block.cells.items()},
        locate_row=lambda row_index: block.locate_row(int(kept_rows[row_index])),
    )


def _get_row(block: CellBlock, row_index: int) -> dict[str, str]:
    """Return the cells of a row that have a value."""
    texts = {name: cells.values[row_index].as_py() for name, cells in block.cells.items()}
    return {name: text for name, text in texts.items() if text and not is_missing_marker(text)}


# Repeated headers


def _find_headers(
    block: CellBlock, layout: ColumnLayout, heading_by_name: dict[str, str], header: Sequence[str]
) -> _Finding:
    """Find the headers of concatenated files. Only one column is searched, unless it contains a heading."""
    probe_name = layout.label_name if layout.label_name in heading_by_name else next(iter(heading_by_name))
    headings = [heading.strip() for heading in header if heading.strip()]
    rows = np.flatnonzero(_match_headings(block.cells[probe_name].values, headings))
    if not len(rows):
        return _Finding()
    indices = buffers.from_numpy(rows)
    columns = {name: block.cells[name].values.take(indices) for name in heading_by_name}
    is_own_heading = np.array([_match_headings(columns[name], [heading]) for name, heading in heading_by_name.items()])
    is_any_heading = np.array([_match_headings(values, headings) for values in columns.values()])
    is_repeated = is_own_heading.all(axis=0)
    is_different = ~is_repeated & (2 * is_any_heading.sum(axis=0) >= max(len(columns), 4))
    if (~is_repeated & ~is_different).any():  # The data uses column names as values.
        return _Finding(rows[is_repeated].tolist() if probe_name == layout.label_name and len(columns) > 1 else ())
    return _Finding(
        rows[is_repeated].tolist(),
        int(rows[is_different][0]) if is_different.any() else None,
        "is a second header, with other columns or in another order",
        "Give the tables as separate files.",
    )


def _match_headings(strings: pa.Array, headings: Sequence[str]) -> buffers.Mask:
    """Return which of `strings` are among `headings`, in a usual letter case or after a byte-order mark."""
    templates = ("{}", "\ufeff{}", '\ufeff"{}"')
    cased_headings = {change(heading) for heading in headings for change in (str, str.lower, str.upper, str.title)}
    spellings = buffers.from_strings([template.format(heading) for heading in cased_headings for template in templates])
    if not pa.types.is_dictionary(strings.type):
        return buffers.to_mask(pc.is_in(strings, spellings))
    is_heading = pc.is_in(strings.dictionary, spellings)
    return buffers.to_mask(is_heading.take(strings.indices)) if is_heading.true_count else np.zeros(len(strings), bool)


# Units


def _find_units(block: CellBlock, layout: ColumnLayout) -> _Finding:
    """Find a first row that has no number, and has text above columns of numbers."""
    row = _get_row(block, 0)
    if any(map(interpret_number, row.values())):
        return _Finding()
    unit_names = [
        name
        for name in row
        if layout.is_input(name)
        and (name not in layout.columns or layout.columns[name].kind == "number")
        and _has_only_numbers(block.cells[name].values[1:SAMPLE_ROWS])
    ]
    has_empty_label = layout.label_name in block.cells and layout.label_name not in row
    if len(unit_names) > 1 and has_empty_label:
        return _Finding([0])
    if len(unit_names) > 1 or (unit_names and (has_empty_label or re.fullmatch(r"[(\[].*[)\]]", row[unit_names[0]]))):
        remedy = "Remove the row. If it is an event, give --kind COLUMN=category for the columns in which it has text."
        return _Finding((), 0, "looks like a row of units, or a second header row", remedy)
    return _Finding()


def _has_only_numbers(strings: pa.Array) -> bool:
    texts = [
        text for text in decode_dictionary(strings).unique().drop_null().to_pylist() if not is_missing_marker(text)
    ]
    return bool(texts) and all(map(interpret_number, texts))


# Totals


def _find_totals(block: CellBlock, layout: ColumnLayout) -> _Finding:
    """Find rows of totals among the last rows, and among the unlabelled rows that follow a labelled one."""
    last_row = block.row_count - 1
    is_candidate = np.arange(block.row_count) >= max(last_row - 2, 1)
    labels = block.cells[layout.label_name].values if layout.label_name in block.cells else None
    if labels is not None and labels.null_count:
        has_label = buffers.get_validity_mask(labels)
        is_candidate[1:] |= has_label[:-1] & ~has_label[1:]
    total_rows = _select_captioned_rows(block, labels, np.flatnonzero(is_candidate))
    if total_rows and _match_aggregates(block, total_rows).any(axis=0).all():
        return _Finding(total_rows)
    if last_row and block.progress in (None, 1) and _is_likely_last_total(block, labels, total_rows):
        remedy = "Remove the row. If it is an event, give it a label that other rows have, or move it up."
        return _Finding((), last_row, "looks like a row of totals", remedy)
    return _Finding()


def _select_captioned_rows(block: CellBlock, labels: pa.Array | None, rows: NDArray[np.intp]) -> list[int]:
    """Return those of `rows` that have numbers, and otherwise only a caption such as "Total" that no event has."""
    indices = buffers.from_numpy(rows)
    for cells in list(block.cells.values())[:_CAPTION_COLUMN_COUNT]:
        captions = decode_dictionary(cells.values.take(indices))
        is_caption = pc.match_substring_regex(captions, _CAPTION_REGEX)
        if not is_caption.true_count:
            continue
        captioned_rows: list[int] = rows[buffers.to_mask(is_caption)].tolist()
        captions = captions.filter(is_caption)
        has_empty_labels = labels is not None and not any(labels[row].is_valid for row in captioned_rows)
        if not (has_empty_labels or pc.match_substring_regex(captions, f"(?i)^({_MEAN_WORDS})").false_count):
            continue  # "Average" is also a common rating.
        caption_count = pc.is_in(cells.values, captions).true_count
        if caption_count == len(captioned_rows) and all(_has_one_text(block, row) for row in captioned_rows):
            return captioned_rows
    return []


def _has_one_text(block: CellBlock, row_index: int) -> bool:
    row = _get_row(block, row_index)
    return len(row) > 1 and sum(not interpret_number(text) for text in row.values()) == 1


def _is_likely_last_total(block: CellBlock, labels: pa.Array | None, captioned_rows: list[int]) -> bool:
    """Return whether the last row has a caption and no pattern, or has no label and only the sums of its columns."""
    last_row = block.row_count - 1
    if last_row in captioned_rows:
        return (
            labels is None
            or not labels[-1].is_valid
            or pc.is_in(labels, decode_dictionary(labels[-1:])).true_count == 1
        )
    if labels is None or labels[-1].is_valid or not labels[-2].is_valid:
        return False
    is_sum = _match_aggregates(block, [last_row], is_captioned=False)
    number_count = sum(bool(interpret_number(text)) for text in _get_row(block, last_row).values())
    return bool(0 < is_sum.sum() == number_count)


def _match_aggregates(block: CellBlock, rows: list[int], *, is_captioned: bool = True) -> buffers.Mask:
    """Return whether each of `rows` has the sum of the other rows above it, for each column that has numbers in them.

    After a caption, the sum may start at the previous one of `rows`, or be a mean.
    """
    matches = []
    for name in {name for row in rows for name, text in _get_row(block, row).items() if interpret_number(text)}:
        strings = decode_dictionary(block.cells[name].values)
        try:
            parsed = parse_numbers(strings, infer_decimal_mark(strings[:SAMPLE_ROWS]) or ".")
        except CellError:
            continue
        numbers = np.where(buffers.get_validity_mask(parsed), buffers.to_numpy(parsed, np.float64), np.nan)
        totals = numbers[rows]
        numbers[rows] = np.nan
        if (np.abs(numbers) > 0).sum() < (
            _MIN_CAPTIONED_ADDEND_COUNT if is_captioned else _MIN_UNCAPTIONED_ADDEND_COUNT
        ):
            continue
        with np.errstate(all="ignore"):
            sums = np.nancumsum(numbers)[rows]
            aggregates = [sums]
            if is_captioned:
                aggregates.append(np.diff(sums, prepend=0))
            if is_captioned and np.nanmin(numbers) < np.nanmax(numbers):
                aggregates.append(sums / np.cumsum(numbers == numbers)[rows])
            is_equal = np.isclose(aggregates, totals, rtol=1e-6, atol=0.005 if is_captioned else 0)
        matches.append(is_equal.any(axis=0) & (totals != 0))
    return np.array(matches, np.bool_).reshape(-1, len(rows))
