"""A 64-bit digest of each input's values. A missing value adds nothing, so columns declared later do not change it."""

from typing import Annotated

import numpy as np
import pyarrow as pa

from postprob.schema.events import INPUT, EventBatch
from postprob_primitives import buffers
from postprob_primitives.hashing import hash_string, hash_strings
from postprob_primitives.jit import Array, Floats, Indices, Out, kernel
from postprob_primitives.numerics import float_to_bits, mix_bits

Digests = Annotated[Array, np.uint64, 1]


def compute_digests(inputs: pa.RecordBatch, row_count: int) -> Array:
    digests = np.ones(row_count, np.uint64)
    for name, column in zip(inputs.schema.names, inputs.columns, strict=True):
        if pa.types.is_list(column.type):
            _add_column(encode_as_floats(column.values), buffers.get_offsets(column), hash_string(name, 0), digests)
        else:
            _add_column(encode_as_floats(column), np.empty(0, np.int32), hash_string(name, 0), digests)
    return digests


def encode_as_floats(column: pa.Array) -> Array:
    """Map equal cells to equal floats, and nulls to NaN."""
    if pa.types.is_string(column.type):
        return hash_strings(column, 0)
    if pa.types.is_dictionary(column.type):
        if len(column) < len(column.dictionary):
            return hash_strings(column.dictionary_decode(), 0)
        hashes = np.append(hash_strings(column.dictionary, 0), np.nan)
        values = hashes.take(buffers.to_numpy(column.indices, np.int32), mode="clip")
    elif pa.types.is_timestamp(column.type):
        values = buffers.to_numpy(column, np.int64).astype(np.float64)
    else:
        values = buffers.to_numpy(column, np.float64)
    return np.where(buffers.get_validity_mask(column), values, np.nan) if column.null_count else values


@kernel
def _add_column(values: Floats, list_offsets: Indices, salt: float, digests: Out[Digests]) -> None:
    """Add a hash of (value, salt, index in its list) to each row's digest. `list_offsets` is empty for scalars."""
    for row in range(len(digests)):
        start, stop = (list_offsets[row], list_offsets[row + 1]) if len(list_offsets) else (row, row + 1)
        for k in range(start, stop):
            if values[k] == values[k]:  # Adding 0.0 below turns -0.0 into 0.0.
                position_hash = mix_bits(float_to_bits(salt) + np.uint64(k - start))
                digests[row] += mix_bits(float_to_bits(values[k] + 0.0) ^ position_hash)


def compute_fingerprints(inputs: pa.RecordBatch, labels: pa.Array | None, row_count: int) -> Array:
    """Return a matrix with each row's digest in row 0 and its label's hash in row 1.

    If there is no input column, the label hash also serves as the digest.
    """
    label_hashes = np.nan_to_num(np.zeros(row_count) if labels is None else encode_as_floats(labels)).view(np.uint64)
    return np.stack([compute_digests(inputs, row_count) if inputs.num_columns else label_hashes, label_hashes])


def compute_input_fingerprints(events: EventBatch) -> Array:
    labels = events.labels.filter(buffers.from_numpy(events.kind == INPUT))
    return compute_fingerprints(events.inputs, labels, events.input_count)
