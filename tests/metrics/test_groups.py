"""`measure(by=...)`: grouping by categories, numbers and timestamps."""

from dataclasses import replace
from datetime import datetime, timedelta

import numpy as np
import pyarrow as pa
import pytest

from metrics.synthetic import generate_outcomes, split_outcomes
from postprob.metrics import measure
from postprob.schema.errors import InputError


def summarize_groups(values, *split_indices):
    """Group by a column of `values`, and return the (name, kind, input count) of each group."""
    groups = measure(split_outcomes(generate_outcomes(len(values), column=values), *split_indices), by="column").groups
    return [(group.name, group.kind, group.scores.events) for group in groups]


def test_categories_are_matched_by_value_across_dictionaries():
    first_batch = generate_outcomes(3, town=pa.array(["Ayr", "Ely", None]).dictionary_encode())
    second_batch = generate_outcomes(3, town=pa.array(["Ely", "Ely", "(missing)"]).dictionary_encode())
    batch_without_column = generate_outcomes(2)
    batches = [batch_without_column, replace(first_batch, first=2), replace(second_batch, first=5)]
    groups = measure(batches, by="town").groups
    assert [(group.name, group.kind, group.scores.events) for group in groups] == [
        ("Ely", "value", 3),
        ("(missing)", "value", 1),
        ("Ayr", "value", 1),
        ("(missing)", "missing", 3),
    ]


def test_high_cardinality_column_yields_bounded_group_count():
    groups = summarize_groups([f"id{index}" for index in range(500)] + ["common"] * 20, 510)
    assert (len(groups), groups[0], groups[-1]) == (51, ("common", "value", 20), ("(other)", "other", 451))


def test_few_distinct_numbers_yield_one_group_each():
    assert summarize_groups([2.0, 0.0, -0.0, None, np.nan, 1e9, 1e9 + 1, -np.inf], 2) == [
        ("-inf", "value", 1),
        ("0", "value", 2),
        ("2", "value", 1),
        ("1000000000", "value", 1),
        ("1000000001", "value", 1),
        ("(missing)", "missing", 2),
    ]


@pytest.mark.parametrize("reorder_values", [np.sort, np.random.default_rng(0).permutation])
def test_many_distinct_numbers_yield_balanced_ranges_with_exact_scores(reorder_values):
    values = reorder_values(np.round(np.random.default_rng(1).lognormal(9, 2, 6000)))
    outcomes = generate_outcomes(6000, amount=values)
    groups = measure(split_outcomes(outcomes, 1, 5, *range(200, 6000, 200)), by="amount").groups
    assert len(groups) == 10
    for group in groups:
        low, high = map(float, group.name.split(" to "))
        is_in_range = (low <= values) & (values <= high)
        assert 200 < group.scores.events == is_in_range.sum() < 1200
        assert group.scores.accuracy == pytest.approx((outcomes.label == outcomes.action)[is_in_range].mean())


def test_timestamp_ranges_are_named_by_date():
    days = [datetime(2024, 2, 28) + timedelta(days=day) for day in range(320)]
    groups = summarize_groups(days)
    assert groups[0][0].startswith("2024-02-28 to 2024-0")
    assert groups[-1][0].endswith(" to 2025-01-12")


def test_unknown_column_raises_input_error_with_suggestions():
    with pytest.raises(InputError, match="nearest names: town"):
        measure([generate_outcomes(1, town=["Ayr"])], by="Twon")


def test_array_column_raises_input_error():
    with pytest.raises(InputError, match="holds arrays"):
        summarize_groups([[1.0, 2.0]])
