"""A look into the leading settings: their training, their types and their feature space."""

from collections.abc import Iterator
from itertools import pairwise
from statistics import fmean
from typing import TYPE_CHECKING

import numpy as np

from ced.reporting import artifacts
from ced.reporting.comparison import Comparison
from ced.reporting.document import Figure
from ced.reporting.figures.canvas import GREY, MARKERS, colour, panels, shown

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MAX_HISTORIES = 4
_NAMED_TYPES = 4
_OLD_COLOURS = ("#08306b", "#2171b5", "#6baed6", "#00876c", "#6a51a3")
_NEW_COLOURS = ("#a50f15", "#f16913", "#e6ab02", "#e7298a", "#8c510a")
_MIN_POINTS = 4


def losses(comparison: Comparison) -> Iterator[Figure]:
    if not (featured := comparison.featured(_MAX_HISTORIES)):
        return
    histories = [artifacts.epochs(run) for _, run in featured]
    terms = list(dict.fromkeys(key.partition("/")[2] for rows in histories for key in _keys(rows, "loss/")))
    with panels(2 * len(featured), 2, (5.6, 2.3)) as (figure, grid):
        for (setting, run), rows, left, right in zip(featured, histories, grid[::2], grid[1::2], strict=True):
            combiner = run.result.config.combiner.kind
            weights = "Nash weights" if combiner == "nash" else f"weights ({combiner})"
            for panel, prefix, what in ((left, "loss/", "losses"), (right, "weight/", weights)):
                _draw_history(panel, rows, prefix, terms)
                panel.set(title=f"{shown(setting.label)}: {what}", xlabel="Epoch")
    caption = (
        "Each epoch's mean in one run of each setting. Upright lines part the tasks. ed is the loss on new "
        "rows, r on replayed ones, and kt and d distil the old model on each; sim and cal are ESCO's terms."
    )
    yield Figure("Losses and their weights", caption, figure)


def types(comparison: Comparison) -> Iterator[Figure]:
    if not (settings := [setting for setting, _ in comparison.featured(2)]):
        return
    with panels(len(settings), 2, (5.4, 3.4)) as (figure, grid):
        for index, (panel, setting) in enumerate(zip(grid, settings, strict=True)):
            runs = [artifacts.type_scores(run) for run in setting.finished.values()]
            points = {
                name: (score.training_mentions, fmean(run[name].f1 for run in runs))
                for name, score in runs[0].items()
                if score.gold
            }
            across, up = np.reshape([*points.values()], (-1, 2)).T
            panel.scatter(across, up, s=22, color=colour(index), alpha=0.6, lw=0)
            panel.set_xscale("symlog", linthresh=1, linscale=0.3, subs=[2, 5])
            panel.xaxis.set_major_formatter("{x:,.0f}")
            mentions = [count for count, _ in points.values()] or [1]
            if max(mentions) < 30 * min(mentions):
                panel.xaxis.set_minor_formatter("{x:,.0f}")
            panel.set(xlim=(0.7 * min(mentions) - 0.2, 1.4 * max(mentions) + 1), ylim=(-4, 104))
            panel.set(title=shown(setting.label), xlabel="Training mentions", ylabel="Final test F1 (%)")
            costliest = sorted(points, key=lambda name: runs[0][name].gold * (points[name][1] - 100))
            named = [name for name in costliest[:_NAMED_TYPES] if points[name][1] < 100]
            marks = [
                panel.scatter(*points[name], s=55, marker=marker, color="none", edgecolors="black")
                for name, marker in zip(named, MARKERS, strict=False)
            ]
            if marks:
                panel.legend(marks, [shown(name) for name in named], loc="best", fontsize=8, frameon=True)
    caption = (
        "A dot for each type with a test mention, averaged over orders and seeds. Named are those that lose "
        "most: their test mentions times the F1 that they lack."
    )
    yield Figure("F1 by type against its frequency", caption, figure)


def features(comparison: Comparison) -> Iterator[Figure]:
    if comparison.task_count < 2 or not (featured := comparison.featured(2)):
        return
    with panels(len(featured), 2, (5.6, 3.6)) as (figure, grid):
        for panel, (setting, run) in zip(grid, featured, strict=True):
            vectors, scores = artifacts.representations(run), artifacts.type_scores(run)
            frequent = sorted(filter(None, vectors), key=lambda name: -scores[name].gold)
            old = [name for name in frequent if name not in run.result.task_types[-1]]
            new = [name for name in frequent if name in run.result.task_types[-1]]
            classes = [
                *((vectors[n], f"old: {n}", "o", ink) for n, ink in zip(old, _OLD_COLOURS, strict=False)),
                *((vectors[n], f"new: {n}", "^", ink) for n, ink in zip(new, _NEW_COLOURS, strict=False)),
                *([(vectors[None], "no event", "P", GREY)] if None in vectors else []),
            ]
            if sum(len(rows) for rows, *_ in classes) < _MIN_POINTS:
                return
            flat = _flattened([rows for rows, *_ in classes])
            for points, (_, label, marker, ink) in zip(flat, classes, strict=True):
                across, up = points.T
                panel.scatter(
                    across, up, s=24, marker=marker, color=ink, alpha=0.85, lw=0, label=shown(label)
                )
            panel.legend(loc="center left", bbox_to_anchor=(1, 0.5), fontsize=8, handletextpad=0.1)
            panel.set(title=shown(setting.label), xticks=[], yticks=[])
            panel.spines[:].set_visible(True)
    caption = (
        "t-SNE, by cosine distance, of sampled test spans after the last task of one run: the most frequent "
        "types of that task (new) and of the earlier ones (old). Distances between clusters mean little."
    )
    yield Figure("Old and new types in feature space", caption, figure)


def _keys(rows: list[dict[str, float]], prefix: str) -> list[str]:
    return list(dict.fromkeys(key for row in rows for key in row if key.startswith(prefix)))


def _draw_history(panel: "Axes", rows: list[dict[str, float]], prefix: str, terms: list[str]) -> None:
    """A term has one colour in every panel."""
    steps: list[dict[str, float]] = rows[:1]
    for earlier, row in pairwise(rows):
        if row["task"] != earlier["task"]:
            panel.axvline(row["epoch"] - 0.5, color=GREY, lw=0.6)
            steps.append({"epoch": row["epoch"] - 0.5})  # It has no value, and so breaks the lines.
        steps.append(row)
    names, lines = [key.removeprefix(prefix) for key in _keys(rows, prefix)], []
    for name in names:
        ink = colour(terms.index(name)) if name in terms else GREY
        values = [step.get(prefix + name, np.nan) for step in steps]
        lines += panel.plot([step["epoch"] for step in steps], values, ".-", color=ink, ms=3, lw=1.3)
    panel.legend(lines, [shown(name) for name in names], loc="center left", bbox_to_anchor=(1, 0.5))
    panel.locator_params(axis="x", integer=True)
    panel.grid(False, axis="x")


def _flattened(classes: list[np.ndarray]) -> list[np.ndarray]:
    from sklearn.manifold import TSNE

    vectors = np.concatenate(classes)
    perplexity = min(15, (len(vectors) - 1) / 3)
    tsne = TSNE(perplexity=perplexity, metric="cosine", method="exact", init="random", random_state=0)
    return np.split(tsne.fit_transform(vectors), np.cumsum([len(rows) for rows in classes])[:-1])
