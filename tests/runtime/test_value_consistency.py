"""One value is one value, whichever call or file brings it."""

from datetime import datetime

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import postprob
from log.loans import generate_loans, read_logged_events, write_csv
from postprob import InputError, Recognizer


def test_equivalent_label_spellings_are_one_pattern(tmp_path):
    postprob.run({"x": [1.5, 2.5], "label": [True, False]}, "bayes", out=tmp_path)
    with Recognizer(log=tmp_path) as recognizer:
        recognizer.run({"x": [3.5, 4.5], "label": ["+1", "0"]})
        recognizer.learn({"x": 5.5}, 1)
        assert recognizer.patterns == ("true", "false")


def test_file_of_missing_markers_has_no_labels_if_the_patterns_are_numbers(tmp_path):
    postprob.run({"x": [1.5, 2.5], "label": [0, 1]}, "bayes", out=tmp_path / "run")
    summary = postprob.run(
        write_csv(tmp_path / "a.csv", [{"x": 3.5, "label": "NA"}]), out=tmp_path / "run", resume=True
    )
    assert (summary.events, summary.labelled, summary.patterns) == (3, 2, ["0", "1"])


def test_read_options_apply_to_later_files_predictions_and_dicts(tmp_path):
    run, first_path, second_path = tmp_path / "run", tmp_path / "a.csv", tmp_path / "b.csv"
    first_path.write_text("day,label\n01/02/2024,good\n")
    second_path.write_text("day,label\n03/04/2024,bad\n")
    postprob.run(first_path, "bayes", out=run, day_first=True)
    assert postprob.predict(run, second_path)["day"].to_pylist() == [datetime(2024, 4, 3)]
    postprob.run(second_path, out=run, resume=True)
    with Recognizer(log=run) as recognizer:
        recognizer.decide({"day": "05/06/2024"})
    assert [event["input.day"].month for event in read_logged_events(run)] == [2, 4, 6]


def test_rounded_id_is_refused_in_a_single_call():
    with Recognizer("bayes") as recognizer, pytest.raises(InputError, match="rounded"):
        recognizer.decide({"x": 1}, id=float(2**53))


def test_dicts_with_ever_new_keys_have_a_bounded_number_of_columns(tmp_path):
    with Recognizer("bayes", log=tmp_path) as recognizer:
        for index in range(300):
            recognizer.learn({f"word{index}": 1, "spam" if index % 2 else "ham": 1}, index % 2)
        for label in (0, 1) * 10:
            recognizer.learn({f"late{label}": 1}, label)
        assert [recognizer.predict({f"late{label}": 1}).action for label in (0, 1)] == ["0", "1"]
        assert any("late1" in share.value for share in recognizer.explain(319).characteristics)
    assert len(postprob.read_events(tmp_path).schema) < 100
    assert postprob.replay(tmp_path).ok


def test_file_with_an_added_column_is_not_counted_twice(tmp_path):
    rows, path = generate_loans(200), tmp_path / "loans.csv"
    postprob.run(write_csv(path, rows[:150]), "bayes", out=tmp_path / "run")
    summary = postprob.run(write_csv(path, [row | {"year": 2024} for row in rows]), out=tmp_path / "run", resume=True)
    assert (summary.events, summary.skipped) == (200, {"repeated": 150})


def test_file_whose_values_all_changed_is_recognized_by_its_labels(tmp_path):
    rows, path = generate_loans(500), tmp_path / "loans.parquet"
    pq.write_table(pa.Table.from_pylist(rows), path)
    postprob.run(path, "bayes", out=tmp_path / "run")
    pq.write_table(pa.Table.from_pylist([row | {"amount": row["amount"] + 1e-6} for row in rows]), path)
    with pytest.raises(InputError, match="differs from what was logged"):
        postprob.run(path, out=tmp_path / "run", resume=True)
