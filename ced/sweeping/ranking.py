"""Ranking settings by dev F1 after the last task. Test F1 is shown, and decides nothing."""

from collections import defaultdict
from statistics import fmean

from ced.files import Json
from ced.sweeping.grid import REPEATS


def rank(trials: list[Json]) -> list[Json]:
    """Best first. A setting with an unfinished order or seed is left out: its mean would not compare.

    Scores from raw text come before those of the papers' protocol, which would win without being better.
    """
    by_setting = defaultdict(list)
    for trial in trials:
        by_setting[repr(_setting(trial))].append(trial)
    ranking = [
        {
            "values": _setting(runs[0]),
            "dev_f1": fmean(run["dev_f1"][-1] for run in runs),
            "test_f1": fmean(run["test_f1"][-1] for run in runs),
            "candidates": runs[0]["candidates"],
            "folders": [run["folder"] for run in runs],
        }
        for runs in by_setting.values()
        if all(run["status"] == "finished" for run in runs)
    ]
    return sorted(
        ranking, key=lambda setting: (setting["candidates"] == "tags", setting["dev_f1"]), reverse=True
    )


def best_model(ranking: list[Json], trials: list[Json]) -> str | None:
    """The model of the best setting's run with the highest dev F1."""
    if not ranking:
        return None
    runs = [trial for trial in trials if trial["folder"] in ranking[0]["folders"]]
    return max(runs, key=lambda run: run["dev_f1"][-1])["folder"] + "/model"


def _setting(trial: Json) -> Json:
    return {key: value for key, value in trial["values"].items() if key not in REPEATS}
