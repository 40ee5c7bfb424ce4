"""`replay`: recomputation of logged decisions, and detection of those that differ."""

import json

import pytest

import postprob
from commands.tampering import create_four_segment_run, rewrite_last_segment
from postprob import DamageError, Recognizer


@pytest.fixture
def run_directory(tmp_path):
    return create_four_segment_run(tmp_path)


def test_forged_decision_fails_replay_open_and_explain(run_directory):
    original = postprob.explain(run_directory, 80)
    forged_action = {"good": "bad", "bad": "good"}[original.decision]
    rewrite_last_segment(run_directory, "decision", 5, forged_action)
    result = postprob.replay(run_directory)
    difference = result.difference
    assert (result.ok, result.events) == (False, 80)
    assert (difference["t"], difference["input"]) == (80, original.input)
    assert difference["logged"]["decision"] == forged_action
    assert difference["replayed"]["decision"] == original.decision
    with pytest.raises(DamageError, match="input 80 does not replay"):
        Recognizer(log=run_directory)
    with pytest.raises(DamageError, match="input 80 does not replay"):
        postprob.explain(run_directory, 80)


def test_last_bit_change_in_posterior_is_reported_as_difference(run_directory):
    first_probability, second_probability = postprob.explain(run_directory, 99).posterior.values()
    rewrite_last_segment(run_directory, "posterior", -1, [first_probability * (1 + 2**-52), second_probability])
    assert postprob.replay(run_directory, start=99).difference["t"] == 99


def test_edited_header_is_detected(run_directory):
    header_path = run_directory / "header.json"
    header = json.loads(header_path.read_text())
    header_path.write_text(json.dumps(header | {"postprob": "0"}))
    with pytest.raises(DamageError, match=r"does not follow header\.json"):
        postprob.replay(run_directory)


@pytest.mark.parametrize(
    ("start", "stop", "expected_first", "expected_count"), [(0, None, 0, 100), (60, 70, 50, 20), (75, 76, 75, 1)]
)
def test_range_replay_starts_from_nearest_snapshot(run_directory, start, stop, expected_first, expected_count):
    result = postprob.replay(run_directory, start, stop)
    assert (result.ok, result.first, result.events) == (True, expected_first, expected_count)
