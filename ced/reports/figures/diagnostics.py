"""A look into the leading settings: their training, their types and their feature space."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import pairwise
from statistics import fmean
from typing import TYPE_CHECKING

import numpy as np

from ced.reports import run_files
from ced.reports.comparison import Comparison
from ced.reports.document import Figure
from ced.reports.figures.canvas import GREY, colour, colour_of, legend, marker, names, panels, wrapped

if TYPE_CHECKING:
    from matplotlib.artist import Artist
    from matplotlib.axes import Axes

_History = list[dict[str, float]]

_MAX_HISTORIES = 4
_TERMS = {
    "ed": "New data",
    "r": "Replay",
    "kt": "Distillation, new",
    "d": "Distillation, replay",
    "sim": "Separation",
    "cal": "Calibration",
}
_NAMED_TYPES = 4
_OLD_COLOURS, _NEW_COLOURS = ("#0072B2", "#56B4E9", "#009E73"), ("#D55E00", "#E69F00", "#CC79A7")
# Fewer points show no clusters, and more take t-SNE too long.
_MIN_POINTS, _MAX_POINTS = 100, 500


def losses(comparison: Comparison) -> Iterator[Figure]:
    featured, plots = comparison.featured(_MAX_HISTORIES), []
    for (_, run), name in zip(featured, names([setting for setting, _ in featured]), strict=True):
        rows, combiner = run_files.epochs(run), run.result.config.combiner.kind
        if _keys(rows, "loss/"):
            plots.append((name, "Loss", rows, "loss/"))
        if _weights_vary(rows, combiner):
            plots.append((name, "Nash weight" if combiner == "nash" else "Weight", rows, "weight/"))
    if not plots:
        return
    terms = list(
        dict.fromkeys(k.removeprefix(prefix) for *_, rows, prefix in plots for k in _keys(rows, prefix))
    )
    columns = 1 if len(plots) <= 3 else 2
    with panels(len(plots), columns, 1.15) as (figure, grid):
        lines: dict[str, Artist] = {}
        for panel, (name, quantity, rows, prefix) in zip(grid, plots, strict=True):
            lines |= _draw_history(panel, rows, prefix, terms)
            panel.set(title=wrapped(name, 42 // columns), ylabel=quantity)
            low, high = panel.dataLim.intervaly
            if prefix == "weight/" and 0 < 30 * low < high:  # One spike would flatten all the rest.
                panel.set_yscale("log")
                panel.yaxis.set_major_formatter("{x:g}")
        for panel in grid[-columns:]:
            panel.set_xlabel("Epoch")
        legend(figure, [(lines[term], _TERMS.get(term, term)) for term in terms])
    caption = "The mean of each loss in each epoch of one run. Vertical lines separate the tasks."
    if any(prefix == "weight/" for *_, prefix in plots):
        caption += " The losses' weights are shown for a method that changes them as it trains."
    yield Figure("Training losses", caption, figure)


def types(comparison: Comparison) -> Iterator[Figure]:
    if not (settings := [setting for setting, _ in comparison.featured(2)]):
        return
    by_setting = [[run_files.type_scores(run) for run in s.finished.values()] for s in settings]
    known = {name: score for name, score in by_setting[0][0].items() if score.gold}
    mentions = [score.training_mentions for score in known.values()] or [1]
    means = [{name: fmean(run[name].f1 for run in runs) for name in known} for runs in by_setting]
    cost = {name: known[name].gold * sum(100 - f1[name] for f1 in means) for name in known}
    named = [name for name in sorted(cost, key=lambda name: -cost[name])[:_NAMED_TYPES] if cost[name]]
    with panels(len(settings), 1, 1.5) as (figure, grid):
        for panel, setting, title, f1 in zip(grid, settings, names(settings), means, strict=True):
            across = [known[name].training_mentions for name in f1]
            panel.scatter(across, [*f1.values()], s=9, color=colour_of(comparison, setting), alpha=0.7, lw=0)
            marks = [
                panel.scatter(
                    known[name].training_mentions,
                    f1[name],
                    s=28,
                    marker=marker(index + 1),
                    color="none",
                    edgecolors="black",
                    lw=0.7,
                )
                for index, name in enumerate(named)
            ]
            panel.set_xscale("symlog", linthresh=1, linscale=0.3, subs=[2, 5])
            panel.xaxis.set_major_formatter("{x:,.0f}")
            if max(mentions) < 30 * min(mentions):
                panel.xaxis.set_minor_formatter("{x:,.0f}")
                panel.tick_params(axis="x", which="minor", pad=3)
            panel.set(xlim=(0.7 * min(mentions) - 0.2, 1.4 * max(mentions) + 1), ylim=(-6, 106))
            panel.set(title=wrapped(title, 42), ylabel="Final test F1 (%)")
        grid[-1].set_xlabel("Training mentions of the type")
        legend(figure, list(zip(marks, named, strict=True)))
    caption = (
        "Each dot is an event type, averaged over task orders and seeds. The outlined types cost the most "
        "F1, judged by their test mentions times their distance from 100."
    )
    yield Figure("F1 of each type against its frequency", caption, figure)


def features(comparison: Comparison) -> Iterator[Figure]:
    if comparison.task_count < 2 or not (featured := comparison.featured(2)):
        return
    first = featured[0][1]
    # The panels share a legend, so they must agree on which types are new.
    latest = first.result.task_types[-1]
    featured = [(setting, run) for setting, run in featured if run.result.task_types[-1] == latest]
    samples, scores = [run_files.representations(run) for _, run in featured], run_files.type_scores(first)
    shared = [name for name in scores if all(name in sample for sample in samples)]
    frequent = sorted(shared, key=lambda name: -scores[name].gold)
    old, new = ([name for name in frequent if (name in latest) == is_new] for is_new in (False, True))
    looks: dict[str | None, tuple[str, str, str]] = {
        **{n: (f"{n} (old)", m, ink) for n, m, ink in zip(old, "osD", _OLD_COLOURS, strict=False)},
        **{n: (f"{n} (new)", m, ink) for n, m, ink in zip(new, "^v<", _NEW_COLOURS, strict=False)},
    }
    if all(None in sample for sample in samples):
        looks[None] = ("No event", "P", "black")
    count = sum(len(samples[0][name]) for name in looks)
    for name in (name for name in frequent if name not in looks):
        if count + len(samples[0][name]) <= _MAX_POINTS:
            count += len(samples[0][name])
            looks[name] = ("Other types", "o", "#c9ced4")
    if count < _MIN_POINTS:
        return
    with panels(len(featured), 1, 1.9) as (figure, grid):
        for panel, title, sample in zip(grid, names([s for s, _ in featured]), samples, strict=True):
            marks, flat = {}, _flattened([sample[name] for name in looks])
            for index, (points, (text, shape, ink)) in enumerate(zip(flat, looks.values(), strict=True)):
                marks[text] = panel.scatter(
                    points[:, 0], points[:, 1], s=11, marker=shape, color=ink, lw=0, zorder=-index
                )
            panel.set(title=wrapped(title, 42), xticks=[], yticks=[])
            panel.spines[:].set_visible(True)
        legend(figure, [(mark, text) for text, mark in marks.items()])
    caption = (
        f"t-SNE, by cosine distance, of {count:,} test spans after the last task of one run. The most "
        "frequent types of that task (new) and of earlier tasks (old) are in colour. Distances between "
        "clusters mean little."
    )
    yield Figure("Old and new types in feature space", caption, figure)


def _keys(rows: _History, prefix: str) -> list[str]:
    return list(dict.fromkeys(key for row in rows for key in row if key.startswith(prefix)))


def _weights_vary(rows: _History, combiner: str) -> bool:
    """Whether any objective's weight changes. For fixed weights, a change between tasks does not count."""
    series = defaultdict(list)
    for row in rows:
        for key in _keys([row], "weight/"):
            series[key, row["task"] if combiner == "fixed" else None].append(row[key])
    return any(not np.allclose(values, values[0], rtol=1e-3) for values in series.values())


