"""Read a file or a pipe as UTF-8 text, in segments that end at a record boundary."""

import codecs
import os
import select
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import IO

import numpy as np
import pyarrow as pa

from postprob.schema.errors import InputError
from postprob.sources.files import STANDARD_INPUT_PATH, SourceFile
from postprob.sources.limits import MAX_LINE_BYTES, PYTHON_SEGMENT_BYTES

_PIPE_READ_BYTES = 2**16
_BULK_WRITE_BYTES = 2**12
"""A producer that writes this much at once is flushing full buffers, so more data is likely to follow."""
_BULK_IDLE_TIMEOUT_SECONDS = 0.1
_INTERACTIVE_IDLE_TIMEOUT_SECONDS = 0.002
_PIPE_READ_TIMEOUT_SECONDS = 0.5
_COUNT_WINDOW_BYTES = 2**18
_ENCODING_REMEDY = "Save it as UTF-8, or specify its encoding, as in --encoding cp1252 or --encoding utf-16."


@dataclass(frozen=True)
class TextSegment:
    """Consecutive complete records."""

    data: bytearray
    first_line_number: int
    line_count: int
    progress: float | None
    """The fraction of the file that has been read, or None for a pipe."""


def count_byte(data: bytearray, byte: bytes) -> int:
    """Return `data.count(byte)`, computed several times faster."""
    view = np.frombuffer(data, np.uint8)
    windows = (view[start : start + _COUNT_WINDOW_BYTES] for start in range(0, len(view), _COUNT_WINDOW_BYTES))
    return sum(int(np.count_nonzero(window == byte[0])) for window in windows)


def count_lines(data: bytearray) -> int:
    """Count the terminated lines. A carriage return is a terminator only if `data` contains no line feed."""
    return count_byte(data, b"\n") or count_byte(data, b"\r")


def find_last_line_end(data: bytearray) -> int:
    """Return the offset after the last line terminator, or 0 if there is none."""
    return (data.rfind(b"\n") + 1) or (data.rfind(b"\r") + 1)


