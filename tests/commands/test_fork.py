"""`fork`: a new run from any point of another."""

import pytest

import postprob
from log.loans import generate_loans, read_logged_events, read_run_files, select_input_values, write_csv
from postprob import InputError, Recognizer


@pytest.mark.parametrize("options", [{}, {"delay": 9}, {"id": "id", "time": "at", "known_at": "known"}])
@pytest.mark.parametrize("at", [0, 1, 50, 77, 120])
def test_resumed_fork_equals_the_original(tmp_path, options, at):
    run, fork = tmp_path / "run", tmp_path / "fork"
    data_path = write_csv(tmp_path / "loans.csv", generate_loans(120, ids="id" in options, times="time" in options))
    postprob.run(data_path, "bayes", out=run, snapshot_every=50, **options)
    original_files = read_run_files(run)
    assert postprob.fork_run(run, fork, at).events == postprob.verify(fork).events == at
    assert postprob.run(data_path, out=fork, resume=True).added["inputs"] == 120 - at
    assert read_logged_events(fork) == read_logged_events(run)
    assert postprob.replay(fork).ok
    assert read_run_files(run) == original_files


def test_fork_of_a_live_run_keeps_its_receipts_and_then_diverges(tmp_path):
    run, rows = tmp_path / "run", generate_loans(10, ids=True)
    with Recognizer("bayes", log=run) as recognizer:
        receipts = [recognizer.decide(select_input_values(row), id=row["id"]).receipt for row in rows]
        recognizer.label("L0", "good")
        for name, arguments, input_count in [("end", {}, 10), ("at", {"at": 4}, 4), ("head", {"head": receipts[6]}, 7)]:
            postprob.fork_run(run, tmp_path / name, **arguments)
            verification = postprob.verify(tmp_path / name, receipts[input_count - 1])
            assert (verification.events, verification.events_after_head["label"]) == (input_count, name == "end")
    postprob.label(tmp_path / "head", [{"id": "L0", "label": "bad"}])
    assert [postprob.explain(directory, 0).label for directory in (run, tmp_path / "head")] == ["good", "bad"]


def test_invalid_fork_writes_nothing(tmp_path):
    run = tmp_path / "run"
    postprob.run(generate_loans(10), "bayes", out=run)
    original_files = read_run_files(tmp_path)
    for destination, at, message in [
        (run, 5, "not empty"),
        (tmp_path, 5, "not empty"),
        (tmp_path / "new", 11, "0 to 10"),
    ]:
        with pytest.raises(InputError, match=message):
            postprob.fork_run(run, destination, at)
    assert read_run_files(tmp_path) == original_files
