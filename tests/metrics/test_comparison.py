"""`compare`: changed decisions, the choice of loss basis, and the cost difference."""

import json
from dataclasses import replace

import numpy as np
import pytest

from metrics.synthetic import LOAN_LOSSES, UNIFORM_POSTERIOR, build_outcomes, generate_outcomes, split_outcomes
from postprob.metrics import compare

LABELS = ["good", "bad", "bad", None]


def build_side(actions, **options):
    """Build one side of a comparison, which takes `actions` on four inputs with `LABELS`."""
    rows = [(label, action, UNIFORM_POSTERIOR) for label, action in zip(LABELS, actions, strict=True)]
    return build_outcomes(rows, **options)


def test_reordering_patterns_and_actions_changes_nothing():
    logged = generate_outcomes(500, labelled_fraction=0.6, loss=LOAN_LOSSES)
    reordered = replace(
        logged,
        patterns=logged.patterns[::-1],
        actions=logged.actions[::-1],
        label=np.where(logged.label >= 0, 1 - logged.label, -1),
        action=2 - logged.action,
        posterior=logged.posterior[:, ::-1],
        loss=logged.loss[::-1, ::-1],
    )
    comparison = compare(zip(split_outcomes(logged, 99), split_outcomes(reordered, 99), strict=True))
    assert (comparison.changed, comparison.logged) == (0, comparison.alternative)
    assert (comparison.cost.difference, comparison.cost.interval, comparison.cost.bounds) == (0, (0, 0), (0, 0))


def test_changes_are_counted_by_action_name():
    logged = build_side(["good", "good", None, "good"], first=10)
    alternative = build_side(["good", "bad", "bad", "bad"], patterns=("bad", "good"), first=10)
    comparison = compare([(logged, alternative)])
    assert (comparison.events, comparison.labelled, comparison.changed) == (4, 3, 3)
    assert comparison.first_changed == [11, 12, 13]
    assert comparison.as_dict()["changes"] == [
        {"logged": "good", "alternative": "bad", "count": 2},
        {"logged": None, "alternative": "bad", "count": 1},
    ]
    assert (comparison.logged.accuracy, comparison.alternative.accuracy) == (1 / 3, 1)
    assert (comparison.cost.basis, comparison.cost.difference) == ("zero-one", -2 / 3)
    assert comparison.cost.bounds == (-3 / 4, -1 / 4)


STRICT_LOSSES = {"decline": [1, 0], "accept": [0, 10]}
LOGGED_OUTCOMES = build_side(["accept", "accept", None, "accept"], loss=LOAN_LOSSES)


@pytest.mark.parametrize(
    ("loss", "last_action", "basis", "logged_loss_sum", "alternative_loss_sum", "unlabelled_bounds"),
    [
        (STRICT_LOSSES | {"review": [2, 2]}, "review", "alternative", 20, 1, (-8, 2)),
        (STRICT_LOSSES, "decline", "logged", 10, 1, (-5, 1)),
        ({"decline": [3, 0], "refer": [1, 1]}, "refer", "own", 10, 3, (-4, 1)),
    ],
)
def test_cost_uses_first_applicable_loss_basis(
    loss, last_action, basis, logged_loss_sum, alternative_loss_sum, unlabelled_bounds
):
    cost = compare([(LOGGED_OUTCOMES, build_side(["decline"] * 3 + [last_action], loss=loss))]).cost
    difference_sum = alternative_loss_sum - logged_loss_sum
    assert cost.basis == basis
    assert (cost.logged, cost.alternative) == pytest.approx((logged_loss_sum / 3, alternative_loss_sum / 3))
    assert cost.difference == pytest.approx(difference_sum / 3)
    assert cost.bounds == pytest.approx([(difference_sum + bound) / 4 for bound in unlabelled_bounds])


def test_cost_falls_back_to_zero_one_when_only_loss_table_lacks_an_action():
    cost = compare([(LOGGED_OUTCOMES, build_side(["good", "bad", "good", "good"]))]).cost
    assert (cost.basis, cost.logged, cost.alternative) == ("zero-one", 2 / 3, 1 / 3)


def test_basis_is_mixed_when_it_changes_between_batches():
    without_loss_table = build_side(["good"] * 4, first=4)
    cost = compare([(LOGGED_OUTCOMES, LOGGED_OUTCOMES), (without_loss_table, without_loss_table)]).cost
    assert (cost.basis, cost.bases) == ("mixed", {"alternative": 4, "zero-one": 4})


def test_first_changed_lists_at_most_ten_inputs():
    logged = generate_outcomes(100)
    flipped = replace(logged, action=1 - logged.action)
    comparison = compare(zip(split_outcomes(logged, 4), split_outcomes(flipped, 4), strict=True))
    assert comparison.first_changed == list(range(10))


def test_batches_of_different_inputs_raise_value_error():
    with pytest.raises(ValueError, match="same inputs"):
        compare([(generate_outcomes(3), generate_outcomes(4))])


@pytest.mark.parametrize("batches", [[], [build_outcomes([(None, None, None)], patterns=())]])
def test_undefined_cost_is_null_in_json(batches):
    comparison = compare(zip(batches, batches, strict=True))
    assert json.loads(json.dumps(comparison.as_dict(), allow_nan=False))["cost"]["difference"] is None
