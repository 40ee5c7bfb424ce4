"""Separators, quoting styles, and the rows of delimited text that are not events."""

import pytest

from postprob.schema.columns import Column
from sources.helpers import read_table, read_until_error


@pytest.mark.parametrize(
    ("text", "options"),
    [
        ("size town y\n1.5 Oslo a\n20 Rome b\n", {}),
        ("  size  town  y \n   1.5  Oslo  a\n    20  Rome  b \n", {}),
        ("size town y\n1,5 Oslo a\n20 Rome b\n", {}),
        ('"size" "town" "y"\n"1" 1.5 "Oslo" "a"\n"2" 20 "Rome" "b"\n', {}),
        ('"size","town","y"\n"first",1.5,"Oslo","a"\n"second",20,"Rome","b"\n', {}),
        ("size^town^y\n1.5^Oslo^a\n20^Rome^b\n", {"separator": "^"}),
        ("size\ttown\ty\n1.5\tOslo\ta\n20\tRome\tb\n", {"separator": "tab"}),
        ("size,town,y\n1.5,Oslo,a\nsize,town,y\n20,Rome,b\n", {}),
        ('\ufeff"size",town,y\n1.5,Oslo,a\n\ufeff"size",Town,Y\n20,Rome,b\n', {}),
        ("size,town,y\n1.5,Oslo,a\n20,Rome,b\n21.5,Total,\n", {}),
        ("size;town;y\n1,5;Oslo;a\n1,5;Subtotal;\n20;Rome;b\n20;Subtotal;\n21,5;Grand total;\n", {}),
    ],
)
def test_table_layouts_produce_identical_events(write_file, text, options):
    table = read_table(write_file(text, "data.txt"), label="y", **options)
    assert (table.values, table.labels) == ({"size": [1.5, 20], "town": ["Oslo", "Rome"]}, ["a", "b"])


def test_spaces_separate_cells_without_header_but_not_words_of_one_column(write_file):
    assert read_table(write_file("1.5 a\n2.5 b\n"), header=False, label="2").values == {"1": [1.5, 2.5]}
    assert read_table(write_file("full name\nAda King\nAlan Kay\n")).values == {"full name": ["Ada King", "Alan Kay"]}


def test_unquoted_row_names_are_refused_by_name(write_file):
    assert "row names" in read_until_error(write_file("x,y\n1,5,a\n2,5,b\n"), label="y").message


@pytest.mark.parametrize(
    ("cells", "quoting", "expected_values"),
    [
        (['"Best', "plain", 'size 3"'], "none", ['"Best', "plain", 'size 3"']),
        (['"Best" nail', "plain"], "none", ['"Best" nail', "plain"]),
        ([r'"a \"b\""', r"C:\dir", r'"\\"', '"two\nlines"'], "backslash", ['a "b"', r"C:\dir", "\\", "two\nlines"]),
        ([r'"size 3\""', "plain"], "backslash", ['size 3"', "plain"]),
        ([r"3\" nail", "plain"], "backslash", ['3" nail', "plain"]),
    ],
)
@pytest.mark.parametrize("separator", [",", "\t"])
def test_other_quoting_style_is_refused_until_named(write_file, separator, cells, quoting, expected_values):
    path = write_file("".join(f"{cell}{separator}y\n" for cell in ["x", "first", *cells]))
    row_count, message = read_until_error(path, label="y")
    assert (row_count, "line 3" in message, f"--quoting {quoting}" in message) == (1, True, True)
    assert read_table(path, label="y", quoting=quoting)["x"] == ["first", *expected_values]


def test_standard_quoting_keeps_backslashes_and_multiline_prose(write_file):
    path = write_file('x,y\n"C:\\dir\\",a\n"Dear Sir, hello\nand goodbye",b\n5" nail,a\n')
    assert read_table(path, label="y")["x"] == ["C:\\dir\\", "Dear Sir, hello\nand goodbye", '5" nail']


def test_line_numbers_count_removed_headers(write_file):
    text = "x,y\n" + "".join(f"{t},a\nx,y\n" for t in range(20)) + "many,a\n"
    assert 'line 42, column "x"' in read_until_error(write_file(text), label="y").message


@pytest.mark.parametrize(
    ("text", "expected_row_count", "expected_problem"),
    [
        ("x,y\n1,a\ny,x\nb,2\n", 1, "line 3 is a second header"),
        ("x,y\ncm,\n1,a\n2,b\n", 0, "line 2 looks like a row of units"),
        ("x,z,y\ncm,kg,class\n1,2,a\n3,4,b\n", 0, "line 2 looks like a row of units"),
        ("shop,x,y\nnorth,1,a\nsouth,2,b\nTotal,7,\n", 2, "line 4 looks like a row of totals"),
        ("shop,x,y\n" + "north,2,a\n" * 4 + "Razem,8,\n", 4, "line 6 looks like a row of totals"),
    ],
)
def test_doubtful_row_is_refused(write_file, text, expected_row_count, expected_problem):
    row_count, message = read_until_error(write_file(text), label="y")
    assert (row_count, expected_problem in message) == (expected_row_count, True)


def test_row_of_units_is_removed_unless_columns_are_categories(write_file):
    path = write_file("x,z,y\ncm,kg,\n1,2,a\n3,4,b\n")
    assert read_table(path, label="y").values == {"x": [1, 3], "z": [2, 4]}
    assert read_table(path, label="y", columns=dict.fromkeys("xz", Column("category")))["x"] == ["cm", "1", "3"]


@pytest.mark.parametrize(
    "text",
    [
        "brand,x,y\nTotal,1,a\nShell,2,b\nEsso,4,a\nShell,1,a\nTotal,9,\n",
        "brand,x,y\nShell,1,a\nEsso,2,b\nShell,3,\n",
        "quality,x,y\nGood,1,0\nPoor,3,1\nAverage,2,1\n",
        "cat,dog,y\n1,0,cat\n0,1,dog\n",
    ],
)
def test_event_that_resembles_total_or_header_is_kept(write_file, text):
    assert len(read_table(write_file(text), label="y").labels) == text.count("\n") - 1


@pytest.mark.parametrize(
    ("labels", "expected_labels"),
    [(["NA", "0", "1"], [None, "0", "1"]), (["TRUE", "?"], ["true", None]), (["EU", "1", "NA"], ["EU", "1", "NA"])],
)
def test_marker_is_missing_only_among_numeric_labels(write_file, labels, expected_labels):
    path = write_file("x,y\n" + "".join(f"1,{label}\n" for label in labels))
    assert read_table(path, label="y").labels == expected_labels


def test_arff_uses_declared_date_format_and_any_separator(write_file):
    head = "@relation r\n@attribute at date \"MM/dd/yy 'at' HH\"\n@attribute x real\n@attribute y {a b}\n@data\n"
    text = head + "'01/02/24 at 09'\t1 b\n? 2, a % note\n{1 3}\n"
    table = read_table(write_file(text, "data.arff"), label="y")
    assert (str(table["at"][0]), table["x"], table.labels) == ("2024-01-02 09:00:00", [1, 2, 3], ["b", "a", "a"])
    row_count, message = read_until_error(write_file(text + "'13/02/24 at 09',1,a\n", "data.arff"))
    assert (row_count, "declared date format" in message) == (3, True)
