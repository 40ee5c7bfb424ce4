"""The notations of numbers and times in text, and the kinds that are inferred from them."""

from datetime import datetime
from math import inf

import pytest

from sources.helpers import read_table, read_until_error


@pytest.fixture
def write_column(write_file):
    """Return a function that writes its arguments as the column x of a tab-separated file."""
    return lambda *cells: write_file("x\ty\n" + "".join(f"{cell}\ta\n" for cell in cells))


@pytest.mark.parametrize(
    ("cells", "expected_numbers"),
    [
        (["1.5", "+2", "-.5", "1e3", "3."], [1.5, 2, -0.5, 1000, 3]),
        (["1,234", "1,234.5", "12,34,567"], [1234, 1234.5, 1234567]),
        (["1.234", "1.234,5", "0,5"], [1234, 1234.5, 0.5]),
        (["1 234,5", "1\u202f000", "1'000"], [1234.5, 1000, 1000]),
        (["$1,200.50", "-$3", "4 €", "(5)", "6-", "\u22127"], [1200.5, -3, 4, -5, -6, -7]),
        (["12.3%", "\uff11\uff12"], [0.123, 12]),
        (["inf", "-Infinity", "1"], [inf, -inf, 1]),
        (["NA", "?", "n/a", "#N/A", "null", "-", "1"], [None] * 6 + [1]),
        (["1.234", "5.678"], [1.234, 5.678]),
    ],
)
def test_number_notations_are_parsed(write_column, cells, expected_numbers):
    assert read_table(write_column(*cells), label="y")["x"] == expected_numbers


def test_ambiguous_number_requires_decimal_mark(write_column, write_file):
    assert "--decimal" in read_until_error(write_column("1,234")).message
    assert "--decimal" in read_until_error(write_file("x;y\n1.234;a\n")).message
    assert read_table(write_column("1,234"), decimal=",")["x"] == [1.234]
    assert read_table(write_column("1,234"), decimal=".")["x"] == [1234]
    assert read_table(write_file("x;y\n1.234;0,5\n"))["x"] == [1234]


@pytest.mark.parametrize(
    "cell",
    [
        "2024-03-14T15:09:00",
        "2024-03-14 15:09",
        "2024-03-14T17:09:00+02:00",
        "2024-03-14 15:09:00 UTC",
        "2024/3/14 15:09",
        "14/03/2024 15:09",
        "3/14/24 3:09 PM",
        "14.03.2024 15:09:00,0",
        "14-Mar-24 15:09",
        "March 14th, 2024, 3:09pm",
        "Thu, 14 Mar 2024 10:09:00 -0500",
    ],
)
def test_time_notations_are_parsed(write_column, cell):
    assert read_table(write_column(cell, "n/a"))["x"] == [datetime(2024, 3, 14, 15, 9), None]


def test_ambiguous_date_requires_date_order(write_column, write_file):
    assert "--day-first or --month-first" in read_until_error(write_column("01/02/2024")).message
    assert read_table(write_column("01/02/2024"), day_first=False)["x"] == [datetime(2024, 1, 2)]
    assert read_table(write_column("01/02/2024", "13/02/2024"))["x"][0] == datetime(2024, 2, 1)
    assert read_table(write_file("x,y\n01/02/2024,02/13/2024\n"))["x"] == [datetime(2024, 1, 2)]
    assert read_table(write_column("01.02.2024"))["x"] == [datetime(2024, 2, 1)]
    assert "day first" in read_until_error(write_column("13/02/2024", "02/13/2024")).message


@pytest.mark.parametrize(
    ("cells", "expected_kind"),
    [
        (["1", "2", "3", "more"], "category"),
        (["1.2.10", "1.3.11"], "category"),
        (["10.0.0.1"], "category"),
        (["12:30"], "category"),
        (["9007199254740993"], "category"),
        (["9007199254740992"], "number"),
        (["true", "FALSE"], "category"),
        (["one of only two long answers", "the other of two long answers"] * 5, "category"),
        ([f"a different sentence on row {t}" for t in range(10)], "text"),
        (["[1, 2]", "[3]"], "array"),
        (["[red]"], "category"),
    ],
)
def test_kind_is_inferred_from_text(write_column, cells, expected_kind):
    assert read_table(write_column(*cells)).kinds["x"] == expected_kind


def test_single_invalid_string_among_numbers_is_reported(write_column):
    row_count, message = read_until_error(write_column(*range(20), "about 5"))
    assert row_count == 20
    assert 'line 22, column "x": "about 5" is not a number' in message
