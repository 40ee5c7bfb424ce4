"""The report that compares the models of a sweep: the values and the figure for `templates/sweep.html`."""

from collections.abc import Mapping, Sequence
from os import PathLike

from matplotlib.figure import Figure

from postprob.metrics.report_kinds import SWEEP_REPORT
from postprob.metrics.reports.formatting import abbreviate_name
from postprob.metrics.reports.plotting import (
    ACCENT_COLOUR,
    DARK_GREY,
    LIGHT_GREY,
    TEXT_COLOUR,
    render_svg,
    set_percent_ticks,
)
from postprob.metrics.reports.rendering import write_page
from postprob.metrics.results import RankingEntry
from postprob.schema.output_file import OutputFile

MAX_PLOTTED_MODELS = 30


def write_sweep_report(
    path: str | PathLike[str], *, title: str, metric: str, ranking: Sequence[RankingEntry], failures: Mapping[str, str]
) -> None:
    """Write the page for `ranking`, which is ordered by `metric`. `failures` maps trial names to error messages."""
    # Accuracy is a fraction to maximize. Every other metric is a loss to minimize.
    is_accuracy = metric == "accuracy"
    select_best = max if is_accuracy else min
    data_sets = dict.fromkeys(data_set for entry in ranking for data_set in entry.scores)
    best_score_by_data_set = {
        data_set: select_best(entry.scores[data_set] for entry in ranking if data_set in entry.scores)
        for data_set in data_sets
    }
    difference_figure = None
    if any(entry.difference is not None for entry in ranking):
        difference_figure = _plot_differences(ranking[:MAX_PLOTTED_MODELS], as_percent=is_accuracy)
    trial_count = sum(entry.trials for entry in ranking)
    write_page(
        OutputFile(path, SWEEP_REPORT),
        "sweep.html",
        title=title,
        facts={
            "Ranked by": metric.replace("_", " "),
            "Models": f"{len(ranking):,}",
            "Data sets": f"{len(data_sets):,}",
            "Trials": f"{trial_count:,}, of which {len(failures):,} failed",
        },
        ranking=ranking,
        is_accuracy=is_accuracy,
        best_score_by_data_set=best_score_by_data_set,
        difference_figure=difference_figure,
        failures=failures,
    )


def _plot_differences(ranking: Sequence[RankingEntry], *, as_percent: bool) -> bytes:
    """Plot each model's difference from the top-ranked one: by data set, and as a mean with its interval."""
    top_entry, *other_entries = ranking

    def draw_figure(figure: Figure) -> None:
        axes = figure.subplots()
        axes.axvline(0, color=DARK_GREY, linewidth=0.8)
        for row, entry in enumerate(other_entries):
            differences = [
                score - top_entry.scores[data_set]
                for data_set, score in entry.scores.items()
                if data_set in top_entry.scores
            ]
            axes.plot(differences, [row] * len(differences), "|", color=LIGHT_GREY, markersize=11, markeredgewidth=1.4)
            if entry.interval:
                axes.plot(entry.interval, [row, row], color=ACCENT_COLOUR, linewidth=2)
            if entry.difference is not None:
                axes.plot(entry.difference, row, "o", color=ACCENT_COLOUR)
        model_names = [abbreviate_name(entry.name, 48) for entry in other_entries]
        axes.set_yticks(range(len(other_entries)), model_names, color=TEXT_COLOUR)
        axes.set_ylim(len(other_entries) - 0.5, -0.5)
        axes.grid(axis="y", visible=False)
        if as_percent:
            set_percent_ticks(axes.xaxis)

    return render_svg(draw_figure, height_inches=0.5 + 0.3 * len(other_entries), wide=True)
