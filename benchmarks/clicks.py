"""Generate the click stream of the speed benchmarks: 20 skewed text columns, with labels from a logistic model.

    python benchmarks/clicks.py [EVENTS] [--format parquet csv vw]

Each column has Zipf-distributed values, with a cardinality from 4 in the first column to 100,000 in the last. Each
value has a random weight, and P(click) = 1 / (1 + exp(-(bias + the sum of the weights of the event's values))).
"""

import subprocess
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path
from string import ascii_lowercase

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet as pq

from common import WORK_DIRECTORY, create_argument_parser

DEFAULT_EVENT_COUNT = 10_000_000
BATCH_SIZE = 1024 * 1024  # PyArrow's default row group size, so that the file equals the output of `write_table`.
CARDINALITY_BY_COLUMN = dict(zip(ascii_lowercase[:20], np.geomspace(4, 100_000, 20).round().astype(int), strict=True))
SCHEMA = pa.schema([(name, pa.string()) for name in [*CARDINALITY_BY_COLUMN, "label"]])
WEIGHT_STANDARD_DEVIATION = 0.4
BIAS = -1.0


class ZipfColumn:
    """A column of values such as `c17`. The k-th value has a frequency proportional to 1 / k."""

    def __init__(self, rng: np.random.Generator, name: str, cardinality: int) -> None:
        self.values = pa.array([f"{name}{number}" for number in rng.permutation(cardinality)])
        self.frequencies = 1 / np.arange(1, cardinality + 1)
        self.frequencies /= self.frequencies.sum()
        self.weights = rng.normal(0, WEIGHT_STANDARD_DEVIATION, cardinality)
        self.weights -= np.average(self.weights, weights=self.frequencies)


def generate_batches(event_count: int) -> Iterator[pa.Table]:
    rng = np.random.default_rng(1)
    columns = [ZipfColumn(rng, name, cardinality) for name, cardinality in CARDINALITY_BY_COLUMN.items()]
    for start in range(0, event_count, BATCH_SIZE):
        row_count = min(BATCH_SIZE, event_count - start)
        logits = np.full(row_count, BIAS)
        input_arrays = []
        for column in columns:
            value_indices = rng.choice(len(column.values), row_count, p=column.frequencies)
            logits += column.weights[value_indices]
            input_arrays.append(column.values.take(value_indices))
        is_click = rng.random(row_count) < 1 / (1 + np.exp(-logits))
        yield pa.table([*input_arrays, pc.if_else(is_click, "click", "skip")], schema=SCHEMA)


def write_parquet(tables: Iterable[pa.Table], path: Path) -> None:
    with pq.ParquetWriter(path, SCHEMA) as writer:
        for table in tables:
            writer.write_table(table)


def write_csv(tables: Iterable[pa.Table], path: Path) -> None:
    options = pyarrow.csv.WriteOptions(quoting_style="none", quoting_header="none")
    with pyarrow.csv.CSVWriter(path, SCHEMA, write_options=options) as writer:
        for table in tables:
            writer.write_table(table)


def write_vowpal_wabbit(tables: Iterable[pa.Table], path: Path) -> None:
    """Write lines such as `-1 | a3 b0 c17`. Each value starts with its column's name, so one namespace suffices."""
    options = pyarrow.csv.WriteOptions(include_header=False, delimiter=" ", quoting_style="none")
    with path.open("wb") as file:
        for table in tables:
            signs = pc.if_else(pc.equal(table["label"], "click"), "1", "-1")
            features = table.drop_columns("label").add_column(0, "separator", pa.repeat("|", len(table)))
            pyarrow.csv.write_csv(features.add_column(0, "sign", signs), file, options)


WRITER_BY_FORMAT = {"parquet": write_parquet, "csv": write_csv, "vw": write_vowpal_wabbit}


def get_stream_path(event_count: int, file_format: str) -> Path:
    return WORK_DIRECTORY / f"clicks-{event_count}.{file_format}"


def ensure_stream_file(event_count: int, file_format: str) -> Path:
    """Return the path of the stream's file, generating the file if it is missing.

    Generation runs in a subprocess, because the peak memory of each later child process starts from its parent's.
    """
    path = get_stream_path(event_count, file_format)
    if not path.exists():
        command = [sys.executable, __file__, str(event_count), "--format", file_format]
        subprocess.run(command, stdout=sys.stderr, check=True)
    return path


def main() -> None:
    parser = create_argument_parser(__doc__)
    parser.add_argument("events", nargs="?", type=int, default=DEFAULT_EVENT_COUNT, help="default: %(default)s")
    parser.add_argument(
        "--format", nargs="+", choices=WRITER_BY_FORMAT, default=list(WRITER_BY_FORMAT), help="default: all"
    )
    arguments = parser.parse_args()
    WORK_DIRECTORY.mkdir(exist_ok=True)
    for file_format in arguments.format:
        path = get_stream_path(arguments.events, file_format)
        temporary_path = path.with_name(f"{path.name}.part")
        WRITER_BY_FORMAT[file_format](generate_batches(arguments.events), temporary_path)
        temporary_path.replace(path)
        print(f"{path}: {path.stat().st_size / 1e6:,.0f} MB")


if __name__ == "__main__":
    main()
