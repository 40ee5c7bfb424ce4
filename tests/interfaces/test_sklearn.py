"""The scikit-learn adapter."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import sparse
from sklearn.datasets import load_iris
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator

from postprob import Recognizer
from postprob.sklearn import PostprobClassifier


def convert_to_data_frame(matrix):
    return pd.DataFrame(matrix).add_prefix("x")


@pytest.mark.parametrize("model", ["auto", "bayes"])
def test_classifier_passes_scikit_learn_estimator_checks(model):
    check_estimator(PostprobClassifier(model), on_skip=None)


def test_grid_search_is_accurate_on_rows_sorted_by_class():
    pipeline = make_pipeline(StandardScaler(), PostprobClassifier())
    search = GridSearchCV(pipeline, {"postprobclassifier__model": ["auto", "bayes"]}, cv=3)
    search.fit(*load_iris(return_X_y=True))
    assert search.cv_results_["mean_test_score"].min() > 0.85


def test_data_frame_may_contain_categories_and_labels_keep_their_dtype():
    frame = pd.DataFrame({"colour": ["red", "blue"] * 20, "size": 1.0}, index=np.arange(40) ** 2)
    classifier = PostprobClassifier("bayes").fit(frame, np.array([1.0, 2.0] * 20))
    predictions = classifier.predict(frame[:2])
    assert (predictions.tolist(), predictions.dtype) == ([1.0, 2.0], np.float64)
    # With the default smoothing of 2, the posterior is (20 + 2 * 1/2) / (20 + 2).
    assert classifier.predict_proba(frame[:1])[0] == pytest.approx([21 / 22, 1 / 22])


def test_class_may_first_appear_in_later_batch():
    labels = np.array(["c", "a", "c"] * 10 + ["c", "a", "b"] * 10)
    inputs = np.array([0.0, 1.0, 0.0] * 10 + [0.0, 1.0, 2.0] * 10)[:, None]
    reference = PostprobClassifier("bayes", shuffle=False).fit(inputs, labels)
    classifier = PostprobClassifier("bayes", shuffle=False).partial_fit(inputs[:30], labels[:30])
    assert classifier.classes_.tolist() == ["a", "c"]
    classifier.partial_fit(inputs[30:], labels[30:])
    assert classifier.classes_.tolist() == ["a", "b", "c"]
    assert np.array_equal(classifier.predict_proba(inputs), reference.predict_proba(inputs))


@pytest.mark.parametrize("model", ["auto", "bayes"])
@pytest.mark.parametrize("convert_matrix", [np.asarray, np.asfortranarray, convert_to_data_frame])
@pytest.mark.parametrize("dtype", [np.int8, np.float32])
def test_partial_fit_is_bit_identical_to_run_on_one_table(model, convert_matrix, dtype):
    rng = np.random.default_rng(0)
    class_counts = np.where(np.arange(9000) < 1500, 2, 3)  # The third class is absent from the first 1,500 rows.
    labels = rng.integers(3, size=9000) % class_counts
    inputs = rng.normal(4 * labels[:, None], 9, (9000, 5)).astype(dtype)
    if dtype == np.float32:
        inputs[::7, 2] = np.nan

    classifier = PostprobClassifier(model, shuffle=False)
    for batch in (slice(0, 1200), slice(1200, 1201), slice(1201, 1600), slice(1600, 9000)):
        classifier.partial_fit(convert_matrix(inputs[batch]), labels[batch])
        classifier = pickle.loads(pickle.dumps(classifier))
    with Recognizer(model) as recognizer:
        recognizer.run({f"x{i}": column for i, column in enumerate(inputs.T)} | {"label": labels})
        expected = recognizer.predict(inputs)

    for row_count in (3, 9000):
        probabilities = classifier.predict_proba(convert_matrix(inputs[:row_count]))
        assert probabilities.T.tolist() == [expected[f"p_{label}"][:row_count].to_pylist() for label in range(3)]


def test_initially_null_column_is_declared_as_in_run_on_one_table():
    rng = np.random.default_rng(0)
    labels = rng.integers(2, size=2500)
    inputs = rng.normal(labels[:, None], 1, (2500, 2))
    inputs[:1500, 1] = np.nan
    with Recognizer("bayes") as recognizer:
        recognizer.run({"x0": inputs[:, 0], "x1": inputs[:, 1], "label": labels})
        expected = recognizer.predict(inputs)["p_1"].to_pylist()
    classifier = PostprobClassifier("bayes", shuffle=False).fit(inputs, labels)
    assert classifier.predict_proba(inputs)[:, 1].tolist() == expected


MIXED_ROWS = [[12, "web", 0.5], ["attic", "shop", 0.5]] * 20


@pytest.mark.parametrize(
    "inputs",
    [
        pd.DataFrame(MIXED_ROWS),
        pd.DataFrame(MIXED_ROWS, columns=["room", 1, "size"]).astype({"room": "category"}),
        pl.DataFrame({"channel": ["web", "shop"] * 20, "room": pl.Series(["12", "attic"] * 20, dtype=pl.Categorical)}),
        np.array(MIXED_ROWS, object),
        MIXED_ROWS,
    ],
    ids=["numbered", "partly numbered", "polars", "object array", "lists"],
)
def test_table_may_have_numbered_columns_strings_and_mixed_types(inputs):
    classifier = PostprobClassifier("bayes").fit(inputs, ["a", "b"] * 20)
    # Two columns each have a likelihood ratio of 21.
    assert classifier.predict_proba(inputs[:1])[0] == pytest.approx([441 / 442, 1 / 442], abs=1e-4)


def test_narrow_sparse_matrix_equals_dense_matrix():
    inputs = np.random.default_rng(0).poisson(0.3, (200, 6))
    expected = PostprobClassifier().fit(inputs, inputs[:, 0] > 0).predict_proba(inputs)
    classifier = PostprobClassifier().fit(sparse.csc_matrix(inputs), inputs[:, 0] > 0)
    assert np.array_equal(classifier.predict_proba(sparse.coo_array(inputs)), expected)
    assert np.array_equal(classifier.predict_proba(inputs), expected)


def test_boolean_and_integer_targets_are_same_classes():
    inputs = np.array([[0.0], [1.0]] * 10)
    classifier, reference = PostprobClassifier("bayes"), PostprobClassifier("bayes")
    for dtype in (bool, int, float):
        classifier.partial_fit(inputs, inputs[:, 0].astype(dtype))
        reference.partial_fit(inputs, inputs[:, 0].astype(int))
    assert np.array_equal(classifier.predict_proba(inputs), reference.predict_proba(inputs))


@pytest.mark.parametrize("model", ["auto", "bayes"])
def test_declared_class_is_possible_before_it_is_seen(model):
    classifier = PostprobClassifier(model).partial_fit([[1.0], [2.0]], [5, 9], classes=[5, 7, 9])
    probabilities = classifier.predict_proba([[3.0]])[0]
    assert 0.01 < probabilities[1] < probabilities.max()
    assert probabilities.sum() == pytest.approx(1)


def test_wide_sparse_matrix_is_learned_from_rare_columns():
    word_indices = np.arange(2_000) % 400
    inputs = sparse.csr_array((np.ones(2_000), (np.arange(2_000), 250 * word_indices)), shape=(2_000, 100_000))
    classifier = PostprobClassifier("bayes").fit(inputs, word_indices % 2)
    # Words that share a hash bucket may have different classes. Chance is 0.5.
    assert classifier.score(inputs, word_indices % 2) > 0.75
