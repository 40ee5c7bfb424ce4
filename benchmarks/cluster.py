"""Benchmark the Ray engine on a private cluster against the in-process engine.

    python benchmarks/cluster.py [stages] [extractors] [counts] [--scale FACTOR]

stages      Throughput on both engines, and the CPU time and output bytes of each stage.
extractors  One extractor against two, with an expensive characteristic.
counts      50 million counted values on four shards. This needs 5 GB of memory.

No measurement includes start-up.
"""

import argparse
import hashlib
import pickle
import tempfile
import time
from collections import Counter
from collections.abc import Sequence
from contextlib import closing, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import psutil
import pyarrow as pa

import postprob
from postprob.engines import Deployment
from postprob.engines.local import LocalEngine
from postprob.engines.messages import BuildBlocks, DecideBlocks, ExtractColumns, Message, ProcessBlocks
from postprob.engines.pipeline import ActorPipeline
from postprob.engines.ray import RayEngine
from postprob.engines.ray.serialization import pack_message
from postprob.log.reader import LogReader
from postprob.runtime.logged_model import load_logged_model
from postprob.runtime.replay import decide_batches, read_logged_events

ROLE_BY_MESSAGE_TYPE = {
    ExtractColumns: "extractor",
    BuildBlocks: "tracker",
    ProcessBlocks: "shard",
    DecideBlocks: "decider",
}
RAY_SYSTEM_ROLE = "Ray itself"
EVENT_COUNT_BY_PRESET = {"auto": 300_000, "bayes": 3_000_000}


def build_category_array(indices: np.ndarray) -> pa.Array:
    dictionary = [f"v{index}" for index in range(indices.max() + 1)]
    return pa.DictionaryArray.from_arrays(indices.astype(np.int32), dictionary)


def generate_table(event_count: int) -> pa.Table:
    """Generate six number columns, four category columns, and labels with two patterns."""
    rng = np.random.default_rng(0)
    numbers = rng.normal(size=(6, event_count))
    categories = [rng.integers(0, cardinality, event_count) for cardinality in (3, 10, 100, 1000)]
    score = numbers[0] * numbers[1] + numbers[2] + categories[1] % 2 + rng.normal(size=event_count)
    columns = {f"x{index}": values for index, values in enumerate(numbers)}
    columns |= {f"c{index}": build_category_array(values) for index, values in enumerate(categories)}
    return pa.table(columns | {"label": build_category_array(score > 0.5)})


def get_role_by_process() -> dict[psutil.Process, str]:
    """Return the role of this process and of each of its descendants."""
    role_by_process = {psutil.Process(): "driver"}
    for process in psutil.Process().children(recursive=True):
        with suppress(psutil.Error):
            title = process.cmdline()[0] if process.cmdline() else ""
            role_by_process[process] = title.split("_")[1] if title.startswith("ray::postprob_") else RAY_SYSTEM_ROLE
    return role_by_process


def get_cpu_seconds_by_role() -> Counter[str]:
    cpu_seconds: Counter[str] = Counter()
    for process, role in get_role_by_process().items():
        with suppress(psutil.Error):
            cpu_times = process.cpu_times()
            cpu_seconds[role] += cpu_times.user + cpu_times.system
    return cpu_seconds


@dataclass(frozen=True)
class Measurement:
    events_per_second: float
    cpu_microseconds_by_role: dict[str, float]
    """The CPU time per event."""

    @property
    def total_cpu_microseconds(self) -> float:
        return sum(self.cpu_microseconds_by_role.values())


def measure_run(model: Any, table: pa.Table, run: Path, **options: Any) -> Measurement:
    """Ingest the first quarter of `table` as a warm-up, and measure the remainder."""
    warmup_row_count = len(table) // 4
    measured_table = table.slice(warmup_row_count)
    with postprob.Recognizer(model, log=run, **options) as recognizer:
        recognizer.run(table.slice(0, warmup_row_count))
        initial_cpu_seconds = get_cpu_seconds_by_role()
        start_time = time.perf_counter()
        recognizer.run(measured_table)
        elapsed_seconds = time.perf_counter() - start_time
        cpu_seconds = get_cpu_seconds_by_role() - initial_cpu_seconds
    cpu_microseconds = {role: 1e6 * seconds / len(measured_table) for role, seconds in cpu_seconds.items()}
    return Measurement(len(measured_table) / elapsed_seconds, cpu_microseconds)


class InstrumentedEngine(LocalEngine):
    """Runs each stage in the caller's thread, and records its CPU time and the bytes that it would send on Ray."""

    def __init__(self) -> None:
        super().__init__(Deployment(shards=1, extractors=1))
        self.cpu_seconds_by_role: Counter[str] = Counter()
        self.sent_bytes_by_role: Counter[str] = Counter()

    def send(self, actor: Any, message: Message[Any, Any], upstream: Sequence[Any] = ()) -> Any:
        role = ROLE_BY_MESSAGE_TYPE[type(message)]
        start_time = time.thread_time()
        result = self.call(actor, message, upstream)
        self.cpu_seconds_by_role[role] += time.thread_time() - start_time
        self.sent_bytes_by_role[role] += len(pickle.dumps(result))
        if isinstance(message, ExtractColumns | BuildBlocks):
            self.sent_bytes_by_role["driver"] += len(pickle.dumps(pack_message(message)))
        return result

    def wait(self, reply: Any) -> Any:
        return reply


