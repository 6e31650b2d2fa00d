"""How a search progressed, and which of its axes mattered."""

from collections import Counter
from collections.abc import Iterator
from statistics import fmean

import numpy as np

from ced.reports.comparison import Comparison
from ced.reports.document import Figure, Table
from ced.reports.figures.canvas import colour, colour_of, legend, marker, panels, wrapped
from ced.reports.run_info import RunResult, Sweep
from ced.reports.swept import FOLDS, MIN_EXPLAINED, estimate_importance, settings_needed, swept_methods

_SEARCHES = {"tpe": "TPE", "random": "Random search"}
_ENDED = ("finished", "stopped", "failed")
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
        "far. Trials are counted in the order in which they were proposed. Stopped and failed trials count, "
        "and fixed baselines do not."
    )
    yield Figure("Best dev F1 against trials run", caption, figure)


def importance(comparison: Comparison) -> Iterator[Figure | Table]:
    found, reasons = [], []
    for swept in [swept for swept in swept_methods(comparison) if len(swept.keys) > 1][:_MAX_METHODS]:
        if (count := len(swept.settings)) < (needed := settings_needed(swept)):
            reasons.append(f"{swept.name} has {count} finished settings, and an estimate needs {needed}.")
        elif result := estimate_importance(swept, [comparison.dev_f1(setting) for setting in swept.settings]):
            found.append((swept, result))
        else:
            reasons.append(
                f"No estimate is shown for {swept.name}, as its hyperparameters predict under "
                f"{MIN_EXPLAINED:.0%} of the variance in its dev F1."
            )
    title = "Which hyperparameters mattered"
    if not found:
        if reasons and any(sweep.is_search for sweep in comparison.sweeps):
            yield Table(title, [], reasons)
        return
    with panels(len(found), 1, 0.6 + 0.16 * max(len(swept.keys) for swept, _ in found)) as (figure, grid):
        for panel, (swept, result) in zip(grid, found, strict=True):
            places, shares = range(len(result.shares)), [100 * share for share in result.shares.values()]
            bars = panel.barh(places, shares, height=0.7, color=colour_of(comparison, swept.settings[0]))
            panel.bar_label(bars, fmt="{:.0f}", padding=2, fontsize=7)
            panel.set_yticks(places, [wrapped(key, 26) for key in result.shares])
            panel.set(title=wrapped(swept.name, 26), xlim=(0, 1.15 * max(shares)))
            panel.invert_yaxis()
            panel.grid(False, axis="y")
        grid[-1].set_xlabel("Share of importance (%)")
    fits = "; ".join(f"{r.explained:.2f} over the {len(s.settings):,} settings of {s.name}" for s, r in found)
    caption = (
        "A random forest predicts final dev F1 from the hyperparameters. A bar is the rise in its squared "
        "error on held-out settings when that hyperparameter is shuffled, as a share of all the rises. "
        f"In {FOLDS}-fold cross-validation its R² is {fits}. The estimate is rough, and holds only for the "
        "values that were tried and not stopped early."
    )
    yield Figure(title, " ".join([caption, *reasons]), figure)


def _progress(comparison: Comparison, sweep: Sweep) -> tuple[list[tuple[int, float]], int]:
    """Each complete setting's score with the trials run up to its last one, and all the trials run."""
    searched = [identity for identity in sweep.manifest.trials if identity not in sweep.manifest.included]
    ended = [identity for identity in searched if comparison.runs[identity].status in _ENDED]
    numbers, listed = {identity: n for n, identity in enumerate(ended, start=1)}, set(searched)
    points = []
    for setting in comparison.rivals:
        runs = [run for run in setting.runs if run.identity in listed]
        if runs and all(run.status == "finished" for run in runs):
            score = fmean(run.manifest.dev_f1[-1] for run in runs if isinstance(run.manifest, RunResult))
            points.append((max(numbers[run.identity] for run in runs), score))
    return sorted(points), len(ended)
