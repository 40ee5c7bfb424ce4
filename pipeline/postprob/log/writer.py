"""Create a run's log, recover it after a crash, and append to it durably."""

import gc
import json
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from logging import DEBUG, WARNING

from postprob.log import format1, journal
from postprob.log.chain import CommitChain
from postprob.log.column_encoding import encode_columns
from postprob.log.commits import JournalState
from postprob.log.committer import Committer, create_fenced_error, write_head_file
from postprob.log.files import compute_hash
from postprob.log.header import LogHeader
from postprob.log.layout import (
    COMMIT_DIRECTORY,
    FORMAT_1_DIRECTORY,
    HEAD_FILE,
    HEADER_FILE,
    JOURNAL_PREFIX,
    format_journal_name,
)
from postprob.log.position import LogPosition
from postprob.log.reader import LogReader
from postprob.log.storage import AppendOnlyFile, Storage
from postprob.schema.diagnostics import log_diagnostic
from postprob.schema.errors import StorageError
from postprob.schema.events import DecisionBatch, EventBatch

# Sealing runs within one call, so these limits bound that call's latency.
_MAX_JOURNAL_ENTRIES = 512
_MAX_JOURNAL_BYTES = 1 << 20
_MIN_SEGMENT_EVENT_COUNT = 64
"""In a stream of commits, a smaller batch goes to the journal because a segment's overhead would dominate."""


def create_log(storage: Storage, header: LogHeader) -> None:
    """Write an empty log to `storage`, unless another writer has just created one there."""
    data = (json.dumps(vars(header), indent=2) + "\n").encode()
    if not storage.create_file(HEADER_FILE, data):
        raise create_fenced_error(storage)
    write_head_file(storage, 0, compute_hash(data))


