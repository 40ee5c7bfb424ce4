"""The journal: a write-ahead log that holds small commits, one line per event, until they are sealed into a segment.

A line is a receipt, a space and an entry. An entry is three fields, separated by tabs: the personal record, the
posterior in hexadecimal, and the permanent record. Both records are JSON objects, and

    receipt = SHA-256(previous receipt + SHA-256(personal record) + posterior + permanent record)

The personal record has a random salt, so its hash reveals nothing once the record is erased. A sealed segment keeps
both records, so receipts remain verifiable. The zeros after the last line are preallocated space.
"""

import json
import os
import struct
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from hashlib import sha256
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pydantic_core

from postprob.log.column_encoding import encode_columns
from postprob.log.position import LogPosition
from postprob.schema.errors import DamageError
from postprob.schema.events import EVENT_KINDS, INPUT, DecisionBatch, EventBatch
from postprob.schema.python_values import build_record_batch, dictionary_encode_names, factorize_names
from postprob_primitives import buffers

_RECEIPT_LENGTH = 64
_SALT_BYTES = 16
_JOINS_SUFFIX = b',"joins":true}'


@dataclass(slots=True)
class Record:
    """One event for the journal. Only an input has the fields from `awaits_label` to `posterior`."""

    kind: int
    t: int
    id: str | None
    label: str | None
    awaits_label: bool = False
    cells: dict[str, Any] | None = None
    action: str | None = None
    posterior: Sequence[float] = ()
    due: int | None = None


class JournalContents(NamedTuple):
    entries: list[str]
    """The text of each verified line, after its receipt."""
    head: str
    """The last receipt, or the hash that precedes the journal if there are no entries."""
    torn_bytes: int
    """The size of the incomplete write that follows the entries."""


def encode_entry(record: Record, logged_at: int, joins_previous: bool) -> str:
    """`joins_previous` means that the previous entry is not yet durable, so that both may be part of one write."""
    personal: dict[str, Any] = {"salt": os.urandom(_SALT_BYTES).hex(), "id": record.id}
    permanent: dict[str, Any] = {"event": EVENT_KINDS[record.kind], "t": record.t, "label": record.label}
    if record.kind == INPUT:
        personal["input"] = record.cells
        permanent["waits"] = record.awaits_label
        permanent["decision"] = record.action
        permanent["patterns"] = len(record.posterior)
    if record.due is not None:
        permanent["due"] = record.due
    permanent["logged_at"] = logged_at
    if joins_previous:
        permanent["joins"] = True
    posterior = struct.pack(f"<{len(record.posterior)}d", *record.posterior).hex()
    return f"{_encode_json(personal)}\t{posterior}\t{_encode_json(permanent)}"


def _encode_json(fields: dict[str, Any]) -> str:
    return pydantic_core.to_json(fields, ensure_ascii=True).decode()


def compute_receipt(previous_receipt: str, entry: str) -> str:
    personal_record, _, remainder = entry.partition("\t")
    personal_hash = sha256(personal_record.encode()).hexdigest()
    return sha256((previous_receipt + personal_hash + remainder.replace("\t", "", 1)).encode()).hexdigest()


def create_records(events: EventBatch, decisions: DecisionBatch) -> Iterator[Record]:
    inputs = events.inputs.to_pylist() or [{}] * events.input_count
    input_rows = iter(range(events.input_count))
    ids, labels, due_times = (
        column.to_pylist() if column else [None] * len(events) for column in (events.ids, events.labels, events.due)
    )
    for row, kind in enumerate(events.kind.tolist()):
        record = Record(kind, int(events.t[row]), ids[row], labels[row], due=due_times[row])
        if kind == INPUT:
            input_row = next(input_rows)
            record.awaits_label = bool(events.awaits_label[row])
            record.cells = inputs[input_row]
            record.action = decisions.get_action(input_row)
            record.posterior = decisions.posterior[input_row].tolist()
        yield record


def parse_journal(
    data: bytes, previous_hash: str, file_name: str, chain_entry: Callable[[str, str], str] = compute_receipt
) -> JournalContents:
    """Verify the chain of receipts from `previous_hash`. Any mismatch other than a torn tail raises `DamageError`."""
    data = data.rstrip(b"\0")
    entries: list[str] = []
    head = previous_hash
    line_start = 0
    while line_start < len(data):
        newline_index = data.find(b"\n", line_start)
        line_end = len(data) if newline_index < 0 else newline_index + 1
        line = data[line_start:line_end].decode("latin-1")
        entry = line[_RECEIPT_LENGTH + 1 : -1]
        expected_receipt = chain_entry(head, entry)
        if line != f"{expected_receipt} {entry}\n":
            if not line.startswith(expected_receipt) and _is_torn_write(data[line_start:]):
                break
            raise DamageError(f"{file_name} is damaged at line {len(entries) + 1}", "Restore it from a backup.")
        entries.append(entry)
        head = expected_receipt
        line_start = line_end
    return JournalContents(entries, head, len(data) - line_start)


