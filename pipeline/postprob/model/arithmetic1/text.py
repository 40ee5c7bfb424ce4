"""Categories are hashed as they are spelled, and words are split by the Unicode tables of the running interpreter."""

import re

from postprob_actors.text.functions import TextFunctions
from postprob_actors.text.packed_strings import PackedStrings
from postprob_primitives.hashing import hash_string, hash_strings

_WORD_PATTERN = re.compile(r"\w+")


def split_words(text: str) -> list[str]:
    return _WORD_PATTERN.findall(text.casefold())


def separate_words(texts: PackedStrings) -> PackedStrings:
    return PackedStrings.from_python(" ".join(split_words(text)) for text in texts.to_python())


TEXT_FUNCTIONS = TextFunctions(hash_string, hash_strings, separate_words, format_word=str)
