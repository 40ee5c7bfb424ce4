"""Evaluate classifiers of MOA and River on Parquet streams, predicting before learning, and cache the results.

    python benchmarks/peers.py STREAM.parquet...
    python benchmarks/peers.py electricity.parquet --peer river_arf --delay 1000

Requires `river`, Java, and MOA's jar from the `capymoa` wheel (`pip install --no-deps capymoa`).
"""

import csv
import hashlib
import importlib.metadata
import json
import math
import resource
import subprocess
import sys
import tempfile
import time
from collections import deque
from dataclasses import asdict, dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from common import WORK_DIRECTORY, create_argument_parser, format_percent

CACHE_DIRECTORY = WORK_DIRECTORY / "peers"
MIN_PROBABILITY = 1e-15
MOA_PEERS = {
    "moa_naive_bayes": "bayes.NaiveBayes",
    "moa_hoeffding_tree": "trees.HoeffdingTree",
    "moa_arf": "meta.AdaptiveRandomForest -s 100",
    "moa_srp": "meta.StreamingRandomPatches -s 100",
}
RIVER_PEERS = {"river_arf": {"n_models": 100, "seed": 1}}
SETTINGS_BY_PEER = MOA_PEERS | RIVER_PEERS
FOREST_PEERS = ("moa_arf", "moa_srp", "river_arf")


@dataclass(frozen=True)
class PeerResult:
    """The field names are the keys of the cached JSON files."""

    events: int  # The number of processed events, which is less than the stream's length after a timeout.
    accuracy: float  # A fraction of the labelled events.
    cpu_seconds: float
    log_loss: float | None = None


@dataclass(frozen=True)
class PeerTrial:
    """One peer on one stream. The label of input t is learned immediately after the decision on input t + `delay`."""

    stream_path: Path
    peer: str
    delay: int = 0
    ignored_columns: tuple[str, ...] = ()

    def compute_cache_path(self, suffix: str) -> Path:
        """Return the path of a cache file: `.json` for the result, or `.parquet` for River's per-event outcomes."""
        version = importlib.metadata.version("capymoa" if self.peer in MOA_PEERS else "river")
        settings = json.dumps([version, SETTINGS_BY_PEER[self.peer], self.delay, sorted(self.ignored_columns)])
        cache_key = hashlib.sha256(self.stream_path.read_bytes() + settings.encode()).hexdigest()
        return CACHE_DIRECTORY / f"{self.peer}-{cache_key[:20]}{suffix}"

    def read_cached_result(self) -> PeerResult | None:
        path = self.compute_cache_path(".json")
        return PeerResult(**json.loads(path.read_text())) if path.exists() else None

    def run_peer(self, timeout_seconds: float = math.inf) -> PeerResult:
        """Run and time the peer, and replace its cached result. `timeout_seconds` applies only to River."""
        CACHE_DIRECTORY.mkdir(parents=True, exist_ok=True)
        table = pq.read_table(self.stream_path).drop_columns(list(self.ignored_columns))
        if self.peer in RIVER_PEERS:
            result, outcomes = run_river(table, RIVER_PEERS[self.peer], self.delay, timeout_seconds)
            pq.write_table(outcomes, self.compute_cache_path(".parquet"))
        elif self.delay or table["label"].null_count:
            raise ValueError(f"{self.peer} supports no delayed or missing labels: use river_arf on {self.stream_path}")
        else:
            result = run_moa(table, MOA_PEERS[self.peer])
        temporary_path = self.compute_cache_path(".part")
        temporary_path.write_text(json.dumps(asdict(result)))
        temporary_path.replace(self.compute_cache_path(".json"))
        return result


def compute_log_loss(label_probabilities: np.ndarray) -> float:
    """Return the mean of -ln p, where p is the probability that was assigned to an event's label."""
    return float(-np.log(np.maximum(label_probabilities, MIN_PROBABILITY)).mean())


def is_categorical(column: pa.ChunkedArray) -> bool:
    data_type = column.type
    return not (pa.types.is_integer(data_type) or pa.types.is_floating(data_type) or pa.types.is_timestamp(data_type))


def convert_to_python_values(column: pa.ChunkedArray) -> list:
    """Convert `column` to Python strings and numbers. Timestamps become integers."""
    if pa.types.is_timestamp(column.type):
        column = column.cast(pa.int64())
    return column.to_pylist()


