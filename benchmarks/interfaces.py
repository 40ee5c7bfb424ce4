"""Time every interface of postprob, relative to a peer in the same process or to only reading the input.

    python benchmarks/interfaces.py [PART...] [--sizes 1000 100000 1000000 10000000] [--limit SECONDS] [--presets ...]

The parts are river, sklearn, durable, startup, stages, commands, tables, others and kinds. The default is all of them.
"""

import os
import subprocess
import sys
import tempfile
import threading
import time
from collections import Counter
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any
from unittest.mock import patch

import numpy as np
from sklearn.naive_bayes import CategoricalNB

import clicks
import grid
import inputs
import postprob
import postprob.river
import postprob.sklearn
from common import POSTPROB_EXECUTABLE, create_argument_parser, create_temporary_directory, time_call

REPEAT_COUNT = 3
DURABLE_THREAD_COUNT = 8
DURABLE_CALL_COUNT = 200
DURABLE_REPEAT_COUNT = 7

LabelledRow = tuple[dict[str, float], str]


def time_fastest_call(function: Callable[[], object], repeat_count: int = REPEAT_COUNT) -> float:
    return min(time_call(function) for _ in range(repeat_count))


def generate_numeric_rows(event_count: int) -> list[LabelledRow]:
    """Generate rows of 8 numeric features, each with its label."""
    table = next(inputs.generate_batches(event_count, 16, 2))
    return list(zip(table.select(range(0, 16, 2)).to_pylist(), table["label"].to_pylist(), strict=True))


def benchmark_river() -> None:
    """Time `predict_one` followed by `learn_one`, on one dict at a time."""
    from river import forest, naive_bayes

    def predict_and_learn(create_classifier: Callable[[], Any], rows: list[LabelledRow]) -> None:
        classifier = create_classifier()
        for features, label in rows:
            classifier.predict_one(features)
            classifier.learn_one(features, label)

    all_rows = generate_numeric_rows(20_000)
    # Each case is a model, its peer, the event count, and the number of times that the peer is run.
    cases = [
        ("auto", partial(forest.ARFClassifier, 100, seed=1), 5000, 1),
        ("bayes", naive_bayes.GaussianNB, 20_000, REPEAT_COUNT),
    ]
    for model, create_peer, event_count, peer_repeat_count in cases:
        rows = all_rows[:event_count]
        create_postprob = partial(postprob.river.PostprobClassifier, model)
        postprob_seconds = time_fastest_call(partial(predict_and_learn, create_postprob, rows))
        peer_seconds = time_fastest_call(partial(predict_and_learn, create_peer, rows), peer_repeat_count)
        print(
            f"{model}: {1e6 * postprob_seconds / event_count:.1f} us an event, "
            f"{type(create_peer()).__name__} {1e6 * peer_seconds / event_count:.1f}: "
            f"{peer_seconds / postprob_seconds:.1f}x"
        )


def benchmark_sklearn() -> None:
    """Time `predict_proba` followed by `partial_fit`, on at most 100 batches of 20 integer columns."""
    rng = np.random.default_rng(0)
    labels = rng.integers(2, size=500_000)
    features = rng.binomial(15, 0.4 + 0.05 * labels[:, None], (len(labels), 20))

    def predict_and_fit(create_classifier: Callable[[], Any], batch_size: int) -> None:
        classifier = create_classifier()
        for start in range(0, min(100 * batch_size, len(labels)), batch_size):
            batch = slice(start, start + batch_size)
            if start:
                classifier.predict_proba(features[batch])
            classifier.partial_fit(features[batch], labels[batch], classes=[0, 1])

    create_postprob = partial(postprob.sklearn.PostprobClassifier, "bayes")
    create_peer = partial(CategoricalNB, min_categories=16)
    for batch_size in (100, 1000, 10_000, 100_000):
        postprob_seconds = time_fastest_call(partial(predict_and_fit, create_postprob, batch_size))
        peer_seconds = time_fastest_call(partial(predict_and_fit, create_peer, batch_size))
        print(
            f"batches of {batch_size:,}: {postprob_seconds:.3f} s, CategoricalNB {peer_seconds:.3f} s: "
            f"{peer_seconds / postprob_seconds:.1f}x"
        )


