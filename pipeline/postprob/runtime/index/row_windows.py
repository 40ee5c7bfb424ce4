"""Hashes of windows of consecutive rows, by which a file that overlaps logged rows is recognized.

The index holds a sample of the logged windows, and every window of a new file is looked up. So any overlap that is
longer than the sampling stride is found, wherever it starts.
"""

import numpy as np
import pyarrow as pa

from postprob.runtime.index.digests import compute_digests
from postprob_primitives import buffers
from postprob_primitives.jit import Array

WINDOW_SIZES = 8, 64
"""The longer window serves tables with few distinct rows, in which 8 rows are often equal by chance."""
_TARGET_SAMPLE_COUNT = 1024
_MAX_STRIDE_IN_WINDOWS = 32
_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)


def hash_windows(digests: Array, size: int) -> Array:
    """Hash each `size` consecutive digests along the last axis. `size` must be a power of 2."""
    hashes, width = digests, 1
    while width < size:
        hashes = hashes * _MULTIPLIER
        hashes = (hashes ^ (hashes >> np.uint64(29)))[..., :-width] * _MULTIPLIER + hashes[..., width:]
        width *= 2
    return hashes


def sample_window_hashes(inputs: pa.RecordBatch) -> Array:
    """Hash the first and the last window of each size, and others at a stride that grows with the row count."""
    samples = [np.empty(0, np.uint64)]
    for size in (size for size in WINDOW_SIZES if size <= inputs.num_rows):
        stride = size * int(
            np.clip(inputs.num_rows // (WINDOW_SIZES[0] * _TARGET_SAMPLE_COUNT), 1, _MAX_STRIDE_IN_WINDOWS)
        )
        starts = np.append(np.arange(0, inputs.num_rows - size, stride), inputs.num_rows - size)
        rows = (starts[:, None] + np.arange(size)).ravel()
        digests = compute_digests(inputs.take(buffers.from_numpy(rows)), len(rows))
        samples.append(hash_windows(digests.reshape(-1, size), size)[:, 0])
    return np.unique(np.concatenate(samples))
