"""Which labels a run accepts, and which spellings of a label are one pattern."""

import re
from collections.abc import Collection, Iterable

import numpy as np
import pyarrow as pa

from postprob.runtime.ingest.rejection import RejectedRow
from postprob.schema.errors import InputError
from postprob.schema.events import build_dictionary_array, encode_names
from postprob.schema.names import MAX_PATTERN_COUNT, get_label_equivalence_key, replace_dictionary
from postprob.sources.text_parsers import is_missing_marker
from postprob_primitives import buffers

_NUMBER_REGEX = re.compile(r"[-+]?[0-9.]+|true|false")


class PatternRegistry:
    def __init__(self, seen: Iterable[str], allowed: tuple[str, ...] | None) -> None:
        self._seen: set[str] = set()
        self._spelling_by_key: dict[str, str] = {}
        for label in (*seen, *(allowed or ())):
            self._add_spelling(label)
        self.allowed = allowed
        """The only valid labels, if a table of the model has an entry for each pattern. Otherwise None."""

    def register_label(self, label: str) -> None:
        """Raise `InputError` if `label` is not allowed, or would exceed `MAX_PATTERN_COUNT`."""
        if self.allowed is not None and label not in self.allowed:
            remedy = f"The model's tables have entries for {', '.join(self.allowed)}. Correct the label, or the tables."
            raise InputError(f'the label "{label}" is not among the patterns', remedy)
        if label not in self._seen and len(self._seen) >= MAX_PATTERN_COUNT:
            problem = f'the label "{label}" would be pattern number {MAX_PATTERN_COUNT + 1:,}, which is over the limit'
            raise InputError(problem, "Check that the label column holds classes, not ids or measurements.")
        if label not in self._seen:
            self._add_spelling(label)

    def respell_label(self, label: str) -> str:
        """Return the run's own spelling of `label`, such as "true" for "1". Decimal fractions stay as they are."""
        if label in self._seen or "." in label:
            return label
        return self._spelling_by_key.get(get_label_equivalence_key(label), label)

    def respell_labels(self, labels: pa.DictionaryArray, earlier_labels: Collection[str]) -> pa.DictionaryArray:
        """Apply `respell_label` in row order, so that the first spelling wins however the rows are batched.

        "1.50" also becomes "1.5" if that is among `earlier_labels`, the patterns from before this source, unless the
        batch has both: they are then distinct names, as section 1.10 and section 1.1 are.
        """
        names = labels.dictionary.to_pylist()
        if self._seen.issuperset(names):
            return labels
        if earlier_labels and all(map(_NUMBER_REGEX.fullmatch, earlier_labels)):
            # A reader recognizes NA as a missing label by the numbers beside it. Here the run's patterns are those.
            is_marker = np.array([is_missing_marker(name) for name in names])
            if is_marker.any():
                indices = encode_names(labels, {name: index for index, name in enumerate(names)})
                labels = build_dictionary_array(np.where(is_marker[indices], -1, indices), names)
        used_names: dict[str, int] = {}
        encode_names(labels, used_names)
        spelling_by_key, spelling_by_name = dict(self._spelling_by_key), {}
        for name in (name for name in used_names if name not in self._seen):
            spelling = spelling_by_key.setdefault(get_label_equivalence_key(name), name)
            if "." not in name + spelling or (spelling in earlier_labels and spelling not in used_names):
                spelling_by_name[name] = spelling
        spellings = [spelling_by_name.get(name, name) for name in names]
        return labels if spellings == names else replace_dictionary(labels, buffers.from_strings(spellings))

    def list_labels(self) -> frozenset[str]:
        return frozenset(self._seen)

    def _add_spelling(self, label: str) -> None:
        self._seen.add(label)
        self._spelling_by_key.setdefault(get_label_equivalence_key(label), label)

    def register_labels(self, labels: pa.DictionaryArray | None) -> RejectedRow | None:
        """Register `labels` in row order, and return the first row whose label is rejected."""
        accepted = self._seen if self.allowed is None else self.allowed
        if labels is None or set(labels.dictionary.to_pylist()).issubset(accepted):
            return None
        indices_by_label: dict[str, int] = {}
        label_indices = encode_names(labels, indices_by_label)
        for label, index in indices_by_label.items():
            try:
                self.register_label(label)
            except InputError as error:
                return RejectedRow(int(np.argmax(label_indices == index)), error.problem, error.remedy)
        return None
