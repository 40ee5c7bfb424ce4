"""Group commit: threads that wait for a commit at the same time share one."""

import threading
import time
from collections.abc import Callable

_MAX_GATHER_SECONDS = 0.002
_LEADER_TIMEOUT_SECONDS = 0.1
"""Ctrl-C may stop a leader at any point, so followers stop waiting for it and form a new group."""


class _Group:
    """The first member leads. The followers block on `leader_lock`, which the leader holds, and wake one at a time."""

    __slots__ = ("full_signal", "is_committed", "leader_lock", "size")

    def __init__(self) -> None:
        self.size = 0
        self.is_committed = False
        self.leader_lock = threading.Lock()
        self.full_signal = threading.Lock()  # Released when the group reaches the expected size.
        self.full_signal.acquire()


class GroupCommit:
    """A leader waits for as many threads as the previous commit had, but no longer than that commit took.

    So a single thread never waits, and busy threads do not split into two groups that alternate at the disk.
    """

    def __init__(self) -> None:
        self._join_lock = threading.Lock()
        self._commit_lock = threading.Lock()
        self._open_group = _Group()
        self._expected_size = 1
        self._gather_timeout = 0.0

    def wait_for_commit(self, commit: Callable[[], None]) -> None:
        """Return once a `commit` that began after this call has succeeded. If a leader fails, a follower retries."""
        while True:
            with self._join_lock:
                group = self._open_group
                group.size += 1
                is_leader = group.size == 1 and group.leader_lock.acquire()
                if group.size >= self._expected_size and group.full_signal.locked():
                    group.full_signal.release()
            if is_leader:
                self._lead_group(group, commit)
                return
            if group.leader_lock.acquire(timeout=_LEADER_TIMEOUT_SECONDS):
                group.leader_lock.release()
            if group.is_committed:
                return
            self._close_group(group)

    def _lead_group(self, group: _Group, commit: Callable[[], None]) -> None:
        try:
            with self._commit_lock:
                if group.size < self._expected_size:
                    group.full_signal.acquire(timeout=self._gather_timeout)
                self._close_group(group)
                start_time = time.perf_counter()
                commit()
                group.is_committed = True
                self._expected_size = group.size + self._open_group.size
                self._gather_timeout = min(time.perf_counter() - start_time, _MAX_GATHER_SECONDS)
        finally:
            self._close_group(group)
            group.leader_lock.release()

    def _close_group(self, group: _Group) -> None:
        with self._join_lock:
            if self._open_group is group:
                self._open_group = _Group()
