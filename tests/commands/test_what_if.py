"""`what_if`: comparison of a run's logged decisions with those of an alternative model."""

import pytest

import postprob
from log.loans import LOSS, generate_loans, read_logged_decisions
from postprob import ModelError

ROWS = generate_loans(300)
SYMMETRIC_LOSS = {"accept": {"good": 0, "bad": 1}, "decline": {"good": 1, "bad": 0}}


def read_actions(run_directory):
    return [action for action, _ in read_logged_decisions(run_directory)]


@pytest.mark.parametrize(
    ("alternative_model", "reuses_posteriors"),
    [
        ({"preset": "bayes", "decision": {"loss": SYMMETRIC_LOSS}}, True),
        ({"preset": "bayes", "decision": {"reject_below": 0.7}}, True),
        ({"preset": "bayes", "decision": {"priors": {"good": 0.9, "bad": 0.1}}}, True),
        ({"preset": "bayes", "decision": {"minimax": True}}, True),
        ({"preset": "richards", "decision": {"loss": LOSS}}, False),
        ({"preset": "bayes", "ignore": ["purpose"], "decision": {"loss": LOSS}}, False),
    ],
)
def test_result_equals_actual_run_of_alternative_model(tmp_path, alternative_model, reuses_posteriors):
    patterns = {"patterns": ["good", "bad"]}
    postprob.run(ROWS, {"preset": "bayes", "decision": {"loss": LOSS}} | patterns, out=tmp_path / "run", delay=3)
    expected = postprob.run(ROWS, alternative_model | patterns, out=tmp_path / "alternative", delay=3)
    action_pairs = zip(read_actions(tmp_path / "run"), read_actions(tmp_path / "alternative"), strict=True)
    changed_count = sum(logged_action != alternative_action for logged_action, alternative_action in action_pairs)

    result = postprob.what_if(tmp_path / "run", alternative_model | patterns)
    actual = result.comparison.alternative
    assert (result.reused_posteriors, result.comparison.changed) == (reuses_posteriors, changed_count)
    assert actual.accuracy == expected.accuracy
    assert actual.log_loss == expected.log_loss
    assert actual.mean_loss == expected.mean_loss


def test_loss_table_with_different_actions_scores_only_alternative(tmp_path):
    decisions = postprob.run(ROWS, "bayes", out=tmp_path).decisions.to_pylist()
    losses = [LOSS["decline" if row["p_bad"] > 1 / 6 else "accept"][row["label"]] for row in decisions[1:]]
    # The first input has no decision, so it incurs the maximum loss for its label.
    first_loss = max(loss_by_pattern[ROWS[0]["label"]] for loss_by_pattern in LOSS.values())
    comparison = postprob.what_if(tmp_path, {"decision": {"loss": LOSS}}).comparison
    assert comparison.logged.mean_loss is None
    assert comparison.alternative.mean_loss == pytest.approx((first_loss + sum(losses)) / 300)


def test_unlabelled_inputs_give_bounds_on_cost_difference(tmp_path):
    rows = [{"x": "a", "label": label} for label in ("good", "good", "bad", None, None)]
    postprob.run(rows, {"preset": "richards", "decision": {"loss": LOSS}}, out=tmp_path)
    assert read_actions(tmp_path) == [None, "accept", "accept", "decline", "decline"]
    cost = postprob.what_if(tmp_path, {"decision": {"loss": SYMMETRIC_LOSS}}).comparison.cost
    assert (cost.difference, cost.bounds) == (0, pytest.approx((-2 / 5, 2 / 5)))


@pytest.mark.parametrize(
    "alternative_model", [{"delay": 4}, {"characteristic": [{"kind": "category", "column": "age"}]}]
)
def test_model_that_changes_delay_or_needs_unlogged_column_is_rejected(tmp_path, alternative_model):
    postprob.run(ROWS[:5], "bayes", out=tmp_path)
    with pytest.raises(ModelError, match=r"delay|age"):
        postprob.what_if(tmp_path, alternative_model)
