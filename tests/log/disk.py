"""A simulated disk that injects faults, and that tracks the unsynced sectors and names which a power cut may lose."""

import errno
import os
import threading
from pathlib import Path

FAULTS = "kill", "power cut", "full disk", "failed sync", "interrupt"
SECTOR_BYTES = 64
"""This is smaller than a real sector, so that one journal record spans several sectors."""


class ProcessKilled(BaseException):
    """Simulates the death of the process: no later operation reaches the disk."""


class Disk:
    """A replacement for the `os` module in `postprob.log.storage.local`. Any write may be short."""

    def __init__(self, rng):
        self.operation_count = 0
        self._rng = rng
        self._lock = threading.RLock()
        self._path_by_descriptor = {}
        self._synced_contents = {}
        self._unsynced_entries = []  # Each item is a path and its previous contents, or None if it did not exist.
        self.plan(None, 0)

    def __getattr__(self, name):
        return getattr(os, name)

    def plan(self, fault, after):
        """Schedule `fault`, which is one of `FAULTS` or None, to occur once `after` more operations have succeeded."""
        self._fault = fault
        self._last_successful_operation = self.operation_count + after
        self.has_injected_fault = False

    def restart(self):
        """Clear the scheduled fault. After a power cut, also discard a random part of the unsynced data."""
        if self.has_injected_fault and self._fault == "power cut":
            self._discard_unsynced_sectors()
            self._revert_unsynced_entries()
        self.plan(None, 0)

    def open(self, path, flags, mode=0o777):
        with self._lock:
            if flags & os.O_CREAT:
                self._begin_operation("create")
                self._record_entry_change(path)
                self._synced_contents[path] = b""
            descriptor = os.open(path, flags, mode)
            self._path_by_descriptor[descriptor] = Path(path)
            return descriptor

    def write(self, descriptor, data):
        with self._lock:
            self._begin_operation("write")
            size = self._rng.choice([len(data), self._rng.randint(1, len(data))])
            return os.write(descriptor, data[:size])

    def fsync(self, descriptor):
        with self._lock:
            self._begin_operation("sync")
            path = self._path_by_descriptor[descriptor]
            if path.is_dir():
                self._unsynced_entries = [entry for entry in self._unsynced_entries if entry[0].parent != path]
            else:
                self._synced_contents[path] = path.read_bytes()

    fdatasync = fsync

    def replace(self, source, target):
        with self._lock:
            self._begin_operation("rename")
            self._record_entry_change(target)
            self._synced_contents[target] = self._synced_contents.pop(source)
            source.replace(target)

    def link(self, source, target):
        with self._lock:
            self._begin_operation("link")
            os.link(source, target)
            self._unsynced_entries.append((target, None))

    def unlink(self, path):
        with self._lock:
            self._begin_operation("remove")
            self._record_entry_change(path)
            path.unlink()

    def _begin_operation(self, operation):
        """Count the operation, and raise the scheduled fault if it is due and applies to `operation`."""
        self.operation_count += 1
        if not self._fault or self.operation_count <= self._last_successful_operation:
            return
        if self._fault in ("kill", "power cut"):
            self._inject_error(ProcessKilled())
        if self._fault == "full disk" and operation in ("create", "write"):
            self._inject_error(OSError(errno.ENOSPC, os.strerror(errno.ENOSPC)))
        if self._fault == "failed sync" and operation == "sync" and not self.has_injected_fault:
            self._inject_error(OSError(errno.EIO, os.strerror(errno.EIO)))
        if self._fault == "interrupt" and not self.has_injected_fault:
            self._inject_error(KeyboardInterrupt())

    def _inject_error(self, error):
        self.has_injected_fault = True
        raise error

    def _record_entry_change(self, path):
        self._unsynced_entries.append((path, path.read_bytes() if path.exists() else None))

    def _discard_unsynced_sectors(self):
        """Revert random sectors of each file to their synced contents, and possibly truncate its unsynced end."""
        for path, synced_data in self._synced_contents.items():
            if not path.exists():
                continue
            current_data = path.read_bytes()
            if current_data == synced_data:
                continue
            min_size = min(len(synced_data), len(current_data))
            size = self._rng.choice([len(current_data), self._rng.randint(min_size, len(current_data))])
            versions = [synced_data.ljust(len(current_data), b"\0"), current_data]
            sectors = [
                self._rng.choice(versions)[offset : offset + SECTOR_BYTES]
                for offset in range(0, len(current_data), SECTOR_BYTES)
            ]
            path.write_bytes(b"".join(sectors)[:size])
        self._synced_contents = {}

    def _revert_unsynced_entries(self):
        """Undo, with probability 1/2, each creation, rename and removal whose directory was not synced."""
        for path, previous_contents in reversed(self._unsynced_entries):
            if self._rng.random() >= 0.5:
                continue
            if previous_contents is None:
                path.unlink(missing_ok=True)
            else:
                path.write_bytes(previous_contents)
        self._unsynced_entries = []
