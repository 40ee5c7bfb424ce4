"""Resuming, labelling and reading stored runs through the command line."""

import os
import subprocess
import sys
from pathlib import Path

import pyarrow.parquet as pq
import pytest

from log.loans import flip_bit, generate_loans, read_logged_events, read_run_files, write_csv
from postprob import Recognizer

RUN_COMMAND = "run a.csv --model bayes --out run"
LOSS_TABLE_TOML = "[decision.loss]\naccept = { good = 0, bad = 5 }\ndecline = { good = 1, bad = 0 }"


@pytest.fixture
def reference_events(cli):
    """Write 200 rows to a.csv and 100 to b.csv, and return the events of one uninterrupted run of all 300."""
    rows = generate_loans(300)
    write_csv("a.csv", rows[:200])
    write_csv("b.csv", rows[200:])
    write_csv("all.csv", rows)
    cli("run all.csv --model bayes --out reference")
    return read_logged_events("reference")


def create_partly_labelled_run(cli, options=""):
    """Run 20 inputs with the ids L0 to L19, of which only the first 10 have labels, and return the summary."""
    rows = generate_loans(20, ids=True)
    write_csv("a.csv", rows[:10] + [row | {"label": None} for row in rows[10:]])
    return cli(f"{RUN_COMMAND} --id id {options} --json").json


def submit_labels(cli, *id_label_pairs, options="--json"):
    write_csv("labels.csv", [{"id": input_id, "label": label} for input_id, label in id_label_pairs])
    return cli(f"label run labels.csv {options}")


