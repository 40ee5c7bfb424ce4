"""A sequence of strings in the form that kernels read: concatenated UTF-8 bytes, with offsets."""

from collections.abc import Iterable
from itertools import accumulate, pairwise
from typing import NamedTuple, Self

import numpy as np
import pyarrow as pa

from postprob_primitives import buffers
from postprob_primitives.jit import Array


class PackedStrings(NamedTuple):
    data: bytes
    offsets: Array
    """String k is data[offsets[k] : offsets[k + 1]]. The dtype is int64."""

    @classmethod
    def from_arrow(cls, strings: pa.Array) -> Self:
        """Pack an Arrow string array. The string at the index of a null is undefined."""
        offsets = buffers.get_offsets(strings)
        return cls(buffers.get_string_bytes(strings), np.subtract(offsets, offsets[0], dtype=np.int64))

    @classmethod
    def from_python(cls, strings: Iterable[str]) -> Self:
        encoded = [string.encode(errors="surrogatepass") for string in strings]
        return cls(b"".join(encoded), np.array([0, *accumulate(map(len, encoded))], np.int64))

    def get_byte_array(self) -> Array:
        return np.frombuffer(self.data, np.uint8)

    def to_python(self) -> list[str]:
        return [self.data[start:stop].decode(errors="surrogatepass") for start, stop in pairwise(self.offsets)]
