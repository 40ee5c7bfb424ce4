"""Edge cases of online classification: unseen values, late patterns, missing data and degenerate numbers."""

from math import inf, nan

import numpy as np
import pyarrow as pa
import pytest
from pyarrow import parquet

import postprob
from model.streams import (
    build_product_model,
    compute_accuracy,
    compute_second_half_accuracy,
    get_posterior_matrix,
    list_actions_and_posteriors,
    run_model,
)
from postprob import Recognizer

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")
for_each_preset = pytest.mark.parametrize("preset", ["auto", "bayes", "richards"])
for_each_covariance = pytest.mark.parametrize("covariance", ["spherical", "diagonal", "shared", "per-pattern"])


def generate_noisy_events(row_count, seed=0):
    """Generate two informative columns. The Bayes error is about 0.12."""
    rng = np.random.default_rng(seed)
    pattern_indices = rng.integers(2, size=row_count)
    colours = np.array(["red", "blue"])[pattern_indices ^ (rng.random(row_count) < 0.25)]
    return {"colour": colours, "size": rng.normal(2 * pattern_indices), "label": np.array(["A", "B"])[pattern_indices]}


def assert_posteriors_sum_to_one(decisions):
    assert get_posterior_matrix(decisions)[1:].sum(axis=1) == pytest.approx(1)


@for_each_preset
@pytest.mark.parametrize("blue_index", [0, 50, 99])
def test_unseen_value_returns_pattern_frequencies(preset, blue_index):
    with Recognizer(preset) as recognizer:
        for t in range(100):
            if t == blue_index:
                recognizer.learn({"colour": "blue"}, "B")
            else:
                recognizer.learn({"colour": "red"}, "A")
        assert recognizer.predict({"colour": "green"}).posterior["A"] == pytest.approx(0.99, abs=0.011)


@for_each_preset
def test_pattern_first_seen_at_input_5000_is_learned(preset):
    pattern_indices = np.random.default_rng(0).integers(np.where(np.arange(6000) < 5000, 2, 3))
    pattern_indices[5000] = 2
    events = {
        "colour": np.array(["red", "blue", "green"])[pattern_indices],
        "label": np.array(["A", "B", "C"])[pattern_indices],
    }
    decisions = run_model(events, preset).decisions
    assert not get_posterior_matrix(decisions, "C")[:5001].any()
    assert compute_accuracy(decisions[5001:].filter(pattern_indices[5001:] < 2)) == 1
    assert compute_accuracy(decisions[5100:]) == 1
    assert_posteriors_sum_to_one(decisions)


@for_each_preset
def test_declared_but_unseen_pattern_gives_finite_results(preset):
    summary = run_model(generate_noisy_events(500), {"preset": preset, "patterns": ["A", "never", "B"]})
    assert_posteriors_sum_to_one(summary.decisions)
    assert get_posterior_matrix(summary.decisions, ["never"])[-100:].max() < 0.05
    assert np.isfinite(summary.log_loss)


@for_each_preset
def test_first_input_has_no_decision_and_counts_as_error(preset):
    summary = run_model({"colour": ["red", "red"], "label": ["A", "A"]}, preset)
    assert list_actions_and_posteriors(summary.decisions) == [(None, {}), ("A", {"A": 1})]
    assert summary.accuracy == 0.5


@pytest.mark.parametrize("missing_label", [None, nan, ""])
def test_unlabelled_input_is_decided_but_not_learned_or_scored(missing_label):
    summary = postprob.run(
        [{"colour": "red", "label": label} for label in ("A", missing_label, missing_label, "A")], "bayes"
    )
    assert summary.decisions["decision"].to_pylist() == [None, "A", "A", "A"]
    assert (summary.patterns, summary.labelled, summary.accuracy) == (["A"], 2, 0.5)


@pytest.mark.parametrize("kind", ["number", "category"])
def test_null_and_all_nans_share_one_code(kind):
    nans = np.array([0x7FF8 << 48, 0xFFF8 << 48, (0x7FF8 << 48) + 5], np.uint64).view(float).tolist()
    labels = ["B", "A", "A", "A", "A", "B"]
    model = {"preset": "richards", "columns": {"x": kind}}
    summary = run_model({"x": [1.0, *nans, None, nan], "label": labels}, model)
    assert list_actions_and_posteriors(summary.decisions)[2:] == [("A", {"A": 1})] * 4
    assert summary.memory["codes"] == 2


@for_each_preset
@pytest.mark.parametrize("uninformative_column", [pa.nulls(2000), np.full(2000, nan), np.full(2000, 7.0)])
def test_empty_or_constant_column_does_not_change_accuracy(preset, uninformative_column):
    events = generate_noisy_events(2000)
    decisions = run_model(events | {"uninformative": uninformative_column}, preset).decisions
    assert_posteriors_sum_to_one(decisions)
    baseline_accuracy = compute_second_half_accuracy(run_model(events, preset).decisions)
    assert compute_second_half_accuracy(decisions) == pytest.approx(baseline_accuracy, abs=0.015)


@for_each_covariance
def test_gaussian_handles_constant_collinear_and_missing_columns(covariance):
    events = generate_noisy_events(3000)
    rng = np.random.default_rng(1)
    events |= {
        "constant": np.full(3000, 3.0),
        "doubled": 2 * events["size"],
        "sparse": np.where(rng.random(3000) < 0.3, nan, rng.normal(size=3000)),
        "empty": np.full(3000, nan),
    }
    columns = ["constant", "sparse", "size", "empty", "doubled"]
    gaussian = {"kind": "gaussian", "columns": columns, "covariance": covariance}
    decisions = run_model(events, build_product_model(gaussian, columns=dict.fromkeys(columns, "number"))).decisions
    assert_posteriors_sum_to_one(decisions)
    assert compute_second_half_accuracy(decisions) == pytest.approx(0.841, abs=0.025)


