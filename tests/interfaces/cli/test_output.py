"""The printed output and exit status of the commands that read a stored run."""

from pathlib import Path

import pytest

from log.loans import flip_bit, list_decision_files


@pytest.fixture(autouse=True)
def stored_run(cli):
    Path("a.csv").write_text("colour,label\nred,good\nred,good\nred,bad\nred,good\n")
    Path("costs.toml").write_text("[decision.loss]\naccept = { good = 0, bad = 5 }\ndecline = { good = 1, bad = 0 }")
    cli("run a.csv --model richards --out run")


def split_output_lines(result):
    """Return the lines of standard output, with the padding between columns reduced to one space."""
    return [" ".join(line.split()) for line in result.stdout.splitlines()]


def test_explain_ends_with_sum_of_shares(cli):
    lines = split_output_lines(cli("explain run 3"))
    assert lines[-2:] == ["colour colour = red 2 : 1 1 +0.667 +0.333", "posterior +0.667 +0.333"]


def test_what_if_reports_mean_loss_of_actions_absent_from_run(cli):
    # The first input has no decision and is good, which costs 1. Then accept, accept and decline cost 0, 5 and 1.
    lines = split_output_lines(cli("what-if run --model costs.toml"))
    assert any(line.startswith("mean loss would be 1.75") for line in lines)


def test_corrupt_segment_is_named_in_error_with_exit_status_1(cli):
    [segment_path] = list_decision_files("run")
    flip_bit(segment_path, 100)
    for command in ("verify run", "replay run", "explain run 0", "export run x.csv"):
        assert segment_path.name in cli(command, expected_status=1).stderr
