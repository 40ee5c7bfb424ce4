"""Closed-form results from Richards' paper and Bayesian decision theory, and agreement with scikit-learn."""

from itertools import product
from math import log
from statistics import NormalDist

import numpy as np
import pyarrow as pa
import pytest
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis, QuadraticDiscriminantAnalysis
from sklearn.naive_bayes import CategoricalNB, GaussianNB

from model.streams import (
    build_product_model,
    compute_accuracy,
    compute_second_half_accuracy,
    generate_mixed_events,
    get_posterior_matrix,
    run_model,
)
from postprob import Recognizer

normal_cdf = NormalDist().cdf


def build_gaussian_with_parameters(mean_and_variance_by_pattern):
    """Build a Gaussian over the column "x" from the (mean, variance) of each pattern."""
    parameters = {
        name: {"mean": mean, "variance": variance} for name, (mean, variance) in mean_and_variance_by_pattern.items()
    }
    return {"kind": "gaussian", "columns": ["x"], "given": parameters}


def test_richards_example_weights_characteristics_by_value_count():
    """Pattern i scores f_i = M * sum_j V_j * a_ji.

    V_j is the number of values of characteristic j, a_ji is P(pattern i | its value), and M is a constant, here 1 / 36.
    """
    p_x1_by_column = {"c1": [0.9, 0.2], "c2": [0.6, 0.5], "c3": [0.1, 0.45, 0.8]}  # P(X1) at each value.
    tables = [
        {
            "kind": "category",
            "column": column,
            "values": len(probabilities),
            "known": [
                {"value": value, "probabilities": {"X1": p, "X2": 1 - p}} for value, p in enumerate(probabilities)
            ],
        }
        for column, probabilities in p_x1_by_column.items()
    ]
    with Recognizer({"preset": "richards", "characteristic": tables}) as recognizer:
        for values in product(range(2), range(2), range(3)):
            row = dict(zip(p_x1_by_column, values, strict=True))
            a1, a2, a3 = (p_x1_by_column[column][value] for column, value in row.items())
            f1 = (2 * a1 + 2 * a2 + 3 * a3) / 36
            f2 = (2 * (1 - a1) + 2 * (1 - a2) + 3 * (1 - a3)) / 36
            decision = recognizer.predict(row)
            assert decision.posterior["X1"] == pytest.approx(f1 / (f1 + f2), abs=1e-6)
            assert decision.action == ("X1" if f1 > f2 else "X2")


def test_plus_minus_one_value_table_equals_percent_correct():
    value = {action: {pattern: 1 if action == pattern else -1 for pattern in "abc"} for action in "abc"}
    table = generate_mixed_events(0, 1000).select(["colour", "length", "label"])
    model = {"preset": "bayes", "priors": {"a": 0.4, "b": 0.35, "c": 0.25}}
    default_summary = run_model(table, model)
    value_summary = run_model(table, model | {"decision": {"value": value}})
    assert value_summary.decisions["decision"] == default_summary.decisions["decision"]
    assert -value_summary.mean_loss == pytest.approx(2 * default_summary.accuracy - 1)


def test_decision_region_of_two_normals_lies_between_quadratic_roots():
    model = build_product_model(
        build_gaussian_with_parameters({"w1": (2, 0.5), "w2": (1.5, 0.2)}), priors={"w1": 2 / 3, "w2": 1 / 3}
    )
    x = np.arange(-2000, 5000) / 1000 + 0.0005
    with Recognizer(model) as recognizer:
        actions = np.array(recognizer.predict(pa.table({"x": x}))["decision"].to_pylist())
    w2_region = x[actions == "w2"]
    assert (w2_region.min(), w2_region.max()) == pytest.approx((0.819, 1.515), abs=0.001)
    assert np.diff(w2_region).max() < 0.0011


def test_independent_binary_features_give_linear_log_odds():
    """The log odds are w . x + w0, where p[k] = P(x_k = 1 | w1) and q[k] = P(x_k = 1 | w2)."""
    p = np.array([0.8, 0.3, 0.6])
    q = np.array([0.5, 0.6, 0.1])
    tables = [
        {
            "kind": "category",
            "column": f"x{k}",
            "known": [
                {"value": 1, "likelihoods": {"w1": p[k], "w2": q[k]}},
                {"value": 0, "likelihoods": {"w1": 1 - p[k], "w2": 1 - q[k]}},
            ],
        }
        for k in range(3)
    ]
    w = np.log(p * (1 - q) / (q * (1 - p)))
    w0 = np.log((1 - p) / (1 - q)).sum() + log(0.3 / 0.7)
    with Recognizer(build_product_model(*tables, priors={"w1": 0.3, "w2": 0.7})) as recognizer:
        for x in product(range(2), repeat=3):
            posterior = recognizer.predict({f"x{k}": bit for k, bit in enumerate(x)}).posterior
            assert log(posterior["w1"] / posterior["w2"]) == pytest.approx(w @ x + w0, abs=1e-5)


