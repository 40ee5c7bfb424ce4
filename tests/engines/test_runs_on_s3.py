"""Inputs, the log and snapshots on S3, under each engine."""

import pyarrow.parquet as pq
import pytest
from pyarrow import fs

import postprob
from engines.streams import generate_mixed_table, read_exact_decisions
from log.conftest import build_s3_uri, s3_endpoint  # noqa: F401

pytestmark = pytest.mark.xdist_group("ray")


def test_run_reads_resumes_and_saves_snapshots_on_s3(build_s3_uri, engine_options, tmp_path):  # noqa: F811
    table = generate_mixed_table(1200)
    prefix = engine_options["engine"]
    data_uri = build_s3_uri(f"{prefix}/data/*.parquet")
    run_uri = build_s3_uri(f"{prefix}/run")
    for part_index, options in enumerate([{"shards": 3}, engine_options | {"shards": 2}, {}]):
        filesystem, path = fs.FileSystem.from_uri(build_s3_uri(f"{prefix}/data/{part_index}.parquet"))
        pq.write_table(table.slice(400 * part_index, 400), path, filesystem=filesystem)
        summary = postprob.run(data_uri, "bayes", out=run_uri, resume=True, snapshot_every=200, **options)
    postprob.run(table, "bayes", out=tmp_path / "reference")
    assert read_exact_decisions(run_uri) == read_exact_decisions(tmp_path / "reference")
    assert summary.run == f"s3://bucket/{prefix}/run"
    assert postprob.verify(run_uri).snapshots == 6
    replay = postprob.replay(run_uri, start=800)
    assert (replay.ok, replay.first, replay.events) == (True, 800, 400)
