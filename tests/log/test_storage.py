"""The contract of `Storage`, in a directory and on S3."""

import pickle
import random
from concurrent.futures import ThreadPoolExecutor

import pyarrow as pa
import pytest

from postprob.log.storage import open_storage

pytestmark = pytest.mark.xdist_group("s3")


@pytest.fixture(params=["local", "s3"])
def storage(request, tmp_path):
    is_local = request.param == "local"
    return open_storage(tmp_path / "run" if is_local else request.getfixturevalue("build_s3_uri")(tmp_path.name))


def test_missing_file_is_reported_without_an_error(storage):
    assert storage.read_file("a/b") is None
    assert storage.read_range("a/b", 0, 1) is None
    assert storage.read_range("a/b", 0, 0) is None
    assert not storage.has_file("a/b")
    assert storage.list_names() == storage.list_names("a") == []
    storage.remove_file("a/b")


def test_file_is_written_replaced_and_removed(storage):
    for data in (b"first", pa.py_buffer(b"second"), b"", random.Random(0).randbytes(11 << 20)):
        storage.write_file("a/b", data)
        assert storage.has_file("a/b")
        assert storage.read_file("a/b").to_pybytes() == bytes(data)
    storage.remove_file("a/b")
    assert not storage.has_file("a/b")


def test_range_is_truncated_at_the_end_of_the_file(storage):
    for data in (b"0123456789", b""):
        storage.write_file("file", data)
        for offset, size in [(0, 10), (2, 3), (8, 5), (10, 1), (20, 1), (3, 0)]:
            assert storage.read_range("file", offset, size) == data[offset : offset + size]


def test_listing_has_the_sorted_children_of_one_directory(storage):
    for name in ("b", ".hidden", "a/é =%20#", "a/c/d", "ab/e"):
        storage.write_file(name, b"x")
    assert storage.list_names() == ["a", "ab", "b"]
    assert storage.list_names(include_hidden=True) == [".hidden", "a", "ab", "b"]
    assert storage.list_names("a") == ["c", "é =%20#"]


def test_create_file_keeps_an_existing_file(storage):
    assert storage.create_file("commit", b"first")
    assert not storage.create_file("commit", b"second")
    assert storage.read_file("commit").to_pybytes() == b"first"
    assert storage.list_names(include_hidden=True) == ["commit"]


def test_exactly_one_concurrent_create_file_succeeds(storage):
    contents = [b"writer %d" % index for index in range(8)]
    with ThreadPoolExecutor(len(contents)) as executor:
        for name in map(str, range(10)):
            outcomes = list(executor.map(storage.create_file, [name] * len(contents), contents))
            assert outcomes.count(True) == 1
            assert storage.read_file(name).to_pybytes() == contents[outcomes.index(True)]


def test_used_storage_is_picklable(storage):
    storage.write_file("file", b"data")
    assert pickle.loads(pickle.dumps(storage)).read_range("file", 0, 4) == b"data"
