"""Rewrite the sheets of an .xlsx file that calamine would misread, or expand to a huge grid.

calamine returns a formula without a saved value as an empty cell. It also allocates every cell up to the last one used.
"""

import io
import re
import zipfile
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import PurePosixPath
from xml.etree import ElementTree

UNEVALUATED_FORMULA = "\ue000formula"
"""The text that replaces a formula without a saved value. It starts with a private-use character."""

_WORKBOOK_PATH = "xl/workbook.xml"
_RELATIONSHIPS_PATH = "xl/_rels/workbook.xml.rels"
_MAX_GRID_CELL_COUNT = 2**20
"""A sheet with a larger grid has its empty rows and its long runs of empty columns removed."""
_MAX_COLUMN_STEP = 8
_CELL_REFERENCE_REGEX = re.compile(rb"""(\sr=["'])([A-Z]{0,3})([0-9]{1,7})(?=["'][^<>]*>)""")
"""The `r` attribute of a cell, such as B12, or of a row, which has no letters."""
_FORMULA_CELL_REGEX = re.compile(
    rb"<(?P<prefix>(?:\w+:)?)c(?P<attributes>\s[^<>]*)>\s*<(?P=prefix)f\b(?:[^<>]*/>|[^<>]*>[^<]*</[^<>]*>)\s*"
    rb"(?:(?P<value_tag><(?P=prefix)v\b[^<>]*>)(?:(?P<value>[^<]*)</(?P=prefix)v>)?\s*)?</(?P=prefix)c>"
)


@dataclass
class PreprocessedWorkbook:
    content: bytes
    uses_1904_epoch: bool | None = None
    """Whether date serials count from 1904 instead of 1900, or None if that is unknown."""
    row_numbers_by_sheet: dict[str, Sequence[int]] = field(default_factory=dict)
    """The original number of each row, for each sheet whose empty rows were removed."""


def preprocess_workbook(content: bytes) -> PreprocessedWorkbook:
    """Return `content` with its sheets rewritten where necessary. Any other format is returned unchanged."""
    if not zipfile.is_zipfile(io.BytesIO(content)):
        return PreprocessedWorkbook(content)
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        if not {_WORKBOOK_PATH, _RELATIONSHIPS_PATH} <= set(archive.namelist()):
            return PreprocessedWorkbook(content)
        workbook = ElementTree.fromstring(archive.read(_WORKBOOK_PATH))
        result = PreprocessedWorkbook(content, _has_flag(workbook, "workbookPr", "date1904"))
        # A library that cannot evaluate formulas saves 0 as their value, and requests a calculation on loading.
        is_zero_placeholder = _has_flag(workbook, "calcPr", "fullCalcOnLoad")
        rewritten_sheets = {}
        for name, path in _find_sheet_paths(archive, workbook).items():
            original_xml = archive.read(path)
            xml, row_numbers = _compact_grid(_mark_unevaluated_formulas(original_xml, is_zero_placeholder))
            if row_numbers:
                result.row_numbers_by_sheet[name] = row_numbers
            if xml != original_xml:
                rewritten_sheets[path] = xml
        if rewritten_sheets:
            output = io.BytesIO()
            with zipfile.ZipFile(output, "w") as rewritten_archive:
                for path in dict.fromkeys(archive.namelist()):
                    rewritten_archive.writestr(path, rewritten_sheets.get(path) or archive.read(path))
            result.content = output.getvalue()
    return result


def _has_flag(workbook: ElementTree.Element, tag: str, attribute: str) -> bool:
    return any(element.get(attribute) in ("1", "true") for element in workbook.iterfind(f"{{*}}{tag}"))


def _find_sheet_paths(archive: zipfile.ZipFile, workbook: ElementTree.Element) -> dict[str, str]:
    relationships = ElementTree.fromstring(archive.read(_RELATIONSHIPS_PATH))
    target_by_id = {relationship.get("Id"): relationship.get("Target", "") for relationship in relationships}
    path_by_name = {}
    for sheet in workbook.iterfind(".//{*}sheet"):
        relationship_id = next((value for key, value in sheet.items() if key.endswith("}id")), None)
        path = str(PurePosixPath("xl", target_by_id.get(relationship_id, ""))).lstrip("/")
        if path in archive.namelist():
            path_by_name[sheet.get("name", "")] = path
    return path_by_name


def _mark_unevaluated_formulas(xml: bytes, is_zero_placeholder: bool) -> bytes:
    def rewrite_cell(match: re.Match[bytes]) -> bytes:
        is_empty_string = match["value_tag"] and re.search(rb"""\st=["']str""", match["attributes"])
        if is_empty_string or (match["value"] and not (is_zero_placeholder and match["value"] == b"0")):
            return match[0]
        attributes = re.sub(rb"""\st=["']\w*["']""", b"", match["attributes"])
        return b'<c%b t="inlineStr"><is><t>%b</t></is></c>' % (attributes, UNEVALUATED_FORMULA.encode())

    return _FORMULA_CELL_REGEX.sub(rewrite_cell, xml) if b"<f" in xml or b":f" in xml else xml


def _compact_grid(xml: bytes) -> tuple[bytes, list[int]]:
    """If the grid is large and mostly empty, renumber the cells. Return the XML, and the original row numbers if so."""
    column_names, row_names = set(), set()
    for match in _CELL_REFERENCE_REGEX.finditer(xml):
        column_names.add(match[2])
        row_names.add(match[3])
    column_numbers = sorted(map(_parse_column_name, column_names - {b""}))
    row_numbers = sorted(set(map(int, row_names)))
    grid_cell_count = max(column_numbers, default=0) * max(row_numbers, default=0)
    if grid_cell_count <= max(_MAX_GRID_CELL_COUNT, 2 * len(column_numbers) * len(row_numbers)):
        return xml, []
    new_row_numbers = {number: new_number for new_number, number in enumerate(row_numbers, 1)}
    new_column_names = {b"": b""}
    previous_number = new_number = 0
    for number in column_numbers:
        new_number += min(number - previous_number, _MAX_COLUMN_STEP)
        new_column_names[_format_column_name(number)] = _format_column_name(new_number)
        previous_number = number

    def rewrite_reference(match: re.Match[bytes]) -> bytes:
        return b"%b%b%d" % (match[1], new_column_names[match[2]], new_row_numbers[int(match[3])])

    return _CELL_REFERENCE_REGEX.sub(rewrite_reference, xml), row_numbers


def _parse_column_name(name: bytes) -> int:
    """Return 1 for A, 26 for Z, 27 for AA, and so on."""
    return 26 * _parse_column_name(name[:-1]) + name[-1] - ord("A") + 1 if name else 0


def _format_column_name(number: int) -> bytes:
    return _format_column_name((number - 1) // 26) + bytes([ord("A") + (number - 1) % 26]) if number else b""
