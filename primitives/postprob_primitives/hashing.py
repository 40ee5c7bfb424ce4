"""Seeded string hashes, represented as finite floats so that they fit in a matrix of values."""

from functools import lru_cache
from typing import Any

import numpy as np
import pyarrow as pa

from postprob_primitives import buffers
from postprob_primitives.jit import Array, Bytes, Floats, Indices, Out, inline, kernel
from postprob_primitives.numerics import bits_to_float, mix_bits


def hash_strings(strings: pa.Array, seed: int) -> Array:
    """Return the hash of each string as a finite float, and NaN for each null."""
    hashes = np.empty(len(strings))
    data = np.frombuffer(strings.buffers()[2] or b"", np.uint8)
    _fill_string_hashes(data, buffers.get_offsets(strings), seed, hashes)
    if strings.null_count:
        hashes[~buffers.get_validity_mask(strings)] = np.nan
    return hashes


@lru_cache(maxsize=1 << 16)
def hash_string(text: str | None, seed: int) -> float:
    """Return the hash that `hash_strings` computes for `text`, or NaN for None."""
    if text is None:
        return np.nan
    data = np.frombuffer(text.encode(), np.uint8)
    hashes = np.empty(1)
    _fill_string_hashes(data, np.array([0, len(data)], np.int32), seed, hashes)
    return float(hashes[0])


@inline
def convert_to_finite_float(bits: Any) -> Any:
    """Reinterpret a 64-bit hash. Fixing the top two bits of the exponent excludes NaN, infinity and subnormals."""
    return bits_to_float(bits & ~np.uint64(1 << 61) | np.uint64(1 << 62))


@inline
def hash_bytes(data: Bytes, seed: int) -> Any:
    """Hash `data` in big-endian words of 8 bytes, with state = mix_bits(state XOR word) for each word."""
    state = mix_bits(seed + len(data))
    word = np.uint64(0)
    for k in range(len(data)):
        word = (word << np.uint64(8)) | np.uint64(data[k])
        if k & 7 == 7:
            state = mix_bits(state ^ word)
            word = np.uint64(0)
    return convert_to_finite_float(mix_bits(state ^ word))


@kernel
def _fill_string_hashes(data: Bytes, offsets: Indices, seed: int, out: Out[Floats]) -> None:
    """Fill `out[k]` with the hash of data[offsets[k] : offsets[k + 1]]."""
    for k in range(len(out)):
        out[k] = hash_bytes(data[offsets[k] : offsets[k + 1]], seed)
