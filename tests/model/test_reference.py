"""The kernels agree with the exact reference recognizer in tests/reference.py."""

from fractions import Fraction
from math import inf

import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pyarrow import parquet

import postprob
from model.streams import DATA_DIRECTORY, list_actions_and_posteriors, requires_public_data, use_fixed_examples
from reference import Reference

COMBINER_BY_PRESET = {"bayes": "product", "richards": "homogeneity"}
COLUMN_KINDS = {"colour": "category", "shape": "category", "size": "number"}
SCHEMA = pa.schema({"colour": pa.string(), "shape": pa.string(), "size": pa.float64(), "label": pa.string()})

presets = st.sampled_from(list(COMBINER_BY_PRESET))
labels = st.sampled_from(["a", "b", "c", "d", None])
inputs = st.fixed_dictionaries(
    {
        "colour": st.sampled_from(["red", "blue", None]),
        "shape": st.sampled_from(list("pqrstu")),
        "size": st.sampled_from([None, -inf, -0.0, 0.0, 1.0, 2.0, inf]) | st.floats(-1e9, 1e9),
    }
)
event_lists = st.lists(st.tuples(inputs, labels), min_size=20, max_size=60)


def assert_decision_matches(action, posterior, exact_posterior):
    expected = {pattern: float(probability) for pattern, probability in exact_posterior.items()}
    assert {pattern: posterior.get(pattern, 0) for pattern in exact_posterior} == pytest.approx(expected, abs=1e-4)
    assert posterior.keys() <= exact_posterior.keys()
    best_patterns = [
        pattern for pattern in exact_posterior if max(exact_posterior.values()) - exact_posterior[pattern] <= 1e-4
    ]
    assert action in (best_patterns or [None])


def assert_run_matches_reference(table, preset, kinds, delay=0, priors=None):
    float_priors = {pattern: float(prior) for pattern, prior in priors.items()} if priors else None
    model = {"preset": preset, "columns": kinds, "priors": float_priors}
    decisions = list_actions_and_posteriors(postprob.run(table, model, delay=delay).decisions)
    reference = Reference(COMBINER_BY_PRESET[preset], kinds, priors)
    pending_labels = []
    for row, decision in zip(table.to_pylist(), decisions, strict=True):
        codes, exact_posterior = reference.decide(row)
        assert_decision_matches(*decision, exact_posterior)
        pending_labels.append((codes, row["label"]))
        if len(pending_labels) > delay:
            due_codes, due_label = pending_labels.pop(0)
            if due_label is not None:
                reference.learn(due_codes, due_label)


@use_fixed_examples(60)
@given(event_lists, presets, st.sampled_from([0, 0, 1, 5]), st.booleans())
def test_table_run_matches_reference(events, preset, delay, has_priors):
    table = pa.Table.from_pylist([row | {"label": label} for row, label in events], SCHEMA)
    priors = {pattern: Fraction(tenths, 10) for tenths, pattern in enumerate("abcd", 1)} if has_priors else None
    assert_run_matches_reference(table, preset, COLUMN_KINDS, delay, priors)


@use_fixed_examples(40)
@given(event_lists, presets, st.fixed_dictionaries(dict.fromkeys(COLUMN_KINDS, st.integers(0, 15))), st.randoms())
def test_dicts_match_reference_with_shuffled_labels_and_late_columns(events, preset, first_index_by_column, rng):
    reference = Reference(COMBINER_BY_PRESET[preset], {})
    pending_labels = []
    with postprob.Recognizer(preset) as recognizer:
        for t, (full_row, label) in enumerate(events):
            row = {column: value for column, value in full_row.items() if t >= first_index_by_column[column]}
            reference.kinds |= {column: COLUMN_KINDS[column] for column, value in row.items() if value is not None}
            decision = recognizer.decide(row)
            codes, exact_posterior = reference.decide(row)
            assert_decision_matches(decision.action, decision.posterior, exact_posterior)
            if label:
                pending_labels.append((decision, codes, label))
            while pending_labels and rng.random() < 0.6:
                decision, codes, label = pending_labels.pop(rng.randrange(len(pending_labels)))
                recognizer.label(decision, label)
                reference.learn(codes, label)


@requires_public_data
@pytest.mark.parametrize("preset", COMBINER_BY_PRESET)
def test_german_credit_matches_reference(preset):
    table = parquet.read_table(DATA_DIRECTORY / "streams" / "german_credit.parquet")[:400]
    fields = table.drop_columns("label").schema
    kinds = {field.name: "number" if pa.types.is_integer(field.type) else "category" for field in fields}
    assert_run_matches_reference(table, preset, kinds)


@requires_public_data
@pytest.mark.parametrize("preset", COMBINER_BY_PRESET)
@pytest.mark.parametrize("stream", sorted(DATA_DIRECTORY.glob("streams/*.parquet")), ids=lambda path: path.stem)
def test_every_public_stream_runs_and_replays(stream, preset, tmp_path):
    summary = postprob.run(stream, preset, out=tmp_path)
    replay = postprob.replay(tmp_path, shards=2, batch_size=777)
    assert replay.ok
    assert replay.events == summary.events == parquet.read_metadata(stream).num_rows
