"""Storage in a directory of a POSIX file system.

All writes go through this module's `os` attribute, which the tests replace with a simulated disk that injects faults.
"""

import errno
import fcntl
import mmap
import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cached_property
from pathlib import Path

import pyarrow as pa

from postprob.log.storage.base import TEMPORARY_SUFFIX, AppendOnlyFile, Storage
from postprob.schema.errors import StorageError
from postprob.schema.full_sync import try_full_sync
from postprob.schema.storage_errors import translate_storage_errors

_MIN_DIRECT_IO_BYTES = 4 << 20
_MAX_PREALLOCATION_BYTES = 256 << 10
_NETWORK_FILE_SYSTEMS = "nfs", "cifs", "smb", "ceph", "lustre", "gpfs", "beegfs", "afs", "fuse."


class LocalStorage(Storage):
    """A directory. To be atomic, a file is written under a temporary name, synced, and then renamed."""

    supports_locking = True

    def __init__(self, path: str) -> None:
        self.name = path
        self._root = Path(path).expanduser().absolute()

    @cached_property
    def supports_append(self) -> bool:  # type: ignore[override]
        return not _is_on_network_file_system(self._root)

    def _list_directory(self, directory: str) -> list[str]:
        with translate_storage_errors("read", self.name):
            path = self._root / directory
            return os.listdir(path) if path.exists() else []  # noqa: PTH208

    def read_file(self, name: str) -> pa.Buffer | None:
        with translate_storage_errors("read", f"{self.name}/{name}"):
            try:
                with pa.OSFile(str(self._root / name)) as file:
                    return file.read_buffer()
            except (FileNotFoundError, NotADirectoryError):
                return None

    def read_range(self, name: str, offset: int, size: int) -> bytes | None:
        with translate_storage_errors("read", f"{self.name}/{name}"):
            try:
                descriptor = os.open(f"{self._root}/{name}", os.O_RDONLY)
            except FileNotFoundError:
                return None
            try:
                return os.pread(descriptor, size, offset)
            finally:
                os.close(descriptor)

    def has_file(self, name: str) -> bool:
        return os.access(f"{self._root}/{name}", os.F_OK)

    def create_file(self, name: str, data: bytes) -> bool:
        with self._write_temporary_file(name, data) as (temporary_path, path):
            try:
                os.link(temporary_path, path)
            except FileExistsError:  # NFS reports this if it retransmits a link that had succeeded.
                return path.samefile(temporary_path)
            finally:
                temporary_path.unlink()
        return True

    def write_file(self, name: str, data: bytes | pa.Buffer) -> None:
        with self._write_temporary_file(name, data) as (temporary_path, path):
            os.replace(temporary_path, path)  # noqa: PTH105

    @contextmanager
    def _write_temporary_file(self, name: str, data: bytes | pa.Buffer) -> Iterator[tuple[Path, Path]]:
        """Yield a synced temporary file and the path at which to publish it, and then sync that path's directory."""
        path = self._root / name
        temporary_path = self._root / f".{secrets.token_hex(8)}{TEMPORARY_SUFFIX}"
        with translate_storage_errors("write", f"{self.name}/{name}"):
            _create_directory(path.parent)
            try:
                _write_and_sync_file(temporary_path, data)
                yield temporary_path, path
            except OSError:
                temporary_path.unlink(missing_ok=True)
                raise
            _fsync_directory(path.parent)

    def remove_file(self, name: str) -> None:
        with translate_storage_errors("remove", f"{self.name}/{name}"), suppress(FileNotFoundError):
            os.unlink(self._root / name)  # noqa: PTH108

    def sync_directory(self, directory: str) -> None:
        with translate_storage_errors("write", self.name):
            if (self._root / directory).exists():
                _fsync_directory(self._root / directory)
            _fsync_directory(self._root)

    def open_appender(self, name: str) -> "Appender":
        with translate_storage_errors("write", f"{self.name}/{name}"):
            return Appender(self._root / name)

    @contextmanager
    def lock_for_writing(self) -> Iterator[None]:
        """Hold an `flock` on the root directory, which the kernel releases even if the process is killed.

        A missing directory is created, and is removed on exit if it is still empty.
        """
        with translate_storage_errors("write", self.name):
            is_new_directory = not self._root.exists()
            _create_directory(self._root)
            descriptor = os.open(self._root, os.O_RDONLY | os.O_DIRECTORY)
        try:
            try:
                fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                problem = f"{self.name} is being written by another process"
                raise StorageError(problem, "Wait until that process exits.") from None
            _lock_descriptors.add(descriptor)
            try:
                yield
            finally:
                if is_new_directory and descriptor in _lock_descriptors and not self.list_names(include_hidden=True):
                    self._root.rmdir()
        finally:
            _lock_descriptors.discard(descriptor)
            os.close(descriptor)


