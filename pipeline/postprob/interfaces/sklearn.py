"""postprob as a scikit-learn classifier. It requires the `sklearn` extra."""

from contextlib import suppress
from dataclasses import replace
from typing import Any, Self

import numpy as np
from scipy import sparse  # type: ignore[import-untyped]
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import check_consistent_length, check_random_state, column_or_1d
from sklearn.utils.multiclass import check_classification_targets, unique_labels
from sklearn.utils.validation import check_is_fitted, validate_data

from postprob.interfaces.batch_adapter import LABEL_COLUMN, BatchAdapter
from postprob.metrics.arrays import map_name_indices
from postprob.model.loading import ModelSource, parse_model, prefix_model_errors, read_model_source
from postprob.runtime.recognizer import Recognizer
from postprob.schema.events import DecisionBatch
from postprob.schema.names import canonicalize_name, get_label_equivalence_key
from postprob.sources.cells import Cells
from postprob.sources.kind_inference import find_first_value, infer_column
from postprob_primitives.jit import Array


class PostprobClassifier(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """A `Recognizer` without a log. A data frame's columns may be categories, text and times as well as numbers.

    `model` is a preset's name, a TOML file, or the same as a dict. An array's columns are called x0, x1...
    With `shuffle`, each call's rows are learned in a random order: rows that are sorted by class would teach
    an online model that the class seldom changes. Set `shuffle=False` for rows in time order.
    """

    classes_: Array
    _pattern_by_class: dict[Any, str]
    """In the order of `classes_`. Classes that are equal in Python, such as True and 1, are one key."""

    def __init__(self, model: ModelSource = "auto", shuffle: bool = True, random_state: Any = 0) -> None:
        self.model = model
        self.shuffle = shuffle
        self.random_state = random_state

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        tags.input_tags.sparse = True
        return tags

    def fit(self, X: Any, y: Any) -> Self:  # noqa: N803
        if hasattr(self, "classes_"):
            del self.classes_
        return self.partial_fit(X, y)

    def partial_fit(self, X: Any, y: Any, classes: Any = None) -> Self:  # noqa: N803
        """Learn more rows. A class may first appear in any call. The first call's `classes` are possible at once."""
        is_first_call = not hasattr(self, "classes_")
        if y is None:
            raise ValueError(f"{type(self).__name__} requires y to be passed, but the target y is None")
        inputs = self._validate_inputs(X, reset=is_first_call)
        if not (type(y) is np.ndarray and y.shape == inputs.shape[:1] and y.dtype.kind in "biuU"):
            y = column_or_1d(y, warn=True)
            check_consistent_length(inputs, y)
        batch_classes, _ = np.unique(y, return_counts=True)  # With counts it sorts, which is faster than hashing.
        all_classes = None if is_first_call else self.classes_
        if all_classes is None or not {*batch_classes.tolist(), *(() if classes is None else classes)} <= {
            *all_classes.tolist()
        }:
            check_classification_targets(y)
            all_classes = unique_labels(
                batch_classes, *([] if is_first_call else [self.classes_]), *([] if classes is None else [classes])
            )
        pattern_by_class = _name_classes(all_classes, {} if is_first_call else self._pattern_by_class)
        if is_first_call:
            has_unseen_classes = len(batch_classes) < len(all_classes)
            model = _declare_patterns(self.model, list(pattern_by_class.values())) if has_unseen_classes else self.model
            self._rng = check_random_state(self.random_state)
            self.recognizer_ = Recognizer(model, label=LABEL_COLUMN)
        row_order = self._rng.permutation(len(y)) if self.shuffle else np.arange(len(y))
        patterns = [pattern_by_class[label] for label in batch_classes.tolist()]
        self._create_batch_adapter().learn_batch(inputs, row_order, batch_classes.searchsorted(y), patterns)
        self.classes_, self._pattern_by_class = all_classes, pattern_by_class
        return self

    def predict_proba(self, X: Any) -> Array:  # noqa: N803
        return self._align_probabilities(self._predict_decisions(X))

    def predict(self, X: Any) -> Array:  # noqa: N803
        """Return the decision rule's action if it is a class, and otherwise the most probable class."""
        decisions = self._predict_decisions(X)
        class_indices = map_name_indices(decisions.actions, tuple(self._pattern_by_class.values()))[decisions.action]
        if (class_indices < 0).any():
            class_indices = np.where(
                class_indices < 0, self._align_probabilities(decisions).argmax(axis=1), class_indices
            )
        return np.asarray(self.classes_[class_indices])

    def _create_batch_adapter(self) -> BatchAdapter:
        names = getattr(self, "feature_names_in_", None)
        return BatchAdapter(self.recognizer_, [f"x{i}" for i in range(self.n_features_in_)] if names is None else names)

    def _predict_decisions(self, inputs: Any) -> DecisionBatch:
        if not hasattr(self, "classes_"):
            check_is_fitted(self, "classes_")
        inputs = self._validate_inputs(inputs, reset=False)
        return self._create_batch_adapter().predict_batch(inputs)

    def _align_probabilities(self, decisions: DecisionBatch) -> Array:
        probabilities = np.zeros((len(decisions.action), len(self.classes_)))
        for class_index, pattern_index in enumerate(
            map_name_indices(tuple(self._pattern_by_class.values()), decisions.patterns)[:-1].tolist()
        ):
            if pattern_index >= 0:
                probabilities[:, class_index] = decisions.posterior[:, pattern_index]
        return probabilities

    def _validate_inputs(self, inputs: Any, reset: bool) -> Any:
        """Return a sparse matrix if the first batch was one, a matrix of numbers where possible, or else a table."""
        if reset:
            self._is_sparse = sparse.issparse(inputs)
        if self._is_sparse or sparse.issparse(inputs):
            matrix = validate_data(self, inputs, reset=reset, accept_sparse="csr", ensure_all_finite=False)
            return sparse.csr_array(matrix)
        if not reset and self._is_valid_matrix(inputs):
            return inputs
        if isinstance(inputs, list) and _has_strings(array := np.array(inputs, object)):
            inputs = array
        is_frame = hasattr(inputs, "columns") and (hasattr(inputs, "iloc") or hasattr(inputs, "__arrow_c_stream__"))
        if not ((is_frame and all(inputs.shape)) or _has_strings(inputs)):
            return validate_data(self, inputs, reset=reset, ensure_all_finite=False)
        if hasattr(inputs, "iloc") and len({isinstance(name, str) for name in inputs.columns}) > 1:
            inputs = inputs.rename(columns=str)  # scikit-learn rejects a mix of named and numbered columns.
        validate_data(self, inputs, reset=reset, skip_check_array=True)
        if not is_frame:
            return _parse_numeric_columns(inputs)
        if not reset and self._create_batch_adapter().accepts_matrices:
            matrix = np.asarray(inputs)
            # A float32 column beside a float64 one would be widened by a cast, and not to its shortest decimal.
            if matrix.dtype.kind in "iu" or (matrix.dtype.kind == "f" and not _has_mixed_float_widths(inputs)):
                return matrix
        return inputs

    def _is_valid_matrix(self, inputs: Any) -> bool:
        """Return whether `validate_data`, which is slower than a small batch, would return `inputs` unchanged."""
        if type(inputs) is not np.ndarray or hasattr(self, "feature_names_in_"):
            return False
        return inputs.dtype.kind in "biuf" and inputs.shape[1:] == (self.n_features_in_,) and len(inputs) > 0


def _has_strings(inputs: Any) -> bool:
    """Return whether `inputs` is a matrix that holds strings, as a `ColumnTransformer` may pass them through."""
    if not isinstance(inputs, np.ndarray) or inputs.ndim != 2 or inputs.dtype.kind not in "OU":
        return False
    return any(isinstance(value, str) for value in inputs.flat)


def _parse_numeric_columns(matrix: Array) -> Array:
    """Convert each column whose values are all numbers or numeric strings, as scikit-learn would."""
    matrix = matrix.astype(object)
    for column in matrix.T:
        cells = replace(Cells.from_python(column.tolist()), is_untyped=True)
        if cells.has_strings and find_first_value(cells) == 0 and infer_column(cells).kind == "number":
            with suppress(ValueError, TypeError):
                column[:] = column.astype(np.float64)
    return matrix


def _has_mixed_float_widths(frame: Any) -> bool:
    type_names = {str(dtype).lower() for dtype in (frame.dtypes if hasattr(frame, "dtypes") else frame.schema.types)}
    return len(type_names) > 1 and not type_names.isdisjoint({"float32", "float16", "float", "halffloat"})


def _name_classes(classes: Array, earlier_patterns: dict[Any, str]) -> dict[Any, str]:
    """Return the pattern of each class. A class keeps the pattern that it had in an earlier call."""
    patterns = {label: earlier_patterns.get(label) or canonicalize_name(label) or "" for label in classes.tolist()}
    if len(set(map(get_label_equivalence_key, patterns.values())) - {""}) < len(patterns):
        raise ValueError(f"some of the classes {classes.tolist()} are empty, or spellings of the same pattern")
    return patterns


def _declare_patterns(source: ModelSource, patterns: list[str]) -> ModelSource:
    """Return the model with `patterns` declared, unless its tables already fix the patterns."""
    with prefix_model_errors(source):
        tables = read_model_source(source)
        model = parse_model(tables)
    if model.decision.has_fixed_patterns or any(model.list_pattern_tables()):
        return source
    return tables | {"patterns": [*model.patterns, *patterns]}
