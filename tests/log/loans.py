"""Generated loan data, and helpers that read a run's files without using postprob."""

import csv
import json
import random
from pathlib import Path

from log.verifier import read_commit_rows

LOSS = {"accept": {"good": 0, "bad": 5}, "decline": {"good": 1, "bad": 0}}
_COMMIT_DEPENDENT_COLUMNS = ("logged_at", "record", "personal_record")


def generate_loans(count, seed=0, first=0, ids=False, times=False):
    """Generate `count` labelled rows, indexed from `first`.

    With `ids`, each row has an `id`. With `times`, `at` is the row's index and `known` is 0 to 20 greater.
    """
    rng = random.Random(seed)
    rows = []
    for index in range(first, first + count):
        amount = rng.randrange(100, 99_999) / 10
        purpose = rng.choice(["car", "home", "study"])
        is_bad = rng.random() < amount / 20_000 + (0.4 if purpose == "car" else 0)
        known_at = index + rng.randrange(21)
        row = {"amount": amount, "purpose": purpose, "label": "bad" if is_bad else "good"}
        if ids:
            row["id"] = f"L{index}"
        if times:
            row |= {"at": index, "known": known_at}
        rows.append(row)
    return rows


def select_input_values(row):
    """Return `row` without its id and label."""
    return {key: value for key, value in row.items() if key not in ("id", "label")}


def write_csv(path, rows):
    with Path(path).open("w", newline="") as file:
        writer = csv.DictWriter(file, list(rows[0]))
        writer.writeheader()
        writer.writerows(rows)
    return path


def list_decision_files(run):
    """Return the paths of the run's decision files in order."""
    hashes = [commit["files"]["decisions"] for commit in read_commits(run) if commit["files"]]
    return [Path(run, "decisions", f"{file_hash}.arrow") for file_hash in hashes]


def read_commits(run):
    return [json.loads(path.read_bytes()[65:]) for path in sorted(Path(run, "commits").glob("*.txt"))]


def read_logged_events(run):
    """Return the events of a closed run as dicts, without the values that depend on commit times and boundaries."""
    events = []
    for commit in read_commits(run):
        for row in read_commit_rows(Path(run), commit):
            while row["posterior"] and not row["posterior"][-1]:  # Zeros pad the patterns that appear in later rows.
                row["posterior"].pop()
            events.append(
                {key: value for key, value in row.items() if value is not None and key not in _COMMIT_DEPENDENT_COLUMNS}
            )
    return events


def read_logged_decisions(run):
    """Return the action and the posterior of each input of a closed run."""
    return [
        (event.get("decision"), event["posterior"]) for event in read_logged_events(run) if event["event"] == "input"
    ]


def read_run_files(run):
    """Return the contents of all the run's files by path."""
    return {path: path.read_bytes() for path in Path(run).rglob("*") if path.is_file()}


def flip_bit(path, byte_offset, bit_index=0):
    data = bytearray(path.read_bytes())
    data[byte_offset] ^= 1 << bit_index
    path.write_bytes(data)
