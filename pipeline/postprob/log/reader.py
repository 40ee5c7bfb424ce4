"""Read a run's log up to its current end, or up to an earlier head."""

import re
from bisect import bisect_right
from collections.abc import Iterator
from functools import cached_property

from postprob.log import format1, journal
from postprob.log.chain import CommitChain
from postprob.log.files import RESTORE_REMEDY, create_damage_error
from postprob.log.header import LogHeader
from postprob.log.layout import HEAD_FILE, format_commit_path, format_journal_name
from postprob.log.position import LogPosition
from postprob.log.segments import Segment, build_journal_segment
from postprob.log.storage import Location, Storage, open_storage
from postprob.schema.errors import DamageError, InputError
from postprob.schema.prefetch import map_with_prefetch

_HEAD_FILE_REGEX = re.compile(rb"(?:(?P<number>0|[1-9]\d*) )?(?P<hash>[0-9a-f]{64})\n")


class LogReader:
    """A read-only view of a log, as it was when the reader was created or at an earlier `head`.

    - It takes no lock and modifies nothing. A writer may append concurrently; the reader does not see those events.
    - Opening reads a fixed number of files. Others are read, and verified, on demand.
    - Damage raises `DamageError`. A torn journal tail is not damage: it is skipped, and `torn_bytes` has its size.
    - The journal's events are presented as one more segment after the last sealed one.
    """

    def __init__(self, run: Location | CommitChain, head: str | None = None, *, last_number: int | None = None) -> None:
        """With `last_number`, the view ends at that sealed segment, and no file is read to find the end."""
        expected_head = None if head is None else parse_head(head)
        self.chain = run if isinstance(run, CommitChain) else CommitChain(open_storage(run))
        self.torn_bytes = 0
        self.head_file_number: int | None = None
        """The segment that `head.txt` names. After a crash it may lag behind the last one."""
        self._tail: Segment | None = None
        self.last_number = last_number or 0
        """The number of the last sealed segment."""
        if last_number is None:
            self._find_end()
        if expected_head is not None:
            self._truncate_to_head(expected_head)

    @property
    def storage(self) -> Storage:
        return self.chain.storage

    @property
    def header(self) -> LogHeader:
        return self.chain.header

    @property
    def start_position(self) -> LogPosition:
        return self.chain.start_position

    @property
    def sealed_position(self) -> LogPosition:
        return self.chain.read_position(self.last_number)

    @cached_property
    def end_position(self) -> LogPosition:
        return self._tail.advance_position(self.sealed_position) if self._tail else self.sealed_position

    @property
    def head(self) -> str:
        """The last hash or receipt of the chain, which authenticates the whole view."""
        return self._tail.hash if self._tail else self.chain.read_hash(self.last_number)

    @property
    def unsealed_segment(self) -> Segment | None:
        return self._tail

    def read_position(self, number: int) -> LogPosition:
        return self.end_position if number > self.last_number else self.chain.read_position(number)

    def read_segment(self, number: int) -> Segment:
        return self._tail if self._tail and number > self.last_number else self.chain.read_segment(number)

    def read_segments(self, after: int = 0) -> Iterator[Segment]:
        """Yield the segments whose number is greater than `after`."""
        yield from map_with_prefetch(self.chain.read_segment, range(after + 1, self.last_number + 1))
        if self._tail and after <= self.last_number:
            yield self._tail

    def find_segment_number(self, t: int) -> int:
        """Return the number of the segment that contains input `t`, by binary search."""
        end = self.end_position
        if not 0 <= t < end.input_count:
            remedy = f"It has {end.input_count:,} inputs, indexed from 0."
            raise InputError(f"{self.storage.name} has no input {t}", remedy)
        # Positions of format 1 are costly, so they are avoided if the input is in a commit.
        first_number = len(self.chain.format1_hashes) + 1
        is_in_commit = first_number <= end.number and self.read_position(first_number).input_count <= t
        numbers = range(first_number if is_in_commit else 0, end.number + 1)
        return numbers[bisect_right(numbers, t, key=lambda number: self.read_position(number).input_count)]

    def _find_end(self) -> None:
        """Follow the commits from the one that the head file names, and read the journal after the last.

        A writer creates a commit before it removes the journal, so the journal is valid if no commit follows it.
        """
        number = self._read_head_file()
        while True:
            while self.chain.find_commit(number + 1):
                number += 1
            journal_number = self._get_journal_number(number)
            data = self._read_journal_file(format_journal_name(journal_number)) if journal_number else b""
            if not self.storage.has_file(format_commit_path(number + 1)):
                break
        self.last_number = number
        if number:
            self.chain.read_segment(1)  # It contains the header's hash, so reading it verifies the header.
        if self.storage.supports_append and self._has_journal_after_gap():
            raise create_damage_error(self.storage, format_commit_path(number + 1), "is missing")
        if journal_number:
            self._parse_journal(data, journal_number)

    def _read_head_file(self) -> int:
        """Return a segment number from which to search. The head file's hash detects the loss of the last segments."""
        chain, data = self.chain, self.storage.read_file(HEAD_FILE)
        if data is None and not chain.format1_hashes and not chain.find_commit(1):
            return 0  # The writer crashed between the header and the head file.
        match = _HEAD_FILE_REGEX.fullmatch(bytes(data or b""))
        head = match["hash"].decode() if match else ""
        format1_hashes = [chain.read_hash(0), *chain.format1_hashes]
        if match and match["number"] is not None:
            number = int(match["number"])
            if (not chain.is_commit(number) or chain.find_commit(number)) and chain.read_hash(number) == head:
                self.head_file_number = number
        elif chain.header.format == 1 and head in format1_hashes:
            self.head_file_number = format1_hashes.index(head)
        if self.head_file_number is None:
            symptom = "matches no segment: the last ones are missing, or a file is damaged"
            raise create_damage_error(self.storage, HEAD_FILE, symptom)
        return max(self.head_file_number, len(chain.format1_hashes))

    def _get_journal_number(self, last_number: int) -> int | None:
        if not self.chain.is_commit(last_number):
            return last_number + 1 if self.header.format == 1 else None
        return {"open": last_number + 1, "adopting": last_number}.get(self.chain.read_commit(last_number).journal)

    def _has_journal_after_gap(self) -> bool:
        """Return whether a journal follows a commit that does not exist."""
        storage, next_number = self.storage, self.last_number + 1
        has_later_journal = storage.has_file(format_journal_name(next_number + 1))
        return has_later_journal and not storage.has_file(format_commit_path(next_number))

    def _read_journal_file(self, name: str) -> bytes:
        """Return the journal's bytes without the preallocated zeros.

        A read that races with an append can return zeros followed by newer lines. A second read fills that gap.
        """
        data = bytes(self.storage.read_file(name) or b"").rstrip(b"\0")
        if b"\0" in data:
            return bytes(self.storage.read_file(name) or b"")[: len(data)]
        return data

    def _parse_journal(self, data: bytes, journal_number: int) -> None:
        name, base_hash = format_journal_name(journal_number), self.chain.read_hash(journal_number - 1)
        is_format1 = not self.chain.is_commit(self.last_number)
        chain_entry = format1.compute_receipt if is_format1 else journal.compute_receipt
        entries, _, self.torn_bytes = journal.parse_journal(data, base_hash, f"{self.storage.name}/{name}", chain_entry)
        if entries and is_format1:
            self._tail = format1.build_journal_segment(entries, self.sealed_position, name)
        elif entries:
            self._tail = build_journal_segment(entries, self.sealed_position, name, base_hash)

    def _truncate_to_head(self, head: str) -> None:
        """Search the commits' hashes first, since finding a receipt means recomputing those of every journal."""
        last_segment_number = self.last_number + bool(self._tail)
        for number in range(self.last_number, -1, -1):
            if self.chain.read_hash(number) == head:
                self.last_number, self._tail = number, None
                return
        for number in range(last_segment_number, 0, -1):
            segment = self.read_segment(number)
            entries = segment.read_journal_entries()
            receipts = segment.compute_receipts(entries)
            if head in receipts:
                self.last_number = number - 1
                self._tail = segment.rebuild_from_entries(entries[: receipts.index(head) + 1], self.sealed_position)
                return
        raise create_unknown_head_error(self.storage, head)


def parse_head(head: str) -> str:
    """Validate a head or a receipt that a user gave, and return it in lower case."""
    normalized = head.strip().lower()
    if not re.fullmatch(r"[0-9a-f]{64}", normalized):
        raise InputError(f'"{head}" is not a head', "Give all 64 hexadecimal digits of a head or a receipt.")
    return normalized


def create_unknown_head_error(storage: Storage, head: str) -> DamageError:
    cause = "it was truncated or rewritten since, or is another run"
    return DamageError(f"{storage.name} has never had the head {head}: {cause}", RESTORE_REMEDY)
