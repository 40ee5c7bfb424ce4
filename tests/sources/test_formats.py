"""The behaviour specific to each format other than delimited text."""

from datetime import date, datetime, time, timedelta
from decimal import Decimal
from types import SimpleNamespace

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from postprob.schema.columns import Column
from sources.helpers import SHARED_DATA_DIRECTORY, read_chunks, read_table, read_until_error, requires_shared_data
from sources.writers import encode_npy, encode_npz, encode_parquet, encode_workbook

ARFF_TEXT = r"""% a comment
@RELATION test
@attribute 'leaf size' REAL
@attribute grade{1,2}
@attribute seen date "yyyy-MM-dd"
@attribute note string
@attribute class {no, 'it\'s, so'}
@data
1.5, 2, 2024-01-02, '?', 'it\'s, so' % why
?,1,?,"50%",no,{3}
{1 2, 3 'a b'}
"""


def test_arff_dense_sparse_and_weighted_rows_are_parsed(write_file):
    table = read_table(write_file(ARFF_TEXT, "data.arff"), label="class")
    assert table.values == {
        "leaf size": [1.5, None, 0],
        "grade": ["2", "1", "2"],
        "seen": [datetime(2024, 1, 2), None, None],
        "note": ["?", "50%", "a b"],
    }
    assert table.labels == ["it's, so", "no", "no"]
    assert read_until_error(write_file(ARFF_TEXT + "1,2\n", "data.arff")).row_count == 3


@requires_shared_data
@pytest.mark.parametrize(
    ("name", "row_count", "number_count", "category_count", "pattern", "pattern_count"),
    [
        ("credit.g", 1000, 7, 13, "good", 700),
        ("iris", 150, 4, 0, "Iris-setosa", 50),
        ("labor", 57, 8, 8, "good", 37),
        ("tic-tac-toe", 958, 0, 9, "positive", 626),
    ],
)
def test_published_arff_files_have_expected_kinds_and_labels(
    name, row_count, number_count, category_count, pattern, pattern_count
):
    table = read_table(SHARED_DATA_DIRECTORY / "raw" / f"{name}.arff", label="class")
    assert (len(table.labels), table.labels.count(pattern)) == (row_count, pattern_count)
    assert sorted(table.kinds.values()) == ["category"] * category_count + ["number"] * number_count


def test_json_keys_may_be_late_nested_or_differently_cased(write_file):
    lines = '{"x": 1, "y": "a"}\n' * 1_000 + '{"X": 2, "y": "b", "user": {"age": 30}}\n'
    chunks = read_chunks(write_file(lines, "data.jsonl"), label="y")
    assert [chunk.row_count for chunk in chunks] == [1_000, 1]
    assert chunks[1].inputs.to_pylist() == [{"x": 2, "user.age": 30}]


@pytest.mark.parametrize(("invalid_line", "expected_problem"), [('{"x": }', "is not JSON"), ("5", "is not an object")])
def test_invalid_json_line_is_reported_with_line_number(write_file, invalid_line, expected_problem):
    row_count, message = read_until_error(write_file('{"x": 1}\n\n' + invalid_line, "data.jsonl"))
    assert row_count == 1
    assert "line 3" in message
    assert expected_problem in message


def test_json_decimal_strings_are_numbers_and_typed_floats_keep_their_value(write_file):
    lines = '{"amount": "16.07", "code": "12", "mixed": 1.234}\n{"amount": "2.50", "code": "7", "mixed": "2,5"}\n'
    table = read_table(write_file(lines, "data.jsonl"))
    assert table.values == {"amount": [16.07, 2.5], "code": ["12", "7"], "mixed": [1.234, 2.5]}


def test_workbook_sheet_is_selected_by_label_column_or_name(write_file):
    rows = [[], ["Sales"], [], [None, "x", "Label"], [None, 1.5, "a"], [], [None, " 2 ", "b"]]
    path = write_file(encode_workbook(notes=[["Read me"]], data=rows, more=[["x", "label"], [9, "c"]]), "data.xlsx")
    assert read_table(path, label="label").values == {"x": [1.5, 2]}
    assert read_table(path, label="label", sheet="More").labels == ["c"]
    assert "nearest names: more" in read_until_error(path, sheet="mor").message
    assert 'row 5, column "label"' in read_until_error(path, columns={"label": Column("number")}).message


@pytest.mark.parametrize("order", ["C", "F"])
def test_each_npz_array_is_one_column(write_file, small_blocks, order):
    images = np.arange(4_000 * 6, dtype=">i4").reshape(4_000, 2, 3).copy(order)
    content = encode_npz(image=images, y=np.array(["a", "b"] * 2_000), version=np.array(3))
    chunks = read_chunks(write_file(content, "data.npz"), label="y")
    assert chunks[-1].columns == {"image": Column("array", (2, 3))}
    assert chunks[-1].inputs["image"][-1].as_py() == list(range(23_994, 24_000))
    assert sum(chunk.row_count for chunk in chunks) == 4_000


