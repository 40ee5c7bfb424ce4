"""The `adapt` command, end to end."""

import json
import tempfile
import tomllib
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest
from pyarrow import parquet

import postprob
from postprob.interfaces.cli import invoke

TIC_TAC_TOE_PATH = Path(__file__).parents[3] / "examples/tic_tac_toe.csv"


def run_short_search(data, model=None, **options):
    return postprob.adapt(data, model, experiments=40, **options)


def build_table(labels, **columns):
    return pa.table({**columns, "label": np.asarray(labels).astype(int).astype(str)})


def generate_bit_columns(row_count, column_count, seed=0):
    """Return the columns b0, b1, ... of uniformly random bits."""
    bits = np.random.default_rng(seed).integers(2, size=(column_count, row_count))
    return {f"b{k}": column for k, column in enumerate(bits)}


def build_xor_table():
    """Return 600 rows of four bits, labelled with b0 xor b1."""
    columns = generate_bit_columns(600, 4)
    return build_table(columns["b0"] ^ columns["b1"], **columns)


def test_tic_tac_toe_model_file_reproduces_reported_accuracy(tmp_path, capsys):
    model_path = tmp_path / "adapted.toml"
    assert invoke(["adapt", str(TIC_TAC_TOE_PATH), "--label", "label", "--out", str(model_path), "--json"]) == 0
    result = json.loads(capsys.readouterr().out)
    assert (result["final_from"], result["final_labelled"]) == (766, 192)
    assert result["adapted"]["accuracy"] >= 0.97
    assert tomllib.loads(model_path.read_text()) == result["model"]

    summary = postprob.run(TIC_TAC_TOE_PATH, model_path, out=tmp_path / "run")
    postprob.export(tmp_path / "run", tmp_path / "run.parquet")
    holdout_rows = parquet.read_table(tmp_path / "run.parquet")[766:].to_pylist()
    assert np.mean([row["decision"] == row["label"] for row in holdout_rows]) == result["adapted"]["accuracy"]
    assert summary.characteristics == result["adapted"]["characteristics"] <= 24


@pytest.mark.parametrize("encode_bits", [np.asarray, np.array(["no", "yes"]).take], ids=["numbers", "categories"])
def test_search_finds_three_bit_parity_among_thirty_noise_columns(encode_bits):
    columns = generate_bit_columns(1500, 33)
    labels = columns["b4"] ^ columns["b17"] ^ columns["b29"]
    result = run_short_search(build_table(labels, **{name: encode_bits(bits) for name, bits in columns.items()}))
    assert result.adapted.accuracy == 1
    assert set(result.model["columns"]) == {"b4", "b17", "b29"}


@pytest.mark.parametrize("seed", range(3))
def test_random_labels_give_no_gain(seed):
    rng = np.random.default_rng(100 + seed)
    result = run_short_search(build_table(rng.random(1000) < 0.5, x=rng.random(1000), **generate_bit_columns(1000, 8)))
    assert result.verdict != "better"
    assert result.gain_over_blind.interval[0] <= 0
    assert "Found nothing better" in result.toml()


def test_better_verdict_requires_gain_over_blind_model():
    data = build_table(np.random.default_rng(5).random(2000) < 0.2, **generate_bit_columns(2000, 2))
    wrong_knowledge = [{"value": 0, "probabilities": {"0": 0.1, "1": 0.9}}]
    start_model = {"characteristic": [{"kind": "category", "column": "b0", "known": wrong_knowledge}]}
    result = run_short_search(data, start_model)
    assert result.gain.interval[0] > 0
    assert result.finding == "Found nothing better: the adapted model shows no gain over a blind guess."


def test_search_is_independent_of_holdout():
    data = build_xor_table()
    noise_holdout = build_table(np.arange(120) % 3, **generate_bit_columns(120, 4, seed=9))
    result = run_short_search(data, "bayes")
    noise_result = run_short_search(pa.concat_tables([data[:480], noise_holdout]), "bayes")
    assert (result.model, result.steps) == (noise_result.model, noise_result.steps)
    assert (result.verdict, result.adapted.accuracy, noise_result.verdict) == ("better", 1, "no gain")
    assert result.gain.mean == pytest.approx(1 - result.start.accuracy)


def test_search_keeps_only_informative_user_characteristics():
    uninformative = [{"kind": "category", "column": name} for name in ("b2", "b3")]
    informative = {"kind": "earlier", "name": "a week ago", "of": "b0", "lag": 7, "edges": [1]}
    columns = generate_bit_columns(600, 4)
    data = build_table(np.roll(columns["b0"], 7), **columns)
    result = run_short_search(data, {"characteristic": [*uninformative, informative]})
    counted_names = [table["name"] for table in result.model["characteristic"] if table.get("count", True)]
    assert counted_names == ["a week ago"]


def test_search_joins_a_threshold_and_a_lag():
    x = np.random.default_rng(0).random(1500)
    colour = np.array(["red", "blue"])[generate_bit_columns(1500, 1, seed=1)["b0"]]
    labels = (x > 0.83) | (np.roll(colour, 1) == "red")
    result = run_short_search(build_table(labels, x=x, colour=colour), limit=1)
    tables_by_kind = {table["kind"]: table for table in result.model["characteristic"]}
    assert tables_by_kind["earlier"]["of"] == "colour"
    assert min(abs(edge - 0.83) for edge in tables_by_kind["number"]["edges"]) < 0.02
    assert result.adapted.characteristics == 1
    assert result.verdict != "worse"
    assert result.adapted.accuracy > 0.97


