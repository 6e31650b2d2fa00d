"""How a search progressed, and which of its axes mattered."""

from collections import Counter
from collections.abc import Iterator
from statistics import fmean

import numpy as np

from ced.reports.comparison import Comparison
from ced.reports.document import Figure
from ced.reports.figures.canvas import PALE, colour, colour_of, legend, marker, panels, wrapped
from ced.reports.run_info import Run, RunResult, Sweep
from ced.reports.swept import effects_of, swept_methods

_SEARCHES = {"tpe": "TPE", "random": "Random search"}
_MAX_METHODS = 3


def curve(comparison: Comparison) -> Iterator[Figure]:
    searches = [(sweep, *_progress(comparison, sweep)) for sweep in comparison.sweeps if sweep.is_search]
    if not (searches := [(sweep, points, total) for sweep, points, total in searches if points]):
        return
    kinds = Counter(sweep.manifest.search for sweep, *_ in searches)
    with panels(1, 1, 2.0) as (figure, (panel,)):
        entries = []
        for index, (sweep, points, total) in enumerate(searches):
            trials, scores = np.array(points).T
            best, kind = np.maximum.accumulate(scores), sweep.manifest.search
            panel.scatter(trials, scores, s=7, marker=marker(index), color=colour(index), alpha=0.5, lw=0)
            (line,) = panel.step(
                [*trials, total], [*best, best[-1]], where="post", color=colour(index), lw=1.3
            )
            entries.append(
                (line, _SEARCHES.get(kind, kind) + f" ({sweep.folder.resolve().name})" * (kinds[kind] > 1))
            )
        panel.set(xlabel="Trials run", ylabel="Final dev F1 (%)", xlim=(0, None))
        panel.locator_params(axis="x", integer=True)
        panel.grid(False, axis="x")
        legend(figure, entries)
    caption = (
        "Each dot is a setting's mean dev F1 over its task orders and seeds, and the line is the best so "
        "far. Trials are counted in the order in which they were proposed. Every trial that began counts, "
        "but for the fixed baselines."
    )
    yield Figure("Best dev F1 against trials run", caption, figure)


def importance(comparison: Comparison) -> Iterator[Figure]:
    """The table `effects`, as bars."""
    found = [
        (swept, effects)
        for swept in swept_methods(comparison)[:_MAX_METHODS]
        if len(effects := [effect for effect in effects_of(comparison, swept) if effect.interval]) > 1
    ]
    if not found:
        return
    with panels(len(found), 1, 0.6 + 0.16 * max(len(effects) for _, effects in found)) as (figure, grid):
        for panel, (swept, effects) in zip(grid, found, strict=True):
            places, ink = range(len(effects)), colour_of(comparison, swept.settings[0])
            inks = [ink if effect.is_visible else PALE for effect in effects]
            panel.barh(places, [effect.change or 0 for effect in effects], height=0.7, color=inks)
            panel.hlines(places, *np.array([effect.interval for effect in effects]).T, color="black", lw=0.8)
            panel.set_yticks(places, [wrapped(effect.axis, 26) for effect in effects])
            panel.set_title(wrapped(swept.name, 26))
            panel.invert_yaxis()
            panel.grid(False, axis="y")
        grid[-1].set_xlabel("Change in dev F1")
    caption = (
        "A bar is the change in final dev F1 from the hyperparameter's worst value to its best, and the line "
        "is its 95% interval. A grey bar cannot be told from 0."
    )
    yield Figure("Which hyperparameters mattered", caption, figure)


def _has_run(run: Run) -> bool:
    """A race stops most of its trials before they begin, and those cost nothing."""
    return bool(run.dev_f1) or run.status == "failed"


def _progress(comparison: Comparison, sweep: Sweep) -> tuple[list[tuple[int, float]], int]:
    """Each complete setting's score with the trials run up to its last one, and all the trials run."""
    searched = [identity for identity in sweep.manifest.trials if identity not in sweep.manifest.included]
    ended = [identity for identity in searched if _has_run(comparison.runs[identity])]
    numbers, listed = {identity: n for n, identity in enumerate(ended, start=1)}, set(searched)
    points = []
    for setting in comparison.rivals:
        runs = [run for run in setting.runs if run.identity in listed]
        if runs and all(run.status == "finished" for run in runs):
            score = fmean(run.manifest.dev_f1[-1] for run in runs if isinstance(run.manifest, RunResult))
            points.append((max(numbers[run.identity] for run in runs), score))
    return sorted(points), len(ended)
