"""Read SciPy sparse matrices, at a cost that grows with the number of stored values. SciPy is not imported."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any

import numpy as np

from postprob.schema.floats import widen_floats
from postprob.sources.cells import CellBlock, create_row_locator
from postprob.sources.column_layout import ColumnLayout
from postprob.sources.formats.dict_blocks import DictBlockBuilder
from postprob.sources.key_routing import MAX_NARROW_COLUMN_COUNT, FlatRow
from postprob.sources.limits import compute_python_block_row_count


@dataclass(frozen=True)
class SparseTable:
    """A sparse matrix with names for its columns, and further columns such as the label."""

    matrix: Any
    column_names: Sequence[str] | None = None
    """The default is x0, x1 and so on."""
    dense_columns: Mapping[str, Sequence[Any]] = field(default_factory=dict)


def is_sparse_matrix(data: object) -> bool:
    return hasattr(data, "tocsr") and getattr(data, "ndim", 0) == 2


def read_sparse_table(table: SparseTable, layout: ColumnLayout) -> Iterator[CellBlock]:
    matrix = table.matrix.tocsr()
    row_count, column_count = matrix.shape
    builder = DictBlockBuilder(layout)
    batch_size = compute_python_block_row_count(matrix.nnz // max(row_count, 1))
    for start in range(0, row_count, batch_size):
        stop = min(start + batch_size, row_count)
        rows = convert_to_dicts(matrix[start:stop], table.column_names)
        if start == 0 and column_count <= MAX_NARROW_COLUMN_COUNT:  # Even a column of zeros is declared.
            names = table.column_names or [f"x{index}" for index in range(column_count)]
            rows[0] = dict.fromkeys(names, 0.0) | rows[0]
        for name, values in table.dense_columns.items():
            for row, value in zip(rows, values[start:stop], strict=True):
                row[name] = value
        yield from builder.build_numeric_blocks(rows, create_row_locator("row", start), progress=stop / row_count)


def convert_to_dicts(matrix: Any, column_names: Sequence[Any] | None) -> list[FlatRow]:
    """Return the elements of each row that are not 0, by column name."""
    matrix = matrix.tocsr(copy=True)
    matrix.sum_duplicates()
    matrix.eliminate_zeros()
    indices, offsets = matrix.indices.tolist(), matrix.indptr.tolist()
    names = [f"x{index}" for index in indices] if column_names is None else [column_names[index] for index in indices]
    values = (widen_floats(matrix.data) if matrix.dtype.kind == "f" else matrix.data.astype(np.float64)).tolist()
    return [dict(zip(names[start:stop], values[start:stop], strict=True)) for start, stop in pairwise(offsets)]
