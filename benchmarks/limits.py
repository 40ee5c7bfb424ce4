"""Measure time and peak memory on streams with many columns, many patterns, or a value that never repeats.

python benchmarks/limits.py
"""

import json
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

import inputs
from common import POSTPROB_EXECUTABLE, create_temporary_directory, measure_process


def ensure_unique_values_file(event_count: int) -> Path:
    """Return the path of a file with two informative columns and a category that is unique to each row."""
    path = inputs.INPUT_DIRECTORY / f"{event_count}-new.parquet"
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        table = pa.concat_tables(inputs.generate_batches(event_count, 2, 2))
        serial_numbers = pc.binary_join_element_wise("n", pa.array(np.arange(event_count)).cast(pa.string()), "")
        pq.write_table(table.append_column("serial", serial_numbers), path, row_group_size=250_000)
    return path


def benchmark_run(title: str, input_path: Path, *options: str) -> None:
    with create_temporary_directory() as directory:
        command = [POSTPROB_EXECUTABLE, "run", input_path, "--out", Path(directory, "run"), "--json", *options]
        process = measure_process(command)
    summary = json.loads(process.stdout)
    operation_count = summary["events"] * summary["characteristics"] * len(summary["patterns"])
    print(
        f"{title:44} {summary['events']:>10,} events {process.wall_seconds:6.1f} s {process.peak_bytes // 2**20:5} MB, "
        f"{1e9 * process.cpu_seconds / operation_count:5.1f} ns of CPU for a characteristic and pattern, "
        f"accuracy {summary['accuracy']:.3f}",
        flush=True,
    )


def main() -> None:
    shapes = [(1_000_000, 8, 2), (100_000, 20, 100), (30_000, 20, 1000), (30_000, 2000, 2)]
    for event_count, column_count, pattern_count in shapes:
        input_path = inputs.ensure_parquet_file(event_count, column_count, pattern_count)
        benchmark_run(f"auto, {column_count:,} columns, {pattern_count:,} patterns", input_path)
    for event_count in (1_000_000, 10_000_000):
        input_path = ensure_unique_values_file(event_count)
        benchmark_run("auto, a new value in each row, --memory 1MB", input_path, "--memory", "1MB")
    for event_count in (1_000_000, 10_000_000):
        benchmark_run("bayes, a new value in each row", ensure_unique_values_file(event_count), "--model", "bayes")


if __name__ == "__main__":
    main()
