"""The same events produce bit-identical decisions through every interface and file format."""

from datetime import datetime, timedelta
from pathlib import Path

import pyarrow as pa
import pytest

from log.loans import generate_loans, read_logged_decisions, select_input_values
from postprob import Recognizer
from sources.writers import FILES

ROWS = [
    row | {"made": datetime(2024, 1, 1) + timedelta(hours=7 * i), "term": None if i % 9 == 4 else i % 5}
    for i, row in enumerate(generate_loans(150))
]
# A third pattern first appears partway through the run.
ROWS[70]["label"] = ROWS[90]["label"] = "fraud"


def ingest_arrow_table(recognizer):
    recognizer.run(pa.Table.from_pylist(ROWS))


def ingest_pandas_frame(recognizer):
    recognizer.run(pa.Table.from_pylist(ROWS).to_pandas())


def ingest_polars_frame(recognizer):
    polars = pytest.importorskip("polars")
    recognizer.run(polars.from_arrow(pa.Table.from_pylist(ROWS)))


def ingest_with_decide_and_label(recognizer):
    for row in ROWS:
        recognizer.label(recognizer.decide(select_input_values(row)), row["label"])


def ingest_with_learn(recognizer):
    for row in ROWS:
        recognizer.learn(select_input_values(row), row["label"])


def ingest_with_batch_and_single_calls(recognizer):
    recognizer.run(ROWS[:60])
    for input_id, row in enumerate(ROWS[60:100]):
        recognizer.decide(row, id=input_id)
        recognizer.label(input_id, row["label"])
    recognizer.run(ROWS[100:])


INGEST_FUNCTIONS = [
    ingest_arrow_table,
    ingest_pandas_frame,
    ingest_polars_frame,
    ingest_with_decide_and_label,
    ingest_with_learn,
    ingest_with_batch_and_single_calls,
]


def run_from_file(cli, file_name, model):
    """Write `ROWS` in the format of `file_name`, execute `postprob run` on it, and return the logged decisions."""
    Path(file_name).write_bytes(FILES[file_name](ROWS))
    cli(f"run {file_name} --model {model} --out {file_name}.run")
    return read_logged_decisions(f"{file_name}.run")


@pytest.mark.parametrize("model", ["bayes", "richards", "auto"])
def test_python_interfaces_match_command_line(cli, model):
    expected = run_from_file(cli, "data.csv", model)
    for ingest_rows in INGEST_FUNCTIONS:
        run_directory = ingest_rows.__name__
        with Recognizer(model, log=run_directory) as recognizer:
            ingest_rows(recognizer)
        assert read_logged_decisions(run_directory) == expected, run_directory

    # Without a log, `learn` buffers its events and processes them in batches.
    with Recognizer(model) as recognizer:
        for t, (row, (action, posterior)) in enumerate(zip(ROWS, expected, strict=True)):
            if t % 3 == 0:
                decision = recognizer.predict(select_input_values(row))
                padding = [0] * (len(decision.posterior) - len(posterior))
                assert (decision.action, list(decision.posterior.values())) == (action, posterior + padding)
            recognizer.learn(select_input_values(row), row["label"])


def test_every_file_format_matches_csv(cli):
    decisions_by_file = {file_name: run_from_file(cli, file_name, "bayes") for file_name in FILES}
    expected = decisions_by_file["data.csv"]
    assert [file_name for file_name, decisions in decisions_by_file.items() if decisions != expected] == []
