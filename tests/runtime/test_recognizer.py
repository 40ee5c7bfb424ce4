"""The public behaviour of `Recognizer`: decisions, labels, ids, persistence and failure handling."""

import copy
import doctest
import inspect
import logging
import os
import pickle
import random
import re
import signal
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import postprob
from log.disk import Disk
from log.loans import (
    LOSS,
    generate_loans,
    read_logged_decisions,
    read_logged_events,
    read_run_files,
    select_input_values,
)
from postprob import InputError, ModelError, Recognizer, StorageError
from postprob.log import storage
from postprob.log.writer import LogWriter
from postprob.runtime import row_buffer

ROWS = generate_loans(60)


@pytest.fixture
def run_directory(tmp_path):
    return tmp_path / "run"


@pytest.fixture(params=["logged", "in_memory"])
def recognizer(request, run_directory):
    with Recognizer("bayes", log=run_directory if request.param == "logged" else None) as recognizer:
        yield recognizer


def decide_and_label(recognizer, rows):
    """Decide and then label each row, and return the `(t, action, posterior)` of each decision."""
    decisions = []
    for row in rows:
        decision = recognizer.decide(select_input_values(row))
        recognizer.label(decision, row["label"])
        decisions.append(decision)
    return [(decision.t, decision.action, decision.posterior) for decision in decisions]


def compute_reference_decisions(model="bayes"):
    """Return the decisions of an uninterrupted in-memory recognizer on `ROWS`."""
    with Recognizer(model) as recognizer:
        return decide_and_label(recognizer, ROWS)


def raise_keyboard_interrupt(*_):
    raise KeyboardInterrupt


def copy_by_pickling(original):
    return pickle.loads(pickle.dumps(original))


def test_posterior_equals_relative_frequencies():
    with Recognizer("richards") as recognizer:
        for colour, fruit in [("red", "cherry")] * 3 + [("red", "apple"), ("green", "apple")]:
            recognizer.learn({"colour": colour}, fruit)
        decision = recognizer.predict({"colour": "red"})
    assert (decision.action, decision.t) == ("cherry", None)
    assert decision.posterior == pytest.approx({"cherry": 3 / 4, "apple": 1 / 4})


@pytest.mark.parametrize("model", ["bayes", "auto"])
def test_predict_explain_snapshot_and_reopen_do_not_change_decisions(run_directory, model):
    decisions = []
    for start in (0, 20, 40):
        with Recognizer(model, log=run_directory) as recognizer:
            decisions += decide_and_label(recognizer, ROWS[start : start + 10])
            recognizer.predict({"amount": 3.0, "purpose": "boat", "new": 1})
            recognizer.predict(ROWS)
            _, _, posterior = decisions[start + 5]
            assert recognizer.explain(start + 5).posterior == posterior
            recognizer.snapshot()
            decisions += decide_and_label(recognizer, ROWS[start + 10 : start + 20])
    assert decisions == compute_reference_decisions(model)


