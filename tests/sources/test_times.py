"""Epoch numbers, durations, explicit formats, time zones, ambiguous years, and the order of `known_at` and `time`."""

from datetime import UTC, datetime, timedelta

import pytest

from postprob.schema.columns import Column
from postprob.sources import ReadRequest, convert_row, infer_row_columns
from sources.helpers import read_chunks, read_table, read_until_error

TIME_COLUMNS = {"x": Column("time")}


@pytest.fixture
def write_column(write_file):
    return lambda *cells: write_file("x\ty\n" + "".join(f"{cell}\ta\n" for cell in cells))


@pytest.mark.parametrize(
    ("value", "options", "expected_time"),
    [
        (1_000_000_000, {"time_unit": "s"}, datetime(2001, 9, 9, 1, 46, 40)),
        (1_000_000_000.25, {"time_unit": "s"}, datetime(2001, 9, 9, 1, 46, 40, 250_000)),
        (10**12, {"time_unit": "ms", "time_zone": "Asia/Tokyo"}, datetime(2001, 9, 9, 10, 46, 40)),
        (10**18 + 1_999, {"time_unit": "ns"}, datetime(2001, 9, 9, 1, 46, 40, 1)),
        (20240314, {"time_format": "%Y%m%d"}, datetime(2024, 3, 14)),
        ("24-03-01", {"time_format": "%y-%m-%d"}, datetime(2024, 3, 1)),
        ("24-03-01", {"day_first": True}, datetime(2001, 3, 24)),
        ("2024-03-14", {"time_format": "%d|%m|%Y"}, datetime(2024, 3, 14)),
        ("2050-07-01T12:00:00Z", {"time_zone": "Europe/Berlin"}, datetime(2050, 7, 1, 14)),
        ("31 Mar 2024 00:59 UTC", {"time_zone": "Europe/Berlin"}, datetime(2024, 3, 31, 1, 59)),
        ("2024-03-31T01:00:00Z", {"time_zone": "Europe/Berlin"}, datetime(2024, 3, 31, 3)),
        ("2024-07-01 12:00", {"time_zone": "Europe/Berlin"}, datetime(2024, 7, 1, 12)),
        (datetime(2024, 1, 1, 12, tzinfo=UTC), {"time_zone": "America/New_York"}, datetime(2024, 1, 1, 7)),
    ],
)
def test_time_options_apply_to_files_tables_and_dicts(write_column, value, options, expected_time):
    assert read_table(write_column(value), time="x", **options)["x"] == [expected_time]
    assert read_table({"x": [value]}, time="x", **options)["x"] == [expected_time]
    request = ReadRequest(time="x", **options)
    assert infer_row_columns({"x": value}, {}, request) == TIME_COLUMNS
    assert convert_row({"x": value}, TIME_COLUMNS, request) == [expected_time]


def test_time_format_determines_kind_of_matching_columns_only(write_file):
    table = read_table(write_file("x,n\n20240314,123456\n"), time_format="%Y%m%d")
    assert table.values == {"x": [datetime(2024, 3, 14)], "n": [123456]}


def test_time_keys_are_absolute_in_time_zone():
    data = {"x": ["2024-10-27T00:50:00Z", "2024-10-27T01:10:00Z"], "known": ["2024-10-27 02:30", "2024-10-27 03:00"]}
    (chunk,) = read_chunks(data, time="x", known_at="known", time_zone="Europe/Berlin")
    assert [str(time)[11:16] for time in chunk.inputs["x"].to_pylist()] == ["02:50", "02:10"]
    midnight = int(datetime(2024, 10, 27, tzinfo=UTC).timestamp()) * 10**6
    assert [(key - midnight) / 60e6 for key in (*chunk.time, *chunk.known_at)] == [50, 70, 90, 120]


@pytest.mark.parametrize(
    ("cells", "options", "expected_problem"),
    [
        (["1700000000"], {"columns": TIME_COLUMNS}, "--time-unit"),
        (["1700000000000"], {"columns": TIME_COLUMNS, "time_unit": "s"}, "outside the years"),
        (["24-03-01", "24-03-31"], {}, "year first or last"),
        (["99/12/31"], {}, "year first or last"),
        (["25/12/61"], {}, "1961 or 2061"),
        (["1/3/2024", "2/3/2024", "3/13/2024"], {"time_format": "%d/%m/%Y"}, "does not have the format"),
    ],
)
def test_ambiguous_time_is_refused(write_column, cells, options, expected_problem):
    assert expected_problem in read_until_error(write_column(*cells), **options).message


def test_two_digit_year_is_read_where_another_value_settles_order(write_column):
    assert read_table(write_column("14/03/24", "25/12/99"))["x"] == [datetime(2024, 3, 14), datetime(1999, 12, 25)]


def test_zero_date_is_missing(write_column):
    cells = ["0000-00-00", "2024-03-14 00:00:00", "0000-00-00 00:00:00"]
    assert read_table(write_column(*cells))["x"] == [None, datetime(2024, 3, 14), None]


@pytest.mark.parametrize(
    "cells",
    [
        ["0:01:30", "1 day, 2:00:00"],
        ["0 days 00:01:30", "1 days 02:00:00"],
        ["00:01:30", "26:00:00"],
        ["PT90S", "P1DT2H"],
        [timedelta(seconds=90), timedelta(hours=26)],
    ],
)
def test_duration_is_number_of_seconds(write_column, cells):
    assert read_table(write_column(*cells))["x"] == [90, 93_600]
    assert [convert_row({"x": cell}, {"x": Column("number")}) for cell in cells] == [[90], [93_600]]


def test_known_at_before_time_is_refused():
    row_count, message = read_until_error({"x": [1, 2, 3], "known": [1, None, 2]}, time="x", known_at="known")
    assert (row_count, 'row 3, column "known": "2" is earlier' in message.replace("2.0", "2")) == (2, True)
