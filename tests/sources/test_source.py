"""File discovery, reading from pipes, and the modules that reading imports."""

import io
import os
import subprocess
import sys

import pytest

from postprob.schema.errors import redact_credentials
from postprob.sources import ReadRequest, open_sources
from sources.helpers import read_table, read_until_error
from sources.writers import FILES


@pytest.fixture
def data_directory(write_file, tmp_path):
    for name in ("part-10.csv", "part-2.csv", "sub/part-1.csv", ".hidden.csv", "_SUCCESS", "README.md"):
        write_file(f"x\n{name}\n", name)
    return tmp_path


@pytest.mark.parametrize("prefix", ["", "file://"])
def test_directories_and_globs_are_read_in_natural_order(data_directory, prefix):
    assert read_table(f"{prefix}{data_directory}")["x"] == ["part-2.csv", "part-10.csv", "sub/part-1.csv"]
    assert read_table(f"{prefix}{data_directory}/part-*.csv")["x"] == ["part-2.csv", "part-10.csv"]


def test_list_of_paths_is_read_in_given_order(data_directory):
    assert read_table([data_directory / "part-10.csv", data_directory / "part-2.csv"])["x"] == [
        "part-10.csv",
        "part-2.csv",
    ]


def test_file_source_can_be_read_twice(data_directory):
    (source,) = open_sources(data_directory / "part-2.csv")
    assert [chunk.row_count for _ in range(2) for chunk in source.read_chunks(ReadRequest())] == [1, 1]


def test_missing_file_error_suggests_similar_names(data_directory):
    assert "The nearest names: part-2.csv" in read_until_error(data_directory / "prat-2.csv").message
    assert "no data files" in read_until_error(f"{data_directory}/*.parquet").message


def test_credentials_are_redacted_from_messages():
    assert redact_credentials("s3://key:se/cr@t@bucket/a.csv?token=x failed") == "s3://bucket/a.csv failed"
    assert "hunter2" not in read_until_error("nosuchscheme://me:hunter2@bucket/a.csv?password=hunter2").message


@pytest.mark.parametrize(
    "writes", [[b"Title\nx,y\n1,a\n", b"2.5,b\n3", b",c\n"], [b'{"x": 1}\n', b'{"x": 2.5, "y": "b"}\n', b'{"x": 3}']]
)
def test_row_from_slow_pipe_is_yielded_before_next_write(monkeypatch, writes):
    read_descriptor, write_descriptor = os.pipe()
    with os.fdopen(read_descriptor) as stdin:
        monkeypatch.setattr(sys, "stdin", stdin)
        chunks = open_sources("-")[0].read_chunks(ReadRequest(label="y"))
        for data, expected_value in zip(writes, [1, 2.5, 3], strict=True):
            os.write(write_descriptor, data)
            if expected_value == 3:
                os.close(write_descriptor)
            assert next(chunks).inputs["x"].to_pylist() == [expected_value]
        assert list(chunks) == []


def test_rows_from_fast_pipe_are_combined_into_large_chunks(monkeypatch, write_file):
    with subprocess.Popen(["cat", write_file("x,y\n" + "1,a\n" * 100_000)], stdout=subprocess.PIPE) as producer:
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(producer.stdout))
        row_counts = [chunk.row_count for chunk in open_sources("-")[0].read_chunks(ReadRequest(label="y"))]
    assert sum(row_counts) == 100_000
    assert len(row_counts) < 5


def test_reading_does_not_import_pandas_numba_or_ray(write_file):
    rows = [{"id": t, "n": t / 2, "c": "1.0", "b": True, "v": [t], "y": "ab"[t % 2]} for t in range(40)]
    paths = [write_file(encode_rows(rows), name) for name, encode_rows in FILES.items()]
    paths.append(write_file("id;t;y\n1;1.2.2024;a\n2;NA;b\n"))
    script = """
import sys
from datetime import datetime
from postprob.sources import ReadRequest, collect_notices, convert_row, infer_row_columns, open_sources
row = {"id": 1, "t": datetime.now(), "v": [1], "y": "a"}
convert_row(row, infer_row_columns(row, {}))
for source in open_sources([[row], *sys.argv[1:]]):
    for chunk in source.read_chunks(ReadRequest(label="y", id="id", time="id")):
        collect_notices(chunk)
sys.exit(", ".join({"pandas", "numba", "ray"} & set(sys.modules)) or 0)
"""
    subprocess.run([sys.executable, "-c", script, *paths], check=True)
