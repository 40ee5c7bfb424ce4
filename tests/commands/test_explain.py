"""`explain`: the contribution of each characteristic to a logged decision."""

import math

import pytest

import postprob
from log.loans import LOSS, generate_loans, select_input_values
from postprob import Recognizer
from postprob.model.value_descriptions import Condition

PURPOSE = {"kind": "category", "column": "purpose"}
AMOUNT = {"kind": "number", "column": "amount"}
GAUSSIAN = {"kind": "gaussian", "columns": ["amount"]}
MODEL_BY_COMBINER = {
    "product": "bayes",
    "homogeneity": "richards",
    "learned": "auto",
    "sum": {"characteristic": [PURPOSE, AMOUNT, GAUSSIAN], "combiner": {"kind": "sum", "weights": {"purpose": 3}}},
    "weighted product": {
        "characteristic": [PURPOSE, AMOUNT, GAUSSIAN],
        "priors": {"good": 0.9, "bad": 0.1},
        "combiner": {"kind": "product", "weights": {"purpose": {"good": 2, "bad": 0.5}}},
    },
}


@pytest.mark.parametrize("combiner", MODEL_BY_COMBINER)
def test_shares_sum_to_logged_posterior(tmp_path, combiner):
    rows = [*generate_loans(150), {"amount": None, "purpose": "unseen", "label": "good"}]
    summary = postprob.run(rows, MODEL_BY_COMBINER[combiner], out=tmp_path, delay=2, snapshot_every=120)
    decisions = summary.decisions.to_pylist()
    for t in (0, 3, 40, 149, 150):
        explanation = postprob.explain(tmp_path, t)
        assert explanation.decision == decisions[t]["decision"]
        assert (explanation.input, explanation.label) == (select_input_values(rows[t]), rows[t]["label"])
        for pattern, probability in explanation.posterior.items():
            shares = [characteristic.share[pattern] for characteristic in explanation.characteristics]
            total = explanation.base[pattern] + sum(shares)
            assert probability == decisions[t][f"p_{pattern}"]
            assert (math.exp(total) if explanation.scale == "log" else total) == pytest.approx(probability, rel=1e-4)


def test_counts_weights_and_risks_reflect_state_at_decision_time(tmp_path):
    training_rows = [("red", "s", "good")] * 3 + [("red", "m", "bad"), ("blue", "l", "bad")]
    with Recognizer({"preset": "richards", "decision": {"loss": LOSS}}, log=tmp_path) as recognizer:
        for colour, size, label in training_rows:
            recognizer.learn({"colour": colour, "size": size}, label)
        decision = recognizer.decide({"colour": "red", "size": "m"}, id="A17")
        recognizer.label("A17", "bad")
        recognizer.learn({"colour": "red", "size": "xl"}, "bad")
    explanation = postprob.explain(tmp_path, id="A17")
    assert [(entry.value, entry.counts, entry.weight, entry.share) for entry in explanation.characteristics] == [
        ("size = m", {"good": 0, "bad": 1}, 3, pytest.approx({"good": 0, "bad": 0.6})),
        ("colour = red", {"good": 3, "bad": 1}, 2, pytest.approx({"good": 0.3, "bad": 0.1})),
    ]
    assert explanation.risk == pytest.approx({"accept": 3.5, "decline": 0.3})
    assert (explanation.t, explanation.decision, explanation.label) == (5, "decline", "bad")
    assert explanation.receipt == decision.receipt


def test_pattern_with_zero_known_probability_has_no_share(tmp_path):
    known = [{"value": "car", "probabilities": {"good": 0, "bad": 1}}]
    postprob.run(
        [*generate_loans(9), {"purpose": "car"}], {"characteristic": [PURPOSE | {"known": known}]}, out=tmp_path
    )
    [characteristic] = postprob.explain(tmp_path, 9).characteristics
    assert (characteristic.given, characteristic.share["good"]) == (True, None)


def test_tree_leaf_description_names_each_feature_once_with_range_containing_its_value(tmp_path):
    rows = [*generate_loans(599), {"amount": 5000, "purpose": "home"}]
    features = [PURPOSE | {"count": False}, AMOUNT | {"count": False}]
    postprob.run(rows, {"characteristic": [*features, {"kind": "trees", "copies": 8}]}, out=tmp_path)
    descriptions = [characteristic.value for characteristic in postprob.explain(tmp_path, 599).characteristics]
    assert all(description.count("amount") <= 1 and description.count("purpose") <= 1 for description in descriptions)
    conditions = [condition for description in descriptions for condition in description.split(" and ")]
    ranges = [condition.split(" < amount ≤ ") for condition in conditions if " < amount ≤ " in condition]
    assert ranges
    for lower_bound, upper_bound in ranges:
        assert float(lower_bound) < rows[599]["amount"] <= float(upper_bound)


def test_thresholds_on_one_feature_merge_into_tightest_range():
    condition = Condition()
    for threshold, is_above in [(9, False), (1, True), (5, False), (2.5, True), (7, False)]:
        condition.add_bound(threshold, is_above)
    assert condition.describe_subject("x") == "2.5 < x ≤ 5"
