"""Decision rules. They read the posterior, and never change it."""

import numpy as np
import pyarrow as pa
import pytest

import postprob
from model.streams import generate_mixed_events, get_posterior_matrix, run_model
from postprob import Recognizer

LOSS = {"accept": {"good": 0, "bad": 5}, "decline": {"good": 1, "bad": 0}, "review": {"good": 0.3, "bad": 0.3}}
ZERO_ONE_LOSS = {action: {pattern: int(action != pattern) for pattern in "abcd"} for action in "abcd"}


def decide_with_rule(p_bad, priors=None, **rule):
    """Return the decision of `rule` on an input whose posterior for "bad" is `p_bad`."""
    known = {"value": "any", "probabilities": {"good": 1 - p_bad, "bad": p_bad}}
    tables = [{"kind": "category", "column": "x", "known": [known]}]
    with Recognizer({"characteristic": tables, "priors": priors, "decision": rule}) as recognizer:
        decision = recognizer.decide({"x": "any"})
    assert decision.posterior["bad"] == pytest.approx(p_bad, abs=1e-6)
    return decision


@pytest.mark.parametrize(
    ("p_bad", "expected_action"), [(0.05, "accept"), (0.07, "review"), (0.69, "review"), (0.71, "decline")]
)
def test_action_minimizes_conditional_risk(p_bad, expected_action):
    decision = decide_with_rule(p_bad, loss=LOSS)
    assert decision.action == expected_action
    assert decision.risk == pytest.approx({"accept": 5 * p_bad, "decline": 1 - p_bad, "review": 0.3}, abs=1e-5)


def test_tie_goes_to_first_declared_action():
    assert decide_with_rule(0.5).action == "good"
    assert decide_with_rule(0.5, loss={"z": {"good": 1, "bad": 0}, "a": {"good": 0, "bad": 1}}).action == "z"


@pytest.mark.parametrize(("p_bad", "expected_action"), [(0.19, "good"), (0.21, "ask"), (0.79, "ask"), (0.81, "bad")])
def test_reject_below_rejects_low_confidence(p_bad, expected_action):
    decision = decide_with_rule(p_bad, reject_below=0.8, reject="ask")
    assert decision.action == expected_action == min(decision.risk, key=decision.risk.get)


@pytest.mark.parametrize(("threshold", "expected_action"), [(2.9, "bad"), (3.1, "good")])
def test_likelihood_ratio_rule_excludes_priors(threshold, expected_action):
    rule = {"pattern": "bad", "threshold": threshold}  # The posterior odds of 1/3 are 3 times the prior odds.
    assert decide_with_rule(0.25, {"good": 0.9, "bad": 0.1}, likelihood_ratio=rule).action == expected_action


def test_decision_priors_change_risk_but_not_posterior():
    training_events = [("red", "good")] * 600 + [("red", "bad")] * 400 + [("blue", "good")] * 3000
    with Recognizer({"preset": "bayes", "decision": {"priors": {"good": 0.5, "bad": 0.5}}}) as recognizer:
        for colour, label in training_events:
            recognizer.learn({"colour": colour}, label)
        decision = recognizer.predict({"colour": "red"})
    assert decision.posterior["bad"] == pytest.approx(0.4, abs=0.001)
    assert decision.action == "bad"
    assert decision.risk["good"] == pytest.approx(6 / 7, abs=0.001)  # P(red | good) is 1/6.


def test_first_action_applies_until_label_count_is_reached():
    model = {"preset": "bayes", "decision": {"loss": LOSS, "first": {"labels": 3, "action": "accept"}}}
    decisions = run_model({"x": ["same"] * 6, "label": ["bad", None, "bad", "bad", "bad", "bad"]}, model).decisions
    assert decisions["decision"].to_pylist() == ["accept"] * 4 + ["decline"] * 2


def test_first_action_that_is_a_pattern_is_scored():
    model = {"preset": "bayes", "decision": {"first": {"labels": 2, "action": "a"}}}
    assert run_model({"x": ["same"] * 4, "label": list("aaab")}, model).accuracy == 0.75


@pytest.mark.parametrize(
    "rule",
    [
        {"reject_below": 0.7},
        {"minimax": True},
        {"priors": {"a": 0.1, "b": 0.1, "c": 0.8}},
        {"value": {"buy": {"a": 3, "b": -1, "c": 0}, "pass": {"a": 0, "b": 0, "c": 0}}},
    ],
)
def test_rule_does_not_change_posterior(rule):
    table = generate_mixed_events(0).select(["colour", "length", "label"])
    model = {"preset": "bayes", "patterns": list("abc")}
    default_decisions = run_model(table, model).decisions
    rule_decisions = run_model(table, model | {"decision": rule}).decisions
    assert np.array_equal(get_posterior_matrix(default_decisions), get_posterior_matrix(rule_decisions))
    assert default_decisions["decision"] != rule_decisions["decision"]


@pytest.mark.parametrize(
    "rule", [{"loss": ZERO_ONE_LOSS}, {"loss": ZERO_ONE_LOSS, "minimax": True}, {"priors": dict.fromkeys("abcd", 0.25)}]
)
def test_rule_changed_mid_run_handles_later_patterns_in_any_order(tmp_path, rule):
    def build_events(labels):
        return pa.table({"x": list(labels), "label": list(labels)})

    postprob.run(build_events("ab" * 20), "bayes", out=tmp_path)
    with Recognizer({"decision": rule}, tmp_path) as recognizer:
        assert recognizer.predict({"x": "b"}).risk["b"] < 0.1
        recognizer.run(build_events("d" * 20 + "c" * 20))
        summary = recognizer.run(build_events("abcd" * 5))
    assert summary.accuracy == 1
    assert not summary.mean_loss
    assert postprob.replay(tmp_path).ok


def test_minimax_can_start_mid_run_with_seen_patterns(tmp_path):
    events = pa.table({"x": list("ab" * 20), "label": list("ab" * 20)})
    postprob.run(events, "bayes", out=tmp_path)
    with Recognizer({"decision": {"minimax": True}}, tmp_path) as recognizer:
        assert recognizer.run(events).accuracy == 1
