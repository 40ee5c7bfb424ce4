"""Rows with many distinct keys, libsvm and Vowpal Wabbit text, and sparse matrices."""

import json

import numpy as np
import pyarrow as pa
import pytest
from scipy import sparse

from postprob.schema.columns import Column
from postprob.sources import OTHER_KEYS, KeyRoles, convert_row, infer_row_columns, route_keys
from postprob.sources.errors import CellError
from postprob.sources.sparse_values import canonicalize_sparse
from sources.helpers import read_chunks, read_table, read_until_error

SPARSE_ROWS = [{"size": t, f"word{t}": 1, "y": "ab"[t % 2]} for t in range(1_500)]
OVERFLOW_COLUMNS = {"size": Column("number"), OTHER_KEYS: Column("sparse")}


def test_rare_keys_overflow_and_frequent_or_required_keys_get_columns():
    table = read_table(SPARSE_ROWS, label="y", ignore=("word1", "word1400"), required=("word2",))
    assert table.kinds == {"size": "number", OTHER_KEYS: "sparse", "word2": "number"}
    assert table[OTHER_KEYS] == [None if t in (1, 2, 1400) else f'{{"word{t}":1}}' for t in range(1_500)]
    assert 'no column "sizes"' in read_until_error(SPARSE_ROWS, label="y", ignore=("sizes",)).message


def test_wide_dense_records_and_their_late_key_get_columns():
    rows = [{f"k{index}": 1 for index in range(300) if (index + t) % 2} for t in range(1_001)]
    rows[-1]["late"] = 2
    assert set(read_table(rows).kinds) == {"late", *(f"k{index}" for index in range(300))}


@pytest.mark.parametrize("skip_undeclared", [False, True])
def test_undeclared_key_overflows_in_every_format(write_file, skip_undeclared):
    row = {"Size": 2, "b": 1.0, "a": "red", "secret": "S", "y": "p"}
    request = {"label": "y", "ignore": ("secret",), "columns": OVERFLOW_COLUMNS, "skip_undeclared": skip_undeclared}
    for data in ([row], pa.Table.from_pylist([row]), write_file("Size,b,a,secret,y\n2,1.0,red,S,p\n")):
        assert read_table(data, **request).values == {"size": [2], OTHER_KEYS: ['{"a":"red","b":1}']}
    routed_row = route_keys(row, OVERFLOW_COLUMNS, KeyRoles(non_inputs=("y",), ignored=("secret",)))
    assert convert_row(routed_row, OVERFLOW_COLUMNS) == [2, '{"a":"red","b":1}']


def test_rows_are_unchanged_when_read_again_with_final_columns():
    rows = [{"Early": t} for t in range(1_000)] + [{"early": 1}, {"Early": 1, "early": 2}, *SPARSE_ROWS]
    final_columns = read_chunks(rows)[-1].columns
    assert read_table(rows, columns=final_columns).values == read_table(rows).values


@pytest.mark.parametrize("dense_key_count", [0, 400])
def test_single_rows_declare_columns_boundedly(dense_key_count):
    columns, declaration_count = {}, 0
    for t in range(100):
        row = dict.fromkeys(range(dense_key_count), 1.0) | {f"word{t}": 1}
        new_columns = infer_row_columns(route_keys(row, columns, KeyRoles(), declaration_count), columns)
        columns |= new_columns
        declaration_count += bool(new_columns)
    assert (declaration_count, len(columns)) == (65, dense_key_count + 65)
    assert columns[OTHER_KEYS] == Column("sparse")


def test_single_bags_of_words_overflow_after_64_columns():
    columns = {f"word{index}": Column("number") for index in range(62)}
    assert route_keys({"a": 1, "b": 2}, columns, KeyRoles()) == {"a": 1, "b": 2}
    assert route_keys({"a": 1, "b": 2, "c": 3}, columns, KeyRoles()) == {OTHER_KEYS: '{"a":1,"b":2,"c":3}'}


def test_object_of_declared_sparse_column_is_not_flattened():
    table = read_table([{"bag": {"b": True, "a": np.float32(0.5), "c": None}}], columns={"bag": Column("sparse")})
    assert table.values == {"bag": ['{"a":0.5,"b":1}']}


