"""Spreadsheets: typed cells among text, formulas, and stray cells."""

from datetime import date, datetime

import openpyxl
import pytest
from openpyxl.utils.datetime import CALENDAR_MAC_1904, CALENDAR_WINDOWS_1900
from python_calamine import CalamineWorkbook

from postprob.sources.formats.xlsx_preprocessing import preprocess_workbook
from sources.helpers import read_table, read_until_error
from sources.writers import build_workbook_members, encode_zip


@pytest.fixture
def write_sheet(tmp_path):
    """Return a function that writes its arguments as the column x of a sheet, and its keywords as other cells."""

    def write_cells(*values, epoch=CALENDAR_WINDOWS_1900, **value_by_reference):
        workbook = openpyxl.Workbook()
        workbook.epoch = epoch
        for row in [["x", "y"], *([value, "a"] for value in values)]:
            workbook.active.append(row)
        for reference, value in value_by_reference.items():
            workbook.active[reference] = value
        workbook.save(tmp_path / "data.xlsx")
        return tmp_path / "data.xlsx"

    return write_cells


def test_numeric_cell_neither_follows_nor_determines_decimal_mark(write_sheet):
    assert read_table(write_sheet("0,5", 7.125, "1.000"))["x"] == [0.5, 7.125, 1000]
    assert read_table(write_sheet(7.125), decimal=",")["x"] == [7.125]
    assert "--decimal" in read_until_error(write_sheet(0.5, "7,125")).message


@pytest.mark.parametrize(("epoch", "serial"), [(CALENDAR_WINDOWS_1900, 36526.5), (CALENDAR_MAC_1904, 35064.5)])
def test_number_among_dates_is_date_serial(write_sheet, epoch, serial):
    times = read_table(write_sheet(date(1999, 1, 1), serial, epoch=epoch))["x"]
    assert times == [datetime(1999, 1, 1), datetime(2000, 1, 1, 12)]


def test_date_among_numbers_is_refused(write_sheet):
    assert 'row 4, column "x"' in read_until_error(write_sheet(1.5, 2.5, date(2024, 5, 3))).message


def test_formula_without_value_is_refused_unless_ignored(write_sheet):
    path = write_sheet(1, "=A2+1")
    row_count, message = read_until_error(path)
    assert (row_count, 'row 3, column "x" has a formula' in message) == (1, True)
    assert read_table(path, label="y", ignore=("x",)).labels == ["a", "a"]


def test_saved_formula_value_is_read_unless_it_is_placeholder(write_file):
    members = build_workbook_members(data=[["x", "y"], [0, "a"]])
    members["xl/worksheets/data.xml"] = members["xl/worksheets/data.xml"].replace("<v>", "<f>1-1</f><v>")
    assert read_table(write_file(encode_zip(members), "data.xlsx"))["x"] == [0]
    calculation_request = '</sheets><calcPr fullCalcOnLoad="1"/>'
    members["xl/workbook.xml"] = members["xl/workbook.xml"].replace("</sheets>", calculation_request)
    assert "formula" in read_until_error(write_file(encode_zip(members), "data.xlsx")).message


@pytest.mark.parametrize("reference", ["Z1048576", "XFD1048576"])
def test_stray_cell_is_no_event_and_does_not_enlarge_grid(write_sheet, write_file, reference):
    path = write_sheet(1, 2, **{reference: "stray"})
    compacted_path = write_file(preprocess_workbook(path.read_bytes()).content, "compacted.xlsx")
    assert CalamineWorkbook.from_path(compacted_path).get_sheet_by_index(0, load_merged_cells=False).end == (3, 9)
    assert read_table(path, label="y").values == {"x": [1, 2]}


def test_error_names_original_row_of_compacted_sheet(write_sheet):
    assert "row 1000000," in read_until_error(write_sheet(1, A1000000="=A2", Z5="stray")).message


def test_repeated_header_and_totals_are_removed(write_sheet):
    path = write_sheet(1, "x", 2, B3="y", A5=3, B5="Total")
    assert read_table(path, label="y").values == {"x": [1, 2]}


def test_numeric_id_of_sixteen_digits_is_refused(write_sheet):
    assert read_until_error(write_sheet(10**15 - 1, 4 * 10**15), id="x").row_count == 1
