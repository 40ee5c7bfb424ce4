"""`measure`: overall and windowed metrics, checked against scikit-learn and worked examples."""

import json
from dataclasses import replace

import numpy as np
import pytest
from sklearn import metrics as sklearn_metrics
from sklearn.calibration import calibration_curve

from metrics.synthetic import (
    LOAN_LOSSES,
    UNIFORM_POSTERIOR,
    build_outcomes,
    generate_outcomes,
    generate_pattern_names,
    split_outcomes,
)
from postprob.metrics import Tally, measure
from postprob.schema.errors import InputError

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


def assert_agrees_with_scikit_learn(scores, outcomes):
    has_label = outcomes.label >= 0
    label = outcomes.label[has_label]
    prediction = outcomes.action[has_label]
    posterior = outcomes.posterior[has_label]
    macro_averages = sklearn_metrics.precision_recall_fscore_support(
        label, prediction, average="macro", zero_division=0
    )
    auc_by_pattern = [sklearn_metrics.roc_auc_score(label == index, posterior[:, index]) for index in np.unique(label)]
    assert (scores.events, scores.labelled) == (len(has_label), len(label))
    assert scores.accuracy == pytest.approx(sklearn_metrics.accuracy_score(label, prediction))
    assert scores.balanced_accuracy == pytest.approx(sklearn_metrics.balanced_accuracy_score(label, prediction))
    assert (scores.precision, scores.recall, scores.f1) == pytest.approx(macro_averages[:3])
    assert scores.kappa == pytest.approx(sklearn_metrics.cohen_kappa_score(label, prediction))
    assert scores.log_loss == pytest.approx(
        sklearn_metrics.log_loss(label, posterior, labels=range(posterior.shape[1]))
    )
    assert scores.auc == pytest.approx(np.mean(auc_by_pattern), abs=scores.auc_error + 1e-12)


@pytest.mark.parametrize("pattern_count", [2, 3, 26])
def test_metrics_agree_with_scikit_learn(pattern_count):
    patterns = generate_pattern_names(pattern_count)
    outcomes = generate_outcomes(40_000, patterns, labelled_fraction=0.8)
    scores = measure(split_outcomes(outcomes, 1, 700)).overall
    assert_agrees_with_scikit_learn(scores, outcomes)
    assert scores.auc_error < 5e-5

    has_label = outcomes.label >= 0
    label = outcomes.label[has_label]
    prediction = outcomes.action[has_label]
    confusion_matrix = [[scores.confusion[row].get(column, 0) for column in patterns] for row in patterns]
    assert confusion_matrix == sklearn_metrics.confusion_matrix(label, prediction).tolist()
    pattern_metrics = [
        (pattern.precision, pattern.recall, pattern.f1, pattern.labelled) for pattern in scores.patterns.values()
    ]
    expected_pattern_metrics = np.array(sklearn_metrics.precision_recall_fscore_support(label, prediction))
    assert np.transpose(pattern_metrics) == pytest.approx(expected_pattern_metrics)
    confidence = outcomes.posterior[has_label].max(axis=1)
    expected_accuracies, expected_confidences = calibration_curve(label == prediction, confidence, n_bins=10)
    assert [calibration_bin.accuracy for calibration_bin in scores.calibration] == pytest.approx(expected_accuracies)
    assert [calibration_bin.confidence for calibration_bin in scores.calibration] == pytest.approx(expected_confidences)


def test_auc_is_accurate_for_overconfident_posteriors():
    outcomes = generate_outcomes(5000)
    overconfident_posterior = outcomes.posterior**8
    overconfident_posterior /= overconfident_posterior.sum(axis=1, keepdims=True)
    expected_auc = sklearn_metrics.roc_auc_score(outcomes.label, outcomes.posterior[:, 1])
    scores = measure([replace(outcomes, posterior=overconfident_posterior)]).overall
    assert scores.auc == pytest.approx(expected_auc, abs=1e-4)


def test_new_pattern_has_probability_zero_in_earlier_batches():
    early = generate_outcomes(900, generate_pattern_names(2))
    late = replace(generate_outcomes(2000, generate_pattern_names(9), seed=1), first=900)
    concatenated = replace(
        late,
        label=np.concatenate([early.label, late.label]),
        action=np.concatenate([early.action, late.action]),
        posterior=np.vstack([np.pad(early.posterior, [(0, 0), (0, 7)]), late.posterior]),
    )
    actual = measure([early, late])
    expected = measure([replace(concatenated, first=0)])
    assert_agrees_with_scikit_learn(actual.overall, concatenated)
    assert actual.overall.confusion == expected.overall.confusion
    assert [window.scores.auc for window in actual.windows] == pytest.approx(
        [window.scores.auc for window in expected.windows], abs=0.01
    )


