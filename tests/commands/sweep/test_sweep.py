"""The `sweep` command on local processes, end to end."""

import hashlib
import json
import shutil
from dataclasses import dataclass
from pathlib import Path

import psutil
import pytest
from pyarrow import csv, parquet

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
from engines.nodes import is_running, wait_until
from postprob.interfaces.cli import invoke


@dataclass(frozen=True)
class FinishedSweep:
    data_directory: Path
    output_directory: Path
    plan: dict
    result: postprob.Sweep

    @property
    def rows(self):
        return self.result.table.to_pylist()


@pytest.fixture(scope="module")
def finished_sweep(tmp_path_factory):
    """Two data sets, two models and two seeds. One data set has a name that needs escaping in HTML."""
    directory = tmp_path_factory.mktemp("sweep")
    data = {"a": write_fruit_csv(directory / "a.csv", 200), "<b>": write_fruit_csv(directory / "b.csv", 300, seed=1)}
    plan = {"data": data, "models": {"auto": "auto", "bayes": "bayes"}, "seeds": [0, 1]}
    return FinishedSweep(directory, directory / "out", plan, postprob.sweep(plan, directory / "out", workers=1))


def test_each_trial_equals_a_standalone_run_and_replays(finished_sweep):
    assert parquet.read_table(finished_sweep.output_directory / "results.parquet") == finished_sweep.result.table
    assert len(finished_sweep.rows) == 8
    for row in finished_sweep.rows:
        summary = postprob.run(finished_sweep.plan["data"][row["data"]], row["model"], seed=row["seed"])
        assert (row["events"], row["accuracy"], row["log_loss"]) == (summary.events, summary.accuracy, summary.log_loss)
        assert postprob.replay(finished_sweep.output_directory / row["run"]).ok


def test_seed_changes_decisions_but_not_row_order(finished_sweep, tmp_path):
    rows = finished_sweep.rows[:2]
    assert rows[0]["decisions"] != rows[1]["decisions"]
    expected_sizes = csv.read_csv(finished_sweep.data_directory / "a.csv")["size"]
    for row in rows:
        postprob.export(finished_sweep.output_directory / row["run"], tmp_path / "run.parquet")
        assert parquet.read_table(tmp_path / "run.parquet")["size"] == expected_sizes


def test_manifest_records_file_hashes_models_seeds_and_versions(finished_sweep):
    manifest = json.loads((finished_sweep.output_directory / "manifest.json").read_text())
    trial = manifest["trials"][1]
    run_directory = finished_sweep.output_directory / "trials" / trial["key"]
    header = json.loads((run_directory / "header.json").read_text())
    expected_hash = hashlib.sha256((finished_sweep.data_directory / "a.csv").read_bytes()).hexdigest()
    assert manifest["data"]["a"]["files"][0]["sha256"] == expected_hash
    assert manifest["models"][trial["model"]] | {"seed": trial["seed"]} == header["model"]
    assert trial["versions"] == {key: header[key] for key in ("postprob", "format", "arithmetic")}
    assert postprob.verify(run_directory).head == trial["result"]["head"]


def test_report_lists_models_and_escapes_names(finished_sweep):
    html = (finished_sweep.output_directory / "comparison.html").read_text()
    assert all(text in html for text in (">auto<", ">bayes<", "&lt;b&gt;", "<img"))
    assert "<b>" not in html


def test_check_accepts_published_manifest_and_reports_alterations(finished_sweep, tmp_path, capsys):
    plan_path = write_sweep_plan(tmp_path, finished_sweep.plan)
    manifest_path = finished_sweep.output_directory / "manifest.json"
    command = ["sweep", str(plan_path), "--out", str(tmp_path / "out"), "--workers", "2", "--check"]
    assert invoke([*command, str(manifest_path)]) == 0
    assert "Every trial agrees" in capsys.readouterr().out
    expected_table_bytes = (finished_sweep.output_directory / "results.parquet").read_bytes()
    assert (tmp_path / "out/results.parquet").read_bytes() == expected_table_bytes

    manifest = json.loads(manifest_path.read_text())
    manifest["trials"][0]["result"]["accuracy"] = 0.999
    manifest["data"]["<b>"]["files"][0]["sha256"] = "0" * 64
    (tmp_path / "altered.json").write_text(json.dumps(manifest))
    assert invoke([*command, str(tmp_path / "altered.json"), "--json"]) == 1
    output = json.loads(capsys.readouterr().out)
    assert (output["ran"], len(output["differences"])) == (8, 5)
    assert (tmp_path / "out/results.parquet").read_bytes() == expected_table_bytes
    assert output["differences"][0].startswith("auto on a, seed 0: result.accuracy was 0.999")
    assert "the data are not the same" in output["differences"][1]


def test_check_recomputes_and_leaves_earlier_sweep_unchanged(finished_sweep, tmp_path):
    output_directory = shutil.copytree(finished_sweep.output_directory, tmp_path / "out")
    manifest_path = output_directory / "manifest.json"
    manifest = json.loads(manifest_path.read_text())
    manifest["trials"] = [manifest["trials"][2]]
    [trial] = manifest["trials"]
    trial["result"]["accuracy"] = 0.999
    manifest_path.write_text(json.dumps(manifest))
    (output_directory / "trials" / trial["key"] / "result.json").write_text(json.dumps(trial["result"]))
    expected_files = read_files(output_directory)
    plan = {"data": {"a": finished_sweep.plan["data"]["a"]}, "models": {"bayes": "bayes"}}
    result = postprob.sweep(plan, output_directory, workers=1, check=manifest_path)
    [difference] = result.differences
    assert difference.startswith("bayes on a, seed 0: result.accuracy was 0.999")
    assert read_files(output_directory) == expected_files


