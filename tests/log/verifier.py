"""An independent verifier that is based only on docs/log.md. It must not import postprob."""

import json
import struct
from collections import Counter
from datetime import datetime
from hashlib import sha256

import pyarrow as pa


def compute_hash(text):
    return sha256(text.encode("ascii")).hexdigest()


def compute_receipt(previous_receipt, personal_record, posterior, permanent_record):
    return compute_hash(previous_receipt + compute_hash(personal_record) + posterior + permanent_record)


def read_hashed_table(path, expected_hash):
    data = path.read_bytes()
    assert sha256(data).hexdigest() == expected_hash
    return pa.ipc.open_file(data).read_all()


def read_commit_rows(run, commit):
    files = commit["files"].items()
    tables = [read_hashed_table(run / directory / f"{file_hash}.arrow", file_hash) for directory, file_hash in files]
    parts_by_row = zip(*(table.to_pylist() for table in tables), strict=True)
    return [{name: value for part in parts for name, value in part.items()} for parts in parts_by_row]


def verify_chain(run):
    """Assert that `run` is intact, and return the input count at each of its heads, in log order."""
    hashes = [sha256((run / "header.json").read_bytes()).hexdigest()]
    input_count_by_head, event_counts, journal_state = {hashes[0]: 0}, Counter(), "closed"

    def add_event(kind, head):
        event_counts[kind] += 1
        input_count_by_head[head] = event_counts["input"]

    for number, path in enumerate(sorted((run / "events").glob("*.arrow")), 1):
        segment_hash = path.stem.removeprefix(f"{number:08d}-")
        table = read_hashed_table(path, segment_hash)
        receipt = json.loads(table.schema.metadata[b"postprob"])["previous"]
        assert receipt == hashes[-1]
        for row in table.to_pylist():
            receipt = compute_hash(receipt + row["record"]) if "record" in row else segment_hash
            add_event(row["event"], receipt)
        hashes.append(segment_hash)
        input_count_by_head[segment_hash] = event_counts["input"]

    for number, path in enumerate(sorted((run / "commits").iterdir()), len(hashes)):
        commit_hash, text = path.read_text("ascii").removesuffix("\n").split(" ", 1)
        commit = json.loads(text)
        assert (path.name, compute_hash(text)) == (f"{number:012d}.txt", commit_hash)
        assert (commit["number"], commit["previous"]) == (number, hashes[-1])
        receipt = commit["receipts_from"]
        assert receipt in (None, hashes[-2] if journal_state == "adopting" else hashes[-1])
        for row in read_commit_rows(run, commit):
            if receipt:
                receipt = compute_receipt(receipt, row["personal_record"], encode_posterior(row), row["record"])
                assert_row_matches_records(row)
            add_event(row["event"], receipt or commit_hash)
        assert Counter(commit["total_events"]) == event_counts
        hashes.append(commit_hash)
        input_count_by_head[commit_hash], journal_state = event_counts["input"], commit["journal"]
    head_number, head = (run / "head.txt").read_text().split()
    assert hashes[int(head_number)] == head

    journal_number = {"open": len(hashes), "adopting": len(hashes) - 1}.get(journal_state, 0)
    journal_path, receipt = run / f"journal-{journal_number:08d}.txt", hashes[journal_number - 1]
    for line in journal_path.read_text("ascii").split("\n")[:-1] if journal_path.exists() else []:
        fields = line[65:].split("\t")
        receipt = compute_receipt(receipt, *fields)
        assert line[:65] == receipt + " "
        add_event(json.loads(fields[2])["event"], receipt)
    return input_count_by_head


def encode_posterior(row):
    pattern_count = json.loads(row["record"]).get("patterns", 0)
    assert not any(row["posterior"][pattern_count:])
    return struct.pack(f"<{pattern_count}d", *row["posterior"][:pattern_count]).hex()


def assert_row_matches_records(row):
    fields = json.loads(row["record"]) | json.loads(row["personal_record"])
    assert all(row.get(key) == fields.get(key) for key in ("event", "t", "id", "label", "decision"))
    for name, value in fields.get("input", {}).items():
        cell = row[f"input.{name}"]
        assert repr(cell) == repr(datetime.fromisoformat(value) if isinstance(cell, datetime) else value)
