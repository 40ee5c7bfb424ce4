"""`postprob run -` and `postprob predict RUN -` in a subprocess, reading rows from standard input."""

import json
import signal
import subprocess
import sys
import threading
from contextlib import contextmanager
from subprocess import PIPE

import pytest

import postprob
from log.loans import generate_loans, read_logged_events, write_csv

TIMEOUT_SECONDS = 300
SIGINT_EXIT_STATUS = 130


@contextmanager
def start_piped_command(*arguments):
    """Yield a `postprob` process with line-buffered pipes, and kill it on exit or after `TIMEOUT_SECONDS`."""
    command = [sys.executable, "-m", "postprob", *arguments]
    with subprocess.Popen(command, text=True, bufsize=1, stdin=PIPE, stdout=PIPE, stderr=PIPE) as process:
        watchdog = threading.Timer(TIMEOUT_SECONDS, process.kill)
        watchdog.start()
        try:
            yield process
        finally:
            watchdog.cancel()
            process.kill()


@pytest.mark.parametrize("sends_sigint", [False, True])
def test_each_decision_is_logged_and_printed_before_next_row_is_needed(tmp_path, sends_sigint):
    csv_path = write_csv(tmp_path / "a.csv", generate_loans(12))
    run_directory = tmp_path / "run"
    header, *lines = csv_path.read_text().splitlines()
    with start_piped_command("run", "-", "--model", "bayes", "--out", run_directory) as process:
        print(header, file=process.stdin)
        for t, line in enumerate(lines):
            print(line, file=process.stdin)
            assert json.loads(process.stdout.readline())["t"] == t
            assert postprob.verify(run_directory).events == t + 1
        if sends_sigint:
            process.send_signal(signal.SIGINT)
            assert process.wait() == SIGINT_EXIT_STATUS
        else:
            process.stdin.close()
            assert process.wait() == 0
        assert "Traceback" not in process.stderr.read()
    postprob.Recognizer(log=run_directory).close()
    postprob.run(csv_path, "bayes", out=tmp_path / "reference")
    assert read_logged_events(run_directory) == read_logged_events(tmp_path / "reference")


def test_predict_prints_each_row_before_next_and_reports_closed_pipe(tmp_path):
    postprob.run(generate_loans(50), "bayes", out=tmp_path)
    with start_piped_command("predict", tmp_path, "-") as process:
        print("amount,purpose\n100,car", file=process.stdin)
        assert process.stdout.readline().startswith('"t","label","decision"')
        assert process.stdout.readline().startswith("0,")
        print("200,car", file=process.stdin)
        assert process.stdout.readline().startswith("1,")
        process.stdout.close()
        print("300,car", file=process.stdin)
        assert process.wait() == 2
        error_text = process.stderr.read()
    assert "error: cannot write to standard output: Broken pipe" in error_text
    assert "Exception" not in error_text
