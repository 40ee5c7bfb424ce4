"""The `sparse` kind: which entries share a code, and how well a bag of words is learned."""

import json
from collections import Counter

import numpy as np
import pytest

from model.streams import compute_second_half_accuracy, list_actions_and_posteriors, run_model
from postprob.model.arithmetic import CURRENT_ARITHMETIC
from postprob.model.configuration import ModelConfiguration
from postprob_actors.extractor.sparse import index_sparse_entries


def run_cells(cells, labels, preset, **options):
    texts = [cell if cell is None else json.dumps(cell, sort_keys=True) for cell in cells]
    return run_model({"x": texts, "label": labels}, {"preset": preset, "columns": {"x": "sparse"}}, **options)


def test_entries_share_a_code_if_they_have_one_key_and_one_level():
    groups = [
        [{"k": 1}, {"k": 1.0}, {"k": 1.9}, {"k": True, "zero": 0}, {"k": "true"}],
        [{"k": 2}, {"k": 3}],
        [{"k": -1}],
        [{"k": [1]}],
        [{"k": "red"}],
        [{"caf\u00e9": 1}, {"cafe\u0301": 1}],
        [{"K": 1}],
    ]
    cells = [cell for group in groups for cell in group]
    labels = [str(index) for index, group in enumerate(groups) for _ in group]
    first_cells, first_labels = [group[0] for group in groups], list(map(str, range(len(groups))))
    results = list_actions_and_posteriors(run_cells(first_cells + cells, first_labels + labels, "richards").decisions)
    assert [posterior for _, posterior in results[len(groups) :]] == [{label: 1} for label in labels]


def test_null_zero_and_unseen_cells_give_the_prior():
    results = list_actions_and_posteriors(
        run_cells(
            [{"k": 1}, {"j": 1, "zero": 0}, None, {"zero": 0}, {"new": 1}], list("ab") + [None] * 3, "bayes"
        ).decisions
    )
    assert [posterior for _, posterior in results[2:]] == [{"a": 0.5, "b": 0.5}] * 3


@pytest.mark.parametrize("preset", ["auto", "bayes", "richards"])
def test_bag_of_words_is_learned_as_well_as_its_text(preset):
    rng = np.random.default_rng(0)
    labels = rng.integers(2, size=1500)
    documents = [
        [*(f"w{k}" for k in rng.zipf(1.3, 20)), *(f"topic{label}_{k}" for k in rng.integers(100, size=2))]
        for label in labels
    ]
    text_model = {"preset": preset, "columns": {"x": "text"}}
    text_accuracy = compute_second_half_accuracy(
        run_model({"x": list(map(" ".join, documents)), "label": labels}, text_model).decisions
    )
    sparse_accuracy = compute_second_half_accuracy(run_cells(map(Counter, documents), labels, preset).decisions)
    assert sparse_accuracy > max(text_accuracy - 0.05, 0.8)


def test_entry_is_described_by_its_key_and_value():
    cell = '{"colour":"red","kettle":2}'
    configuration = ModelConfiguration(CURRENT_ARITHMETIC.parse_model({"columns": {"x": "sparse"}}))
    texts = CURRENT_ARITHMETIC.index_input_texts(configuration, {"x": cell})
    assert [texts[entry_hash] for entry_hash in index_sparse_entries(cell, 0)] == ["colour = red", "kettle = 2"]


def test_delayed_labels_are_learned_with_the_smallest_memory():
    labels = list("abb") * 20
    decisions = run_cells([{label: 1} for label in labels], labels, "bayes", memory="64kB", delay=5).decisions
    assert compute_second_half_accuracy(decisions) == 1