def benchmark_durable_decisions() -> None:
    """Compare `decide` with a log to appending and syncing a record of the same size, also with added sync latency."""
    for model, latency_seconds in product(("bayes", "auto"), (0, 0.0005)):
        with create_temporary_directory() as directory, add_sync_latency(latency_seconds):
            baseline, single_threaded, multithreaded = time_durable_writes(model, Path(directory))
        title = f"{model}, each sync {1e3 * latency_seconds} ms longer" if latency_seconds else model
        print(
            f"{title}: {1e6 * single_threaded:.0f} us a decision, bare {1e6 * baseline:.0f}: "
            f"{single_threaded / baseline:.2f}x. {DURABLE_THREAD_COUNT} threads: {single_threaded / multithreaded:.1f}x"
        )


def add_sync_latency(latency_seconds: float) -> AbstractContextManager[object]:
    """Return a context in which `os.fsync` and `os.fdatasync` take `latency_seconds` longer."""
    if not latency_seconds:
        return nullcontext()

    def sync_and_sleep(sync_file: Callable[[int], None], file_descriptor: int) -> None:
        sync_file(file_descriptor)
        time.sleep(latency_seconds)

    return patch.multiple(os, fsync=partial(sync_and_sleep, os.fsync), fdatasync=partial(sync_and_sleep, os.fdatasync))


def time_durable_writes(model: str, directory: Path) -> np.ndarray:
    """Return the median seconds per plain append, per decision in one thread, and per decision in concurrent threads.

    The three are timed in rotation, so that a change in the disk's latency affects them equally.
    """
    rows = generate_numeric_rows(1000)
    run_directory = directory / "run"
    with (
        postprob.Recognizer(model, run_directory) as recognizer,
        (directory / "baseline").open("ab", buffering=0) as baseline_file,
        ThreadPoolExecutor(DURABLE_THREAD_COUNT) as executor,
    ):
        for features, label in rows:
            recognizer.learn(features, label)
        journal = next(run_directory.glob("journal-*")).read_bytes()
        last_record = journal.rstrip(b"\0").splitlines(keepends=True)[-1]

        def append_records() -> None:
            for _ in range(DURABLE_CALL_COUNT):
                baseline_file.write(last_record)
                os.fsync(baseline_file.fileno())

        def decide_rows() -> None:
            for features, _ in rows[:DURABLE_CALL_COUNT]:
                recognizer.decide(features)

        def decide_rows_concurrently() -> None:
            futures = [executor.submit(decide_rows) for _ in range(DURABLE_THREAD_COUNT)]
            for future in futures:
                future.result()

        workloads = (append_records, decide_rows, decide_rows_concurrently)
        durations = [[time_call(workload) for workload in workloads] for _ in range(DURABLE_REPEAT_COUNT)]
    call_counts = [DURABLE_CALL_COUNT, DURABLE_CALL_COUNT, DURABLE_THREAD_COUNT * DURABLE_CALL_COUNT]
    return np.median(durations, axis=0) / call_counts


def benchmark_startup() -> None:
    """Time `--help`, and a small run with a cold and a warm kernel cache, from process start to exit."""

    def run_command(*arguments: object, **extra_environment: str) -> None:
        command = [POSTPROB_EXECUTABLE, *map(str, arguments)]
        subprocess.run(command, env=os.environ | extra_environment, capture_output=True, check=True)

    def run_small_input(model: str, cache_directory: str) -> None:
        with create_temporary_directory() as directory:
            run_directory = Path(directory, "run")
            run_command("run", input_path, "--model", model, "--out", run_directory, NUMBA_CACHE_DIR=cache_directory)

    input_path = inputs.ensure_parquet_file(1000, 8, 2)
    import_seconds = time_fastest_call(partial(subprocess.run, [sys.executable, "-c", "import numba, pyarrow.parquet"]))
    help_seconds = time_fastest_call(partial(run_command, "--help"))
    print(f"--help: {help_seconds:.2f} s. Importing Numba and pyarrow alone: {import_seconds:.2f} s")
    for model in ("bayes", "auto"):
        with tempfile.TemporaryDirectory() as cache_directory:
            cold_seconds = time_call(partial(run_small_input, model, cache_directory))
            warm_seconds = time_fastest_call(partial(run_small_input, model, cache_directory))
        print(f"{model}, 1,000 events: {cold_seconds:.1f} s the first time, then {warm_seconds:.2f} s")


