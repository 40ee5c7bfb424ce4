"""`verify`: detection of edited and truncated runs, also when the hash chain was recomputed."""

import pytest

import postprob
from commands.tampering import create_four_segment_run, replace_last_commit, rewrite_last_segment
from log.loans import generate_loans, read_commits
from postprob import DamageError, Recognizer
from postprob.model.arithmetic import ARITHMETICS, CURRENT_ARITHMETIC


@pytest.fixture
def run_directory(tmp_path):
    return create_four_segment_run(tmp_path)


def test_forged_decision_is_detected_only_with_expected_head(run_directory):
    original_head = postprob.verify(run_directory).head
    forged_action = {"good": "bad", "bad": "good"}[postprob.explain(run_directory, 80).decision]
    rewrite_last_segment(run_directory, "decision", 5, forged_action)
    assert postprob.verify(run_directory).ok
    with pytest.raises(DamageError, match="never had the head"):
        postprob.verify(run_directory, original_head)


def test_receipt_is_rejected_if_row_differs_from_its_journal_record(run_directory):
    with Recognizer(log=run_directory) as recognizer:
        receipt = recognizer.decide({"amount": 5.0}).receipt
    rewrite_last_segment(run_directory, "input.amount", 0, 6.0)
    with pytest.raises(DamageError, match="not its records"):
        postprob.verify(run_directory, receipt)


def test_truncated_log_is_detected_by_head_file_or_expected_head(run_directory):
    original_head = postprob.verify(run_directory).head
    *_, previous_commit, last_commit = sorted((run_directory / "commits").iterdir())
    last_commit.unlink()
    with pytest.raises(DamageError, match="the last ones are missing"):
        postprob.verify(run_directory)

    (run_directory / "head.txt").unlink()
    with pytest.raises(DamageError, match="the last ones are missing"):
        postprob.verify(run_directory)

    (run_directory / "head.txt").write_text(f"{int(previous_commit.stem)} {previous_commit.read_text()[:64]}\n")
    with pytest.raises(DamageError, match="never had the head"):
        postprob.verify(run_directory, original_head)


def test_verify_and_export_accept_an_unknown_arithmetic_version(tmp_path, monkeypatch):
    rows = [{"colour": "red", "label": "cherry"}] * 3
    with monkeypatch.context() as patch:
        patch.setattr(type(CURRENT_ARITHMETIC), "version", 99)
        patch.setitem(ARITHMETICS, 99, CURRENT_ARITHMETIC)
        summary = postprob.run(rows, "bayes", out=tmp_path / "run")
    assert postprob.verify(tmp_path / "run", summary.head).vouched == 3
    assert postprob.export(tmp_path / "run", tmp_path / "decisions.csv") == 3
    with pytest.raises(postprob.InputError, match="arithmetic version 99"):
        postprob.replay(tmp_path / "run")


def test_commit_with_false_totals_is_damage(run_directory):
    commit = read_commits(run_directory)[-1]
    commit["total_events"]["input"] -= 1
    replace_last_commit(run_directory, commit)
    with pytest.raises(DamageError, match="totals"):
        postprob.verify(run_directory)


def test_missing_commit_is_detected_although_the_head_file_names_an_earlier_one(run_directory):
    first_commit, second_commit, *_ = sorted((run_directory / "commits").iterdir())
    (run_directory / "head.txt").write_text(f"1 {first_commit.read_text()[:64]}\n")
    second_commit.unlink()
    with pytest.raises(DamageError, match=f"{second_commit.name} is missing"):
        postprob.verify(run_directory)


def test_events_after_the_head_are_counted_by_kind(tmp_path):
    rows = [row | {"label": None} for row in generate_loans(10, ids=True)]
    head = postprob.run(rows[:6], "bayes", out=tmp_path, id="id").head
    with Recognizer(log=tmp_path) as recognizer:
        recognizer.label("L0", "good")
        receipt = recognizer.head
        recognizer.label("L1", "good")
        recognizer.label("L0", "bad", correct=True)
    postprob.run(rows, {"decision": {"reject_below": 0.2}}, out=tmp_path, resume=True)
    last_head = postprob.retrain_model(tmp_path, exclude_labels=["L1"], reason="test").head
    expected = {"input": 4, "label": 2, "correction": 1, "retraction": 1, "rule": 1, "retrain": 1}
    assert postprob.verify(tmp_path, head).events_after_head == expected
    assert postprob.verify(tmp_path, receipt).events_after_head == expected | {"label": 1}
    assert postprob.verify(tmp_path, last_head).events_after_head == dict.fromkeys(expected, 0)
    assert postprob.verify(tmp_path).events_after_head is None
