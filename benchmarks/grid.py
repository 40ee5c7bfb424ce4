"""Time every command and every kind of characteristic at increasing sizes, relative to only reading the input.

Each measurement runs in a new process, after a warm-up on a small input that loads the kernels. A size is skipped
if linear extrapolation from the previous size exceeds the time limit. `interfaces.py` is the entry point.
"""

import multiprocessing
import re
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from functools import partial
from itertools import product
from pathlib import Path

import pyarrow.parquet as pq

import inputs
import postprob
from common import create_temporary_directory, time_call

WARMUP_EVENT_COUNT = 1000
COLUMN_COUNT_BY_SHAPE = {"narrow": 8, "wide": 200}
PATTERN_COUNTS = (2, 100)
NUMERIC_COLUMNS = ["x0", "x2", "x4", "x6"]
SETTINGS_BY_KIND = {
    "category": {"column": "x1"},
    "number": {"column": "x0"},
    "time": {"column": "when", "part": "month"},
    "words": {"column": "text"},
    "joint": {"of": ["x0", "x1", "x3"]},
    "earlier": {"key": "x1"},
    "difference": {"of": "x0", "key": "x1"},
    "run": {"of": "x1"},
    "waveform": {"column": "wave"},
    "image": {"column": "image", "shape": [8, 8], "use": "zones"},
    "trees": {"copies": 4},
    "gaussian": {"columns": NUMERIC_COLUMNS},
}

Timings = dict[str, float]  # Seconds by operation. The operation `read` is the baseline.
Workload = Callable[[Path, Path], Timings]  # Takes the input file and an empty output directory.


@dataclass(frozen=True)
class Measurement:
    event_count: int
    timings: Timings
    peak_megabytes: int


def time_parquet_read(input_path: Path, columns: list[str] | None = None) -> float:
    """Time a second read of the file, which is then in the page cache, as it is for the timed operations."""

    def count_rows() -> int:
        return sum(map(len, pq.ParquetFile(input_path, pre_buffer=False).iter_batches(columns=columns)))

    count_rows()
    return time_call(count_rows)


def time_operations(input_path: Path, operations: dict[str, Callable[[], object]]) -> Timings:
    """Time reading `input_path`, and then each of `operations` in order."""
    timings = {"read": time_parquet_read(input_path)}
    for name, operation in operations.items():
        timings[name] = time_call(operation)
    return timings


def time_stored_run_commands(model: str, input_path: Path, output_directory: Path) -> Timings:
    run_directory = output_directory / "run"
    last_t = pq.read_metadata(input_path).num_rows - 1
    operations = {
        "run": partial(postprob.run, input_path, model, out=run_directory),
        "replay": partial(postprob.replay, run_directory),
        "verify": partial(postprob.verify, run_directory),
        "export": partial(postprob.export, run_directory, output_directory / "decisions.parquet"),
        "predict": partial(postprob.predict, run_directory, input_path, output_directory / "predictions.parquet"),
        "explain": partial(postprob.explain, run_directory, last_t),
        "what-if": partial(postprob.what_if, run_directory, {"decision": {"reject_below": 0.6}}),
        "report": partial(postprob.report, run_directory),
        "resume": partial(postprob.run, input_path, out=run_directory, resume=True),
    }
    return time_operations(input_path, operations)


def time_in_memory_calls(model: str, input_path: Path, output_directory: Path) -> Timings:
    table = pq.read_table(input_path)
    recognizer = postprob.Recognizer(model)
    operations = {"run": partial(recognizer.run, table), "predict": partial(recognizer.predict, table)}
    return time_operations(input_path, operations)


def time_other_commands(input_path: Path, output_directory: Path) -> Timings:
    """Time the commands that need an id column or select their own models."""
    run_directory = output_directory / "run"
    plan = {
        "data": {"inputs": {"path": str(input_path), "ignore": ["id"]}},
        "models": {"bayes": "bayes", "richards": "richards"},
    }
    operations = {
        "init": partial(postprob.init, input_path, "label"),
        # The file has no column `later`, so this run is unlabelled until `label` adds the labels.
        "run": partial(postprob.run, input_path, "bayes", out=run_directory, id="id", label="later", ignore="label"),
        "label": partial(postprob.label, run_directory, input_path, label="label"),
        "sweep": partial(postprob.sweep, plan, output_directory / "sweep"),
        "adapt": partial(postprob.adapt, input_path, ignore="id", experiments=40),
    }
    return time_operations(input_path, operations)


def time_characteristic_kind(kind: str, input_path: Path, output_directory: Path) -> Timings:
    """Time a run whose only counted characteristic is of the given `kind`."""
    settings = SETTINGS_BY_KIND[kind]
    characteristics = []
    if kind == "trees":
        characteristics += [{"kind": "number", "column": name, "count": False} for name in NUMERIC_COLUMNS]
    characteristics.append({"kind": kind, **settings})
    used_columns = {"label", *NUMERIC_COLUMNS, "x1", "x3"}
    if "column" in settings:
        used_columns.add(settings["column"])
    ignored_columns = [name for name in pq.read_schema(input_path).names if name not in used_columns]
    model = {"preset": "bayes", "characteristic": characteristics, "ignore": ignored_columns}
    return {
        "read": time_parquet_read(input_path, list(used_columns)),
        "run": time_call(partial(postprob.run, input_path, model, out=output_directory / "run")),
    }


