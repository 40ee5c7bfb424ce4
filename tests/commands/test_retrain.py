"""`retrain`: the run then predicts as one that had the new model and labels from the start."""

import shutil

import pytest

import postprob
from log.loans import LOSS, generate_loans, read_logged_decisions, select_input_values, write_csv
from postprob import InputError, ModelError, Recognizer

ROWS = generate_loans(400, ids=True, times=True)
UNLABELLED_ROWS = [row | {"label": None} for row in ROWS]
QUERIES = [row | {"term": 3} for row in generate_loans(20, seed=1, first=400, ids=True, times=True)]
BAD_LABELS = [{"id": row["id"], "label": "fraud"} for row in ROWS[100:150]]
BAD_IDS = [row["id"] for row in BAD_LABELS]


def assert_runs_decide_equally(run, reference):
    """Compare predictions, then decisions on further inputs, and then the state that is rebuilt without caches."""
    assert postprob.predict(run, QUERIES).equals(postprob.predict(reference, QUERIES))
    for directory in (run, reference):
        postprob.run(QUERIES, out=directory, resume=True)
    assert read_logged_decisions(run)[-20:] == read_logged_decisions(reference)[-20:]
    shutil.rmtree(run / "snapshots")
    shutil.rmtree(run / "index")
    assert postprob.predict(run, QUERIES).equals(postprob.predict(reference, QUERIES))
    assert postprob.replay(run).ok
    assert postprob.verify(run).ok


def create_run_with_late_labels(run, model, bad_labels):
    postprob.run(ROWS[:100] + UNLABELLED_ROWS[100:300], model, out=run, id="id")
    postprob.label(run, bad_labels + ROWS[150:250])
    with Recognizer(log=run) as recognizer:
        for row in ROWS[300:320]:
            recognizer.label(recognizer.decide(select_input_values(row) | {"term": 3}, id=row["id"]), row["label"])
    return run


@pytest.mark.parametrize("model", ["auto", "bayes", "richards"])
def test_excluded_labels_are_unlearned_and_can_be_given_again(tmp_path, model):
    run = create_run_with_late_labels(tmp_path / "run", model, BAD_LABELS)
    reference = create_run_with_late_labels(tmp_path / "reference", model, [])
    head, earlier_decisions = postprob.verify(run).head, read_logged_decisions(run)
    retraining = postprob.retrain_model(run, exclude_labels=[*BAD_IDS, "other"], reason="wrong file")
    assert (retraining.events, retraining.excluded, retraining.unknown_ids) == (320, 50, ["other"])
    assert read_logged_decisions(run) == earlier_decisions
    assert (postprob.explain(run, id="L100").label, postprob.explain(run, id="L100", head=head).label) == (
        None,
        "fraud",
    )
    assert "fraud" in postprob.explain(run, 310).posterior
    assert postprob.report(run).overall.labelled == 220
    for directory in (run, reference):
        summary = postprob.label(directory, ROWS[100:150])
        assert (summary.added["labels"], summary.labelled, summary.unlearned) == (50, 270, 0)
    assert_runs_decide_equally(run, reference)


@pytest.mark.parametrize("options", [{}, {"delay": 30}, {"time": "at", "known_at": "known"}])
def test_new_model_equals_a_run_that_always_had_it(tmp_path, options):
    run, reference = tmp_path / "run", tmp_path / "reference"
    excluded_ids = ["L3", "L398"]  # With a delay, the second label is still held.
    postprob.run(ROWS, "bayes", out=run, id="id", **options)
    rows = [row | {"label": None} if row["id"] in excluded_ids else row for row in ROWS]
    postprob.run(rows, "auto", out=reference, id="id", **options)
    postprob.retrain_model(run, "auto", exclude_labels=excluded_ids, reason="a better model")
    assert postprob.run(ROWS[:3], "auto", out=run, resume=True).skipped == {"repeated": 3}
    assert_runs_decide_equally(run, reference)


def test_second_retraining_keeps_earlier_exclusions_and_the_decision_rule(tmp_path):
    run, reference = tmp_path / "run", tmp_path / "reference"
    for directory, model, rows in [(run, "bayes", ROWS), (reference, "auto", UNLABELLED_ROWS[:2] + ROWS[2:])]:
        postprob.run(rows[:200], model, out=directory, id="id")
        postprob.run(rows[200:], {"decision": {"loss": LOSS}}, out=directory, resume=True, reason="new costs")
    postprob.retrain_model(run, "richards", exclude_labels=["L0"], reason="first")
    postprob.retrain_model(run, "auto", exclude_labels=["L1"], reason="second")
    assert_runs_decide_equally(run, reference)
    assert postprob.explain(run, 410).rule["reason"] == "new costs"


@pytest.mark.parametrize("text", ["L1\nL2\n", "id\nL1\nL2\nL1\n", "label;ID\r\nbad;L1\r\nbad;L2\r\n"])
@pytest.mark.parametrize("file_name", ["ids.txt", "ids.csv"])
def test_ids_are_read_from_a_list_or_a_table(tmp_path, text, file_name):
    postprob.run(ROWS[:5], "bayes", out=tmp_path / "run", id="id")
    (tmp_path / file_name).write_text(text)
    retraining = postprob.retrain_model(tmp_path / "run", exclude_labels=tmp_path / file_name, reason="test")
    assert (retraining.excluded, retraining.unknown) == (2, 0)


def test_invalid_request_changes_nothing(tmp_path):
    run = create_run_with_late_labels(tmp_path / "run", "bayes", BAD_LABELS)
    head = postprob.verify(run).head
    other_table = write_csv(tmp_path / "other.csv", [{"customer": "L1", "loan": "L2"}])
    for arguments, error_type, message in [
        ({"model": {"preset": "auto", "delay": 5}}, ModelError, "delay"),
        ({"model": {"preset": "auto", "columns": {"amount": "category"}}}, ModelError, "logged as number"),
        ({"model": {"decision": {"loss": LOSS}}}, ModelError, "fraud"),
        ({"exclude_labels": ["other"]}, InputError, "none of the 1 ids"),
        ({"exclude_labels": other_table}, InputError, '"id"'),
        ({"reason": " "}, InputError, "reason"),
    ]:
        with pytest.raises(error_type, match=message):
            postprob.retrain_model(run, **{"reason": "test", **arguments})
    assert postprob.verify(run).head == head
    assert (
        postprob.retrain_model(run, {"decision": {"loss": LOSS}}, exclude_labels=BAD_IDS, reason="test").excluded == 50
    )