@pytest.mark.parametrize("delay", [0, 50])
def test_minimax_equalizes_the_risks_of_two_patterns(delay):
    """The means are 0 and 2, and a miss costs 3.

    1 - normal_cdf(x) = 3 normal_cdf(x - 2) at the boundary x = 0.637, where both risks are 0.262.
    """
    rng = np.random.default_rng(0)
    is_signal = rng.random(60_000) < 0.2
    loss = {"noise": {"noise": 0, "signal": 3}, "signal": {"noise": 1, "signal": 0}}
    model = build_product_model(
        {"kind": "gaussian", "columns": ["x"]}, decision={"loss": loss, "minimax": True}, delay=delay
    )
    events = {"x": rng.normal(2 * is_signal), "label": np.where(is_signal, "signal", "noise")}
    is_detected = np.array(run_model(events, model).decisions["decision"].to_pylist()) == "signal"
    is_detected = is_detected[10_000:]
    is_signal = is_signal[10_000:]
    false_alarm_rate = is_detected[~is_signal].mean()
    miss_rate = (~is_detected[is_signal]).mean()
    assert (false_alarm_rate, 3 * miss_rate) == pytest.approx((0.262, 0.262), abs=0.02)


def test_minimax_equalizes_the_error_rates_of_three_patterns():
    rng = np.random.default_rng(0)
    labels = rng.choice(3, 40_000, p=[0.7, 0.1, 0.2])
    model = build_product_model({"kind": "gaussian", "columns": ["x"]}, patterns=[0, 1, 2], decision={"minimax": True})
    decisions = run_model({"x": rng.normal(2 * labels), "label": labels}, model).decisions[10_000:]
    error_rates = [1 - compute_accuracy(decisions.filter(labels[10_000:] == i)) for i in range(3)]
    # With boundaries at a distance h from the middle mean, 2 normal_cdf(-h) = normal_cdf(h - 2) at h = 1.227.
    assert error_rates == pytest.approx([0.220] * 3, abs=0.025)


@pytest.mark.parametrize("covariance", ["spherical", "diagonal", "shared", "per-pattern"])
def test_error_rate_converges_to_bayes_error(covariance):
    rng = np.random.default_rng(1)
    labels = rng.integers(2, size=100_000)
    events = {"x": rng.normal(1.2 * labels), "y": rng.normal(1.6 * labels), "label": labels}
    decisions = run_model(
        events, build_product_model({"kind": "gaussian", "columns": ["x", "y"], "covariance": covariance})
    ).decisions
    assert 1 - compute_second_half_accuracy(decisions) == pytest.approx(
        normal_cdf(-1), abs=0.005
    )  # The means are 2 apart.


def compute_posterior_difference(estimator, model, x, labels):
    """Return the mean absolute difference of the posteriors on the last 1,000 events, after training on the others."""
    table = pa.table({f"x{k}": column for k, column in enumerate(x.T)})
    with Recognizer(model) as recognizer:
        recognizer.run(table.append_column("label", pa.array(labels))[:-1000])
        actual_posteriors = get_posterior_matrix(recognizer.predict(table[-1000:]))
    return np.abs(actual_posteriors - estimator.fit(x[:-1000], labels[:-1000]).predict_proba(x[-1000:])).mean()


@pytest.mark.parametrize(
    ("covariance", "estimator_class"),
    [("diagonal", GaussianNB), ("shared", LinearDiscriminantAnalysis), ("per-pattern", QuadraticDiscriminantAnalysis)],
)
def test_gaussians_match_scikit_learn(covariance, estimator_class):
    rng = np.random.default_rng(2)
    labels = rng.choice(3, 6000, p=[0.5, 0.3, 0.2])
    mixing_matrices = np.eye(4) * rng.uniform(0.5, 2, (3, 1, 4))
    if covariance != "diagonal":
        mixing_matrices += rng.normal(0, 0.5, (3, 4, 4))
    matrix_indices = np.zeros_like(labels) if covariance == "shared" else labels
    noise = np.einsum("nab,nb->na", mixing_matrices[matrix_indices], rng.normal(size=(6000, 4)))
    model = build_product_model({"kind": "gaussian", "columns": ["x0", "x1", "x2", "x3"], "covariance": covariance})
    difference = compute_posterior_difference(
        estimator_class(), model, rng.normal(0, 0.7, (3, 4))[labels] + noise, labels
    )
    assert difference < 0.01


def test_product_combiner_matches_scikit_learn_categorical_naive_bayes():
    rng = np.random.default_rng(3)
    labels = rng.choice(3, 6000, p=[0.5, 0.3, 0.2])
    cumulative_probabilities = rng.dirichlet([3] * 5, (3, 6)).cumsum(axis=2)
    x = (rng.random((6000, 6, 1)) > cumulative_probabilities[labels]).sum(axis=2)
    model = build_product_model(*({"kind": "category", "column": f"x{k}"} for k in range(6)))
    assert compute_posterior_difference(CategoricalNB(), model, x, labels) < 0.01
