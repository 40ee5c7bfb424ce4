"""Prior knowledge, and the combiners that weight it."""

import numpy as np
import pytest

from model.streams import build_product_model
from postprob import InputError, Recognizer

RED = {"colour": "red"}
BLUE = {"colour": "blue"}

for_both_combiner_forms = pytest.mark.parametrize("combiner", ["product", "homogeneity"])


def build_colour_table(*known, **table_keys):
    return {"kind": "category", "column": "colour", "known": list(known)} | table_keys


def predict_probability_of_a(model, row, training_events=()):
    """Learn each (row, label) of `training_events`, and return the posterior of the pattern "a" for `row`."""
    with Recognizer(model) as recognizer:
        for training_row, label in training_events:
            recognizer.learn(training_row, label)
        return recognizer.predict(row).posterior["a"]


@for_both_combiner_forms
@pytest.mark.parametrize("priors", [None, {"a": 0.9, "b": 0.1}])
def test_known_probabilities_override_counts(combiner, priors):
    known = {"value": "red", "probabilities": {"a": 0.8, "b": 0.2}}
    model = {
        "characteristic": [build_colour_table(known, partitions=3)],
        "combiner": {"kind": combiner},
        "priors": priors,
    }
    assert predict_probability_of_a(model, RED) == pytest.approx(0.8)
    assert predict_probability_of_a(model, RED, [(RED, "b")] * 500) == pytest.approx(0.8)


def test_values_without_knowledge_are_learned():
    model = {
        "preset": "richards",
        "characteristic": [build_colour_table({"value": "red", "probabilities": {"a": 1, "b": 0}})],
    }
    probability = predict_probability_of_a(model, BLUE, [(BLUE, "a"), (BLUE, "b"), (BLUE, "b"), (BLUE, "b")])
    assert probability == pytest.approx(0.25)


def test_file_characteristic_replaces_preset_characteristic_of_same_name():
    known = {"value": "red", "probabilities": {"a": 0.8, "b": 0.2}}
    model = {"preset": "bayes", "extend": True, "characteristic": [build_colour_table(known)]}
    assert predict_probability_of_a(model, RED, [(RED, "b"), (BLUE, "a")] * 50) == pytest.approx(0.8)


def test_given_gaussian_over_array_predicts_before_any_input():
    given = {"a": {"mean": [0, 0], "variance": 1}, "b": {"mean": [2, 2], "variance": 1}}
    model = build_product_model({"kind": "gaussian", "columns": ["point"], "given": given})
    assert predict_probability_of_a(model, {"point": [0, 0]}) == pytest.approx(1 / (1 + np.exp(-4)))


def test_known_probabilities_are_divided_by_their_stated_priors():
    known = {"value": "red", "probabilities": {"a": 0.8, "b": 0.2}, "under": {"a": 0.5, "b": 0.5}}
    probability = predict_probability_of_a(
        build_product_model(build_colour_table(known), priors={"a": 0.2, "b": 0.8}), RED
    )
    assert probability == pytest.approx(0.5)


def test_estimate_counts_as_weight_events():
    known = {"value": "red", "probabilities": {"a": 0.8, "b": 0.2}, "weight": 10}
    model = {"preset": "richards", "characteristic": [build_colour_table(known)]}
    assert predict_probability_of_a(model, RED) == pytest.approx(0.8)
    assert predict_probability_of_a(model, RED, [(RED, "b")] * 30) == pytest.approx(8 / 40)


def test_estimate_is_smoothed_like_counts_under_product_combiner():
    known = {"value": "red", "probabilities": {"a": 0.8, "b": 0.2}, "weight": 10}
    training_events = [(RED, "b")] * 8 + [(BLUE, "a")] * 8
    probability = predict_probability_of_a(build_product_model(build_colour_table(known)), RED, training_events)
    assert probability == pytest.approx((8 + 2 * 0.5) / (10 + 8 + 2))


@for_both_combiner_forms
@pytest.mark.parametrize(("a_count", "b_count", "expected"), [(100, 0, 0.7), (0, 100, 0.4), (55, 45, 0.55)])
def test_learned_probability_is_clamped_to_known_range(combiner, a_count, b_count, expected):
    known = {"value": "red", "range": {"a": [0.4, 0.7], "b": [0, 1]}}
    model = {"characteristic": [build_colour_table(known)], "combiner": {"kind": combiner}}
    training_events = [(RED, "a")] * a_count + [(RED, "b")] * b_count
    assert predict_probability_of_a(model, RED, training_events) == pytest.approx(expected, abs=1e-4)


def test_declared_priors_replace_only_the_leading_prior():
    model = build_product_model(build_colour_table(), priors={"a": 0.9, "b": 0.1})
    assert predict_probability_of_a(model, RED, [(RED, "a")] * 10 + [(RED, "b")] * 990) == pytest.approx(0.9, abs=0.01)


