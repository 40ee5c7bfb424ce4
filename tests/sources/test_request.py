"""The fields of `ReadRequest`: column roles, declarations, name matching and read options."""

from datetime import datetime

import numpy as np
import pyarrow as pa
import pytest

from postprob.schema.columns import Column
from postprob.schema.errors import InputError
from postprob.sources import ReadRequest
from sources.helpers import read_chunks, read_table, read_until_error

NEVER = np.iinfo(np.int64).max


def test_role_columns_become_ids_times_and_labels(write_file):
    path = write_file("ID,At,known,secret,x,y\n007,2024-01-01,2024-01-01 00:00:01,s,1,a\n2.0,2024-01-02,,s,2,b\n")
    (chunk,) = read_chunks(path, label="y", id="id", time="at", known_at="known", ignore=("Secret",))
    assert chunk.columns == {"at": Column("time"), "x": Column("number")}
    assert chunk.ids.to_pylist() == ["007", "2"]
    assert chunk.time.tolist() == [1_704_067_200_000_000, 1_704_153_600_000_000]
    assert chunk.known_at.tolist() == [1_704_067_201_000_000, NEVER]
    last_row = chunk.slice(1, 9)
    assert (last_row.row_count, last_row.ids.to_pylist(), last_row.labels.to_pylist()) == (1, ["2"], ["b"])
    assert (last_row.inputs["at"].to_pylist(), last_row.known_at.tolist()) == ([datetime(2024, 1, 2)], [NEVER])


def test_numeric_times_keep_their_order_at_any_magnitude():
    times = [-1e300, -2.5, 0, 1, 1.7e12, 1.7e15, 1.7e15 + 1, 1.7e18, np.inf]
    (chunk,) = read_chunks({"t": times}, time="t", ignore=("t",))
    assert chunk.time[1:4].tolist() == [-2_500_000, 0, 1_000_000]
    assert chunk.time.tolist() == sorted(set(chunk.time.tolist()))
    assert (chunk.inputs.num_columns, chunk.inputs.num_rows) == (0, len(times))


def test_empty_id_empty_time_and_mixed_time_kinds_are_rejected():
    assert read_until_error({"k": ["a", ""]}, id="k").row_count == 1
    assert 'row 2, column "t": an empty cell' in read_until_error({"t": [1, None]}, time="t").message
    assert "throughout" in read_until_error({"t": [datetime(2024, 1, 1)], "k": [5]}, time="t", known_at="k").message


def test_declared_columns_come_first_with_requested_spelling():
    columns = {"Zip": Column("category"), "gone": Column("category"), "n": Column("number")}
    table = read_table({"new": [1], "N ": ["2.5"], "zip": [8123]}, columns=columns)
    assert list(table.values.items()) == [("Zip", ["8123"]), ("gone", [None]), ("n", [2.5]), ("new", [1])]


def test_skip_undeclared_reads_only_declared_and_required_columns():
    table = read_table(
        {"a": [1], "b": [2], "c": [3]}, columns={"c": Column("number")}, required=("a",), skip_undeclared=True
    )
    assert table.values == {"c": [3], "a": [1]}


@pytest.mark.parametrize("request_fields", [{"label": "Clas"}, {"ignore": ("Clas",)}, {"required": ("Clas",)}])
def test_missing_column_error_suggests_similar_names(request_fields):
    assert "The nearest names: class," in read_until_error({"size": [1], "class": ["a"]}, **request_fields).message


def test_optional_label_and_ignored_columns_may_be_absent():
    (chunk,) = read_chunks({"x": [1]}, label="y", require_label=False, ignore=("z",), check_ignored=False)
    assert chunk.labels is None


@pytest.mark.parametrize("label_type", [float, str])
def test_continuous_labels_are_rejected_but_ratings_accepted(label_type):
    row_count, message = read_until_error({"y": [label_type(t / 7) for t in range(50)]}, label="y")
    assert row_count == 0
    assert "continuous" in message
    assert read_table({"y": [label_type(t % 10 / 2) for t in range(50)]}, label="y").labels[:3] == ["0", "0.5", "1"]


def test_dictionary_entries_are_canonicalized_and_merged():
    values = pa.array(["1.0", "", "1", "True", None]).dictionary_encode()
    (chunk,) = read_chunks(pa.table({"x": values}))
    assert chunk.inputs["x"].to_pylist() == ["1", None, "1", "true", None]
    assert chunk.inputs["x"].dictionary.to_pylist() == ["1", "true"]


@pytest.mark.parametrize(
    "options",
    [
        {"encoding": "klingon"},
        {"encoding": "hex"},
        {"decimal": ";"},
        {"separator": "::"},
        {"quoting": "single"},
        {"time_format": "yyyy"},
        {"time_format": "%Q"},
        {"time_unit": "days"},
        {"time_zone": "Mars"},
    ],
)
def test_invalid_read_option_is_rejected(options):
    with pytest.raises(InputError):
        ReadRequest(**options)
