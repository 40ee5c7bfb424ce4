"""The journal parser distinguishes a torn tail, which is dropped, from damage, which is an error."""

import shutil

import pyarrow as pa
import pytest

import postprob
from log.loans import read_logged_events
from postprob import DamageError, Recognizer
from postprob.log import journal
from postprob.log.reader import LogReader
from postprob.log.storage import LocalStorage
from postprob.log.writer import LogWriter
from postprob.schema.events import CORRECTION


@pytest.fixture
def journal_path(tmp_path):
    """The unsealed journal, with three decisions, of a run whose process was killed."""
    with Recognizer("bayes", log=tmp_path / "open_run") as recognizer:
        for value in range(3):
            recognizer.decide({"x": value})
        shutil.copytree(tmp_path / "open_run", tmp_path / "run")
    [path] = (tmp_path / "run").glob("journal-*")
    return path


def parse_records(journal_path, data):
    """Parse `data` as if it were the contents of `journal_path`."""
    previous_hash = (journal_path.parent / "head.txt").read_text().split()[1]
    return journal.parse_journal(data, previous_hash, journal_path.name).entries


def zero_bytes(data, start, count):
    return data[:start] + bytes(count) + data[start + count :]


def commit_corrections(writer, labels):
    """Append one record for each label, and make them all durable with one write."""
    for label in labels:
        writer.append_record(journal.Record(CORRECTION, 0, None, label))
    writer.sync_records(writer.record_count)


def test_truncation_at_any_byte_drops_only_the_incomplete_record(journal_path):
    data = journal_path.read_bytes().rstrip(b"\0")
    for size in range(len(data)):
        for torn_data in (data[:size], data[:size].ljust(len(data), b"\0")):
            assert len(parse_records(journal_path, torn_data)) == data[:size].count(b"\n")


def test_any_flipped_bit_is_damage(journal_path):
    data = journal_path.read_bytes() + bytes(3)
    for byte_offset in range(len(data)):
        for bit_index in range(8):
            corrupted_data = bytearray(data)
            corrupted_data[byte_offset] ^= 1 << bit_index
            with pytest.raises(DamageError):
                parse_records(journal_path, bytes(corrupted_data))


def test_zeros_before_valid_records_are_damage(journal_path):
    journal_path.write_bytes(zero_bytes(journal_path.read_bytes(), 0, 40))
    with pytest.raises(DamageError, match="damaged at line 1"):
        Recognizer(log=journal_path.parent)


def test_gap_in_a_group_commit_is_a_torn_tail_unless_another_commit_follows(tmp_path):
    run = tmp_path / "run"
    with Recognizer("bayes", log=run) as recognizer:
        recognizer.decide({"x": 0})
    writer = LogWriter(LogReader(run))
    commit_corrections(writer, ["first"])
    [path] = run.glob("journal-*")
    group_start = len(path.read_bytes().rstrip(b"\0"))
    commit_corrections(writer, ["a", "b", "c"])
    data_after_group = path.read_bytes().rstrip(b"\0")
    commit_corrections(writer, ["last"])
    data_after_next_commit = path.read_bytes()
    writer.close()

    for gap_size in range(1, len(data_after_group) - group_start):
        assert len(parse_records(path, zero_bytes(data_after_group, group_start, gap_size))) == 1
        with pytest.raises(DamageError, match="line 2"):
            parse_records(path, zero_bytes(data_after_next_commit, group_start, gap_size))


def test_read_that_races_with_an_append_reports_no_damage(journal_path, monkeypatch):
    original_read_file = LocalStorage.read_file
    pending_racy_reads = [pa.py_buffer(zero_bytes(journal_path.read_bytes(), 0, 40))]

    def read_file_with_one_race(storage, name):
        if name == journal_path.name and pending_racy_reads:
            return pending_racy_reads.pop()
        return original_read_file(storage, name)

    monkeypatch.setattr(LocalStorage, "read_file", read_file_with_one_race)
    assert postprob.verify(journal_path.parent).events == 3
    assert not pending_racy_reads


def test_torn_tail_is_dropped_with_a_warning(journal_path, caplog):
    run = journal_path.parent
    journal_path.write_bytes(journal_path.read_bytes().rstrip(b"\0") + b"12345" + bytes(9))
    assert postprob.verify(run).torn_bytes == 5
    Recognizer(log=run).close()
    assert "dropped a torn" in caplog.text
    assert len(read_logged_events(run)) == 3
    assert not journal_path.exists()