def test_npy_structured_and_plain_arrays_are_read_and_pickles_rejected(write_file):
    records = np.array([(1.5, "a"), (np.nan, "b")], dtype=[("size", "f4"), ("y", "S1")])
    table = read_table(write_file(encode_npy(records), "data.npy"), label="y")
    assert (table.values, table.labels) == ({"size": [1.5, None]}, ["a", "b"])
    assert read_table(write_file(encode_npy(np.eye(2)), "data.npy")).values == {"x": [[1, 0], [0, 1]]}
    assert "pickled" in read_until_error(write_file(encode_npy(np.array([{}])), "data.npy")).message


@pytest.mark.parametrize(
    ("array", "expected_kind", "expected_values"),
    [
        (pa.array([2**53 + 1, 1]), "category", ["9007199254740993", "1"]),
        (pa.array([2**64 - 1], pa.uint64()), "category", ["18446744073709551615"]),
        (pa.array([1.5, np.nan], pa.float16()), "number", [1.5, None]),
        (pa.array([Decimal("0.10")]), "number", [0.1]),
        (pa.array([timedelta(minutes=1)]), "number", [60]),
        (pa.array([date(2024, 1, 2)]), "time", [datetime(2024, 1, 2)]),
        (pa.array([-1], pa.timestamp("ns", "Asia/Tokyo")), "time", [datetime(1969, 12, 31, 23, 59, 59, 999999)]),
        (pa.array([time(9, 30)]), "category", ["09:30:00"]),
        (pa.array([" a ", "12"], pa.large_string()), "category", [" a ", "12"]),
        (pa.array([b"a"]), "category", ["a"]),
        (pa.array([3, 4]).dictionary_encode(), "category", ["3", "4"]),
        (pa.array([["a", "b"]]), "category", ['["a", "b"]']),
        (pa.array([[9], [1, 2], None, []])[1:], "array", [[1, 2], None, []]),
        (pa.array([None, [1, 2]], pa.list_(pa.int8(), 2)), "array", [None, [1, 2]]),
        (pa.FixedShapeTensorArray.from_numpy_ndarray(np.eye(2).reshape(1, 2, 2)), "array", [[1, 0, 0, 1]]),
    ],
)
def test_arrow_type_maps_to_column_kind(array, expected_kind, expected_values):
    table = read_table(pa.table({"x": array}))
    assert (table.kinds["x"], table["x"]) == (expected_kind, expected_values)


def test_array_with_wrong_or_excessive_size_is_rejected():
    row_count, message = read_until_error({"x": [[1, 2], [3]]}, columns={"x": Column("array", (2,))})
    assert row_count == 1
    assert "has 1 numbers where" in message
    assert "limit is 1,048,576" in read_until_error({"x": np.zeros((1, 2**20 + 1), np.int8)}).message


def test_parquet_structs_are_flattened_and_small_row_groups_combined(write_file):
    rows = [{"a.b": t, "user": {"city": f"c{t}", "age": t}, "a": 0, "y": "p"} for t in range(300)]
    (chunk,) = read_chunks(
        write_file(encode_parquet(rows, row_group_size=7), "data.parquet"), label="y", ignore=("user.age",)
    )
    assert chunk.inputs.to_pylist()[-1] == {"a.b": 299, "user.city": "c299", "a": 0}


def test_rows_are_counted_when_no_column_is_selected(write_file):
    path = write_file(encode_parquet([{"x": 1}] * 3), "data.parquet")
    assert [chunk.row_count for chunk in read_chunks(path, skip_undeclared=True)] == [3]


def test_only_named_pandas_index_becomes_column(tmp_path):
    frame = pd.DataFrame({0: [1, "b", None], "c": pd.Categorical(["u", "v", "u"])}, index=[7, 3, 5])
    assert read_table(frame).values == {"0": ["1", "b", None], "c": ["u", "v", "u"]}
    assert read_table(frame.rename_axis("key"))["key"] == [7, 3, 5]
    pq.write_table(pa.Table.from_pandas(frame[["c"]]), tmp_path / "data.parquet")
    assert list(read_table(tmp_path / "data.parquet").kinds) == ["c"]


def test_matrix_generator_series_and_empty_list_are_read():
    assert read_table(np.array([[1.0, np.nan], [3, 4]])).values == {"x0": [1, 3], "x1": [None, 4]}
    assert read_table({"x": t} for t in range(2))["x"] == [0, 1]
    assert read_table({"x": pl.Series(["a", None], dtype=pl.Categorical)})["x"] == ["a", None]
    assert read_chunks([]) == []


@pytest.mark.parametrize("data", [5, None, np.zeros(3), {"x": 1}, {"x": [1], "y": []}, [{"x": 1}, 2], [[1, 2]]])
def test_non_tabular_value_is_rejected(data):
    read_until_error(data)


def test_ray_dataset_is_read_with_preserve_order():
    options = SimpleNamespace(preserve_order=False)

    def iter_batches(**_):
        assert options.preserve_order
        return [pa.table({"x": [1], "y": ["a"]}), pa.table({}), pa.table({"y": ["b"], "x": [2.5]})]

    dataset = SimpleNamespace(context=SimpleNamespace(execution_options=options), iter_batches=iter_batches)
    assert read_table(dataset, label="y")["x"] == [1, 2.5]