@pytest.mark.parametrize(
    "model", ["auto", "bayes", build_product_model({"kind": "gaussian", "columns": ["size", "fixed"]})]
)
def test_column_that_is_constant_within_a_pattern_gives_finite_evidence(model):
    events = generate_noisy_events(1000)
    events["fixed"] = np.where(events["label"] == "A", 0, np.random.default_rng(1).normal(size=1000))
    summary = run_model(events, model)
    assert_posteriors_sum_to_one(summary.decisions)
    assert compute_second_half_accuracy(summary.decisions) > 0.9


@for_each_covariance
def test_gaussian_variance_avoids_cancellation_at_large_offset(covariance):
    events = generate_noisy_events(2000)
    model = build_product_model({"kind": "gaussian", "columns": ["size"], "covariance": covariance})
    sizes = events["size"].round()
    unshifted = run_model(events | {"size": sizes}, model).decisions
    shifted = run_model(events | {"size": sizes + 1e9}, model).decisions
    assert get_posterior_matrix(shifted) == pytest.approx(get_posterior_matrix(unshifted), abs=1e-6)


@for_each_preset
def test_large_numbers_that_differ_by_one_are_distinguished(preset):
    pattern_indices = np.random.default_rng(0).integers(2, size=600)
    accuracy = compute_second_half_accuracy(
        run_model({"x": 1e9 + pattern_indices, "label": pattern_indices}, preset).decisions
    )
    assert accuracy == 1


@pytest.mark.parametrize("bins", [{"edges": [-1, 0, 1]}, {"levels": 4}])
def test_infinities_use_outer_bins_and_negative_zero_equals_zero(bins):
    with Recognizer(build_product_model({"kind": "number", "column": "x", **bins})) as recognizer:
        for x in np.random.default_rng(0).integers(-2, 3, size=200).tolist():
            recognizer.learn({"x": x}, x)
        for x, equivalent_x in [(-inf, -2), (inf, 2), (-0.0, 0.0)]:
            assert recognizer.predict({"x": x}) == recognizer.predict({"x": equivalent_x})


def test_auto_preset_handles_infinities():
    events = generate_noisy_events(1000)
    events["size"][::10] = inf
    events["size"][5::10] = -inf
    decisions = run_model(events, "auto").decisions
    assert_posteriors_sum_to_one(decisions)
    assert compute_second_half_accuracy(decisions) > 0.8


@for_each_preset
def test_2000_columns_do_not_underflow(preset):
    rng = np.random.default_rng(0)
    pattern_indices = rng.integers(2, size=200)
    columns = {f"x{index}": rng.normal(2 * pattern_indices) for index in range(2000)}
    decisions = run_model(columns | {"label": pattern_indices}, preset).decisions
    assert_posteriors_sum_to_one(decisions)
    assert compute_second_half_accuracy(decisions) > 0.97


@pytest.mark.parametrize("column", ["colour", "size"])
def test_duplicated_column_barely_changes_auto_log_loss(column):
    events = generate_noisy_events(4000)
    events_with_copies = events | {f"copy {k}": events[column] for k in range(10)}
    assert run_model(events_with_copies, "auto").log_loss == pytest.approx(run_model(events, "auto").log_loss, abs=0.02)


@pytest.mark.parametrize("preset", ["auto", "bayes"])
def test_unique_values_use_bounded_memory_and_keep_accuracy(preset):
    events = generate_noisy_events(30_000)
    unique_columns = {
        "serial": [f"s{k}" for k in range(30_000)],
        "note": [f"see the file f{k} today" for k in range(30_000)],
    }
    summary = run_model(events | unique_columns, preset, memory="1MB", columns={"serial": "category", "note": "text"})
    assert summary.memory["codes_forgotten"] > 0
    assert summary.memory["used"] <= 1 << 20
    assert summary.accuracy == pytest.approx(run_model(events, preset, memory="1MB").accuracy, abs=0.005)


@for_each_preset
def test_label_column_position_does_not_change_results(preset):
    table = pa.table(generate_noisy_events(300))
    results = [
        list_actions_and_posteriors(run_model(table.select(order), preset).decisions)
        for order in ([0, 1, 2], [2, 0, 1], [0, 2, 1])
    ]
    assert results[0] == results[1] == results[2]


def test_numeric_label_spellings_are_one_pattern(tmp_path):
    (tmp_path / "text.csv").write_text("x,label\na,1\na,1.0\n")
    parquet.write_table(pa.table({"x": ["a"], "label": [1.0]}), tmp_path / "typed.parquet")
    with Recognizer({"preset": "bayes", "priors": {1: 0.5, 2.0: 0.5}}) as recognizer:
        recognizer.run([tmp_path / "text.csv", tmp_path / "typed.parquet"])
        for label in (1, 1.0, "1", np.int8(1)):
            recognizer.learn({"x": "a"}, label)
        assert recognizer.patterns == ("1", "2")


@for_each_preset
def test_batches_with_different_dictionaries_give_same_results(preset):
    events = generate_noisy_events(300)
    events["label"][100:150] = "B"
    table = pa.table(events)
    batch_results = []
    with Recognizer(preset) as recognizer:
        for start in range(0, 300, 50):
            batch = table[start : start + 50]
            encoded = {name: batch[name].combine_chunks().dictionary_encode() for name in ("colour", "label")}
            batch_results += list_actions_and_posteriors(
                recognizer.run(pa.table(encoded | {"size": batch["size"]})).decisions
            )
    assert batch_results == list_actions_and_posteriors(run_model(table, preset).decisions)
