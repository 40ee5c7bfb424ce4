"""The levels of candidate features, against values worked out from the definitions."""

import numpy as np
import pyarrow as pa

import postprob
from postprob.commands.adapt.candidate_features import build_candidate_features
from postprob.commands.adapt.evaluation import SearchSample
from postprob.log.reader import LogReader
from postprob.model.loading import parse_model

ROW_COUNT = 60
LABEL_INDICES = np.arange(ROW_COUNT) % 3


def build_features_by_name(run_directory, columns, **settings):
    """Log `columns` with the labels a, b, c, a, ..., and return their candidate features."""
    data = pa.table({**columns, "label": np.array(["a", "b", "c"])[LABEL_INDICES]})
    model = {"preset": "bayes", **settings}
    postprob.run(data, model, out=run_directory)
    sample = SearchSample(LogReader(run_directory), ROW_COUNT)
    features = build_candidate_features(parse_model(model), sample.batches, sample.columns, LABEL_INDICES)
    return {feature.table["name"]: feature for feature in features}


def test_last_label_is_the_last_to_have_arrived(tmp_path):
    features = build_features_by_name(tmp_path, {"x": np.ones(ROW_COUNT)}, delay=4)
    missing_level = 3
    assert features["last label"].levels.tolist() == [missing_level] * 5 + LABEL_INDICES[:-5].tolist()
    assert features["label 3 back"].levels.tolist() == [missing_level] * 7 + LABEL_INDICES[:-7].tolist()


def test_constant_column_gives_no_feature(tmp_path):
    features = build_features_by_name(tmp_path, {"x": np.ones(ROW_COUNT)})
    assert list(features) == ["last label", "label 2 back", "label 3 back", "lately"]


def test_number_its_lag_and_its_difference_are_binned_at_their_edges(tmp_path):
    x = np.random.default_rng(0).integers(100, size=ROW_COUNT) + 0.5
    features = build_features_by_name(tmp_path, {"x": x})
    binned = features["x in 6 ranges"]
    assert binned.levels.tolist() == np.digitize(x, binned.table["edges"]).tolist()
    missing_level = 4
    for name, values in [("last x in 4 ranges", x[:-1]), ("change in x in 4 ranges", np.diff(x))]:
        assert features[name].levels.tolist() == [missing_level, *np.digitize(values, features[name].table["edges"])]


def test_weekday_levels_start_on_monday(tmp_path):
    monday = np.datetime64("2024-01-01T00:00:00")
    features = build_features_by_name(tmp_path, {"day": monday + np.arange(ROW_COUNT) * np.timedelta64(1, "D")})
    assert features["weekday of day"].levels.tolist() == [t % 7 for t in range(ROW_COUNT)]
