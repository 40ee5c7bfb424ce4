"""Storage for a log that lasts only as long as its process."""

import os
import sys
import tempfile
import threading
from contextlib import AbstractContextManager, nullcontext

import pyarrow as pa

from postprob.log.storage import AppendOnlyFile, Storage
from postprob.schema.errors import StorageError


class TemporaryStorage(Storage):
    """Keeps all files in one unnamed file of the temporary directory, which is freed however the process ends.

    It is not picklable, so it serves the local engine only.
    """

    supports_append = False
    supports_locking = True

    def __init__(self) -> None:
        self.name = "the temporary log"
        self._extents: dict[str, tuple[int, int]] = {}
        """The offset and the size of each file, by name."""
        self._lock = threading.RLock()
        self._file = tempfile.TemporaryFile(buffering=0)  # noqa: SIM115 (`close` closes it.)

    def close(self) -> None:
        self._file.close()

    def _list_directory(self, directory: str) -> list[str]:
        prefix = f"{directory}/" if directory else ""
        with self._lock:
            names = [name.removeprefix(prefix) for name in self._extents if name.startswith(prefix)]
        return list({name.partition("/")[0] for name in names})

    def has_file(self, name: str) -> bool:
        return name in self._extents

    def read_file(self, name: str) -> pa.Buffer | None:
        data = self.read_range(name, 0, sys.maxsize)
        return None if data is None else pa.py_buffer(data)

    def read_range(self, name: str, offset: int, size: int) -> bytes | None:
        if (extent := self._extents.get(name)) is None:
            return None
        file_offset, file_size = extent
        return os.pread(self._file.fileno(), max(min(size, file_size - offset), 0), file_offset + offset)

    def create_file(self, name: str, data: bytes) -> bool:
        with self._lock:
            if self.has_file(name):
                return False
            self.write_file(name, data)
            return True

    def write_file(self, name: str, data: bytes | pa.Buffer) -> None:
        with self._lock:
            offset, remaining = self._file.tell(), memoryview(data)
            try:
                while remaining:
                    remaining = remaining[self._file.write(remaining) :]
            except OSError as error:
                problem = f"cannot write a copy of the inputs to {tempfile.gettempdir()}: {error.strerror}"
                raise StorageError(problem, "Set TMPDIR to a directory that has more free space.") from error
            self._extents[name] = offset, len(data)

    def remove_file(self, name: str) -> None:
        with self._lock:
            self._extents.pop(name, None)

    def sync_directory(self, directory: str) -> None:
        """Do nothing, because nothing here has to be durable."""

    def open_appender(self, name: str) -> AppendOnlyFile:
        raise NotImplementedError(f"cannot append to {name} in {self.name}")

    def lock_for_writing(self) -> AbstractContextManager[None]:
        """Lock nothing, because no other process can open an unnamed file."""
        return nullcontext()
