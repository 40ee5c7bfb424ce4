"""Regroup Arrow record batches of any size into cell blocks, with struct columns flattened."""

import math
import re
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import NamedTuple

import pyarrow as pa

from postprob.schema.columns import DICTIONARY_TYPE, Column
from postprob.sources import arrays
from postprob.sources.cells import CellBlock, Cells, create_row_locator
from postprob.sources.column_layout import ColumnLayout
from postprob.sources.formats import spark_vectors
from postprob.sources.limits import SAMPLE_ROWS, compute_block_row_count
from postprob.sources.source_layout import get_key_roles

MIN_BLOCK_FRACTION = 0.25
"""Small batches are concatenated until they fill this fraction of a block."""

_UNNAMED_PANDAS_INDEX_REGEX = re.compile(r"__index_level_\d+__")


class LeafField(NamedTuple):
    """A column, or a field of a struct column that is not itself a struct."""

    path: str
    """The field `b` of a struct `a` has the path `a.b`."""
    type: pa.DataType
    struct_paths: tuple[str, ...]
    """The paths of the structs that contain it."""


def read_record_batches(
    schema: pa.Schema, batches: Iterable[pa.RecordBatch], layout: ColumnLayout, total_row_count: int | None
) -> Iterator[CellBlock]:
    """Return the blocks of the columns that `layout` selects. `total_row_count` is None if it is unknown."""
    return build_arrow_blocks(batches, select_leaf_fields(schema, layout), layout, total_row_count)


def read_batch_stream(batch_groups: Iterable[list[pa.RecordBatch]], layout: ColumnLayout) -> Iterator[CellBlock]:
    """Yield the blocks of each group before reading the next. Any batch may add, omit or reorder columns."""
    present_names: dict[str, None] = {}  # This is an ordered set.
    row_count = 0
    for batches in batch_groups:
        selections = []
        for table in _regroup_batches(batches):
            index_by_name, names = _resolve_leaf_fields(table.schema, layout)
            present_names |= dict.fromkeys(names)
            selections.append((table, index_by_name))
        if selections and not row_count:  # A required input may still appear in a later batch.
            layout.check_required_columns(present_names | dict.fromkeys(layout.request.required))
        for table, index_by_name in selections:
            yield _build_block(table, index_by_name, layout, row_count, progress=None)
            row_count += table.num_rows
    if row_count:
        layout.check_required_columns(present_names)


def build_arrow_blocks(
    batches: Iterable[pa.RecordBatch], index_by_name: dict[str, int], layout: ColumnLayout, total_row_count: int | None
) -> Iterator[CellBlock]:
    """Yield blocks of the columns in `index_by_name`, whose indices refer to the leaf fields of the batches."""
    row_count = 0
    for table in _regroup_batches(batches):
        progress = min((row_count + table.num_rows) / total_row_count, 1.0) if total_row_count else None
        yield _build_block(table, index_by_name, layout, row_count, progress)
        row_count += table.num_rows


def list_leaf_fields(fields: Iterable[pa.Field], struct_paths: tuple[str, ...] = ()) -> Iterator[LeafField]:
    for field in fields:
        path = ".".join((*struct_paths[-1:], field.name))
        if _is_flattened(field.type):
            yield from list_leaf_fields(field.type, (*struct_paths, path))
        elif not _UNNAMED_PANDAS_INDEX_REGEX.fullmatch(path):
            yield LeafField(path, field.type, struct_paths)


def select_leaf_fields(schema: pa.Schema, layout: ColumnLayout) -> dict[str, int]:
    """Validate `schema`. Return the index in `list_leaf_fields` of each column to read, by resolved name."""
    index_by_name, present_names = _resolve_leaf_fields(schema, layout)
    layout.check_required_columns(dict.fromkeys(present_names))
    return index_by_name


def _resolve_leaf_fields(schema: pa.Schema, layout: ColumnLayout) -> tuple[dict[str, int], list[str]]:
    """Return the selected leaf indices, and the names that are present. Ignoring a struct ignores its fields."""
    roles = get_key_roles(layout)
    leaves = list(list_leaf_fields(schema))
    names = layout.resolve_names([leaf.path for leaf in leaves])
    ignored_structs = {path for leaf in leaves for path in leaf.struct_paths if roles.is_ignored(path)}
    index_by_name = {
        name: index
        for index, (name, leaf) in enumerate(zip(names, leaves, strict=True))
        if layout.is_selected(name) and (ignored_structs.isdisjoint(leaf.struct_paths) or roles.is_non_input(name))
    }
    return index_by_name, [*names, *layout.resolve_names(sorted(ignored_structs))]


