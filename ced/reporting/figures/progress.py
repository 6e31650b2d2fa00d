"""How scores change from task to task."""

from collections.abc import Iterator
from statistics import fmean

import numpy as np

from ced.reporting.comparison import Comparison, best_of_each_method
from ced.reporting.document import Figure
from ced.reporting.figures.canvas import GREY, MARKERS, colour, heat_map, panels, shown

_MAX_COLOURED, _MAX_BOUNDS, _MAX_MATRICES = 8, 2, 4


def f1_by_task(comparison: Comparison) -> Iterator[Figure]:
    if not (scored := comparison.scored) or comparison.task_count < 2:
        return
    coloured = scored if len(scored) <= _MAX_COLOURED else best_of_each_method(scored)
    bounds = best_of_each_method([bound for bound in comparison.bounds if bound.finished])[:_MAX_BOUNDS]
    tasks = np.arange(1, comparison.task_count + 1)
    longest = max(len(shown(setting.label)) for setting in [*coloured, *bounds])
    with panels(1, 1, (5.8, 3.9), margin=1.3 + 0.07 * longest) as (figure, (panel,)):
        entries = []
        for index, setting in enumerate(coloured):
            scores, ink = np.array([result.test_f1 for result in setting.results]), colour(index)
            mean, marker = scores.mean(axis=0), MARKERS[index % len(MARKERS)]
            (line,) = panel.plot(tasks, mean, color=ink, marker=marker, ms=5, lw=2, zorder=4 - index / 100)
            if len(scores) > 1:
                spread = scores.std(axis=0, ddof=1)
                panel.fill_between(tasks, mean - spread, mean + spread, color=ink, alpha=0.14, lw=0)
            entries.append((mean[-1], line, setting.label))
        for bound, dashes in zip(bounds, ("--", ":"), strict=False):
            level = fmean(result.test_f1[-1] for result in bound.results)
            entries.append((level, panel.axhline(level, color="#24292f", ls=dashes, lw=1.2), bound.label))
        entries.sort(key=lambda entry: -entry[0])
        lines = [line for _, line, _ in entries]
        labels = [f"{score:.2f}  {shown(label)}" for score, _, label in entries]
        if others := [setting for setting in scored if setting not in coloured]:
            means = np.array([np.mean([r.test_f1 for r in setting.results], axis=0) for setting in others])
            lines.append(panel.plot(tasks, means.T, color=GREY, alpha=0.25, lw=0.7, zorder=1)[0])
            labels.append(f"{len(others):,} more")
        panel.set(xlabel="Tasks learnt", ylabel="Test F1 on all types so far (%)")
        panel.locator_params(axis="x", integer=True)
        panel.grid(False, axis="x")
        legend = figure.legend(lines, labels, loc="outside right upper", title="Final F1", labelspacing=0.7)
        legend.set_alignment("left")
    caption = (
        "The mean over orders and seeds. Where there are several, a band is one standard deviation each way."
    )
    caption += " Each method's best setting on dev is in colour." * bool(others)
    caption += " A broken line is joint training." * bool(bounds)
    yield Figure("F1 by task", caption, figure)


def forgetting(comparison: Comparison) -> Iterator[Figure]:
    if not comparison.scored or (count := comparison.task_count) < 2:
        return
    settings = [setting for setting, _ in comparison.featured(_MAX_MATRICES)]
    matrices = [
        np.mean([[row + [np.nan] * (count - len(row)) for row in r.score_matrix] for r in s.results], axis=0)
        for s in settings
    ]
    numbers = [str(number) for number in range(1, count + 1)]
    with panels(len(settings), _MAX_MATRICES, (3.1, 2.9)) as (figure, grid):
        for panel, setting, matrix in zip(grid, settings, matrices, strict=True):
            heat_map(panel, matrix, numbers, numbers, (0, float(np.nanmax(matrices))))
            panel.set(title=shown(setting.label), xlabel="On the types of task", ylabel="After task")
    caption = (
        "Test F1 on each task's types, averaged over orders and seeds. A column that fades is forgotten."
    )
    yield Figure("The forgetting matrix", caption, figure)
