"""Run the trials of a plan, and write the results table, the manifest and the report."""

import os
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import pyarrow as pa

from postprob.commands.input_paths import list_source_paths
from postprob.commands.sweep.manifest import list_manifest_differences, read_manifest, write_manifest
from postprob.commands.sweep.output_directory import OutputDirectory, open_output_directory
from postprob.commands.sweep.plan import Metric, PlanSource, read_plan
from postprob.commands.sweep.ranking import rank_candidates
from postprob.commands.sweep.results_table import build_results_table, write_results_table
from postprob.commands.sweep.scheduler import open_worker_pool, schedule_trials
from postprob.commands.sweep.trials import Trial, TrialResult, list_dataset_files, read_trial_result, run_trial
from postprob.engines import Deployment
from postprob.metrics.results import RankingEntry
from postprob.model.plugins import load_plugin
from postprob.schema.errors import InputError

MAX_WORKERS = 1024


@dataclass(frozen=True)
class Sweep:
    """The result of `sweep`. The field names, except `table`, are JSON keys."""

    out: str
    trials: int
    ran: int
    """The number of trials that this call ran. The others had finished earlier, or share a key with one of these."""
    rank_by: Metric
    ranking: list[RankingEntry]
    failures: dict[str, str]
    """The error message of each failed trial, by the trial's name."""
    differences: list[str] | None
    """The differences from the manifest given as `check`, or None if there was none."""
    written: bool
    """Whether `out` holds these results. A check leaves an earlier sweep in `out` as it is."""
    table: pa.Table = field(repr=False)

    @property
    def ok(self) -> bool:
        return not (self.failures or self.differences)

    def as_dict(self) -> dict[str, Any]:
        fields = {name: value for name, value in vars(self).items() if name != "table"}
        return {"ok": self.ok, **fields, "ranking": [asdict(entry) for entry in self.ranking]}


def sweep(
    plan: PlanSource,
    out: str | os.PathLike[str] | None = None,
    *,
    engine: str = "local",
    address: str | None = None,
    workers: int | None = None,
    check: str | os.PathLike[str] | None = None,
    plugins: Sequence[str | os.PathLike[str]] = (),
    watch: Callable[[int, float], None] = lambda count, fraction: None,
) -> Sweep:
    """Run the trials of `plan`, a TOML file or an equivalent dict, that have no result in the directory `out` yet.

    The default of `out` is runs/NAME, where NAME is the stem of the plan's file. `check` is a published manifest to
    compare the results with: every trial is then computed anew, and an earlier sweep in `out` is not changed. `plugins`
    are files that each worker loads. `watch` is called with the number and the fraction of the trials that have
    finished.
    """
    deployment = Deployment(engine, address)
    if workers is not None and not 1 <= workers <= MAX_WORKERS:
        raise InputError(f"workers cannot be {workers}", f"Set workers to a number from 1 to {MAX_WORKERS:,}.")
    plugin_paths = [str(Path(path).absolute()) for path in plugins]
    for path in plugin_paths:
        load_plugin(path)
    expected_records = None if check is None else read_manifest(check)
    sweep_plan = read_plan(plan)
    location = os.fspath(out or Path("runs", sweep_plan.name))
    input_paths = list(list_source_paths(list_dataset_files(sweep_plan.trials)))

    with open_output_directory(location, input_paths, is_check=check is not None) as directory:
        trials_by_key = {trial.key: trial for trial in sweep_plan.trials}
        results_by_key = _read_finished_results(trials_by_key, directory.path)
        pending_trials = [trial for key, trial in trials_by_key.items() if key not in results_by_key]
        if pending_trials:
            write_manifest(directory.manifest, sweep_plan.trials, results_by_key)
            task = partial(run_trial, output_directory=directory.path, plugin_paths=plugin_paths)
            with open_worker_pool(deployment, workers) as pool:
                for trial, result in schedule_trials(pool, task, pending_trials):
                    results_by_key[trial.key] = result
                    watch(len(results_by_key), len(results_by_key) / len(trials_by_key))

        records = write_manifest(directory.manifest, sweep_plan.trials, results_by_key)
        results = [(trial, results_by_key[trial.key]) for trial in sweep_plan.trials]
        summary = Sweep(
            out=location,
            trials=len(results),
            ran=len(pending_trials),
            rank_by=sweep_plan.rank_by,
            ranking=rank_candidates(results, sweep_plan.rank_by),
            failures={str(trial): result.error for trial, result in results if result.error is not None},
            differences=None if expected_records is None else list_manifest_differences(expected_records, records),
            written=not directory.is_scratch,
            table=build_results_table(results),
        )
        if summary.written:
            _write_table_and_report(directory, sweep_plan.name, summary)
    return summary


def _read_finished_results(trials_by_key: dict[str, Trial], output_directory: Path) -> dict[str, TrialResult]:
    results = {key: read_trial_result(trial, output_directory) for key, trial in trials_by_key.items()}
    return {key: result for key, result in results.items() if result is not None}


def _write_table_and_report(directory: OutputDirectory, title: str, summary: Sweep) -> None:
    from postprob.metrics.reports.sweep import write_sweep_report

    write_results_table(directory.results_table, summary.table)
    write_sweep_report(
        directory.report_path, title=title, metric=summary.rank_by, ranking=summary.ranking, failures=summary.failures
    )