def read_files(directory):
    return {path: path.read_bytes() for path in directory.rglob("*") if path.is_file()}


@pytest.mark.parametrize("content", ['{"name": "survey"}', '{"trials": []}', "[]"])
def test_directory_with_unrelated_manifest_is_refused(finished_sweep, tmp_path, content):
    (tmp_path / "manifest.json").write_text(content)
    with pytest.raises(postprob.InputError, match="holds other files"):
        postprob.sweep(finished_sweep.plan, tmp_path)
    assert read_files(tmp_path) == {tmp_path / "manifest.json": content.encode()}


@pytest.mark.parametrize("name", ["results.parquet", "comparison.html"])
def test_unrelated_file_in_sweep_directory_is_not_replaced(finished_sweep, tmp_path, name):
    shutil.copy(finished_sweep.output_directory / "manifest.json", tmp_path)
    (tmp_path / name).write_text("notes")
    expected_files = read_files(tmp_path)
    with pytest.raises(postprob.InputError, match=f"{name} exists"):
        postprob.sweep(finished_sweep.plan, tmp_path)
    assert read_files(tmp_path) == expected_files


def test_edited_plan_runs_only_changed_trials(finished_sweep, tmp_path):
    output_directory = shutil.copytree(finished_sweep.output_directory, tmp_path / "out")
    mtimes_before_edit = read_result_mtimes(output_directory)
    edited_models = {"renamed": "auto", "bayes": {"preset": "bayes", "combiner": {"smoothing": 9}}}
    assert postprob.sweep(finished_sweep.plan | {"models": edited_models}, output_directory, workers=1).ran == 4
    assert read_result_mtimes(output_directory).items() > mtimes_before_edit.items()


def test_exceptions_and_crashes_affect_only_their_trial_and_are_retried(tmp_path):
    models = {fault: build_faulty_model(tmp_path, fault) for fault in ("raise", "crash", "crash_once", "none")}
    plan = {"data": {"fruit": write_fruit_csv(tmp_path / "fruit.csv", 50)}, "models": models}
    plugin_path = write_fault_plugin(tmp_path)
    for fault in ("raise", "crash", "crash_once"):
        (tmp_path / fault).touch()
    result = postprob.sweep(plan, tmp_path / "out", workers=2, plugins=[plugin_path])
    raise_row, crash_row, crash_once_row, healthy_row = result.table.to_pylist()
    assert "injected fault" in raise_row["error"]
    assert crash_row["error"] == "its worker died 3 times"
    assert crash_once_row["decisions"] == healthy_row["decisions"] is not None
    assert (result.ok, [entry.rank for entry in result.ranking]) == (False, [1, 2, None, None])
    assert "injected fault" in (tmp_path / "out/comparison.html").read_text()

    (tmp_path / "raise").unlink()
    (tmp_path / "crash").unlink()
    retry_result = postprob.sweep(plan, tmp_path / "out", workers=1, plugins=[plugin_path])
    assert (retry_result.ok, retry_result.ran) == (True, 2)
    assert set(retry_result.table["decisions"].to_pylist()) == {healthy_row["decisions"]}


def test_killed_driver_leaves_no_worker_and_resume_skips_finished_trials(finished_sweep, tmp_path):
    data = {"a": finished_sweep.plan["data"]["a"]}
    models = {"bayes": "bayes", "hang": build_faulty_model(tmp_path, "hang")}
    plan_path = write_sweep_plan(tmp_path, finished_sweep.plan | {"data": data, "models": models})
    plugin_path = write_fault_plugin(tmp_path)
    output_directory = tmp_path / "out"
    (tmp_path / "hang").touch()
    with start_sweep_process(plan_path, "--out", output_directory, "--workers", 1, "--plugin", plugin_path) as driver:
        try:
            [worker_pid] = wait_until(lambda: list_hanging_worker_pids(tmp_path))
            worker = psutil.Process(worker_pid)
        finally:
            driver.kill()
    wait_until(lambda: not is_running(worker))
    (tmp_path / "hang").unlink()
    mtimes_before_resume = read_result_mtimes(output_directory)
    result = postprob.sweep(plan_path, output_directory, workers=1, plugins=[plugin_path])
    assert (len(mtimes_before_resume), result.ran, result.ok) == (2, 2, True)
    assert read_result_mtimes(output_directory).items() > mtimes_before_resume.items()
    assert result.table.to_pylist()[:2] == finished_sweep.rows[2:4]


@pytest.mark.parametrize(
    ("options", "message"),
    [({"workers": 0}, "workers cannot be 0"), ({"engine": "spark"}, "no engine"), ({"out": "."}, "holds other files")],
)
def test_invalid_option_is_rejected(finished_sweep, monkeypatch, options, message):
    monkeypatch.chdir(finished_sweep.data_directory)
    with pytest.raises(postprob.InputError, match=message):
        postprob.sweep(finished_sweep.plan, **options)


def test_check_rejects_file_that_is_not_a_manifest(finished_sweep):
    csv_path = finished_sweep.data_directory / "a.csv"
    with pytest.raises(postprob.InputError, match="is not a sweep's manifest"):
        postprob.sweep(finished_sweep.plan, finished_sweep.output_directory, check=csv_path)
