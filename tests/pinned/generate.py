"""Write the pinned runs that do not exist yet, and record their expected results. See README.md."""

import hashlib
import json
import math
import multiprocessing
import os
import platform
import random
import shutil
import signal
import sys
import unicodedata
from contextlib import chdir
from datetime import datetime, timedelta
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import pyarrow as pa
import pyarrow.csv as csv
import pyarrow.parquet as pq

import postprob
from pinned import models, results
from pinned.models import LOSS, PATTERNS

RUN = Path("run")  # relative to a temporary working directory, so that no absolute path is logged
BASIC_COLUMNS = ("colour", "x", "y")
TIMED_COLUMNS = (*BASIC_COLUMNS, "made")
RESUME_ROW_COUNT = 120
RESUME_EVENT_COUNT = 5
NO_SNAPSHOTS = 10**9

ASCII_WORDS = ["late", "paid", "in", "full", "never", "early", "Overdue", "second_notice", "42"]
# Assigned in Unicode 14: multi-character case folding, combining marks, non-ASCII digits and separators.
UNICODE_14_WORDS = [
    *("Straße", "STRASSE", "STRA\u1e9eE", "İstanbul", "ΟΔΥΣΣΕΥΣ", "οδυσσευς", "Привет", "\ufb01nal", "\u01c5ungla"),
    *("café", "cafe\u0301", "हिन्दी", "日本語", "한국어", "مرحبا", "\u0663\u0664", "x²", "\u2167", "\uab70\u13f8"),
    *("a\u00a0b", "c\u200dd", "e\u2028f", "g\U0001f600h", "\U00010400\U00010428", "\U00010570\U00010597", "\u0295a"),
]
# Letters assigned in Unicode 15 to 17. U+A7CB and U+A7DC are capitals that fold to the older U+0264 and U+019B.
NEW_LETTER_WORDS = [
    *("\U00011f04\U00011f05", "a\U0001e4d0b", "\U00031350", "\U0002ebf0x", "\ua7cbam", "\u0264am", "\ua7dcu"),
    *("\u019bu", "\U00010d50\U00010d70", "\u1c89e", "\U00016ea0\U00016ebb", "plain"),
]


def generate_rows(count, columns, *, start=0, pattern_count=3, words=ASCII_WORDS, image_side=2):
    """Return labelled rows number `start` onward. Each row depends only on its number and the arguments."""
    rows = []
    for t in range(start, start + count):
        rng = random.Random(t)
        index = rng.choices(range(pattern_count), (5, 3, 2)[:pattern_count])[0]
        made = datetime(2023, 12, 20) + timedelta(minutes=97 * t)
        row = {
            "id": f"row-{t}",
            "colour": rng.choice(["red", "green", "blue", "grey", None, *[("green", "red", "blue")[index]] * 2]),
            "customer": f"c{int(rng.random() ** 3 * 1000) * 3 + index % 2}",
            "x": None if rng.random() < 0.03 else round(rng.gauss(index, 1), 1),
            "y": round(rng.gauss(-index, 2) * 2) / 2,
            "made": made,
            "known": None if rng.random() < 0.03 else made + timedelta(hours=rng.randint(0, 150)),
        }
        if "note" in columns:
            row["note"] = ", ".join(rng.choices(words + words[index::pattern_count] * 2, k=4))
        if "sound" in columns:
            amplitude = rng.randint(5, 9)
            row["sound"] = [round(amplitude * math.sin(k * (1 + index))) for k in range(rng.randint(32, 56))]
        if "picture" in columns:
            row["picture"] = [[rng.randint(0, 1 + index) for _ in range(image_side)] for _ in range(image_side)]
        rows.append({column: row[column] for column in columns} | {"label": PATTERNS[index]})
    return rows


def write_rows(path, rows):
    path = Path(path)
    path.parent.mkdir(exist_ok=True)
    if path.suffix == ".jsonl":
        path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    elif path.suffix == ".csv":
        csv.write_csv(pa.Table.from_pylist(rows), path)
    else:
        pq.write_table(pa.Table.from_pylist(rows), path, compression="zstd", store_schema=False)
    return path


def write_resume_files(start, columns, row_count=RESUME_ROW_COUNT, **row_options):
    write_rows("resume/inputs.parquet", generate_rows(row_count, columns, start=start, **row_options))
    write_resume_events(start + row_count, columns, **row_options)


