"""Read Parquet files. String columns keep the dictionary encoding in which they are stored."""

import math
from binascii import a2b_base64
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import islice

import pyarrow as pa
import pyarrow.parquet as pq

from postprob.sources.arrays import is_array_type
from postprob.sources.cells import CellBlock
from postprob.sources.column_layout import ColumnLayout
from postprob.sources.files import SourceFile
from postprob.sources.formats.arrow_blocks import (
    MIN_BLOCK_FRACTION,
    LeafField,
    build_arrow_blocks,
    estimate_bytes_per_row,
    list_leaf_fields,
    select_leaf_fields,
)
from postprob.sources.limits import compute_block_row_count
from postprob.sources.text_parsers import INSTANT_TYPE

_ARROW_SCHEMA_KEY = b"ARROW:schema"
_READ_BUFFER_BYTES = 2**20
_ARRAY_SAMPLE_ROW_COUNT = 64


def read_file(file: SourceFile, layout: ColumnLayout) -> Iterator[CellBlock]:
    """Yield the rows of `file`, decoding only the selected columns."""
    with file.open() as stream:
        # In the default unit, nanoseconds, a 96-bit time outside the years 1677 to 2262 overflows.
        open_reader = partial(pq.ParquetFile, stream, coerce_int96_timestamp_unit="us")
        footer = open_reader()
        if file.is_part and not footer.metadata.num_rows:  # An empty part may also lack the columns.
            return
        leaves = list(list_leaf_fields(footer.schema_arrow))
        index_by_name = select_leaf_fields(footer.schema_arrow, layout)
        leaf_by_name = {name: leaves[index] for name, index in index_by_name.items()}
        path_counts = Counter(path for leaf in leaves for path in {leaf.path, *leaf.struct_paths})
        is_ambiguous = any(path_counts[leaf.path] > 1 for leaf in leaf_by_name.values()) or _has_repeated_names(footer)
        dictionary_paths = [
            leaf.path
            for name, leaf in leaf_by_name.items()
            if leaf.type in (pa.string(), pa.large_string(), pa.string_view()) and name != layout.id_name
        ]
        reader = open_reader(
            metadata=footer.metadata,
            read_dictionary=None if is_ambiguous else dictionary_paths,
            pre_buffer=False,  # Pre-buffering retains every row group that has been read.
            buffer_size=_READ_BUFFER_BYTES,
            page_checksum_verification=True,
        )
        if is_ambiguous:  # Columns are selected by path, so a repeated path is read only by reading every column.
            batches = _read_batches(reader, leaves, paths=None)
        else:
            batches = _read_batches(reader, list(leaf_by_name.values()), [leaf.path for leaf in leaf_by_name.values()])
            index_by_name = {name: index for index, name in enumerate(leaf_by_name)}
        categorical_paths = _list_categorical_paths(footer.metadata)
        instant_paths = _list_instant_paths(footer)
        for block in build_arrow_blocks(batches, index_by_name, layout, footer.metadata.num_rows):
            for name, cells in block.cells.items():
                if leaf_by_name[name].path in categorical_paths and not cells.has_strings:
                    block.cells[name] = replace(cells, declared_kind="category")
                elif leaf_by_name[name].path in instant_paths and pa.types.is_timestamp(cells.values.type):
                    block.cells[name] = replace(cells, values=cells.values.view(INSTANT_TYPE))
            yield block


def _has_repeated_names(reader: pq.ParquetFile) -> bool:
    names = reader.schema_arrow.names
    return len(set(names)) < len(names)


def _list_instant_paths(reader: pq.ParquetFile) -> set[str]:
    """Return the columns of 96-bit times, which are in UTC unless an Arrow schema records that they have no zone."""
    if _ARROW_SCHEMA_KEY in (reader.metadata.metadata or {}):
        return set()
    return {column.path for column in reader.schema if column.physical_type == "INT96"}


def _list_categorical_paths(metadata: pq.FileMetaData) -> set[str]:
    """Return the columns that were written as dictionaries. Arrow restores that type only for strings."""
    encoded_schema = (metadata.metadata or {}).get(_ARROW_SCHEMA_KEY)
    if encoded_schema is None:
        return set()
    schema = pa.ipc.read_schema(pa.py_buffer(a2b_base64(encoded_schema)))
    return {leaf.path for leaf in list_leaf_fields(schema) if pa.types.is_dictionary(leaf.type)}


def _read_batches(reader: pq.ParquetFile, leaves: list[LeafField], paths: list[str] | None) -> Iterator[pa.RecordBatch]:
    min_bytes_per_row = _estimate_decoded_bytes_per_row(reader, {leaf.path: leaf.type for leaf in leaves})
    row_count = 0
    for batch_size, row_group_indices in _plan_row_group_reads(reader.metadata, min_bytes_per_row):
        for batch in reader.iter_batches(batch_size, row_group_indices, paths):
            row_count += batch.num_rows
            yield batch
    if row_count != reader.metadata.num_rows:
        raise ValueError(f"the footer declares {reader.metadata.num_rows:,} rows, but the file has {row_count:,}")


def _estimate_decoded_bytes_per_row(reader: pq.ParquetFile, type_by_path: dict[str, pa.DataType]) -> float:
    """Count 8 bytes for a number and 4 for an index or an offset. Sample arrays, which may be stored very compactly."""
    bytes_per_row = sum(8.0 if pa.types.is_primitive(data_type) else 4.0 for data_type in type_by_path.values())
    if array_paths := [path for path, data_type in type_by_path.items() if is_array_type(data_type)]:
        for sample in islice(reader.iter_batches(_ARRAY_SAMPLE_ROW_COUNT, columns=array_paths), 1):
            bytes_per_row += estimate_bytes_per_row(sample)
    return bytes_per_row


def _plan_row_group_reads(metadata: pq.FileMetaData, min_bytes_per_row: float) -> Iterator[tuple[int, list[int]]]:
    """Combine small row groups. Yield a batch size that splits each combination into equal blocks, and its indices.

    The metadata of individual columns is not used, because accessing a corrupt entry aborts the process.
    """
    row_group_indices = []
    row_count = 0
    total_bytes = 0
    for index in range(metadata.num_row_groups):
        row_group = metadata.row_group(index)
        row_group_indices.append(index)
        row_count += row_group.num_rows
        total_bytes += row_group.total_byte_size
        bytes_per_row = max(total_bytes / max(row_count, 1), min_bytes_per_row)
        block_count = row_count / compute_block_row_count(bytes_per_row)
        is_last_row_group = index == metadata.num_row_groups - 1
        if row_count > 0 and (block_count >= MIN_BLOCK_FRACTION or is_last_row_group):
            yield math.ceil(row_count / math.ceil(block_count)), row_group_indices
            row_group_indices = []
            row_count = 0
            total_bytes = 0
