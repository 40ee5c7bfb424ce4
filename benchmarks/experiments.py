"""Compare the models of `adapt` with `auto`, or a sweep on one core with the same sweep on two.

    python benchmarks/experiments.py adapt   --streams DIRECTORY
    python benchmarks/experiments.py speedup --streams DIRECTORY

DIRECTORY contains one Parquet file per stream, with the labels in the column `label`.
"""

import json
import math
import os
import subprocess
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

import postprob
from common import DEFAULT_DATA_DIRECTORY, create_argument_parser, time_call

SHORT_RUN_EVENTS = 5_000
LONG_RUN_EVENTS = 45_000
REPEAT_COUNT = 4
SWEEP_STREAM_NAMES = ("electricity", "nursery", "optdigits", "splice", "weather")
# 10 seeds x 2 models x 2 settings x 5 streams = 200 trials. The streams are appended to the `[data]` table.
SWEEP_PLAN_PREFIX = """\
seeds = [0, 1, 2, 3, 4, 5, 6, 7, 8, 9]

[models]
auto = "auto"
bayes = "bayes"

[settings]
"combiner.smoothing" = [1, 4]

[data]
"""


def measure_microseconds_per_event(stream_path: Path, model: Any) -> float:
    """Return the CPU time per event of a run without a log, summed over all threads.

    The stream is repeated to reach `LONG_RUN_EVENTS`. Subtracting the time of a short run removes the startup cost.
    """
    table = pq.read_table(stream_path)
    repeated_table = pa.concat_tables([table] * math.ceil(LONG_RUN_EVENTS / len(table))).combine_chunks()

    def measure_cpu_seconds(event_count: int) -> float:
        start_time = time.process_time()
        postprob.run(repeated_table[:event_count], model)
        return time.process_time() - start_time

    short_seconds = min(measure_cpu_seconds(SHORT_RUN_EVENTS) for _ in range(REPEAT_COUNT))
    long_seconds = min(measure_cpu_seconds(LONG_RUN_EVENTS) for _ in range(REPEAT_COUNT))
    return 1e6 * (long_seconds - short_seconds) / (LONG_RUN_EVENTS - SHORT_RUN_EVENTS)


def adapt_and_measure(stream_path: Path) -> tuple["postprob.Adaptation", float, float]:
    """Return the result of `adapt`, and the microseconds per event of `auto` and of the adapted model."""
    adaptation = postprob.adapt(stream_path)
    auto_microseconds = measure_microseconds_per_event(stream_path, "auto")
    adapted_microseconds = measure_microseconds_per_event(stream_path, adaptation.model)
    return adaptation, auto_microseconds, adapted_microseconds


def benchmark_adapt(stream_paths: list[Path]) -> None:
    print("| stream | `auto` | adapted | points | characteristics | `auto`, µs | adapted, µs | share | estimated |")
    print("|---" * 9 + "|")
    accurate_count = 0
    accurate_and_fast_count = 0
    with ProcessPoolExecutor(mp_context=get_context("spawn")) as executor:
        results = executor.map(adapt_and_measure, stream_paths)
        for path, (adaptation, auto_microseconds, adapted_microseconds) in zip(stream_paths, results, strict=True):
            baseline, adapted = adaptation.start, adaptation.adapted
            accuracy_points = 100 * (adapted.accuracy - baseline.accuracy)
            time_ratio = adapted_microseconds / auto_microseconds
            if accuracy_points >= -1:
                accurate_count += 1
                if adapted_microseconds <= auto_microseconds / 4:
                    accurate_and_fast_count += 1
            print(
                f"| {path.stem} | {baseline.accuracy:.1%} | {adapted.accuracy:.1%} | {accuracy_points:+.1f}"
                f" | {adapted.characteristics} | {auto_microseconds:.1f} | {adapted_microseconds:.2f}"
                f" | {time_ratio:.2f} | {adapted.time:.2f} |",
                flush=True,
            )
    print(
        f"\nWithin 1 point of auto: {accurate_count} of {len(stream_paths)}. "
        f"And in a quarter of its time or less: {accurate_and_fast_count}."
    )


def format_sweep_plan(stream_paths: list[Path]) -> str:
    entries = [
        f"{path.stem} = {json.dumps(str(path.absolute()), ensure_ascii=False)}\n"
        for path in stream_paths
        if path.stem in SWEEP_STREAM_NAMES
    ]
    return SWEEP_PLAN_PREFIX + "".join(entries)


def benchmark_sweep_speedup(stream_paths: list[Path]) -> None:
    """Time `postprob sweep` from process start to exit. CPU affinity limits the cores, since each run has threads."""
    cores = sorted(os.sched_getaffinity(0))
    postprob.run(stream_paths[0])  # Warm up, so that neither sweep compiles kernels.
    durations = []
    result_tables = []
    with TemporaryDirectory() as directory:
        plan_path = Path(directory, "plan.toml")
        plan_path.write_text(format_sweep_plan(stream_paths))
        for core_count in (1, 2):
            os.sched_setaffinity(0, cores[:core_count])
            output_directory = Path(directory, str(core_count))
            command = [sys.executable, "-m", "postprob", "sweep", plan_path]
            command += ["--out", output_directory, "--workers", str(core_count)]
            seconds = time_call(partial(subprocess.run, command, check=True, stdout=subprocess.DEVNULL))
            results = pq.read_table(output_directory / "results.parquet")
            print(f"{len(results)} trials on {core_count} of {len(cores)} cores: {seconds:.1f} s", flush=True)
            durations.append(seconds)
            result_tables.append(results)
    verdict = "the same" if result_tables[0] == result_tables[1] else "NOT the same"
    print(f"Speed-up {durations[0] / durations[1]:.2f}. The tables are {verdict}.")


def main() -> None:
    parser = create_argument_parser(__doc__)
    parser.add_argument("measure", choices=["adapt", "speedup"])
    parser.add_argument("--streams", type=Path, default=DEFAULT_DATA_DIRECTORY / "streams", metavar="DIRECTORY")
    arguments = parser.parse_args()
    stream_paths = sorted(arguments.streams.glob("*.parquet"))
    if not stream_paths:
        parser.error(f"{arguments.streams} has no Parquet files")
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    if arguments.measure == "adapt":
        benchmark_adapt(stream_paths)
    else:
        benchmark_sweep_speedup(stream_paths)


if __name__ == "__main__":
    main()
