"""Learn and predict whole batches on a recognizer without a log. Matrices of numbers bypass Arrow."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from postprob.runtime.recognizer import Recognizer
from postprob.runtime.requests import LearnMatrix, PredictBatch
from postprob.schema.events import DecisionBatch, build_dictionary_array
from postprob.schema.floats import widen_floats
from postprob.sources.formats.sparse_matrices import SparseTable, is_sparse_matrix
from postprob.sources.limits import SAMPLE_ROWS
from postprob_primitives import buffers
from postprob_primitives.jit import Array

LABEL_COLUMN = "(label)"
"""The adapters receive labels separately from the inputs, so an input column may be called "label"."""


class BatchAdapter:
    """A batch is a data frame, an array or a sparse matrix. Its columns are `column_names`, whatever it calls them."""

    def __init__(self, recognizer: Recognizer, column_names: Sequence[str]) -> None:
        self._recognizer, self._run = recognizer, recognizer.open_run
        self._column_names = list(column_names)

    @property
    def accepts_matrices(self) -> bool:
        return self._run.matrix_columns == self._column_names

    def learn_batch(self, inputs: Any, row_order: Array, labels: Array, patterns: Sequence[str]) -> None:
        """Learn the rows in `row_order`. `labels` has, for each row of `inputs`, an index into `patterns`."""
        inputs = _widen_matrix(inputs)
        if _is_numeric_matrix(inputs) and not self._run.has_declared_columns:
            sample = row_order[:SAMPLE_ROWS]
            if not np.isnan(inputs[sample]).all(axis=0).any():  # As a table, the sample declares every column.
                self._learn_table(inputs, sample, labels, patterns)
                row_order = row_order[SAMPLE_ROWS:]
        if _is_numeric_matrix(inputs) and self.accepts_matrices and set(self._run.patterns) >= set(patterns):
            self._run.execute(LearnMatrix(inputs, row_order, labels, patterns))
        else:
            self._learn_table(inputs, row_order, labels, patterns)

    def predict_batch(self, inputs: Any) -> DecisionBatch:
        inputs = _widen_matrix(inputs)
        if is_sparse_matrix(inputs):
            inputs = SparseTable(inputs, self._column_names)
        elif not (_is_numeric_matrix(inputs) and self.accepts_matrices):
            inputs = self._take_columns(inputs, np.arange(len(inputs)))
        return self._run.execute(PredictBatch(inputs))

    def _learn_table(self, inputs: Any, row_order: Array, labels: Array, patterns: Sequence[str]) -> None:
        if not len(row_order):
            return
        label_column = build_dictionary_array(labels[row_order], patterns)
        table: object
        if is_sparse_matrix(inputs):
            table = SparseTable(inputs[row_order], self._column_names, {LABEL_COLUMN: label_column.to_pylist()})
        else:
            table = self._take_columns(inputs, row_order) | {LABEL_COLUMN: label_column}
        self._recognizer.run(table, decisions=False)

    def _take_columns(self, inputs: Any, rows: Array) -> dict[str, Any]:
        """Each library selects its own rows, because Arrow cannot hold mixed types, or select from string views."""
        if _is_numeric_matrix(inputs):
            columns = list(np.ascontiguousarray(inputs.take(rows, axis=0).T, np.float64))
        elif isinstance(inputs, np.ndarray):
            columns = list(inputs[rows].T)
        elif hasattr(inputs, "iloc"):
            columns = [series for _, series in inputs.iloc[rows].items()]
        elif isinstance(inputs, pa.Table | pa.RecordBatch):
            columns = inputs.take(buffers.from_numpy(rows)).columns
        else:
            columns = pa.table(inputs[rows]).columns
        return dict(zip(self._column_names, columns, strict=True))


def _is_numeric_matrix(inputs: Any) -> bool:
    return isinstance(inputs, np.ndarray) and inputs.dtype.kind in "biuf"


def _widen_matrix(inputs: Any) -> Any:
    return widen_floats(inputs) if isinstance(inputs, np.ndarray) and inputs.dtype.kind == "f" else inputs