def _draw_history(panel: "Axes", rows: _History, prefix: str, terms: list[str]) -> dict[str, "Artist"]:
    """Draw each term by epoch, with the colour and marker that it has in every panel."""
    steps = rows[:1]
    for earlier, row in pairwise(rows):
        if row["task"] != earlier["task"]:
            panel.axvline(row["epoch"] - 0.5, color=GREY, lw=0.4)
            steps.append({"epoch": row["epoch"] - 0.5})  # It has no value, and so breaks the lines.
        steps.append(row)
    lines: dict[str, Artist] = {}
    for key in _keys(rows, prefix):
        index, values = terms.index(term := key.removeprefix(prefix)), [s.get(key, np.nan) for s in steps]
        (line,) = panel.plot([step["epoch"] for step in steps], values, color=colour(index), lw=0.9)
        line.set(marker=marker(index), markersize=2, markeredgewidth=0, markevery=1 + len(rows) // 40)
        lines[term] = line
    panel.locator_params(axis="x", integer=True, nbins=5, steps=[1, 2, 5, 10])
    panel.grid(False, axis="x")
    return lines


def _flattened(classes: list[np.ndarray]) -> list[np.ndarray]:
    from sklearn.manifold import TSNE

    vectors = np.concatenate(classes)
    tsne = TSNE(
        perplexity=min(15, (len(vectors) - 1) / 3),
        metric="cosine",
        init="random",
        max_iter=500,
        random_state=0,
    )
    return np.split(tsne.fit_transform(vectors), np.cumsum([len(rows) for rows in classes])[:-1])
