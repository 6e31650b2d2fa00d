"""The one analysis of a sweep, for `ced sweep`, `ced status` and reports. Test F1 decides nothing."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import asdict
from functools import cached_property
from statistics import fmean
from typing import Generic, NamedTuple, Protocol, TypeVar

from ced.data.score import ByDocument
from ced.files import Json
from ced.sweeps.effects import TriedSetting, estimate_effects
from ced.sweeps.intervals import MIN_RUNS, Estimate, Measurement, estimate_f1, paired_tests
from ced.sweeps.spec import REPEATS, without_repeats


class Scored(Protocol):
    """A finished run. Its `repeat` stands for its task order and seed."""

    @property
    def repeat(self) -> Hashable: ...

    @property
    def dev_f1(self) -> Sequence[float]: ...

    @property
    def by_document(self) -> Mapping[str, ByDocument]: ...


S = TypeVar("S")
R = TypeVar("R", bound=Scored)


class Ranking(Generic[S, R]):
    """Settings by their mean dev F1 after the last task, in the orders and seeds that they all share.

    Give it only settings whose runs have all finished, as the mean of a part would not compare.
    """

    def __init__(self, runs: Mapping[S, Sequence[R]]):
        self._runs = runs
        repeats = [{run.repeat for run in own} for own in runs.values()]
        self.shared_repeats = set.intersection(*repeats) if repeats else set()
        self.best_first = sorted(runs, key=lambda setting: self.dev_f1(runs[setting]), reverse=True)

    def compared(self, runs: Sequence[R]) -> list[R]:
        """A setting's runs in the shared orders and seeds, or all of them if none is shared."""
        return [run for run in runs if run.repeat in self.shared_repeats] or list(runs)

    def dev_f1(self, runs: Sequence[R]) -> float:
        return fmean(run.dev_f1[-1] for run in self.compared(runs))

    @cached_property
    def gaps(self) -> dict[S, Estimate]:
        """Each other setting's dev F1 minus the best's, paired by order and seed and by document."""
        finals = [
            {
                run.repeat: Measurement.of(run.dev_f1[-1], run.by_document.get("dev"))
                for run in self._runs[setting]
                if run.repeat in self.shared_repeats
            }
            for setting in self.best_first
        ]
        gaps = paired_tests(
            [[own[repeat] - best for repeat, best in finals[0].items()] for own in finals[1:]]
        )
        return dict(zip(self.best_first[1:], gaps, strict=True))

    def is_tied(self, setting: S) -> bool | None:
        """Whether dev cannot tell the setting from the best. None if they share too few runs for a test."""
        if len(self.shared_repeats) < MIN_RUNS:
            return None
        if (gap := self.gaps.get(setting)) is None:
            return True
        # Without a p-value, the gap is the same in every run.
        return not gap.is_clear if gap.p is not None else round(gap.mean or 0, 6) == 0

    @property
    def verdict(self) -> str:
        return tie_note([self.is_tied(setting) for setting in self.best_first], self.covers_documents)

    @property
    def covers_documents(self) -> bool:
        return all(gap.covers_documents for gap in self.gaps.values())


def tie_note(are_tied: Sequence[bool | None], covers_documents: bool) -> str:
    """Say how many of the ranked settings, the best being the first, are tied with the best."""
    if len(are_tied) < 2:
        return ""
    if are_tied[0] is None:
        return f"Whether it is really better is not known, as that takes {MIN_RUNS} shared orders or seeds."
    tied, others = sum(map(bool, are_tied[1:])), len(are_tied) - 1
    found = f"Dev cannot tell it from {tied:,} of the {others:,} other setting(s)"
    found = found if tied else "Dev tells it from every other setting"
    lacking = "orders and seeds alone, as the runs did not record dev scores by document"
    return f"{found}, allowing for {'orders, seeds and documents' if covers_documents else lacking}."


def summarize(trials: Sequence[Json], manifest: Json | None = None) -> Json:
    """A sweep's `ranking`, `effects`, `bounds`, `outdated` and `best_model`, as `ced.sweep` has them."""
    # A run that learns all types as one task has nothing to forget, so it competes only with its like.
    has_streams = any(_task_count(trial) not in (None, 1) for trial in trials)
    bounds = [trial for trial in trials if has_streams and _task_count(trial) == 1]
    rivals = [trial for trial in trials if not (has_streams and _task_count(trial) == 1)]
    ranking = _ranked(rivals)
    best_runs = [trial for trial in rivals if ranking and trial["folder"] in ranking[0]["folders"]]
    best = max(best_runs, key=lambda trial: trial["dev_f1"][-1], default=None)
    return {
        "ranking": ranking,
        "effects": _effects(rivals, _task_count(best) or 0, manifest or {}) if best else [],
        "bounds": _ranked(bounds),
        "outdated": _ranked(rivals, outdated=True) + _ranked(bounds, outdated=True),
        "best_model": best and f"{best['folder']}/model",
    }