def write_resume_events(start, columns, **row_options):
    columns = [column for column in columns if column not in ("id", "known")]
    write_rows("resume/events.parquet", generate_rows(RESUME_EVENT_COUNT, columns, start=start, **row_options))


def append_rows(rows, model=None, *, snapshot=False, **options):
    """Append `rows` as one source, and return the head."""
    with postprob.Recognizer(model, log=RUN, snapshot_every=NO_SNAPSHOTS, **options) as recognizer:
        recognizer.run(rows)
        if snapshot:
            recognizer.snapshot()
        return recognizer.head


def log_single_events(recognizer, rows):
    """Log decisions with late labels, one correction and one `learn`. Return the decisions' receipts."""
    receipts = []
    for index, row in enumerate(rows[:-1]):
        receipts.append(recognizer.decide(remove_label(row), id=f"single-{index}").receipt)
        if index >= 2:
            recognizer.label(f"single-{index - 2}", rows[index - 2]["label"])
    recognizer.label("single-0", "bad" if rows[0]["label"] == "good" else "good", correct=True)
    recognizer.learn(remove_label(rows[-1]), rows[-1]["label"])
    return receipts


def remove_label(row):
    return {column: value for column, value in row.items() if column != "label"}


def build_basic_run(model, count, columns=BASIC_COLUMNS, resume_row_count=RESUME_ROW_COUNT, **row_options):
    """Two sources with a snapshot between them."""
    rows, split = generate_rows(count, columns, **row_options), count * 2 // 3
    write_resume_files(count, columns, resume_row_count, **row_options)
    return [append_rows(rows[:split], model, snapshot=True), append_rows(rows[split:])]


def build_long_run():
    """Enough labels for the default tree window and lifetime, and the longest Gaussian and minimax intervals."""
    count, model = 90_000, {"preset": "auto", "patterns": PATTERNS[:2], "decision": {"minimax": True}}
    write_resume_files(count, BASIC_COLUMNS, pattern_count=2)
    return [append_rows(generate_rows(count, BASIC_COLUMNS, pattern_count=2), model)]


