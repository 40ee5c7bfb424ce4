"""Plug-in characteristics, combiners and rules, and the faults that `check_characteristic` detects."""

import numpy as np
import pyarrow.compute as pc
import pytest

import postprob
from model.streams import (
    build_product_model,
    compute_second_half_accuracy,
    generate_mixed_events,
    list_actions_and_posteriors,
    run_model,
)
from postprob import ModelError, Recognizer, check_characteristic


@postprob.characteristic("test remainder")
def compute_remainder(x, divisor=2):
    return x % divisor


@postprob.characteristic("test length", gives="number", arrow=True)
def count_characters(text):
    return pc.utf8_length(text)


@postprob.characteristic("test last label by key")
class LastLabelByKey:
    def __init__(self):
        self.label_by_key = {}

    def value(self, key):
        return self.label_by_key.get(str(key))

    def learn(self, label, key):
        self.label_by_key[str(key)] = label


@postprob.characteristic("test above the mean")
class AboveRunningMean:
    def __init__(self):
        self.total = 0.0
        self.count = 0

    def value(self, x):
        return x * self.count > self.total

    def observe(self, x):
        self.total += x
        self.count += 1


@postprob.characteristic("test above the batch's mean")
def is_above_batch_mean(x):
    return x > x.mean()


@postprob.characteristic("test next")
def get_next_value(x):
    return np.roll(x, -1)


@postprob.characteristic("test random")
def draw_random_codes(x):
    return np.random.default_rng().integers(3, size=len(x))


@postprob.characteristic("test counts calls")
class CallCounter:
    def __init__(self):
        self.call_count = 0

    def value(self, x):
        self.call_count += 1
        return self.call_count // 10


@postprob.characteristic("test state in slots")
class StateInSlots:
    __slots__ = "__dict__", "input_count"

    def __init__(self):
        self.input_count = 0

    def value(self, x):
        return self.input_count // 10

    def observe(self, x):
        self.input_count += 1


@postprob.combiner("test maximum")
def combine_by_maximum(a, prior, power=1):
    return a.max(axis=0) ** power


@postprob.rule("test threshold")
def select_if_confident(posterior, min_probability):
    pattern = max(posterior, key=posterior.get)
    return pattern if posterior[pattern] >= min_probability else "ask"


def build_plugin_table(kind, *columns, **table_keys):
    return {"kind": f"test {kind}", "columns": list(columns)} | table_keys


@pytest.mark.parametrize(
    "table",
    [
        build_plugin_table("remainder", "width", settings={"divisor": 3}),
        build_plugin_table("length", "note", levels=3),
        build_plugin_table("last label by key", "customer"),
        build_plugin_table("last label by key", "when"),
        build_plugin_table("above the mean", "width"),
    ],
)
def test_valid_plugins_pass_check_characteristic(table):
    check_characteristic(table, generate_mixed_events(0, 120))


@pytest.mark.parametrize(
    ("kind", "fault"),
    [
        ("above the batch's mean", "depends on the size of batches"),
        ("next", "looks ahead"),
        ("random", "is not deterministic"),
        ("counts calls", "is changed by a prediction"),
        ("state in slots", "loses state in a snapshot"),
    ],
)
def test_check_characteristic_names_the_fault(kind, fault):
    with pytest.raises(AssertionError, match=fault):
        check_characteristic(build_plugin_table(kind, "width"), generate_mixed_events(0, 120))


def test_stateless_plugin_receives_settings():
    x = np.random.default_rng(0).integers(1000, size=200)
    decisions = run_model(
        {"x": x, "label": x % 3}, build_product_model(build_plugin_table("remainder", "x", settings={"divisor": 3}))
    ).decisions
    assert compute_second_half_accuracy(decisions) == 1


@pytest.mark.parametrize("delay", [0, 7])
def test_stateful_plugin_receives_labels_like_built_in_kind(delay):
    plugin_summary = run_model(
        generate_mixed_events(0), build_product_model(build_plugin_table("last label by key", "customer")), delay=delay
    )
    built_in_summary = run_model(
        generate_mixed_events(0), build_product_model({"kind": "earlier", "key": "customer"}), delay=delay
    )
    assert list_actions_and_posteriors(plugin_summary.decisions) == list_actions_and_posteriors(
        built_in_summary.decisions
    )