class _FinishedTrial(NamedTuple):
    repeat: Hashable
    dev_f1: Sequence[float]
    test_f1: Sequence[float]
    by_document: Mapping[str, ByDocument]

    @staticmethod
    def of(trial: Json) -> "_FinishedTrial":
        repeat = repr(trial["task_types"]), trial["seed"]
        return _FinishedTrial(repeat, trial["dev_f1"], trial["test_f1"], trial.get("by_document", {}))


def _ranked(trials: Iterable[Json], outdated: bool = False) -> list[Json]:
    """The settings whose trials are all finished, and either all outdated or all current.

    Those of one protocol are a comparison, and are ranked by themselves.
    """
    settings, protocols = defaultdict(list), defaultdict(list)
    for trial in trials:
        settings[repr(without_repeats(trial["values"]))].append(trial)
    for own in settings.values():
        if all(trial["status"] == "finished" and trial.get("outdated", False) == outdated for trial in own):
            protocols[own[0]["candidates"], own[0]["protocol"]].append(own)
    # Scores from raw text come first, as they say the most of a model's use. Then the largest comparison.
    keys = sorted(protocols, key=lambda key: (key[0] != "tags", -len(protocols[key])))
    return [{"comparison": n} | row for n, key in enumerate(keys, start=1) for row in _rows(protocols[key])]


def _rows(settings: Sequence[Sequence[Json]]) -> Iterator[Json]:
    """One comparison's settings, best first. Each is given as its trials."""
    runs = {number: list(map(_FinishedTrial.of, own)) for number, own in enumerate(settings)}
    ranking = Ranking(runs)
    covers_documents = ranking.covers_documents
    for rank, number in enumerate(ranking.best_first, start=1):
        own, compared = settings[number], ranking.compared(runs[number])
        test = estimate_f1([Measurement.of(run.test_f1[-1], run.by_document.get("test")) for run in compared])
        yield {
            "rank": rank,
            "values": without_repeats(own[0]["values"]),
            "dev_f1": ranking.dev_f1(runs[number]),
            "tied": ranking.is_tied(number),
            "test_f1": test.mean,
            "test_interval": test.interval if test.covers_documents else None,
            "covers_documents": test.covers_documents and covers_documents,
            "runs": len(compared),
            "unlearnt_tasks": sorted({task for trial in own for task in trial.get("unlearnt_tasks", ())}),
            "candidates": own[0]["candidates"],
            "folders": [trial["folder"] for trial in own],
        }


def _effects(trials: Iterable[Json], tasks: int, manifest: Json) -> list[Json]:
    """Each method's effects, from every score of its finished and stopped trials, but for the baselines."""
    listed = manifest.get("trials", {})
    baselines = [listed[identity] for identity in manifest.get("included", ()) if identity in listed]
    methods: dict[str | None, dict[str, TriedSetting]] = defaultdict(dict)
    for trial in trials:
        is_comparable = _task_count(trial) in (tasks, None) and not trial.get("outdated")
        if is_comparable and trial.get("dev_f1") and trial["values"] not in baselines:
            values, repeat = (
                without_repeats(trial["values"]),
                repr([trial["values"].get(key) for key in REPEATS]),
            )
            own = methods[values.get("method")]
            earlier = own[repr(values)].dev_f1 if repr(values) in own else {}
            own[repr(values)] = TriedSetting(values, {**earlier, repeat: trial["dev_f1"][:tasks]})
    kinds = {key: about["kind"] for key, about in manifest.get("ranges", {}).items()}
    return [
        {"method": method} | asdict(effect)
        for method, settings in methods.items()
        for effect in estimate_effects(list(settings.values()), tasks, kinds)
    ]


def _task_count(trial: Json) -> int | None:
    """The earliest sweeps' folders tell it only of a finished trial."""
    return trial.get("tasks") or (len(trial["dev_f1"]) if trial["status"] == "finished" else None)
