"""A writer that is paused and replaced acknowledges nothing that its successor lacks."""

import os
import signal
import subprocess
import sys

import pytest

import postprob
from log.loans import generate_loans
from postprob import Recognizer, StorageError

PAUSING_SCRIPT = """
import os, signal, sys
from postprob import Recognizer, StorageError
from postprob.log import storage, writer

run, pause_point = sys.argv[1:]
owner, name, is_before_call = {
    "before write": (storage.Appender, "append", True),
    "before fsync": (storage.local, "_sync_descriptor", True),
    "before fence check": (storage.Appender, "append", False),
    "before reply": (writer.LogWriter, "sync_records", False),
    "before commit": (storage.ObjectStorage, "create_file", True),
}[pause_point]
function = getattr(owner, name)

def call_with_pause(*arguments, **options):
    setattr(owner, name, function)
    result = None if is_before_call else function(*arguments, **options)
    os.kill(os.getpid(), signal.SIGSTOP)
    return function(*arguments, **options) if is_before_call else result

with Recognizer("bayes", log=run) as recognizer:
    print(recognizer.decide({"x": 0}).receipt, flush=True)
    setattr(owner, name, call_with_pause)
    try:
        for value in (1, 2):
            print(recognizer.decide({"x": value}).receipt, flush=True)
    except StorageError as error:
        assert "second writer" in error.problem
    else:
        sys.exit("the writer was not fenced")
"""


def replace_paused_writer(run, pause_point):
    """Return the receipts that the paused writer acknowledged, and the successor's decision."""
    command = [sys.executable, "-c", PAUSING_SCRIPT, str(run), pause_point]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            assert os.WIFSTOPPED(os.waitpid(process.pid, os.WUNTRACED)[1])
            with Recognizer(log=run, take_over=True) as successor:
                decision = successor.decide({"x": 9})
                process.send_signal(signal.SIGCONT)
                receipts = process.stdout.read().split()
                assert process.wait() == 0
                assert successor.decide({"x": 9}).t == decision.t + 1
        finally:
            process.kill()
    return receipts, decision


def assert_successor_has_receipts(run, receipts, decision):
    assert [postprob.verify(run, receipt).vouched for receipt in receipts] == list(range(1, len(receipts) + 1))
    assert decision.t >= len(receipts)
    assert postprob.replay(run).events == decision.t + 2


@pytest.mark.parametrize(
    ("pause_point", "expected_receipt_count"),
    [("before write", 1), ("before fsync", 1), ("before fence check", 1), ("before reply", 2)],
)
def test_paused_writer_on_disk_is_fenced(tmp_path, pause_point, expected_receipt_count):
    receipts, decision = replace_paused_writer(tmp_path, pause_point)
    assert len(receipts) == expected_receipt_count
    assert_successor_has_receipts(tmp_path, receipts, decision)


@pytest.mark.xdist_group("s3")
@pytest.mark.parametrize(("pause_point", "expected_receipt_count"), [("before commit", 1), ("before reply", 2)])
def test_paused_writer_on_s3_is_fenced(build_s3_uri, pause_point, expected_receipt_count):
    run = build_s3_uri(pause_point.replace(" ", "-"))
    receipts, decision = replace_paused_writer(run, pause_point)
    assert len(receipts) == expected_receipt_count
    assert_successor_has_receipts(run, receipts, decision)


def test_replaced_writer_cannot_commit_a_table(tmp_path):
    with Recognizer("bayes", log=tmp_path) as first_writer:
        first_writer.run(generate_loans(10))
        with Recognizer(log=tmp_path, take_over=True) as second_writer:
            head = second_writer.run(generate_loans(5, seed=1)).head
        with pytest.raises(StorageError, match="second writer"):
            first_writer.run(generate_loans(10, seed=2))
    assert postprob.verify(tmp_path).head == head
