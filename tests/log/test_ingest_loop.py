"""The loop that passes events from a source through the actors to the log."""

import itertools

import pytest

import postprob
from log.loans import generate_loans, read_logged_events
from postprob import EngineError
from postprob.engines import ActorLostError
from postprob.engines.local import LocalEngine


def inject_actor_loss(monkeypatch, should_fail):
    """Make `LocalEngine.wait` raise `ActorLostError` on each call for which `should_fail(call_index)` is true."""
    original_wait = LocalEngine.wait
    call_indices = itertools.count()

    def wait_or_fail(self, reply):
        if should_fail(next(call_indices)):
            raise ActorLostError("injected actor loss")
        return original_wait(self, reply)

    monkeypatch.setattr(LocalEngine, "wait", wait_or_fail)


@pytest.mark.parametrize("failing_calls", [{0}, {3, 4}, {7, 19, 40}])
def test_uncommitted_events_are_resent_after_actor_loss(tmp_path, monkeypatch, failing_calls):
    sources = [generate_loans(200, 1), [row | {"term": 3} for row in generate_loans(200, 2)]]
    postprob.run(sources, "bayes", out=tmp_path / "reference", delay=4)
    inject_actor_loss(monkeypatch, lambda call_index: call_index in failing_calls)
    summary = postprob.run(sources, "bayes", out=tmp_path / "run", delay=4, batch_size=20, snapshot_every=60)
    assert (summary.recoveries, summary.events) == (len(failing_calls), 400)
    assert read_logged_events(tmp_path / "run") == read_logged_events(tmp_path / "reference")
    assert postprob.replay(tmp_path / "run", start=390).ok


def test_consecutive_actor_losses_abort_the_run(tmp_path, monkeypatch):
    inject_actor_loss(monkeypatch, lambda _: True)
    with pytest.raises(EngineError, match="in a row"):
        postprob.run(generate_loans(10), "bayes", out=tmp_path / "run")


def test_watch_callback_receives_decisions_in_order_after_they_are_logged(tmp_path):
    calls = []

    def record_call(outcomes, events, progress):
        calls.append((outcomes.first, len(outcomes.action), postprob.verify(tmp_path / "run").events))

    postprob.run(generate_loans(100), "bayes", out=tmp_path / "run", watch=record_call, snapshot_every=25)
    assert calls == [(0, 25, 25), (25, 25, 50), (50, 25, 75), (75, 25, 100)]
