"""The values of a plan. Each is computed once for an input, however many characteristics use it."""

from collections.abc import Hashable, Iterable, Sequence
from typing import Any

from postprob_actors.plan import Extraction, ExtractionKind, Term, Value, ValueType

MAX_PLAN_SIZE = 32_000
"""The maximum number of characteristics in a plan, and the maximum number of values."""


class ValueTable(list[Value]):
    """An append-only list of values. Adding a value again returns the index that it already has."""

    def __init__(self) -> None:
        self.extractions: list[Extraction] = []
        self._index_by_key: dict[Hashable, int] = {}
        self._tree_features: dict[int, None] = {}

    @property
    def tree_features(self) -> tuple[int, ...]:
        """The indices of the values that trees may test, in the order of their first use."""
        return tuple(self._tree_features)

    def add_extracted(
        self, kind: ExtractionKind, columns: Sequence[str], names: Sequence[str], value_type: ValueType, **options: Any
    ) -> range:
        """Add a value for each of `names`, which the extractor's `kind` kernel computes from one input's `columns`."""
        # The options of "sums" are arrays, whose repr is truncated, so the first name identifies that extraction.
        key = (kind, tuple(columns), len(names), names[0] if kind == "sums" else repr(options))
        if key not in self._index_by_key:
            self._index_by_key[key] = len(self)
            self.extractions.append(Extraction(kind, tuple(columns), len(self), len(names), options))
            self.extend(Value(name, value_type) for name in names)
        first_index = self._index_by_key[key]
        return range(first_index, first_index + len(names))

    def add_tracked(self, value: Value) -> int:
        """Add a value that the tracker computes from earlier events, and return its index."""
        key = (value.history_kind, value.source, value.lag, value.key)
        if key not in self._index_by_key:
            self._index_by_key[key] = len(self)
            self.append(value)
        return self._index_by_key[key]

    def add_rank(self, value_index: int) -> int:
        """Add the rank of a number among its earlier values, and return the rank's index."""
        return self.add_tracked(Value(self[value_index].name, "number", "rank", value_index))

    def add_tree_features(self, value_indices: Iterable[int]) -> None:
        self._tree_features |= dict.fromkeys(value_indices)

    def get_raw_index(self, term: Term) -> int:
        """Return the index of the term's value or, if that is a rank, of the number that it ranks."""
        value = self[term.value]
        return value.source if value.history_kind == "rank" else term.value
