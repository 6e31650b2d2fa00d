"""Parallel coordinates: a line for each setting, through its values to its dev F1."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np

from ced.console import show_value
from ced.reports.comparison import Comparison
from ced.reports.document import Figure
from ced.reports.figures.canvas import GREY, PALE, WIDTH, colour, panels, shown, wrapped
from ced.reports.swept import Swept, levels, scale, swept_methods

if TYPE_CHECKING:
    from matplotlib.artist import Artist
    from matplotlib.axes import Axes

_MAX_METHODS, _MAX_KEYS = 3, 10
# Each kind of line, in the order drawn, with its colour and width.
_LINES = {
    "Dropped or unfinished": (PALE, 0.5),
    "Finished": (GREY, 0.6),
    "Tied with the best": (colour(0), 0.9),
    "Best on dev": (colour(1), 1.8),
}


def coordinates(comparison: Comparison) -> Iterator[Figure]:
    methods = [swept for swept in swept_methods(comparison) if 1 < len(swept.tried_keys) <= _MAX_KEYS]
    if not (methods := methods[:_MAX_METHODS]):
        return
    with panels(len(methods), 1, 2.2, 2 * WIDTH) as (figure, grid):
        entries: dict[str, Artist] = {}
        for panel, swept in zip(grid, methods, strict=True):
            entries |= _draw(panel, comparison, swept)
            panel.set_title(wrapped(swept.name, 60) if len(methods) > 1 else "")
        handles = [entries[kind] for kind in _LINES if kind in entries]
        figure.legend(
            handles, [k for k in _LINES if k in entries], loc="outside lower center", ncols=len(handles)
        )
    caption = "Each line is one setting. A setting that has not finished all its runs has no final dev F1."
    yield Figure("From settings to dev F1", caption, figure)


def _draw(panel: "Axes", comparison: Comparison, swept: Swept) -> dict[str, "Artist"]:
    settings, heights = swept.tried, []
    for place, key in enumerate(swept.tried_keys):
        values, spacing = levels(settings, key), scale(comparison, settings, key)
        spots = np.array(values, dtype=float) if spacing else np.arange(len(values))
        height = dict(zip(values, _scaled(np.log(spots) if spacing == "log" else spots), strict=True))
        heights.append([height[s.values[key]] if key in s.values else np.nan for s in settings])
        ticks = [values[0], values[-1]] if spacing else values
        _mark(panel, place, {show_value(value): height[value] for value in ticks})
    dev = np.array([np.nan if setting.lacking else comparison.dev_f1(setting) for setting in settings])
    _mark(panel, len(heights), {f"{np.nanmin(dev):.1f}": 0, f"{np.nanmax(dev):.1f}": 1})

    handles: dict[str, Artist] = {}
    for setting, line in zip(settings, np.array([*heights, _scaled(dev)]).T, strict=True):
        is_best = setting is comparison.ranked[0]
        depth = 0 if setting.lacking else 3 if is_best else 1 + bool(comparison.ranking.is_tied(setting))
        kind, (ink, width) = list(_LINES.items())[depth]
        (handles[kind],) = panel.plot(line, color=ink, lw=width, zorder=1 + depth / 10)
    panel.set_xticks(range(len(heights) + 1), [*(wrapped(key, 12) for key in swept.tried_keys), "dev F1"])
    panel.set(yticks=[], xlim=(-0.4, len(heights) + 0.3))
    panel.spines[:].set_visible(False)
    panel.grid(color=GREY)
    return handles


def _scaled(values: np.ndarray) -> np.ndarray:
    low, high = np.nanmin(values), np.nanmax(values)
    return (values - low) / (high - low) if high > low else 0 * values + 1


def _mark(panel: "Axes", place: int, ticks: dict[str, float]) -> None:
    backing = {"facecolor": "white", "edgecolor": "none", "alpha": 0.8, "pad": 0.6}
    for text, height in ticks.items():
        panel.text(place - 0.04, height, shown(text), ha="right", va="center", fontsize=7, bbox=backing)