def read_peak_megabytes() -> int:
    """Read this process's peak resident memory from /proc. The value of `getrusage` starts from the parent's."""
    match = re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())
    return int(match[1]) // 1024


def measure_after_warmup(workload: Workload, warmup_path: Path, input_path: Path) -> tuple[Timings, int]:
    """Run `workload` on `warmup_path` and then on `input_path`. Return the second timings and the peak megabytes."""
    for path in (warmup_path, input_path):
        with create_temporary_directory() as output_directory:
            timings = workload(path, Path(output_directory))
    return timings, read_peak_megabytes()


def measure_sizes(
    workload: Workload, ensure_input_file: Callable[[int], Path], event_counts: Sequence[int], limit_seconds: float
) -> Iterator[Measurement]:
    """Yield a measurement for each of `event_counts`, until the next one is projected to exceed `limit_seconds`."""
    for event_count, next_event_count in zip(event_counts, [*event_counts[1:], 0], strict=True):
        warmup_path = ensure_input_file(WARMUP_EVENT_COUNT)
        input_path = ensure_input_file(event_count)
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as executor:
            timings, peak_megabytes = executor.submit(measure_after_warmup, workload, warmup_path, input_path).result()
        yield Measurement(event_count, timings, peak_megabytes)
        projected_seconds = sum(timings.values()) * next_event_count / event_count
        if event_count > WARMUP_EVENT_COUNT and projected_seconds > limit_seconds:
            return


def print_measurements(title: str, measurements: Iterator[Measurement]) -> None:
    """Print a line per size. `growth` is the maximum ratio of an operation's time per event to the previous size's."""
    previous_seconds_per_event: Timings = {}
    for measurement in measurements:
        timings, event_count = measurement.timings, measurement.event_count
        seconds_per_event = {name: seconds / event_count for name, seconds in timings.items() if name != "read"}
        ratios = "  ".join(f"{name} {timings[name] / timings['read']:.1f}x" for name in seconds_per_event)
        if previous_seconds_per_event:
            growth = {name: seconds / previous_seconds_per_event[name] for name, seconds in seconds_per_event.items()}
            worst_operation = max(growth, key=growth.get)
            ratios += f"  growth {growth[worst_operation]:.2f} ({worst_operation})"
        print(
            f"{title:30} {event_count:>10,} {1e6 * seconds_per_event['run']:7.2f} us an event "
            f"{measurement.peak_megabytes:>5} MB  {ratios}",
            flush=True,
        )
        previous_seconds_per_event = seconds_per_event


def benchmark_presets(
    time_preset: Callable[[str, Path, Path], Timings],
    presets: Sequence[str],
    event_counts: Sequence[int],
    limit_seconds: float,
) -> None:
    for preset, (shape, column_count), pattern_count in product(presets, COLUMN_COUNT_BY_SHAPE.items(), PATTERN_COUNTS):
        ensure_input_file = partial(inputs.ensure_parquet_file, column_count=column_count, pattern_count=pattern_count)
        measurements = measure_sizes(partial(time_preset, preset), ensure_input_file, event_counts, limit_seconds)
        print_measurements(f"{preset}, {shape}, {pattern_count} patterns", measurements)


def benchmark_other_commands(event_counts: Sequence[int], limit_seconds: float) -> None:
    for (shape, column_count), pattern_count in product(COLUMN_COUNT_BY_SHAPE.items(), PATTERN_COUNTS):
        ensure_input_file = partial(
            inputs.ensure_parquet_file, column_count=column_count, pattern_count=pattern_count, extra_column="id"
        )
        measurements = measure_sizes(time_other_commands, ensure_input_file, event_counts, limit_seconds)
        print_measurements(f"{shape}, {pattern_count} patterns", measurements)


def benchmark_characteristic_kinds(event_counts: Sequence[int], limit_seconds: float) -> None:
    for kind, pattern_count in product(SETTINGS_BY_KIND, PATTERN_COUNTS):
        column_name = SETTINGS_BY_KIND[kind].get("column")
        extra_column = column_name if column_name in inputs.CELL_COUNT_BY_EXTRA_COLUMN else None
        ensure_input_file = partial(
            inputs.ensure_parquet_file, column_count=8, pattern_count=pattern_count, extra_column=extra_column
        )
        workload = partial(time_characteristic_kind, kind)
        measurements = measure_sizes(workload, ensure_input_file, event_counts, limit_seconds)
        print_measurements(f"{kind}, {pattern_count} patterns", measurements)
