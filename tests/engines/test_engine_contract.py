"""The behaviour that every engine must have. Each test runs on the local engine and on Ray."""

import logging
from contextlib import closing

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pytest import approx  # noqa: PT013

import postprob
from engines.streams import generate_mixed_table, read_exact_decisions
from postprob.engines import Deployment
from postprob.engines.pipeline import ActorPipeline
from postprob.model.arithmetic import Arithmetic1

pytestmark = pytest.mark.xdist_group("ray")

TABLE = generate_mixed_table(3000)
RUN_OPTIONS = {"delay": 20, "ignore": "row"}


@pytest.fixture(scope="module")
def expected_decisions(tmp_path_factory):
    run = tmp_path_factory.mktemp("reference") / "run"
    postprob.run(TABLE, out=run, shards=1, **RUN_OPTIONS)
    decisions = read_exact_decisions(run)
    assert [t for t, _, _ in decisions] == list(range(len(TABLE)))
    return decisions


def test_recognizer_learns_late_labels_and_weights_by_variety(engine_options, tmp_path):
    rows = [("red", "s", "A"), ("red", "m", "A"), ("red", "l", "B"), ("blue", "l", "B")]
    with postprob.Recognizer("richards", log=tmp_path / "run", **engine_options | {"shards": 2}) as recognizer:
        for index, (colour, size, _) in enumerate(rows):
            recognizer.decide({"colour": colour, "size": size}, id=str(index))
        for index, (_, _, label) in enumerate(rows):
            recognizer.label(str(index), label)
        decision = recognizer.predict({"colour": "red", "size": "l"})
    assert decision.posterior["A"] == approx((2 * 2 / 3 + 3 * 0) / (2 + 3))
    assert decision.action == "B"


@pytest.mark.parametrize(
    ("run_engine", "run_shard_count", "replay_engine", "replay_shard_count"),
    [("ray", 1, "local", 2), ("ray", 7, "local", 1), ("local", 7, "ray", 2)],
)
def test_run_replays_bit_for_bit_on_the_other_engine(
    run_engine, run_shard_count, replay_engine, replay_shard_count, ray_options, expected_decisions, tmp_path
):
    """Each engine runs with 1, 2 and 7 shards. Every actor on Ray costs a second of start-up."""
    options_by_engine = {"ray": ray_options, "local": {}}
    run_options = options_by_engine[run_engine] | RUN_OPTIONS | {"shards": run_shard_count}
    postprob.run(TABLE, out=tmp_path / "run", batch_size=701, **run_options)
    assert read_exact_decisions(tmp_path / "run") == expected_decisions
    replay = postprob.replay(tmp_path / "run", **options_by_engine[replay_engine] | {"shards": replay_shard_count})
    assert (replay.ok, replay.events) == (True, len(TABLE))


def test_snapshots_are_portable_across_engines_and_shard_counts(engine_options, expected_decisions, tmp_path, caplog):
    """The latest snapshot is damaged during the second ingest, which must fall back to an earlier snapshot."""
    run = tmp_path / "run"
    data_directory = tmp_path / "data"
    data_directory.mkdir()

    def add_file_and_resume(part_number, start_row, **options):
        pq.write_table(TABLE.slice(start_row, 1000), data_directory / f"part-{part_number}.parquet")
        summary = postprob.run(data_directory, out=run, resume=True, snapshot_every=400, **RUN_OPTIONS | options)
        assert (summary.added["inputs"], summary.events) == (1000, start_row + 1000)

    add_file_and_resume(2, 0, shards=3)
    latest_manifest = max((run / "snapshots").glob("*.json")).read_text()
    damaged_path = next(path for path in (run / "snapshots").glob("shard*") if path.name in latest_manifest)
    original_bytes = damaged_path.read_bytes()
    damaged_path.write_bytes(original_bytes[:-1])
    with caplog.at_level(logging.WARNING, "postprob"):
        add_file_and_resume(9, 1000, **engine_options | {"shards": 2})
        damaged_path.write_bytes(original_bytes)
        add_file_and_resume(10, 2000, shards=5)
    [warning] = caplog.messages
    assert f"{damaged_path.name} is damaged" in warning
    assert read_exact_decisions(run) == expected_decisions
    assert postprob.verify(run).ok


def test_partitioned_characteristic_is_spread_evenly_over_the_shards(engine_options):
    keys = [f"key {index}" for index in range(20_000)]
    table = pa.table({"key": keys * 2, "label": ["A", "B"] * 20_000})
    model = {
        "columns": {"key": "category"},
        "characteristic": [{"kind": "category", "column": "key", "partitions": 12}],
        "combiner": {"kind": "homogeneity"},
    }
    summary = postprob.run(table, model, **engine_options | {"shards": 3})
    assert sum(summary.memory["codes_by_shard"]) == 20_000
    assert summary.memory["codes_by_shard"] == approx([20_000 / 3] * 3, rel=0.05)
    assert summary.decisions["decision"][20_000:].to_pylist() == ["A", "B"] * 10_000


def test_plugin_error_names_the_characteristic_and_is_not_retried(engine_options, tmp_path):
    failure_log = tmp_path / "failures"

    @postprob.characteristic("fails-at-500")
    def fail_at_row_500(row_indices):
        if 500 in row_indices:
            with failure_log.open("a") as file:
                file.write("x")
            raise ZeroDivisionError("injected error")
        return np.zeros(len(row_indices))

    model = {"characteristic": [{"name": "faulty", "kind": "fails-at-500", "columns": ["row"]}], "preset": "bayes"}
    with pytest.raises(postprob.ModelError, match='characteristic "faulty" failed: ZeroDivisionError: injected error'):
        postprob.run(TABLE, model, out=tmp_path / "run", batch_size=100, **engine_options)
    assert failure_log.read_text() == "x"


def test_hosts_create_their_actors_with_the_arithmetic_of_the_pipeline(engine_options, tmp_path):
    class RecordingArithmetic(Arithmetic1):
        def create_actors(self, plan, addresses, shard_count):
            for role, replica_index in addresses:
                (tmp_path / f"{role}_{replica_index}").touch()
            return super().create_actors(plan, addresses, shard_count)

    arithmetic = RecordingArithmetic()
    with closing(Deployment(**engine_options | {"shards": 2, "extractors": 1}).start_engine()) as engine:
        ActorPipeline(arithmetic.parse_model({"preset": "bayes"}), engine, arithmetic=arithmetic)
    assert {path.name for path in tmp_path.iterdir()} == {"extractor_0", "tracker_0", "shard_0", "shard_1", "decider_0"}
