"""Compute the results that `generate.py` records and the tests compare, through the public interface only."""

import hashlib
import json
import math
from datetime import datetime
from pathlib import Path
from tempfile import TemporaryDirectory

import pyarrow.parquet as pq

import postprob
from pinned import plugins  # noqa: F401 (registers the plug-ins)

DATA_DIRECTORY = Path(__file__).parent / "data"
EXACT_EXPLANATION_KEYS = ("t", "id", "logged_at", "receipt", "label", "decision", "posterior", "rule", "scale")
TOP_CHARACTERISTIC_COUNT = 4


def export_table(run_directory):
    with TemporaryDirectory() as directory:
        path = Path(directory) / "export.parquet"
        postprob.export(run_directory, path)
        return pq.read_table(path)


def hash_values(values):
    """Return a SHA-256 prefix of the values as JSON, which preserves every bit of a float."""
    return hashlib.sha256(json.dumps(values, default=datetime.isoformat).encode()).hexdigest()[:32]


def summarize_export(run_directory):
    """Hash each column's values. The file's bytes depend on the version of PyArrow."""
    table = export_table(run_directory)
    digests = [f"{name} {hash_values(table[name].to_pylist())}" for name in table.column_names]
    return {"row_count": table.num_rows, "column_digests": digests}


def summarize_explanation(run_directory, t):
    """Split an explanation into exact values and numbers that may use the platform's `log`. Prose is omitted."""
    explanation = postprob.explain(run_directory, t).as_dict()
    characteristics = explanation["characteristics"]
    top = characteristics[:TOP_CHARACTERISTIC_COUNT]
    exact = {key: explanation[key] for key in EXACT_EXPLANATION_KEYS} | {
        "input_digest": hash_values(sorted(explanation["input"].items())),
        "characteristic_count": len(characteristics),
        "total_count": math.fsum(count for entry in characteristics for count in (entry["counts"] or {}).values()),
        "top_characteristics": [{key: entry[key] for key in ("counts", "given", "weight")} for entry in top],
    }
    tables = {key: explanation[key] for key in ("risk", "prior", "base")}
    tables |= {f"share{index}": entry["share"] for index, entry in enumerate(top)}
    approximate = {f"{key}.{name}": value for key, table in tables.items() for name, value in table.items()}
    return {"exact": exact, "approximate": approximate}


def resume_run(run_directory, resume_directory, **options):
    """Append the input files, then the label file if there is one, then single events. Return the counters."""
    input_paths = sorted(resume_directory.glob("inputs*"))
    summaries = [postprob.run(input_paths, out=run_directory, resume=True, **options)]
    if (label_path := resume_directory / "labels.csv").exists():
        summaries.append(postprob.label(run_directory, label_path, correct=True, **options))
    with postprob.Recognizer(log=run_directory, **options) as recognizer:
        rows = pq.read_table(resume_directory / "events.parquet").to_pylist()
        labels = [row.pop("label") for row in rows]
        decisions = []
        for index, row in enumerate(rows):
            decisions.append(recognizer.decide(row, id=f"event-{index}"))
            if index:
                recognizer.label(decisions[index - 1], labels[index - 1])
    return [get_counters(summary) for summary in summaries]


def get_counters(summary):
    counters = {key: getattr(summary, key) for key in ("events", "labelled", "added", "waiting", "unlearned")}
    memory = {key: summary.memory[key] for key in ("codes", "codes_forgotten", "keys_forgotten", "gaussians_dropped")}
    return counters | memory | {"skipped": sum(summary.skipped.values())}


def export_decisions(run_directory, start):
    """Return the labels, decisions and posteriors of the inputs from `start` on."""
    table = export_table(run_directory).slice(start)
    return table.select([name for name in table.column_names if name in ("t", "label", "decision") or name[:2] == "p_"])
