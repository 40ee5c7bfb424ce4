"""Seeded fault injection on a simulated disk. POSTPROB_HISTORIES=1000 runs the exhaustive version."""

import os
import random
import shutil
from functools import cache

import pytest

import postprob
from log.disk import FAULTS, Disk, ProcessKilled
from log.loans import LOSS, flip_bit, generate_loans, read_commits, read_logged_events, select_input_values, write_csv
from postprob import DamageError, InputError, Recognizer, StorageError
from postprob.log.storage import local

HISTORY_COUNT = int(os.environ.get("POSTPROB_HISTORIES", 20))
MAX_FAULTS_PER_HISTORY = 5
OPTIONS_BY_SCENARIO = {
    "plain": {},
    "ids": {"id": "id"},
    "delay": {"delay": 7},
    "times": {"id": "id", "time": "at", "known_at": "known"},
}


class Workload:
    """Idempotent steps that exercise every write path of a run, and record what was acknowledged."""

    def __init__(self, scenario, data_directory, run):
        self.run, self.fork = run, run.with_name(f"{run.name}-fork")
        self.steps = [
            self._ingest_first_file,
            self._decide_single_inputs,
            self._add_labels,
            self._retrain_model,
            self._ingest_second_file,
            self._fork_run,
        ]
        self.acknowledged_heads = []
        self._acknowledged_input_count = 0
        self._acknowledged_decisions = {}
        self._data_directory = data_directory
        self._options = OPTIONS_BY_SCENARIO[scenario] | {"memory": "1MB", "horizon": 100}
        self._row_options = {"ids": "id" in self._options, "times": "time" in self._options}

    def assert_acknowledged_events_are_logged(self):
        if self.acknowledged_heads or self._acknowledged_input_count:
            last_head = self.acknowledged_heads[-1] if self.acknowledged_heads else None
            assert postprob.verify(self.run, last_head).events >= self._acknowledged_input_count

    def read_events(self):
        return read_logged_events(self.run), read_logged_events(self.fork)

    def _ingest_first_file(self):
        self._ingest_file("monday.csv", generate_loans(60, 1, **self._row_options), "bayes")

    def _decide_single_inputs(self):
        with Recognizer(log=self.run) as recognizer:
            for index, row in enumerate(generate_loans(4, 2)):
                decision = recognizer.decide(select_input_values(row), id=f"S{index}")
                assert self._acknowledged_decisions.setdefault(index, decision) == decision
                self.acknowledged_heads.append(decision.receipt)
                if index % 2:
                    recognizer.label(f"S{index}", row["label"])
                    self.acknowledged_heads.append(recognizer.head)

    def _add_labels(self):
        labels = [{"id": "S2", "label": "bad"}, {"id": "S0", "label": "good"}]
        self.acknowledged_heads.append(postprob.label(self.run, labels).head)

    def _retrain_model(self):
        """An interrupted call has retrained the run either completely or not at all."""
        if not postprob.verify(self.run, self.acknowledged_heads[0]).events_after_head["retrain"]:
            retraining = postprob.retrain_model(self.run, "richards", exclude_labels=["S2"], reason="wrong label")
            self.acknowledged_heads.append(retraining.head)

    def _fork_run(self):
        """An interrupted fork is either complete or not a run."""
        try:
            assert postprob.verify(self.fork).events == 70
        except InputError:
            postprob.fork_run(self.run, self.fork, at=70)

    def _ingest_second_file(self):
        self._ingest_file(
            "tuesday.csv", generate_loans(30, 3, first=60, **self._row_options), {"decision": {"loss": LOSS}}
        )

    def _ingest_file(self, file_name, rows, model):
        path = write_csv(self._data_directory / file_name, rows)
        summary = postprob.run(
            path, model, out=self.run, resume=True, watch=self._record_progress, snapshot_every=40, **self._options
        )
        self.acknowledged_heads.append(summary.head)

    def _record_progress(self, outcomes, events, progress):
        self._acknowledged_input_count = max(self._acknowledged_input_count, outcomes.first + len(outcomes.action))


@pytest.fixture(scope="module")
def get_expected_events(tmp_path_factory):
    """A function that returns the events which a scenario logs when no fault occurs."""

    @cache
    def run_without_faults(scenario):
        directory = tmp_path_factory.mktemp(scenario)
        workload = Workload(scenario, directory, directory / "run")
        for step in workload.steps:
            step()
        return workload.read_events()

    return run_without_faults


