"""Measure whether the cost of using a run grows with its log.

    python benchmarks/log_scaling.py growth [SMALL LARGE]   # 1,000,000 and 100,000,000 inputs with ids
    python benchmarks/log_scaling.py latency [DECISIONS]    # 1,000,000 single decisions
    python benchmarks/log_scaling.py resumes [DAYS]         # 3,650 files of 100 rows, each in its own call

`growth` runs each operation as a process of its own, alternating between the two runs, and prints medians.
"""

import gc
import statistics
import sys
import time
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

import postprob
from common import (
    POSTPROB_EXECUTABLE,
    ProcessResult,
    create_argument_parser,
    create_temporary_directory,
    measure_process,
    print_markdown_table,
    time_call,
)
from postprob.log.storage import Appender

BATCH_SIZE = 1_000_000
REPETITION_COUNT = 9
SLOW_CALL_SECONDS = 0.05
DECIDE_SCRIPT = """
import sys, postprob
with postprob.Recognizer(log=sys.argv[1]) as recognizer:
    recognizer.decide({"amount": 12.5, "merchant": "m1", "country": "c1", "channel": "k1"}, id=sys.argv[2])
"""


def generate_payments(first_id: int, row_count: int) -> pa.Table:
    rng = np.random.default_rng(first_id)
    columns = {"id": np.arange(first_id, first_id + row_count), "amount": rng.lognormal(3, 1, row_count).round(2)}
    logits = np.log(columns["amount"] + 1) - 5
    for name, cardinality in (("merchant", 2000), ("country", 40), ("channel", 4)):
        indices = rng.integers(cardinality, size=row_count)
        logits += np.random.default_rng(cardinality).normal(0, 0.7, cardinality)[indices]
        prefix = "k" if name == "channel" else name[0]
        columns[name] = pa.array([f"{prefix}{index}" for index in range(cardinality)]).take(indices)
    is_fraud = rng.random(row_count) < 1 / (1 + np.exp(-logits))
    return pa.table(columns | {"label": pa.array(["legit", "fraud"]).take(is_fraud.astype(np.int8))})


def write_payments(path: Path, first_id: int, row_count: int) -> Path:
    with pq.ParquetWriter(path, generate_payments(0, 1).schema) as writer:
        for start in range(0, row_count, BATCH_SIZE):
            writer.write_table(generate_payments(first_id + start, min(BATCH_SIZE, row_count - start)))
    return path


def compute_directory_bytes(run: Path, *names: str) -> int:
    return sum(path.stat().st_size for name in names for path in (run / name).glob("*"))


def describe_storage(run: Path) -> str:
    log_bytes = compute_directory_bytes(run, "commits", "decisions", "inputs")
    snapshot_bytes, index_bytes = compute_directory_bytes(run, "snapshots"), compute_directory_bytes(run, "index")
    return (
        f"log {log_bytes / 1e6:,.1f} MB; {len(list(run.glob('snapshots/*.json')))} snapshots "
        f"{snapshot_bytes / log_bytes:.1%} of it; index {index_bytes / log_bytes:.1%}"
    )


def measure_growth(directory: Path, model: str, input_counts: list[int]) -> None:
    for input_count in input_counts:
        run, data_path = directory / str(input_count), directory / "payments.parquet"
        # A child's peak memory starts from its parent's, so this process generates no large table itself.
        measure_process([sys.executable, __file__, "generate", str(input_count), "--out", data_path])
        result = measure_process([POSTPROB_EXECUTABLE, "run", data_path, "--model", model, "--id", "id", "--out", run])
        cost = f"{result.wall_seconds:.0f} s, {result.peak_bytes / 1e6:.0f} MB"
        print(f"{input_count:,} inputs: {cost}; {describe_storage(run)}", flush=True)

    def add_rows(run: Path, index: int) -> ProcessResult:
        data_path = write_payments(directory / "new.parquet", max(input_counts) + 100 * index, 100)
        return measure_process([POSTPROB_EXECUTABLE, "run", data_path, "--out", run, "--resume"])

    def decide_once(run: Path, index: int) -> ProcessResult:
        return measure_process([sys.executable, "-c", DECIDE_SCRIPT, run, f"single-{index}"])

    def explain_id(run: Path, index: int) -> ProcessResult:
        input_id = int(int(run.name) * np.random.default_rng(index).random())
        return measure_process([POSTPROB_EXECUTABLE, "explain", run, "--id", str(input_id)])

    operations = {"add 100 rows": add_rows, "open and `decide`": decide_once, "`explain --id`": explain_id}
    runs = [directory / str(input_count) for input_count in input_counts]
    print_markdown_table([compare_operation(title, operation, runs) for title, operation in operations.items()])
    print(f"`verify` of the large run: {measure_process([POSTPROB_EXECUTABLE, 'verify', runs[-1]]).wall_seconds:.1f} s")


