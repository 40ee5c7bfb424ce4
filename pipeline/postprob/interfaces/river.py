"""postprob as a River classifier. It requires the `river` extra."""

from collections.abc import Iterable
from typing import Any

from river import base
from river.utils import dataframe

from postprob.interfaces.batch_adapter import LABEL_COLUMN
from postprob.interfaces.numeric_strings import NumericStringConverter
from postprob.model.configuration import ModelConfiguration
from postprob.model.loading import ModelSource
from postprob.runtime.recognizer import Recognizer
from postprob.schema.errors import InputError
from postprob.schema.names import canonicalize_name
from postprob.sources.formats.sparse_matrices import convert_to_dicts


class PostprobClassifier(base.Classifier):  # type: ignore[misc]
    """A `Recognizer` without a log. A feature may first appear in any row, or be absent from a row.

    `model` is a preset's name, a TOML file, or the same as a dict.

    >>> classifier = PostprobClassifier("bayes")
    >>> for colour, ripe in [("red", True), ("green", False), ("red", True)]:
    ...     classifier.learn_one({"colour": colour}, ripe)
    >>> classifier.predict_one({"colour": "green"})
    False
    """

    def __init__(self, model: ModelSource = "auto") -> None:
        self.model = model
        self._recognizer: Recognizer | None = None
        self._converter = NumericStringConverter(())
        self._label_by_pattern: dict[str | None, Any] = {}
        """The label of each pattern, in the type that the caller gave."""
        self._pattern_by_label: dict[Any, str | None] = {}

    @property
    def _multiclass(self) -> bool:
        return True

    def learn_one(self, x: dict[Any, Any], y: Any) -> None:
        pattern = self._pattern_by_label.get(y)
        if pattern is None and (pattern := canonicalize_name(y)) is not None:
            self._pattern_by_label[y] = pattern
            self._label_by_pattern[pattern] = y
        (self._recognizer or self._create_recognizer()).learn(self._converter.learn_row(x), pattern)

    def predict_proba_one(self, x: dict[Any, Any], **_: Any) -> dict[Any, float]:
        posterior = (self._recognizer or self._create_recognizer()).predict(self._converter.convert_row(x)).posterior
        get_label = self._label_by_pattern.get
        return {get_label(pattern, pattern): probability for pattern, probability in posterior.items()}

    def predict_one(self, x: dict[Any, Any], **_: Any) -> Any:
        """Return the decision rule's action: the most probable pattern, unless the model has another rule."""
        action = (self._recognizer or self._create_recognizer()).predict(self._converter.convert_row(x)).action
        return self._label_by_pattern.get(action, action)

    def learn_many(self, X: Any, y: Any) -> None:  # noqa: N803
        """Learn the rows of a data frame in order, exactly as `learn_one` does."""
        labels = dataframe.into_series(y).to_list()
        if len(labels) != len(X):
            raise InputError(f"X has {len(X):,} rows, and y has {len(labels):,}", "Give one label for each row.")
        for row, label in zip(_iterate_rows(X), labels, strict=True):
            self.learn_one(row, label)

    def predict_proba_many(self, X: Any) -> Any:  # noqa: N803
        """Return a data frame of the same library as `X`, with a column for each class."""
        posteriors = [self.predict_proba_one(row) for row in _iterate_rows(X)]
        labels = posteriors[0] if posteriors else self._label_by_pattern.values()
        columns = {label: [posterior[label] for posterior in posteriors] for label in labels}
        return dataframe.to_native_frame(columns, like=dataframe.into_frame(X))

    def predict_many(self, X: Any) -> Any:  # noqa: N803
        actions = [self.predict_one(row) for row in _iterate_rows(X)]
        return dataframe.to_native_series(actions, name=None, like=dataframe.into_frame(X))

    def _create_recognizer(self) -> Recognizer:
        self._recognizer = Recognizer(self.model, label=LABEL_COLUMN)
        self._converter = NumericStringConverter(ModelConfiguration(self._recognizer.open_run.model).columns)
        return self._recognizer


def _iterate_rows(frame: Any) -> Iterable[dict[Any, Any]]:
    """A sparse pandas frame, as from `BagOfWords.transform_many`, gives the same dicts as `transform_one`."""
    if hasattr(frame, "iloc") and frame.shape[1] and hasattr(frame, "sparse"):
        return convert_to_dicts(frame.sparse.to_coo(), list(frame.columns))
    rows: Iterable[dict[Any, Any]] = dataframe.into_frame(frame).iter_rows(named=True)
    return rows if frame.shape[1] else [{}] * len(frame)
