"""Decompress the formats that Arrow does not support: xz, and a zip archive with one member."""

import lzma
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import IO

from postprob.schema.errors import InputError
from postprob.sources.files import SourceFile


@contextmanager
def translate_archive_errors() -> Iterator[None]:
    """Re-raise the various exceptions for a corrupt archive as `OSError`."""
    try:
        yield
    except (EOFError, RuntimeError, lzma.LZMAError, zipfile.BadZipFile, zlib.error) as error:
        raise OSError(str(error) or "the archive is truncated") from error


@contextmanager
def open_archive(file: SourceFile, raw_file: IO[bytes]) -> Iterator[Callable[[int], bytes]]:
    """Yield a function that reads up to a given number of decompressed bytes from `raw_file`."""
    with translate_archive_errors():
        stream = lzma.open(raw_file) if file.compression == "xz" else _open_only_member(file, raw_file)  # noqa: SIM115

    def read_decompressed_bytes(max_bytes: int) -> bytes:
        with translate_archive_errors():
            return stream.read(max_bytes)

    with stream:
        yield read_decompressed_bytes


def _open_only_member(file: SourceFile, raw_file: IO[bytes]) -> IO[bytes]:
    archive = zipfile.ZipFile(raw_file)
    member_names = [name for name in archive.namelist() if not name.endswith("/") and "__MACOSX" not in name]
    if len(member_names) != 1:
        raise InputError(
            f"{file.name} contains {len(member_names)} files, not one", "Extract the archive, and give the directory."
        )
    return archive.open(member_names[0])
