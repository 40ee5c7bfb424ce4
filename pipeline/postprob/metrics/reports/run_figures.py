"""The figures that the run report draws from `Metrics`. Each `plot_` function returns an SVG document."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter, MaxNLocator

from postprob.metrics.arrays import CountArray, FloatArray
from postprob.metrics.reports.formatting import abbreviate_name, format_decimal, format_percent
from postprob.metrics.reports.plotting import (
    ACCENT_COLOUR,
    DARK_GREY,
    LIGHT_GREY,
    TEXT_COLOUR,
    hide_frame,
    render_svg,
    set_percent_ticks,
)
from postprob.metrics.results import CalibrationBin, Metrics, PatternScores, RejectPoint, Window

PANEL_TITLE_BY_METRIC = {"accuracy": "Accuracy", "log_loss": "Log loss", "mean_loss": "Mean loss"}
MAX_MARKER_COUNT = 80
MAX_ANNOTATED_PATTERN_COUNT = 6
MAX_UNROTATED_LABEL_CHARACTERS = 55
CONFUSION_COLOUR_MAP = LinearSegmentedColormap.from_list("confusion", ["#f7f9fb", ACCENT_COLOUR])
ANNOTATED_REJECT_RATES = (0.1, 0.3, 0.5)


def plot_learning_curve(metrics: Metrics) -> bytes | None:
    """Plot accuracy, log loss and mean loss by window, each if it is defined. Return None if none of them is."""
    metric_names = [name for name in PANEL_TITLE_BY_METRIC if getattr(metrics.overall, name) is not None]
    if not metric_names:
        return None
    # A last window that is less than a quarter full is mostly noise, and would dominate the axis limits.
    windows = [window for window in metrics.windows if 4 * window.scores.events >= metrics.window] or metrics.windows

    def draw_figure(figure: Figure) -> None:
        panels = figure.subplots(1, len(metric_names), squeeze=False)[0]
        for axes, metric_name in zip(panels, metric_names, strict=True):
            _draw_metric_panel(axes, windows, metric_name)
            axes.axhline(getattr(metrics.overall, metric_name), color=DARK_GREY, linewidth=0.9, linestyle="--")
        accuracy_panel = panels[0]
        set_percent_ticks(accuracy_panel.yaxis)
        low, high = accuracy_panel.get_ylim()
        accuracy_panel.set_ylim(max(low, -0.01), min(high, 1.01))

    return render_svg(draw_figure, height_inches=2.9, wide=True)


def _draw_metric_panel(axes: Axes, windows: Sequence[Window], metric_name: str) -> None:
    window_ends = [window.first + window.scores.events for window in windows]
    values = np.array([getattr(window.scores, metric_name) for window in windows], dtype=float)
    marker_indices = _select_marker_indices(values)
    axes.plot(
        window_ends, values, color=ACCENT_COLOUR, linewidth=1.5, marker="o", markersize=2.5, markevery=marker_indices
    )
    axes.set(title=PANEL_TITLE_BY_METRIC[metric_name], xlabel="inputs", xlim=(windows[0].first, None))
    axes.xaxis.set_major_locator(MaxNLocator(6, steps=[1, 2, 5, 10], integer=True))
    axes.xaxis.set_major_formatter(EngFormatter(sep=""))


def _select_marker_indices(values: FloatArray) -> list[int]:
    """Select all points of a short curve. Of a long one, select those between two NaNs, which no line would show."""
    if len(values) <= MAX_MARKER_COUNT:
        return list(range(len(values)))
    is_gap = np.pad(np.isnan(values), 1, constant_values=True)
    return np.flatnonzero(is_gap[:-2] & is_gap[2:]).tolist()


def plot_confusion_matrix(patterns: Mapping[str, PatternScores], confusion: Mapping[str, Mapping[str, int]]) -> bytes:
    """Plot the rows and columns of `confusion` that belong to `patterns`, with each row normalized to sum to 1."""
    counts, extra_column_names = _build_confusion_counts(patterns, confusion)
    fractions = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)
    row_names = [abbreviate_name(name, 14) for name in patterns]
    column_names = row_names + extra_column_names
    is_annotated = len(row_names) <= MAX_ANNOTATED_PATTERN_COUNT
    # Without annotations, the square root keeps rare confusions visible.
    intensities = fractions if is_annotated else np.sqrt(fractions)
    label_characters = len(column_names) * max(map(len, column_names))
    rotation = 90 if label_characters > MAX_UNROTATED_LABEL_CHARACTERS else 0
    font_size = 8.5 if len(row_names) <= 20 else 7

    def draw_figure(figure: Figure) -> None:
        axes = figure.subplots()
        axes.pcolormesh(intensities, cmap=CONFUSION_COLOUR_MAP, vmin=0, vmax=1, edgecolors="white", linewidth=0.5)
        axes.set_xticks(np.arange(len(column_names)) + 0.5, column_names, rotation=rotation, fontsize=font_size)
        axes.set_yticks(np.arange(len(row_names)) + 0.5, row_names, fontsize=font_size)
        axes.set(xlabel="guess", ylabel="label", ylim=(len(row_names), 0))
        hide_frame(axes)
        if is_annotated:
            for (row, column), fraction in np.ndenumerate(fractions):
                text = f"{counts[row, column]:,}\n{format_percent(fraction)}"
                colour = "white" if fraction > 0.65 else TEXT_COLOUR
                axes.text(column + 0.5, row + 0.5, text, ha="center", va="center", color=colour)

    return render_svg(draw_figure, height_inches=3.6 if is_annotated else 4.8)


def _build_confusion_counts(
    patterns: Mapping[str, PatternScores], confusion: Mapping[str, Mapping[str, int]]
) -> tuple[CountArray, list[str]]:
    """Return the dense matrix of `patterns`, and the names of its extra columns.

    The extra columns count the predictions outside `patterns` and the inputs without a prediction, if there are any.
    """
    rows = [confusion.get(label, {}) for label in patterns]
    square_counts = np.array([[row.get(prediction, 0) for prediction in patterns] for row in rows])
    predicted_counts = np.array([sum(row.values()) for row in rows])
    label_counts = np.array([scores.labelled for scores in patterns.values()])
    remainders = {
        "(other)": predicted_counts - square_counts.sum(axis=1),
        "(no guess)": label_counts - predicted_counts,
    }
    extra_columns = {name: column for name, column in remainders.items() if column.any()}
    return np.column_stack([square_counts, *extra_columns.values()]), list(extra_columns)


def plot_calibration(bins: Sequence[CalibrationBin]) -> bytes:
    """Plot the reliability diagram: the accuracy of the most probable pattern against its mean probability."""
    confidences = [calibration_bin.confidence for calibration_bin in bins]
    accuracies = [calibration_bin.accuracy for calibration_bin in bins]
    max_bin_size = max(calibration_bin.labelled for calibration_bin in bins)
    marker_areas = [10 + 170 * calibration_bin.labelled / max_bin_size for calibration_bin in bins]
    diagonal = [min(bins[0].low, *accuracies), 1]

    def draw_figure(figure: Figure) -> None:
        axes = figure.subplots()
        axes.plot(diagonal, diagonal, color=DARK_GREY, linewidth=0.9, linestyle="--")
        axes.plot(confidences, accuracies, color=ACCENT_COLOUR, linewidth=1.5)
        axes.scatter(
            confidences, accuracies, marker_areas, color=ACCENT_COLOUR, edgecolors="white", zorder=3, clip_on=False
        )
        axes.set(xlabel="probability of the most probable pattern", ylabel="how often it was the label")
        set_percent_ticks(axes.xaxis, axes.yaxis)

    return render_svg(draw_figure)


def plot_reject_curve(curve: Sequence[RejectPoint]) -> bytes:
    """Plot the error rate on the accepted inputs against the reject rate."""
    reject_rates = [point.reject_rate for point in curve]
    error_rates = [point.error for point in curve]

    def draw_figure(figure: Figure) -> None:
        axes = figure.subplots()
        axes.fill_between(reject_rates, error_rates, color=LIGHT_GREY, alpha=0.18, linewidth=0)
        axes.plot(reject_rates, error_rates, color=ACCENT_COLOUR, linewidth=1.5)
        for point in _select_annotated_points(curve):
            position = (point.reject_rate, point.error)
            text = f"below {format_percent(point.threshold)}"
            axes.plot(*position, "o", color=ACCENT_COLOUR, markersize=4.5, clip_on=False)
            axes.annotate(text, position, xytext=(5, 5), textcoords="offset points", color=TEXT_COLOUR)
        axes.set(xlabel="inputs rejected", ylabel="error on the rest", xlim=(0, 1))
        axes.set_ylim(0, 1.12 * max(error_rates) or 0.01)
        set_percent_ticks(axes.xaxis, axes.yaxis)

    return render_svg(draw_figure)


def _select_annotated_points(curve: Sequence[RejectPoint]) -> list[RejectPoint]:
    """Select the point nearest to each of `ANNOTATED_REJECT_RATES`, unless it rejects nothing."""
    nearest_points = [min(curve, key=lambda point: abs(point.reject_rate - rate)) for rate in ANNOTATED_REJECT_RATES]
    return [point for point in curve if point.reject_rate > 0 and point in nearest_points]


def plot_importance(importance: Sequence[tuple[str, float]]) -> bytes:
    """Plot each characteristic's share of the evidence."""
    return _plot_bars([_Bar(name, share, format_percent(share), ACCENT_COLOUR) for name, share in importance])


