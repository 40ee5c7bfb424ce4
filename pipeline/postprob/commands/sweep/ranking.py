"""Rank the candidates of a sweep. A candidate is a model with one combination of settings.

Scores are first averaged over seeds, which share a stream and are therefore not independent. The confidence interval
is Student's t interval on the differences from the best candidate, one for each data set.
"""

import math
from collections import defaultdict
from collections.abc import Sequence
from statistics import fmean, stdev

from postprob.commands.sweep.plan import Metric
from postprob.commands.sweep.trials import Trial, TrialResult
from postprob.metrics.batch_means import compute_t_quantile_975
from postprob.metrics.results import RankingEntry


def rank_candidates(results: Sequence[tuple[Trial, TrialResult]], metric: Metric) -> list[RankingEntry]:
    """Return the candidates best first, with ties in the plan's order.

    A candidate that has no score on a data set where another has one is listed last, without a rank or a mean.
    """
    results_by_candidate: dict[str, list[tuple[Trial, TrialResult]]] = defaultdict(list)
    for trial, result in results:
        results_by_candidate[trial.candidate_name].append((trial, result))
    scores_by_candidate = {name: _average_over_seeds(group, metric) for name, group in results_by_candidate.items()}
    scored_datasets = {dataset for scores in scores_by_candidate.values() for dataset in scores}
    sign = -1 if metric == "accuracy" else 1

    def compute_sort_key(name: str) -> tuple[int, float]:
        scores = scores_by_candidate[name]
        return -len(scores), sign * math.fsum(scores.values())

    ranked_names = sorted(scores_by_candidate, key=compute_sort_key)
    best_scores = scores_by_candidate[ranked_names[0]]
    entries = []
    for rank, name in enumerate(ranked_names, 1):
        scores = scores_by_candidate[name]
        trial_results = [result for _, result in results_by_candidate[name]]
        is_complete = bool(scores) and scores.keys() == scored_datasets
        differences = []
        if rank > 1:
            differences = [scores[dataset] - best_scores[dataset] for dataset in scores if dataset in best_scores]
        entries.append(
            RankingEntry(
                name=name,
                rank=rank if is_complete else None,
                mean=fmean(scores.values()) if is_complete else None,
                difference=fmean(differences) if differences else None,
                interval=_compute_confidence_interval(differences),
                scores=scores,
                trials=len(trial_results),
                failed=sum(result.error is not None for result in trial_results),
                seconds=sum(result.seconds or 0 for result in trial_results),
            )
        )
    return entries


def _average_over_seeds(results: Sequence[tuple[Trial, TrialResult]], metric: Metric) -> dict[str, float]:
    """Return the mean of `metric` by data set name, over the trials that have a value for it."""
    scores_by_dataset: dict[str, list[float]] = defaultdict(list)
    for trial, result in results:
        score = getattr(result, metric)
        if score is not None:
            scores_by_dataset[trial.dataset.name].append(score)
    return {dataset: fmean(scores) for dataset, scores in scores_by_dataset.items()}


def _compute_confidence_interval(differences: Sequence[float]) -> tuple[float, float] | None:
    if len(differences) < 2:
        return None
    mean = fmean(differences)
    half_width = compute_t_quantile_975(len(differences) - 1) * stdev(differences) / math.sqrt(len(differences))
    return mean - half_width, mean + half_width
