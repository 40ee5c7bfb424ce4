"""Read NumPy's .npy and .npz files one block at a time. Each array is a column. Nothing is unpickled."""

import math
import zipfile
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import PurePosixPath
from tokenize import TokenError
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

from postprob.schema.errors import InputError
from postprob.sources.cells import CellBlock
from postprob.sources.column_layout import ColumnLayout
from postprob.sources.files import SourceFile
from postprob.sources.formats.archives import translate_archive_errors
from postprob.sources.formats.in_memory import read_columns
from postprob.sources.limits import MAX_ARRAY_SIZE


def read_file(file: SourceFile, layout: ColumnLayout) -> Iterator[CellBlock]:
    """Yield a column for each array, or for each field of a structured array. The array of a .npy file is named x."""
    with translate_archive_errors(), ExitStack() as exit_stack:
        raw_file = exit_stack.enter_context(file.open())
        if PurePosixPath(file.path).suffix.lower() == ".npz":
            archive = exit_stack.enter_context(zipfile.ZipFile(raw_file))
            stream_by_name = {
                name.removesuffix(".npy"): exit_stack.enter_context(archive.open(name)) for name in archive.namelist()
            }
        else:
            stream_by_name = {"x": raw_file}
        reader_by_name = {name: _ArrayReader(file.name, stream) for name, stream in stream_by_name.items()}
        named_columns = [
            (field_name or array_name, _LazyColumn(reader, field_name))
            for array_name, reader in reader_by_name.items()
            if reader.shape  # A zero-dimensional array is metadata, not a column.
            for field_name in reader.dtype.names or [None]
        ]
        yield from read_columns(named_columns, layout)


class _ArrayReader:
    """Reads the rows of one array sequentially from a stream in .npy format."""

    def __init__(self, source_name: str, stream: IO[bytes]) -> None:
        self._stream = stream
        is_version_1 = np.lib.format.read_magic(stream) == (1, 0)
        read_header = np.lib.format.read_array_header_1_0 if is_version_1 else np.lib.format.read_array_header_2_0
        try:
            self.shape, self._is_fortran_order, self.dtype = read_header(stream)
        except (SyntaxError, TokenError, TypeError):
            raise ValueError("the array header is corrupt") from None
        if self.dtype.hasobject:
            raise InputError(
                f"{source_name} contains pickled Python objects, which are not safe to read",
                "Save numbers or strings, as with array.astype(str).",
            )
        row_size = math.prod(self.shape[1:])
        if row_size > MAX_ARRAY_SIZE:
            raise InputError(
                f"{source_name} contains an array with {row_size:,} numbers per row",
                f"The limit is {MAX_ARRAY_SIZE:,}. The first axis must index the events.",
            )
        self._cached_rows: slice | None = None
        self._cached_values: NDArray[Any] | None = None

    def read_rows(self, rows: slice) -> NDArray[Any]:
        """Return `rows`, which must equal the slice of the previous call or directly follow it."""
        if self._is_fortran_order:  # No row is contiguous, so the whole array is read at once.
            if self._cached_values is None:
                self._cached_values = self._read_values(self.shape[::-1]).T
            return self._cached_values[rows]
        if self._cached_values is None or self._cached_rows != rows:
            self._cached_values = self._read_values((rows.stop - rows.start, *self.shape[1:]))
            self._cached_rows = rows
        return self._cached_values

    def _read_values(self, shape: tuple[int, ...]) -> NDArray[Any]:
        byte_count = math.prod(shape) * self.dtype.itemsize
        data = self._stream.read(byte_count)
        if not byte_count or len(data) < byte_count:
            raise ValueError("the array has fewer values than its header declares")
        return np.frombuffer(data, self.dtype).reshape(shape)


class _LazyColumn:
    """A sliceable view of an array, or of one field of a structured array, that reads its rows on demand."""

    def __init__(self, reader: _ArrayReader, field_name: str | None) -> None:
        self._reader = reader
        self._field_name = field_name
        self.shape = reader.shape + (reader.dtype[field_name].shape if field_name else ())

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, rows: slice) -> NDArray[Any]:
        values = self._reader.read_rows(rows)
        return values[self._field_name] if self._field_name else values
