"""Delayed labels: the position in the log at which each is learned, and the codes that it updates."""

from pathlib import Path

import pyarrow.parquet as pq
import pytest

import postprob
from log.loans import generate_loans, read_logged_decisions, read_logged_events, select_input_values
from postprob import InputError, Recognizer

FLIGHTS_PATH = Path(__file__).parents[3] / "shared/data/flights.parquet"
TIME_OPTIONS = {"time": "at", "known_at": "known"}


def format_event_order(run):
    """Return a string such as "i0 i1 l0", in which "i" is an input, "l" is a label and the number is `t`."""
    return " ".join(f"{event['event'][0]}{event['t']}" for event in read_logged_events(run))


def test_delay_is_the_number_of_inputs_between_an_input_and_its_label(tmp_path):
    summary = postprob.run(generate_loans(5), "bayes", out=tmp_path / "run", delay=2)
    assert format_event_order(tmp_path / "run") == "i0 i1 i2 l0 i3 l1 i4"
    assert (summary.labelled, summary.waiting) == (5, 3)
    assert summary.delay == "a label is learned 2 inputs after its own"


def test_known_at_releases_labels_out_of_order_or_never(tmp_path):
    times = [(0, 25), (10, 10), (20, None), (30, 30), (30, 99)]
    rows = [
        row | {"at": time, "known": known_at} for row, (time, known_at) in zip(generate_loans(5), times, strict=True)
    ]
    summary = postprob.run(rows, "bayes", out=tmp_path / "run", **TIME_OPTIONS)
    assert format_event_order(tmp_path / "run") == "i0 i1 l1 i2 l0 i3 l3 i4"
    assert "known" not in summary.columns


def test_input_with_decreasing_time_is_rejected(tmp_path):
    rows = generate_loans(5, times=True)
    with pytest.raises(InputError, match='row 4: "at" is earlier'):
        postprob.run([*rows[:3], rows[0]], "bayes", out=tmp_path / "run", **TIME_OPTIONS)
    assert len(read_logged_decisions(tmp_path / "run")) == 3


@pytest.mark.parametrize("model", ["bayes", "auto"])
def test_delay_option_equals_explicit_late_label_calls(tmp_path, model):
    rows = generate_loans(80)
    postprob.run(rows, model, out=tmp_path / "delayed", delay=5)
    with Recognizer(model, log=tmp_path / "explicit") as recognizer:
        for t, row in enumerate(rows):
            if t > 5:
                recognizer.label(t - 6, rows[t - 6]["label"])
            recognizer.decide(select_input_values(row), id=t)
    assert read_logged_decisions(tmp_path / "delayed") == read_logged_decisions(tmp_path / "explicit")


def test_late_label_updates_the_codes_that_its_input_had_when_decided(tmp_path):
    model = {"characteristic": [{"kind": "earlier", "of": "x"}], "combiner": {"kind": "homogeneity"}}
    with Recognizer(model, log=tmp_path / "run") as recognizer:
        for t, value in enumerate("abc"):
            recognizer.decide({"x": value}, id=t)
    with Recognizer(log=tmp_path / "run") as recognizer:
        recognizer.label(2, "after b")
        recognizer.label(1, "after a")
        recognizer.decide({"x": "a"})
        assert recognizer.decide({"x": "b"}).posterior == {"after b": 0, "after a": 1}


def test_correction_is_not_overwritten_when_the_delayed_label_is_released(tmp_path):
    rows = generate_loans(20, ids=True)
    run = tmp_path / "run"
    postprob.run(rows[:10], "bayes", out=run, id="id", delay=5)
    correction = [{"id": "L9", "label": "fraud"}]
    postprob.label(run, correction, correct=True)
    postprob.run(rows[10:], out=run, resume=True)
    assert postprob.explain(run, id="L9").label == "fraud"
    assert postprob.label(run, correction).skipped == {"same label": 1}


@pytest.mark.skipif(not FLIGHTS_PATH.exists(), reason="the flights data set is not available")
def test_daily_files_log_the_same_events_as_one_file(tmp_path):
    flights = pq.read_table(FLIGHTS_PATH)[:4000]
    options = {"time": "scheduled", "known_at": "known_at"}
    postprob.run(flights, "bayes", out=tmp_path / "reference", **options)
    dates = [timestamp.date() for timestamp in flights["scheduled"].to_pylist()]
    for date in dict.fromkeys(dates):
        pq.write_table(flights.slice(dates.index(date), dates.count(date)), tmp_path / "today.parquet")
        postprob.run(tmp_path / "today.parquet", "bayes", out=tmp_path / "daily", resume=True, **options)
    assert read_logged_events(tmp_path / "daily") == read_logged_events(tmp_path / "reference")
    assert postprob.replay(tmp_path / "daily").events == 4000
