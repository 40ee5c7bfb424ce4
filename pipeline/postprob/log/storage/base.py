"""The interface through which the log accesses its files."""

from abc import ABC, abstractmethod
from contextlib import AbstractContextManager
from typing import ClassVar, Protocol

import pyarrow as pa

TEMPORARY_SUFFIX = ".unfinished"
"""The suffix of a hidden file that has not yet been renamed to its final name."""


class AppendOnlyFile(Protocol):
    def append(self, data: bytes) -> None:
        """Append `data`, and return once it is durable."""

    def close(self) -> None: ...


class Storage(ABC):
    """A tree of files, addressed by `/`-separated names relative to its root.

    I/O failures are raised as `StorageError`. Instances are picklable, so that remote actors can access snapshots.
    """

    supports_append: bool
    """Whether `open_appender` is available, and other writers see its appends at once."""
    supports_locking: ClassVar[bool]
    """Whether `lock_for_writing` excludes other writers."""
    name: str
    """The location as shown in messages, without credentials."""

    def list_names(self, directory: str = "", include_hidden: bool = False) -> list[str]:
        """Return the sorted names in `directory`, which may be absent. Hidden names start with a dot."""
        return sorted(name for name in self._list_directory(directory) if include_hidden or not name.startswith("."))

    def remove_temporary_files(self) -> None:
        """Remove the files that interrupted writes left. They are all in the root, whose size is bounded."""
        for name in self.list_names(include_hidden=True):
            if name.endswith(TEMPORARY_SUFFIX):
                self.remove_file(name)

    @abstractmethod
    def _list_directory(self, directory: str) -> list[str]:
        """Return all names in `directory` in any order, or an empty list if it does not exist."""

    @abstractmethod
    def read_file(self, name: str) -> pa.Buffer | None:
        """Return the file's contents, or None if it does not exist."""

    @abstractmethod
    def read_range(self, name: str, offset: int, size: int) -> bytes | None:
        """Return `size` bytes from `offset`, or fewer at the end of the file. Return None if it does not exist."""

    @abstractmethod
    def has_file(self, name: str) -> bool: ...

    @abstractmethod
    def create_file(self, name: str, data: bytes) -> bool:
        """Create the file atomically and durably unless it exists, and return whether this call created it.

        Of several concurrent calls with different `data`, on any machines, at most one returns True.
        """

    @abstractmethod
    def write_file(self, name: str, data: bytes | pa.Buffer) -> None:
        """Create or replace the file atomically, and return once it is durable."""

    @abstractmethod
    def remove_file(self, name: str) -> None:
        """Remove the file if it exists."""

    @abstractmethod
    def sync_directory(self, directory: str) -> None:
        """Make the entries of `directory` and of the root durable, including those of a writer that crashed."""

    @abstractmethod
    def open_appender(self, name: str) -> AppendOnlyFile:
        """Create the file, which must not exist, for appending. This requires `supports_append`."""

    @abstractmethod
    def lock_for_writing(self) -> AbstractContextManager[None]:
        """Hold the exclusive write lock, or raise `StorageError` if it is taken. Readers need no lock."""
