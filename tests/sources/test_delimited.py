"""Delimited text: dialects, headers, encodings, invalid rows and limits."""

import csv
import io
import json

import pytest

from postprob.schema.columns import Column
from sources.helpers import SHARED_DATA_DIRECTORY, read_chunks, read_table, read_until_error, requires_shared_data

PLAIN_CSV = "name,size,label\nZoë,1.5,a\nO'Neil,2000,b\n"


@pytest.mark.parametrize(
    "text",
    [
        PLAIN_CSV,
        PLAIN_CSV.rstrip(),
        PLAIN_CSV.replace(",", "\t"),
        PLAIN_CSV.replace(",", "|"),
        PLAIN_CSV.replace(",", ";").replace(".", ",").replace("2000", "2.000"),
        PLAIN_CSV.replace(",", ", "),
        PLAIN_CSV.replace("\n", "\r\n"),
        PLAIN_CSV.replace("\n", "\r"),
        PLAIN_CSV.replace("\n", ",\n"),
        PLAIN_CSV.replace("a\n", "a,\n"),
        PLAIN_CSV.replace("\n", "\n\n  \n,,\n"),
        "\ufeff" + PLAIN_CSV,
        "Sales, March; draft\n\n" + PLAIN_CSV,
        "Label\n" + PLAIN_CSV,
        "Sales,,\n,,\n" + PLAIN_CSV,
        "sep=;\n" + PLAIN_CSV.replace(",", ";"),
        "label,name,size\na,Zoë,1.5\nb,O'Neil,2000\n",
        "name,size, LABEL \nZoë,1.5,a\nO'Neil,2000,b\n",
        '"name", "size", "label"\n"Zoë", "1.5", "a"\n"O\'Neil", "2,000", "b"\n',
    ],
)
def test_dialect_variants_produce_identical_values(write_file, text):
    table = read_table(write_file(text), label="label")
    assert table.values == {"name": ["Zoë", "O'Neil"], "size": [1.5, 2000]}
    assert table.labels == ["a", "b"]


def test_semicolon_file_allows_comma_in_header(write_file):
    assert read_table(write_file("weight, kg;label\n1,5;a\n2,5;b\n"), label="label")["weight, kg"] == [1.5, 2.5]


def test_labels_with_decimal_commas_get_canonical_names(write_file):
    assert read_table(write_file("x;y\n1;1,0\n2;0,5\n3;\n"), label="y").labels == ["1", "0.5", None]


def test_comma_in_single_column_is_decimal_mark(write_file):
    assert read_table(write_file("x\n1,5\n2\n"))["x"] == [1.5, 2]


def test_columns_are_numbered_without_header(write_file):
    table = read_table(write_file("1,,\n2,x,a\n"), header=False, label="3")
    assert (table.values, table.labels) == ({"1": [1, 2], "2": [None, "x"]}, [None, "a"])


def test_numeric_header_error_suggests_no_header_option(write_file):
    assert "--no-header" in read_until_error(write_file("1.5,a\n2.5,b\n"), label="label").message


def test_data_row_containing_label_name_is_not_header(write_file):
    assert 'no column "b"' in read_until_error(write_file(PLAIN_CSV), label="b").message


def test_duplicate_and_blank_column_names_are_made_unique(write_file):
    assert read_table(write_file(",x,x,X\n1,2,3,4\n")).values == {"1": [1], "x": [2], "x (2)": [3], "X": [4]}
    assert "two columns" in read_until_error(write_file("y,y\n1,2\n"), label="y").message


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_non_utf8_file_requires_encoding_option(write_file, encoding):
    path = write_file(PLAIN_CSV.encode(encoding))
    assert "--encoding" in read_until_error(path, label="label").message
    assert read_table(path, label="label", encoding=encoding)["name"][0] == "Zoë"


def test_quoted_line_breaks_and_literal_quotes_are_preserved_across_segments(write_file, small_blocks):
    values = [f'line {t}\n"and",\r\nmore' if t % 3 else f'{t}" nail' for t in range(6_000)]
    cells = ['"' + value.replace('"', '""') + '"' if "\n" in value else value for value in values]
    path = write_file("x,y\n" + "".join(f"{cell},a\n" for cell in cells))
    assert len(read_chunks(path, label="y")) > 3
    assert read_table(path, label="y")["x"] == values


