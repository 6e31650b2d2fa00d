"""How scores change from task to task."""

from collections.abc import Iterator
from statistics import fmean

import numpy as np

from ced.reports.comparison import Comparison, best_of_each_family
from ced.reports.document import Figure, counted
from ced.reports.figures.canvas import colour, coloured, heat_map, legend, marker, names, panels, wrapped

_MAX_BOUNDS, _MAX_MATRICES = 2, 4


def f1_by_task(comparison: Comparison) -> Iterator[Figure]:
    if not (scored := comparison.scored) or comparison.task_count < 2:
        return
    settings = coloured(comparison)
    bounds = best_of_each_family([bound for bound in comparison.bounds if bound.finished])[:_MAX_BOUNDS]
    tasks = np.arange(1, comparison.task_count + 1)
    has_bars = any(len(setting.finished) > 1 for setting in settings)
    # Bars stand side by side, where bands would overlap and blend.
    shifts = (np.arange(len(settings)) - (len(settings) - 1) / 2) * min(0.04, 0.3 / len(settings)) * has_bars
    with panels(1, 1, 2.1) as (figure, (panel,)):
        lines = []
        for index, (setting, shift) in enumerate(zip(settings, shifts, strict=True)):
            scores, ink = np.array([result.test_f1 for result in setting.results]), colour(index)
            mean = scores.mean(axis=0)
            lines += panel.plot(tasks + shift, mean, color=ink, marker=marker(index), zorder=3)
            if len(scores) > 1:
                spread = scores.std(axis=0, ddof=1)
                panel.vlines(tasks + shift, mean - spread, mean + spread, color=ink, lw=0.7)
        for bound, dashes in zip(bounds, ("--", ":"), strict=False):
            level = fmean(result.test_f1[-1] for result in bound.results)
            lines.append(panel.axhline(level, color="#24292f", ls=dashes, lw=0.9))
        drawn = [*settings, *bounds]
        by_row = sorted(zip(drawn, lines, names(drawn), strict=True), key=lambda entry: entry[0].row)
        entries = [(line, name) for _, line, name in by_row]
        if others := [setting for setting in scored if setting not in settings]:
            means = np.array([np.mean([r.test_f1 for r in setting.results], axis=0) for setting in others])
            faint = panel.plot(tasks, means.T, color="#c9ced4", lw=0.4, zorder=1)
            entries.append((faint[0], counted(len(others), "other setting")))
        panel.set(xlabel="Tasks learnt", ylabel="Test F1 on types seen (%)")
        panel.locator_params(axis="x", integer=True)
        panel.grid(False, axis="x")
        legend(figure, entries)
    caption = "Test micro-F1 on all types learnt so far."
    caption += (
        " Points are means over task orders and seeds, and bars span one standard deviation each way."
        * has_bars
    )
    caption += " The coloured lines are each method's best setting on dev." * bool(others)
    caption += " A broken line is joint training on all types." * bool(bounds)
    yield Figure("F1 by task", caption, figure)


def forgetting(comparison: Comparison) -> Iterator[Figure]:
    if not comparison.scored or (count := comparison.task_count) < 2:
        return
    settings = [setting for setting, _ in comparison.featured(_MAX_MATRICES)]
    matrices = [
        np.mean([[row + [np.nan] * (count - len(row)) for row in r.score_matrix] for r in s.results], axis=0)
        for s in settings
    ]
    numbers = [str(n) if count <= 15 or n % 5 == 0 else "" for n in range(1, count + 1)]
    columns = min(len(settings), 2 if count <= 6 else 1)
    # The room of one cell, in inches, decides how many digits it shows.
    cell = 2.4 / columns / count
    style = ".1f" if cell > 0.28 else ".0f" if cell > 0.16 else None
    limits = 0, float(np.nanmax(matrices))
    with panels(len(settings), columns, 1.4 if columns > 1 else 1.9) as (figure, grid):
        for panel, name, matrix in zip(grid, names(settings), matrices, strict=True):
            heat_map(panel, matrix, numbers, numbers, limits, style)
            panel.set_title(wrapped(name, 44 // columns))
        for panel in grid[::columns]:
            panel.set_ylabel("After task")
        for panel in grid[-columns:]:
            panel.set_xlabel("Types of task")
        if style is None:
            figure.colorbar(grid[0].collections[0], ax=grid, label="Test F1 (%)", aspect=30)
    caption = (
        "Test F1 (%) on the types of each task (columns) after each later task (rows), averaged over task "
        "orders and seeds. A column that fades towards the bottom shows forgetting."
    )
    yield Figure("Forgetting", caption, figure)
