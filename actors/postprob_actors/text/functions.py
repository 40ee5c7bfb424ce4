"""The operations on strings that an arithmetic version defines."""

from collections.abc import Callable
from typing import NamedTuple

import pyarrow as pa

from postprob_actors.text import categories, tokenizer
from postprob_actors.text.packed_strings import PackedStrings
from postprob_primitives.jit import Array


class TextFunctions(NamedTuple):
    hash_category: Callable[[str | None, int], float]
    hash_categories: Callable[[pa.Array, int], Array]
    separate_words: Callable[[PackedStrings], PackedStrings]
    format_word: Callable[[str], str]
    """Converts a result of `separate_words` for display. It affects no hash."""


CURRENT_TEXT_FUNCTIONS = TextFunctions(
    categories.hash_category, categories.hash_categories, tokenizer.separate_words, tokenizer.compose_word
)
