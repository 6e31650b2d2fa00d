"""The look that all figures share, and their files."""

import io
import logging
import math
import textwrap
import warnings
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

import numpy as np

from ced.console import printable
from ced.reports.comparison import Comparison, RunGroup, best_of_each_family, in_row_order
from ced.reports.document import Figure

if TYPE_CHECKING:
    import matplotlib.figure
    from matplotlib.artist import Artist
    from matplotlib.axes import Axes

logger = logging.getLogger(__name__)

IMAGE_FORMATS = ("svg", "pdf", "png")
# Okabe and Ito's colours, which most colour-blind readers can tell apart, and three of Paul Tol's.
_COLOURS = (
    *("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9"),
    *("#000000", "#882255", "#999933", "#332288"),
)
_MARKERS = "os^DvP<X>hp*"
GREY, PALE = "#6e7781", "#c8ced6"
# One column of an ACL page, in inches. Figures are drawn at this size, so their text is not scaled.
WIDTH = 7.7 / 2.54
# The characters that fit across the column in a legend.
_LINE = 44
_LONGEST_TEXT = 60
_MAX_COLOURED = 8
_STYLE = {
    "text.parse_math": False,  # A type may be called $x$.
    "font.size": 7.5,
    "axes.titlesize": 7.5,
    "axes.titlepad": 3,
    "axes.labelpad": 2,
    "axes.linewidth": 0.6,
    "axes.formatter.useoffset": False,
    **{f"{axis}tick.labelsize": 7 for axis in "xy"},
    **{f"{axis}tick.major.{size}": 2 for axis in "xy" for size in ("size", "pad")},
    **{f"{axis}tick.minor.size": 1 for axis in "xy"},
    "lines.linewidth": 1.1,
    "lines.markersize": 3.5,
    "grid.linewidth": 0.5,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": GREY,
    "axes.grid": True,
    "axes.axisbelow": True,
    "grid.color": "#e6e9ed",
    "legend.frameon": False,
    "legend.fontsize": 7,
    "legend.borderpad": 0,
    "legend.borderaxespad": 0.2,
    "legend.columnspacing": 1.2,
    "legend.handlelength": 1.8,
    "legend.handletextpad": 0.5,
    "legend.labelspacing": 0.3,
    "savefig.dpi": 300,
    "svg.fonttype": "none",  # Text stays text, in any script that the viewer has a font for.
    "svg.hashsalt": "ced",
    "pdf.fonttype": 42,  # Publishers refuse Type 3 fonts.
}
# Without a date, the same runs give the same file.
_METADATA: dict[str, Any] = {"svg": {"Date": None}, "pdf": {"CreationDate": None}, "png": {}}


@contextmanager
def panels(
    count: int, columns: int, height: float, width: float = WIDTH
) -> Iterator[tuple["matplotlib.figure.Figure", list["Axes"]]]:
    """A figure, by default one column wide, to draw on within the block. `height` is a panel's, in inches."""
    import matplotlib.figure

    columns = min(count, columns)
    rows = math.ceil(count / columns)
    with _styled():
        figure = matplotlib.figure.Figure((width, height * rows), layout="constrained")
        yield figure, [figure.add_subplot(rows, columns, number + 1) for number in range(count)]


def legend(figure: "matplotlib.figure.Figure", entries: Sequence[tuple["Artist", str]]) -> None:
    """Put a legend below the panels, in as many columns as fit. The figure grows to make room."""
    if not entries:
        return
    texts = [wrapped(text, _LINE) for _, text in entries]
    # Matplotlib fills column after column. A handle and its gaps take the room of seven characters.
    for count in range(len(texts), 0, -1):
        columns = np.array_split(texts, count)
        if sum(max(map(len, column)) + 7 for column in columns) <= _LINE + 10:
            break
    lines = max(sum(text.count("\n") + 1 for text in column) for column in columns)
    figure.set_figheight(figure.get_figheight() + 0.05 + 0.13 * lines)
    figure.legend([handle for handle, _ in entries], texts, loc="outside lower center", ncols=len(columns))


def image(figure: Figure, format: str) -> bytes:
    content = io.BytesIO()
    with _styled(), warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        figure.canvas.savefig(content, format=format, metadata=_METADATA[format])
    if format != "svg" and any("missing from font" in str(warning.message) for warning in caught):
        logger.warning("The font lacks characters of the figure '%s'. SVG keeps them.", figure.title)
    return content.getvalue()


def shown(text: str) -> str:
    """Users' text, made fit for a label."""
    text = printable(text)
    return text if len(text) <= _LONGEST_TEXT else text[: _LONGEST_TEXT - 1] + "…"


def wrapped(text: str, width: int) -> str:
    """Users' text in lines of this many characters. A key breaks at its dot."""
    text = shown(text)
    if len(text) > width and " " not in text and "." in text:
        return "\n".join(textwrap.fill(part, width) for part in text.replace(".", ".\n", 1).split("\n"))
    return textwrap.fill(text, width, break_on_hyphens=False)


def names(settings: Sequence[RunGroup]) -> list[str]:
    """Short names that tell these settings apart."""
    uses = Counter(setting.family for setting in settings)

    def name(setting: RunGroup) -> str:
        is_long = len(setting.name) > _LINE
        if uses[setting.family] == 1 and (setting.label or is_long):
            return setting.family
        return f"{setting.family} (row {setting.row})" if is_long else setting.name

    return [name(setting) for setting in settings]


def colour(index: int) -> str:
    return _COLOURS[index % len(_COLOURS)]


def marker(index: int) -> str:
    return _MARKERS[index % len(_MARKERS)]


def coloured(comparison: Comparison) -> list[RunGroup]:
    """The settings that get a colour, in the colours' order."""
    scored = comparison.scored
    return in_row_order(scored if len(scored) <= _MAX_COLOURED else best_of_each_family(scored))


def colour_of(comparison: Comparison, setting: RunGroup) -> str:
    """A setting, or else its family, keeps its colour from figure to figure."""
    settings = coloured(comparison)
    families = [other.family for other in settings]
    return colour(settings.index(setting) if setting in settings else families.index(setting.family))


def heat_map(
    panel: "Axes",
    values: np.ndarray,
    rows: Sequence[str],
    columns: Sequence[str],
    limits: tuple[float, float],
    style: str | None,
) -> None:
    """Each cell shows its value in this `style`, if there is one. A NaN stays blank."""
    low, high = limits[0], max(limits[1], limits[0] + 1e-6)
    panel.pcolormesh(
        np.ma.masked_invalid(values), cmap="Blues", vmin=low, vmax=high, edgecolors="white", lw=0.5
    )
    for (row, column), value in np.ndenumerate(values):
        if style and not np.isnan(value):
            ink = "white" if value - low > 0.6 * (high - low) else "black"
            text = panel.text(
                column + 0.5, row + 0.5, format(value, style), ha="center", va="center_baseline"
            )
            text.set(color=ink, fontsize=7, in_layout=False)
    panel.set_xticks(np.arange(len(columns)) + 0.5, [shown(label) for label in columns])
    panel.set_yticks(np.arange(len(rows)) + 0.5, [shown(label) for label in rows])
    panel.invert_yaxis()
    panel.tick_params(length=0)
    panel.grid(False)
    panel.spines[:].set_visible(False)


@contextmanager
def _styled() -> Iterator[None]:
    """Use our style and ignore the user's matplotlibrc, whose text.usetex would run a name as LaTeX."""
    import matplotlib.style

    with matplotlib.style.context(["default", _STYLE]):
        yield
