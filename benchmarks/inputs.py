"""Random columns of each kind, weakly correlated with the labels. Nothing in postprob is tuned on these inputs."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from common import WORK_DIRECTORY

INPUT_DIRECTORY = WORK_DIRECTORY / "inputs"
CELLS_PER_BATCH = 2_000_000
# The approximate size of one value of each extra column, in scalar cells.
CELL_COUNT_BY_EXTRA_COLUMN = {"when": 1, "text": 12, "image": 64, "wave": 100, "id": 1}


def format_codes(codes: np.ndarray, prefix: str) -> pa.Array:
    """Convert non-negative `codes` to strings that consist of `prefix` and the code's integer part."""
    dictionary = [f"{prefix}{code}" for code in range(int(codes.max(initial=0)) + 1)]
    return pa.DictionaryArray.from_arrays(codes.astype(np.int32), dictionary).dictionary_decode()


def generate_scalar_columns(rng: np.random.Generator, labels: np.ndarray, column_count: int) -> dict[str, pa.Array]:
    """Generate the columns x0, x1, ..., with numbers at even indices and categories at odd indices."""
    columns = {}
    for i in range(column_count):
        signal = rng.normal(size=len(labels)) + np.sin(labels * (i + 1.0))
        columns[f"x{i}"] = format_codes(np.clip(signal * 4 + 16, 0, 31), "v") if i % 2 else pa.array(signal)
    return columns


def generate_extra_column(rng: np.random.Generator, labels: np.ndarray, name: str) -> pa.Array:
    """Generate timestamps, texts of 12 words, 8 x 8 images, waveforms of about 500 samples, or ids."""
    row_count = len(labels)
    match name:
        case "when":
            return pa.array(rng.integers(0, 10**14, row_count)).cast(pa.timestamp("us"))
        case "text":
            words = format_codes(((rng.zipf(1.3, (row_count, 12)) + labels[:, None]) % 5000).ravel(), "w")
            return pc.binary_join(pa.ListArray.from_arrays(np.arange(0, 12 * row_count + 1, 12), words), " ")
        case "image":
            pixels = rng.poisson(2 + labels[:, None] % 5, (row_count, 64))
            return pa.FixedSizeListArray.from_arrays(pixels.ravel(), 64)
        case "wave":
            lengths = rng.integers(400, 600, row_count)
            samples = np.sin(np.arange(lengths.sum()) * np.repeat(0.1 + labels % 7 / 5, lengths)) * 100
            return pa.ListArray.from_arrays(np.append(0, np.cumsum(lengths)), samples.astype(np.int16))
        case "id":
            return pa.array(rng.integers(2**62, size=row_count)).cast(pa.string())
    raise ValueError(f"unknown extra column {name!r}")


def generate_batches(
    event_count: int, column_count: int, pattern_count: int, extra_column: str | None = None
) -> Iterator[pa.Table]:
    """Yield `event_count` rows in batches. `extra_column` is a key of `CELL_COUNT_BY_EXTRA_COLUMN`, or None."""
    rng = np.random.default_rng([event_count, column_count, pattern_count])
    batch_size = CELLS_PER_BATCH // (column_count + CELL_COUNT_BY_EXTRA_COLUMN.get(extra_column, 0))
    for start in range(0, event_count, batch_size):
        labels = rng.integers(pattern_count, size=min(batch_size, event_count - start))
        extra_columns = {extra_column: generate_extra_column(rng, labels, extra_column)} if extra_column else {}
        scalar_columns = generate_scalar_columns(rng, labels, column_count)
        yield pa.table(scalar_columns | extra_columns | {"label": format_codes(labels, "p")})


def ensure_parquet_file(
    event_count: int, column_count: int, pattern_count: int, extra_column: str | None = None
) -> Path:
    """Return the path of a Parquet file with the output of `generate_batches`, writing the file if it is missing."""
    suffix = f"-{extra_column}" if extra_column else ""
    path = INPUT_DIRECTORY / f"{event_count}-{column_count}-{pattern_count}{suffix}.parquet"
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        temporary_path = path.with_suffix(".part")
        batches = generate_batches(event_count, column_count, pattern_count, extra_column)
        first_batch = next(batches)
        with pq.ParquetWriter(temporary_path, first_batch.schema) as writer:
            writer.write_table(first_batch)
            for batch in batches:
                writer.write_table(batch)
        temporary_path.rename(path)
    return path