@pytest.mark.parametrize(
    ("invalid_row", "expected_problem"),
    [
        ("1,2,a", "line 9003 has 3 cells, not 2"),
        ("1", "line 9003 has 1 cell, not 2"),
        ("12 kg,a", 'line 9003, column "x": "12 kg" is not a number'),
        ("007,a", 'line 9003, column "x": "007" looks like an identifier'),
        ("9007199254740993,a", "--kind x=category"),
        ('1,"a', "line 9003 opens a quote that is never closed"),
        ('1,"a\n2,"b', "line 9003 opens a quote that is never closed"),
        ("1,\udce9", "line 9003 is not utf-8 text"),
    ],
)
def test_rows_before_invalid_row_are_yielded(write_file, small_blocks, invalid_row, expected_problem):
    text = "x,y\n\n" + "100,a\n" * 9_000 + invalid_row + "\n5,b\n"
    row_count, message = read_until_error(write_file(text.encode(errors="surrogateescape")), label="y")
    assert row_count == 9_000
    assert expected_problem in message


def test_earliest_invalid_cell_is_reported(write_file):
    row_count, message = read_until_error(write_file("a,b\n" + "1,2\n" * 500 + "1,x\ny,2\n"))
    assert row_count == 500
    assert 'column "b"' in message


def test_integer_column_accepts_later_fraction_and_missing_marker(write_file, small_blocks):
    values = read_table(write_file("x,y\n" + "1,a\n" * 20_000 + "2.5,a\nn/a,a\n"), label="y")["x"]
    assert values[-3:] == [1, 2.5, None]


def test_leading_zero_anywhere_in_first_block_infers_category(write_file):
    assert read_table(write_file("x\n" + "7\n" * 5_000 + "007\n07\n"))["x"][-3:] == ["7", "007", "07"]


def test_declared_number_accepts_leading_zeros(write_file):
    assert read_table(write_file("x\n007\n"), columns={"x": Column("number")})["x"] == [7]


def test_row_with_values_only_in_ignored_columns_is_kept(write_file):
    assert read_table(write_file("a,b\n1,x\n,y\n,\n"), ignore=("b",))["a"] == [1, None]


def test_nan_label_is_null_but_na_label_is_pattern(write_file):
    assert read_table(write_file("x,y\n1,NaN\n2,NA\n3,None\n4,\n"), label="y").labels == [None, "NA", "None", None]


def test_oversized_and_empty_files_are_rejected(write_file, monkeypatch):
    assert "limit is 10,000" in read_until_error(write_file(",".join(map(str, range(10_001))) + "\n")).message
    monkeypatch.setattr("postprob.sources.formats.text_stream.MAX_LINE_BYTES", 100)
    assert "line 2 is longer than the limit" in read_until_error(write_file("a,b\n" + "x" * 200 + "\n")).message
    assert "is empty" in read_until_error(write_file("\n\n")).message


@requires_shared_data
def test_csv_spectrum_files_match_their_expected_json():
    paths = sorted((SHARED_DATA_DIRECTORY / "raw" / "csv-spectrum").glob("*.csv"))
    assert paths
    for path in paths:
        expected_json = path.with_suffix(".json").read_text("utf-8")
        if b"\r" not in path.read_bytes():  # Some copies of the files have lost their carriage returns.
            expected_json = expected_json.replace("\\r", "")
        expected = json.loads(expected_json)
        table = read_table(path, columns=dict.fromkeys(expected[0], Column("text")))
        assert table.values == {name: [row[name] or None for row in expected] for name in expected[0]}


@requires_shared_data
def test_german_credit_file_is_read_without_header():
    path = SHARED_DATA_DIRECTORY / "raw" / "german.csv"
    rows = list(csv.reader(io.StringIO(path.read_text("utf-8"))))
    table = read_table(path, header=False, label="21")
    assert (table.labels.count("1"), table.labels.count("2")) == (700, 300)
    assert list(table.kinds.values()).count("number") == 7
    assert table["5"] == [float(row[4]) for row in rows]
