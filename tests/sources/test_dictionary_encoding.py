"""The dictionary-encoding kernel, compared with Arrow's encoder."""

import numpy as np
import pyarrow as pa
import pytest

from postprob.sources.formats.dictionary_encoding import dictionary_encode_strings


@pytest.mark.parametrize("vocabulary_size", [1, 40, 70_000])
def test_encoding_equals_arrow_dictionary_encode(vocabulary_size):
    rng = np.random.default_rng(vocabulary_size)
    vocabulary = [bytes(rng.integers(0, 3, length, np.uint8)) for length in rng.integers(0, 20, vocabulary_size)]
    strings = pa.array([vocabulary[i] for i in rng.integers(vocabulary_size, size=60_003)], pa.binary())
    sliced_strings = strings[3:]  # A slice has a nonzero offset into its buffers.
    assert dictionary_encode_strings(sliced_strings).equals(sliced_strings.dictionary_encode())