def truncate_file(path):
    os.truncate(path, path.stat().st_size // 2)


def corrupt_one_bit(path):
    flip_bit(path, 40)


def test_read_only_commands_change_no_file_or_later_decision(cli, reference_events):
    cli(f"{RUN_COMMAND} --snapshot-every 50")
    original_files = read_run_files("run")
    for command in 2 * ["predict run b.csv", "explain run 120", "replay run", "what-if run --model richards"]:
        cli(command)
    assert read_run_files("run") == original_files
    cli("run b.csv --out run --resume")
    assert read_logged_events("run") == reference_events


def test_resume_creates_missing_run_and_scores_all_inputs(cli, reference_events):
    cli(f"{RUN_COMMAND} --resume")
    summary = cli("run b.csv --model bayes --out run --resume --json").json
    correct_count = sum(event.get("decision") == event["label"] for event in reference_events)
    assert (summary["events"], summary["added"]["inputs"], summary["accuracy"]) == (300, 100, correct_count / 300)


@pytest.mark.parametrize("file_glob", ["*.arrow", "*.json"])
@pytest.mark.parametrize("corrupt_file", [truncate_file, corrupt_one_bit])
def test_corrupt_snapshot_is_reported_and_state_is_rebuilt_from_log(cli, reference_events, file_glob, corrupt_file):
    cli(f"{RUN_COMMAND} --snapshot-every 100")
    for path in Path("run/snapshots").glob(file_glob):
        corrupt_file(path)
    assert "snapshots/" in cli("verify run", expected_status=1).stderr
    assert "rebuilding from the log" in cli("run b.csv --out run --resume").stderr
    assert read_logged_events("run") == reference_events


@pytest.mark.usefixtures("reference_events")
def test_open_run_rejects_second_writer_and_allows_readers(cli):
    cli(RUN_COMMAND)
    with Recognizer(log="run") as recognizer:
        receipt = recognizer.decide({"amount": 5.0}, id="live").receipt
        command = [sys.executable, "-m", "postprob", "run", "b.csv", "--out", "run", "--resume"]
        second_writer = subprocess.run(command, capture_output=True, text=True, timeout=120, check=False)
        assert second_writer.returncode == 2
        assert second_writer.stderr.splitlines()[0] == "error: run is being written by another process"
        assert cli("verify run --json --head", receipt).json["vouched"] == 201
        assert cli("explain run --id live --json").json["t"] == 200
        assert cli("replay run --json").json["events"] == 201


def test_repeated_label_is_skipped(cli):
    create_partly_labelled_run(cli)
    first_summary = submit_labels(cli, ("L12", "bad"), ("L12", "bad")).json
    second_summary = submit_labels(cli, ("L12", "bad")).json
    assert (first_summary["added"]["labels"], first_summary["labelled"], first_summary["waiting"]) == (1, 11, 9)
    assert (second_summary["head"], second_summary["skipped"]) == (first_summary["head"], {"same label": 1})


def test_repeated_id_is_skipped_if_input_is_equal_and_rejected_otherwise(cli):
    head = create_partly_labelled_run(cli)["head"]
    assert cli("run a.csv --out run --resume --json").json["head"] == head
    write_csv(
        "b.csv", [*generate_loans(2, first=20, ids=True), {"id": "L3", "amount": 1, "purpose": "car", "label": "bad"}]
    )
    message = cli("run b.csv --out run --resume", expected_status=2).stderr
    assert 'b.csv, row 3: the id "L3" has come before, with another input' in message
    assert len(read_logged_events("run")) == 22


def test_conflicting_labels_and_unknown_ids_are_skipped_and_reported(cli):
    create_partly_labelled_run(cli)
    id_label_pairs = [("L12", "bad"), ("L12", "good"), ("unknown", "bad"), ("L13", "good")]
    output = submit_labels(cli, *id_label_pairs, options="").stdout
    assert "1 labels for unknown ids, such as unknown" in output
    assert "1 labels that contradict an earlier one (--correct takes them), such as L12" in output
    assert [(event["t"], event["label"]) for event in read_logged_events("run")[20:]] == [(12, "bad"), (13, "good")]


def test_correction_is_appended_to_log_and_used_for_scoring(cli):
    original_accuracy = create_partly_labelled_run(cli)["accuracy"]
    original_event = read_logged_events("run")[8]
    corrected_label = {"good": "bad", "bad": "good"}[original_event["label"]]
    corrected_accuracy = submit_labels(cli, ("L8", corrected_label), options="--correct --json").json["accuracy"]

    events = read_logged_events("run")
    assert events[8] == original_event
    assert (events[-1]["event"], events[-1]["label"]) == ("correction", corrected_label)
    expected_change = 0.1 if original_event["decision"] == corrected_label else -0.1
    assert corrected_accuracy - original_accuracy == pytest.approx(expected_change)
    cli("export run out.parquet")
    assert pq.read_table("out.parquet")["label"][8].as_py() == corrected_label
    assert cli("explain run 8 --json").json["label"] == corrected_label
    cli("replay run")


def test_label_beyond_horizon_is_scored_but_not_learned(cli):
    create_partly_labelled_run(cli, "--horizon 3")
    original_predictions = cli("predict run a.csv --json").json["decisions"]
    summary = submit_labels(cli, ("L10", "bad")).json
    assert (summary["labelled"], summary["unlearned"]) == (11, 1)
    assert cli("predict run a.csv --json").json["decisions"] == original_predictions
    # L19 is within the horizon, so its label is learned. The summary still counts the label of L10.
    assert "1 labels came too late to be learned" in submit_labels(cli, ("L19", "bad"), options="").stdout
    assert cli("predict run a.csv --json").json["decisions"] != original_predictions


@pytest.mark.usefixtures("reference_events")
def test_resume_skips_previously_ingested_file(cli):
    cli(RUN_COMMAND)
    head = cli("run b.csv --out run --resume --json").json["head"]
    summary = cli("run a.csv --out run --resume --json").json
    assert (summary["events"], summary["skipped"], summary["head"]) == (300, {"repeated": 200}, head)


@pytest.mark.usefixtures("reference_events")
def test_non_empty_output_directory_is_rejected_and_not_modified(cli):
    cli(RUN_COMMAND)
    Path("notes/events").mkdir(parents=True)
    Path("notes/events/monday.txt").write_text("unrelated")
    original_files = read_run_files(".")
    assert "Add --resume" in cli(RUN_COMMAND, expected_status=2).stderr
    for resume_option in ("", "--resume"):
        assert "notes holds other files" in cli(f"run a.csv --out notes {resume_option}", expected_status=2).stderr
    cli("run a.csv --out a.csv", expected_status=2)
    assert read_run_files(".") == original_files


def test_rule_change_is_logged_with_reason_and_keeps_learned_state(cli, reference_events):
    cli(RUN_COMMAND)
    Path("costs.toml").write_text(LOSS_TABLE_TOML)
    summary = cli("run b.csv --out run --resume --model costs.toml --json --reason", "bad loans cost more").json
    events = read_logged_events("run")
    assert [event["posterior"] for event in events] == [event["posterior"] for event in reference_events]

    new_events = events[200:]
    bad_index = summary["patterns"].index("bad")
    expected_actions = ["decline" if event["posterior"][bad_index] > 1 / 6 else "accept" for event in new_events]
    assert [event["decision"] for event in new_events] == expected_actions
    loss_by_outcome = {("accept", "bad"): 5, ("decline", "good"): 1}
    losses = [loss_by_outcome.get((event["decision"], event["label"]), 0) for event in new_events]
    assert summary["mean_loss"] == pytest.approx(sum(losses) / 100)

    assert set(cli("explain run 199 --json").json["risk"]) == {"good", "bad"}
    assert "since input 200, because: bad loans cost more" in cli("explain run 200").stdout
    assert cli("run b.csv --out run --resume --model costs.toml --json").json["head"] == summary["head"]
    cli("replay run")


@pytest.mark.usefixtures("reference_events")
@pytest.mark.parametrize(
    ("options", "expected_message"),
    [("--model richards", "preset was 'bayes' and is now 'richards'"), ("--delay 3", "delay was 0 and is now 3")],
)
def test_resume_rejects_model_change_and_names_difference(cli, options, expected_message):
    cli(RUN_COMMAND)
    assert expected_message in cli(f"run b.csv --out run --resume {options}", expected_status=2).stderr