def benchmark_stages(directory: Path, scale: float) -> None:
    for preset, full_event_count in EVENT_COUNT_BY_PRESET.items():
        event_count = round(scale * full_event_count)
        table = generate_table(event_count)
        local = measure_run(preset, table, directory / f"{preset}-local", shards=1, extractors=1)
        on_ray = measure_run(preset, table, directory / f"{preset}-ray", engine="ray", shards=1, extractors=1)
        log = LogReader(directory / f"{preset}-local")
        engine = InstrumentedEngine()
        pipeline = ActorPipeline(load_logged_model(log), engine)
        for _ in decide_batches(pipeline, read_logged_events(log, 0)):
            pass

        print(f"\n{preset}, {len(pipeline.plan.characteristics)} characteristics")
        print(
            f"events per second: {local.events_per_second:,.0f} in process, {on_ray.events_per_second:,.0f} on Ray:"
            f" {on_ray.events_per_second / local.events_per_second:.2f}x"
        )
        print(
            f"CPU per event: {local.cpu_microseconds_by_role['driver']:.2f} us in process,"
            f" {on_ray.total_cpu_microseconds:.2f} us on Ray"
        )
        print("| stage | its own work, us | its process on Ray, us | bytes sent |")
        for role in ["driver", *ROLE_BY_MESSAGE_TYPE.values(), RAY_SYSTEM_ROLE]:
            stage_microseconds = 1e6 * engine.cpu_seconds_by_role[role] / event_count
            process_microseconds = on_ray.cpu_microseconds_by_role.get(role, 0)
            sent_bytes = engine.sent_bytes_by_role[role] / event_count
            print(f"| {role} | {stage_microseconds:.2f} | {process_microseconds:.2f} | {sent_bytes:,.0f} |")


def compute_expensive_codes(numbers: np.ndarray) -> list[int]:
    return [hashlib.pbkdf2_hmac("sha256", number.tobytes(), b"", 1000)[0] for number in numbers]


def benchmark_extractors(directory: Path, scale: float) -> None:
    postprob.characteristic("expensive")(compute_expensive_codes)
    model = {"preset": "bayes", "extend": True, "characteristic": [{"kind": "expensive", "columns": ["x0"]}]}
    table = generate_table(round(scale * 30_000))
    with_one = measure_run(model, table, directory / "one-extractor", engine="ray", extractors=1)
    with_two = measure_run(model, table, directory / "two-extractors", engine="ray", extractors=2)

    print(f"\na characteristic that costs {with_one.cpu_microseconds_by_role['extractor']:.0f} us per event")
    print(
        f"events per second: {with_one.events_per_second:,.0f} with one extractor,"
        f" {with_two.events_per_second:,.0f} with two: {with_two.events_per_second / with_one.events_per_second:.2f}x"
    )
    print(
        f"CPU per event: {with_one.total_cpu_microseconds:.0f} us with one,"
        f" {with_two.total_cpu_microseconds:.0f} us with two"
    )


def benchmark_counts(directory: Path, scale: float) -> None:
    """Count 25 joint characteristics, each of which has a distinct value at each of 2 million events."""
    row_indices = np.arange(round(scale * 2_000_000))
    item_names = [f"item{index}" for index in range(25)]
    columns = {"user": build_category_array(row_indices // 1000)}
    columns |= {name: build_category_array((row_indices + index) % 1000) for index, name in enumerate(item_names)}
    categories = [{"kind": "category", "column": name, "count": False} for name in columns]
    joints = [{"kind": "joint", "of": ["user", name], "partitions": 4} for name in item_names]
    model = {"characteristic": categories + joints, "combiner": {"kind": "product"}, "memory": "16GB"}
    with postprob.Recognizer(model, log=directory / "counts", engine="ray", shards=4, extractors=1) as recognizer:
        summary = recognizer.run(pa.table(columns | {"label": build_category_array(row_indices % 2)}))
        resident_sizes = [
            f"{role} {process.memory_info().rss / 1e9:.2f}"
            for process, role in get_role_by_process().items()
            if role != RAY_SYSTEM_ROLE
        ]

    code_counts = summary.memory["codes_by_shard"]
    total_code_count = sum(code_counts)
    evicted_count = summary.memory["codes_forgotten"]
    print(f"\n{total_code_count:,} counted values in {summary.seconds:.0f} s, {evicted_count} evicted")
    print("shares of the shards:", ", ".join(f"{count / total_code_count:.2%}" for count in code_counts))
    print("resident GB:", ", ".join(sorted(resident_sizes)))


BENCHMARKS = {"stages": benchmark_stages, "extractors": benchmark_extractors, "counts": benchmark_counts}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("benchmarks", nargs="*", metavar="|".join(BENCHMARKS))
    parser.add_argument("--scale", type=float, default=1, help="multiply every event count by this factor")
    arguments = parser.parse_args()
    selected_names = arguments.benchmarks or list(BENCHMARKS)
    for name in selected_names:
        if name not in BENCHMARKS:
            parser.error(f"there is no benchmark named {name}")
    # The open engine keeps one private cluster running for all the benchmarks.
    with closing(RayEngine(Deployment("ray"))), tempfile.TemporaryDirectory() as directory:
        for name in selected_names:
            BENCHMARKS[name](Path(directory), arguments.scale)


if __name__ == "__main__":
    main()
