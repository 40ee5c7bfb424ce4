"""A failure to write results, and an unexpected exception, give a message and exit status 2."""

import os
import sys
from contextlib import suppress
from pathlib import Path

import pytest

import postprob
from log.loans import generate_loans, write_csv


@pytest.fixture(autouse=True)
def stored_run(cli):
    write_csv("a.csv", generate_loans(5))
    cli("run a.csv --model bayes --out run")


@pytest.fixture
def closed_pipe():
    read_descriptor, write_descriptor = os.pipe()
    os.close(read_descriptor)
    with suppress(BrokenPipeError), os.fdopen(write_descriptor, "w") as pipe:
        yield pipe


@pytest.mark.parametrize(
    "command",
    [
        "verify run",
        "verify run --json",
        "predict run a.csv",
        "predict run a.csv --json",
        "init a.csv --out -",
        "--help",
    ],
)
def test_closed_pipe_is_reported(cli, closed_pipe, monkeypatch, command):
    with monkeypatch.context() as patch:
        patch.setattr(sys, "stdout", closed_pipe)
        assert "Broken pipe" in cli(command, expected_status=2).stderr


@pytest.mark.parametrize("exception", [SystemExit(0), SystemExit(1), SystemExit("text"), EOFError(), KeyError("x")])
def test_unexpected_exception_is_reported(cli, monkeypatch, exception):
    def raise_exception(*arguments):
        raise exception

    monkeypatch.setattr(postprob, "verify", raise_exception, raising=False)
    result = cli("verify run --json", expected_status=2)
    assert f"error: unexpected {type(exception).__name__}" in result.stderr
    assert result.json["ok"] is False


def test_plugin_that_exits_is_an_error(cli):
    Path("plugin.py").write_text("import sys\nsys.exit(0)")
    assert "plugin.py" in cli("replay run --plugin plugin.py", expected_status=2).stderr


def test_predict_prints_rows_before_invalid_row_and_error_in_one_object(cli):
    Path("b.csv").write_text("amount,purpose\n1,car\n2,car\n12 kg,car\n")
    result = cli("predict run b.csv --json", expected_status=2).json
    assert ([row["amount"] for row in result["decisions"]], result["events"], result["ok"]) == ([1, 2], 2, False)
    assert len(cli("predict run b.csv", expected_status=2).stdout.splitlines()) == 3


def test_init_does_not_replace_a_model_file(cli):
    cli("init a.csv")
    assert "model.toml exists" in cli("init a.csv", expected_status=2).stderr
