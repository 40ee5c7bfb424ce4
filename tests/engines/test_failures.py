"""Kill actors, nodes and the driver during a run. POSTPROB_KILLS sets the number of seeded kills."""

import json
import os
import random
import subprocess
import time

import pyarrow.parquet as pq
import pytest

import postprob
from engines.nodes import TIMEOUT_SECONDS, is_running, wait_until
from engines.streams import POSTPROB_COMMAND, generate_mixed_table, read_exact_decisions

pytestmark = pytest.mark.xdist_group("ray")

KILL_TARGETS = ["shard", "extractor", "tracker", "decider", "driver", "node"]
KILL_COUNT = int(os.environ.get("POSTPROB_KILLS", len(KILL_TARGETS)))
ACTOR_NAMES = {"extractor_0", "tracker_0", "shard_0", "shard_1", "shard_2", "decider_0"}
ROWS_PER_SEGMENT = 200
MODEL_TOML = """
preset = "auto"
extend = true
delay = 50

[[characteristic]]
kind = "throttled"
columns = ["row"]
"""
PLUGIN_SOURCE = """
import time
from pathlib import Path

import postprob

ROW_LIMIT_FILE = Path(__file__).with_name("row_limit")


@postprob.characteristic("throttled")
def wait_for_row_limit(row_indices):
    print("a plug-in's output must not appear in the JSON result")
    while row_indices.max() >= ROW_LIMIT_FILE.stat().st_size:
        time.sleep(0.005)
    return row_indices % 3
"""


class ThrottledDriver:
    """A `postprob run` process that blocks at a row limit, so that it cannot finish before the last kill.

    The limit is the size of the file `row_limit`, which the plug-in polls.
    """

    def __init__(self, directory, cluster):
        self._directory = directory
        self._cluster = cluster
        self._row_limit = 0
        self.raise_row_limit(segment_count=0)
        self.start_process()

    def start_process(self):
        arguments = (
            f"run data.parquet --out run --model model.toml --resume --json --snapshot-every {ROWS_PER_SEGMENT}"
            f" --engine ray --address {self._cluster.address} --shards 3 --extractors 1 --batch-size 100"
        )
        command = [*POSTPROB_COMMAND, *arguments.split(), "--plugin", self._directory / "plugin.py"]
        self.process = subprocess.Popen(command, cwd=self._directory, stdout=subprocess.PIPE)

    def raise_row_limit(self, segment_count):
        self._row_limit += segment_count * ROWS_PER_SEGMENT
        with (self._directory / "row_limit").open("a") as file:
            file.truncate(self._row_limit)

    def wait_for_new_actors(self, old_actors):
        """Wait until all `old_actors` have exited and a complete new set is running, and return the new set."""
        wait_until(lambda: self._has_exited() or not any(is_running(actor.process) for actor in old_actors.values()))
        wait_until(lambda: self._has_exited() or self._cluster.find_actors().keys() == ACTOR_NAMES)
        assert not self._has_exited()
        return self._cluster.find_actors()

    def wait_for_commit(self):
        initial_segment_count = self._count_segments()
        self.raise_row_limit(segment_count=5)
        wait_until(lambda: self._count_segments() > initial_segment_count)

    def _count_segments(self):
        assert not self._has_exited()
        return len(list(self._directory.glob("run/commits/[0-9]*")))

    def _has_exited(self):
        return self.process.poll() is not None


def kill_target(target, driver, cluster, actors, rng):
    """Kill the driver, a worker node, or an actor whose role is `target`."""
    actor_names = sorted(actors)
    if target == "driver":
        driver.process.kill()
        driver.process.communicate()
        wait_until(lambda: not cluster.find_actors())
        driver.start_process()
    elif target == "node":
        cluster.replace_node(rng.choice([actors[name].node for name in actor_names if not actors[name].node.head]))
    else:
        rng.choice([actors[name].process for name in actor_names if name.startswith(target)]).kill()


def test_run_stays_bit_identical_through_kills(cluster, tmp_path):
    row_count = (KILL_COUNT + 1) * 7 * ROWS_PER_SEGMENT
    pq.write_table(generate_mixed_table(row_count), tmp_path / "data.parquet")
    (tmp_path / "model.toml").write_text(MODEL_TOML)
    (tmp_path / "plugin.py").write_text(PLUGIN_SOURCE)
    wait_until(lambda: not cluster.find_actors())
    rng = random.Random(KILL_COUNT)
    actors = {}
    driver = ThrottledDriver(tmp_path, cluster)
    try:
        for kill_index in range(KILL_COUNT):
            actors = driver.wait_for_new_actors(actors)
            if kill_index == 0:
                assert len({actors[f"shard_{index}"].node.node_id for index in range(3)}) == 3
            # Every fifth kill, unless it is the last, occurs during start-up and may not count as a recovery.
            if kill_index % 5 != 4 or kill_index == KILL_COUNT - 1:
                driver.wait_for_commit()
            time.sleep(rng.uniform(0, 0.05))
            kill_target(KILL_TARGETS[kill_index % len(KILL_TARGETS)], driver, cluster, actors, rng)
            driver.raise_row_limit(segment_count=2)
        driver.raise_row_limit(segment_count=row_count // ROWS_PER_SEGMENT)
        stdout, _ = driver.process.communicate(timeout=TIMEOUT_SECONDS)
    finally:
        driver.process.kill()
    summary = json.loads(stdout)
    assert summary["events"] == row_count
    assert summary["recoveries"] > 0

    postprob.load_plugin(tmp_path / "plugin.py")
    postprob.run(tmp_path / "data.parquet", tmp_path / "model.toml", out=tmp_path / "reference")
    assert read_exact_decisions(tmp_path / "run") == read_exact_decisions(tmp_path / "reference")
    assert postprob.verify(tmp_path / "run").ok