def plot_mean_loss(mean_loss: float, constant_losses: Sequence[tuple[str, float]]) -> bytes:
    """Plot the rule's mean loss above the mean loss of each constant action."""
    bars = [_Bar("as decided", mean_loss, format_decimal(mean_loss), ACCENT_COLOUR)]
    bars += [_Bar(f"always {action}", loss, format_decimal(loss), LIGHT_GREY) for action, loss in constant_losses]
    return _plot_bars(bars)


class _Bar(NamedTuple):
    name: str
    value: float
    value_text: str
    colour: str


def _plot_bars(bars: Sequence[_Bar]) -> bytes:
    """Plot horizontal bars from top to bottom."""
    positions = range(len(bars))

    def draw_figure(figure: Figure) -> None:
        axes = figure.subplots()
        container = axes.barh(positions, [bar.value for bar in bars], height=0.66, color=[bar.colour for bar in bars])
        axes.bar_label(container, [bar.value_text for bar in bars], padding=4)
        axes.axvline(0, color=LIGHT_GREY, linewidth=0.8)
        axes.set_yticks(positions, [abbreviate_name(bar.name, 32) for bar in bars], color=TEXT_COLOUR)
        axes.set(xticks=[], xmargin=0.2, ylim=(len(bars) - 0.5, -0.5))
        hide_frame(axes)

    return render_svg(draw_figure, height_inches=0.2 + 0.27 * len(bars))
