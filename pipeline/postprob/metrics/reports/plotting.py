"""The Matplotlib style of all figures, and their rendering to SVG."""

import warnings
from collections.abc import Callable
from io import BytesIO

import matplotlib.style
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

TEXT_COLOUR = "#1c2530"
DARK_GREY = "#5d6975"
LIGHT_GREY = "#a9b3bd"
GRID_COLOUR = "#e2e6ea"
ACCENT_COLOUR = "#2563a8"

HALF_WIDTH_INCHES = 5.4
FULL_WIDTH_INCHES = 11.4

_RC_PARAMS = {
    "axes.axisbelow": True,
    "axes.edgecolor": LIGHT_GREY,
    "axes.grid": True,
    "axes.labelcolor": DARK_GREY,
    "axes.spines.right": False,
    "axes.spines.top": False,
    "axes.titlelocation": "left",
    "axes.titlesize": 10,
    "figure.constrained_layout.wspace": 0.06,
    "font.sans-serif": ["DejaVu Sans", "Verdana"],
    "font.size": 8.5,
    "grid.color": GRID_COLOUR,
    "grid.linewidth": 0.6,
    "legend.frameon": False,
    "svg.fonttype": "none",  # The browser renders the text, in any writing system that it has a font for.
    "svg.hashsalt": "postprob",  # A fixed salt makes the SVG element ids deterministic.
    "text.color": TEXT_COLOUR,
    "text.parse_math": False,  # A user-supplied name such as "$x$" is not a formula.
    "xtick.color": LIGHT_GREY,
    "xtick.labelcolor": DARK_GREY,
    "ytick.color": LIGHT_GREY,
    "ytick.labelcolor": DARK_GREY,
}


def render_svg(draw_figure: Callable[[Figure], None], *, height_inches: float = 3.6, wide: bool = False) -> bytes:
    """Call `draw_figure` on an empty figure, and return it as SVG. It is half a page wide unless `wide` is set."""
    width_inches = FULL_WIDTH_INCHES if wide else HALF_WIDTH_INCHES
    buffer = BytesIO()
    with matplotlib.style.context(_RC_PARAMS, after_reset=True), warnings.catch_warnings():
        # Glyphs that Matplotlib's fonts lack are harmless, because the browser renders the text.
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        figure = Figure(figsize=(width_inches, height_inches), layout="constrained")
        draw_figure(figure)
        figure.savefig(buffer, format="svg", metadata=dict.fromkeys(["Creator", "Date", "Format", "Type"]))
    return buffer.getvalue()


def set_percent_ticks(*axis_list: Axis) -> None:
    """Label the ticks of each axis, whose values are fractions, as percentages."""
    for axis in axis_list:
        axis.set_major_formatter(PercentFormatter(1))


def hide_frame(axes: Axes) -> None:
    """Hide the tick marks, the grid and the spines of `axes`, but keep the tick labels."""
    axes.tick_params(length=0)
    axes.grid(visible=False)
    axes.spines[:].set_visible(False)