def run_river(table: pa.Table, settings: dict, delay: int, timeout_seconds: float) -> tuple[PeerResult, pa.Table]:
    """Evaluate River's adaptive random forest. Return its result and the outcome of each labelled event."""
    from river.forest import ARFClassifier  # The import takes a second, which MOA's runs do not need.

    inputs = table.drop_columns("label")
    column_names = inputs.column_names
    categorical_names = [name for name in column_names if is_categorical(inputs[name])]
    forest = ARFClassifier(**settings, nominal_attributes=categorical_names)
    rows = zip(*map(convert_to_python_values, inputs.columns), strict=True)
    labels = table["label"].to_pylist()
    pending_events = deque()
    outcomes = []

    deadline = time.monotonic() + timeout_seconds
    start_time = time.process_time()
    for t, (row, label) in enumerate(zip(rows, labels, strict=True)):
        features = {name: value for name, value in zip(column_names, row, strict=True) if value is not None}
        posterior = forest.predict_proba_one(features)
        if label is not None:
            prediction = max(posterior, key=posterior.get, default=None)
            outcomes.append((t, prediction == label, posterior.get(label, 0.0)))
        pending_events.append((features, label))
        if len(pending_events) > delay:
            delayed_features, delayed_label = pending_events.popleft()
            if delayed_label is not None:
                forest.learn_one(delayed_features, delayed_label)
        if time.monotonic() > deadline:
            break
    cpu_seconds = time.process_time() - start_time

    input_indices, is_correct, label_probabilities = map(np.array, zip(*outcomes, strict=True))
    result = PeerResult(t + 1, float(is_correct.mean()), cpu_seconds, compute_log_loss(label_probabilities))
    return result, pa.table({"t": input_indices, "correct": is_correct, "probability": label_probabilities})


def write_arff(table: pa.Table, path: Path) -> None:
    """Write `table` with the label last. Categories are numbered by first occurrence, so no value needs quoting."""
    lines = ["@relation stream"]
    text_columns = []
    for j, column in enumerate([*table.drop_columns("label").columns, table["label"]]):
        attribute_type = "numeric"
        if is_categorical(column):
            categories = column.drop_null().unique()
            attribute_type = "{" + ",".join(map(str, range(len(categories)))) + "}"
            column = pc.index_in(column, categories)
        lines.append(f"@attribute x{j} {attribute_type}")
        text_columns.append(["?" if value is None else str(value) for value in convert_to_python_values(column)])
    lines.append("@data")
    lines += [",".join(row) for row in zip(*text_columns, strict=True)]
    path.write_text("\n".join(lines) + "\n")


def get_children_cpu_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def run_moa(table: pa.Table, learner: str) -> PeerResult:
    """Evaluate a MOA learner. The CPU time is that of the entire Java process."""
    jar_path = importlib.metadata.distribution("capymoa").locate_file("capymoa/jar/moa.jar")
    task = f"EvaluateInterleavedTestThenTrain -l ({learner}) -s (ArffFileStream -f stream.arff) -d scores.csv"
    command = ["java", "-cp", str(jar_path), "moa.DoTask", f"{task} -f {len(table)}"]
    with tempfile.TemporaryDirectory(dir=CACHE_DIRECTORY) as directory:
        write_arff(table, Path(directory, "stream.arff"))
        start_time = get_children_cpu_seconds()
        process = subprocess.run(command, cwd=directory, capture_output=True, text=True)
        cpu_seconds = get_children_cpu_seconds() - start_time
        scores_path = Path(directory, "scores.csv")
        score_rows = list(csv.DictReader(scores_path.read_text().splitlines())) if scores_path.exists() else []
    if not score_rows or float(score_rows[-1]["classified instances"]) != len(table):
        raise RuntimeError(f"MOA did not finish {learner}:\n{process.stdout}{process.stderr}")
    return PeerResult(len(table), float(score_rows[-1]["classifications correct (percent)"]) / 100, cpu_seconds)


def main() -> None:
    parser = create_argument_parser(__doc__)
    parser.add_argument("streams", nargs="+", type=Path, help="Parquet files with a column `label`")
    parser.add_argument(
        "--peer", nargs="+", choices=SETTINGS_BY_PEER, default=list(SETTINGS_BY_PEER), help="default: all"
    )
    parser.add_argument("--delay", type=int, default=0, help="the label delay for River, in events")
    parser.add_argument("--ignore", nargs="+", default=[], metavar="COLUMN", help="columns to exclude from the inputs")
    parser.add_argument("--limit", type=float, default=math.inf, help="River's timeout in seconds")
    cache_mode = parser.add_mutually_exclusive_group()
    cache_mode.add_argument("--again", action="store_true", help="ignore the cache, and run the peers again")
    cache_mode.add_argument("--cached", action="store_true", help="print only cached results")
    arguments = parser.parse_args()

    writer = csv.writer(sys.stdout, lineterminator="\n")
    writer.writerow(["stream", "events", "learner", "accuracy", "cpu_seconds", "log_loss"])
    for stream_path in arguments.streams:
        for peer in arguments.peer:
            trial = PeerTrial(stream_path, peer, arguments.delay, tuple(arguments.ignore))
            result = None if arguments.again else trial.read_cached_result()
            if result is None:
                if arguments.cached:
                    continue
                result = trial.run_peer(arguments.limit)
            accuracy = format_percent(result.accuracy)
            log_loss = "" if result.log_loss is None else f"{result.log_loss:.4f}"
            writer.writerow([stream_path.stem, result.events, peer, accuracy, f"{result.cpu_seconds:.2f}", log_loss])
            sys.stdout.flush()


if __name__ == "__main__":
    main()
