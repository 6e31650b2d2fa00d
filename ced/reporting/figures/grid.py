"""Final F1 against the keys that were swept. Only ranked settings count, in the runs that they share."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from itertools import combinations
from statistics import fmean

import numpy as np

from ced.console import show_value
from ced.reporting.comparison import Comparison, RunGroup
from ced.reporting.document import Figure
from ced.reporting.figures.canvas import GREY, colour, heat_map, panels, shown
from ced.reporting.naming import Value, preset_values, varying_keys

# All the pairs of eight axes.
_MAX_HEAT_MAPS = 28


def axes(comparison: Comparison) -> Iterator[Figure]:
    families = _families(comparison)
    swept = {method: varying_keys(s.values for s in family) for method, family in families.items()}
    if not (keys := list(dict.fromkeys(key for keys in swept.values() for key in keys))):
        return
    columns = 4 if len(keys) > 6 else 3
    with panels(len(keys), columns, (3.0, 2.5), margin=1.6) as (figure, grid):
        legend = {}
        for panel, key in zip(grid, keys, strict=True):
            levels = _levels(
                [s for method in families if key in swept[method] for s in families[method]], key
            )
            for index, (method, family) in enumerate(families.items()):
                if key not in swept[method]:
                    continue
                settings = _along(family, key, swept[method])
                places = np.array([levels.index(setting.values[key]) for setting in settings])
                dev = np.array([comparison.dev_f1(setting) for setting in settings])
                test = np.array([fmean(r.test_f1[-1] for r in comparison.alike(s)) for s in settings])
                ink, used = colour(index), np.unique(places)
                panel.scatter(places, dev, s=10, color=ink, alpha=0.3, lw=0)
                for split, scores, style in (("dev", dev, "o-"), ("test", test, "x:")):
                    means = [scores[places == place].mean() for place in used]
                    (legend[f"{shown(method)}, {split}"],) = panel.plot(used, means, style, color=ink, ms=5)
            labels = [shown(show_value(level)) for level in levels]
            panel.set_xticks(range(len(levels)), labels, rotation=30 if len("".join(labels)) > 24 else 0)
            panel.set(xlabel=shown(key), xlim=(-0.4, len(levels) - 0.6))
            panel.grid(False, axis="x")
            if panel is not grid[0]:
                panel.sharey(grid[0])
        grid[0].autoscale(axis="y")
        for panel in grid[::columns]:
            panel.set_ylabel("Final F1 (%)")
        figure.legend(list(legend.values()), list(legend), loc="outside right upper")
    caption = (
        "A dot is a setting's dev F1, and a line joins the means. Where some settings take every value of a "
        "key with all else equal, only those are drawn. Otherwise, as in a sampled grid, other keys vary too."
    )
    yield Figure("F1 against each swept key", caption, figure)


def pairs(comparison: Comparison) -> Iterator[Figure]:
    families, maps = _families(comparison), []
    for method, family in families.items():
        for down, across in combinations(varying_keys(setting.values for setting in family), 2):
            settings = [setting for setting in family if {down, across} <= setting.values.keys()]
            rows, columns, cells = _levels(settings, down), _levels(settings, across), defaultdict(list)
            for setting in settings:
                place = rows.index(setting.values[down]), columns.index(setting.values[across])
                cells[place].append(comparison.dev_f1(setting))
            # An ablation fills only a cross.
            if cells and len(cells) >= len(rows) + len(columns):
                means = np.full((len(rows), len(columns)), np.nan)
                for place, scores in cells.items():
                    means[place] = fmean(scores)
                maps.append((method, down, across, rows, columns, means))
    if not maps:
        return
    caption = (
        "Mean final dev F1 of the settings with both values, on one colour scale. A blank cell has none."
    )
    if len(maps) > _MAX_HEAT_MAPS:
        caption += f" These are the first {_MAX_HEAT_MAPS} of {len(maps)} pairs."
        del maps[_MAX_HEAT_MAPS:]
    everything = np.concatenate([means.ravel() for *_, means in maps])
    limits = float(np.nanmin(everything)), float(np.nanmax(everything))
    side = 1.3 + 0.4 * min(6, max(max(means.shape) for *_, means in maps))
    with panels(len(maps), int(12.5 / side), (side, 0.85 * side)) as (figure, grid):
        for panel, (method, down, across, rows, columns, means) in zip(grid, maps, strict=True):
            heat_map(panel, means, [*map(show_value, rows)], [*map(show_value, columns)], limits)
            panel.set_xlabel(shown(across), fontsize=9)
            panel.set_ylabel(shown(down), fontsize=9)
            if len(families) > 1:
                panel.set_title(shown(method), color=GREY)
    yield Figure("F1 against pairs of keys", caption, figure)


def _families(comparison: Comparison) -> dict[str, list[RunGroup]]:
    families = defaultdict(list)
    for setting in comparison.ranked:
        families[setting.method].append(setting)
    return families


def _levels(settings: Sequence[RunGroup], key: str) -> list[Value]:
    values = {setting.values[key] for setting in settings if key in setting.values}
    return sorted(values, key=lambda v: (0, v, "") if isinstance(v, int | float) else (1, 0, str(v)))


def _along(family: Sequence[RunGroup], key: str, swept: Sequence[str]) -> list[RunGroup]:
    """The settings that show this key's effect. In an ablation, most of them show another's."""
    settings = [setting for setting in family if key in setting.values]
    # A key that one value makes idle must not part it from the other values.
    usual = {other: _usual(family, other) for other in swept}
    lines = defaultdict(list)
    for setting in settings:
        all_else = tuple(setting.values.get(other, usual[other]) for other in swept if other != key)
        lines[all_else].append(setting)
    count = len(_levels(settings, key))
    return [setting for line in lines.values() if len(line) == count for setting in line] or settings


def _usual(family: Sequence[RunGroup], key: str) -> Value:
    """The commonest value, or of several the preset's. Scores must not decide it."""
    counts = Counter(setting.values[key] for setting in family if key in setting.values)
    preset = preset_values(family[0].method).get(key)
    return max(_levels(family, key), key=lambda value: (counts[value], value == preset))
