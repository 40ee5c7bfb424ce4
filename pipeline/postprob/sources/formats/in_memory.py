"""Read in-memory tables. Objects of pandas, Polars and Ray are recognized by their attributes, without an import."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sized
from contextlib import suppress
from functools import cache, partial
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from postprob.schema.columns import Column
from postprob.schema.errors import InputError
from postprob.sources import arrays
from postprob.sources.cells import CellBlock, Cells, create_row_locator
from postprob.sources.column_layout import ColumnLayout
from postprob.sources.errors import abbreviate_text
from postprob.sources.formats.arrow_blocks import (
    compute_block_fraction,
    convert_arrow_column,
    read_batch_stream,
    read_record_batches,
)
from postprob.sources.formats.dict_blocks import DictBlockBuilder
from postprob.sources.formats.python_columns import convert_python_column
from postprob.sources.formats.sparse_matrices import SparseTable, is_sparse_matrix, read_sparse_table
from postprob.sources.limits import compute_block_row_count, compute_python_block_row_count
from postprob.sources.streams import batch_items
from postprob.sources.text_parsers import TIMESTAMP_TYPE
from postprob_primitives import buffers

_SUPPORTED_TYPES_REMEDY = (
    "Give a path, an Arrow, pandas or Polars table, a list of dicts, a dict of columns or a 2-D array."
)


def is_row(item: object) -> bool:
    """Return whether an item of a list is a row, as opposed to a source."""
    return isinstance(item, Mapping)


class Reader(NamedTuple):
    name: str
    """The name that messages and the log use."""
    read_blocks: Callable[[ColumnLayout], Iterator[CellBlock]]
    is_stream: bool = False


def select_reader(data: Any, use_thread: bool) -> Reader:
    """Return the reader for `data`. `use_thread` applies to streams: see `batch_items`."""
    if hasattr(data, "iloc") and hasattr(data, "columns"):
        return Reader("the table", partial(_read_pandas_frame, data))
    if hasattr(data, "iter_batches") and hasattr(data, "context"):
        return Reader("the dataset", partial(_read_batch_stream, partial(_iterate_ray_batches, data), use_thread), True)
    if isinstance(data, pa.RecordBatchReader):
        return Reader("the table", partial(_read_batch_stream, data.__iter__, use_thread), is_stream=True)
    if hasattr(data, "__arrow_c_stream__"):
        return Reader("the table", partial(_read_arrow_stream, data))
    if isinstance(data, np.ndarray) and (data.dtype.names or data.ndim == 2):
        return Reader("the array", partial(read_columns, _split_into_columns(np.asarray(data))))
    if isinstance(data, SparseTable) or is_sparse_matrix(data):
        return Reader(
            "the matrix", partial(read_sparse_table, data if isinstance(data, SparseTable) else SparseTable(data))
        )
    if isinstance(data, Mapping):
        return Reader("the table", partial(read_columns, list(data.items())))
    if isinstance(data, Iterable) and not isinstance(data, bytes | np.ndarray):
        is_stream = not isinstance(data, list | tuple)
        return Reader("the rows", partial(_read_dict_rows, data, is_stream, use_thread), is_stream)
    raise InputError(f"a value of type {type(data).__name__} cannot be read as a table", _SUPPORTED_TYPES_REMEDY)


def read_columns(named_columns: list[tuple[Any, Any]], layout: ColumnLayout) -> Iterator[CellBlock]:
    """Yield blocks from (name, column) pairs. A column is a list, a NumPy array, an Arrow array or a series."""
    names = [str(name) for name, _ in named_columns]
    columns = [_make_column_sliceable(layout.source_name, name, column) for name, column in named_columns]
    index_by_name = layout.select_columns(names)
    row_count = len(columns[0]) if columns else 0
    for name, column in zip(names, columns, strict=True):
        if len(column) != row_count:
            raise InputError(
                f'{layout.source_name}: "{name}" has {len(column):,} rows, and "{names[0]}" has {row_count:,}',
                "Give every column one value for each event.",
            )
    selected_columns = {name: columns[index] for name, index in index_by_name.items()}
    numbers_per_row = sum(np.prod(getattr(column, "shape", ())[1:]) for column in selected_columns.values())
    block_row_count = compute_block_row_count(bytes_per_row=8 * numbers_per_row)
    for start in range(0, row_count, block_row_count):
        stop = min(start + block_row_count, row_count)
        cells = {
            name: _convert_to_cells(column[start:stop], layout.columns.get(name))
            for name, column in selected_columns.items()
        }
        yield CellBlock(stop - start, cells, create_row_locator("row", start), progress=stop / row_count)


def _read_arrow_stream(data: Any, layout: ColumnLayout) -> Iterator[CellBlock]:
    reader = pa.RecordBatchReader.from_stream(data)
    return read_record_batches(reader.schema, reader, layout, len(data) if isinstance(data, Sized) else None)


def _read_batch_stream(
    iterate_batches: Callable[[], Iterable[pa.RecordBatch]], use_thread: bool, layout: ColumnLayout
) -> Iterator[CellBlock]:
    return read_batch_stream(batch_items(iterate_batches(), compute_block_fraction, use_thread), layout)


def _iterate_ray_batches(dataset: Any) -> Iterator[pa.RecordBatch]:
    dataset.context.execution_options.preserve_order = True
    # Ray discards the blocks that it has prefetched when a later one fails.
    for table in dataset.iter_batches(batch_size=None, batch_format="pyarrow", prefetch_batches=0):
        yield from table.to_batches()


def _read_pandas_frame(frame: Any, layout: ColumnLayout) -> Iterator[CellBlock]:
    """Read the columns of `frame`, followed by the named levels of its index."""
    level_names = [name for name in frame.index.names if name is not None and name not in frame.columns]
    named_series = [*frame.items(), *((name, frame.index.get_level_values(name)) for name in level_names)]
    return read_columns([(name, _convert_pandas_series(series)) for name, series in named_series], layout)


def _read_dict_rows(rows: Any, is_stream: bool, use_thread: bool, layout: ColumnLayout) -> Iterator[CellBlock]:
    builder = DictBlockBuilder(layout)
    checked_rows = _check_rows(rows, layout.source_name, copy=is_stream)
    row_count = 0
    for batch in batch_items(checked_rows, lambda row: _compute_row_fraction(len(row)), is_stream and use_thread):
        locate_row = create_row_locator("row", row_count)
        row_count += len(batch)
        yield from builder.build_blocks(batch, locate_row, progress=None if is_stream else row_count / len(rows))
    builder.check_required_columns()


def _check_rows(rows: Iterable[Any], source_name: str, copy: bool) -> Iterator[Mapping[Any, Any]]:
    """Yield `rows` up to one that is not a dict. An iterator's are copied, because it may reuse one dict for all."""
    for row_number, row in enumerate(rows, 1):
        if type(row) is not dict and not is_row(row):
            problem = f"{source_name}: row {row_number} is not a dict: {abbreviate_text(repr(row))}"
            raise InputError(problem, _SUPPORTED_TYPES_REMEDY)
        yield dict(row) if copy else row


