"""Random access to a run's immutable files: its header, and its sealed segments by number."""

import json
from dataclasses import fields
from functools import cached_property, partial

from postprob.log import format1
from postprob.log.commits import Commit, decode_commit
from postprob.log.files import compute_hash, create_damage_error, read_verified_file
from postprob.log.header import FORMAT_VERSION, LogHeader
from postprob.log.layout import (
    DECISION_DIRECTORY,
    FORK_MARKER_FILE,
    HEAD_FILE,
    HEADER_FILE,
    INPUT_DIRECTORY,
    format_commit_path,
    format_data_path,
)
from postprob.log.position import NO_EVENTS, LogConfiguration, LogPosition
from postprob.log.segments import DataFile, Segment
from postprob.log.storage import Storage
from postprob.schema.errors import InputError
from postprob.schema.prefetch import map_with_prefetch

_MAX_CACHED_COMMITS = 4096


class CommitChain:
    """Segments are numbered from 1: first those of format 1, if the run began in it, and then one for each commit.

    Every byte is checked against a hash before it is parsed, and damage raises `DamageError`. It is thread-safe.
    """

    def __init__(self, storage: Storage, header_bytes: bytes | None = None) -> None:
        self.storage = storage
        self.header_bytes = header_bytes or _read_header_file(storage)
        self.header = _parse_header(storage, self.header_bytes)
        self._commits: dict[int, Commit] = {}
        self._header_hash = compute_hash(self.header_bytes)
        self.format1_hashes = format1.list_segment_hashes(storage) if self.header.format == 1 else []

    @property
    def start_position(self) -> LogPosition:
        patterns = tuple(self.header.model["patterns"])
        return LogPosition(0, self._header_hash, NO_EVENTS, 0, LogConfiguration(patterns, patterns))

    def is_commit(self, number: int) -> bool:
        return number > len(self.format1_hashes)

    def find_commit(self, number: int) -> Commit | None:
        """Return commit `number`, or None if it does not exist."""
        if commit := self._commits.get(number):
            return commit
        path = format_commit_path(number)
        data = self.storage.read_file(path)
        if data is None:
            return None
        try:
            commit = decode_commit(bytes(data))
        except (ValueError, KeyError, TypeError, AttributeError):
            raise create_damage_error(self.storage, path, "is damaged") from None
        if commit.number != number:
            raise create_damage_error(self.storage, path, f"holds commit {commit.number}")
        if len(self._commits) >= _MAX_CACHED_COMMITS:
            self._commits = {}
        self._commits[number] = commit
        return commit

    def read_commit(self, number: int) -> Commit:
        commit = self.find_commit(number)
        if commit is None:
            raise create_damage_error(self.storage, format_commit_path(number), "is missing")
        return commit

    def read_hash(self, number: int) -> str:
        if self.is_commit(number):
            return self.read_commit(number).hash
        return self.format1_hashes[number - 1] if number else self._header_hash

    def read_position(self, number: int) -> LogPosition:
        """Return the position after segment `number`. For a format-1 segment, this reads all of those once."""
        if not self.is_commit(number):
            return self._format1_positions[number] if number else self.start_position
        commit = self.read_commit(number)
        configuration = self._read_configuration(commit)
        return LogPosition(number, commit.hash, commit.total_event_counts, commit.total_data_bytes, configuration)

    def read_segment(self, number: int) -> Segment:
        """Read segment `number`, and verify its link to the previous one."""
        if self.is_commit(number):
            segment = self._convert_commit(self.read_commit(number))
        else:
            segment = format1.read_segment(self.storage, number, self.format1_hashes[number - 1])
        if segment.previous_hash != self.read_hash(number - 1):
            predecessor = HEADER_FILE if number == 1 else f"segment {number - 1}"
            symptom = f"does not follow {predecessor}: one of them was modified or replaced"
            raise create_damage_error(self.storage, segment.name, symptom)
        return segment

    @cached_property
    def _format1_positions(self) -> list[LogPosition]:
        positions = [self.start_position]
        for segment in map_with_prefetch(self.read_segment, range(1, len(self.format1_hashes) + 1)):
            positions.append(segment.advance_position(positions[-1]))
        return positions

    def _read_configuration(self, commit: Commit) -> LogConfiguration:
        configuration = commit.configuration
        if isinstance(configuration, int):
            configuration = self.read_commit(configuration).configuration
        if isinstance(configuration, int):
            raise create_damage_error(self.storage, format_commit_path(commit.number), "names no configuration")
        return configuration

    def _convert_commit(self, commit: Commit) -> Segment:
        files = {
            directory: DataFile(partial(read_verified_file, self.storage, format_data_path(directory, file_hash)))
            for directory, file_hash in commit.file_hashes.items()
        }
        return Segment(
            number=commit.number,
            name=format_commit_path(commit.number),
            hash=commit.hash,
            previous_hash=commit.previous,
            changes=list(commit.changes),
            patterns=self._read_configuration(commit).patterns,
            event_counts=commit.event_counts,
            data_bytes=commit.data_bytes,
            decision_file=files.get(DECISION_DIRECTORY),
            input_file=files.get(INPUT_DIRECTORY),
            first_receipt_base=commit.first_receipt_base,
        )


def _read_header_file(storage: Storage) -> bytes:
    data = storage.read_file(HEADER_FILE)
    if data is not None:
        return bytes(data)
    if storage.has_file(FORK_MARKER_FILE):
        raise InputError(f"{storage.name} is not a run: a fork into it was interrupted", "Repeat `postprob fork`.")
    if storage.has_file(HEAD_FILE):
        raise create_damage_error(storage, HEADER_FILE, "is missing")
    raise InputError(f"{storage.name} is not a run: it has no {HEADER_FILE}", "Give the directory that --out named.")


def _parse_header(storage: Storage, data: bytes) -> LogHeader:
    try:
        values = json.loads(data)
        if values["format"] in (1, FORMAT_VERSION):
            header = LogHeader(**{field.name: values[field.name] for field in fields(LogHeader)})
            list(header.model["patterns"])
            return header
    except (ValueError, KeyError, TypeError):
        raise create_damage_error(storage, HEADER_FILE, "is damaged") from None
    # A header that a commit or a segment vouches for has a real version. Any other is damaged.
    header_hash = compute_hash(data).encode()
    if (first_commit := storage.read_file(format_commit_path(1))) and header_hash not in bytes(first_commit):
        raise create_damage_error(storage, HEADER_FILE, "is damaged")
    problem = f"{storage.name} has log format {values['format']}, but this release reads up to {FORMAT_VERSION}"
    raise InputError(problem, "Open it with a later release of postprob.")
