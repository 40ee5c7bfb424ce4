"""Validation of a sweep's plan, and its expansion into trials."""

from pathlib import Path

import pytest

from commands.sweep.helpers import write_fruit_csv, write_sweep_plan
from postprob import PostprobError
from postprob.commands.sweep.plan import read_plan


@pytest.fixture
def minimal_plan(tmp_path):
    return {"data": {"fruit": write_fruit_csv(tmp_path / "fruit.csv", 20)}, "models": {"plain": "bayes"}}


def list_trial_keys(plan):
    return [trial.key for trial in read_plan(plan).trials]


def test_trials_are_cartesian_product_of_data_models_settings_and_seeds(minimal_plan, tmp_path):
    settings = {"combiner": {"smoothing": [1, 4]}, "memory": ["1MB", "2MB", "1MB"]}
    plan = minimal_plan | {"settings": settings, "seeds": [5, 6, 7]}
    plan["data"]["late"] = {"path": "fruit.csv", "delay": 3}
    plan["models"]["small"] = {"characteristic": [{"kind": "category", "column": "colour"}]}
    trials = read_plan(write_sweep_plan(tmp_path, plan)).trials
    assert len({trial.key for trial in trials}) == len(trials) == 2 * 2 * (2 * 2) * 3
    assert str(trials[-1]) == "small combiner.smoothing=4 memory=2MB on late, seed 7"
    model = trials[-1].model
    assert (model["delay"], model["combiner"]["smoothing"], model["memory"], model["seed"]) == (3, 4, 2 << 20, 7)


def test_setting_overrides_dataset_option(minimal_plan):
    data = {"late": {"path": minimal_plan["data"]["fruit"], "delay": 3}}
    plan = minimal_plan | {"data": data, "settings": {"delay": [0, 9]}}
    assert [trial.model["delay"] for trial in read_plan(plan).trials] == [0, 9]


def test_trial_key_depends_on_file_content_and_model_but_not_on_names_or_paths(minimal_plan, tmp_path):
    original_keys = list_trial_keys(minimal_plan)
    renamed_plan = {
        "data": {"other": write_fruit_csv(tmp_path / "moved.csv", 20)},
        "models": {"same": {"preset": "bayes"}},
    }
    assert list_trial_keys(renamed_plan) == original_keys
    assert list_trial_keys(minimal_plan | {"settings": {"combiner.smoothing": [3]}}) != original_keys
    write_fruit_csv(tmp_path / "fruit.csv", 21)
    assert list_trial_keys(minimal_plan) != original_keys


def test_ranking_by_mean_loss_requires_one_loss_table(minimal_plan):
    def build_plan(first_cost, second_cost):
        tables = [{"eat": {"cherry": 0, "lemon": cost}} for cost in (first_cost, second_cost)]
        models = {name: {"decision": {"loss": table}} for name, table in zip("ab", tables, strict=True)}
        return minimal_plan | {"rank_by": "mean_loss", "models": models}

    assert len(read_plan(build_plan(5, 5)).trials) == 2
    with pytest.raises(PostprobError, match="one loss table, but those of a and b differ"):
        read_plan(build_plan(5, 0.05))


def test_dataset_passes_on_only_given_read_options(minimal_plan):
    options = {"separator": ",", "quoting": "none", "time_format": "%Y", "time_unit": "ms", "time_zone": "UTC"}
    [trial] = read_plan(minimal_plan | {"data": {"fruit": {"path": minimal_plan["data"]["fruit"], **options}}}).trials
    assert trial.dataset.file_options == options


def test_trial_key_depends_on_partition_values(minimal_plan, tmp_path):
    partition_directory = tmp_path / "sales/country=DE"
    partition_directory.mkdir(parents=True)
    write_fruit_csv(partition_directory / "part.csv", 20)
    plan = minimal_plan | {"data": {"sales": str(tmp_path / "sales")}}
    original_keys = list_trial_keys(plan)
    partition_directory.rename(tmp_path / "sales/country=FR")
    assert list_trial_keys(plan) != original_keys


def test_example_plan_is_valid():
    assert len(read_plan(Path(__file__).parents[3] / "examples/sweep.toml").trials) == 12


@pytest.mark.parametrize(
    ("invalid_keys", "message"),
    [
        ({"seed": [1]}, "seed is not a key of a plan\nThe nearest names: seeds"),
        ({"seeds": 3}, "seeds: input should be a valid list"),
        ({"rank_by": "unknown"}, "rank_by: "),
        ({"data": {}}, "data: "),
        ({"data": {"a": "absent.csv"}}, "absent.csv"),
        ({"data": {"a": {"label": "y"}}}, "data.a has no path"),
        ({"data": {"a": {"path": "fruit.csv", "lable": "y"}}}, 'no option "lable"'),
        ({"models": {"m": "absent.toml"}}, "absent.toml"),
        ({"settings": {"memory": "1MB"}}, "settings.memory lists no values"),
        ({"settings": {"combiner.smothing": [1]}}, "model plain: combiner.smothing is not a key"),
        ({"settings": {"preset.kind": [1]}}, 'cannot reach "kind"'),
        ({"settings": {"seed": [1]}}, "seed is not a setting"),
        ({"settings": {"delay": list(range(400))}, "seeds": list(range(400))}, "160,000 trials"),
    ],
)
def test_invalid_plan_is_rejected_with_file_name_and_cause(minimal_plan, tmp_path, invalid_keys, message):
    with pytest.raises(PostprobError, match=f"(?s)plan.toml: .*{message}") as raised:
        read_plan(write_sweep_plan(tmp_path, minimal_plan | invalid_keys))
    assert raised.value.exit_status == 2
