"""Convert text to a fixed number of values by hashing its words into buckets. No vocabulary is stored."""

import numpy as np

from postprob_actors.messages import ABSENT
from postprob_actors.text.packed_strings import PackedStrings
from postprob_actors.text.tokenizer import SPACE
from postprob_primitives.hashing import hash_bytes
from postprob_primitives.jit import Array, Bytes, Indices, Integers, Matrix, Out, kernel
from postprob_primitives.numerics import float_to_bits, mix_bits, reduce_to_range


def fill_word_buckets(word_lists: PackedStrings, seed: int, out: Array) -> None:
    """Fill `out[bucket, row]` with the hash of the row's longest word in that bucket, or with ABSENT.

    `word_lists` has a string of space-separated words for each row. A word always maps to the same bucket, so a bucket
    is an ordinary characteristic. The longest word wins a collision because it is usually the rarest, and therefore
    the most informative.
    """
    out[:] = ABSENT
    _hash_words(word_lists.get_byte_array(), word_lists.offsets, seed, np.empty(len(out), np.int32), out)


@kernel
def _hash_words(data: Bytes, offsets: Integers, seed: int, max_word_lengths: Out[Indices], out: Out[Matrix]) -> None:
    """Overwrite the buckets that have a word. `max_word_lengths` is scratch space."""
    for row in range(out.shape[1]):
        words = data[offsets[row] : offsets[row + 1]]
        max_word_lengths[:] = 0
        start = 0
        for stop in range(len(words) + 1):
            if stop < len(words) and words[stop] != SPACE:
                continue
            if stop > start:
                word_hash = hash_bytes(words[start:stop], seed)
                bucket = reduce_to_range(mix_bits(float_to_bits(word_hash)), len(out))
                if stop - start > max_word_lengths[bucket]:
                    max_word_lengths[bucket] = stop - start
                    out[bucket, row] = word_hash
            start = stop + 1
