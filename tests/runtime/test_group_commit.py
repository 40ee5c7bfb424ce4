"""Group commit: concurrent callers share one commit, and each returns only when its own event is durable."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

import postprob
from postprob import Recognizer, StorageError
from postprob.log.reader import LogReader
from postprob.runtime import row_buffer
from postprob.runtime.group_commit import GroupCommit
from postprob.runtime.input_lookup import read_logged_input

THREAD_COUNT = 8


def test_wait_returns_only_after_commit_that_includes_callers_write():
    group_commit = GroupCommit()
    written_items = []
    committed_items = set()
    commit_sizes = []

    def commit_items():
        items = list(written_items)
        time.sleep(0.001)
        committed_items.update(items)
        commit_sizes.append(len(items))

    def write_and_wait(item):
        written_items.append(item)
        group_commit.wait_for_commit(commit_items)
        return item in committed_items

    with ThreadPoolExecutor(THREAD_COUNT) as executor:
        assert all(executor.map(write_and_wait, range(400)))
    assert len(commit_sizes) < 200


def test_each_follower_retries_commit_after_leader_fails():
    group_commit = GroupCommit()
    barrier = threading.Barrier(THREAD_COUNT)

    def fail_commit():
        time.sleep(0.001)
        raise OSError

    def expect_commit_error(_):
        barrier.wait()
        with pytest.raises(OSError, match=r"^$"):
            group_commit.wait_for_commit(fail_commit)
        return True

    with ThreadPoolExecutor(THREAD_COUNT) as executor:
        assert all(executor.map(expect_commit_error, range(THREAD_COUNT)))


def test_leader_interrupted_while_joining_does_not_deadlock_followers():
    group_commit = GroupCommit()
    commit_calls = []
    # Simulate a leader that joined the group and was interrupted before it committed.
    group_commit._open_group.size += 1
    group_commit._open_group.leader_lock.acquire()
    group_commit.wait_for_commit(lambda: commit_calls.append(1))
    assert commit_calls == [1]


def test_decision_excludes_pattern_introduced_later_in_same_batch(tmp_path, monkeypatch):
    def learn_new_pattern_before_commit(commit):
        monkeypatch.undo()
        recognizer.learn({"x": 1}, "new")
        commit()

    with Recognizer("bayes", log=tmp_path / "run") as recognizer:
        recognizer.learn({"x": 1}, "old")
        monkeypatch.setattr(recognizer.open_run._group_commit, "wait_for_commit", learn_new_pattern_before_commit)
        decision = recognizer.decide({"x": 1})
    assert (decision.posterior, decision.risk) == ({"old": 1}, {"old": 0})


@pytest.mark.parametrize("model", ["bayes", "auto"])
def test_concurrent_decisions_match_log_and_replay(tmp_path, model):
    def submit_events(thread_index):
        thread_decisions = []
        for i in range(40):
            # Each thread introduces a new column and new patterns partway through the run.
            row = {"x": i % 5 + thread_index / 8, f"column {thread_index}": "present" if i > 20 else None}
            thread_decisions.append(recognizer.decide(row, id=f"{thread_index}-{i}"))
            recognizer.learn(row, f"p{(i + thread_index) % (2 + i // 10)}")
            recognizer.predict(row)
            recognizer.label(thread_decisions[i // 2], "p0" if i % 2 else "p1", correct=True)
        return thread_decisions

    decisions = []
    with Recognizer(model, log=tmp_path / "run") as recognizer, ThreadPoolExecutor(THREAD_COUNT) as executor:
        for thread_decisions in executor.map(submit_events, range(THREAD_COUNT)):
            decisions += thread_decisions
    assert postprob.replay(tmp_path / "run").events == 640
    assert all(decision.risk.keys() == decision.posterior.keys() for decision in decisions)
    log = LogReader(tmp_path / "run")
    sample = decisions[::7]
    assert sample == [read_logged_input(log, decision.t).decision for decision in sample]


def test_caller_gets_error_if_interrupt_in_another_thread_discards_its_event(tmp_path, monkeypatch):
    def raise_keyboard_interrupt(*_):
        raise KeyboardInterrupt

    def interrupt_other_call_before_commit(commit):
        with monkeypatch.context() as patch:
            patch.setattr(row_buffer, "build_posterior", raise_keyboard_interrupt)
            with pytest.raises(KeyboardInterrupt):
                recognizer.predict({"x": 1})
        commit()

    with Recognizer("bayes", log=tmp_path / "run") as recognizer:
        recognizer.learn({"x": 1}, "a")
        with monkeypatch.context() as patch:
            patch.setattr(recognizer.open_run._group_commit, "wait_for_commit", interrupt_other_call_before_commit)
            with pytest.raises(StorageError, match="was not logged"):
                recognizer.decide({"x": 2}, id="A")
        assert recognizer.decide({"x": 3}, id="A").t == 1
    assert postprob.replay(tmp_path / "run").events == 2
