"""Runs that a release wrote must verify, export, explain, replay and resume to the results that it recorded."""

import json
import shutil
import subprocess
import sys
import unicodedata

import pyarrow.parquet as pq
import pytest

import postprob
from log.verifier import verify_chain
from pinned import results
from pinned.results import DATA_DIRECTORY
from postprob.log.reader import LogReader
from postprob.model.arithmetic import CURRENT_ARITHMETIC
from postprob.runtime.logged_model import select_arithmetic

EXPECTED = {path.parent.name: json.loads(path.read_text()) for path in sorted(DATA_DIRECTORY.glob("*/expected.json"))}


def uses_other_unicode_tables(name):
    """Whether the run has letters newer than Unicode 14, and was written under another Unicode version."""
    return name.endswith("-new-letters") and EXPECTED[name]["unicode"] != unicodedata.unidata_version


REPLAYABLE_NAMES = [name for name in EXPECTED if not uses_other_unicode_tables(name)]
SNAPSHOT_NAMES = [name for name in REPLAYABLE_NAMES if EXPECTED[name]["verification"]["snapshots"]]


@pytest.fixture
def run_directory(name, tmp_path):
    return shutil.copytree(DATA_DIRECTORY / name / "run", tmp_path / "run")


def get_event_count(name):
    return EXPECTED[name]["verification"]["events"]


def assert_heads_verify(name, run_directory):
    expected = EXPECTED[name]["vouched_by_head"]
    assert {head: postprob.verify(run_directory, head).vouched for head in expected} == expected


def assert_resume_matches(name, run_directory, **options):
    counters = results.resume_run(run_directory, DATA_DIRECTORY / name / "resume", **options)
    decisions = results.export_decisions(run_directory, get_event_count(name))
    assert decisions.to_pylist() == pq.read_table(DATA_DIRECTORY / name / "resumed.parquet").to_pylist()
    assert counters == EXPECTED[name]["resume_counters"]


@pytest.mark.parametrize("name", EXPECTED)
def test_verify_accepts_recorded_heads(name, run_directory):
    expected, verification = EXPECTED[name]["verification"], postprob.verify(run_directory)
    assert verification.ok
    assert {key: getattr(verification, key) for key in expected} == expected
    assert_heads_verify(name, run_directory)


@pytest.mark.parametrize("name", EXPECTED)
def test_export_matches_recorded_digests(name, run_directory):
    assert results.summarize_export(run_directory) == EXPECTED[name]["export"]


@pytest.mark.parametrize("name", REPLAYABLE_NAMES)
def test_explain_matches_recorded_values(name, run_directory):
    for expected in EXPECTED[name]["explanations"]:
        actual = results.summarize_explanation(run_directory, expected["exact"]["t"])
        assert actual["exact"] == expected["exact"]
        assert actual["approximate"] == pytest.approx(expected["approximate"], rel=1e-9, abs=1e-9)


@pytest.mark.parametrize("name", REPLAYABLE_NAMES)
def test_replay_matches_every_decision(name, run_directory):
    replay = postprob.replay(run_directory)
    assert (replay.ok, replay.difference) == (True, None)
    assert (replay.first, replay.events) == (0, get_event_count(name))


@pytest.mark.parametrize("name", SNAPSHOT_NAMES)
def test_replay_matches_from_snapshot(name, run_directory):
    replay = postprob.replay(run_directory, start=get_event_count(name) - 1, shards=2)
    assert (replay.ok, replay.difference) == (True, None)
    assert replay.first > 0
    assert replay.first + replay.events == get_event_count(name)


@pytest.mark.parametrize("name", REPLAYABLE_NAMES)
def test_replay_matches_without_snapshots_in_other_batches_and_shards(name, run_directory):
    shutil.rmtree(run_directory / "snapshots", ignore_errors=True)
    event_count = get_event_count(name)
    replay = postprob.replay(run_directory, start=event_count - 1, shards=3, batch_size=event_count // 23)
    assert (replay.ok, replay.difference) == (True, None)
    assert (replay.first, replay.events) == (0, event_count)


@pytest.mark.parametrize("name", REPLAYABLE_NAMES)
def test_resume_matches_recorded_decisions_and_keeps_heads(name, run_directory):
    assert_resume_matches(name, run_directory)
    assert_heads_verify(name, run_directory)
    assert postprob.replay(run_directory).ok


@pytest.mark.parametrize("name", SNAPSHOT_NAMES)
def test_resume_matches_recorded_decisions_without_snapshots(name, run_directory):
    shutil.rmtree(run_directory / "snapshots")
    assert_resume_matches(name, run_directory, shards=2, batch_size=53)


@pytest.mark.parametrize("name", [name for name in EXPECTED if uses_other_unicode_tables(name)])
def test_replay_under_other_unicode_version_matches_or_names_the_cause(name, run_directory):
    command = [sys.executable, "-m", "postprob", "replay", run_directory.name]
    process = subprocess.run(command, cwd=run_directory.parent, capture_output=True, encoding="utf-8", timeout=300)
    output = process.stdout + process.stderr
    assert "Traceback" not in output
    assert process.returncode == 0 or "Unicode" in output, output


def test_every_run_has_expected_results():
    assert {path.name for path in DATA_DIRECTORY.iterdir()} == set(EXPECTED)


def test_runs_cover_format_1_presets_characteristics_and_combiners():
    models = [json.loads((DATA_DIRECTORY / name / "run/header.json").read_text())["model"] for name in EXPECTED]
    assert {model["preset"] for model in models} >= {"auto", "bayes", "richards"}
    assert {model["combiner"]["kind"] for model in models} >= {"product", "learned", "sum", "homogeneity"}
    assert {table["kind"] for model in models for table in model["characteristic"]} >= {
        *("category", "number", "time", "words", "joint", "earlier", "difference", "run"),
        *("waveform", "image", "gaussian", "trees"),
    }


@pytest.mark.parametrize("name", [name for name in REPLAYABLE_NAMES if not name.startswith("python3")])
def test_retraining_upgrades_the_arithmetic_and_keeps_the_history(name, run_directory):
    postprob.retrain_model(run_directory, reason="arithmetic 2")
    assert select_arithmetic(LogReader(run_directory)) is CURRENT_ARITHMETIC
    assert results.summarize_export(run_directory) == EXPECTED[name]["export"]
    results.resume_run(run_directory, DATA_DIRECTORY / name / "resume")
    assert postprob.replay(run_directory).ok
    assert verify_chain(run_directory).items() >= EXPECTED[name]["vouched_by_head"].items()


@pytest.mark.parametrize("name", ["known-at", "sealed-journal", "unsealed-journal"])
def test_fork_replays_and_has_the_earlier_decisions(name, run_directory, tmp_path):
    expected = results.export_table(run_directory)["decision"].to_pylist()
    for at in (len(expected) // 2, len(expected)):
        fork = postprob.fork_run(run_directory, tmp_path / str(at), at).run
        assert results.export_table(fork)["decision"].to_pylist() == expected[:at]
        assert postprob.replay(fork).ok
        assert postprob.verify(fork).events == at
