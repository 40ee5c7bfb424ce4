"""Decide which keys of sparse rows become columns, and which overflow into the sparse column `OTHER_KEYS`.

Every event has a cell for every column, and each declaration of columns lays the model out again, so both are bounded.
Once `OTHER_KEYS` is declared, no further key gets a column. A key therefore never changes sides, and the declared
columns alone determine where it goes, on resuming and in `predict` as in the original run.
"""

from collections import Counter
from collections.abc import Mapping, Sequence, Sized
from dataclasses import dataclass
from functools import cached_property, lru_cache
from itertools import chain
from typing import Any

from postprob.schema.column_names import flatten_row, normalize_column_name
from postprob.schema.columns import Column
from postprob.schema.scalars import to_builtin
from postprob.sources.limits import MAX_COLUMN_COUNT
from postprob.sources.sparse_values import decode_sparse, encode_sparse

OTHER_KEYS = "(other keys)"
MAX_NARROW_COLUMN_COUNT = 256
"""Up to this many columns are cheap, however few of their cells have a value."""
_MAX_NARROW_COLUMN_COUNT_FOR_ONE_ROW = 64
"""A single call pays for each column separately, and one row cannot show which of its keys are frequent."""
MAX_CELLS_PER_VALUE = 4
"""With more columns than that, at least one cell in this many must have a value."""
MAX_DECLARATION_COUNT = 64
_MIN_FREQUENT_KEY_FRACTION = 0.1

FlatRow = dict[str, Any]


@dataclass(frozen=True)
class KeyRoles:
    """The names that the model gives a meaning. None of them overflows."""

    non_inputs: tuple[str, ...] = ()
    """The label, the id and `known_at`."""
    ignored: tuple[str, ...] = ()
    required: tuple[str, ...] = ()
    """The inputs that always get a column."""

    @cached_property
    def _normalized_ignored_names(self) -> frozenset[str]:
        return frozenset(map(normalize_column_name, self.ignored))

    def is_ignored(self, name: str) -> bool:
        return bool(self.ignored) and normalize_column_name(name) in self._normalized_ignored_names

    def is_non_input(self, name: str) -> bool:
        return normalize_column_name(name) in map(normalize_column_name, self.non_inputs)


def has_overflow_column(columns: Mapping[str, Column]) -> bool:
    return OTHER_KEYS in columns and columns[OTHER_KEYS].kind == "sparse"


def can_declare_columns(columns: Mapping[str, Column], declaration_count: int) -> bool:
    return declaration_count < MAX_DECLARATION_COUNT and not has_overflow_column(columns)


def compute_max_column_count(rows: Sequence[Sized]) -> int:
    """Return the number of columns that the values in `rows` justify."""
    dense_column_count = MAX_CELLS_PER_VALUE * sum(map(len, rows)) // len(rows)
    narrow_column_count = MAX_NARROW_COLUMN_COUNT if len(rows) > 1 else _MAX_NARROW_COLUMN_COUNT_FOR_ONE_ROW
    return min(max(narrow_column_count, dense_column_count), MAX_COLUMN_COUNT - 1)


def route_keys(
    row: Mapping[Any, Any], columns: Mapping[str, Column], roles: KeyRoles, declaration_count: int = 0
) -> FlatRow:
    """Return the inputs of one row as a flat dict, with the keys that get no column encoded under `OTHER_KEYS`.

    `columns` are the declared columns, and `declaration_count` is the number of times that the run has declared some.

    >>> columns = {"size": Column("number"), OTHER_KEYS: Column("sparse")}
    >>> route_keys({"size": 2, "red": 1, "user": {"name": "Ada"}}, columns, KeyRoles(ignored=("user",)))
    {'size': 2, '(other keys)': '{"red":1}'}
    """
    router = KeyRouter(columns, roles)
    flat_row = router.flatten_row(row)
    (routed_row,) = router.route_rows([flat_row], declaration_count)
    for name in (*roles.non_inputs, *roles.ignored):
        routed_row.pop(name, None)
    return routed_row


