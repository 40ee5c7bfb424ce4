"""An open run under `os.fork`, after the main thread has returned, and with an edited plug-in or a failing source."""

import fcntl
import subprocess
import sys
import textwrap

import pytest

import postprob
from log.loans import generate_loans
from postprob import Recognizer


def run_script(script, *arguments):
    command = [sys.executable, "-c", textwrap.dedent(script), *map(str, arguments)]
    process = subprocess.run(command, capture_output=True, text=True, timeout=120)
    assert process.returncode == 0, process.stderr
    return process.stdout.splitlines()


def test_forked_child_is_refused_with_a_log_and_works_without_one(tmp_path):
    script = """
        import os, sys
        from postprob import Recognizer, StorageError

        logged, in_memory = Recognizer("bayes", log=sys.argv[1]), Recognizer("bayes")
        for recognizer in (logged, in_memory):
            recognizer.learn({"x": "a"}, "good")
        if os.fork() == 0:
            try:
                logged.decide({"x": "b"})
            except StorageError as error:
                print(error.problem)
            logged.close()
            print(in_memory.decide({"x": "a"}).action, flush=True)
            os._exit(0)
        os.wait()
        print(logged.decide({"x": "a"}).receipt)
    """
    problem, action, receipt = run_script(script, tmp_path)
    assert "forked" in problem
    assert action == "good"
    assert postprob.verify(tmp_path, receipt).events == 2


def test_thread_that_outlives_the_main_thread_declares_a_column(tmp_path):
    script = """
        import sys, threading
        from postprob import Recognizer

        def decide_after_main_thread():
            threading.main_thread().join()
            print(recognizer.decide({"x": 1.5, "y": "new"}).t)
            recognizer.close()

        recognizer = Recognizer("bayes", log=sys.argv[1])
        recognizer.learn({"x": 0.5}, "good")
        threading.Thread(target=decide_after_main_thread).start()
    """
    assert run_script(script, tmp_path) == ["1"]
    assert postprob.replay(tmp_path).events == 2


def test_rows_before_a_source_error_are_logged(tmp_path):
    def generate_rows():
        yield from generate_loans(5000)
        raise ConnectionError("the database went away")

    with pytest.raises(ConnectionError):
        postprob.run(generate_rows(), "bayes", out=tmp_path)
    assert postprob.verify(tmp_path).events == 5000


def test_every_sync_is_a_full_sync_where_the_platform_has_one(tmp_path, monkeypatch):
    commands = []
    monkeypatch.setattr(fcntl, "F_FULLFSYNC", 51, raising=False)
    monkeypatch.setattr(fcntl, "fcntl", lambda descriptor, command, *_: commands.append(command))
    for name in ("fsync", "fdatasync"):
        monkeypatch.setattr(f"os.{name}", None)
    with Recognizer("bayes", log=tmp_path / "run") as recognizer:
        recognizer.decide({"x": 1})
        commands.clear()
        recognizer.decide({"x": 2})
        assert commands == [51]
    postprob.export(tmp_path / "run", tmp_path / "decisions.csv")


@pytest.mark.parametrize("snapshot_every", [None, 20])
@pytest.mark.parametrize("edit", ["other threshold", "swapped codes"])
def test_plugin_that_was_edited_without_a_new_version_is_refused(tmp_path, edit, snapshot_every):
    kind, applied_edits = f"test {edit} {snapshot_every}", []

    @postprob.characteristic(kind)
    def is_large(amount):
        if "swapped codes" in applied_edits:
            return amount <= 5000
        return amount > (2000 if applied_edits else 5000)

    model = {"characteristic": [{"kind": kind, "columns": ["amount"]}]}
    postprob.run(generate_loans(300), model, out=tmp_path, snapshot_every=snapshot_every)
    Recognizer(log=tmp_path).close()
    applied_edits.append(edit)
    with pytest.raises(postprob.ModelError, match="edited without a new version"):
        Recognizer(log=tmp_path)
    postprob.retrain_model(tmp_path, reason=edit)
    assert postprob.run(generate_loans(5, seed=1), out=tmp_path, resume=True).events == 305