class TextStream:
    """A buffered stream of decompressed text, transcoded to UTF-8, that can be inspected before it is consumed."""

    def __init__(self, file: SourceFile, encoding: str) -> None:
        self.name = file.name
        self.buffer = bytearray()
        """The bytes that have been read but not consumed."""
        self.is_at_eof = False
        self.line_number = 1
        """The number of the first line in `buffer`."""
        self._encoding = codecs.lookup(encoding).name.removesuffix("-sig")
        self._decoder = None if self._encoding == "utf-8" else codecs.getincrementaldecoder(encoding)()
        self._exit_stack = ExitStack()
        self._raw_file: pa.NativeFile | None = None
        """The file before decompression, or None for a pipe."""
        self._read_bytes = self._open_file(file)

    def __enter__(self) -> "TextStream":
        return self

    def __exit__(self, *exception_info: object) -> None:
        self._exit_stack.close()

    def _open_file(self, file: SourceFile) -> Callable[[int], tuple[bytes, bool]]:
        """Return a function that reads up to a given number of bytes, and reports whether they are the last."""
        enter_context = self._exit_stack.enter_context
        if file.is_pipe:
            if file.path == STANDARD_INPUT_PATH:
                return partial(_read_from_pipe, sys.stdin.buffer)
            return partial(_read_from_pipe, enter_context(Path(file.path).open("rb")))
        self._raw_file = enter_context(file.open())
        if file.compression in ("xz", "zip"):
            from postprob.sources.formats.archives import open_archive

            read_function = enter_context(open_archive(file, self._raw_file))
        elif file.compression:
            read_function = enter_context(pa.CompressedInputStream(self._raw_file, file.compression)).read
        else:
            read_function = self._raw_file.read
        return partial(_read_from_file, read_function)

    def fill_buffer(self, max_bytes: int) -> None:
        """Read up to `max_bytes` more into `buffer`. At the end of the file, terminate an unterminated last line."""
        data, self.is_at_eof = self._read_bytes(max_bytes)
        if self._decoder:
            try:
                data = self._decoder.decode(data, self.is_at_eof).encode()
            except UnicodeError:
                raise InputError(f"{self.name} is not {self._encoding} text", _ENCODING_REMEDY) from None
        self.buffer = bytearray().join([bytes(self.buffer), data])  # Joining immutable bytes releases the GIL.
        if self.line_number == 1:
            self.buffer = self.buffer.removeprefix(codecs.BOM_UTF8)
            if b"\0" in self.buffer[:8]:  # The file is binary, or is UTF-16 or UTF-32.
                raise self._create_encoding_error(line_number=1)
        if self.is_at_eof and find_last_line_end(self.buffer) < len(self.buffer):
            self.buffer += b"\n" if b"\n" in self.buffer or b"\r" not in self.buffer else b"\r"

    def peek_lines(self, until: Callable[[bytearray], bool]) -> bytearray:
        """Return the complete lines in `buffer` without consuming them.

        First read until `until(lines)` is true, the file ends, or the buffer exceeds `MAX_LINE_BYTES`.
        """
        while not self.is_at_eof and not until(self.buffer[: find_last_line_end(self.buffer)]):
            if len(self.buffer) > MAX_LINE_BYTES:
                self._check_record_length(self.buffer[find_last_line_end(self.buffer) :])
                break
            self.fill_buffer(PYTHON_SEGMENT_BYTES)
        return self.buffer[: find_last_line_end(self.buffer)]

    def consume_bytes(self, byte_count: int) -> TextSegment:
        """Remove the first `byte_count` bytes from `buffer`, and return them."""
        data = self.buffer
        self.buffer = data[byte_count:]
        del data[byte_count:]  # Truncating in place avoids a copy of the segment.
        segment = TextSegment(data, self.line_number, count_lines(data), self._compute_progress())
        self.line_number += segment.line_count
        return segment

    def read_segments(
        self, segment_bytes: int, find_last_record_end: Callable[[bytearray], int] = find_last_line_end
    ) -> Iterator[TextSegment]:
        """Consume the remaining text in segments of about `segment_bytes`.

        `find_last_record_end` returns the offset after the last complete record. By default, each line is a record.
        """
        if self._raw_file is not None and not self.is_at_eof and len(self.buffer) < segment_bytes:
            self.fill_buffer(segment_bytes - len(self.buffer))
        while True:
            if byte_count := find_last_record_end(self.buffer):
                yield self.consume_bytes(byte_count)
            if self.is_at_eof and self.buffer:
                raise self.create_unclosed_quote_error(self.line_number)
            if self.is_at_eof:
                return
            self._check_record_length(self.buffer)
            self.fill_buffer(segment_bytes)

    def decode_lines(self, segment: TextSegment) -> Iterator[tuple[int, str]]:
        """Yield the number and the text of each line in `segment`, including its terminator."""
        for line_number, line in enumerate(segment.data.splitlines(keepends=True), segment.first_line_number):
            if len(line) > MAX_LINE_BYTES:
                raise self.create_line_too_long_error(line_number)
            try:
                yield line_number, line.decode()
            except UnicodeDecodeError:
                raise self._create_encoding_error(line_number) from None

    def create_line_too_long_error(self, line_number: int) -> InputError:
        return InputError(
            f"{self.name}: line {line_number} is longer than the limit of {MAX_LINE_BYTES // 2**20} MB",
            "Check for an unclosed quote, and that each event is on a separate line.",
        )

    def create_unclosed_quote_error(self, line_number: int) -> InputError:
        return InputError(
            f"{self.name}: line {line_number} opens a quote that is never closed",
            'Close the quote, and write a quote inside quotes as "". If the file escapes it as \\", give '
            "--quoting backslash. If quotes are ordinary characters, give --quoting none.",
        )

    def _create_encoding_error(self, line_number: int) -> InputError:
        return InputError(f"{self.name}: line {line_number} is not {self._encoding} text", _ENCODING_REMEDY)

    def _check_record_length(self, record: bytearray) -> None:
        if len(record) > MAX_LINE_BYTES:
            raise self.create_line_too_long_error(self.line_number)

    def _compute_progress(self) -> float | None:
        if self._raw_file is None:
            return None
        return 1.0 if self.is_at_eof else self._raw_file.tell() / self._raw_file.size()


def _read_from_file(read_function: Callable[[int], bytes], max_bytes: int) -> tuple[bytes, bool]:
    data = read_function(max_bytes)
    return data, len(data) < max_bytes


def _read_from_pipe(pipe: IO[bytes], max_bytes: int) -> tuple[bytes, bool]:
    """Block until some bytes arrive, then read until the producer is idle or `_PIPE_READ_TIMEOUT_SECONDS` pass."""
    try:
        descriptor = pipe.fileno()
    except OSError:  # Standard input has been replaced by an in-memory stream.
        return _read_from_file(pipe.read, max_bytes)
    data = os.read(descriptor, _PIPE_READ_BYTES)
    fragments = [data]
    byte_count = len(data)
    deadline = time.monotonic() + _PIPE_READ_TIMEOUT_SECONDS
    while data and byte_count < max_bytes and time.monotonic() < deadline:
        is_bulk_write = len(data) >= _BULK_WRITE_BYTES
        idle_timeout = _BULK_IDLE_TIMEOUT_SECONDS if is_bulk_write else _INTERACTIVE_IDLE_TIMEOUT_SECONDS
        readable_descriptors, _, _ = select.select([descriptor], [], [], idle_timeout)
        if not readable_descriptors:
            break
        data = os.read(descriptor, _PIPE_READ_BYTES)
        fragments.append(data)
        byte_count += len(data)
    return b"".join(fragments), not data
