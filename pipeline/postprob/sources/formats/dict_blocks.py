"""Transpose dicts into cell blocks. Any row may add a key or omit one."""

from collections.abc import Iterator, Mapping, Sequence
from difflib import get_close_matches
from functools import partial
from typing import Any

from postprob.sources.cells import CellBlock, Cells, RowLocator
from postprob.sources.column_layout import ColumnLayout
from postprob.sources.formats.python_columns import convert_python_column
from postprob.sources.key_routing import (
    MAX_DECLARATION_COUNT,
    MAX_NARROW_COLUMN_COUNT,
    OTHER_KEYS,
    FlatRow,
    KeyRouter,
    can_declare_columns,
    compute_max_column_count,
    has_overflow_column,
)
from postprob.sources.limits import SAMPLE_ROWS, compute_python_block_row_count
from postprob.sources.source_layout import get_key_roles

DictRow = Mapping[Any, Any]
_MIN_MISSPELLING_SIMILARITY = 0.8


class DictBlockBuilder:
    """Builds the blocks of a source whose rows are dicts. The rows of a block must be consumed before the next."""

    def __init__(self, layout: ColumnLayout) -> None:
        self._layout = layout
        self._roles = get_key_roles(layout)
        self._seen_names: dict[str, None] = {}  # This is an ordered set. It omits the keys that overflow.
        self._row_count = 0
        self._declaration_count = 0

    def build_blocks(
        self, rows: Sequence[DictRow], locate_row: RowLocator, progress: float | None
    ) -> Iterator[CellBlock]:
        """Yield `rows` as blocks. The more distinct keys they have, the fewer rows each block has."""
        layout = self._layout
        router = KeyRouter(layout.columns, self._roles)
        rows = [router.flatten_row(row) if dict in map(type, row.values()) else row for row in rows]
        name_count = self._count_names(rows)
        start = 0
        while start < len(rows):
            column_count = len(layout.columns)
            can_declare = can_declare_columns(layout.columns, self._declaration_count)
            is_narrow = name_count <= MAX_NARROW_COLUMN_COUNT
            if can_declare:  # New keys are judged on SAMPLE_ROWS rows at a time, unless all of them are sure to fit.
                block_row_count = compute_python_block_row_count(name_count) if is_narrow else SAMPLE_ROWS
            else:
                block_row_count = compute_python_block_row_count(column_count)
            block_rows = rows[start : start + block_row_count]
            if can_declare and (is_narrow or self._count_names(block_rows) <= compute_max_column_count(block_rows)):
                cells = self._transpose_records(block_rows)
            else:
                flat_rows = list(map(router.flatten_row, block_rows))
                cells = self._transpose_routed_rows(self._route_rows(flat_rows, self._declaration_count), {})
            yield self._create_block(cells, len(block_rows), locate_row, start, progress)
            self._declaration_count += len(layout.columns) > column_count
            start += len(block_rows)

    def build_numeric_blocks(
        self, rows: Sequence[FlatRow], locate_row: RowLocator, progress: float | None
    ) -> Iterator[CellBlock]:
        """Yield `rows`, in which an absent number is 0.

        Only the first rows of a run declare columns. A column that was declared later would be null in the earlier
        rows of the log, but 0 when the same rows are read again, so that they would not be recognized on resuming.
        """
        layout = self._layout
        is_start_of_run = not self._row_count and layout.columns.keys() <= set(self._roles.required)
        routed_rows = self._route_rows(rows, 0 if is_start_of_run else MAX_DECLARATION_COUNT)
        new_names = dict.fromkeys(name for row in routed_rows for name in row if name not in layout.columns)
        self._seen_names |= dict.fromkeys((*layout.columns, *new_names, *self._roles.required))
        numeric_names = [
            *(name for name, column in layout.columns.items() if column.kind != "sparse"),
            *sorted(new_names.keys() - {OTHER_KEYS}, key=lambda name: (len(name), name)),  # x2 precedes x10.
        ]
        defaults = dict.fromkeys(filter(layout.is_input, numeric_names), 0.0)
        block_row_count = compute_python_block_row_count(len(defaults))
        for start in range(0, len(rows), block_row_count):
            block_rows = routed_rows[start : start + block_row_count]
            cells = self._transpose_routed_rows(block_rows, defaults)
            yield self._create_block(cells, len(block_rows), locate_row, start, progress)

    def check_required_columns(self) -> None:
        """Raise `InputError` if rows have been read and a required key has appeared in none of them."""
        if not self._row_count:
            return
        present_names = list(self._seen_names)
        if OTHER_KEYS in self._seen_names:
            # An ignored key of sparse rows may be rare, so its absence is an error only if it seems misspelled.
            similar = partial(get_close_matches, possibilities=list(present_names), cutoff=_MIN_MISSPELLING_SIMILARITY)
            present_names += [name for name in self._roles.ignored if not similar(name)]
        self._layout.check_required_columns(dict.fromkeys(present_names))

    def _count_names(self, rows: Sequence[DictRow]) -> int:
        """Return an upper bound on the number of columns if every key of `rows` gets one."""
        return len(set(self._layout.columns).union(*rows))

    def _create_block(
        self, cells: dict[str, Cells], row_count: int, locate_row: RowLocator, start: int, progress: float | None
    ) -> CellBlock:
        self._row_count += row_count
        # A source without progress is a stream, whose first rows may lack a required key such as the label.
        if self._row_count >= SAMPLE_ROWS or progress is not None:
            self.check_required_columns()
        return CellBlock(row_count, cells, lambda row_index: locate_row(start + row_index), progress)

    def _route_rows(self, rows: Sequence[FlatRow], declaration_count: int) -> list[FlatRow]:
        layout = self._layout
        router = KeyRouter(layout.columns, self._roles)
        if layout.request.skip_undeclared and not has_overflow_column(layout.columns):
            return router.drop_unknown_keys(rows)
        return router.route_rows(rows, declaration_count)

    def _transpose_routed_rows(self, rows: Sequence[FlatRow], defaults: Mapping[str, Any]) -> dict[str, Cells]:
        """Transpose rows whose keys are resolved names, and which may all have different keys."""
        values_by_name = {name: [default] * len(rows) for name, default in defaults.items()}
        for row_index, row in enumerate(rows):
            for name, value in row.items():
                if name not in values_by_name:
                    values_by_name[name] = [None] * len(rows)
                values_by_name[name][row_index] = value
        self._seen_names |= dict.fromkeys(values_by_name)
        is_selected = self._layout.is_selected
        return {name: convert_python_column(values) for name, values in values_by_name.items() if is_selected(name)}

    def _transpose_records(self, rows: Sequence[DictRow]) -> dict[str, Cells]:
        """Transpose rows whose keys all get columns. Names are resolved once for each distinct tuple of keys."""
        layout = self._layout
        values_by_name: dict[str, list[Any]] = {}
        # A key's destination is None if it is not selected.
        destinations_by_keys: dict[tuple[Any, ...], list[list[Any] | None]] = {}
        for row_index, row in enumerate(rows):
            keys = tuple(row)
            if keys not in destinations_by_keys:
                names = layout.resolve_names([str(key) for key in keys])
                self._seen_names.update(dict.fromkeys(names))
                for name in names:
                    if name not in values_by_name and layout.is_selected(name):
                        values_by_name[name] = [None] * len(rows)
                destinations_by_keys[keys] = [values_by_name.get(name) for name in names]
            for destination, value in zip(destinations_by_keys[keys], row.values(), strict=True):
                if destination is not None:
                    destination[row_index] = value
        return {name: convert_python_column(values) for name, values in values_by_name.items()}
