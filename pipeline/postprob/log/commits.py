"""A commit: one link of the hash chain. Its file is one line, the SHA-256 of a JSON object and then that object."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

from postprob.log.files import compute_hash
from postprob.log.position import EventCounts, LogConfiguration
from postprob.schema.changes import Change, decode_change, encode_change
from postprob.schema.events import EVENT_KINDS

JournalState = Literal["closed", "open", "adopting"]
"""Which journal follows a commit.

- closed: none.
- open: the commit's writer may acknowledge events in the next journal.
- adopting: the commit fences off an earlier writer, whose journal becomes the next commit.
"""


@dataclass(frozen=True)
class Commit:
    number: int
    previous: str
    """The hash of the commit before it, or else of the last format-1 segment or of the header."""
    writer: str
    """A random token for the writer's epoch. It makes the commits of two writers differ."""
    journal: JournalState
    changes: Sequence[Change]
    file_hashes: Mapping[str, str]
    """The hash of each data file, by its directory."""
    first_receipt_base: str | None
    event_counts: EventCounts
    data_bytes: int
    total_event_counts: EventCounts
    total_data_bytes: int
    configuration: LogConfiguration | int
    """The configuration after this commit, or the number of the commit that stores it."""
    hash: str = ""


def encode_commit(commit: Commit) -> tuple[Commit, bytes]:
    """Return `commit` with its `hash`, and the contents of its file."""
    configuration = commit.configuration
    fields = {
        "number": commit.number,
        "previous": commit.previous,
        "writer": commit.writer,
        "journal": commit.journal,
        "changes": [encode_change(change) for change in commit.changes],
        "files": commit.file_hashes,
        "receipts_from": commit.first_receipt_base,
        "events": dict(zip(EVENT_KINDS, commit.event_counts, strict=True)),
        "bytes": commit.data_bytes,
        "total_events": dict(zip(EVENT_KINDS, commit.total_event_counts, strict=True)),
        "total_bytes": commit.total_data_bytes,
        "configuration": configuration if isinstance(configuration, int) else configuration.encode_fields(),
    }
    text = json.dumps(fields, separators=(",", ":")).encode()
    commit_hash = compute_hash(text)
    return replace(commit, hash=commit_hash), b"%s %s\n" % (commit_hash.encode(), text)


def decode_commit(data: bytes) -> Commit:
    """Invert `encode_commit`. Raise `ValueError`, `KeyError` or `TypeError` if `data` is damaged."""
    text = data[65:-1]
    commit_hash = compute_hash(text)
    if data != b"%s %s\n" % (commit_hash.encode(), text):
        raise ValueError("the commit does not have its hash")
    fields = json.loads(text)
    configuration = fields["configuration"]
    return Commit(
        number=fields["number"],
        previous=fields["previous"],
        writer=fields["writer"],
        journal=fields["journal"],
        changes=[decode_change(change) for change in fields["changes"]],
        file_hashes=fields["files"],
        first_receipt_base=fields["receipts_from"],
        event_counts=_decode_counts(fields["events"]),
        data_bytes=fields["bytes"],
        total_event_counts=_decode_counts(fields["total_events"]),
        total_data_bytes=fields["total_bytes"],
        configuration=configuration
        if isinstance(configuration, int)
        else LogConfiguration.decode_fields(configuration),
        hash=commit_hash,
    )


def _decode_counts(count_by_kind: Mapping[str, Any]) -> EventCounts:
    return tuple(int(count_by_kind.get(kind, 0)) for kind in EVENT_KINDS)
