"""Final F1 against the keys that were swept, in the orders and seeds that the settings share."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from itertools import combinations
from statistics import fmean
from typing import TYPE_CHECKING

import numpy as np

from ced.console import show_value
from ced.reports.comparison import Comparison, RunGroup
from ced.reports.document import Figure, counted
from ced.reports.figures.canvas import colour_of, heat_map, legend, marker, panels, shown, wrapped
from ced.reports.row_names import Value, preset_values
from ced.reports.swept import Swept, effects_of, levels, scale, swept_methods

if TYPE_CHECKING:
    from matplotlib.artist import Artist
    from matplotlib.axes import Axes

# The rows of panels that a page holds beside a caption.
_MAX_ROWS = 3
# The characters that fit under a panel as wide as the column.
_LINE = 40


def axes(comparison: Comparison) -> Iterator[Figure]:
    methods = swept_methods(comparison)
    if not (keys := list(dict.fromkeys(key for swept in methods for key in swept.keys))):
        return
    columns, is_search = min(2, len(keys)), any(sweep.is_search for sweep in comparison.sweeps)
    with panels(len(keys), columns, 1.25 if len(keys) > 2 else 1.6) as (figure, grid):
        entries: dict[str, Artist] = {}
        has_means = False
        for panel, key in zip(grid, keys, strict=True):
            everything = [setting for swept in methods if key in swept.keys for setting in swept.settings]
            values, spacing = levels(everything, key), scale(comparison, everything, key)
            for index, swept in enumerate(methods):
                if key not in swept.keys:
                    continue
                settings = [setting for setting in swept.settings if key in setting.values]
                settings = settings if is_search or spacing else _along(swept.settings, key, swept.keys)
                places, ink = (
                    _places(settings, key, values, spacing),
                    colour_of(comparison, swept.settings[0]),
                )
                dev = np.array([comparison.dev_f1(setting) for setting in settings])
                test = np.array(
                    [fmean(r.test_f1[-1] for r in comparison.ranking.compared(s.results)) for s in settings]
                )
                prefix = f"{swept.name}: " * (len(methods) > 1)
                dots = panel.scatter(
                    places, dev, s=6, marker=marker(index), color=ink, alpha=0.7 if spacing else 0.35, lw=0
                )
                entries[f"{prefix}dev, one setting"] = dots
                if not spacing:
                    used, has_means = np.unique(places), True
                    for split, scores, style in (("dev", dev, marker(index) + "-"), ("test", test, "x:")):
                        means = [scores[places == place].mean() for place in used]
                        (entries[f"{prefix}{split}, mean"],) = panel.plot(used, means, style, color=ink)
            _mark_axis(panel, "x", key, values, spacing, _LINE // columns)
            panel.grid(False, axis="x")
            if panel is not grid[0]:
                panel.sharey(grid[0])
            panel.tick_params(labelleft=panel in grid[::columns])
        grid[0].autoscale(axis="y")
        grid[0].locator_params(axis="y", nbins=5, steps=[1, 2, 5, 10])
        for panel in grid[::columns]:
            panel.set_ylabel("Final F1 (%)" if has_means else "Dev F1 (%)")
        if len(entries) > 1:
            legend(
                figure,
                [
                    (handle, text[0].upper() + text[1:] if len(methods) == 1 else text)
                    for text, handle in entries.items()
                ],
            )
    caption = "Each dot is one setting's dev F1 after the last task."
    caption += " Lines join the means at each value." * has_means
    caption += (
        " The other hyperparameters vary from dot to dot too."
        if is_search or not has_means
        else " If some settings try every value with all else equal, only those are drawn."
    )
    yield Figure("F1 against each hyperparameter", caption + _left_out(methods), figure)


def pairs(comparison: Comparison) -> Iterator[Figure]:
    methods, plots = swept_methods(comparison), []
    for swept in methods:
        effects = {effect.axis: effect.change or 0 for effect in effects_of(comparison, swept)}
        scales = {key: scale(comparison, swept.settings, key) for key in swept.keys}
        for down, across in combinations(swept.keys, 2):
            settings = [setting for setting in swept.settings if {down, across} <= setting.values.keys()]
            cells = {(setting.values[down], setting.values[across]) for setting in settings}
            # An ablation fills only a cross.
            is_filled = len(cells) >= len(levels(settings, down)) + len(levels(settings, across))
            if cells and (is_filled or scales[down] or scales[across]):
                plots.append(
                    (effects.get(down, 0) + effects.get(across, 0), swept, settings, down, across, scales)
                )
    if not plots:
        return
    widest = max(0 if scales[key] else len(levels(settings, key)) for _, _, settings, _, key, scales in plots)
    columns, count = min(len(plots), 2 if widest <= 3 else 1), len(plots)
    plots = sorted(plots, key=lambda plot: -plot[0])[: _MAX_ROWS * columns]
    tallest = max(
        0 if scales[key] else len(levels(settings, key)) for _, _, settings, key, _, scales in plots
    )
    with panels(len(plots), columns, max(1.35 if len(plots) > 1 else 1.9, 0.6 + 0.14 * tallest)) as (
        figure,
        grid,
    ):
        drawn = []
        means = [_cell_means(comparison, settings, down, across) for _, _, settings, down, across, _ in plots]
        limits = min(float(np.nanmin(m)) for m in means), max(float(np.nanmax(m)) for m in means)
        for panel, (_, swept, settings, down, across, scales), cell in zip(grid, plots, means, strict=True):
            rows, values = levels(settings, down), levels(settings, across)
            if scales[down] or scales[across]:
                # The best are drawn last, so that none is hidden.
                x, y = (_places(settings[::-1], k, levels(settings, k), scales[k]) for k in (across, down))
                dev = [comparison.dev_f1(setting) for setting in settings[::-1]]
                drawn.append(
                    panel.scatter(
                        x,
                        y,
                        c=dev,
                        s=12,
                        cmap="Blues",
                        vmin=limits[0],
                        vmax=limits[1],
                        edgecolors="#24292f",
                        lw=0.3,
                    )
                )
                _mark_axis(panel, "x", across, values, scales[across], _LINE // columns)
                _mark_axis(panel, "y", down, rows, scales[down], _LINE // 2)
            else:
                style = ".1f" if len(values) <= 8 else ".0f"
                heat_map(panel, cell, [*map(show_value, rows)], [*map(show_value, values)], limits, style)
                _tilt(panel, values, 32 // columns)
                panel.set(xlabel=wrapped(across, _LINE // columns - 2), ylabel=wrapped(down, 16))
            if len(methods) > 1:
                panel.set_title(wrapped(swept.name, _LINE // columns))
        if drawn:
            figure.set_figheight(figure.get_figheight() + 0.45)
            figure.colorbar(
                drawn[0], ax=grid, location="bottom", label="Final dev F1 (%)", aspect=35, pad=0.02
            )
    caption = "Darker means a higher dev F1 after the last task, on one scale for all panels."
    caption += " Each dot is one setting." * bool(drawn)
    if len(drawn) < len(plots):
        caption += " Each cell is the mean of the settings that have both values, and a blank cell has none."
    if len(plots) < count:
        caption += f" Of {count} pairs, these are the {len(plots)} with the largest effects."
    yield Figure("Dev F1 against pairs of hyperparameters", caption + _left_out(methods), figure)


def _left_out(methods: Sequence[Swept]) -> str:
    count = sum(len(swept.tried) - len(swept.settings) for swept in methods)
    return f" It leaves out {counted(count, 'unfinished setting')}, which the effects include." * bool(count)


def _places(settings: Sequence[RunGroup], key: str, values: list[Value], spacing: str | None) -> np.ndarray:
    return np.array([s.values[key] if spacing else values.index(s.values[key]) for s in settings])


def _mark_axis(
    panel: "Axes", side: str, key: str, values: list[Value], spacing: str | None, room: int
) -> None:
    from matplotlib import ticker

    axis = panel.xaxis if side == "x" else panel.yaxis
    axis.set_label_text(wrapped(key, room))
    if spacing is None:
        axis.set_ticks(range(len(values)), [shown(show_value(value)) for value in values])
        panel.set(**{f"{side}lim": (-0.4, len(values) - 0.6)})
        if side == "x":
            _tilt(panel, values, room)
        return
    panel.set(**{f"{side}scale": spacing})
    low, high = axis.get_data_interval()
    if spacing == "linear" or high < 4 * low:
        axis.set_major_locator(
            ticker.MaxNLocator(4, integer=all(isinstance(v, int) for v in values), steps=[1, 2, 5, 10])
        )
    else:
        axis.set_major_locator(ticker.LogLocator(subs=(1,) if high > 30 * low else (1, 3), numticks=5))
    axis.set_major_formatter("{x:g}")
    axis.set_minor_formatter(ticker.NullFormatter())


def _tilt(panel: "Axes", values: Sequence[Value], room: int) -> None:
    """Slant the values under a panel if they would touch."""
    if len(values) * (1 + max(len(show_value(value)) for value in values)) > room:
        for text in panel.get_xticklabels():
            text.set(rotation=40, ha="right", rotation_mode="anchor")


def _cell_means(comparison: Comparison, settings: Sequence[RunGroup], down: str, across: str) -> np.ndarray:
    rows, columns, cells = levels(settings, down), levels(settings, across), defaultdict(list)
    for setting in settings:
        place = rows.index(setting.values[down]), columns.index(setting.values[across])
        cells[place].append(comparison.dev_f1(setting))
    means = np.full((len(rows), len(columns)), np.nan)
    for place, scores in cells.items():
        means[place] = fmean(scores)
    return means


def _along(family: Sequence[RunGroup], key: str, swept: Sequence[str]) -> list[RunGroup]:
    """The settings that show this key's effect. An ablation's other settings each vary another key."""
    settings = [setting for setting in family if key in setting.values]
    # A key that a setting ignores counts as having its usual value, so that the setting stays on the line.
    usual = {other: _usual(family, other) for other in swept}
    lines = defaultdict(list)
    for setting in settings:
        all_else = tuple(setting.values.get(other, usual[other]) for other in swept if other != key)
        lines[all_else].append(setting)
    count = len(levels(settings, key))
    return [setting for line in lines.values() if len(line) == count for setting in line] or settings


def _usual(family: Sequence[RunGroup], key: str) -> Value:
    """The commonest value, or of several the preset's. Scores must not decide it."""
    counts = Counter(setting.values[key] for setting in family if key in setting.values)
    preset = preset_values(family[0].method).get(key)
    return max(levels(family, key), key=lambda value: (counts[value], value == preset))
