"""The one ranking of settings, for `ced sweep`, `ced status` and reports. Test F1 decides nothing."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Mapping, Sequence
from statistics import fmean
from typing import Generic, NamedTuple, Protocol, TypeVar

from ced.files import Json
from ced.sweeps.spec import without_repeats


class Scored(Protocol):
    """A finished run. Its `repeat` stands for its task order and seed."""

    @property
    def repeat(self) -> Hashable: ...

    @property
    def dev_f1(self) -> Sequence[float]: ...


S = TypeVar("S")
R = TypeVar("R", bound=Scored)


class Ranking(Generic[S, R]):
    """Settings by their mean dev F1 after the last task, in the orders and seeds that they all share.

    Give it only settings whose runs have all finished, as the mean of a part would not compare.
    """

    def __init__(self, runs: Mapping[S, Sequence[R]]):
        repeats = [{run.repeat for run in own} for own in runs.values()]
        self.shared_repeats = set.intersection(*repeats) if repeats else set()
        self.best_first = sorted(runs, key=lambda setting: self.dev_f1(runs[setting]), reverse=True)

    def compared(self, runs: Sequence[R]) -> list[R]:
        """A setting's runs in the shared orders and seeds, or all of them if none is shared."""
        return [run for run in runs if run.repeat in self.shared_repeats] or list(runs)

    def dev_f1(self, runs: Sequence[R]) -> float:
        return fmean(run.dev_f1[-1] for run in self.compared(runs))


def summarize(trials: Sequence[Json]) -> Json:
    """A sweep's `ranking`, `bounds`, `outdated` and `best_model`, as `ced.sweep` describes them."""
    # A run that learns all types as one task has nothing to forget, so it competes only with its like.
    has_streams = any(_task_count(trial) not in (None, 1) for trial in trials)
    bounds = [trial for trial in trials if has_streams and _task_count(trial) == 1]
    rivals = [trial for trial in trials if not (has_streams and _task_count(trial) == 1)]
    ranking = _ranked(rivals)
    best_runs = [trial for trial in rivals if ranking and trial["folder"] in ranking[0]["folders"]]
    best = max(best_runs, key=lambda trial: trial["dev_f1"][-1], default=None)
    return {
        "ranking": ranking,
        "bounds": _ranked(bounds),
        "outdated": _ranked(rivals, outdated=True) + _ranked(bounds, outdated=True),
        "best_model": best and f"{best['folder']}/model",
    }


class _FinishedTrial(NamedTuple):
    repeat: Hashable
    dev_f1: Sequence[float]
    test_f1: Sequence[float]

    @staticmethod
    def of(trial: Json) -> "_FinishedTrial":
        return _FinishedTrial((repr(trial["task_types"]), trial["seed"]), trial["dev_f1"], trial["test_f1"])


def _ranked(trials: Iterable[Json], outdated: bool = False) -> list[Json]:
    """The settings whose trials are all finished, and either all outdated or all current."""
    settings = defaultdict(list)
    for trial in trials:
        settings[repr(without_repeats(trial["values"]))].append(trial)
    runs = {
        key: list(map(_FinishedTrial.of, own))
        for key, own in settings.items()
        if all(trial["status"] == "finished" and trial.get("outdated", False) == outdated for trial in own)
    }
    ranking = Ranking(runs)
    rows = [
        {
            "values": without_repeats(settings[key][0]["values"]),
            "dev_f1": ranking.dev_f1(runs[key]),
            "test_f1": fmean(run.test_f1[-1] for run in ranking.compared(runs[key])),
            "runs": len(ranking.compared(runs[key])),
            "candidates": settings[key][0]["candidates"],
            "folders": [trial["folder"] for trial in settings[key]],
        }
        for key in ranking.best_first
    ]
    # Scores on given candidates are higher than scores from raw text, though the model is no better.
    return sorted(rows, key=lambda row: row["candidates"] != "tags")


def _task_count(trial: Json) -> int | None:
    """The earliest sweeps' folders tell it only of a finished trial."""
    return trial.get("tasks") or (len(trial["dev_f1"]) if trial["status"] == "finished" else None)
