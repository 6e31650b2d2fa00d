"""The look that all figures share, and their files."""

import io
import logging
import math
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

import numpy as np

from ced.console import printable
from ced.reporting.document import Figure

if TYPE_CHECKING:
    import matplotlib.figure
    from matplotlib.axes import Axes

logger = logging.getLogger(__name__)

IMAGE_FORMATS = ("svg", "pdf", "png")
# Okabe and Ito's colours, which most colour-blind readers can tell apart, and four of Paul Tol's.
_COLOURS = (
    *("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9"),
    *("#332288", "#882255", "#999933", "#44AA99"),
)
MARKERS = "os^DvP<X>hp*"
GREY = "#6e7781"
_LONGEST_TEXT = 60
_STYLE = {
    "text.parse_math": False,  # A type may be called $x$.
    "font.size": 10,
    "axes.titlesize": 10,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": GREY,
    "axes.grid": True,
    "axes.axisbelow": True,
    "grid.color": "#e6e9ed",
    "legend.frameon": False,
    "legend.fontsize": 9,
    "savefig.dpi": 200,
    "svg.fonttype": "none",  # Text stays text, in any script that the viewer has a font for.
    "svg.hashsalt": "ced",
    "pdf.fonttype": 42,  # Publishers refuse Type 3 fonts.
}
# Without a date, the same runs give the same file.
_METADATA: dict[str, Any] = {"svg": {"Date": None}, "pdf": {"CreationDate": None}, "png": {}}


@contextmanager
def panels(
    count: int, columns: int, size: tuple[float, float], margin: float = 0
) -> Iterator[tuple["matplotlib.figure.Figure", list["Axes"]]]:
    """A figure to draw on within the block. `size` is a panel's in inches, and `margin` is for a legend."""
    import matplotlib.figure

    columns = min(count, columns)
    rows = math.ceil(count / columns)
    with _styled():
        figure = matplotlib.figure.Figure((size[0] * columns + margin, size[1] * rows), layout="constrained")
        yield figure, [figure.add_subplot(rows, columns, number + 1) for number in range(count)]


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


def colour(index: int) -> str:
    return _COLOURS[index % len(_COLOURS)]


def heat_map(
    panel: "Axes",
    values: np.ndarray,
    rows: Sequence[str],
    columns: Sequence[str],
    limits: tuple[float, float],
) -> None:
    """Each cell shows its value, and a NaN stays blank."""
    low, high = limits[0], max(limits[1], limits[0] + 1e-6)
    panel.pcolormesh(
        np.ma.masked_invalid(values), cmap="Blues", vmin=low, vmax=high, edgecolors="white", lw=1
    )
    for (row, column), value in np.ndenumerate(values):
        if not np.isnan(value) and max(values.shape) <= 12:
            ink = "white" if value - low > 0.55 * (high - low) else "black"
            text = panel.text(column + 0.5, row + 0.5, f"{value:.1f}", ha="center", va="center", color=ink)
            text.set(fontsize=9 if max(values.shape) <= 6 else 6, in_layout=False)
    panel.set_xticks(np.arange(len(columns)) + 0.5, [shown(label) for label in columns])
    panel.set_yticks(np.arange(len(rows)) + 0.5, [shown(label) for label in rows])
    panel.invert_yaxis()
    panel.tick_params(length=0)
    panel.grid(False)
    panel.spines[:].set_visible(False)


@contextmanager
def _styled() -> Iterator[None]:
    """Whatever the user's matplotlibrc says: with text.usetex, a name would be run as LaTeX."""
    import matplotlib.style

    with matplotlib.style.context(["default", _STYLE]):
        yield
