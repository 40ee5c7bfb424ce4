"""The ranking of a sweep's candidates, and its confidence intervals."""

import pytest

from postprob.commands.sweep.ranking import rank_candidates
from postprob.commands.sweep.trials import Dataset, Trial, TrialResult


def rank_scores(metric="accuracy", **scores_by_model):
    """Rank models whose scores are given as `scores[dataset_index][seed]`. None stands for a failed trial."""
    results = []
    for model_name, scores_by_dataset in scores_by_model.items():
        for dataset_index, scores in enumerate(scores_by_dataset):
            dataset = Dataset(f"dataset {dataset_index}", location="", file_options={}, fingerprints=[])
            for seed, score in enumerate(scores):
                trial = Trial(dataset, model_name, settings={}, model={"seed": seed}, versions={})
                result = TrialResult(error="failed") if score is None else TrialResult(**{metric: score})
                results.append((trial, result))
    return rank_candidates(results, metric)


def test_interval_is_paired_by_dataset_after_averaging_over_seeds():
    first, second = rank_scores(b=[[0.48, 0.50], [0.68], [0.87]], a=[[0.5], [0.7], [0.9]])
    assert (first.name, first.rank, first.mean, first.interval) == ("a", 1, pytest.approx(0.7), None)
    # The differences -0.01, -0.02 and -0.03 have a standard deviation of 0.01. With 2 degrees of freedom, t = 4.3027.
    assert second.difference == pytest.approx(-0.02)
    assert second.interval == pytest.approx((-0.04484, 0.00484), abs=1e-5)


def test_lowest_loss_ranks_first():
    assert [entry.name for entry in rank_scores("log_loss", a=[[0.5]], b=[[0.3]], c=[[0.4]])] == ["b", "c", "a"]


def test_single_dataset_gives_no_interval():
    _, second = rank_scores(a=[[0.9, 0.8, 0.7]], b=[[0.5, 0.6, 0.4]])
    assert second.interval is None


def test_candidate_that_fails_on_one_dataset_has_no_rank():
    first, second = rank_scores(incomplete=[[0.95], [None]], complete=[[0.9], [0.5]])
    assert (first.name, second.rank, second.mean, second.failed) == ("complete", None, None, 1)
    assert second.difference == pytest.approx(0.05)


def test_dataset_on_which_all_candidates_fail_is_excluded():
    entries = rank_scores(a=[[0.9], [None]], b=[[0.8], [None]])
    assert [(entry.rank, entry.mean) for entry in entries] == [(1, 0.9), (2, 0.8)]


def test_no_candidate_has_a_rank_if_all_trials_fail():
    assert [(entry.rank, entry.failed) for entry in rank_scores(a=[[None, None]])] == [(None, 2)]