def _is_torn_write(tail: bytes) -> bool:
    """Return whether `tail` can be the remains of one interrupted write.

    Such a write lacks its final newline or has sectors that are still zero, and no later write follows it.
    """
    if int.from_bytes(tail).bit_count() == 1:  # This is a flipped bit in the preallocated space.
        return False
    first_line, *later_lines = tail.split(b"\n")
    has_zeroed_sector = first_line.startswith(b"\0") or b"\0\0" in first_line
    if later_lines and not has_zeroed_sector:
        return False
    return all(b"\0" in line or line.endswith(_JOINS_SUFFIX) for line in later_lines[:-1])


def convert_entries(entries: Sequence[str], position: LogPosition) -> tuple[dict[str, pa.Array], tuple[str, ...]]:
    """Return the columns of the segment that holds `entries` after `position`, and the patterns known at its end."""
    personal_records, posteriors, records = zip(*(entry.split("\t") for entry in entries), strict=True)
    fields = parse_json_objects(records)
    for event, personal, posterior in zip(fields, parse_json_objects(personal_records), posteriors, strict=True):
        event.update(personal, posterior=np.frombuffer(bytes.fromhex(posterior), "<f8"))
    columns, patterns = convert_fields(fields, position)
    columns["record"] = buffers.from_strings(records)
    columns["personal_record"] = buffers.from_strings(personal_records)
    return columns, patterns


def restore_entries(columns: Mapping[str, pa.Array]) -> list[str]:
    """Invert `convert_entries`, from the columns `record`, `personal_record` and `posterior`."""
    records = columns["record"].to_pylist()
    posteriors = buffers.to_numpy(columns["posterior"].values, np.float64).reshape(len(records), -1)
    rows = zip(columns["personal_record"].to_pylist(), posteriors, records, parse_json_objects(records), strict=True)
    return [
        f"{personal_record}\t{posterior[: fields.get('patterns', 0)].tobytes().hex()}\t{record}"
        for personal_record, posterior, record, fields in rows
    ]


def parse_json_objects(texts: Sequence[str]) -> list[dict[str, Any]]:
    """Parse all of `texts` in one call, which is several times faster than one call for each."""
    objects: list[dict[str, Any]] = json.loads(f"[{','.join(texts)}]")
    return objects


def convert_fields(
    fields: Sequence[Mapping[str, Any]], position: LogPosition
) -> tuple[dict[str, pa.Array], tuple[str, ...]]:
    """Like `convert_entries`, for events whose records are parsed and merged."""
    inputs = [event for event in fields if event["event"] == "input"]
    ids = [event.get("id") for event in fields]
    due_times = [event.get("due") for event in fields]
    events = EventBatch(
        kind=np.array([EVENT_KINDS.index(event["event"]) for event in fields], np.uint8),
        t=np.array([event["t"] for event in fields], np.int64),
        labels=dictionary_encode_names([event.get("label") for event in fields]),
        awaits_label=np.array([event.get("waits", False) for event in fields], bool),
        inputs=build_record_batch(
            [list(map(event["input"].get, position.columns)) for event in inputs], position.columns
        ),
        ids=buffers.from_strings(ids) if any(ids) else None,
        due=buffers.from_optional(due_times, np.int64) if due_times.count(None) < len(due_times) else None,
    )
    learned_labels = (event.get("label") for event, learns in zip(fields, events.learning_mask, strict=True) if learns)
    patterns = tuple(dict.fromkeys([*position.patterns, *filter(None, learned_labels)]))
    posteriors = np.zeros((len(inputs), len(patterns)))
    for posterior, event in zip(posteriors, inputs, strict=True):
        posterior[: len(event["posterior"])] = event["posterior"]
    action_indices, actions = factorize_names([event["decision"] for event in inputs])
    logged_at = np.array([event["logged_at"] for event in fields], np.int64)
    return encode_columns(events, DecisionBatch(patterns, actions, posteriors, action_indices), logged_at), patterns