def _build_block(
    table: pa.Table, index_by_name: dict[str, int], layout: ColumnLayout, first_row: int, progress: float | None
) -> CellBlock:
    leaf_columns = list(_extract_leaf_columns(table.schema, table.columns))
    cells = {
        name: convert_arrow_column(leaf_columns[index], layout.columns.get(name))
        for name, index in index_by_name.items()
    }
    return CellBlock(table.num_rows, cells, create_row_locator("row", first_row), progress)


def convert_arrow_column(values: pa.ChunkedArray, column: Column | None) -> Cells:
    """`column` is the declaration, if there is one already."""
    if spark_vectors.is_vector_type(values.type):
        return spark_vectors.convert_vectors(combine_chunks(values), column)
    cells = Cells.from_arrow(combine_chunks(values))
    is_categorical = pa.types.is_dictionary(values.type) and not cells.has_strings
    return replace(cells, declared_kind="category") if is_categorical else cells


def _is_flattened(data_type: pa.DataType) -> bool:
    return bool(pa.types.is_struct(data_type)) and not spark_vectors.is_vector_type(data_type)


def estimate_bytes_per_row(batch: pa.RecordBatch) -> float:
    """Estimate the memory that a row of `batch` needs after its numbers are converted to float64."""
    total_bytes = 0.0
    for column in batch.columns:
        if pa.types.is_primitive(column.type):
            total_bytes += 8 * batch.num_rows
        elif arrays.is_array_type(column.type):
            elements, _ = arrays.extract_elements(column)
            total_bytes += 8 * len(elements)
        elif spark_vectors.is_vector_type(column.type):
            total_bytes += spark_vectors.estimate_vector_bytes(column)
        else:
            total_bytes += column.nbytes
    return total_bytes / max(batch.num_rows, 1)


def combine_chunks(column: pa.ChunkedArray) -> pa.Array:
    """Return `column` as one contiguous array."""
    if column.num_chunks == 1:
        return column.chunk(0)
    if pa.types.is_dictionary(column.type) and column.type != DICTIONARY_TYPE:
        # The union of the dictionaries could overflow a narrow index type, so normalize each chunk first.
        return pa.concat_arrays([Cells.from_arrow(chunk).values for chunk in column.chunks] or [pa.nulls(0)])
    return column.combine_chunks()


def _extract_leaf_columns(
    fields: Iterable[pa.Field], columns: list[pa.ChunkedArray], is_nested: bool = False
) -> Iterator[pa.ChunkedArray]:
    """Yield the columns in the order of `list_leaf_fields`."""
    for field, column in zip(fields, columns, strict=True):
        if _is_flattened(field.type):
            yield from _extract_leaf_columns(field.type, column.flatten(), is_nested=True)
        elif is_nested or not _UNNAMED_PANDAS_INDEX_REGEX.fullmatch(field.name):
            yield column


def _regroup_batches(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.Table]:
    """Yield one table for each block: split large batches, and concatenate small ones that have the same schema."""
    pending_batches: list[pa.RecordBatch] = []
    pending_row_count = 0
    pending_block_fraction = 0.0

    def flush_pending_batches() -> pa.Table:
        nonlocal pending_row_count, pending_block_fraction
        table = pa.Table.from_batches(pending_batches)
        pending_batches.clear()
        pending_row_count = 0
        pending_block_fraction = 0.0
        return table

    try:
        for batch, block_fraction in _split_large_batches(batches):
            if pending_batches and batch.schema != pending_batches[0].schema:
                yield flush_pending_batches()
            pending_batches.append(batch)
            pending_row_count += batch.num_rows
            pending_block_fraction += block_fraction
            # Kind inference needs SAMPLE_ROWS rows, so a block with fewer rows is yielded only if it is full.
            if pending_block_fraction >= (MIN_BLOCK_FRACTION if pending_row_count >= SAMPLE_ROWS else 1):
                yield flush_pending_batches()
    except Exception:
        if pending_batches:  # The rows before a corrupt batch are kept.
            yield flush_pending_batches()
        raise
    if pending_batches:
        yield flush_pending_batches()


def compute_block_fraction(batch: pa.RecordBatch) -> float:
    """Return the fraction of a block that `batch` fills."""
    return int(batch.num_rows) / compute_block_row_count(estimate_bytes_per_row(batch))


def _split_large_batches(batches: Iterable[pa.RecordBatch]) -> Iterator[tuple[pa.RecordBatch, float]]:
    """Split each batch into equal slices of about one block. Yield each with the fraction of a block that it fills."""
    for batch in batches:
        if not batch.num_rows:
            continue
        block_row_count = compute_block_row_count(estimate_bytes_per_row(batch))
        slice_count = max(1, round(batch.num_rows / block_row_count))
        slice_row_count = math.ceil(batch.num_rows / slice_count)
        for start in range(0, batch.num_rows, slice_row_count):
            yield batch.slice(start, slice_row_count), slice_row_count / block_row_count
