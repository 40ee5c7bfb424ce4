"""Directories and files as Spark, Hive and Delta Lake write them."""

import gzip
import json
import sys
from datetime import date, datetime

import deltalake
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from postprob.schema.columns import Column
from postprob.sources import ReadRequest, open_sources
from sources.helpers import read_table, read_until_error

SPARK_VECTOR_TYPE = pa.struct(
    {"type": pa.int8(), "size": pa.int32(), "indices": pa.list_(pa.int32()), "values": pa.list_(pa.float64())}
)


def write_part(path, content, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    if isinstance(content, bytes):
        path.write_bytes(content)
    else:
        pq.write_table(pa.table(content), path, **options)
    return path


@pytest.mark.parametrize("prefix", ["", "file://"])
@pytest.mark.parametrize("pattern", ["", "/*/*/*", "/y=*", "/**/*"])
def test_hive_directories_give_inputs_and_label(tmp_path, prefix, pattern):
    root = tmp_path / "seed=1" / "sales"
    write_part(root / "y=lost/city=S%C3%A3o%2FPaulo/part-0.parquet", {"x": [1, 2]})
    write_part(root / "y=won/city=__HIVE_DEFAULT_PARTITION__/part-0.csv", b"x\n3\n")
    write_part(root / "y=won/city=__HIVE_DEFAULT_PARTITION__/_SUCCESS", b"{}")
    write_part(root / "y=won/_temporary/part-0.csv", b"x\n4\n")
    table = read_table(f"{prefix}{root}{pattern}", label="y", columns={"city": Column("category")})
    assert table.values == {"city": ["São/Paulo", "São/Paulo", None], "x": [1, 2, 3]}
    assert table.labels == ["lost", "lost", "won"]


def test_partition_kind_is_inferred_from_all_files(tmp_path):
    paths = [write_part(tmp_path / f"n={n}/zip={code}/0.csv", b"x\n1\n") for n, code in [(1, "12"), (2, "007")]]
    for data in (tmp_path, paths):
        (chunk,) = open_sources(data)[0].read_chunks(ReadRequest())
        assert chunk.inputs.to_pylist() == [{"x": 1, "n": 1, "zip": "12"}]


def test_directory_in_given_path_is_column_only_if_requested(tmp_path):
    path = write_part(tmp_path / "day=7/0.csv", b"x\n1\n")
    assert read_table(path).values == read_table(path.parent).values == {"x": [1]}
    assert read_table(path, required=("day",)).values == {"x": [1], "day": [7]}
    assert read_table(tmp_path, ignore=("day",)).values == {"x": [1]}


def test_empty_parts_are_skipped_and_suffixless_parts_are_read(tmp_path):
    for name, content in {"0.csv": b"", "1.csv.gz": gzip.compress(b""), "2.parquet": b"", "3.parquet": {}}.items():
        write_part(tmp_path / name, content)
    write_part(tmp_path / "000004_0", {"x": [1], "y": ["a"]})
    assert read_table(tmp_path, label="y").labels == ["a"]


@pytest.fixture
def delta_directory(tmp_path):
    """A table whose first row is overwritten, and whose column `late` is added by the last commit."""
    root = tmp_path / "lake" / "table"
    commits = [
        ("overwrite", {"x": [0], "code": ["007"]}),
        ("overwrite", {"x": [1], "code": ["a/%b"]}),
        ("append", {"x": [2], "code": ["007"], "late": [5]}),
    ]
    for mode, columns in commits:
        table = pa.table(columns | {"day": [date(2024, 1, 2)]})
        deltalake.write_deltalake(root, table, mode=mode, partition_by=["code", "day"], schema_mode="merge")
    return root


def test_delta_table_gives_only_current_rows_however_it_is_located(delta_directory):
    root = delta_directory
    expected = {"x": [1, 2], "code": ["a/%b", "007"], "day": [datetime(2024, 1, 2)] * 2, "late": [None, 5]}
    for data in (root, root.parent, f"file://{root}", f"{root}/**/*.parquet"):
        assert read_table(data, required=("late",)).values == expected
    assert read_table(root / "code=007")["x"] == [2]
    assert sorted(read_table(list(root.rglob("*.parquet")))["x"]) == [1, 2]


def test_delta_table_with_missing_file_or_without_deltalake_is_refused(delta_directory, monkeypatch):
    next(delta_directory.glob("code=a*/*/*.parquet")).unlink()
    assert "is not in its directory" in read_until_error(delta_directory).message
    monkeypatch.setitem(sys.modules, "deltalake", None)
    assert "postprob[delta]" in read_until_error(delta_directory).message


@pytest.mark.parametrize(
    ("configuration", "expected_cause"),
    [
        ({"delta.enableDeletionVectors": "true"}, "uses deletion vectors"),
        ({"delta.columnMapping.mode": "name"}, "uses column mapping"),
    ],
)
def test_delta_feature_that_changes_meaning_of_files_is_refused(tmp_path, configuration, expected_cause):
    deltalake.write_deltalake(tmp_path, pa.table({"x": [1]}), configuration=configuration)
    assert expected_cause in read_until_error(tmp_path).message


@pytest.mark.parametrize(
    ("marker", "expected_cause"),
    [("metadata/v1.metadata.json", "an Iceberg"), (".hoodie/hoodie.properties", "a Hudi"), ("_delta_log/x", "Delta")],
)
def test_other_table_directory_is_never_read_as_plain_parquet(tmp_path, marker, expected_cause):
    write_part(tmp_path / marker, b"{}")
    write_part(tmp_path / "data/0.parquet", {"x": [1]})
    for data in (tmp_path, tmp_path / "data", f"file://{tmp_path}/data/*"):
        assert f"{expected_cause} table" in read_until_error(data).message


@pytest.mark.parametrize("store_schema", [True, False])
def test_int96_times_keep_their_date(tmp_path, store_schema):
    times = [datetime(1500, 2, 3, 4, 5, 6, 7), datetime(9999, 12, 31)]
    options = {"use_deprecated_int96_timestamps": True, "store_schema": store_schema}
    assert read_table(write_part(tmp_path / "data.parquet", {"at": times}, **options))["at"] == times


def test_repeated_parquet_names_keep_their_own_values(tmp_path):
    content = pa.table([[1], ["p"], ["u"], [{"b": 3}], [4]], names=["x", "y", "x", "a", "a.b"])
    table = read_table(write_part(tmp_path / "data.parquet", content), label="y")
    assert (table.values, table.labels) == ({"x": [1], "x (2)": ["u"], "a.b": [3], "a.b (2)": [4]}, ["p"])


def test_integer_categorical_is_category_in_parquet(tmp_path):
    pd.DataFrame({"store": pd.Categorical([31, 12]), "n": [31, 12]}).to_parquet(tmp_path / "data.parquet")
    assert read_table(tmp_path / "data.parquet").values == {"store": ["31", "12"], "n": [31, 12]}


def test_spark_vectors_become_arrays_or_sparse_cells(tmp_path):
    short = [{"type": 0, "size": 3, "indices": [2], "values": [5]}, None, {"type": 1, "values": [1, 2, 3]}]
    long = [{"type": 0, "size": 2**18, "indices": [9, 70_000], "values": [0.5, n]} for n in (1, 2, 3)]
    content = {"short": pa.array(short, SPARK_VECTOR_TYPE), "long": pa.array(long, SPARK_VECTOR_TYPE)}
    for data in (content, write_part(tmp_path / "data.parquet", content)):
        table = read_table(data)
        assert table.kinds == {"short": "array", "long": "sparse"}
        assert table["short"] == [[0, 0, 5], None, [1, 2, 3]]
        assert json.loads(table["long"][1]) == {"9": 0.5, "70000": 2}
    invalid = pa.array([{"type": 0, "size": 2, "indices": [2], "values": [1]}], SPARK_VECTOR_TYPE)
    assert "index beyond its size" in read_until_error({"v": invalid}).message


@pytest.mark.parametrize("convert_rows", [list, pa.Table.from_pylist])
def test_ignoring_object_ignores_its_fields_but_not_similar_names(convert_rows):
    rows = [{"User": {"card": {"number": "S1"}, "group": "g"}, "user.age": 3, "a": {"b": {"c": "S2"}, "d": 4}}]
    table = read_table(convert_rows(rows), ignore=("user", "a.b"), label="user.group")
    assert (table.values, table.labels) == ({"user.age": [3], "a.d": [4]}, ["g"])
