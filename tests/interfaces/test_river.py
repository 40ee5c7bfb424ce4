"""The River adapter."""

import pandas as pd
import polars as pl
import pytest
from river import checks, datasets, evaluate, feature_extraction, metrics, preprocessing

from postprob.river import PostprobClassifier


@pytest.mark.parametrize("model", ["auto", "bayes"])
def test_classifier_passes_river_estimator_checks(model):
    checks.check_estimator(PostprobClassifier(model))


def test_classifier_learns_in_pipeline_with_delayed_labels():
    pipeline = preprocessing.StandardScaler() | PostprobClassifier()
    accuracy = evaluate.progressive_val_score(datasets.Phishing(), pipeline, metrics.Accuracy(), delay=50)
    assert accuracy.get() > 0.85  # The majority class has a frequency of 0.56.


def test_feature_may_appear_late_or_be_absent():
    classifier = PostprobClassifier("bayes")
    for i in range(40):
        features = {"size": 1.0}
        if i >= 20:
            features["colour"] = "blue" if i % 2 else "red"
        classifier.learn_one(features, i % 2)
    assert classifier.predict_one({"colour": "blue"}) == 1
    assert classifier.predict_one({"colour": "red", "never seen": 3}) == 0
    assert classifier.predict_proba_one({"size": 1.0}) == pytest.approx({0: 0.5, 1: 0.5})


def test_labels_keep_their_type_and_feature_may_be_named_label():
    classifier = PostprobClassifier("bayes")
    assert classifier.predict_one({"label": "a"}) is None
    for _ in range(3):
        classifier.learn_one({"label": "a"}, True)
        classifier.learn_one({"label": "b"}, False)
    assert classifier.predict_one({"label": "a"}) is True
    assert classifier.predict_one({"label": "b"}) is False


@pytest.mark.parametrize("library", [pd, pl])
def test_mini_batches_equal_single_calls(library):
    rows, labels = [{"colour": "red"}, {"colour": "blue"}] * 10, ["a", "b"] * 10
    classifier = PostprobClassifier("bayes")
    classifier.learn_many(library.DataFrame(rows), library.Series(labels))
    assert classifier.predict_many(library.DataFrame(rows)).to_list() == labels
    # With the default smoothing of 2, the posterior is (10 + 2 * 1/2) / (10 + 2).
    assert classifier.predict_proba_many(library.DataFrame(rows[:2]))["a"].to_list() == pytest.approx([11 / 12, 1 / 12])


def test_sparse_frame_of_words_equals_dicts_of_words():
    texts, labels, bag = ["cheap pills", "team meeting"] * 5, [True, False] * 5, feature_extraction.BagOfWords()
    batch_classifier, classifier = PostprobClassifier("bayes"), PostprobClassifier("bayes")
    batch_classifier.learn_many(bag.transform_many(pd.Series(texts)), pd.Series(labels))
    for text, label in zip(texts, labels, strict=True):
        classifier.learn_one(bag.transform_one(text), label)
    assert batch_classifier.predict_proba_one({"cheap": 1}) == classifier.predict_proba_one({"cheap": 1})


def test_numeric_strings_are_learned_as_numbers():
    from_strings, from_numbers = PostprobClassifier("bayes"), PostprobClassifier("bayes")
    for size in [None, *range(100), None]:
        from_strings.learn_one({"size": "NA" if size is None else f"{size}.5"}, (size or 0) % 50 > 25)
        from_numbers.learn_one({"size": None if size is None else size + 0.5}, (size or 0) % 50 > 25)
    assert from_strings.predict_proba_one({"size": "30.25"}) == from_numbers.predict_proba_one({"size": 30.25})


def test_words_after_numeric_strings_and_identifiers_stay_categories():
    classifier = PostprobClassifier({"preset": "bayes", "columns": {"version": "category"}})
    examples = [("doors", "2"), ("doors", "5more"), ("doors", "none at all"), ("code", "007"), ("code", "7")]
    examples += [("version", "1.1"), ("version", "1.10")]
    for _ in range(10):
        for key, value in examples:
            classifier.learn_one({"version": None, key: value}, f"{key}={value}")
    assert [classifier.predict_one({key: value}) for key, value in examples] == [f"{k}={v}" for k, v in examples]
