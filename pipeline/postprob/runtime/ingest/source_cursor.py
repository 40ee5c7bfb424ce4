"""The position in one source that is being ingested: its rows that are already logged, and its provenance marks."""

from postprob.runtime.ingest.source_matching import SourceMatch, SourceMatcher
from postprob.schema.changes import Change, SourceEnd, SourceStart
from postprob.sources import Chunk


class SourceCursor:
    def __init__(self, name: str, unused_number: int, matcher: SourceMatcher | None) -> None:
        """The source gets `unused_number` unless it continues a logged one."""
        self.name, self._unused_number, self._matcher = name, unused_number, matcher
        self.row_count = 0
        """The number of rows that have been read."""
        self.source_number: int | None = None
        """Assigned when the source yields its first new input."""
        self._match: SourceMatch | None = None
        self._has_end_mark = False

    def skip_logged_rows(self, chunk: Chunk) -> Chunk:
        """Advance over `chunk`, and return it without its leading rows that the log already has."""
        if not self.row_count:
            self._match = self._matcher.find_match(self.name, chunk) if self._matcher else None
        offset = self.row_count
        self.row_count += chunk.row_count
        while self._matcher and self._match and self.source_number is None:
            skipped_count = self._match.consume_logged_rows(self.name, offset, chunk)
            offset += skipped_count
            chunk = chunk.slice(skipped_count, chunk.row_count)
            next_match = self._matcher.find_next_match(self._match.source, chunk) if chunk.row_count else None
            if next_match is None:
                break
            self._match = next_match
        return chunk

    def create_marks(self, t: int, is_last_chunk: bool, clock: int | None) -> list[Change]:
        """Return the changes to log with the new inputs from `t` on."""
        marks: list[Change] = []
        if self.source_number is None:
            self.source_number = self._match.source.number if self._match else self._unused_number
            marks.append(SourceStart(t, self.source_number, self.name, clock))
        self._has_end_mark = is_last_chunk
        if is_last_chunk:
            marks.append(SourceEnd(t, self.source_number))
        return marks

    def create_end_mark(self, t: int) -> Change | None:
        """Return the source's `SourceEnd`, unless the log already has it."""
        if self.source_number is not None:
            return None if self._has_end_mark else SourceEnd(t, self.source_number)
        match = self._match
        if match and not match.source.is_finished and match.matched_row_count == match.source.row_count:
            return SourceEnd(t, match.source.number)
        return None
