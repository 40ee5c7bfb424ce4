"""The layout of a source whose columns are not only those of its header: partition columns, and overflowing keys."""

import re
from collections.abc import Collection, Sequence
from dataclasses import replace

import pyarrow as pa

from postprob.schema.column_names import normalize_column_name
from postprob.schema.names import decode_dictionary
from postprob.sources.arrays import convert_to_float64
from postprob.sources.cells import CellBlock, Cells
from postprob.sources.column_layout import ColumnLayout
from postprob.sources.key_routing import OTHER_KEYS, KeyRoles, has_overflow_column
from postprob.sources.partitions import PartitionValue
from postprob.sources.request import ReadRequest
from postprob.sources.sparse_values import decode_sparse, encode_sparse
from postprob.sources.text_parsers import interpret_number
from postprob_primitives import buffers

_IDENTIFIER_REGEX = re.compile(r"0\d+|-?\d{16,}")


class SourceLayout(ColumnLayout):
    """Readers use it as a `ColumnLayout`. `complete_block` then adds the cells that they do not provide."""

    def __init__(self, source_name: str, request: ReadRequest, partition: Sequence[PartitionValue]) -> None:
        super().__init__(source_name, request)
        roles = get_key_roles(self)
        self._named_columns = {*roles.non_inputs, *roles.ignored, *roles.required}
        known_names = set(map(normalize_column_name, (*self._named_columns, *self.columns))) if partition else set()
        values = [item for item in partition if not item.is_optional or normalize_column_name(item.name) in known_names]
        self._partition_by_name = dict(zip(self.resolve_names([item.name for item in values]), values, strict=True))

    def is_input(self, name: str) -> bool:
        return super().is_input(name) or self._is_overflowing(name)

    def check_required_columns(self, present_names: Collection[str]) -> None:
        """In a run with sparse rows, a source may lack any declared column."""
        sparse_names = self.columns if has_overflow_column(self.columns) else ()
        super().check_required_columns(dict.fromkeys((*present_names, *self._partition_by_name, *sparse_names)))

    def complete_block(self, block: CellBlock) -> CellBlock:
        """Add the partition columns, and merge the undeclared columns into `OTHER_KEYS` if the run has it."""
        cells_by_name = dict(block.cells)
        for name, item in self._partition_by_name.items():
            if name not in cells_by_name and self.is_selected(name):
                cells_by_name[name] = item.build_cells(block.row_count)
        if overflow := {name: cells_by_name.pop(name) for name in list(filter(self._is_overflowing, cells_by_name))}:
            cells_by_name[OTHER_KEYS] = _merge_into_sparse(overflow, cells_by_name.get(OTHER_KEYS), block.row_count)
        return replace(block, cells=cells_by_name)

    def _is_overflowing(self, name: str) -> bool:
        if name in self.columns or name in self._named_columns or not has_overflow_column(self.columns):
            return False
        return name not in self._non_input_names


def get_key_roles(layout: ColumnLayout) -> KeyRoles:
    request = layout.request
    non_inputs = tuple(filter(None, (request.label, request.id, request.known_at)))
    return KeyRoles(non_inputs, request.ignore, (*request.required, *filter(None, [layout.time_name])))


def _merge_into_sparse(cells_by_name: dict[str, Cells], sparse_cells: Cells | None, row_count: int) -> Cells:
    encoded_rows = [None] * row_count if sparse_cells is None else sparse_cells.values.to_pylist()
    rows = [dict(decode_sparse(encoded_row) or {}) for encoded_row in encoded_rows]
    for name, cells in cells_by_name.items():
        row_indices = buffers.get_validity_mask(cells.values).nonzero()[0].tolist()
        present_values = decode_dictionary(cells.values).drop_null()
        values = (
            convert_to_float64(present_values) if pa.types.is_floating(present_values.type) else present_values
        ).to_pylist()
        for row_index, value in zip(
            row_indices, map(_parse_number_or_keep, values) if cells.is_untyped else values, strict=True
        ):
            rows[row_index][name] = value
    return Cells.from_python(list(map(encode_sparse, rows)))


def _parse_number_or_keep(text: str) -> float | str:
    numbers = set() if _IDENTIFIER_REGEX.fullmatch(text) else set(interpret_number(text).values())
    return numbers.pop() if len(numbers) == 1 else text