def benchmark_stages() -> None:
    print_cpu_time_by_stage("bayes", clicks.ensure_stream_file(10_000_000, "parquet"))
    print_cpu_time_by_stage("auto", inputs.ensure_parquet_file(1_000_000, 8, 2))


def print_cpu_time_by_stage(model: str, input_path: Path) -> None:
    """Print each stage's fraction of a run's CPU time, from the CPU clocks of the threads named `postprob-STAGE`."""
    cpu_seconds_by_thread: dict[threading.Thread, float] = {}

    def sample_thread_clocks(*_: object) -> None:
        for thread in threading.enumerate():
            if thread.name.startswith("postprob-") and thread.is_alive():
                cpu_seconds_by_thread[thread] = time.clock_gettime(time.pthread_getcpuclockid(thread.ident))

    postprob.run(inputs.ensure_parquet_file(1000, 8, 2), model)  # Warm up the kernels.
    with create_temporary_directory() as directory:
        start_time = time.process_time()
        run_input = partial(postprob.run, input_path, model, out=Path(directory, "run"), watch=sample_thread_clocks)
        wall_seconds = time_call(run_input)
        total_cpu_seconds = time.process_time() - start_time

    cpu_seconds_by_stage: Counter[str] = Counter()
    for thread, cpu_seconds in cpu_seconds_by_thread.items():
        stage = thread.name.split("-")[1].split("_")[0]
        cpu_seconds_by_stage[stage] += cpu_seconds
    cpu_seconds_by_stage["other"] = total_cpu_seconds - cpu_seconds_by_stage.total()
    fractions = [f"{stage} {seconds / total_cpu_seconds:.0%}" for stage, seconds in cpu_seconds_by_stage.items()]
    print(
        f"{model}: {total_cpu_seconds / wall_seconds:.2f} cores busy for {wall_seconds:.1f} s. {', '.join(fractions)}"
    )


def main() -> None:
    parser = create_argument_parser(__doc__)
    parser.add_argument("parts", nargs="*")
    parser.add_argument("--sizes", nargs="+", type=int, default=[1000, 100_000, 1_000_000, 10_000_000])
    parser.add_argument("--limit", type=float, default=300, help="the maximum seconds per row of the last four parts")
    parser.add_argument("--presets", nargs="+", default=["bayes", "richards", "auto"])
    arguments = parser.parse_args()
    presets, event_counts, limit_seconds = arguments.presets, arguments.sizes, arguments.limit
    benchmark_by_part: dict[str, Callable[[], None]] = {
        "river": benchmark_river,
        "sklearn": benchmark_sklearn,
        "durable": benchmark_durable_decisions,
        "startup": benchmark_startup,
        "stages": benchmark_stages,
        "commands": partial(
            grid.benchmark_presets, grid.time_stored_run_commands, presets, event_counts, limit_seconds
        ),
        "tables": partial(grid.benchmark_presets, grid.time_in_memory_calls, presets, event_counts[:3], limit_seconds),
        "others": partial(grid.benchmark_other_commands, event_counts, limit_seconds),
        "kinds": partial(grid.benchmark_characteristic_kinds, event_counts, limit_seconds),
    }
    for part in arguments.parts or benchmark_by_part:
        print(f"\n{part}", flush=True)
        benchmark_by_part[part]()


if __name__ == "__main__":
    main()
