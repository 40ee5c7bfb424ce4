"""Extend the commit chain. A commit's file is created conditionally, so each number has exactly one writer."""

import secrets
from collections.abc import Mapping, Sequence
from dataclasses import replace

import pyarrow as pa

from postprob.log.chain import CommitChain
from postprob.log.commits import Commit, JournalState, encode_commit
from postprob.log.files import compute_hash
from postprob.log.layout import FORMAT_1_DIRECTORY, FORMAT_1_END_MARKER, HEAD_FILE, format_commit_path, format_data_path
from postprob.log.position import NO_EVENTS
from postprob.log.segments import count_events, encode_data_files
from postprob.log.storage import Storage
from postprob.schema.changes import Change
from postprob.schema.errors import StorageError


class Committer:
    """One writer's epoch: it ends when another writer creates the next commit."""

    def __init__(self, chain: CommitChain, last_number: int) -> None:
        self._chain, self._storage = chain, chain.storage
        self._token = secrets.token_hex(8)
        self.position = chain.read_position(last_number)
        self._configuration_number: int | None = None
        """The commit that stores the current configuration, or None if there is no commit yet."""
        if chain.is_commit(last_number):
            configuration = chain.read_commit(last_number).configuration
            self._configuration_number = configuration if isinstance(configuration, int) else last_number
        self._next_commit_path = format_commit_path(last_number + 1)

    def write_commit(
        self,
        columns: Mapping[str, pa.Array] | None = None,
        patterns: tuple[str, ...] | None = None,
        changes: Sequence[Change] = (),
        journal: JournalState = "closed",
        first_receipt_base: str | None = None,
    ) -> None:
        """Store the data files and then the commit, durably. Without `columns`, the commit has no events."""
        storage, start = self._storage, self.position
        patterns = start.patterns if patterns is None else patterns
        if self._configuration_number is None and self._chain.header.format == 1:
            storage.write_file(f"{FORMAT_1_DIRECTORY}/{FORMAT_1_END_MARKER}", b"This run continues in format 2.\n")
        files = encode_data_files(columns, patterns) if columns else {}
        file_hashes = {directory: compute_hash(data) for directory, data in files.items()}
        for directory, data in files.items():
            storage.write_file(format_data_path(directory, file_hashes[directory]), data)

        event_counts = count_events(columns["event"]) if columns else NO_EVENTS
        data_bytes = sum(data.size for data in files.values())
        end = start.add_segment("", event_counts, data_bytes, changes, patterns)
        unchanged_number = self._configuration_number if end.configuration is start.configuration else None
        commit, contents = encode_commit(
            Commit(
                number=end.number,
                previous=start.hash,
                writer=self._token,
                journal=journal,
                changes=changes,
                file_hashes=file_hashes,
                first_receipt_base=first_receipt_base,
                event_counts=event_counts,
                data_bytes=data_bytes,
                total_event_counts=end.event_counts,
                total_data_bytes=end.data_bytes,
                configuration=unchanged_number or end.configuration,
            )
        )
        if not storage.create_file(self._next_commit_path, contents):
            raise create_fenced_error(storage)
        self.position = replace(end, hash=commit.hash)
        self._configuration_number = unchanged_number or end.number
        self._next_commit_path = format_commit_path(end.number + 1)
        write_head_file(storage, end.number, commit.hash)

    @property
    def is_fenced(self) -> bool:
        return self._storage.has_file(self._next_commit_path)


def write_head_file(storage: Storage, number: int, head: str) -> None:
    storage.write_file(HEAD_FILE, f"{number} {head}\n".encode())


def create_fenced_error(storage: Storage) -> StorageError:
    problem = f"{storage.name} was taken over by a second writer, so this call's events are not acknowledged"
    return StorageError(problem, "Use one writer at a time. To continue here, reopen the run and repeat the call.")
