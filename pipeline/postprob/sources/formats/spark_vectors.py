"""Spark ML vectors, stored as structs. A sparse vector has `size` and `indices`; a dense one only `values`."""

from itertools import pairwise

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from postprob.schema.columns import Column
from postprob.sources import arrays
from postprob.sources.cells import Cells
from postprob.sources.key_routing import MAX_CELLS_PER_VALUE
from postprob.sources.limits import MAX_ARRAY_SIZE
from postprob.sources.sparse_values import encode_sparse
from postprob_primitives import buffers

_FIELD_NAMES = ["type", "size", "indices", "values"]
_MAX_SHORT_VECTOR_SIZE = 1024
"""A vector of up to this size is an array, however few of its elements are stored."""


def is_vector_type(data_type: pa.DataType) -> bool:
    if not pa.types.is_struct(data_type) or data_type.names != _FIELD_NAMES:
        return False
    return bool(pa.types.is_integer(data_type["type"].type)) and arrays.is_array_type(data_type["values"].type)


def estimate_vector_bytes(vectors: pa.StructArray) -> int:
    """Estimate the memory that `vectors` need after conversion."""
    short_sizes = np.minimum(_get_sizes(vectors), _MAX_SHORT_VECTOR_SIZE)
    return max(8 * int(short_sizes.sum()), MAX_CELLS_PER_VALUE * int(vectors.nbytes))


def convert_vectors(vectors: pa.StructArray, column: Column | None) -> Cells:
    """Return arrays, or sparse cells by index. `column` is the declaration, if there is one already."""
    _, _, index_lists, value_lists = vectors.flatten()
    sizes = _get_sizes(vectors)
    elements, stored_counts = arrays.extract_elements(value_lists)
    values = np.asarray(buffers.to_numpy(arrays.convert_to_float64(elements), np.float64))
    row_indices = np.repeat(np.arange(len(vectors)), stored_counts)
    stored_offsets = np.concatenate(([0], np.cumsum(stored_counts)))
    indices = np.arange(len(values)) - stored_offsets[row_indices]
    is_sparse = _is_sparse(vectors)
    if is_sparse.any():
        index_elements, index_counts = arrays.extract_elements(index_lists.filter(buffers.from_numpy(is_sparse)))
        if (index_counts != stored_counts[is_sparse]).any():
            raise ValueError("a Spark sparse vector has different numbers of indices and values")
        indices[is_sparse[row_indices]] = buffers.to_numpy(index_elements.cast(pa.int64()), np.int64)
    if (sizes < 0).any() or ((indices < 0) | (indices >= sizes[row_indices])).any():
        raise ValueError("a Spark sparse vector has an index beyond its size")

    is_mostly_zero = sizes.max(initial=0) > _MAX_SHORT_VECTOR_SIZE and sizes.sum() > MAX_CELLS_PER_VALUE * len(values)
    if is_mostly_zero if column is None else column.kind == "sparse":
        entries = list(zip(map(str, indices.tolist()), values.tolist(), strict=True))
        rows = (entries[start:stop] for start, stop in pairwise(stored_offsets.tolist()))
        return Cells.from_python([encode_sparse({key: value for key, value in row if value}) for row in rows])
    if sizes.max(initial=0) > MAX_ARRAY_SIZE:
        raise ValueError(f"a Spark vector has {sizes.max():,} elements, and the limit is {MAX_ARRAY_SIZE:,}")
    dense_values = np.zeros(sizes.sum())
    dense_values[(np.cumsum(sizes) - sizes)[row_indices] + indices] = values
    return Cells(arrays.build_list_array(buffers.from_numpy(dense_values), sizes, buffers.get_validity_mask(vectors)))


def _is_sparse(vectors: pa.StructArray) -> buffers.Mask:
    vector_types = buffers.to_numpy(vectors.field("type").cast(pa.int64()), np.int64)
    return np.asarray(buffers.get_validity_mask(vectors) & (vector_types == 0))


def _get_sizes(vectors: pa.StructArray) -> NDArray[np.int64]:
    _, declared_sizes, _, value_lists = vectors.flatten()
    _, stored_counts = arrays.extract_elements(value_lists)
    is_declared = _is_sparse(vectors) & buffers.get_validity_mask(declared_sizes)
    return np.where(is_declared, buffers.to_numpy(declared_sizes.cast(pa.int64()), np.int64), stored_counts)
