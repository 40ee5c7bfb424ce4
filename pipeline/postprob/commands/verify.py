"""`verify`: check every stored byte of a run and its hash chain. It needs no arithmetic, so it reads any version."""

from collections import Counter
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from postprob.log.position import NO_EVENTS, EventCounts, LogPosition
from postprob.log.reader import LogReader, create_unknown_head_error, parse_head
from postprob.log.storage import Location, open_storage
from postprob.log.verification import find_last_commit_number, verify_segments
from postprob.runtime.cache_verification import verify_index, verify_snapshots
from postprob.schema.changes import RetrainChange, RuleChange
from postprob.schema.events import EVENT_KINDS, INPUT
from postprob_primitives.jit import Array

_NAME_BY_CHANGE_TYPE: dict[type, str] = {RuleChange: "rule", RetrainChange: "retrain"}


@dataclass(frozen=True)
class Verification:
    run: str
    ok: bool
    events: int
    """The number of inputs."""
    segments: int
    snapshots: int
    bytes: int
    head: str
    vouched: int | None
    """The number of inputs that the given head covers."""
    events_after_head: dict[str, int] | None
    """What the given head does not cover, by kind: each of `EVENT_KINDS`, and the changes `rule` and `retrain`."""
    torn_bytes: int
    """The size of an incomplete write at the end of the journal, which was never acknowledged."""

    def as_dict(self) -> dict[str, Any]:
        return asdict(self)


def verify(run: Location, head: str | None = None) -> Verification:
    """Raise `DamageError` unless the run is intact and, given a `head` or a receipt, holds all that it covered."""
    expected_head, storage = "" if head is None else parse_head(head), open_storage(run)
    listed_number = find_last_commit_number(storage)  # Before the reader opens, since a writer may add commits.
    log = LogReader(storage)
    position = log.start_position
    covered_counts = NO_EVENTS if expected_head == position.hash else None
    later_changes: Counter[str | None] = Counter()
    for segment, receipts, end in verify_segments(log, listed_number):
        if covered_counts is not None:
            later_changes.update(_NAME_BY_CHANGE_TYPE.get(type(change)) for change in segment.changes)
        elif expected_head == end.hash:
            covered_counts = end.event_counts
        elif expected_head in receipts:
            covered_counts = _add_events(position, segment.event_kinds[: receipts.index(expected_head) + 1])
        position = end
    if expected_head and covered_counts is None:
        raise create_unknown_head_error(storage, expected_head)
    events_after_head = None
    if covered_counts is not None:
        events_after_head = {
            **dict(zip(EVENT_KINDS, np.subtract(position.event_counts, covered_counts).tolist(), strict=True)),
            **{name: later_changes[name] for name in _NAME_BY_CHANGE_TYPE.values()},
        }
    snapshot_count, snapshot_bytes = verify_snapshots(log)
    return Verification(
        run=storage.name,
        ok=True,
        events=position.input_count,
        segments=log.last_number,
        snapshots=snapshot_count,
        bytes=position.data_bytes + snapshot_bytes + verify_index(log),
        head=log.head,
        vouched=None if covered_counts is None else covered_counts[INPUT],
        events_after_head=events_after_head,
        torn_bytes=log.torn_bytes,
    )


def _add_events(position: LogPosition, event_kinds: Array) -> EventCounts:
    return tuple((np.bincount(event_kinds, minlength=len(EVENT_KINDS)) + position.event_counts).tolist())