def _drop_inherited_locks() -> None:
    """Detach a forked child from its parent's locks, which would otherwise be held for as long as the child lives."""
    while _lock_descriptors:
        null_descriptor = os.open(os.devnull, os.O_RDONLY)
        os.dup2(null_descriptor, _lock_descriptors.pop(), inheritable=False)
        os.close(null_descriptor)


_lock_descriptors: set[int] = set()
os.register_at_fork(after_in_child=_drop_inherited_locks)


class Appender(AppendOnlyFile):
    """An append-only file that preallocates space by writing zeros after its data.

    Most appends then change neither the file's size nor its block allocation, which makes their sync faster.
    """

    def __init__(self, path: Path) -> None:
        self._path = path
        self._size = 0
        self._capacity = 0
        self._descriptor = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o666)
        _fsync_directory(path.parent)

    def append(self, data: bytes) -> None:
        new_size = self._size + len(data)
        try:
            if new_size <= self._capacity:
                _write_all(self._descriptor, data)
            else:
                self._capacity = new_size + min(7 * new_size, _MAX_PREALLOCATION_BYTES)
                _write_all(self._descriptor, data.ljust(self._capacity - self._size, b"\0"))
                os.lseek(self._descriptor, new_size, os.SEEK_SET)
            _sync_descriptor(self._descriptor, data_only=True)
        except OSError:
            with translate_storage_errors("write", str(self._path)):
                os.ftruncate(self._descriptor, self._size)  # `data` was never acknowledged, so it can be discarded.
                raise
        self._size = new_size

    def close(self) -> None:
        os.close(self._descriptor)


def _is_on_network_file_system(path: Path) -> bool:
    """Such a file system may cache the absence of a file, so a journal's writer could miss that it was replaced."""
    mount_table = Path("/proc/self/mounts")
    if not mount_table.exists():
        return False
    mounts = [line.split() for line in mount_table.read_text(errors="replace").splitlines()]
    path = path.resolve()
    type_by_mount_point = {Path(mount[1].replace("\\040", " ")): mount[2] for mount in mounts}
    types = (type_by_mount_point[ancestor] for ancestor in (path, *path.parents) if ancestor in type_by_mount_point)
    return next(types, "").startswith(_NETWORK_FILE_SYSTEMS)


def _sync_descriptor(descriptor: int, data_only: bool = False) -> None:
    if not try_full_sync(descriptor):
        (getattr(os, "fdatasync", os.fsync) if data_only else os.fsync)(descriptor)


def _write_and_sync_file(path: Path, data: bytes | pa.Buffer) -> None:
    descriptor = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o666)
    try:
        written_bytes = _write_with_direct_io(descriptor, data)
        _write_all(descriptor, memoryview(data)[written_bytes:])
        _sync_descriptor(descriptor)
    finally:
        os.close(descriptor)


def _write_with_direct_io(descriptor: int, data: bytes | pa.Buffer) -> int:
    """Write the whole pages of large `data` with `O_DIRECT` where it is supported, and return the bytes written.

    A large file is synced immediately and rarely read soon, so caching it would only cost time and evict other pages.
    """
    if len(data) < _MIN_DIRECT_IO_BYTES:
        return 0
    aligned_size = len(data) // mmap.PAGESIZE * mmap.PAGESIZE
    try:
        fcntl.fcntl(descriptor, fcntl.F_SETFL, getattr(os, "O_DIRECT", 0))
        return os.write(descriptor, memoryview(data)[:aligned_size])
    except OSError as error:
        if error.errno != errno.EINVAL:
            raise
        return 0
    finally:
        fcntl.fcntl(descriptor, fcntl.F_SETFL, 0)


def _write_all(descriptor: int, data: bytes | memoryview) -> None:
    """Write all of `data`, continuing after short writes."""
    remaining = memoryview(data)
    while len(remaining):
        remaining = remaining[os.write(descriptor, remaining) :]


def _create_directory(path: Path) -> None:
    """Create `path` and its missing ancestors durably."""
    if not path.exists():
        _create_directory(path.parent)
        path.mkdir(exist_ok=True)
        _fsync_directory(path.parent)


def _fsync_directory(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        _sync_descriptor(descriptor)
    finally:
        os.close(descriptor)