def run_with_faults(workload, disk, select_fault):
    """Retry each step until it succeeds, and return the number of faults that were injected.

    Before each attempt, `select_fault(fault_count)` returns the next fault and the number of operations before it.
    """
    fault_count = 0
    for step in workload.steps:
        while True:
            disk.plan(*select_fault(fault_count))
            try:
                step()
                assert not disk.has_injected_fault, "an injected fault did not propagate to the caller"
                break
            except (ProcessKilled, KeyboardInterrupt, StorageError):
                assert disk.has_injected_fault
            fault_count += 1
            disk.restart()
            workload.assert_acknowledged_events_are_logged()
    disk.restart()
    return fault_count


def corrupt_run(run, rng):
    """Apply one randomly selected corruption to the files of `run`."""
    commits = sorted(run.glob("commits/*"))
    data_files = [run / key / f"{name}.arrow" for commit in read_commits(run) for key, name in commit["files"].items()]
    path, other_path = rng.sample(rng.choice([commits, data_files]), 2)
    match rng.choice(["flip bit", "flip bit", "flip bit", "delete", "swap", "duplicate", "truncate"]):
        case "flip bit":
            other_groups = (sorted(run.glob(glob)) for glob in ("snapshots/*", "index/*", "journal-*", "head*"))
            path = rng.choice(rng.choice([group for group in (commits, data_files, *other_groups) if group]))
            flip_bit(path, rng.randrange(path.stat().st_size), rng.randrange(8))
        case "delete":
            path.unlink()
        case "swap":
            data = path.read_bytes()
            path.write_bytes(other_path.read_bytes())
            other_path.write_bytes(data)
        case "duplicate":
            shutil.copy(rng.choice(commits), run / f"commits/{len(commits) + 1:012d}.txt")
        case "truncate":
            os.truncate(path, rng.randrange(path.stat().st_size))


def test_flipped_bit_in_every_file_is_detected(tmp_path):
    workload = Workload("times", tmp_path, tmp_path / "run")
    for step in workload.steps:
        step()
    with Recognizer(log=workload.run) as recognizer:
        recognizer.decide({"amount": 1.5})
        paths = sorted(path for path in workload.run.rglob("*") if path.is_file())
        assert {path.parent.name for path in paths} == {"run", "commits", "decisions", "inputs", "snapshots", "index"}
        for path in paths:
            byte_offset = len(path.read_bytes().rstrip(b"\0")) // 2
            flip_bit(path, byte_offset)
            with pytest.raises(DamageError):
                postprob.verify(workload.run)
            flip_bit(path, byte_offset)
    assert postprob.verify(workload.run).ok


@pytest.mark.parametrize("seed", range(HISTORY_COUNT))
def test_random_faults_lose_no_event_and_corruption_is_detected(seed, tmp_path, monkeypatch, get_expected_events):
    rng = random.Random(seed)
    scenario = rng.choice(list(OPTIONS_BY_SCENARIO))
    expected_events = get_expected_events(scenario)
    workload = Workload(scenario, tmp_path, tmp_path / "run")
    disk = Disk(random.Random(seed))
    monkeypatch.setattr(local, "os", disk)

    def select_random_fault(fault_count):
        fault = rng.choice(FAULTS) if fault_count < MAX_FAULTS_PER_HISTORY else None
        return fault, rng.randrange(90)

    run_with_faults(workload, disk, select_random_fault)
    assert workload.read_events() == expected_events
    assert postprob.verify(workload.run, rng.choice(workload.acknowledged_heads)).ok

    with Recognizer(log=workload.run) as recognizer:  # Copy the run while it is open, so that it has a journal.
        recognizer.decide({"amount": 1.5})
        run_copy = shutil.copytree(workload.run, tmp_path / "copy")
    corrupt_run(run_copy, rng)
    with pytest.raises(DamageError):
        postprob.verify(run_copy)


@pytest.mark.parametrize("fault", ["kill", "power cut"])
def test_crash_at_any_disk_operation_is_recoverable(fault, tmp_path, monkeypatch, get_expected_events):
    expected_events = get_expected_events("delay")
    stride = 1 if HISTORY_COUNT >= 1000 else 53
    for operation_index in range(FAULTS.index(fault) * (stride // 2), 10_000, stride):
        workload = Workload("delay", tmp_path, tmp_path / str(operation_index))
        disk = Disk(random.Random(0))
        monkeypatch.setattr(local, "os", disk)

        def select_single_fault(fault_count, disk=disk, operation_index=operation_index):
            return None if fault_count else fault, operation_index - disk.operation_count

        fault_count = run_with_faults(workload, disk, select_single_fault)
        assert workload.read_events() == expected_events
        if not fault_count:  # `operation_index` is past the workload's last operation.
            break
    print(f"injected a {fault} at operation indices up to {operation_index}")
    assert operation_index > 100