def test_knowledge_applies_to_bins_missing_values_and_joints():
    probabilities = {"probabilities": {"a": 0.3, "b": 0.7}}
    size = {"kind": "number", "column": "size", "edges": [10, 20]}
    for value, cell in [(15, 10), ("", None)]:
        model = build_product_model(size | {"known": [{"value": value} | probabilities]})
        assert predict_probability_of_a(model, {"size": cell}) == pytest.approx(0.3)
    joint = {"kind": "joint", "of": ["colour", "legs"], "known": [{"value": ["red", 0]} | probabilities]}
    assert predict_probability_of_a(build_product_model(joint), RED | {"legs": 0}) == pytest.approx(0.3)


def test_knowledge_applies_to_earlier_labels():
    last_label = {"kind": "earlier", "known": [{"value": "b", "probabilities": {"a": 0.9, "b": 0.1}}]}
    assert predict_probability_of_a(build_product_model(last_label), {}, [({}, "b")] * 5) == pytest.approx(0.9)


@pytest.mark.parametrize("combiner", ["product", "learned"])
def test_no_decision_when_every_pattern_is_ruled_out(combiner):
    shape = {"kind": "category", "column": "shape", "known": [{"value": "round", "probabilities": {"a": 0, "b": 1}}]}
    tables = [build_colour_table({"value": "red", "probabilities": {"a": 1, "b": 0}}), shape]
    with Recognizer({"characteristic": tables, "combiner": {"kind": combiner}}) as recognizer:
        assert recognizer.decide(RED | {"shape": "flat"}).posterior == {"a": 1, "b": 0}
        decision = recognizer.decide(RED | {"shape": "round"})
        assert (decision.action, decision.posterior, decision.risk) == (None, {}, {})


@pytest.mark.parametrize("combiner", ["product", "learned"])
def test_zero_prior_rules_out_pattern(combiner):
    tables = [build_colour_table({"value": "red", "probabilities": {"a": 0.5, "b": 0.5}})]
    model = {"characteristic": tables, "combiner": {"kind": combiner}, "priors": {"a": 1, "b": 0}}
    assert predict_probability_of_a(model, RED, [(RED, "a"), (RED, "b")] * 3) == 1


def test_label_missing_from_pattern_tables_is_rejected():
    with pytest.raises(InputError, match='"c" is not among the patterns'):
        predict_probability_of_a(
            build_product_model(build_colour_table(), priors={"a": 0.5, "b": 0.5}), RED, [(RED, "c")]
        )


def test_given_gaussian_combines_with_counts_and_is_not_updated():
    covariance = [[2, 1], [1, 2]]
    given = {"a": {"mean": [0, 0], "variance": covariance}, "b": {"mean": [1, 2], "variance": covariance}}
    model = build_product_model({"kind": "gaussian", "columns": ["x", "y"], "given": given}, build_colour_table())
    training_events = [({"x": 9, "y": 9} | RED, "a"), ({"x": 0, "y": 0} | BLUE, "b")] * 2
    # The Gaussian's log likelihood ratio is 1 - y, and the smoothed counts of red are (2 + 1) to (0 + 1).
    odds = np.exp(1 - 0.5) * 3
    probability = predict_probability_of_a(model, {"x": 5, "y": 0.5} | RED, training_events)
    assert probability == pytest.approx(odds / (1 + odds))


@pytest.mark.parametrize(
    ("kind", "weights", "a_score", "b_score"),
    [
        ("sum", {}, 0.8 + 0.4, 0.2 + 0.6),
        ("sum", {"colour": 3}, 3 * 0.8 + 0.4, 3 * 0.2 + 0.6),
        ("sum", {"colour": {"a": 1, "b": 5}}, 0.8 + 0.4, 5 * 0.2 + 0.6),
        ("product", {"colour": 2, "shape": 0.5}, 0.8**2 * 0.4**0.5, 0.2**2 * 0.6**0.5),
        ("product", {"shape": 0}, 0.8, 0.2),
        ("product", {"colour": {"a": 1, "b": 2}}, 1.6 * 0.4, 0.4**2 * 0.6),
    ],
)
def test_fixed_weights_apply_to_all_patterns_or_per_pattern(kind, weights, a_score, b_score):
    shape = {"kind": "category", "column": "shape", "known": [{"value": 1, "probabilities": {"a": 0.4, "b": 0.6}}]}
    tables = [build_colour_table({"value": "red", "probabilities": {"a": 0.8, "b": 0.2}}), shape]
    model = {"characteristic": tables, "combiner": {"kind": kind, "weights": weights}}
    assert predict_probability_of_a(model, RED | {"shape": 1}) == pytest.approx(a_score / (a_score + b_score))


def test_learned_combiner_discounts_duplicate_characteristics():
    rng = np.random.default_rng(0)
    pattern_indices = rng.integers(2, size=3000)
    rows = [{"colour": value} for value in (pattern_indices ^ (rng.random(3000) < 0.25)).tolist()]
    training_events = list(zip(rows, np.array(["a", "b"])[pattern_indices], strict=True))
    copies = [build_colour_table(name=index) for index in range(5)]
    assert predict_probability_of_a(build_product_model(*copies), {"colour": 0}, training_events) > 0.99
    probability = predict_probability_of_a({"characteristic": copies}, {"colour": 0}, training_events)
    assert probability == pytest.approx(0.75, abs=0.07)
