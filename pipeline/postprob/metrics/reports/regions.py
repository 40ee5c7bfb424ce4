"""The decision region figure: the action at each point in the plane of two numeric columns."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from heapq import nlargest

import numpy as np
from matplotlib.colors import to_rgb
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from postprob.metrics.arrays import FloatArray
from postprob.metrics.reports.formatting import abbreviate_name
from postprob.metrics.reports.plotting import ACCENT_COLOUR, LIGHT_GREY, render_svg
from postprob.schema.outcomes import Outcomes

MAX_SAMPLE_SIZE = 800
# With a common seed, the sampling keys would correlate with data that was simulated from the same seed.
SAMPLING_SEED = 0x5EED_1075
MAX_ABSOLUTE_COORDINATE = 1e300
GRID_WIDTH = 200
GRID_HEIGHT = 150
REGION_OPACITY = 0.24
WHITE = (1.0, 1.0, 1.0)
PALETTE = (
    ACCENT_COLOUR,
    "#e07b26",
    "#2f9469",
    "#c4443f",
    "#8062b5",
    "#8c6248",
    "#d06fae",
    "#a39b1f",
    "#2aa7b8",
    "#27313c",
)

_KEY_COLUMN = 3


@dataclass(frozen=True)
class Regions:
    """The names of two numeric columns, and a function that returns the action, or None, at each (x, y) point."""

    x: str
    y: str
    decide: Callable[[FloatArray, FloatArray], Sequence[str | None]]


class RegionPlotter:
    """Keeps a uniform sample of the inputs that have both coordinates, and plots it over the decision regions.

    The sample is a reservoir: each input gets a random key, and the `MAX_SAMPLE_SIZE` lowest keys are kept.
    """

    def __init__(self, regions: Regions) -> None:
        self._regions = regions
        self._rng = np.random.default_rng(SAMPLING_SEED)
        self._patterns: tuple[str, ...] = ()
        # Each row is (x, y, label index, key), and the rows are sorted by key.
        self._sample: FloatArray = np.empty((0, 4))

    @property
    def sample_size(self) -> int:
        return len(self._sample)

    def sample_batches(self, batches: Iterable[Outcomes]) -> Iterator[Outcomes]:
        """Yield `batches` unchanged, and update the sample from each."""
        for outcomes in batches:
            self._update_sample(outcomes)
            yield outcomes

    def plot_regions(self) -> bytes | None:
        """Return the figure as SVG, or None if the sample is empty."""
        return render_svg(self._draw_figure, height_inches=4.0) if self.sample_size else None

    def _update_sample(self, outcomes: Outcomes) -> None:
        self._patterns = outcomes.patterns
        column_names = (self._regions.x, self._regions.y)
        inputs = outcomes.inputs
        if inputs is None or not set(column_names) <= set(inputs.schema.names):
            return
        x, y = (inputs.column(name).to_numpy(zero_copy_only=False) for name in column_names)
        keys = self._rng.random(len(x))
        key_threshold = self._sample[-1, _KEY_COLUMN] if self.sample_size == MAX_SAMPLE_SIZE else 1
        is_plottable = (np.abs(x) < MAX_ABSOLUTE_COORDINATE) & (np.abs(y) < MAX_ABSOLUTE_COORDINATE)
        rows = np.flatnonzero((keys < key_threshold) & is_plottable)
        new_rows = np.column_stack([column[rows] for column in (x, y, outcomes.label, keys)])
        candidates = np.vstack([self._sample, new_rows])
        self._sample = candidates[np.argsort(candidates[:, _KEY_COLUMN])[:MAX_SAMPLE_SIZE]]

    def _draw_figure(self, figure: Figure) -> None:
        x, y, label_indices, _ = self._sample.T
        x_limits = _compute_axis_limits(x)
        y_limits = _compute_axis_limits(y)
        grid_x, grid_y = np.meshgrid(np.linspace(*x_limits, GRID_WIDTH), np.linspace(*y_limits, GRID_HEIGHT))
        actions = self._regions.decide(grid_x.ravel(), grid_y.ravel())
        labels = [self._patterns[int(index)] if index >= 0 else None for index in label_indices]
        colour_by_name = _assign_colours(labels, actions)
        fill_by_action = {action: _blend_with_white(colour_by_name.get(action, LIGHT_GREY)) for action in set(actions)}
        fill_by_action[None] = WHITE

        axes = figure.subplots()
        pixels = np.reshape([fill_by_action[action] for action in actions], (GRID_HEIGHT, GRID_WIDTH, 3))
        axes.imshow(pixels, extent=(*x_limits, *y_limits), origin="lower", aspect="auto", interpolation="none")
        point_colours = [colour_by_name.get(label, LIGHT_GREY) for label in labels]
        axes.scatter(x, y, s=11, c=point_colours, edgecolors="white", lw=0.3)
        axes.set(
            xlim=x_limits,
            ylim=y_limits,
            xlabel=abbreviate_name(self._regions.x, 50),
            ylabel=abbreviate_name(self._regions.y, 50),
        )
        axes.grid(visible=False)
        legend_handles = [
            Line2D(
                [],
                [],
                color=fill_by_action.get(name, WHITE),
                linewidth=9,
                solid_capstyle="butt",
                marker="o" if name in labels else "",
                markersize=4.5,
                markerfacecolor=colour,
            )
            for name, colour in colour_by_name.items()
        ]
        legend_labels = [abbreviate_name(str(name), 14) for name in colour_by_name]
        figure.legend(legend_handles, legend_labels, loc="outside right upper")


def _compute_axis_limits(values: FloatArray) -> tuple[float, float]:
    """Return the range of the central 99% of `values`, with a margin on each side."""
    low, high = np.quantile(values, [0.005, 0.995], method="nearest").tolist()
    margin = max(0.06 * (high - low), 1e-12 * abs(high)) if low < high else max(0.5, 1e-3 * abs(high))
    return low - margin, high + margin


def _assign_colours(labels: Sequence[str | None], actions: Sequence[str | None]) -> dict[str | None, str]:
    """Assign `PALETTE` to the names with the largest share of points plus area: labels first, then other actions."""
    label_counts = Counter(labels)
    action_counts = Counter(actions)
    names = sorted(name for name in label_counts | action_counts if name is not None)
    frequent_names = nlargest(
        len(PALETTE), names, key=lambda name: label_counts[name] / len(labels) + action_counts[name] / len(actions)
    )
    frequent_names.sort(key=lambda name: (name not in label_counts, name))
    return dict(zip(frequent_names, PALETTE, strict=False))


def _blend_with_white(colour: str) -> tuple[float, float, float]:
    """Return the RGB value of `colour` at `REGION_OPACITY` over a white background."""
    red, green, blue = (1 - REGION_OPACITY * (1 - channel) for channel in to_rgb(colour))
    return red, green, blue