def build_growing_run(model, count, first_columns, late_columns):
    """A third pattern appears in the second source. New columns and two more patterns appear in the third."""
    columns = (*first_columns, *late_columns)
    heads = [append_rows(generate_rows(count, first_columns, pattern_count=2), model)]
    heads.append(append_rows(generate_rows(count, first_columns, start=count), snapshot=True))
    rows = generate_rows(count, columns, start=2 * count)
    for index in range(count // 2, count, 9):
        rows[index]["label"] = ("rare", "très rare")[index % 2]
    write_resume_files(3 * count, columns)
    return [*heads, append_rows(rows)]


def build_multiple_source_run():
    """Files without ids, a file that grows, and three rule changes. The resume offers logged rows again."""
    rows = generate_rows(700, BASIC_COLUMNS)
    for row in rows[5::17]:
        row["label"] = None
    paths = [write_rows("monday.csv", rows[:150]), write_rows("tuesday.jsonl", rows[150:300])]
    heads = [postprob.run(paths, "bayes", out=RUN, snapshot_every=200).head]
    changes = [
        ("wednesday.parquet", rows[300:400], {"loss": LOSS}),
        ("thursday.csv", rows[400:480], {"minimax": True}),
        ("thursday.csv", rows[400:580], {"priors": models.index_by_pattern(0.2, 0.3, 0.5), "reject_below": 0.6}),
    ]
    for index, (name, file_rows, decision) in enumerate(changes):
        path, reason = write_rows(name, file_rows), f"change {index}"
        heads.append(postprob.run(path, {"decision": decision}, out=RUN, resume=True, reason=reason).head)
    write_rows("resume/inputs-1.csv", rows[:150])
    write_rows("resume/inputs-2.csv", rows[400:])
    write_resume_events(len(rows), BASIC_COLUMNS)
    return heads


def build_label_file_run(model, columns):
    """Labels by id: out of order, past the horizon, corrected, and outstanding at the end."""
    columns = ("id", *columns)
    rows, heads = generate_rows(900, columns), []
    labels = [{"id": row["id"], "label": row["label"]} for row in rows]
    for start in range(0, len(rows), 150):
        batch = [row | {"label": None} if index % 5 else row for index, row in enumerate(rows[start : start + 150])]
        heads.append(append_rows(batch, model | {"id": "id"}, snapshot=start == 600))
        due = labels[max(start - 50, 0) : start + 100]
        random.Random(start).shuffle(due)
        heads.append(postprob.label(RUN, write_rows(f"labels-{start}.csv", due[10:])).head)
    corrections = [entry | {"label": "fair"} for entry in labels[:800:20]]
    heads.append(postprob.label(RUN, write_rows("corrections.csv", corrections), correct=True).head)
    write_rows("resume/inputs.parquet", generate_rows(60, columns, start=len(rows) - 20))  # 20 ids are repeated
    write_rows("resume/labels.csv", [*labels[::7], *labels[850:], {"id": "unknown", "label": "bad"}])
    write_resume_events(len(rows) + 40, columns)
    return heads


def build_sealed_journal_run():
    """Journals sealed by the 8 MB limit, by a bulk commit and by closing. The padding compresses to almost nothing."""
    rows = generate_rows(170, BASIC_COLUMNS)
    for index, row in enumerate(rows):
        row["padding"] = "padding " * (62_500 if index < 20 else 1)
    rows[30]["x"], rows[31]["x"] = math.inf, -math.inf
    model = {"preset": "bayes", "audit": ["padding"], "columns": {"padding": "text", "x": "number", "y": "number"}}
    with postprob.Recognizer(model, log=RUN, snapshot_every=NO_SNAPSHOTS) as recognizer:
        receipts = log_single_events(recognizer, rows[:50])
        recognizer.run(rows[50:150])
        receipts.append(recognizer.head)
        for row in rows[150:]:
            decision = recognizer.decide(remove_label(row) | {"late": row["colour"]})
            recognizer.label(decision, row["label"])
    write_resume_files(len(rows), BASIC_COLUMNS)
    return [*receipts[::12], receipts[-1], decision.receipt]


def log_events_and_kill_process():
    recognizer = postprob.Recognizer(log=RUN)
    receipts = log_single_events(recognizer, generate_rows(40, TIMED_COLUMNS, start=200))
    Path("receipts.json").write_text(json.dumps(receipts))
    os.kill(os.getpid(), signal.SIGKILL)


def build_unsealed_journal_run():
    head = append_rows(generate_rows(200, TIMED_COLUMNS), models.LATE_LABELS_WITH_PLUGIN, snapshot=True)
    process = multiprocessing.get_context("spawn").Process(target=log_events_and_kill_process)
    process.start()
    process.join()
    assert process.exitcode == -signal.SIGKILL
    write_resume_files(240, TIMED_COLUMNS)
    return [head, *json.loads(Path("receipts.json").read_text())[::19]]


def copy_short_run(run_directory):
    """Copy one of the 84-input runs, which have no builder, and write its resume files."""
    shutil.copytree(run_directory, RUN)
    write_resume_files(84, (*TIMED_COLUMNS, "note", "sound", "picture"), 30, pattern_count=2)
    return []


BUILDERS = {
    "auto-long": build_long_run,
    "auto-growing": partial(
        build_growing_run, {"preset": "auto", "memory": "1MB"}, 150, TIMED_COLUMNS, ("note", "picture", "sound")
    ),
    "auto-small-memory": partial(
        build_growing_run, {"preset": "auto", "memory": "64kB"}, 500, (*BASIC_COLUMNS, "customer"), ("made", "picture")
    ),
    "bayes-sources": build_multiple_source_run,
    "richards-delay": partial(build_basic_run, {"preset": "richards", "delay": 50}, 400, TIMED_COLUMNS),
    "bayes-extended": partial(
        build_growing_run,
        {"preset": "bayes", "extend": True, "memory": "64kB", "delay": 20}
        | {"characteristic": [models.Y, models.make_table("earlier", key="customer")]},
        300,
        ("x", "y", "customer"),
        ("colour", "note"),
    ),
    "known-at": partial(
        build_basic_run,
        models.LATE_LABELS_WITH_PLUGIN | {"time": "made", "known_at": "known", "horizon": 80},
        700,
        (*TIMED_COLUMNS, "known"),
    ),
    "label-files": partial(build_label_file_run, models.LATE_LABELS | {"horizon": 160}, BASIC_COLUMNS),
    "label-files-small-memory": partial(build_label_file_run, {"preset": "auto", "memory": "64kB"}, BASIC_COLUMNS),
    "counted": partial(build_basic_run, models.COUNTED, 2400, (*TIMED_COLUMNS, "customer", "note")),
    "arrays": partial(
        build_basic_run, models.ARRAYS, 240, ("colour", "customer", "sound", "picture"), pattern_count=2, image_side=5
    ),
    "gaussians": partial(build_basic_run, models.GAUSSIANS, 600, (*BASIC_COLUMNS, "customer")),
    "trees": partial(build_basic_run, models.TREES, 1200),
    "sum": partial(build_basic_run, models.SUM, 300),
    "homogeneity": partial(build_basic_run, models.HOMOGENEITY, 300, (*BASIC_COLUMNS, "customer")),
    "plugins": partial(build_basic_run, models.PLUGINS, 300, TIMED_COLUMNS, pattern_count=2),
    "sealed-journal": build_sealed_journal_run,
    "unsealed-journal": build_unsealed_journal_run,
}
IS_SUM_COMPENSATED = sys.version_info >= (3, 12)
build_small_run = partial(build_basic_run, count=120, resume_row_count=30)
# These are pinned once for each Python version that runs this script.
VERSIONED_BUILDERS = {
    "words": partial(build_small_run, models.WORDS, columns=("note",), words=UNICODE_14_WORDS),
    "new-letters": partial(build_small_run, models.WORDS, columns=("note",), words=NEW_LETTER_WORDS),
    "random-choices": partial(build_small_run, models.RANDOM_CHOICES, columns=("x", "y", "picture"), image_side=6),
    "auto": partial(build_small_run, {"preset": "auto", "memory": "256kB"}, columns=TIMED_COLUMNS),
    "float-sums": partial(build_small_run, models.FLOAT_SUMS),
    "combiner-sum": partial(build_small_run, models.COMBINER_SUM),
    "priors-boundary": partial(build_small_run, models.make_priors_boundary_model(IS_SUM_COMPENSATED)),
    "range-boundary": partial(build_small_run, models.make_range_boundary_model(IS_SUM_COMPENSATED)),
}


def record_expected_results(heads):
    """Write expected.json and resumed.parquet for the run in the working directory."""
    verification = postprob.verify(RUN)
    event_count = verification.events
    header_hash = hashlib.sha256((RUN / "header.json").read_bytes()).hexdigest()
    first_segment_hash = min((RUN / "events").iterdir()).stem.partition("-")[2]
    heads = [header_hash, first_segment_hash, *heads, verification.head]
    resumed_run = shutil.copytree(RUN, "resumed")
    expected = {
        "python": platform.python_version(),
        "unicode": unicodedata.unidata_version,
        "verification": {key: getattr(verification, key) for key in ("events", "segments", "snapshots", "head")},
        "vouched_by_head": {head: postprob.verify(RUN, head).vouched for head in heads},
        "export": results.summarize_export(RUN),
        "explanations": [results.summarize_explanation(RUN, t) for t in (9, event_count // 2, event_count - 1)],
        "resume_counters": results.resume_run(resumed_run, Path("resume")),
    }
    pq.write_table(results.export_decisions(resumed_run, event_count), "resumed.parquet", compression="zstd")
    Path("expected.json").write_text(json.dumps(expected, indent=1) + "\n")


def pin_run(name, build_run):
    output_directory = results.DATA_DIRECTORY.resolve() / name
    if (output_directory / "expected.json").exists():
        return
    with TemporaryDirectory() as working_directory, chdir(working_directory):
        record_expected_results(build_run())
        for directory in ("run", "resume"):
            shutil.copytree(directory, output_directory / directory, dirs_exist_ok=True)
        for file_name in ("resumed.parquet", "expected.json"):
            shutil.copy(file_name, output_directory)
    print(f"{name}: {sum(path.stat().st_size for path in output_directory.rglob('*') if path.is_file()):,} bytes")


def main():
    print(f"Pinning with {postprob.__file__}")
    for name, build_run in VERSIONED_BUILDERS.items():
        pin_run(f"python{sys.version_info.major}.{sys.version_info.minor}-{name}", build_run)
    for name, build_run in BUILDERS.items():
        pin_run(name, build_run)
    for run_directory in sorted(results.DATA_DIRECTORY.resolve().glob("short-*/run")):
        pin_run(run_directory.parent.name, partial(copy_short_run, run_directory))


if __name__ == "__main__":
    main()