@cache
def _compute_row_fraction(key_count: int) -> float:
    return 1 / compute_python_block_row_count(key_count)


def _split_into_columns(array: NDArray[Any]) -> list[tuple[str, Any]]:
    """Return the fields of a structured array, or the columns of a matrix under the names x0, x1 and so on."""
    if array.dtype.names:
        return [(name, array[name]) for name in array.dtype.names]
    return [(f"x{index}", column) for index, column in enumerate(array.T)]


def _convert_pandas_series(series: Any) -> Any:
    """Return a NumPy array or, for an extension dtype, an Arrow array."""
    if not isinstance(series.dtype, np.dtype):
        with suppress(TypeError, pa.ArrowInvalid):  # Arrow rejects sparse dtypes, and categories of mixed types.
            return pa.array(series)
    return series.to_numpy()


def _make_column_sliceable(source_name: str, name: Any, column: Any) -> Any:
    """Return `column` as an object that is sliced by position. Raise `InputError` if it is a single value."""
    if hasattr(column, "iloc"):
        return _convert_pandas_series(column)
    if hasattr(column, "__arrow_c_stream__"):
        return pa.chunked_array(column)
    if (
        isinstance(column, str | bytes | Mapping | set)
        or not isinstance(column, Sized)
        or getattr(column, "ndim", 1) == 0
    ):
        raise InputError(
            f'{source_name}: "{name}" is a single value, not a column',
            "Give a list of values for each column, or a list of dicts.",
        )
    return column


def _convert_to_cells(values: Any, column: Column | None) -> Cells:
    if isinstance(values, pa.Array | pa.ChunkedArray):
        return convert_arrow_column(pa.chunked_array([values]) if isinstance(values, pa.Array) else values, column)
    if isinstance(values, np.ndarray) and not np.ma.is_masked(values):
        return _convert_numpy_to_cells(values)
    return convert_python_column(list(values) if isinstance(values, list | tuple | range) else values.tolist())


def _convert_numpy_to_cells(values: NDArray[Any]) -> Cells:
    dtype_kind = values.dtype.kind
    if dtype_kind in "biuf":  # These are booleans, signed and unsigned integers, and floats.
        if values.ndim > 1:
            return Cells(arrays.convert_tensor(values))
        return Cells.from_arrow(buffers.from_numpy(values.astype(np.float64) if values.itemsize > 8 else values))
    if dtype_kind == "M" and values.ndim == 1:  # This is datetime64.
        microseconds = values.astype("datetime64[us]").view(np.int64)
        return Cells(buffers.from_numpy(microseconds, ~np.isnat(values)).view(TIMESTAMP_TYPE))
    if dtype_kind == "m":  # This is timedelta64, for which tolist() can drop the unit.
        return convert_python_column(list(values))
    return convert_python_column(values.tolist())
