"""Generated input for the engine tests, and a reader of the decisions that a run logged."""

import sys

import numpy as np
import pyarrow as pa

from postprob.log.reader import LogReader

POSTPROB_COMMAND = [sys.executable, "-m", "postprob"]


def generate_mixed_table(row_count):
    """Generate numbers, categories of low and high cardinality, nulls, and a pattern that first occurs halfway."""
    rng = np.random.default_rng(0)
    x, y = rng.normal(size=(2, row_count))
    labels = np.where(x + y * y > 1, "high", "low")
    labels[(np.arange(row_count) > row_count // 2) & (x < -1)] = "rare"
    colours = np.array(["red", "green", "blue"])
    return pa.table(
        {
            "row": np.arange(row_count),
            "x": pa.array(x, mask=rng.random(row_count) < 0.05),
            "y": y,
            "colour": pa.array(colours[(y > 0) + (x > 0).astype(int)], mask=rng.random(row_count) < 0.05),
            "shop": [f"shop {number}" for number in rng.integers(0, row_count // 3, row_count)],
            "label": pa.array(labels, mask=rng.random(row_count) < 0.05),
        }
    )


def read_exact_decisions(run):
    """Return each input's `t`, action, and nonzero posterior values in hexadecimal, without using an engine."""
    decisions = []
    for segment in LogReader(run).read_segments():
        for row in pa.table(segment.read_columns("event", "t", "decision", "posterior")).to_pylist():
            if row["event"] == "input":
                posterior_bits = {index: value.hex() for index, value in enumerate(row["posterior"]) if value}
                decisions.append((row["t"], row["decision"], posterior_bits))
    return decisions