@pytest.mark.parametrize("name", ["data.libsvm", "data.txt"])
def test_libsvm_features_are_columns_with_implicit_zeros(write_file, name):
    path = write_file("# made up\n1 qid:4 10:1e-1 2:3 # note\n-1\n\n2 qid:5 2:0.5\n", name)
    table = read_table(path, label="class")
    assert (table.values, table.labels) == ({"x2": [3, 0, 0.5], "x10": [0.1, 0, 0]}, ["1", "-1", "2"])
    columns = {"x2": Column("number"), "x7": Column("number")}
    assert read_table(path, label="y", columns=columns, required=("x7",), skip_undeclared=True)["x7"] == [0, 0, 0]


def test_high_dimensional_libsvm_overflows(write_file):
    table = read_table(write_file("".join(f"1 1:{t} {t + 2}:1\n" for t in range(400)), "data.svm"), label="y")
    assert list(table.kinds) == ["x1", OTHER_KEYS]
    assert json.loads(table[OTHER_KEYS][399]) == {"x401": 1}


@pytest.mark.parametrize("name", ["data.vw", "data.txt"])
def test_vowpal_wabbit_namespaces_scales_and_tags(write_file, name):
    path = write_file("1 1.0 'A|f:2 size:0.25 red red | y\n-1 B|f colour:blue\n'C |f size:3\n", name)
    (chunk,) = read_chunks(path, label="y", id="tag")
    expected = {"f^size": [0.5, 0, 3], "f^red": [4, 0, 0], "^y": [1, 0, 0], "f^colour^blue": [0, 1, 0]}
    assert chunk.inputs.to_pydict() == expected
    assert (chunk.labels.to_pylist(), chunk.ids.to_pylist()) == (["1", "-1", None], ["A", "B", "C"])


@pytest.mark.parametrize("line", ["1 | red round", "1 | size:2", "1|f size:2", "|f size:2", "-1 |f red"])
def test_vowpal_wabbit_is_recognized_by_content(write_file, line):
    assert set(read_table(write_file(line + "\n", "data.txt"), label="y").kinds.values()) == {"number"}


@pytest.mark.parametrize("line", ["1|red|2", "1 | red | 2", "1|dark red|2", "1 | dark red | 2", "1|at 12:30|2"])
def test_pipe_delimited_text_is_not_taken_for_vowpal_wabbit(write_file, line):
    assert read_table(write_file(line + "\n", "data.txt"), label="3", header=False).labels == ["2"]


@pytest.mark.parametrize(
    ("name", "content", "expected_problem"),
    [
        ("data.svm", "1 1:1\n1 a:1\n", "is not a libsvm feature"),
        ("data.svm", "1 1:1\n1 1:1 1:2\n", "repeats a libsvm feature"),
        ("data.svm", "1 1:1\n1,2 1:1\n", "list of libsvm labels"),
        ("data.vw", "1 |f a\n1:0.5 2:1 |f a\n", "not a single Vowpal Wabbit class label"),
        ("data.vw", "1 |f a\n1 5 |f a\n", "--ignore importance"),
    ],
)
def test_invalid_sparse_line_is_refused_after_earlier_rows(write_file, name, content, expected_problem):
    row_count, message = read_until_error(write_file(content, name), label="y")
    assert row_count == 1
    assert "line 2" in message
    assert expected_problem in message


def test_vowpal_wabbit_importance_may_be_ignored(write_file):
    assert read_table(write_file("1 5 |f a\n", "data.vw"), label="y", ignore=("importance",)).values == {"f^a": [1]}


def test_narrow_sparse_matrix_equals_dense_and_wide_one_overflows():
    matrix = np.array([[0, 0, 2.5], [np.nan, 0, 0]])
    assert read_table(sparse.coo_array(matrix)).values == read_table(matrix).values
    wide_matrix = sparse.eye_array(300, 10**7, k=5, format="csr")
    assert read_table(wide_matrix).values == {OTHER_KEYS: [f'{{"x{t + 5}":1}}' for t in range(300)]}


def test_only_json_object_is_valid_sparse_cell():
    assert canonicalize_sparse('{"b": 2.0, "a": {"c": true}}') == '{"a.c":1,"b":2}'
    with pytest.raises(CellError, match="is not a JSON object"):
        canonicalize_sparse("[1]")
