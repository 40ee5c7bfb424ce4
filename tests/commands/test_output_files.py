"""An output file is written whole or not at all, and replaces only an earlier output of its kind."""

import os
import resource
import shutil
import tempfile
from pathlib import Path

import pytest
from pyarrow import parquet

import postprob
from log.loans import generate_loans, write_csv
from postprob import InputError, StorageError
from postprob.metrics.reports.sweep import write_sweep_report
from postprob.schema.output_file import OutputFile, OutputKind

TEXT_KIND = OutputKind("text", lambda path: path.read_text().startswith("output"))


@pytest.fixture(autouse=True)
def use_empty_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(params=["linked", "copied"])
def output(request, monkeypatch):
    """An existing output, on a platform with `O_TMPFILE` and on one without."""
    if request.param == "copied":
        monkeypatch.setattr(tempfile, "_O_TMPFILE_WORKS", False)
        monkeypatch.delattr(os, "O_TMPFILE", raising=False)
    Path("out").write_text("output 0")
    return OutputFile("out", TEXT_KIND)


@pytest.fixture
def stored_run():
    postprob.run(write_csv("data.csv", generate_loans(20)), "bayes", out="run")


def read_files():
    return {str(path): path.read_bytes() for path in Path().rglob("*") if path.is_file()}


def assert_refused(message, function, *arguments):
    expected_files = read_files()
    with pytest.raises(InputError, match=message):
        function(*arguments)
    assert read_files() == expected_files


def test_concurrent_writers_publish_whole_files_and_have_no_name_before(output):
    Path("out").chmod(0o600)
    with output.open() as file:
        file.write(b"output 1")
        file.flush()
        assert read_files() == {"out": b"output 0"}
        output.write_text("output 2, which is longer")
        assert read_files() == {"out": b"output 2, which is longer"}
    assert read_files() == {"out": b"output 1"}
    assert Path("out").stat().st_mode & 0o777 == 0o600


def test_failed_write_keeps_old_file(output):
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (100, limits[1]))
    try:
        with pytest.raises(StorageError, match="cannot write out"):
            output.write_text("output" * 100)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert read_files() == {"out": b"output 0"}


def test_file_created_during_write_is_not_replaced():
    with pytest.raises(InputError, match="out exists"), OutputFile("out", TEXT_KIND).open():
        Path("out").write_text("notes")
    assert read_files() == {"out": b"notes"}


@pytest.mark.usefixtures("stored_run")
@pytest.mark.parametrize("name", ["out.csv", "out.parquet", "run/out.csv"])
def test_table_replaces_earlier_table(name):
    assert postprob.predict("run", generate_loans(3), name) == 3
    assert postprob.export("run", name) == 20
    assert postprob.export("run", name) == 20
    assert postprob.run(name, "bayes", label="label").events == 20


@pytest.mark.usefixtures("stored_run")
def test_report_replaces_only_a_run_report():
    Path("notes.html").write_text("<!doctype html><p>Notes")
    write_sweep_report("sweep.html", title="", metric="accuracy", ranking=[], failures={})
    assert_refused("not a run report", postprob.report, "run", "notes.html")
    assert_refused("not a run report", postprob.report, "run", "sweep.html")
    postprob.report("run", "page.csv")
    postprob.report("run", "page.csv")
    assert_refused("not a table of decisions", postprob.export, "run", "page.csv")


@pytest.mark.usefixtures("stored_run")
def test_table_does_not_replace_other_tables():
    postprob.export("run", "out.parquet")
    parquet.write_table(parquet.read_table("out.parquet")[:5], "edited.parquet")
    shutil.copy("data.csv", "other.csv")
    shutil.copy("out.parquet", "misnamed.csv")
    os.mkfifo("pipe.csv")
    for name in ("edited.parquet", "other.csv", "misnamed.csv", "pipe.csv"):
        assert_refused("not a table of decisions", postprob.export, "run", name)


@pytest.mark.usefixtures("stored_run")
def test_earlier_output_is_not_replaced_once_it_is_an_input(monkeypatch):
    postprob.export("run", "out.csv")
    postprob.run("out.csv", "bayes", out="runs/second")
    Path("symbolic.csv").symlink_to("out.csv")
    Path("hard.csv").hardlink_to("out.csv")
    for name in ("out.csv", "symbolic.csv", "hard.csv", "runs/../out.csv"):
        assert_refused("would replace the input", postprob.predict, "run", "out.csv", name)
        assert_refused("would replace the input", postprob.export, "runs/second", name)
    monkeypatch.chdir("runs")
    assert_refused("would replace the input", postprob.export, "second", "../hard.csv")


@pytest.mark.usefixtures("stored_run")
@pytest.mark.parametrize("name", ["other/header.json", "other/events/x.html", "other/journal-9.html", "link/x.html"])
def test_output_stays_out_of_any_log(name):
    shutil.copytree("run", "other")
    Path("link").symlink_to("other/snapshots")
    assert_refused("the log's own files", postprob.report, "run", name)
