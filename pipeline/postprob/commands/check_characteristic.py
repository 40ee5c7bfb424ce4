"""`check_characteristic`: the conformance checks for built-in and plugin characteristics."""

import copy
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from postprob.runtime.recognizer import Recognizer
from postprob_primitives import buffers

_BATCH_SIZES = (1, 7)
_SPLIT_FRACTIONS = (0.3, 0.7)

_PosteriorRows = list[dict[str, Any]]
"""For each input, its index under the key `t` and its non-zero probabilities under the keys `p_PATTERN`."""


def check_characteristic(
    tables: Mapping[str, Any] | Sequence[Mapping[str, Any]], data: pa.Table, label: str = "label"
) -> None:
    """Raise an `AssertionError` that names the violation if a characteristic violates an invariant of the recognizer.

    A characteristic must be deterministic, be independent of the batch size, not look ahead, be unchanged by a
    prediction, and keep its state across a snapshot. `tables` is its `[[characteristic]]` table as a dict, or a list
    of tables with its dependencies first. `data` is a few hundred labelled events on which it produces evidence.
    """
    characteristics = [tables] if isinstance(tables, Mapping) else list(tables)
    model = {"label": label, "preset": "bayes", "characteristic": characteristics}
    data = pa.table(data)

    expected = _run_new_recognizer(model, data)
    _assert_same_posteriors(expected, _run_new_recognizer(model, data), "is not deterministic")
    for batch_size in _BATCH_SIZES:
        actual = _run_new_recognizer(model, data, batch_size)
        _assert_same_posteriors(expected, actual, "depends on the size of batches, or looks ahead within a batch")

    for fraction in _SPLIT_FRACTIONS:
        split_index = max(int(fraction * len(data)), 1)
        prefix, suffix = data[:split_index], data[split_index:]

        actual = _run_new_recognizer(model, _permute_future_events(data, label, split_index))
        _assert_same_posteriors(expected[: split_index + 1], actual[: split_index + 1], "looks ahead")

        actual = _run_after_prediction(model, prefix, suffix, label)
        _assert_same_posteriors(expected[split_index:], actual, "is changed by a prediction")

        actual = _run_after_snapshot(model, prefix, suffix)
        _assert_same_posteriors(expected[split_index:], actual, "loses state in a snapshot")


def _permute_future_events(data: pa.Table, label_column: str, split_index: int) -> pa.Table:
    """Permute everything that the decision at `split_index` must not depend on: its label and all later events."""
    input_order = np.arange(len(data))
    input_order[split_index + 1 :] = input_order[split_index + 1 :][::-1].copy()
    label_order = np.append(input_order[:split_index], np.roll(input_order[split_index:], -1))
    inputs = data.take(buffers.from_numpy(input_order)).drop_columns(label_column)
    labels = data[label_column].take(buffers.from_numpy(label_order))
    return inputs.append_column(label_column, labels)


def _run_new_recognizer(model: Mapping[str, Any], data: pa.Table, batch_size: int | None = None) -> _PosteriorRows:
    with Recognizer(model, batch_size=batch_size) as recognizer:
        return _compute_posteriors(recognizer, data)


def _run_after_prediction(
    model: Mapping[str, Any], prefix: pa.Table, suffix: pa.Table, label_column: str
) -> _PosteriorRows:
    """Return the posteriors of `suffix` after learning `prefix` and then predicting its inputs."""
    with Recognizer(model) as recognizer:
        recognizer.run(prefix)
        recognizer.predict(prefix.drop_columns(label_column))
        return _compute_posteriors(recognizer, suffix)


def _run_after_snapshot(model: Mapping[str, Any], prefix: pa.Table, suffix: pa.Table) -> _PosteriorRows:
    """Return the posteriors of `suffix` from a copy, which is made from the arrays that a snapshot would store."""
    with Recognizer(model) as recognizer:
        recognizer.run(prefix)
        with copy.deepcopy(recognizer) as restored:
            return _compute_posteriors(restored, suffix)


def _compute_posteriors(recognizer: Recognizer, data: pa.Table) -> _PosteriorRows:
    """Run `recognizer` on `data`. Zero probabilities are omitted, so that patterns first seen later have no effect."""
    decisions = recognizer.run(data).decisions
    rows = decisions.to_pylist() if decisions else []
    return [
        {name: value for name, value in row.items() if name == "t" or (name.startswith("p_") and value)} for row in rows
    ]


def _assert_same_posteriors(expected: _PosteriorRows, actual: _PosteriorRows, violation: str) -> None:
    for expected_row, actual_row in zip(expected, actual, strict=True):
        if expected_row != actual_row:
            raise AssertionError(
                f"the characteristic {violation}: at input {expected_row['t']}, "
                f"expected {expected_row}, received {actual_row}"
            )
