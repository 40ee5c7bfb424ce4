"""Write a command's output file atomically, and only where it destroys nothing."""

import os
import re
import shutil
import tempfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

from postprob.schema.errors import InputError, StorageError
from postprob.schema.full_sync import try_full_sync

_MAX_LOG_HEADER_BYTES = 1 << 20
_NON_LOG_NAME_REGEX = re.compile(r"(?!journal-).*\.(html?|csv|parquet|toml)|result\.json", re.IGNORECASE)
"""The names in a run directory that are free for outputs. All others, and all subdirectories, belong to the log."""
_REMEDY = "Specify another output path. Nothing was written."


@dataclass(frozen=True)
class OutputKind:
    name: str
    matches_content: Callable[[Path], bool] | None = None
    """Whether an existing file is an earlier output of this kind. If None, no existing file is replaced."""


class OutputFile:
    """A path that may be written. The constructor validates it, so create this before any slow computation.

    `input_paths` are the files and directories that must not be replaced under any of their names. It is iterated only
    if `path` exists. If `path` is a symbolic link, its target is written.
    """

    def __init__(
        self,
        path: str | os.PathLike[str],
        kind: OutputKind,
        input_paths: Iterable[str | os.PathLike[str]] = (),
        *,
        create_directory: bool = False,
    ) -> None:
        self._name = os.fspath(path)
        self._kind = kind
        if "://" in self._name:
            raise InputError(f"a {kind.name} cannot be written to a URI", "Specify a local path.")
        with self._translate_os_errors():
            self._path = resolve_path(path)
            check_outside_logs(path)
            if self._path.exists():
                self._check_not_an_input(input_paths)
                self._check_replaceable()
            elif not create_directory:
                self._path.parent.stat()

    def write_text(self, text: str) -> None:
        with self.open() as file:
            file.write(text.encode())

    @contextmanager
    def open(self) -> Iterator[BinaryIO]:
        """Yield an empty file, which is synced and replaces the path if the block ends without an exception.

        The file has no name until then, so a killed process leaves nothing behind, and concurrent writers cannot mix
        their contents: the last one to finish wins.
        """
        with self._translate_os_errors():
            self._path.parent.mkdir(parents=True, exist_ok=True)
            directory_descriptor = os.open(self._path.parent, os.O_RDONLY)
            try:
                with _open_unnamed_file(self._path.parent) as file:
                    yield file
                    self._publish_file(file, directory_descriptor)
                _sync_descriptor(directory_descriptor)
            finally:
                os.close(directory_descriptor)

    def _publish_file(self, file: BinaryIO, directory_descriptor: int) -> None:
        file.flush()
        _sync_descriptor(file.fileno())
        temporary_path = self._path.with_name(f".postprob-{os.urandom(8).hex()}.tmp")
        try:
            _link_or_copy_file(file, temporary_path, directory_descriptor)
            try:
                os.link(temporary_path, self._path)  # Unlike a rename, this fails if the path exists.
            except OSError:
                if self._path.exists():
                    self._check_replaceable()  # The file may have been created since the constructor ran.
                    with suppress(PermissionError):
                        shutil.copymode(self._path, temporary_path)
                temporary_path.replace(self._path)
        finally:
            temporary_path.unlink(missing_ok=True)

    def _check_not_an_input(self, input_paths: Iterable[str | os.PathLike[str]]) -> None:
        for input_path in input_paths:
            if any(is_same_file(input_path, path) for path in (self._path, *self._path.parents)):
                raise InputError(f"{self._name} would replace the input {input_path}", _REMEDY)

    def _check_replaceable(self) -> None:
        if self._kind.matches_content is None:
            raise InputError(f"{self._name} exists", _REMEDY)
        if not (self._path.is_file() and self._kind.matches_content(self._path)):
            raise InputError(f"{self._name} exists, and is not a {self._kind.name} that postprob wrote", _REMEDY)
        if not os.access(self._path, os.W_OK):
            raise InputError(f"{self._name} is read-only", _REMEDY)

    @contextmanager
    def _translate_os_errors(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            remedy = "Check that its directory exists, is writable and has free space."
            raise StorageError(f"cannot write {self._name}: {error.strerror or error}", remedy) from error


def resolve_path(path: str | os.PathLike[str]) -> Path:
    """Return the absolute path, with `~` expanded and without symbolic links."""
    return Path(os.path.realpath(os.path.expanduser(path)))  # noqa: PTH111 (Path.expanduser raises for "~unknown".)


def is_same_file(first: str | os.PathLike[str], second: str | os.PathLike[str]) -> bool:
    """Return whether both paths exist and name one file."""
    try:
        return Path(first).samefile(second)
    except (OSError, ValueError):
        return False


def check_outside_logs(path: str | os.PathLike[str]) -> None:
    """Raise `InputError` if `path` is in the directory of any run, under a name that its log may use."""
    resolved_path = resolve_path(path)
    for directory in resolved_path.parents:
        is_free_name = directory == resolved_path.parent and _NON_LOG_NAME_REGEX.fullmatch(resolved_path.name)
        if not is_free_name and _is_run_directory(directory):
            remedy = "Write it outside the run directory, or directly in it as .html, .csv, .parquet or .toml."
            raise InputError(f"{path} would be among the log's own files in {directory}", remedy)


def _is_run_directory(directory: Path) -> bool:
    try:
        with (directory / "header.json").open("rb") as file:
            return b'"arithmetic":' in file.read(_MAX_LOG_HEADER_BYTES)
    except OSError:
        return False


def _open_unnamed_file(directory: Path) -> BinaryIO:
    """Open a file in `directory` that has no name. With `O_TMPFILE`, it can be linked to one later."""
    if tmpfile_flag := getattr(os, "O_TMPFILE", 0):
        with suppress(OSError):  # Not every file system supports the flag.
            return os.fdopen(os.open(directory, tmpfile_flag | os.O_RDWR, 0o666), "w+b")
    return tempfile.TemporaryFile(dir=directory)


def _link_or_copy_file(file: BinaryIO, path: Path, directory_descriptor: int) -> None:
    """Give the synced, unnamed `file` the name `path`, which is in the directory of `directory_descriptor`."""
    try:
        # With a directory descriptor, Python calls linkat(), which follows the symbolic link in /proc.
        os.link(f"/proc/self/fd/{file.fileno()}", path.name, dst_dir_fd=directory_descriptor)
    except OSError:
        file.seek(0)
        with path.open("xb") as copy:
            shutil.copyfileobj(file, copy)
            copy.flush()
            _sync_descriptor(copy.fileno())


def _sync_descriptor(descriptor: int) -> None:
    if not try_full_sync(descriptor):
        os.fsync(descriptor)
