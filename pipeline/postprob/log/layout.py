"""The names of a run's files, relative to its directory."""

HEADER_FILE = "header.json"
HEAD_FILE = "head.txt"
FORK_MARKER_FILE = "unfinished-fork.txt"
JOURNAL_PREFIX = "journal-"
COMMIT_DIRECTORY = "commits"
DECISION_DIRECTORY = "decisions"
INPUT_DIRECTORY = "inputs"
SNAPSHOT_DIRECTORY = "snapshots"
INDEX_DIRECTORY = "index"
FORMAT_1_DIRECTORY = "events"
FORMAT_1_END_MARKER = "upgrade-postprob-to-open-this-run"
"""A file in `FORMAT_1_DIRECTORY`. Release 0.1.0 refuses a run that has it, and quotes its name."""


def format_commit_path(number: int) -> str:
    return f"{COMMIT_DIRECTORY}/{number:012d}.txt"


def format_journal_name(number: int) -> str:
    """Return the name of the journal that follows segment `number - 1`."""
    return f"{JOURNAL_PREFIX}{number:08d}.txt"


def format_data_path(directory: str, file_hash: str) -> str:
    return f"{directory}/{file_hash}.arrow"
