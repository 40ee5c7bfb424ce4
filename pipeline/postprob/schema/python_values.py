"""Convert Python values, from a dict or a journal record, to the Arrow types of their column kinds."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from postprob.schema.columns import Column
from postprob.schema.events import build_dictionary_array
from postprob_primitives import buffers
from postprob_primitives.jit import Array


def build_record_batch(rows: Sequence[Sequence[Any]], columns: Mapping[str, Column]) -> pa.RecordBatch:
    """Each row has a cell for each column, in the order of `columns`."""
    arrays = [_build_array([row[index] for row in rows], column) for index, column in enumerate(columns.values())]
    return pa.RecordBatch.from_arrays(arrays, names=list(columns))


def _build_array(cells: Sequence[Any], column: Column) -> pa.Array:
    match column.kind:
        case "number":
            return buffers.from_optional(cells, np.float64)
        case "category":
            return dictionary_encode_names(cells)
        case "text" | "sparse":
            return buffers.from_strings(cells)
        case "time":
            times = np.array(cells, "M8[us]")
            return buffers.from_numpy(times.view(np.int64), ~np.isnat(times)).view(pa.timestamp("us"))
        case "array":
            offsets = buffers.from_numpy(np.cumsum([0, *(len(cell or ()) for cell in cells)], dtype=np.int32))
            elements = buffers.from_optional([element for cell in cells for element in cell or ()], np.float64)
            is_null = buffers.from_numpy(np.array([cell is None for cell in cells], bool))
            return pa.ListArray.from_arrays(offsets, elements, mask=is_null)


def factorize_names(names: Sequence[str | None]) -> tuple[Array, tuple[str, ...]]:
    """Return each row's index among the distinct names, or -1 for None, and those names in order of appearance."""
    index_by_name: dict[str, int] = {}
    indices = [-1 if name is None else index_by_name.setdefault(name, len(index_by_name)) for name in names]
    return np.array(indices, np.int32), tuple(index_by_name)


def dictionary_encode_names(names: Sequence[str | None]) -> pa.DictionaryArray:
    return build_dictionary_array(*factorize_names(names))
