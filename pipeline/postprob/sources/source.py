"""Open files, streams and in-memory tables as sources of chunks, and select the reader for each."""

import os
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import pyarrow as pa

from postprob.schema.errors import InputError, PostprobError, redact_credentials
from postprob.sources.cells import CellBlock
from postprob.sources.chunk import Chunk
from postprob.sources.chunk_builder import ChunkBuilder
from postprob.sources.column_layout import ColumnLayout
from postprob.sources.file_formats import DEFAULT_TEXT_FORMAT, FILE_FORMATS, FileFormat
from postprob.sources.files import SourceFile, find_files
from postprob.sources.formats import in_memory
from postprob.sources.partitions import PartitionValue
from postprob.sources.request import ReadRequest
from postprob.sources.source_layout import SourceLayout
from postprob.sources.streams import IteratorError

_CORRUPT_DATA_ERRORS = (pa.ArrowException, OSError, ValueError, OverflowError, RecursionError, MemoryError, SystemError)
"""The exceptions that libraries raise for corrupt data, or for data in another format."""
_MAX_MAGIC_NUMBER_BYTES = 8


@dataclass(frozen=True)
class Source:
    """A file, a stream or an in-memory table. Every source except a stream can be read more than once."""

    name: str
    _read_blocks: Callable[[ColumnLayout], Iterator[CellBlock]] = field(repr=False)
    size_bytes: int = 0
    """The size of a local file, or 0 for any other source."""
    is_stream: bool = False
    """Whether it is a pipe or an iterator, whose rows may arrive slowly and then come in small chunks."""
    _partition: tuple[PartitionValue, ...] = field(default=(), repr=False)

    def read_chunks(self, request: ReadRequest) -> Iterator[Chunk]:
        """Yield the rows in order, in bounded memory. Yield all rows before an invalid one, then raise its error.

        If the source is an iterator that raises, yield the preceding rows, and then raise the same exception.
        """
        try:
            yield from self._build_chunks(request)
        except IteratorError as error:
            iterator_exception = error.original
        else:
            return
        raise iterator_exception  # Outside the handler, it keeps its own context.

    def _build_chunks(self, request: ReadRequest) -> Iterator[Chunk]:
        layout = SourceLayout(self.name, request, self._partition)
        builder = ChunkBuilder(layout)
        try:
            for block in self._read_blocks(layout):
                yield from builder.build_chunks(layout.complete_block(block))
        except PostprobError:
            raise
        except _CORRUPT_DATA_ERRORS as error:
            reason = redact_credentials(str(error) or type(error).__name__).strip().partition("\n")[0]
            raise InputError(
                f"{self.name} cannot be read: {reason}",
                "Check that it is complete, readable, and in the format that its suffix indicates.",
            ) from None


def open_sources(data: Any, *, use_thread: bool = True) -> list[Source]:
    """Return the sources in `data`: a path, a directory, a glob, a URI, "-", an in-memory table, or a list of these.

    With `use_thread`, a helper thread reads an iterator, so that its rows are passed on even while it is blocked.
    """
    items = data if isinstance(data, list | tuple) and data and not in_memory.is_row(data[0]) else None
    if all(isinstance(item, str | os.PathLike) for item in items or [data]):
        files = find_files(*map(os.fspath, items or [data]))
        return [
            Source(file.name, partial(_read_file, file), file.size_bytes, file.is_pipe, file.partition)
            for file in files
        ]
    if items:
        return [source for item in items for source in open_sources(item, use_thread=use_thread)]
    reader = in_memory.select_reader(data, use_thread)
    return [Source(reader.name, reader.read_blocks, is_stream=reader.is_stream)]


def is_external_data(data: object) -> bool:
    """Return whether `data` is in files or on a cluster, so that its decisions may not fit in memory."""
    first_item = data[0] if isinstance(data, list | tuple) and data else data
    return isinstance(first_item, str | os.PathLike) or type(first_item).__module__.startswith("ray.")


def _read_file(file: SourceFile, layout: ColumnLayout) -> Iterator[CellBlock]:
    """Read `file` in the format that its suffix indicates or, if the suffix is unknown, that its content indicates."""
    file_format = file.suffix_format or _detect_binary_format(file)
    if file_format is not None and not file_format.is_text:
        if not (file.is_part and _has_no_bytes(file)):
            yield from file_format.import_reader().read_file(file, layout)
        return

    from postprob.sources.formats.text_stream import TextStream

    with TextStream(file, layout.request.encoding) as stream:
        if file.is_part and not stream.peek_lines(until=lambda head: bool(head.strip())).strip():
            return
        if file_format is None:
            # Opening brackets alone do not distinguish JSON from delimited text.
            head = stream.peek_lines(until=lambda head: bool(head.strip(b"[{ \t\r\n")))
            file_format = _detect_text_format(head)
        yield from file_format.import_reader().read_text(stream, layout)


def _has_no_bytes(file: SourceFile) -> bool:
    with file.open() as stream:
        return not stream.size()


def _detect_binary_format(file: SourceFile) -> FileFormat | None:
    if file.is_pipe:
        return None
    with file.open() as stream:
        prefix = stream.read(_MAX_MAGIC_NUMBER_BYTES)
    return next((file_format for file_format in FILE_FORMATS if prefix.startswith(file_format.magic_numbers)), None)


def _detect_text_format(head: bytearray) -> FileFormat:
    for file_format in FILE_FORMATS:
        if file_format.text_signature is not None and re.match(file_format.text_signature, head):
            return file_format
    return DEFAULT_TEXT_FORMAT
