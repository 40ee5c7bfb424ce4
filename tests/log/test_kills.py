"""Kill real processes at random times. POSTPROB_KILLS sets the number of kills in each test."""

import itertools
import os
import random
import re
import signal
import subprocess
import sys
import time

import pytest

import postprob
from log.loans import generate_loans, read_logged_events, select_input_values, write_csv
from postprob import Recognizer

KILL_COUNT = int(os.environ.get("POSTPROB_KILLS", 2))
SERVICE_SCRIPT = """
import csv, sys
from postprob import Recognizer

data_path, run, start_row = sys.argv[1:]
with Recognizer("bayes", log=run, snapshot_every=25) as recognizer, open(data_path) as file:
    for row in list(csv.DictReader(file))[int(start_row) :]:
        recognizer.decide({"amount": float(row["amount"]), "purpose": row["purpose"]}, id=row["id"])
        recognizer.label(row["id"], row["label"])
        print(f"head={recognizer.head}", file=sys.stderr, flush=True)
"""
KILLING_SCRIPT = """
import itertools, os, signal, sys
import postprob
from postprob.log.storage import LocalStorage, ObjectStorage

def kill_after_write(method):
    def call_method(*arguments):
        result = method(*arguments)
        if next(write_counts) >= last_write_count:
            os.kill(os.getpid(), signal.SIGKILL)
        return result
    return call_method

for storage_type, name in itertools.product((LocalStorage, ObjectStorage), ("write_file", "create_file")):
    setattr(storage_type, name, kill_after_write(getattr(storage_type, name)))
postprob.retrain_model, postprob.fork_run  # Import them once, before forking.
statement, run = sys.argv[1:3]
for last_write_count in map(int, sys.stdin):
    write_counts = itertools.count(1)
    if os.fork() == 0:
        exec(statement)
        os._exit(0)
    print(os.waitstatus_to_exitcode(os.wait()[1]), flush=True)
"""


def run_until_killed(python_arguments, rng):
    """Start Python, kill it shortly after one of its first four commits, and return the heads that it printed."""
    command = [sys.executable, *map(str, python_arguments)]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        commit_count = rng.randint(1, 4)
        stderr = ""
        while stderr.count("head=") < commit_count and (line := process.stderr.readline()):
            stderr += line
        time.sleep(rng.random() / 100)
        process.kill()
        stderr += process.stderr.read()
    assert process.returncode == -signal.SIGKILL, stderr
    return re.findall(r"head=([0-9a-f]{64})", stderr)


def decide_and_label_rows(run, rows):
    with Recognizer("bayes", log=run) as recognizer:
        for row in rows:
            recognizer.label(recognizer.decide(select_input_values(row), id=row["id"]), row["label"])


def test_killed_and_resumed_run_equals_uninterrupted_run(tmp_path):
    data_path = write_csv(tmp_path / "loans.csv", generate_loans(1500 * KILL_COUNT + 9000))
    run = tmp_path / "run"
    rng = random.Random(1)
    options = ["--model", "bayes", "--delay", 30, "--out", run, "--resume", "--verbose", "--snapshot-every", 200]
    for _ in range(KILL_COUNT):
        heads = run_until_killed(["-m", "postprob", "run", data_path, *options], rng)
        assert postprob.verify(run, heads[-1]).ok
    postprob.run(data_path, out=run, resume=True)
    postprob.run(data_path, "bayes", out=tmp_path / "reference", delay=30)
    assert read_logged_events(run) == read_logged_events(tmp_path / "reference")


def test_killed_service_keeps_every_acknowledged_decision(tmp_path):
    rows = generate_loans(200 * KILL_COUNT + 2000, ids=True)
    data_path = write_csv(tmp_path / "loans.csv", rows)
    run = tmp_path / "run"
    rng = random.Random(2)
    acknowledged_count = 0
    for _ in range(KILL_COUNT):
        heads = run_until_killed(["-c", SERVICE_SCRIPT, data_path, run, acknowledged_count], rng)
        acknowledged_count += len(heads)
        assert postprob.verify(run, heads[-1]).vouched >= acknowledged_count
    decide_and_label_rows(run, rows[acknowledged_count : acknowledged_count + 5])
    decide_and_label_rows(tmp_path / "reference", rows[: acknowledged_count + 5])
    assert read_logged_events(run) == read_logged_events(tmp_path / "reference")


@pytest.fixture(params=["disk", pytest.param("s3", marks=pytest.mark.xdist_group("s3"))])
def build_location(request, tmp_path):
    if request.param == "disk":
        return lambda name: str(tmp_path / name)
    return lambda name: request.getfixturevalue("build_s3_uri")(f"{tmp_path.name}/{name}")


def kill_during_writes(statement, *arguments):
    """Execute `statement` in a forked process for each of its writes, which is killed just after that write.

    Yield after each kill, and after the execution that completes.
    """
    command = [sys.executable, "-c", KILLING_SCRIPT, statement, *arguments]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process:
        for write_count in itertools.count(1):
            print(write_count, file=process.stdin, flush=True)
            exit_status = int(process.stdout.readline())
            assert exit_status in (0, -signal.SIGKILL)
            yield write_count
            if exit_status == 0:
                return


def test_killed_retraining_leaves_the_run_as_before_or_as_after(build_location):
    original, rows = build_location("original"), generate_loans(40, ids=True)
    postprob.run(rows, "bayes", out=original, id="id")
    reference = build_location("reference")
    postprob.run([rows[0] | {"label": None}, *rows[1:]], "bayes", out=reference, id="id")
    before, after = (postprob.predict(run, rows).to_pylist() for run in (original, reference))
    statement = "postprob.retrain_model(run, exclude_labels=['L0'], reason='test')"
    run, states = build_location("run"), []
    head = postprob.fork_run(original, run).head
    for _ in kill_during_writes(statement, run):
        is_retrained = postprob.verify(run, head).events_after_head["retrain"] > 0
        assert postprob.predict(run, rows).to_pylist() == (after if is_retrained else before)
        states.append(is_retrained)
    assert (states[0], states[-1]) == (False, True)
    assert postprob.replay(run).ok


def test_killed_fork_is_complete_or_not_a_run(build_location):
    run, fork = build_location("run"), build_location("fork")
    postprob.run([generate_loans(20), generate_loans(20, seed=1)], "bayes", out=run)
    for write_count in kill_during_writes("postprob.fork_run(run, sys.argv[3], at=30)", run, fork):
        try:
            assert postprob.verify(fork).events == 30
            break
        except postprob.InputError as error:
            assert "interrupted" in error.problem, write_count  # noqa: PT017
    assert write_count > 5
    with Recognizer(log=fork) as recognizer:
        assert recognizer.decide({"amount": 1.5}).t == 30
