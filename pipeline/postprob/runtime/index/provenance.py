"""Which inputs came from which source, according to the log's changes."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from postprob.schema.changes import SourceEnd, SourceMark, SourceStart, decode_change, encode_change

SIGNATURE_ROW_COUNT = 32


@dataclass
class LoggedSource:
    number: int
    name: str
    signature: bytes
    """The digests of its first `SIGNATURE_ROW_COUNT` rows, at 8 bytes each."""
    spans: list[range] = field(default_factory=list)
    """The `t` of its inputs. A file that grew after other sources were ingested has several spans."""
    is_finished: bool = False

    @property
    def row_count(self) -> int:
        return sum(map(len, self.spans))


class Provenance:
    """A source's inputs extend from its `SourceStart` to the next `SourceStart` or `SingleCallsStart`."""

    def __init__(self, saved: Mapping[str, Any] | None = None) -> None:
        marks = map(decode_change, saved["marks"] if saved else ())
        self._marks = [mark for mark in marks if isinstance(mark, SourceMark)]
        self.signatures = [bytes.fromhex(signature) for signature in saved["signatures"]] if saved else []
        """By source number."""

    @property
    def current_source(self) -> int | None:
        """The number of the source to which the next input would be attributed."""
        return getattr(self._marks[-1], "number", None) if self._marks else None

    def add_mark(self, mark: SourceMark) -> None:
        self._marks.append(mark)
        if isinstance(mark, SourceStart):
            self.signatures += [b""] * (mark.number + 1 - len(self.signatures))

    def encode_fields(self) -> dict[str, Any]:
        return {"marks": list(map(encode_change, self._marks)), "signatures": [each.hex() for each in self.signatures]}

    def list_sources(self, input_count: int) -> list[LoggedSource]:
        sources: dict[int, LoggedSource] = {}
        span_starts = [mark.t for mark in self._marks if not isinstance(mark, SourceEnd)]
        span_stops = iter([*span_starts[1:], input_count])
        for mark in self._marks:
            if isinstance(mark, SourceEnd):
                sources[mark.number].is_finished = True
                continue
            span = range(mark.t, next(span_stops))
            if isinstance(mark, SourceStart):
                source = sources.setdefault(
                    mark.number, LoggedSource(mark.number, mark.name, self.signatures[mark.number])
                )
                source.spans.append(span)
                source.is_finished = False
        return list(sources.values())
