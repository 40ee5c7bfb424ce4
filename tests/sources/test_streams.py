"""Iterators that fail, block, or change their columns."""

import threading
from itertools import count
from types import SimpleNamespace

import pyarrow as pa
import pytest

from postprob.sources import ReadRequest, open_sources
from sources.helpers import read_table, read_until_error


def create_ray_dataset(tables):
    context = SimpleNamespace(execution_options=SimpleNamespace(preserve_order=False))
    return SimpleNamespace(context=context, iter_batches=lambda **_: tables)


STREAM_FACTORIES = {
    "dicts": iter,
    "dataset": lambda rows: create_ray_dataset(pa.Table.from_pylist([row]) for row in rows),
    "arrow": lambda rows: pa.RecordBatchReader.from_batches(
        pa.schema({"x": pa.int64()}), (pa.RecordBatch.from_pylist([row]) for row in rows)
    ),
}
for_each_stream = pytest.mark.parametrize("create_stream", STREAM_FACTORIES.values(), ids=STREAM_FACTORIES)


@for_each_stream
@pytest.mark.parametrize("use_thread", [True, False])
def test_rows_precede_iterators_own_exception(create_stream, use_thread):
    error = ConnectionError("closed")

    def generate_rows():
        yield from ({"x": t} for t in range(50))
        raise error

    (source,) = open_sources(create_stream(generate_rows()), use_thread=use_thread)
    chunks = []
    with pytest.raises(ConnectionError) as raised:
        chunks.extend(source.read_chunks(ReadRequest()))
    assert source.is_stream
    assert raised.value is error
    assert [x for chunk in chunks for x in chunk.inputs["x"].to_pylist()] == list(range(50))


@for_each_stream
def test_rows_are_yielded_while_iterator_is_blocked(create_stream, monkeypatch):
    monkeypatch.setattr("postprob.sources.streams._MAX_DELAY_SECONDS", 0)
    is_first_row_received = threading.Event()

    def generate_rows():
        yield {"x": 1}
        assert is_first_row_received.wait(timeout=30)
        yield {"x": 2}

    chunks = open_sources(create_stream(generate_rows()))[0].read_chunks(ReadRequest())
    assert next(chunks).inputs["x"].to_pylist() == [1]
    is_first_row_received.set()
    assert [chunk.inputs["x"].to_pylist() for chunk in chunks] == [[2]]


def test_fast_iterator_fills_whole_blocks_and_is_not_read_ahead(monkeypatch):
    monkeypatch.setattr("postprob.sources.streams._MAX_DELAY_SECONDS", 60)
    counter = count()
    chunks = open_sources({"x": t} for t in counter)[0].read_chunks(ReadRequest())
    assert next(chunks).row_count == 2**16
    chunks.close()
    assert next(counter) == 2**16


def test_iterator_may_reuse_one_dict():
    row = {}
    assert read_table(row.update(x=t) or row for t in range(3))["x"] == [0, 1, 2]


def test_rows_before_item_that_is_not_dict_are_kept():
    row_count, message = read_until_error([{"x": 1}, {"x": 2}, 3])
    assert row_count == 2
    assert "row 3 is not a dict" in message


def test_ray_dataset_may_add_and_omit_columns():
    tables = [pa.table({"x": [1], "y": ["a"]}), pa.table({"late": ["u"], "y": ["b"]}), pa.table({"x": [3]})]
    table = read_table(create_ray_dataset(tables), label="y")
    assert (table.values, table.labels) == ({"x": [1, None, 3], "late": [None, "u", None]}, ["a", "b", None])
    assert read_until_error(create_ray_dataset(tables), label="why").row_count == 0


def test_tables_and_files_are_not_streams(write_file):
    sources = open_sources([write_file("x\n1\n"), [{"x": 1}], pa.table({"x": [1]}), "-"])
    assert [source.is_stream for source in sources] == [False, False, False, True]