def test_label_is_accepted_for_input_decided_before_plugin_was_planned():
    with Recognizer(build_product_model(build_plugin_table("last label by key", "customer"))) as recognizer:
        early_decision = recognizer.decide({"customer": None})
        recognizer.decide({"customer": "c"})
        recognizer.label(early_decision, "a")
        assert recognizer.predict({"customer": "c"}).action == "a"


def test_combiner_receives_only_characteristics_that_do_not_abstain():
    combiner = {"kind": "test maximum", "settings": {"power": 2}}
    with Recognizer({"preset": "bayes", "combiner": combiner}) as recognizer:
        for x, y, label in ["pra", "psb", "psb", "psb", "qra", "qra", "qrb"]:
            recognizer.learn({"x": x, "y": y, "z": "seen"}, label)
        assert recognizer.predict({"x": "q", "y": "s", "z": "new"}).posterior["b"] == pytest.approx(1 / (1 + 4 / 9))


def test_rule_can_return_custom_actions():
    model = {
        "preset": "richards",
        "decision": {"kind": "test threshold", "actions": ["ask"], "settings": {"min_probability": 0.7}},
    }
    decisions = run_model({"x": ["same"] * 5, "label": list("abbbb")}, model).decisions
    assert decisions["decision"].to_pylist() == [None, "a", "ask", "ask", "b"]


def test_plugin_rule_overrides_loss_table():
    loss = {"a": {"a": 0, "b": 9}, "b": {"a": 9, "b": 0}, "reject": {"a": 0.1, "b": 0.1}}
    model = {
        "preset": "richards",
        "decision": {"kind": "test threshold", "loss": loss, "settings": {"min_probability": 0}},
    }
    assert run_model({"x": ["same"] * 3, "label": list("aba")}, model).decisions["decision"].to_pylist() == [
        None,
        "a",
        "a",
    ]


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (
            build_product_model(build_plugin_table("remainder", "x", settings={"misspelt": 3})),
            'characteristic "test remainder of x" failed.*misspelt',
        ),
        ({"preset": "bayes", "combiner": {"kind": "test maximum", "settings": {"power": "x"}}}, "the combiner failed"),
        (
            {"decision": {"kind": "test threshold", "settings": {"min_probability": 2}}},
            "'ask' is not among its actions",
        ),
    ],
)
def test_plugin_exception_is_reported_as_model_error(model, message):
    with pytest.raises(ModelError, match=message):
        run_model({"x": [1, 1, 1], "label": list("aba")}, model)


def test_built_in_kind_cannot_be_replaced():
    with pytest.raises(ModelError, match="built-in"):
        postprob.characteristic("category")


def test_replay_requires_logged_plugin_version(tmp_path):
    postprob.characteristic("test versioned")(np.sign)
    postprob.run(
        generate_mixed_events(0, 20), build_product_model(build_plugin_table("versioned", "width")), out=tmp_path
    )
    assert postprob.replay(tmp_path).ok
    postprob.characteristic("test versioned", version="2")(np.sign)
    with pytest.raises(ModelError, match="used version 1"):
        postprob.replay(tmp_path)


def test_plugin_is_loaded_from_entry_point(tmp_path, monkeypatch):
    (tmp_path / "signs.py").write_text("import numpy, postprob\npostprob.characteristic('sign')(numpy.sign)\n")
    metadata_directory = tmp_path / "signs-1.dist-info"
    metadata_directory.mkdir()
    (metadata_directory / "METADATA").write_text("Name: signs\nVersion: 1\n")
    (metadata_directory / "entry_points.txt").write_text("[postprob.plugins]\nsign = signs\n")
    monkeypatch.syspath_prepend(tmp_path)
    events = {"x": [-1, 2, -3, 4], "label": list("abab")}
    assert run_model(events, build_product_model({"kind": "sign", "columns": ["x"]})).accuracy == 0.5