def test_metrics_match_worked_example():
    rows = [
        ("good", None, None),
        ("good", "good", [0.9, 0.1]),
        (None, "good", [0.9, 0.1]),
        ("good", "unsure", [0.55, 0.45]),
        ("bad", "good", [0.75, 0.25]),
        ("bad", "bad", [0.15, 0.85]),
    ]
    outcomes = build_outcomes(rows, actions=("good", "bad", "unsure"), reject="unsure")
    metrics = measure(split_outcomes(outcomes, 3))
    scores = metrics.overall
    assert (scores.accuracy, scores.majority_accuracy) == (2 / 5, 3 / 5)
    assert (scores.reject_rate, scores.undecided_rate) == (1 / 6, 1 / 6)
    assert scores.kappa_temporal == pytest.approx((2 - 3) / (5 - 3))
    assert (scores.auc, scores.auc_error) == (3 / 4, 0)
    assert scores.calibration_error == pytest.approx((0.45 + 0.75 + 0.25) / 4)
    assert scores.confusion == {"good": {"good": 1}, "bad": {"good": 1, "bad": 1}}
    assert [action.labelled_share for action in scores.actions.values()] == [2 / 3, 1, 1]
    curve = [(point.reject_rate, point.error) for point in metrics.reject_curve]
    assert curve == [(0, 1 / 4), (1 / 4, 1 / 3), (2 / 4, 0), (3 / 4, 0)]
    assert [point.threshold for point in metrics.reject_curve] == pytest.approx([0.55, 0.75, 0.85, 0.9], abs=1e-3)


def test_constant_loss_covers_only_loss_tables_that_include_the_action():
    before = build_outcomes(
        [("bad", "accept", UNIFORM_POSTERIOR), ("good", "review", UNIFORM_POSTERIOR)], loss=LOAN_LOSSES
    )
    after = build_outcomes(
        [("good", "decline", UNIFORM_POSTERIOR)], loss={"decline": [2, 0], "accept": [0, 9]}, first=2
    )
    scores = measure([before, after]).overall
    assert scores.mean_loss == pytest.approx(7.3 / 3)
    assert {name: (action.constant_loss, action.rule_loss) for name, action in scores.actions.items()} == {
        "accept": pytest.approx((5 / 3, 7.3 / 3)),
        "decline": pytest.approx((3 / 3, 7.3 / 3)),
        "review": pytest.approx((0.3, 5.3 / 2)),
    }


def test_tally_agrees_with_measure():
    outcomes = generate_outcomes(3000, labelled_fraction=0.5, loss=LOAN_LOSSES)
    tally = Tally()
    tally.add(outcomes)
    scores = measure([outcomes]).overall
    assert (scores.accuracy, scores.log_loss, scores.mean_loss) == pytest.approx(
        (tally.accuracy, tally.log_loss, tally.mean_loss)
    )


@pytest.mark.parametrize(("requested_size", "expected_size", "expected_count"), [(None, 100, 51), (1500, 1500, 4)])
def test_each_window_scores_only_its_own_inputs(requested_size, expected_size, expected_count):
    outcomes = replace(generate_outcomes(5050, generate_pattern_names(3), labelled_fraction=0.9), first=7)
    metrics = measure(split_outcomes(outcomes, 30, 1234, 1600, 3300), window=requested_size)
    assert metrics.window == expected_size
    assert [window.first for window in metrics.windows] == [
        7 + expected_size * index for index in range(expected_count)
    ]
    window_outcomes = split_outcomes(outcomes, *range(expected_size, 5050, expected_size))
    for index in (0, 2, -1):
        assert_agrees_with_scikit_learn(metrics.windows[index].scores, window_outcomes[index])


def test_window_size_zero_raises_input_error():
    with pytest.raises(InputError, match="window"):
        measure([], window=0)


def test_windows_omit_per_pattern_scores_when_there_are_many_patterns():
    metrics = measure([generate_outcomes(300, generate_pattern_names(1000))])
    assert len(metrics.overall.patterns) == 1000
    assert metrics.overall.auc_error < 2e-3
    scores = metrics.windows[0].scores
    assert (scores.patterns, scores.actions, scores.confusion) == (None, None, None)


@pytest.mark.parametrize(
    "batches",
    [
        [],
        [build_outcomes([])],
        [build_outcomes([(None, None, None)], patterns=())],
        [build_outcomes([("good", None, None)], patterns=("good",))],
        [build_outcomes([("good", "good", [1.0])] * 3, patterns=("good",))],
        [generate_outcomes(100, labelled_fraction=0, loss=LOAN_LOSSES)],
    ],
)
def test_undefined_metrics_are_null_in_json(batches):
    overall = json.loads(json.dumps(measure(batches).as_dict(), allow_nan=False))["overall"]
    assert overall["auc"] is None
    assert overall["mean_loss"] is None
