"""Invalid input produces one error message and exit status 2, and leaves the log intact."""

import csv
import random
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from log.disk import Disk
from log.loans import generate_loans, read_logged_events, write_csv
from postprob.log import storage


def expect_error(cli, command):
    """Assert that `command` prints only a problem line and an indented remedy line, and return them."""
    result = cli(command, expected_status=2)
    assert result.stdout == ""
    problem, remedy = result.stderr.splitlines()
    assert problem.startswith("error: ")
    assert remedy.startswith(" " * len("error: "))
    return result.stderr


@pytest.mark.parametrize(
    ("command", "expected_text"),
    [
        ("run missing.csv --out run", "missing.csv"),
        ("run a.csv --label Clas --out run", "The nearest names: class"),
        ("run a.csv --label class --id key --out run", '"key"'),
        ("run a.csv --label class --ignore colour --out run", '"colour"'),
        ("run a.csv --label class --kind weight --out run", "COLUMN=KIND"),
        ("run a.csv --label class --model missing.toml --out run", "missing.toml"),
        ("run a.csv --label class --time weight --out run", "known_at"),
        ("run truncated.parquet --out run", "truncated.parquet"),
        ("verify run", "run is not a run"),
        ("replay run", "run is not a run"),
        ("report run", "run is not a run"),
        ("label run a.csv", "run is not a run"),
    ],
)
def test_error_before_first_row_creates_no_run_directory(cli, command, expected_text):
    Path("a.csv").write_text("weight,class\n1,a\n2,b\n")
    parquet_path = Path("truncated.parquet")
    pq.write_table(pa.Table.from_pylist(generate_loans(50)), parquet_path)
    parquet_path.write_bytes(parquet_path.read_bytes()[:-20])
    assert expected_text in expect_error(cli, command)
    assert not Path("run").exists()


@pytest.mark.parametrize(
    ("invalid_line", "expected_texts"),
    [("12 kg,car,good", ["line 1502", '"amount"', "12 kg"]), ("1,car,good,extra", ["line 1502"])],
)
def test_run_stopped_by_invalid_row_can_be_resumed(cli, invalid_line, expected_texts):
    lines = write_csv(Path("a.csv"), generate_loans(2000)).read_text().splitlines()
    cli("run a.csv --model bayes --out reference")
    Path("a.csv").write_text("\n".join([*lines[:1501], invalid_line, *lines[1502:]]))
    message = expect_error(cli, "run a.csv --model bayes --out run")
    assert all(text in message for text in expected_texts), message
    assert cli("verify run --json").json["events"] == 1500
    Path("a.csv").write_text("\n".join(lines))
    cli("run a.csv --out run --resume")
    assert read_logged_events("run") == read_logged_events("reference")


def test_missing_value_marker_late_in_number_column_is_read_as_null(cli):
    write_csv("a.csv", [*generate_loans(1500), {"amount": "n/a", "purpose": "car", "label": "bad"}])
    cli("run a.csv --model bayes --out run")
    assert cli("explain run 1500 --json").json["input"] == {"amount": None, "purpose": "car"}


def test_corrupt_row_group_keeps_rows_of_earlier_files(cli):
    Path("days").mkdir()
    for day in (1, 2):
        pq.write_table(pa.Table.from_pylist(generate_loans(100, day)), f"days/{day}.parquet")
    content = Path("days/2.parquet").read_bytes()
    Path("days/2.parquet").write_bytes(content[:4] + bytes(200) + content[204:])
    assert "2.parquet" in expect_error(cli, "run days --model bayes --out run")
    assert cli("verify run --json").json["events"] == 100


def test_run_stopped_by_full_disk_can_be_resumed(cli, monkeypatch):
    rows = generate_loans(500)
    # Log 100 rows before injecting the fault. Snapshot writes race with segment writes, so it is not deterministic how
    # many of the later rows are logged.
    write_csv("a.csv", rows[:100])
    cli("run a.csv --model bayes --out run")
    write_csv("a.csv", rows)
    cli("run a.csv --model bayes --out reference")
    disk = Disk(random.Random(0))
    monkeypatch.setattr(storage.local, "os", disk)
    disk.plan("full disk", after=90)
    assert "No space left on device" in expect_error(cli, "run a.csv --out run --resume --snapshot-every 50")
    assert 100 <= cli("verify run --json").json["events"] < 500
    disk.restart()
    cli("run a.csv --out run --resume")
    assert read_logged_events("run") == read_logged_events("reference")


def test_label_missing_from_loss_table_stops_run_at_its_row(cli):
    Path("model.toml").write_text('preset = "bayes"\n[decision.loss]\naccept = { good = 0, bad = 5 }')
    write_csv("a.csv", [*generate_loans(5), {"amount": 1, "purpose": "car", "label": "Bad"}])
    assert 'a.csv, row 6: the label "Bad" is not among' in expect_error(cli, "run a.csv --model model.toml --out run")
    assert len(read_logged_events("run")) == 5


@pytest.mark.parametrize(
    "command",
    [
        "explain run",
        "explain run 5",
        "explain run --id x",
        "replay run --from 5",
        "verify run --head 12",
        "export run out.txt",
        "export run run/events/x.csv",
        "export run a.csv/x.csv",
        "label run a.csv",
        "report run --by colour",
        "report run --out a.csv/x.html",
        "what-if run --model missing.toml",
    ],
)
def test_invalid_argument_for_existing_run_is_rejected(cli, command):
    write_csv("a.csv", generate_loans(5))
    cli("run a.csv --model bayes --out run")
    expect_error(cli, command)


def test_json_option_prints_error_as_one_object(cli):
    assert cli("verify run --json", expected_status=2).json["ok"] is False


def test_pattern_names_are_escaped_in_terminal_html_and_csv(cli):
    patterns = ["<script>", "=1+1", "[red]x", "\x1b[2J"]
    write_csv("a.csv", [{"@x": f"+{pattern}", "label": pattern} for pattern in patterns * 5])

    summary = cli("run a.csv --model bayes --out run").stdout
    assert r"<script>, =1+1, [red]x, \x1b[2J" in summary
    assert "\x1b" not in summary + cli("explain run 19").stdout + cli("report run").stdout

    html = Path("run/report.html").read_text()
    assert "<script" not in html
    assert "&lt;script&gt;" in html

    cli("export run out.csv")
    for csv_text in (Path("out.csv").read_text(), cli("predict run a.csv").stdout):
        cells = [cell for row in csv.reader(csv_text.splitlines()) for cell in row]
        assert "'=1+1" in cells
        assert not [cell for cell in cells if cell.startswith(("=", "+", "@"))]
