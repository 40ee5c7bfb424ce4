"""Recover the text behind the hashes of one input, for `explain`. The actors store only the hashes."""

from collections.abc import Mapping
from typing import Any

from postprob.model.configuration import ModelConfiguration
from postprob_actors.extractor.sparse import index_sparse_entries
from postprob_actors.text.packed_strings import PackedStrings
from postprob_primitives.hashing import hash_string


def index_input_texts(configuration: ModelConfiguration, cells: Mapping[str, Any]) -> dict[float, str]:
    """Return each category, word and sparse entry of an input's `cells`, by its hash."""
    text_functions, seed = configuration.model.text_functions, configuration.model.seed
    text_by_hash = {}
    category_by_hash = {}
    for name, column in configuration.columns.items():
        cell = cells.get(name)
        if not isinstance(cell, str):
            continue
        if column.kind == "sparse":
            for entry_hash, (key, value) in index_sparse_entries(cell, seed).items():
                text_by_hash[entry_hash] = f"{key} = {value:.10g}" if isinstance(value, float) else f"{key} = {value}"
            continue
        category_by_hash[text_functions.hash_category(cell, seed)] = cell
        for word in text_functions.separate_words(PackedStrings.from_python([cell])).to_python()[0].split():
            text_by_hash[hash_string(word, seed)] = text_functions.format_word(word)
    return text_by_hash | category_by_hash
