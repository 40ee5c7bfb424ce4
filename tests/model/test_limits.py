"""A model with extreme keys is refused by key, or gives finite posteriors in bounded memory."""

import copy
from functools import reduce
from operator import getitem

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from model.streams import MIXED_COLUMN_KINDS, generate_mixed_events, get_posterior_matrix, run_model, use_fixed_examples
from postprob import ModelError

EVENTS = generate_mixed_events(0, 24)
PATTERNS = ["a", "b", "c"]
COLOUR = {"kind": "category", "column": "colour"}
WORDS = {"kind": "words", "column": "note"}
GAUSSIAN = {"kind": "gaussian", "columns": ["length", "width"]}
SOUND = {"kind": "waveform", "name": "s", "column": "sound", "slices": 64, "bands": 64, "count": False}
COUNTED_KEYS = {"smoothing": 1, "memory": 5, "partitions": 1}

# Each model has every numeric key of its kinds at an ordinary value.
CHARACTERISTIC_LISTS = [
    [COLOUR | COUNTED_KEYS | {"values": 3}],
    [COLOUR | {"known": [{"value": "red", "likelihoods": dict.fromkeys(PATTERNS, 0.5)}]}],
    [COLOUR | {"known": [{"value": "red", "probabilities": {"a": 1, "b": 0, "c": 0}, "weight": 1}]}],
    [WORDS | COUNTED_KEYS | {"buckets": 4}],
    [{"kind": "sparse", "column": "bag", "buckets": 4, "partitions": 1}],
    [{"kind": "number", "column": "length", "levels": 4}, {"kind": "number", "column": "width", "edges": [0]}],
    [{"kind": "joint", "of": ["length", "width"], "levels": 2}],
    [{"kind": "earlier", "of": "picture", "lag": 1, "key": "customer", "partitions": 1}],
    [{"kind": "difference", "of": "length", "lag": 1, "levels": 2}],
    [{"kind": "waveform", "column": "sound", "slices": 2, "bands": 2, "frame": 16, "partitions": 1}],
    [{"kind": "image", "column": "picture", "use": "tuples", "tuples": 2, "size": 2, "partitions": 1}],
    [{"kind": "image", "column": "sound", "shape": [4, 4], "use": "zones", "zones": [2, 2]}],
    [GAUSSIAN | {"columns": ["length", "width", "colour"], "shrinkage": 1, "memory": 5, "clip": 5, "indicators": 2}],
    [GAUSSIAN | {"given": {pattern: {"mean": [0, 1], "variance": 1} for pattern in PATTERNS}}],
    [COLOUR, {"kind": "trees", "copies": 2, "leaves": 4, "least": 2, "window": 9, "lifetime": 9, "tries": 2}],
]
EXTREME_NUMBERS = [
    *(-1, 0, 1, 2, 64, 100, 1000, 4096, 1 << 16, 10**6, 1 << 22, 1 << 30, 1 << 40, 1 << 44, 10**15, 10**23, 10**400),
    *(5e-324, 1e-100, 1e-46, 1e-20, 1e-12, 1e-5, 0.001, 1e23, 1e50, 1e100, 1e308),
]


def build_model(characteristics, **model_keys):
    return {"columns": MIXED_COLUMN_KINDS, "memory": 1 << 20, "characteristic": characteristics} | model_keys


def list_number_paths(node, path=()):
    if isinstance(node, dict | list):
        keys = node if isinstance(node, dict) else range(len(node))
        return [found for key in keys for found in list_number_paths(node[key], (*path, key))]
    return [path] if type(node) in (int, float) else []


@st.composite
def generate_extreme_models(draw):
    combiner = {"kind": draw(st.sampled_from(["product", "learned", "homogeneity"])), "rate": 1, "cap": 9}
    model_keys = {"combiner": combiner, "horizon": 9, "decision": {"first": {"labels": 1, "action": "a"}}}
    model = copy.deepcopy(build_model(draw(st.sampled_from(CHARACTERISTIC_LISTS)), **model_keys))
    for *parent_path, key in draw(st.lists(st.sampled_from(list_number_paths(model)), min_size=1, max_size=2)):
        reduce(getitem, parent_path, model)[key] = draw(st.sampled_from(EXTREME_NUMBERS))
    return model


@use_fixed_examples(150)
@given(generate_extreme_models())
def test_extreme_model_is_refused_or_has_finite_posteriors_in_bounded_memory(model):
    try:
        summary = run_model(EVENTS, model)
    except ModelError as error:
        assert any(key in error.problem for key in ("characteristic", "combiner", "decision", "memory", "horizon"))  # noqa: PT017
        return
    np.testing.assert_allclose(get_posterior_matrix(summary.decisions)[4:].sum(axis=1), 1)
    assert summary.memory["used"] <= model["memory"] + (4 << 20)


@pytest.mark.parametrize(
    ("model", "key"),
    [
        (build_model([WORDS | {"buckets": 4096, "partitions": 4096}]), "partitions"),
        (build_model([WORDS | {"buckets": 4096, "partitions": 4096}], memory="16TB"), "partitions"),
        (build_model([WORDS | {"buckets": 4096, "partitions": 8}]), "raise memory"),
        (build_model([WORDS], patterns=list(map(str, range(4096)))), "patterns"),
        (build_model([COLOUR, {"kind": "trees", "least": 1e23}]), "least"),
        (build_model([COLOUR, {"kind": "trees", "least": 10**23}]), "least"),
        (build_model([COLOUR, {"kind": "trees", "copies": 4096}]), "copies"),
        (build_model([COLOUR | {"smoothing": 1e-46}]), r"characteristic\[1\].smoothing"),
        (build_model([COLOUR], combiner={"smoothing": 1e15}), "combiner.smoothing"),
        (build_model([COLOUR], combiner={"kind": "sum", "weights": {"colour": 1e-9}}), "combiner.weights.colour"),
        (build_model([COLOUR], priors={"a": 1, "b": 1e-300}), "priors.b"),
        (build_model([GAUSSIAN | {"shrinkage": 1e-300}]), "shrinkage"),
        (build_model([GAUSSIAN | {"clip": 1e-46}]), "clip"),
        (build_model([GAUSSIAN | {"columns": ["colour"], "indicators": 1024}]), "indicators"),
        (build_model([SOUND, {"kind": "earlier", "of": "s", "lag": 4096}]), "lag"),
        (build_model([SOUND | {"count": True, "edges": list(range(4096))}]), "edges"),
        (build_model([{"kind": "image", "column": "sound", "shape": [4096, 1024], "use": "projections"}]), "shape"),
        (build_model([COLOUR], patterns=list(map(str, range(200))), decision={"minimax": True}), "decision.minimax"),
    ],
)
def test_model_is_refused_by_key(model, key):
    with pytest.raises(ModelError, match=key):
        run_model(EVENTS, model)


def test_memory_above_that_of_the_machine_is_only_a_limit():
    assert run_model(EVENTS, {"memory": "16TB", "horizon": 1 << 30}).labelled == len(EVENTS["label"].drop_null())