class LogWriter:
    """The single writer of a log.

    - The caller serializes its calls. Only `sync_records` may run concurrently with other methods, which lets threads
      share one sync (group commit).
    - The constructor takes the log over: it fences off the previous writer's journal, and commits its valid entries.
    - An event may be acknowledged only once it is durable: when `append_events` returns, or when `sync_records`
      returns after `append_record`. Both fail if another writer has taken over.
    - A failed or interrupted write is never retried. Every later write raises `StorageError` until the log is reopened.
    """

    def __init__(self, reader: LogReader) -> None:
        self.storage = reader.storage
        self.chain = reader.chain
        self.record_count = 0
        """The number of records that this writer has appended."""
        self._durable_record_count = 0
        self._journal_file: AppendOnlyFile | None = None
        self._is_journal_open = False
        """Whether the last commit allows this writer to acknowledge events in a journal."""
        self._entries: list[str] = []
        self._entry_bytes = 0
        self._unsynced_lines: list[str] = []
        self._sync_lock = threading.RLock()
        self._failure: BaseException | None = None
        self._cached_reader = reader
        self._committer = self._take_over_log(reader)
        self.head = self.position.hash
        """The last hash or receipt, which may belong to a record that is not yet durable."""

    @property
    def position(self) -> LogPosition:
        """The position after the last sealed segment."""
        return self._committer.position

    @property
    def is_fenced(self) -> bool:
        return self._committer.is_fenced

    def open_reader(self) -> LogReader:
        """Sync all appended records, and return a reader that includes them."""
        self._check_writable()
        self.sync_records(self.record_count)
        if self._cached_reader.head != self.head:
            self._cached_reader = LogReader(self.chain) if self._entries else self.open_sealed_reader()
        return self._cached_reader

    def open_sealed_reader(self) -> LogReader:
        """Return a reader of the sealed segments. Any thread may call this."""
        return LogReader(self.chain, last_number=self.position.number)

    def append_events(self, events: EventBatch, decisions: DecisionBatch, more_follows: bool = False) -> bool:
        """Commit `events` durably, and return whether they became a segment of their own.

        If they are few and `more_follows`, they go through the journal instead.
        """
        if more_follows and len(events) < _MIN_SEGMENT_EVENT_COUNT and not events.changes:
            for record in journal.create_records(events, decisions):
                self.append_record(record)
            self.sync_records(self.record_count)
            return False
        self.seal_journal()
        with self._guard_write():
            columns = encode_columns(events, decisions, time.time_ns() // 1000) if len(events) else None
            self._committer.write_commit(columns, decisions.patterns, events.changes)
            self.head, self._is_journal_open = self.position.hash, False
        log_diagnostic(DEBUG, "committed", self.storage.name, "log", events=len(events), head=self.head)
        return True

    def append_record(self, record: journal.Record) -> str:
        """Buffer `record`, and return its receipt. It is durable after `sync_records` with the new `record_count`."""
        if not self.storage.supports_append:
            with self._sync_lock:  # A sync is a commit, which changes the hash that the next receipt chains from.
                return self._buffer_record(record)
        if (
            not self._is_journal_open
            or len(self._entries) >= _MAX_JOURNAL_ENTRIES
            or self._entry_bytes > _MAX_JOURNAL_BYTES
        ):
            self._commit_entries("open")
        return self._buffer_record(record)

    def sync_records(self, record_count: int) -> None:
        """Return once the first `record_count` records are durable. One sync covers all buffered records."""
        with self._sync_lock:
            if self._durable_record_count >= record_count:
                return
            if not self.storage.supports_append:
                self._commit_entries("closed")
                return
            self._check_writable()
            lines = self._unsynced_lines[:]
            try:  # Not `_guard_write`, which would add 2% to the time of a decision.
                if self._journal_file is None:
                    self._check_not_fenced()
                    self._journal_file = self.storage.open_appender(format_journal_name(self.position.number + 1))
                self._journal_file.append("".join(lines).encode())
                # A successor commits before it reads the journal. If it has not committed yet, it will see these lines.
                self._check_not_fenced()
                del self._unsynced_lines[: len(lines)]
                self._durable_record_count += len(lines)
            except BaseException as error:
                self._failure = error
                raise

    def seal_journal(self) -> None:
        """Commit the journal's entries, including any unsynced ones, as a segment, and remove the journal file."""
        self._check_writable()
        if self._entries:
            self._commit_entries("closed")

    def close(self) -> None:
        """Release the journal file without syncing or sealing it. Records that are not yet durable are discarded."""
        with self._sync_lock:
            self._failure = self._failure or ValueError("the log was closed")
            self._close_journal_file()

    def _buffer_record(self, record: journal.Record) -> str:
        self._check_writable()
        entry = journal.encode_entry(record, time.time_ns() // 1000, joins_previous=bool(self._unsynced_lines))
        try:
            self.head = receipt = journal.compute_receipt(self.head, entry)
            self._entries.append(entry)
            self._entry_bytes += len(entry)
            self._unsynced_lines.append(f"{receipt} {entry}\n")
            self.record_count += 1
        except BaseException as error:  # A KeyboardInterrupt can leave these fields inconsistent.
            self._failure = error
            raise
        return receipt

    def _commit_entries(self, journal_state: JournalState) -> None:
        with self._sync_lock, self._guard_write():
            start = self.position
            _commit_journal(self._committer, self._entries, start.hash, journal_state)
            self.head, self._is_journal_open = self.position.hash, journal_state == "open"
            self._entries, self._entry_bytes, self._unsynced_lines = [], 0, []
            self._durable_record_count = self.record_count
            if self._journal_file is not None:
                self._close_journal_file()
                self.storage.remove_file(format_journal_name(start.number + 1))

    def _take_over_log(self, reader: LogReader) -> Committer:
        """Recover from the previous writer's crash or replace it, and remove the files that it left."""
        chain, storage = reader.chain, reader.storage
        if reader.torn_bytes:
            log_diagnostic(WARNING, "dropped a torn, unacknowledged tail", storage.name, "log", bytes=reader.torn_bytes)
        last_number = reader.last_number
        if reader.head_file_number != last_number:  # The last segment may be visible but not yet durable.
            storage.sync_directory(COMMIT_DIRECTORY if chain.is_commit(last_number) else FORMAT_1_DIRECTORY)
            _repair_head_file(chain, last_number)
        if not chain.is_commit(last_number) and (tail := reader.unsealed_segment) and tail.decision_file:
            last_number += 1
            segment_hash = compute_hash(tail.decision_file.data)
            storage.write_file(format1.format_segment_path(last_number, segment_hash), tail.decision_file.data)
            self.chain = chain = CommitChain(storage)
            _repair_head_file(chain, last_number)

        committer = Committer(chain, last_number)
        journal_state = chain.read_commit(last_number).journal if chain.is_commit(last_number) else "closed"
        if journal_state == "open":
            committer.write_commit(journal="adopting")
        if journal_state != "closed":
            # The previous writer can acknowledge nothing now, so this read has all that it ever acknowledged.
            tail = LogReader(chain).unsealed_segment
            base_hash = chain.read_hash(committer.position.number - 1)
            _commit_journal(committer, tail.read_journal_entries() if tail else [], base_hash, "closed")
        journal_names = [name for name in storage.list_names() if name.startswith(JOURNAL_PREFIX)]
        for name in journal_names:
            if name <= format_journal_name(committer.position.number + 1):
                storage.remove_file(name)
        storage.remove_temporary_files()
        return committer

    @contextmanager
    def _guard_write(self) -> Iterator[None]:
        self._check_writable()
        try:
            yield
        except BaseException as error:
            self._failure = error
            raise

    def _close_journal_file(self) -> None:
        journal_file = self._journal_file
        if journal_file is not None:
            self._journal_file = None
            journal_file.close()

    def _check_not_fenced(self) -> None:
        if self._committer.is_fenced:
            raise create_fenced_error(self.storage)

    def _check_writable(self) -> None:
        if self._failure:
            problem = f"{self.storage.name} can no longer be written: an earlier write failed or was interrupted"
            remedy = "Close the run and reopen it. Every acknowledged event is in the log."
            raise StorageError(problem, remedy) from self._failure


def _commit_journal(committer: Committer, entries: Sequence[str], base_hash: str, journal_state: JournalState) -> None:
    if entries:
        with _pause_garbage_collection():
            columns, patterns = journal.convert_entries(entries, committer.position)
        committer.write_commit(columns, patterns, journal=journal_state, first_receipt_base=base_hash)
    else:
        committer.write_commit(journal=journal_state)


@contextmanager
def _pause_garbage_collection() -> Iterator[None]:
    """Parsing creates thousands of short-lived dicts, which would often trigger a full collection of 60 to 90 ms."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


def _repair_head_file(chain: CommitChain, number: int) -> None:
    """Name segment `number` in the head file, in the format that the run is in."""
    if chain.header.format == 1 and not chain.is_commit(number):
        chain.storage.write_file(HEAD_FILE, f"{chain.read_hash(number)}\n".encode())
    else:
        write_head_file(chain.storage, number, chain.read_hash(number))
