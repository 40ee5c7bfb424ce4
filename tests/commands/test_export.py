"""`export` joins each decision with its latest label."""

import tracemalloc

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

import postprob
from postprob.log.reader import LogReader
from postprob.runtime.outcomes import LateLabelIndex


def test_shuffled_late_labels_are_joined_in_two_bytes_for_each_input(tmp_path):
    row_count, run = 1 << 19, tmp_path / "run"
    ids = np.arange(row_count)
    labels = pa.array(["a", "b", "c"]).take(ids % 3)
    postprob.run(pa.table({"id": ids, "x": ids % 5}), "bayes", out=run, id="id")
    postprob.label(run, pa.table({"id": ids, "label": labels}).take(np.random.default_rng(0).permutation(row_count)))
    postprob.export(run, tmp_path / "decisions.parquet")
    assert pq.read_table(tmp_path / "decisions.parquet")["label"].combine_chunks().equals(labels)

    tracemalloc.start()
    try:
        index = LateLabelIndex(LogReader(run))
        retained_bytes, _ = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert index.find_label(4, None) == "b"
    assert retained_bytes < 3 * row_count