def test_corrupt_snapshot_is_reported_and_state_is_rebuilt_from_log(run_directory, caplog):
    with Recognizer("bayes", log=run_directory) as recognizer:
        decide_and_label(recognizer, ROWS[:30])
        recognizer.snapshot()
    snapshot_path = max(run_directory.glob("snapshots/*.arrow"))
    os.truncate(snapshot_path, snapshot_path.stat().st_size // 2)
    with Recognizer(log=run_directory) as recognizer:
        assert decide_and_label(recognizer, ROWS[30:]) == compute_reference_decisions()[30:]
    assert snapshot_path.name in caplog.text


def test_second_writer_is_rejected_until_first_closes(run_directory):
    with Recognizer("bayes", log=run_directory), pytest.raises(StorageError, match="being written"):
        Recognizer(log=run_directory)
    Recognizer(log=run_directory).close()


def test_non_empty_directory_is_rejected_and_not_modified(run_directory):
    postprob.run(ROWS, "bayes", out=run_directory)
    original_files = read_run_files(run_directory)
    with pytest.raises(InputError, match="resume"):
        postprob.run(ROWS, "bayes", out=run_directory)
    with pytest.raises(InputError, match="other files"):
        Recognizer(log=run_directory / "commits")
    assert postprob.run(ROWS, out=run_directory, resume=True).events == 60
    assert read_run_files(run_directory) == original_files


def test_concurrent_threads_lose_no_updates_and_share_commits(run_directory, monkeypatch):
    sync_calls = []
    original_append = storage.Appender.append

    def append_and_count(*arguments):
        sync_calls.append(original_append(*arguments))

    def submit_events(thread_index):
        for i in range(50):
            decision = recognizer.decide({"colour": "red"}, id=f"{thread_index}-{i}")
            recognizer.label(decision, "cherry" if thread_index % 4 else "apple")
        return decision.receipt

    monkeypatch.setattr(storage.Appender, "append", append_and_count)
    with Recognizer("richards", log=run_directory) as recognizer, ThreadPoolExecutor(8) as executor:
        receipts = list(executor.map(submit_events, range(8)))
        last_decision = recognizer.decide({"colour": "red"})
    explanation = postprob.explain(run_directory, last_decision.t)
    assert explanation.characteristics[0].counts == {"cherry": 300, "apple": 100}
    assert postprob.replay(run_directory).events == 401
    assert all(postprob.verify(run_directory, receipt).ok for receipt in receipts)
    assert len(sync_calls) < 800


def test_repeated_label_is_ignored_and_conflicting_label_is_rejected(recognizer):
    recognizer.decide({"x": "a"}, id=7)
    recognizer.label(7, "good")
    recognizer.learn({"x": "b"}, "bad")
    head = recognizer.head
    prediction = recognizer.predict({"x": "a"})
    recognizer.label("7", "good")
    recognizer.label(7, None)
    with pytest.raises(InputError, match='the id "7" already has the label "good", not "bad"'):
        recognizer.label(7, "bad")
    with pytest.raises(InputError, match='no input has the id "O\'Neil"'):
        recognizer.label("O'Neil", "bad")
    with pytest.raises(InputError, match="no input of this run"):
        recognizer.label(prediction, "bad")
    assert recognizer.head == head
    assert recognizer.predict({"x": "a"}) == prediction


def test_decision_without_id_accepts_one_label_across_reopen(run_directory):
    with Recognizer("bayes", log=run_directory) as recognizer:
        first_decision = recognizer.decide({"x": "a"})
        second_decision = recognizer.decide({"x": "b"})
        recognizer.run([{"x": "a", "label": "good"}])
        recognizer.label(first_decision, "good")
    with Recognizer(log=run_directory) as recognizer:
        recognizer.label(first_decision, "good")
        recognizer.label(second_decision, "bad")
        with pytest.raises(InputError, match="input 0 already has"):
            recognizer.label(first_decision, "bad")
    assert [(event["t"], event["label"]) for event in read_logged_events(run_directory)[3:]] == [
        (0, "good"),
        (1, "bad"),
    ]


def test_correction_changes_metrics_but_not_learned_state(run_directory):
    with Recognizer("bayes", log=run_directory) as recognizer:
        recognizer.learn({"x": "a"}, "good")
        decision = recognizer.decide({"x": "a"}, id="A")
        recognizer.label("A", "good")
        prediction = recognizer.predict({"x": "a"})
        assert postprob.report(run_directory).overall.accuracy == 1 / 2
        recognizer.label("A", "bad", correct=True)
        assert recognizer.predict({"x": "a"}) == prediction
        assert recognizer.explain(decision).label == "bad"
    assert [event["event"] for event in read_logged_events(run_directory)] == ["input", "input", "label", "correction"]
    assert postprob.report(run_directory).overall.accuracy == 0


def test_label_beyond_horizon_is_scored_but_not_learned(run_directory):
    with Recognizer("richards", log=run_directory, horizon=2) as recognizer:
        recognizer.learn({"x": "a"}, "bad")
        decisions = [recognizer.decide({"x": "a"}) for _ in range(4)]
        recognizer.label(decisions[0], "good")  # Delayed by 3 inputs, which exceeds the horizon.
        assert recognizer.predict({"x": "a"}).posterior["bad"] == 1
        recognizer.label(decisions[1], "good")  # Delayed by 2 inputs.
        assert recognizer.predict({"x": "a"}).posterior == {"bad": 0.5, "good": 0.5}
    summary = postprob.run([{"x": "a"}], out=run_directory, resume=True)
    assert (summary.labelled, summary.unlearned) == (3, 1)
    assert postprob.replay(run_directory).ok


def test_repeated_id_returns_logged_decision(run_directory):
    row = {"amount": 12, "tags": [1, 2], "made": "2024-03-01", "note": None}

    def assert_decide_is_idempotent(recognizer, expected):
        head = recognizer.head
        actual = recognizer.decide(row, id="A17")
        assert (actual, actual.risk, recognizer.head) == (expected, expected.risk, head)
        for conflicting_row in (row | {"amount": 13}, row | {"extra": 1}, {}):
            with pytest.raises(InputError, match='"A17" has come before, with another input'):
                recognizer.decide(conflicting_row, id="A17")

    with Recognizer({"preset": "bayes", "decision": {"loss": LOSS}}, log=run_directory) as recognizer:
        decide_and_label(recognizer, ROWS[:20])
        decision = recognizer.decide(row, id="A17")
        recognizer.learn({"later": "column"}, "bad")
        assert_decide_is_idempotent(recognizer, decision)
    with Recognizer(log=run_directory) as recognizer:
        assert_decide_is_idempotent(recognizer, decision)


def test_id_column_of_model_identifies_inputs():
    with Recognizer("bayes", id="id") as recognizer:
        for _ in range(2):
            recognizer.learn({"id": 1, "x": "a"}, "good")
        assert recognizer.decide({"id": 1, "x": "a"}).t == 0
        assert recognizer.decide({"id": 2, "x": "a"}).t == 1


def test_rejected_input_leaves_state_unchanged(recognizer):
    decisions = decide_and_label(recognizer, ROWS[:30])
    head = recognizer.head
    for invalid_input in ({"amount": "12 kg"}, {"new": "column", "amount": "12 kg"}, [1, 2], None):
        with pytest.raises(InputError):
            recognizer.decide(invalid_input, id="X")
        with pytest.raises(InputError):
            recognizer.learn(invalid_input, "fraud")
    _, _, last_posterior = decisions[-1]
    assert (recognizer.head, recognizer.patterns) == (head, tuple(last_posterior))
    assert decisions + decide_and_label(recognizer, ROWS[30:]) == compute_reference_decisions()
    assert recognizer.decide({"amount": 1}, id="X").t == 60


@pytest.mark.parametrize("has_log", [True, False])
def test_valid_input_is_accepted_after_first_input_is_rejected_by_model(run_directory, has_log):
    model = {"characteristic": [{"kind": "difference", "of": "x"}], "combiner": {"kind": "product"}}
    with Recognizer(model, log=run_directory if has_log else None) as recognizer:
        with pytest.raises((ModelError, InputError)):
            recognizer.decide({"x": "word"})
        assert recognizer.decide({"x": 1.0}).t == 0


def test_new_column_does_not_drop_buffered_events():
    with Recognizer("richards") as recognizer:
        for row, label in [({"x": "a"}, "good"), ({"x": "a", "y": "b"}, "bad"), ({"x": "a", "y": "b"}, "bad")]:
            recognizer.learn(row, label)
        assert recognizer.predict({"x": "a", "y": "unseen"}).posterior == pytest.approx({"good": 1 / 3, "bad": 2 / 3})


@pytest.mark.parametrize(("fault", "error_type"), [("failed sync", StorageError), ("interrupt", KeyboardInterrupt)])
def test_decision_is_not_returned_if_commit_fails(run_directory, monkeypatch, fault, error_type):
    disk = Disk(random.Random(0))
    monkeypatch.setattr(storage.local, "os", disk)
    with Recognizer("bayes", log=run_directory) as recognizer:
        decisions = decide_and_label(recognizer, ROWS[:30])
        disk.plan(fault, after=0)
        with pytest.raises(error_type):
            recognizer.decide(select_input_values(ROWS[30]), id="A")
        with pytest.raises(StorageError, match="can no longer be written"):
            recognizer.decide(select_input_values(ROWS[30]), id="A")
        with pytest.raises(StorageError, match="can no longer be written"):
            recognizer.predict({})
    with Recognizer(log=run_directory) as recognizer:
        assert decisions + decide_and_label(recognizer, ROWS[30:]) == compute_reference_decisions()


@pytest.mark.parametrize(("patch_target", "attribute"), [(LogWriter, "append_record"), (row_buffer, "build_posterior")])
def test_interrupt_between_actors_and_log_is_rolled_back(run_directory, monkeypatch, patch_target, attribute):
    with Recognizer("bayes", log=run_directory) as recognizer:
        decisions = decide_and_label(recognizer, ROWS[:30])
        with monkeypatch.context() as patch:
            patch.setattr(patch_target, attribute, raise_keyboard_interrupt)
            with pytest.raises(KeyboardInterrupt):
                recognizer.learn({"amount": 1.0}, "fraud")
        assert decisions + decide_and_label(recognizer, ROWS[30:]) == compute_reference_decisions()
    assert postprob.replay(run_directory).events == 60


@pytest.mark.parametrize("copy_recognizer", [copy.deepcopy, copy_by_pickling])
def test_copy_makes_same_decisions_as_original(copy_recognizer):
    original = Recognizer("auto")
    assert decide_and_label(copy_recognizer(original), ROWS[:30]) == decide_and_label(original, ROWS[:30])
    original.decide(select_input_values(ROWS[30]), id="pending")
    for recognizer in (copy_recognizer(original), original):
        recognizer.label("pending", ROWS[30]["label"])
        assert decide_and_label(recognizer, ROWS[31:]) == compute_reference_decisions("auto")[31:]


def test_recognizer_with_log_cannot_be_pickled(run_directory):
    with Recognizer("bayes", log=run_directory) as recognizer, pytest.raises(TypeError, match="open its directory"):
        pickle.dumps(recognizer)


def test_numpy_vector_and_pandas_series_are_single_inputs(tmp_path):
    pandas = pytest.importorskip("pandas")
    matrix = np.random.default_rng(0).normal(size=(30, 2))
    labels = ["a", "b", "b"] * 10
    with Recognizer("bayes", log=tmp_path / "rows") as recognizer:
        for i, (vector, label) in enumerate(zip(matrix, labels, strict=True)):
            recognizer.learn(vector if i % 2 else pandas.Series(vector, ["x0", "x1"]), label)
        assert recognizer.predict(matrix[3]).posterior["a"] == recognizer.predict(matrix)["p_a"][3].as_py()
    postprob.run({"x0": matrix[:, 0], "x1": matrix[:, 1], "label": labels}, "bayes", out=tmp_path / "table")
    assert read_logged_decisions(tmp_path / "rows") == read_logged_decisions(tmp_path / "table")


def test_closed_recognizer_rejects_calls(recognizer):
    recognizer.learn({"x": 1}, "a")
    assert repr(recognizer).endswith("1 inputs, 1 patterns>")
    recognizer.close()
    for method in (recognizer.decide, recognizer.predict, lambda row: recognizer.learn(row, "a")):
        with pytest.raises(InputError, match="closed"):
            method({"x": 1})


def test_logging_configuration_and_signal_handlers_are_not_modified(run_directory):
    def get_process_settings():
        loggers = (logging.root, logging.getLogger("postprob"))
        logger_settings = [(list(logger.handlers), logger.level) for logger in loggers]
        return logger_settings, signal.getsignal(signal.SIGINT), signal.getsignal(signal.SIGTERM)

    original_settings = get_process_settings()
    with Recognizer("bayes", log=run_directory) as recognizer:
        recognizer.run(ROWS)
    assert get_process_settings() == original_settings


def test_documented_python_examples_run(tmp_path, monkeypatch):
    markdown = (Path(__file__).parents[2] / "docs/python.md").read_text()
    monkeypatch.chdir(tmp_path)
    for example in re.findall(r"```python\n(.*?)```", markdown, re.DOTALL):
        exec(example, {})
    results = doctest.testmod(inspect.getmodule(Recognizer))
    assert (results.failed, results.attempted) == (0, 1)


def test_lone_surrogate_is_escaped_as_in_table_input(recognizer):
    recognizer.learn({"x": "a\udc80"}, "good\udc80")
    recognizer.learn({"x": "b", "\udc80": [{"\udc80": 1}]}, "bad")
    assert recognizer.decide({"x": "a\udc80"}, id="\udc80").action == "good\\udc80"


def test_spelling_variants_stay_distinct_and_produce_notices():
    table = {
        "town": ["Ayr", "ayr", "Bath"] * 20,
        "grade": list("aAb" * 20),
        "label": ["won", "lost"] * 29 + ["Won."] * 2,
    }
    summary = postprob.run(table, "bayes")
    assert summary.patterns == ["won", "lost", "Won."]
    assert [notice.partition(". If")[0] for notice in summary.notices] == [
        '"Ayr" and "ayr" are different values of "town"',
        '"won" and "Won." are different patterns',
    ]


def test_in_memory_recognizer_reports_buffered_events_lost_to_interrupt(monkeypatch):
    recognizer = Recognizer({"preset": "bayes", "patterns": ["a", "b"]})
    for label in "aab":
        recognizer.learn({"x": 1}, label)
    with monkeypatch.context() as patch:
        patch.setattr(row_buffer, "build_posterior", raise_keyboard_interrupt)
        with pytest.raises(KeyboardInterrupt):
            recognizer.predict({"x": 1})
    with pytest.raises(InputError, match="stopped halfway"):
        recognizer.predict({"x": 1})


def test_table_may_repeat_an_id_that_was_decided_singly_without_a_log():
    with Recognizer("bayes", id="id") as recognizer:
        recognizer.decide({"id": "A", "amount": 3})
        summary = recognizer.run([{"id": "A", "amount": 3, "label": "good"}])
        assert (summary.skipped, summary.added["labels"]) == ({"repeated": 1}, 1)
        with pytest.raises(InputError, match="with another input"):
            recognizer.run([{"id": "A", "amount": 4}])


def test_label_file_reaches_a_stateful_plugin(run_directory):
    @postprob.characteristic("label count")
    class LabelCount:
        def __init__(self):
            self.count = 0

        def value(self, amount):
            return self.count

        def learn(self, label, amount):
            self.count += 1

    model = {"id": "id", "characteristic": [{"kind": "label count", "columns": ["amount"]}]}
    postprob.run([{"id": "A", "amount": 3}], model, out=run_directory)
    assert postprob.label(run_directory, [{"id": "A", "label": "good"}]).added["labels"] == 1
    postprob.run([{"id": "B", "amount": 4}], out=run_directory, resume=True)
    assert postprob.explain(run_directory, id="B").characteristics[0].value.startswith("label count of amount = ")
    assert postprob.replay(run_directory).ok