def test_loss_table_determines_selected_columns():
    """`side` separates the frequent patterns a and b. `alarm` marks the rare c, which needs another action."""
    rng = np.random.default_rng(0)
    side = rng.choice(["a", "b"], 2000)
    alarm = rng.random(2000) < 0.05
    data = pa.table({"side": side, "alarm": alarm, "label": np.where(alarm, "c", side)})
    loss = {"pass": {"a": 0, "b": 0, "c": 50}, "stop": {"a": 1, "b": 1, "c": 0}}
    result = run_short_search(data, {"decision": {"loss": loss}})
    assert (result.adapted.loss, set(result.model["columns"])) == (0, {"alarm"})
    assert result.blind.loss == pytest.approx(1 - alarm[1600:].mean())
    assert tomllib.loads(result.toml())["decision"]["loss"] == loss
    assert "side" in run_short_search(data).model["columns"]


def test_run_directory_gives_same_result_as_its_data_and_is_unchanged(tmp_path):
    head = postprob.run(build_xor_table(), "bayes", out=tmp_path, delay=5).head
    result = run_short_search(tmp_path, label="label")
    assert result == run_short_search(build_xor_table(), "bayes", delay=5)
    assert (result.model["delay"], postprob.verify(tmp_path).head) == (5, head)
    with pytest.raises(postprob.InputError, match="delay was 5 and is now 1"):
        postprob.adapt(tmp_path, delay=1)


def test_run_directory_supplies_its_latest_rule_and_added_columns(tmp_path):
    data = build_xor_table()
    loss = {"0": {"0": 0, "1": 7}, "1": {"0": 7, "1": 0}}
    postprob.run(data[:100].drop_columns("b1"), "bayes", out=tmp_path)
    postprob.run(data[100:], {"decision": {"loss": loss}}, out=tmp_path, resume=True)
    result = run_short_search(tmp_path)
    assert result.adapted.loss == 0
    assert result.start.loss == pytest.approx(7 * (1 - result.start.accuracy))


def test_ignored_and_audited_columns_are_not_used():
    data = build_xor_table()
    data = data.append_column("leak", data["label"]).append_column("group", data["label"])
    result = run_short_search(data, {"audit": ["group"]}, ignore="leak")
    assert not {"leak", "group"} & set(result.model["columns"])


@pytest.mark.parametrize("kind", ["text", "time", "array"])
def test_search_learns_from_column_kind(kind):
    rng = np.random.default_rng(0)
    labels = rng.integers(2, size=600)
    columns_by_kind = {
        "text": [f"order {k} was {('fine', 'awful')[label]} this time" for k, label in enumerate(labels)],
        "time": (np.arange(600) * 24 + 3 + 12 * labels).astype("datetime64[h]").astype("datetime64[s]"),
        "array": (rng.normal(size=(600, 4)) + 4 * labels[:, None]).tolist(),
    }
    declared_kinds = {"x": "text"} if kind == "text" else None
    result = run_short_search(build_table(labels, x=columns_by_kind[kind]), columns=declared_kinds, speedup=0)
    assert result.adapted.accuracy > 0.97


@pytest.mark.parametrize(
    "columns",
    [
        {"x": np.arange(200.0), "label": ["a"] * 200},
        {"empty": pa.nulls(200, pa.float64()), "constant": np.ones(200), "extreme": [np.inf, -1e308, 1e308, 0] * 50},
        {"last label": ["p", "q"] * 100, 'a "name"\n': [f"u{k}" for k in range(200)]},
    ],
    ids=["one pattern", "null, constant and extreme numbers", "colliding and quoted names"],
)
def test_degenerate_data_give_runnable_model_file(columns):
    data = pa.table({"label": ["a", "b"] * 100} | columns)
    result = postprob.adapt(data, experiments=15)
    assert tomllib.loads(result.toml()) == result.model
    assert postprob.run(data, result.model).events == 200


def test_search_respects_size_time_and_experiment_limits():
    result = postprob.adapt(TIC_TAC_TOE_PATH, limit=5, speedup=6, experiments=50)
    assert postprob.run(TIC_TAC_TOE_PATH, result.model).characteristics == result.adapted.characteristics <= 5
    assert result.adapted.time <= 1 / 6
    assert result.experiments <= 50


def test_copy_of_inputs_has_no_name_in_temporary_directory(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))

    def stop_search(count, fraction):
        raise InterruptedError(list(tmp_path.iterdir()))

    with pytest.raises(InterruptedError, match=r"^\[\]$"):
        postprob.adapt(TIC_TAC_TOE_PATH, watch=stop_search)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--limit", "0"], "limit cannot be 0"),
        (["--holdout", "1"], "holdout cannot be 1"),
        (["--holdout", "0.001"], "too few"),
        (["--speedup", "-1"], "speedup cannot be -1"),
        (["--speedup", "1000"], "no model is 1000 times as quick"),
        (["--delay", "900"], "fewer than 16 labels arrive"),
        (["--label", "winner"], "winner"),
        (["--out", str(TIC_TAC_TOE_PATH)], "exists"),
    ],
)
def test_invalid_option_is_rejected_without_writing_a_file(tmp_path, capsys, arguments, message):
    assert invoke(["adapt", str(TIC_TAC_TOE_PATH), "--out", str(tmp_path / "adapted.toml"), *arguments]) == 2
    assert message in capsys.readouterr().err
    assert not list(tmp_path.iterdir())
