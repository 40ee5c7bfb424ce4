"""Read the log format of release 0.1.0, in which each segment is one Arrow file that names its predecessor.

The only write is the sealing of a journal that the release left, before the run continues in format 2.
"""

import json
import re
from collections.abc import Sequence
from hashlib import sha256
from itertools import accumulate

import pyarrow as pa

from postprob.log import journal
from postprob.log.files import create_damage_error, encode_ipc_file, read_verified_file
from postprob.log.layout import FORMAT_1_DIRECTORY, FORMAT_1_END_MARKER
from postprob.log.position import LogPosition
from postprob.log.segments import METADATA_KEY, DataFile, Segment, count_events
from postprob.log.storage import Storage
from postprob.schema.changes import decode_change
from postprob.schema.events import INPUT
from postprob_primitives import buffers

_SEGMENT_NAME_REGEX = re.compile(r"(?P<number>\d{8})-(?P<hash>[0-9a-f]{64})\.arrow")


class Format1Segment(Segment):
    """A journal entry is one JSON record, and its receipt is SHA-256(previous receipt + record)."""

    def read_journal_entries(self) -> list[str]:
        return list(self.read_columns("record")["record"].to_pylist()) if self.first_receipt_base else []

    def rebuild_from_entries(self, entries: Sequence[str], start: LogPosition) -> Segment:
        return build_journal_segment(entries, start, self.name)

    @staticmethod
    def _chain_entry(previous_receipt: str, entry: str) -> str:
        return compute_receipt(previous_receipt, entry)


def compute_receipt(previous_receipt: str, entry: str) -> str:
    return sha256((previous_receipt + entry).encode()).hexdigest()


def format_segment_path(number: int, segment_hash: str) -> str:
    return f"{FORMAT_1_DIRECTORY}/{number:08d}-{segment_hash}.arrow"


def list_segment_hashes(storage: Storage) -> list[str]:
    """Return the hash in each segment's name, and check that the segment numbers are consecutive."""
    names = [name for name in storage.list_names(FORMAT_1_DIRECTORY) if name != FORMAT_1_END_MARKER]
    hashes = []
    for expected_number, name in enumerate(names, 1):
        path, match = f"{FORMAT_1_DIRECTORY}/{name}", _SEGMENT_NAME_REGEX.fullmatch(name)
        if not match:
            raise create_damage_error(storage, path, "is not a segment", "Move it out of the run, or restore its name.")
        if int(match["number"]) < expected_number:
            remedy = "The chain is forked, for example by a second writer. Move one branch's segments elsewhere."
            raise create_damage_error(storage, path, "has the same number as the previous segment", remedy)
        if int(match["number"]) > expected_number:
            raise create_damage_error(storage, FORMAT_1_DIRECTORY, f"lacks segment {expected_number}")
        hashes.append(match["hash"])
    return hashes


def read_segment(storage: Storage, number: int, segment_hash: str) -> Segment:
    path = format_segment_path(number, segment_hash)
    data = read_verified_file(storage, path)
    try:
        return _decode_segment(number, path, segment_hash, data)
    except (pa.ArrowException, ValueError, KeyError, TypeError, OSError):
        raise create_damage_error(storage, path, "is not a segment") from None


def build_journal_segment(entries: Sequence[str], start: LogPosition, name: str) -> Segment:
    """Present journal `entries` as the segment after `start`. Its hash is the last receipt."""
    columns, patterns = journal.convert_fields(journal.parse_json_objects(entries), start)
    input_count = start.input_count + count_events(columns["event"])[INPUT]
    metadata = {"previous": start.hash, "inputs": input_count, "patterns": patterns, "changes": []}
    columns["record"] = buffers.from_strings(entries)
    data = encode_ipc_file(pa.record_batch(columns, metadata={METADATA_KEY: json.dumps(metadata)}))
    *_, last_receipt = accumulate(entries, compute_receipt, initial=start.hash)
    return _decode_segment(start.number + 1, name, last_receipt, data)


def _decode_segment(number: int, name: str, segment_hash: str, data: pa.Buffer) -> Segment:
    file = DataFile(lambda: data)
    metadata = file.read_metadata()
    return Format1Segment(
        number=number,
        name=name,
        hash=segment_hash,
        previous_hash=metadata["previous"],
        changes=[decode_change(fields) for fields in metadata["changes"]],
        patterns=tuple(metadata["patterns"]),
        event_counts=count_events(file.read_columns(["event"])["event"]),
        data_bytes=data.size,
        decision_file=file,
        input_file=file,
        first_receipt_base=metadata["previous"] if "record" in file.schema.names else None,
    )
