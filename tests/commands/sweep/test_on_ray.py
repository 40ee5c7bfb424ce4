"""A sweep on two Ray nodes, with a killed worker and a killed driver. Set POSTPROB_TRIALS=200 for a large sweep."""

import os

import psutil
import pytest

import postprob
from commands.sweep.helpers import (
    build_faulty_model,
    list_hanging_worker_pids,
    read_result_mtimes,
    start_sweep_process,
    write_fault_plugin,
    write_fruit_csv,
    write_sweep_plan,
)
from engines.nodes import Nodes, is_running, wait_until

pytestmark = pytest.mark.xdist_group("ray")

TRIAL_COUNT = int(os.environ.get("POSTPROB_TRIALS", 8))


def test_ray_results_equal_local_results_after_worker_and_driver_are_killed(tmp_path):
    data = {
        "long": write_fruit_csv(tmp_path / "long.csv", 400),
        "short": write_fruit_csv(tmp_path / "short.csv", 200, seed=1),
    }
    models = {"auto": "auto", "bayes": "bayes"}
    models |= {fault: build_faulty_model(tmp_path, fault) for fault in ("crash_once", "hang")}
    seeds = list(range(TRIAL_COUNT // (len(data) * len(models))))
    plan_path = write_sweep_plan(tmp_path, {"data": data, "models": models, "seeds": seeds})
    plugin_path = write_fault_plugin(tmp_path)
    local_result = postprob.sweep(plan_path, tmp_path / "local", workers=1, plugins=[plugin_path])
    assert (local_result.ok, local_result.trials) == (True, TRIAL_COUNT)

    output_directory = tmp_path / "ray"
    (tmp_path / "crash_once").touch()
    (tmp_path / "hang").touch()
    with Nodes.start_cluster(2) as cluster:
        arguments = [plan_path, "--out", output_directory, "--plugin", plugin_path]
        arguments += ["--engine", "ray", "--address", cluster.address]
        with start_sweep_process(*arguments) as driver:
            try:
                wait_until(lambda: driver.poll() is not None or len(list_hanging_worker_pids(tmp_path)) == 2)
                workers = [psutil.Process(pid) for pid in list_hanging_worker_pids(tmp_path)]
                assert len({worker.ppid() for worker in workers}) == 2, "expected one hanging worker on each node"
            finally:
                driver.kill()
        wait_until(lambda: not any(map(is_running, workers)))
        (tmp_path / "hang").unlink()
        mtimes_before_resume = read_result_mtimes(output_directory)
        assert start_sweep_process(*arguments).wait() == 0

    assert not (tmp_path / "crash_once").exists()
    assert TRIAL_COUNT // 4 <= len(mtimes_before_resume) < TRIAL_COUNT
    assert read_result_mtimes(output_directory).items() > mtimes_before_resume.items()
    assert (output_directory / "results.parquet").read_bytes() == (tmp_path / "local/results.parquet").read_bytes()
