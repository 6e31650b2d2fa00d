"""Ranking settings by dev F1 after the last task. Test F1 is shown, and decides nothing."""

from collections import defaultdict
from statistics import fmean

from ced.files import Json
from ced.sweeps.spec import REPEATS


def standings(trials: list[Json]) -> Json:
    """The `ranking`, the joint `bounds` and the `outdated` settings beside it, and the `best_model`.

    A run that learns all types as one task is no competitor of those that must remember, as in a report.
    """
    rivals = [trial for trial in trials if _task_count(trial) != 1]
    if not any(_task_count(trial) for trial in rivals):
        rivals = trials
    bounds = [trial for trial in trials if rivals is not trials and _task_count(trial) == 1]
    ranking = rank(rivals)
    return {
        "ranking": ranking,
        "bounds": rank(bounds),
        "outdated": rank(rivals, outdated=True) + rank(bounds, outdated=True),
        "best_model": _best_model(ranking, trials),
    }


def rank(trials: list[Json], outdated: bool = False) -> list[Json]:
    """Best first. A setting with an unfinished order or seed is left out: its mean would not compare.

    So is one that has runs of both kinds, with outdated features and without.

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
        if all(run["status"] == "finished" and run.get("outdated", False) == outdated for run in runs)
    ]
    return sorted(
        ranking, key=lambda setting: (setting["candidates"] == "tags", setting["dev_f1"]), reverse=True
    )


def _best_model(ranking: list[Json], trials: list[Json]) -> str | None:
    """The model of the best setting's run with the highest dev F1."""
    if not ranking:
        return None
    runs = [trial for trial in trials if trial["folder"] in ranking[0]["folders"]]
    return max(runs, key=lambda run: run["dev_f1"][-1])["folder"] + "/model"


def _setting(trial: Json) -> Json:
    return {key: value for key, value in trial["values"].items() if key not in REPEATS}


def _task_count(trial: Json) -> int | None:
    """The folder of an earlier release tells it only of a finished trial."""
    return trial.get("tasks") or (len(trial["dev_f1"]) if trial["status"] == "finished" else None)