def compare_operation(title: str, operation: Callable[[Path, int], ProcessResult], runs: list[Path]) -> dict[str, str]:
    results = [[operation(run, index) for run in runs] for index in range(REPETITION_COUNT)]
    row = {"operation": title}
    for heading, field, scale in (("seconds", "wall_seconds", 1), ("peak MB", "peak_bytes", 1e6)):
        small, large = (
            statistics.median(getattr(each, field) / scale for each in run) for run in zip(*results, strict=True)
        )
        row[heading] = f"{small:.3g} → {large:.3g} ({large / small:.2f}x)"
    return row


def measure_latency(directory: Path, model: str, decision_count: int) -> None:
    """Time each `decide`, and list the causes of the slowest ones. Every tenth input is then labelled."""
    call_seconds, seconds_by_cause = np.zeros(decision_count), Counter[str]()
    original_append, collection_starts = Appender.append, []

    def append_with_timing(appender: Appender, data: bytes) -> None:
        seconds_by_cause["its own journal sync"] += time_call(lambda: original_append(appender, data))

    def time_collection(phase: str, _: object) -> None:
        if phase == "start":
            collection_starts.append(time.perf_counter())
        else:
            seconds_by_cause["garbage collection"] += time.perf_counter() - collection_starts.pop()

    gc.callbacks.append(time_collection)
    with (
        postprob.Recognizer(model, log=directory / "run") as recognizer,
        patch.object(Appender, "append", append_with_timing),
    ):
        recognizer.run(generate_payments(decision_count, 1000).drop_columns("id"))
        recognizer.label(recognizer.decide({"amount": 1.0}, id="warm-up"), "legit")
        for start in range(0, decision_count, 1000):
            for row in generate_payments(start, min(1000, decision_count - start)).to_pylist():
                seconds_by_cause.clear()
                index, label, start_time = row.pop("id"), row.pop("label"), time.perf_counter()
                recognizer.decide(row, id=index)
                call_seconds[index] = seconds = time.perf_counter() - start_time
                if seconds > SLOW_CALL_SECONDS:
                    causes = ", ".join(f"{cause} {1000 * part:.0f}" for cause, part in seconds_by_cause.items())
                    print(f"decision {index}: {1000 * seconds:.0f} ms, of which {causes}", flush=True)
                if index % 10 == 0:
                    recognizer.label(index, label)
    print("ms:", ", ".join(f"p{q:g} {1000 * np.percentile(call_seconds, q):.2f}" for q in (50, 99, 99.9, 99.99, 100)))
    print(describe_storage(directory / "run"))


def measure_resumes(directory: Path, model: str, day_count: int) -> None:
    run, seconds = directory / "run", []
    for day in range(day_count):
        data_path = write_payments(directory / f"day-{day}.parquet", 100 * day, 100)
        seconds.append(time_call(lambda: postprob.run(data_path, model, out=run, resume=True, id="id")))  # noqa: B023
    tenth = max(day_count // 10, 1)
    first, last = 1000 * statistics.median(seconds[:tenth]), 1000 * statistics.median(seconds[-tenth:])
    print(
        f"{day_count:,} resumes: {sum(seconds):.0f} s; median {first:.0f} ms in the first tenth, {last:.0f} in the last"
    )
    print(describe_storage(run))


def main() -> None:
    parser = create_argument_parser(__doc__)
    parser.add_argument("part", choices=["growth", "latency", "resumes", "generate"])
    parser.add_argument("counts", nargs="*", type=int)
    parser.add_argument("--model", default="auto")
    parser.add_argument("--out", type=Path, help="the file that `generate` writes")
    arguments = parser.parse_args()
    with create_temporary_directory() as directory:
        match arguments.part:
            case "growth":
                measure_growth(Path(directory), arguments.model, arguments.counts or [1_000_000, 100_000_000])
            case "latency":
                measure_latency(Path(directory), arguments.model, *arguments.counts or [1_000_000])
            case "resumes":
                measure_resumes(Path(directory), arguments.model, *arguments.counts or [3650])
            case "generate":
                write_payments(arguments.out, 0, *arguments.counts)


if __name__ == "__main__":
    main()