class KeyRouter:
    """Routes rows, given the columns that are declared when it is created."""

    def __init__(self, columns: Mapping[str, Column], roles: KeyRoles) -> None:
        self._columns = columns
        self._roles = roles
        self._known_names = _index_names((*columns, *roles.non_inputs, *roles.ignored, *roles.required))

    def flatten_row(self, row: Mapping[Any, Any], prefix: str = "") -> FlatRow:
        """Like `flatten_row`, but drop what an ignored object contains, and encode the object of a sparse column."""
        flat_row: FlatRow = {}
        for key, value in row.items():
            name = to_builtin(f"{prefix}{key}".strip())
            if not isinstance(value, dict):
                flat_row[name] = value
            elif self._roles.is_ignored(name):
                nested_items = flatten_row(value, f"{name}.").items()
                flat_row |= {name: None} | {path: item for path, item in nested_items if self._roles.is_non_input(path)}
            elif name == OTHER_KEYS or self._columns.get(name) == Column("sparse"):
                flat_row[name] = encode_sparse(self.flatten_row(value))
            else:
                flat_row |= self.flatten_row(value, f"{prefix}{key}.")
        return flat_row

    def route_rows(self, rows: Sequence[FlatRow], declaration_count: int) -> list[FlatRow]:
        """Return `rows` with each key in the spelling of its column, and the other keys encoded under `OTHER_KEYS`."""
        splits = [self._split_row(row, self._known_names) for row in rows]
        if can_declare_columns(self._columns, declaration_count):
            new_rows = [new_values for _, new_values in splits]
            if new_names := self._select_new_columns(new_rows, compute_max_column_count(rows)):
                splits = self._split_rows_with_new_names(rows, new_names)
        return [self._add_overflow(*split) if split[1] else split[0] for split in splits]

    def drop_unknown_keys(self, rows: Sequence[FlatRow]) -> list[FlatRow]:
        return [self._split_row(row, self._known_names)[0] for row in rows]

    def _split_rows_with_new_names(
        self, rows: Sequence[FlatRow], new_names: list[str]
    ) -> list[tuple[FlatRow, FlatRow]]:
        """The spellings of one name share a column, unless a row has several of them."""
        index = _NameIndex((*self._known_names.names, *_NameIndex(new_names).by_normalized_name.values()))
        splits = [self._split_row(row, index) for row in rows]
        if other_spellings := set(new_names).intersection(key for _, new_values in splits for key in new_values):
            index = _NameIndex((*index.names, *sorted(other_spellings)))
            splits = [self._split_row(row, index) for row in rows]
        return splits

    def _select_new_columns(self, new_rows: Sequence[FlatRow], max_column_count: int) -> list[str]:
        """Return all the keys of `new_rows` if there is room for their columns, and otherwise the frequent ones."""
        row_count_by_key = Counter(chain.from_iterable(new_rows))
        free_column_count = max(max_column_count - len(self._columns), 0)
        if len(row_count_by_key) > free_column_count:
            min_row_count = max(2, _MIN_FREQUENT_KEY_FRACTION * len(new_rows))
            frequent_keys = {
                key for key, count in row_count_by_key.most_common(free_column_count) if count >= min_row_count
            }
            return [key for key in row_count_by_key if key in frequent_keys]
        return list(row_count_by_key)

    def _split_row(self, row: FlatRow, known_names: "_NameIndex") -> tuple[FlatRow, FlatRow]:
        """Return the values of the known names, and the other values that are not missing."""
        known_values: FlatRow = {}
        new_values: FlatRow = {}
        for key, value in row.items():
            if key in known_names.names or key == OTHER_KEYS:
                known_values[key] = value
                continue
            name = known_names.by_normalized_name.get(normalize_column_name(key))
            if name is not None and (self._roles.is_ignored(name) or (name not in row and name not in known_values)):
                known_values[name] = value
            elif type(value) is int or (type(value) is float and value == value) or not _is_missing(value):
                new_values[key] = value
        return known_values, new_values

    def _add_overflow(self, known_values: FlatRow, new_values: FlatRow) -> FlatRow:
        """A row that was exported from a run may already have a cell for `OTHER_KEYS`."""
        known_values[OTHER_KEYS] = encode_sparse({**(decode_sparse(known_values.get(OTHER_KEYS)) or {}), **new_values})
        return known_values


class _NameIndex:
    def __init__(self, names: Sequence[str]) -> None:
        self.names = dict.fromkeys(names)  # This is an ordered set.
        self.by_normalized_name = {normalize_column_name(name): name for name in reversed(names)}


_index_names = lru_cache(maxsize=16)(_NameIndex)
"""Single calls create a router for each row."""


def _is_missing(value: Any) -> bool:
    value = to_builtin(value)
    return value is None or (isinstance(value, str) and not value)
