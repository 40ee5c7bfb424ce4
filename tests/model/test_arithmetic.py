"""What distinguishes the arithmetic of new runs from that of release 0.1.0."""

import json

import pyarrow as pa
import pytest

import postprob
from model.streams import build_product_model, compute_second_half_accuracy, list_actions_and_posteriors, run_model
from postprob.model import plugin_registry
from postprob.model.arithmetic import ARITHMETICS, CURRENT_ARITHMETIC
from postprob.model.configuration import ModelConfiguration

COMPOSED, DECOMPOSED = "caf\u00e9", "cafe\u0301"
CATEGORY = {"kind": "category", "column": "x"}


@postprob.characteristic("test spelling")
def respell_values(x):
    return [{"a": True, "b": "+1", "c": 1.0, "d": 0, "e": False}[value] for value in x]


def test_new_run_records_arithmetic_2_and_logs_categories_as_typed(tmp_path):
    spellings = ["true", "0", "1", "false", "+1", COMPOSED, DECOMPOSED]
    events = {"x": spellings, "label": list("ababacc")}
    results = list_actions_and_posteriors(
        run_model(events, {"preset": "richards", "columns": {"x": "category"}}).decisions
    )
    assert [results[t][1] for t in (2, 3, 4, 6)] == [{"a": 1}, {"b": 1}, {"a": 1}, {"c": 1}]

    run_model(events, {"preset": "richards", "columns": {"x": "category"}}, out=tmp_path / "run")
    assert json.loads((tmp_path / "run" / "header.json").read_text())["arithmetic"] == 2
    assert [postprob.explain(tmp_path / "run", t).input["x"] for t in (0, 4, 6)] == ["true", "+1", DECOMPOSED]


def test_single_dicts_hash_spellings_alike():
    with postprob.Recognizer({"preset": "richards", "characteristic": [CATEGORY]}) as recognizer:
        for value, label in ((True, "a"), (0, "b"), (COMPOSED, "c")):
            recognizer.learn({"x": value}, label)
        assert [recognizer.predict({"x": value}).action for value in (1, "+1", False, DECOMPOSED)] == list("aabc")


def test_known_value_matches_every_spelling():
    known = [
        {"value": True, "probabilities": {"a": 0.25, "b": 0.75}},
        {"value": DECOMPOSED, "probabilities": {"a": 0.875, "b": 0.125}},
    ]
    with postprob.Recognizer(build_product_model(CATEGORY | {"values": [1, COMPOSED], "known": known})) as recognizer:
        probabilities = [recognizer.predict({"x": value}).posterior["a"] for value in ("+1", COMPOSED)]
    assert probabilities == pytest.approx([0.25, 0.875], abs=1e-6)


def test_plugin_results_hash_spellings_alike():
    model = {"preset": "richards", "characteristic": [{"kind": "test spelling", "columns": ["x"]}]}
    results = list_actions_and_posteriors(run_model({"x": list("adbec"), "label": list("pqpqp")}, model).decisions)
    assert [posterior for _, posterior in results[2:]] == [{"p": 1}, {"q": 1}, {"p": 1}]


@pytest.mark.parametrize(("keys", "context"), [(("दिल", "दाल"), "यह {} है"), (("满意", "失望"), "我很{}了")])
def test_words_are_learned_in_other_scripts(keys, context):
    texts = [context.format(keys[k % 3 > 0]) + "一二三四五"[k % 5] * k for k in range(40)]
    events = {"x": texts, "label": [k % 3 > 0 for k in range(40)]}
    assert (
        compute_second_half_accuracy(run_model(events, build_product_model({"kind": "words", "column": "x"})).decisions)
        == 1
    )


@pytest.mark.parametrize(("version", "distinct_count", "word"), [(1, 2, "cafe"), (2, 1, COMPOSED)])
def test_each_arithmetic_recovers_text_by_its_own_hashes(version, distinct_count, word):
    arithmetic = ARITHMETICS[version]
    configuration = ModelConfiguration(arithmetic.parse_model({"columns": {"x": "category", "note": "text"}}))
    hashes = arithmetic.hash_categories(configuration, pa.array(["true", "1"])).tolist()
    texts = arithmetic.index_input_texts(configuration, {"x": "true", "note": f"{DECOMPOSED.upper()}!"})
    assert len(set(hashes)) == distinct_count
    assert texts[hashes[0]] == "true"
    assert word in texts.values()


def test_stored_model_is_exempt_from_limits():
    tables = [
        {"kind": "words", "column": "note", "buckets": 64, "partitions": 4096, "smoothing": 1e-46},
        {"kind": "trees", "least": 10**23},
        CATEGORY | {"known": [{"value": value, "likelihoods": {"a": 1e-99}} for value in (True, 1)]},
    ]
    model = ARITHMETICS[1].parse_model({"characteristic": tables, "memory": "1MB"})
    assert len(ARITHMETICS[1].build_plan(ModelConfiguration(model)).characteristics) == 64 + 16 + 1
    with pytest.raises(postprob.ModelError):
        CURRENT_ARITHMETIC.parse_model(model.model_dump())


def test_stored_model_keeps_a_plugin_that_has_the_name_of_a_later_kind(monkeypatch):
    monkeypatch.setattr(plugin_registry, "_registry", {})
    postprob.characteristic("sparse")(respell_values)
    model = ARITHMETICS[1].parse_model(
        {"columns": {"x": "category"}, "characteristic": [{"kind": "sparse", "columns": ["x"]}]}
    )
    [extraction] = ARITHMETICS[1].build_plan(ModelConfiguration(model)).extractions
    assert extraction.options["code"] is respell_values
    assert list(model.model_dump()) == list(CURRENT_ARITHMETIC.parse_model({}).model_dump())
    assert model.model_dump()["characteristic"][0]["columns"] == ["x"]
