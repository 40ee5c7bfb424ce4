"""A stored run, and an edit that forges one of its values while keeping the hash chain consistent."""

import json
import shutil
from hashlib import sha256

import pyarrow as pa

import postprob
from log.loans import generate_loans, read_commits


def create_four_segment_run(run_directory):
    """Store a run of 100 inputs, with a segment and a snapshot for every 25 inputs."""
    postprob.run(generate_loans(100), "bayes", out=run_directory, snapshot_every=25)
    return run_directory


def rewrite_last_segment(run_directory, column_name, row_index, value):
    """Set one cell of the last commit to `value`, recompute the hashes and sizes, and delete the commit's caches."""
    commit = read_commits(run_directory)[-1]
    directory = "inputs" if column_name.startswith("input.") else "decisions"
    original_content = (run_directory / directory / f"{commit['files'][directory]}.arrow").read_bytes()
    table = pa.ipc.open_file(original_content).read_all()
    cells = table[column_name].to_pylist()
    cells[row_index] = value
    column = pa.array(cells, table[column_name].type)
    table = table.set_column(table.column_names.index(column_name), column_name, column)

    sink = pa.BufferOutputStream()
    with pa.ipc.new_file(sink, table.schema) as writer:
        writer.write_table(table)
    content = sink.getvalue()
    commit["files"][directory] = sha256(content).hexdigest()
    (run_directory / directory / f"{commit['files'][directory]}.arrow").write_bytes(content)
    for key in ("bytes", "total_bytes"):
        commit[key] += len(content) - len(original_content)
    replace_last_commit(run_directory, commit)


def replace_last_commit(run_directory, commit):
    text, number = json.dumps(commit), commit["number"]
    commit_hash = sha256(text.encode()).hexdigest()
    (run_directory / f"commits/{number:012d}.txt").write_text(f"{commit_hash} {text}\n")
    (run_directory / "head.txt").write_text(f"{number} {commit_hash}\n")
    shutil.rmtree(run_directory / "index")
    for manifest_path in run_directory.glob(f"snapshots/{number:08d}-*.json"):
        manifest_path.unlink()
