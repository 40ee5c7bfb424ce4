"""Each model in examples/ reaches its target accuracy or loss."""

import subprocess
import sys
import tomllib
from collections import Counter

import numpy as np
import pyarrow as pa
from pyarrow import csv, parquet

import postprob
from model.streams import (
    DATA_DIRECTORY,
    REPOSITORY_ROOT,
    compute_second_half_accuracy,
    list_actions_and_posteriors,
    requires_public_data,
)

EXAMPLES_DIRECTORY = REPOSITORY_ROOT / "examples"


def run_script(script, *arguments):
    """Run a script of examples/, and return its standard output."""
    return subprocess.run(
        [sys.executable, EXAMPLES_DIRECTORY / script, *arguments], capture_output=True, check=True
    ).stdout


def test_tic_tac_toe_csv_matches_its_generator():
    boards_path = EXAMPLES_DIRECTORY / "tic_tac_toe.csv"
    assert boards_path.read_bytes().splitlines() == run_script("tic_tac_toe.py").splitlines()
    assert Counter(csv.read_csv(boards_path)["label"].to_pylist()) == {"won": 626, "not_won": 332}


def test_tic_tac_toe_model_reaches_target_accuracy():
    summary = postprob.run(
        csv.read_csv(EXAMPLES_DIRECTORY / "tic_tac_toe.csv"), EXAMPLES_DIRECTORY / "tic_tac_toe.toml"
    )
    assert compute_second_half_accuracy(summary.decisions) >= 0.99


def test_fish_reject_action_lowers_mean_loss():
    fish = csv.read_csv(pa.py_buffer(run_script("fish.py")))
    model = tomllib.loads((EXAMPLES_DIRECTORY / "fish.toml").read_text())
    summary = postprob.run(fish, model)
    for action, posterior in list_actions_and_posteriors(summary.decisions[len(fish) // 2 :]):
        p_sea_bass = posterior.get("sea_bass", 0)
        if 2 * p_sea_bass < 0.25:
            assert action == "salmon"
        elif 1 - p_sea_bass < 0.25:
            assert action == "sea_bass"
        else:
            assert action == "reject"
    del model["decision"]["loss"]["reject"]
    assert summary.mean_loss < 0.75 * postprob.run(fish, model).mean_loss


@requires_public_data
def test_digits_model_decides_identically_on_columns_and_tensors():
    table = parquet.read_table(DATA_DIRECTORY / "streams" / "optdigits.parquet")
    model = tomllib.loads((EXAMPLES_DIRECTORY / "digits.toml").read_text())
    decisions = postprob.run(table, model).decisions
    assert compute_second_half_accuracy(decisions) >= 0.97
    cells = np.column_stack([table[name] for name in model["characteristic"][0].pop("columns")])
    images = pa.table({"image": pa.FixedShapeTensorArray.from_numpy_ndarray(cells.reshape(-1, 8, 8))})
    model["characteristic"][0]["column"] = "image"
    assert postprob.run(images.append_column("label", table["label"]), model).decisions == decisions


@requires_public_data
def test_spoken_digits_model_reaches_target_accuracy():
    summary = postprob.run(
        parquet.read_table(DATA_DIRECTORY / "spoken_digits.parquet"), EXAMPLES_DIRECTORY / "spoken_digits.toml"
    )
    assert compute_second_half_accuracy(summary.decisions) >= 0.97


@requires_public_data
def test_next_character_model_reaches_target_accuracy(tmp_path):
    (tmp_path / "alice.csv").write_bytes(run_script("characters.py", DATA_DIRECTORY / "alice29.txt"))
    summary = postprob.run(tmp_path / "alice.csv", EXAMPLES_DIRECTORY / "next_character.toml")
    assert summary.labelled == len((DATA_DIRECTORY / "alice29.txt").read_text())
    assert summary.accuracy >= 0.59


@requires_public_data
def test_german_credit_model_beats_every_constant_action():
    summary = postprob.run(
        DATA_DIRECTORY / "streams" / "german_credit.parquet", EXAMPLES_DIRECTORY / "german_credit.toml"
    )
    bad_fraction = 300 / 1000
    accept_bad_loss, decline_good_loss, review_loss = 5, 1, 0.3
    assert summary.mean_loss < min(accept_bad_loss * bad_fraction, decline_good_loss * (1 - bad_fraction), review_loss)
