"""The report of one run: the values and figures for `templates/run.html`."""

from collections.abc import Iterable, Mapping, Sequence
from heapq import nlargest
from os import PathLike

from postprob.metrics.measurement import measure
from postprob.metrics.report_kinds import RUN_REPORT
from postprob.metrics.reports.regions import RegionPlotter, Regions
from postprob.metrics.reports.rendering import write_page
from postprob.metrics.reports.run_figures import (
    plot_calibration,
    plot_confusion_matrix,
    plot_importance,
    plot_learning_curve,
    plot_mean_loss,
    plot_reject_curve,
)
from postprob.metrics.results import ActionScores, Metrics, PatternScores, Scores
from postprob.schema.outcomes import Outcomes
from postprob.schema.output_file import OutputFile

MAX_LISTED_PATTERNS = 30
MAX_LISTED_ACTIONS = 30
MAX_PLOTTED_CHARACTERISTICS = 12
MAX_PLOTTED_CONSTANT_ACTIONS = 8


def write_run_report(
    path: str | PathLike[str] | OutputFile,
    *,
    title: str,
    facts: Mapping[str, str],
    stretches: Iterable[Outcomes],
    importance: Sequence[tuple[str, float]],
    regions: Regions | None,
    by: str | None = None,
    window: int | None = None,
) -> Metrics:
    """Measure `stretches`, the consecutive batches of a run, in one pass. Write the page and return the metrics.

    `facts` are name-value pairs shown below the title. `importance` gives each characteristic's share of the
    evidence. The batches must include the input columns that `regions` and `by` name. Empty sections are omitted.
    An existing file at `path` is replaced only if it is an earlier run report.
    """
    output = path if isinstance(path, OutputFile) else OutputFile(path, RUN_REPORT)
    region_plotter = RegionPlotter(regions) if regions else None
    batches = region_plotter.sample_batches(stretches) if region_plotter else stretches
    metrics = measure(batches, window=window, by=by)

    overall = metrics.overall
    top_patterns = _select_top_patterns(overall)
    top_characteristics = nlargest(MAX_PLOTTED_CHARACTERISTICS, importance, key=lambda item: abs(item[1]))
    constant_losses = _rank_constant_actions(overall)

    figures = {
        "learning_curve": plot_learning_curve(metrics),
        "regions": region_plotter.plot_regions() if region_plotter else None,
        "importance": plot_importance(top_characteristics) if top_characteristics else None,
        "confusion": None,
        "calibration": plot_calibration(overall.calibration) if overall.calibration else None,
        "reject_curve": plot_reject_curve(metrics.reject_curve) if metrics.reject_curve else None,
        "mean_loss": None,
    }
    if top_patterns and overall.confusion is not None:
        figures["confusion"] = plot_confusion_matrix(top_patterns, overall.confusion)
    if overall.mean_loss is not None:
        figures["mean_loss"] = plot_mean_loss(overall.mean_loss, constant_losses[:MAX_PLOTTED_CONSTANT_ACTIONS])

    write_page(
        output,
        "run.html",
        title=title,
        facts=facts,
        metrics=metrics,
        overall=overall,
        figures=figures,
        top_patterns=top_patterns,
        top_actions=_select_top_actions(overall),
        constant_losses=constant_losses,
        characteristic_count=len(importance),
        plotted_characteristic_count=len(top_characteristics),
        region_sample_size=region_plotter.sample_size if region_plotter else 0,
    )
    return metrics


def _select_top_patterns(scores: Scores) -> dict[str, PatternScores]:
    """Select the patterns with the most labels, in the run's order. Select none if no input has a label."""
    patterns = scores.patterns
    if not scores.labelled or not patterns:
        return {}
    top_names = set(nlargest(MAX_LISTED_PATTERNS, patterns, key=lambda name: patterns[name].labelled))
    return {name: pattern_scores for name, pattern_scores in patterns.items() if name in top_names}


def _select_top_actions(scores: Scores) -> dict[str, ActionScores]:
    """Select the most frequent actions, in descending order of frequency."""
    if not scores.events or not scores.actions:
        return {}
    return dict(nlargest(MAX_LISTED_ACTIONS, scores.actions.items(), key=lambda item: item[1].taken))


def _rank_constant_actions(scores: Scores) -> list[tuple[str, float]]:
    """Return (action, mean loss of always taking it), in ascending order of loss.

    Only the actions that every loss table of the run includes are comparable with the rule, so others are omitted.
    """
    constant_losses = [
        (name, action_scores.constant_loss)
        for name, action_scores in (scores.actions or {}).items()
        if action_scores.constant_loss is not None and action_scores.priced == scores.priced
    ]
    return sorted(constant_losses, key=lambda item: item[1])
